"""Sends are confirmed, and land where an independent client's would."""

from contextlib import closing

import numpy as np
import pytest
from kafka.errors import MessageSizeTooLargeError

from stream_cluster.connectors.kafka.clients import BrokerError, Clients, discard
from stream_cluster.connectors.kafka.sending import send_confirmed
from tests.service.harness import assert_whole, upserts
from tests.support import blob


def held(pipeline, topic):
    return sorted((r.partition(), r.offset(), r.key(), r.value()) for r in pipeline.records(topic))


def test_partitions_and_order_are_those_of_an_independent_client(pipeline):
    rng = np.random.default_rng(0)
    sizes = rng.choice([1, 63, 64, 200, 9_000, 30_000], 1500, p=[0.1, 0.1, 0.1, 0.65, 0.04, 0.01])
    records = [(f"kéy{rng.integers(300)}".encode(), rng.bytes(size)) for size in sizes]
    ours, theirs = f"{pipeline.name}-ours", f"{pipeline.name}-theirs"
    for topic in (ours, theirs):
        pipeline.broker.create_topic(topic, 3)
    pipeline.send(records, topic=theirs, partitioner="murmur2")
    with closing(Clients(pipeline.broker.address).producer(batch_size=20_000)) as producer:
        send_confirmed(producer, [(ours, *record) for record in records])
    assert held(pipeline, ours) == held(pipeline, theirs)


def test_a_message_that_the_broker_refuses_is_an_error(pipeline):
    topic = f"{pipeline.name}-small"
    pipeline.broker.create_topic(topic, max_message_bytes=2000)
    messages = [(topic, b"key", bytes(size)) for size in (10, 5000)]
    producer = Clients(pipeline.broker.address).producer(linger_ms=500)
    with pytest.raises(MessageSizeTooLargeError):
        send_confirmed(producer, messages)
    discard(producer)


def test_an_output_topic_that_takes_only_small_batches(pipeline, service, tmp_path):
    pipeline.broker.create_topic(pipeline.output, max_message_bytes=8000)
    places = pipeline.send(upserts(blob(1, 100)))
    service.to_end(pipeline, "--state-dir", tmp_path)
    assert_whole(pipeline, places, tmp_path)


def test_a_journal_topic_that_takes_too_little_is_refused(pipeline, service, tmp_path):
    pipeline.broker.create_topic(pipeline.journal, max_message_bytes=500_000)
    with pytest.raises(BrokerError, match="Raise it to 901000"):
        service.to_end(pipeline, "--state-dir", tmp_path)
