"""The child processes that fetch and send."""

import logging
import os
import pickle
import time
from contextlib import closing
from operator import methodcaller

import numpy as np
import psutil
import pytest
from kafka.errors import KafkaError, TopicAuthorizationFailedError

from stream_cluster.connectors.decoding import Layout, MessageDecoder
from stream_cluster.connectors.kafka.clients import within
from stream_cluster.connectors.kafka.fetching import Fetched, Record, message_of
from stream_cluster.connectors.kafka.helper import ChildHelper, HelperLostError, Notice
from tests.service.harness import Process, assert_whole, feed, tombstone, upsert, wait_for


class OddError(KafkaError):
    def __init__(self, *, needed):
        super().__init__(needed)


def fail(odd):
    raise OddError(needed="why") if odd else TopicAuthorizationFailedError({"topic"})


def chatter(notice):
    print("not a reply", flush=True)
    logging.getLogger("stream_cluster.child").warning("Skipped %d.", 3)
    notice()


def test_objects_errors_logs_and_notices_cross_the_pipe(caplog):
    with closing(ChildHelper("os")) as helper:
        helper.start(time.sleep, 600)  # A call that hangs holds up no other.
        kept, notices = helper.keep(bytearray, 3 << 20), []
        helper.call(bytearray.append, kept, 1)
        assert helper.call(bytes, kept) == bytes(3 << 20) + b"\1"
        with pytest.raises(TopicAuthorizationFailedError, match="topic"):
            helper.call(fail, False)
        with pytest.raises(KafkaError, match="why"):
            helper.call(fail, True)
        helper.call(chatter, Notice(lambda: notices.append(1)))
        assert (notices, caplog.messages) == ([1], ["Skipped 3."])

        with pytest.raises(HelperLostError):
            helper.call(os._exit, 1)
        with pytest.raises(HelperLostError):
            helper.call(int)
        helper.revive()
        assert helper.call(os.getppid) == os.getpid()


def test_what_an_interpreter_prints_as_it_starts_is_no_reply(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('A banner that is longer than a header')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    with closing(ChildHelper("os")) as helper:
        assert within(60, lambda: helper.call(int, "7")) == 7


def test_no_call_hangs_when_the_listener_fails():
    with closing(ChildHelper("os")) as helper:
        waiting = helper.start(time.sleep, 600)
        helper.start(methodcaller("__call__"), Notice(lambda: 1 / 0))
        with pytest.raises(HelperLostError):
            within(60, waiting)


def test_a_fetch_arrives_as_it_was_decoded():
    decoder = MessageDecoder(Layout(keep=("text",), space_header="s"))
    several = b'[{"id": 1, "embedding": [1]}, {"id": 2}, {"id": "x", "embedding": [3, 4, 5]}]'
    values = [
        upsert(7, [0.5, 2.0], text="é", model="m"),
        (None, several),
        tombstone(7),
        (b"", b"{"),
    ]
    records = [Record("in", 0, n, 5, *pair, [("s", b"a")]) for n, pair in enumerate(values)]
    messages = [message_of(record, decoder.decode(*record[4:])) for record in records]
    sent = Fetched(messages, records[:1], {("in", 0): 4}, {0}, 9)
    with np.printoptions(floatmode="unique"):
        assert repr(pickle.loads(pickle.dumps(sent))) == repr(sent)


def test_a_killed_helper_loses_nothing_and_none_outlives_its_service(pipeline, tmp_path):
    flags = pipeline.flags("--state-dir", tmp_path / "state", "--n-jobs", 2, "--batch-size", 20)
    places = feed(pipeline)
    with Process(flags, tmp_path) as service:
        service.wait_for_log("Ready")
        parent = psutil.Process(service.popen.pid)
        for turn, module in enumerate(("sending", "fetching"), 1):
            (victim,) = [child for child in parent.children() if module in child.cmdline()[-1]]
            places += feed(pipeline, 1000 * turn)
            victim.kill()
            wait_for(lambda n=turn: service.log.count("Ready") > n, "the recovery")
        pipeline.wait_for_answers(len(places))
        children = parent.children()
        for each in (*children, parent):  # As systemd stops a service.
            each.terminate()
        assert service.wait() == 0, service.log
    assert_whole(pipeline, places, tmp_path / "state")
    with Process(flags, tmp_path) as service:
        service.wait_for_log("Ready")
        children += psutil.Process(service.popen.pid).children()

    def has_ended(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert len(children) == 4
    wait_for(lambda: all(map(has_ended, children)), "the helpers to end")
