"""A service's topics as an independent client sees them, and the service as a real process."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from collections import Counter
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import confluent_kafka
import numpy as np
import orjson
import pytest

from stream_cluster import Engine
from tests.support import blob

ROOT = Path(__file__).resolve().parents[2]


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def get(port, path):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def health(port):
    return get(port, "/healthz")


def upsert(id, vector, **fields):
    value = orjson.dumps(
        {"id": id, "embedding": vector, **fields}, option=orjson.OPT_SERIALIZE_NUMPY
    )
    return str(id).encode(), value


def upserts(X, first_id=0):
    return [upsert(first_id + row, vector) for row, vector in enumerate(X)]


def tombstone(id):
    return str(id).encode(), None


def feed(pipeline, first_id=0, count=120):
    X = np.concatenate([blob(seed, count // 3, draw=first_id) for seed in range(3)])
    return pipeline.send(upserts(np.random.default_rng(0).permutation(X), first_id))


class Pipeline:
    """One service's topics, under a name that no other test uses."""

    def __init__(self, broker, partitions=1, names=None, **input_configs):
        self.broker, name = broker, f"t{uuid.uuid4().hex[:8]}"
        self.name, self.input, self.output = names or (name, f"{name}-in", f"{name}-out")
        self.events, self.corrections = f"{self.output}-events", f"{self.output}-corrections"
        self.dead_letters, self.journal = f"{self.output}-dead-letters", f"{self.name}-journal"
        self._client = {"bootstrap.servers": broker.address, "log_level": 0}
        broker.create_topic(self.input, partitions, **input_configs)

    def flags(self, *more):
        topics = ["--input", self.input, "--output", self.output, "--name", self.name]
        return ["run", "--bootstrap-servers", self.broker.address, *topics, *map(str, more)]

    def grow_to(self, partitions):
        with closing(self.broker.admin()) as admin:
            admin.create_partitions({self.input: partitions})
            wait_for(
                lambda: len(admin.describe_topics([self.input])[0]["partitions"]) == partitions,
                "the new partitions",
            )

    def send(self, messages, *, topic=None, partition=-1, timestamp=0, **client):
        """Send (key, value), with headers or without; return each one's (partition, offset)."""
        producer = confluent_kafka.Producer(self._client | {"enable.idempotence": True} | client)
        producer.list_topics(topic or self.input, timeout=60)
        places = {}
        for number, (key, value, *headers) in enumerate(messages):

            def delivered(error, message, number=number):
                assert error is None, error
                places[number] = message.partition(), message.offset()

            producer.produce(
                topic or self.input,
                value,
                key,
                partition,
                on_delivery=delivered,
                headers=dict(*headers),
                timestamp=timestamp,
            )
            if number % 10_000 == 9_999:
                producer.flush(120)
        assert producer.flush(120) == 0
        return [places[number] for number in range(len(places))]

    def consumer(self, topic, start=confluent_kafka.OFFSET_BEGINNING):
        """A read_committed consumer at `start` in every partition, and how many there are."""
        consumer = confluent_kafka.Consumer(
            self._client
            | {
                "group.id": self.name,  # Only to read the service's offsets; it never joins.
                "enable.auto.commit": False,
                "isolation.level": "read_committed",
                "enable.partition.eof": True,
                "fetch.wait.max.ms": 10,
                "check.crcs": True,
            }
        )
        numbers = consumer.list_topics(topic, timeout=60).topics[topic].partitions
        consumer.assign([confluent_kafka.TopicPartition(topic, n, start) for n in numbers])
        return consumer, len(numbers)

    def records(self, topic):
        consumer, partitions = self.consumer(topic)
        records, ended, deadline = [], set(), time.monotonic() + 120
        with closing(consumer):
            while len(ended) < partitions:
                assert time.monotonic() < deadline, f"cannot read {topic} to its end"
                for message in consumer.consume(10_000, 0.01):
                    if message.error() is None:
                        records.append(message)
                    elif message.error().code() == confluent_kafka.KafkaError._PARTITION_EOF:
                        ended.add(message.partition())
        return records

    def read(self, topic=None):
        """The committed messages, in order within each partition."""
        return [json.loads(record.value()) for record in self.records(topic or self.output)]

    def answers(self):
        """How many arrivals, removals and dead letters each (partition, offset, index) got."""
        sources = (m.get("source") for m in self.read() + self.read(self.dead_letters))
        return Counter(
            (source["partition"], source["offset"], source["index"])
            for source in sources
            if source and source["topic"] == self.input
        )

    def wait_for_answers(self, count):
        wait_for(lambda: len(self.answers()) >= count, f"{count} answers")

    def assert_each_answered_once(self, places):
        assert self.answers() == Counter((partition, offset, 0) for partition, offset in places)


def replayed(messages):
    """What a reader holds who keeps each id's last assignment."""
    labels = {}
    for message in messages:
        if message["reason"] == "reassigned":
            assert labels[message["id"]] == message["previous"], message
        if message["reason"] in ("removed", "expired"):
            labels.pop(message["id"], None)
        else:
            labels[message["id"]] = message["cluster"]
    return labels


def stored_labels(state_dir):
    with Engine.load(state_dir) as engine:
        snapshot = engine.snapshot()
        return dict(zip(snapshot.ids.tolist(), snapshot.labels.tolist(), strict=True))


class Crash(Exception):
    """Ends the service as a kill does: no checkpoint, and any transaction left open."""


@contextmanager
def failing(owner, method, error, *, call=1, after=False):
    """The `call`-th call raises `error`, instead of doing its work or `after` it."""
    real, calls = getattr(owner, method), []

    def wrapped(*arguments, **keywords):
        calls.append(None)
        if len(calls) != call:
            return real(*arguments, **keywords)
        if after:
            real(*arguments, **keywords)
        raise error() if callable(error) else error

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, method, wrapped)
        yield
    assert len(calls) >= call


def assert_whole(pipeline, places, state_dir):
    pipeline.assert_each_answered_once(places)
    output = pipeline.read()
    assert replayed(output) == stored_labels(state_dir)
    assert len({message["generation"] for message in output}) == 1


class Process:
    """`stream-cluster` in a process of its own, killed when the block ends."""

    def __init__(self, arguments, folder, program=("-m", "stream_cluster"), root=ROOT, **variables):
        self._log = Path(folder) / f"{uuid.uuid4().hex[:8]}.log"
        with self._log.open("wb") as output:
            self.popen = subprocess.Popen(
                [sys.executable, *program, *map(str, arguments)],
                cwd=root,
                env=os.environ | variables,
                stdout=output,
                stderr=output,
            )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()

    @property
    def log(self):
        return self._log.read_text()

    def wait_for_log(self, text, seconds=240):
        def logged():
            alive = self.popen.poll() is None
            assert alive or text in self.log, f"exited with {self.popen.returncode}:\n{self.log}"
            return text in self.log

        wait_for(logged, f"{text!r} in the log", seconds)

    def wait(self, seconds=240):
        return self.popen.wait(seconds)

    def terminate(self):
        self.popen.send_signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        self.popen.kill()
        self.popen.wait()
