"""Lessons in a running service: through the corrections topic, the journal and a `kill -9`."""

import numpy as np

from stream_cluster import Engine
from stream_cluster.connectors.kafka.clients import Clients
from stream_cluster.connectors.kafka.feed import send_corrections
from tests.service.harness import Process, replayed, upserts, wait_for
from tests.support import blob

SIZE, WINDOW = 20, 200


def five_topics(draw):
    """The last two are the ends of one cloud."""
    X = [blob(min(topic, 3), SIZE, spread=0.3, draw=5 * draw + topic) for topic in range(5)]
    X[3][:, 0] += 0.12
    X[4][:, 0] -= 0.12
    return upserts(np.concatenate(X), 5 * SIZE * draw)


def test_lessons_hold_after_five_turnovers_a_refresh_and_a_kill(pipeline, service, tmp_path):
    state = tmp_path / "state"
    flags = ("--state-dir", state, "--window", WINDOW, "--batch-size", 50, "--refresh-every", 300)
    pipeline.send(five_topics(0))
    service.to_end(pipeline, *flags)
    before = replayed(pipeline.read())
    assert before[60] == before[80]
    corrections = [
        {"op": "teach", "ids": [0, 1], "names": "cards"},
        {"op": "merge", "cluster": before[20], "other": before[40]},
        {"op": "split", "ids": list(range(60, 80))},
    ]
    send_corrections(Clients(pipeline.broker.address), pipeline.corrections, corrections)
    with Process(pipeline.flags(*flags), tmp_path):
        wait_for(lambda: len(set(map(replayed(pipeline.read()).get, (60, 80)))) == 2, "a split")
        wanted = np.array([*map(replayed(pipeline.read()).get, range(0, 5 * SIZE, SIZE))])
        for draw in range(1, 11):
            pipeline.send(five_topics(draw))
        pipeline.wait_for_answers(55 * SIZE)
    pipeline.send(five_topics(11))
    service.to_end(pipeline, *flags)

    labels = replayed(pipeline.read())
    found = np.array([labels[id] for id in range(55 * SIZE, 60 * SIZE)]).reshape(5, SIZE)
    assert wanted[1] == wanted[2] and len(set(wanted)) == 4
    assert (found[:3] == wanted[:3, None]).all() and np.mean(found[3:] == wanted[3:, None]) >= 0.9
    with Engine.load(state) as engine:
        assert [(x.name, x.cluster) for x in engine.lessons()] == [
            ("cards", wanted[0]),
            (None, wanted[1]),
            (None, wanted[3]),
        ]
    assert pipeline.read(pipeline.dead_letters) == []
