"""`stream-cluster review` beside a running service."""

import io
import re

import numpy as np
import pytest

from stream_cluster import InputError
from stream_cluster.cli import app
from tests.service.harness import assert_whole, replayed, upserts, wait_for
from tests.service.test_spaces import SPACED, of, published
from tests.support import blob


def test_answers_reach_the_running_service(pipeline, service, tmp_path, monkeypatch, capsys):
    places = pipeline.send(upserts(np.concatenate([blob(seed, 30) for seed in range(3)])))
    service.to_end(pipeline, "--state-dir", tmp_path)
    with pytest.raises(InputError, match="--bootstrap-servers"):
        app(["review", str(tmp_path)], standalone_mode=False)

    with service.running(pipeline, "--state-dir", tmp_path):
        monkeypatch.setattr("sys.stdin", io.StringIO("n\nu\ny\nn\n"))
        command = ["review", str(tmp_path), "--bootstrap-servers", pipeline.broker.address]
        app([*command, "-n", "2"], standalone_mode=False)
        printed = capsys.readouterr().out
        a, b, c, d = map(int, re.findall(r"  id (\d+)", printed)[-4:])

        def applied():
            labels = replayed(pipeline.read())
            return labels[a] == labels[b] and labels[c] != labels[d]

        wait_for(applied, "the answers")

    assert f"Sent 2 answers to {pipeline.corrections}" in printed
    assert [message["op"] for message in pipeline.read(pipeline.corrections)] == [
        "answer",
        "withdraw",
        "answer",
        "answer",
    ]
    assert pipeline.read(pipeline.dead_letters) == []
    assert_whole(pipeline, places, tmp_path)


def test_answers_about_a_space_reach_only_that_space(
    pipeline, service, tmp_path, monkeypatch, capsys
):
    X = np.concatenate([blob(seed, 30) for seed in range(3)])
    pipeline.send([*of("7", X), *of("other", X)])
    service.to_end(pipeline, *SPACED, "--state-dir", tmp_path)
    before = published(pipeline)
    command = ["review", str(tmp_path), "--bootstrap-servers", pipeline.broker.address, "-n", "1"]
    with pytest.raises(InputError, match="--space"):
        app(command, standalone_mode=False)

    with service.running(pipeline, *SPACED, "--state-dir", tmp_path):
        monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
        app([*command, "--space", "7"], standalone_mode=False)
        a, b = map(int, re.findall(r"  id (\d+)", capsys.readouterr().out))
        assert before["7"][a] != before["7"][b]
        wait_for(lambda: (held := published(pipeline)["7"])[a] == held[b], "the answer")

    assert published(pipeline)["other"] == before["other"]
    assert pipeline.read(pipeline.dead_letters) == []
