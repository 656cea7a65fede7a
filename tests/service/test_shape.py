"""A window holds one dimension, kind of id and model, and no good message is lost to another."""

import numpy as np
import pytest

from stream_cluster import InputError
from stream_cluster.connectors.service import intake
from stream_cluster.connectors.service.errors import RecoveryError
from tests.broker import free_ports
from tests.service.harness import Pipeline, health, stored_labels, upsert, upserts, wait_for
from tests.support import blob

TRIALS = {
    "dimension": [upsert(9000 + n, [1.0, 2.0, 3.0 + n / 100]) for n in range(5)],
    "id kind": [upsert(f"test-{n}", vector) for n, vector in enumerate(blob(9, 12))],
    "model": [upsert(9000 + n, vector, model="test") for n, vector in enumerate(blob(9, 20))],
}


def by(model, X, first_id=0):
    return [upsert(first_id + row, vector, model=model) for row, vector in enumerate(X)]


def dead_ids(pipeline):
    return [letter["id"] for letter in pipeline.read(pipeline.dead_letters)]


@pytest.mark.parametrize("trial", TRIALS)
@pytest.mark.parametrize("answered_first", [False, True])
def test_trial_messages_give_way_to_the_stream(pipeline, service, tmp_path, trial, answered_first):
    places = pipeline.send(TRIALS[trial])
    if answered_first:
        service.to_end(pipeline, "--state-dir", tmp_path)
    places += pipeline.send(by("real", blob(1, 200)))
    service.to_end(pipeline, "--state-dir", tmp_path, "--batch-size", 30)
    (max(tmp_path.glob("checkpoint-*")) / "checkpoint.msgpack").unlink()  # So that it is replayed.
    service.to_end(pipeline, "--state-dir", tmp_path)

    pipeline.assert_each_answered_once(places)
    assert set(stored_labels(tmp_path)) == set(range(200))
    born = [
        (e["generation"], e["cluster"])
        for e in pipeline.read(pipeline.events)
        if e["kind"] == "born"
    ]
    assert born and len(born) == len(set(born))


@pytest.mark.parametrize("strays", [1, 5])
def test_slow_traffic_after_strays_loses_nothing(pipeline, service, tmp_path, monkeypatch, strays):
    monkeypatch.setattr(intake, "_QUIET_SECONDS", 0.0)
    places = pipeline.send(TRIALS["dimension"][:strays])
    service.to_end(pipeline, "--state-dir", tmp_path)
    for message in upserts(blob(1, strays + 2)):
        places += pipeline.send([message])
        service.to_end(pipeline, "--state-dir", tmp_path)
    pipeline.assert_each_answered_once(places)
    assert set(stored_labels(tmp_path)) == set(range(strays + 2))


def test_dimension_at_a_restart_overrules_trial_messages_only(pipeline, service, tmp_path):
    pipeline.send(TRIALS["dimension"])
    service.to_end(pipeline, "--state-dir", tmp_path)
    for X, first_id in ((blob(1, 2), 0), (blob(1, 28, draw=1), 2)):
        pipeline.send(upserts(X, first_id))
        service.to_end(pipeline, "--state-dir", tmp_path, "--dimension", 32)
        assert set(stored_labels(tmp_path)) == set(range(first_id + len(X)))
    with pytest.raises(InputError, match="--dimension is 3"):
        service.to_end(pipeline, "--state-dir", tmp_path, "--dimension", 3)


@pytest.mark.parametrize("way_on", ["--new-generation", "--keep-shape"])
def test_two_models_never_share_a_window(pipeline, service, tmp_path, way_on):
    flags = ("--state-dir", tmp_path)
    places = pipeline.send(by("one", blob(1, 600)) + by("two", blob(2, 300), 600))
    with pytest.raises(RecoveryError, match=f"'two'.*'one'.*left unread.*{way_on}"):
        service.to_end(pipeline, *flags)
    pipeline.assert_each_answered_once(places[:600])
    with pytest.raises(InputError, match="--model is 'two'"):
        service.to_end(pipeline, *flags, "--model", "two")

    service.to_end(pipeline, *flags, way_on)
    pipeline.assert_each_answered_once(places)
    kept = range(600) if way_on == "--keep-shape" else range(600, 900)
    assert set(stored_labels(tmp_path)) == set(kept)


def test_a_burst_of_another_shape_is_unhealthy_until_the_stream_resumes(broker, service):
    pipeline, (port,) = Pipeline(broker, 2), free_ports(1)
    places = pipeline.send(upserts(blob(1, 50)))
    with service.running(pipeline, "--metrics-port", port, "--batch-size", 10):
        pipeline.wait_for_answers(50)
        places += pipeline.send(upserts(blob(2, 40, 48), 100))
        wait_for(lambda: health(port)[0] == 503, "ill health")
        assert "48 dimensions" in health(port)[1] and len(pipeline.answers()) == 50
        places += pipeline.send(upserts(blob(1, 45, draw=1), 200))
        pipeline.wait_for_answers(len(places))
        assert health(port)[0] == 200
    pipeline.assert_each_answered_once(places)
    assert sorted(dead_ids(pipeline)) == list(range(100, 140))


def test_a_last_stray_is_dead_lettered_but_a_trickle_of_them_is_not(pipeline, service, tmp_path):
    stray, *trickle = upserts(blob(2, 3, 48), 100)
    pipeline.send([*upserts(blob(1, 30)), stray])
    service.to_end(pipeline, "--state-dir", tmp_path)
    for message in trickle:
        pipeline.send([message])
        with pytest.raises(RecoveryError, match=r"48 dimensions.*32 dimensions"):
            service.to_end(pipeline, "--state-dir", tmp_path)
    (letter,) = pipeline.read(pipeline.dead_letters)
    assert letter["id"] == 100 and "48 dimensions, but this stream's have 32" in letter["reason"]


def test_a_model_field_that_means_something_else_loses_nothing(pipeline, service, tmp_path):
    cars = np.random.default_rng(0).integers(30, size=200)
    places = pipeline.send(upsert(n, x, model=f"car {cars[n]}") for n, x in enumerate(blob(1, 200)))
    with pytest.raises(RecoveryError, match="--model-field none"):
        service.to_end(pipeline, "--state-dir", tmp_path)
    service.to_end(pipeline, "--state-dir", tmp_path, "--model-field", "none")
    pipeline.assert_each_answered_once(places)
    assert len(stored_labels(tmp_path)) == 200
