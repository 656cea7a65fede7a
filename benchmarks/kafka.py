"""Kafka to Kafka, exactly once, against in-process ingest; and latency at half load.

    python -m benchmarks.kafka [--rounds 3] [float32 | msgpack | json | sizing ...]
    python -m benchmarks.kafka --against CHECKOUT [--passes 3] [float32 | json ...]

The service is the real command with --state-dir, in a process of its own, and it shares the cores
with the broker. Both sides take the pooled text sets, with default settings, and both load
the compiled kernels before the clock starts.

--against compares with the service of another checkout instead, which needs ../shared too. The sets
are sent --passes times, each with its dimensions in a new order, so that the window turns over and
checkpoints fall due.
"""

import argparse
import json
import shutil
import statistics
import tempfile
import threading
import time
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

import confluent_kafka
import numpy as np
import orjson
import psutil

from benchmarks import datasets
from benchmarks.measuring import batches, show, warm_up
from stream_cluster import Engine
from stream_cluster.connectors.decoding import Item
from stream_cluster.connectors.kafka.feed import encode
from tests.broker import Broker
from tests.service.harness import ROOT, Pipeline, Process, wait_for

FORMATS = ("float32", "msgpack", "json")
PARTITIONS = 3
LATENCY_SECONDS = 10
WARM_SERVICE = """
from benchmarks import datasets, measuring
from stream_cluster.cli import main

measuring.warm_up(datasets.pooled_text_sets()[0])
main()
"""


def messages(X, format, first_id=0):
    return [encode(Item("upsert", first_id + row, x), format) for row, x in enumerate(X)]


def in_process(X):
    """Wall and CPU seconds."""
    with Engine() as engine:
        wall, cpu, seen = time.perf_counter(), time.process_time(), 0
        for batch in batches(X):
            engine.ingest(batch, ids=np.arange(seen, seen + len(batch)))
            seen += len(batch)
        return time.perf_counter() - wall, time.process_time() - cpu


def cpu_seconds(pid):
    process = psutil.Process(pid)
    return sum(sum(each.cpu_times()[:2]) for each in (process, *process.children()))


def through_kafka(source, format, count, root=ROOT):
    """Wall seconds from ready to the last commit; CPU seconds of the service and the broker."""
    pipeline = Pipeline(source.broker)
    pipeline.input = source.input
    with tempfile.TemporaryDirectory() as folder:
        flags = ("--format", format, "--state-dir", Path(folder, "state"), "--log-format", "json")
        arguments = pipeline.flags(*flags, "--stop-at-end")
        with Process(arguments, folder, ("-c", WARM_SERVICE), root) as service:
            service.wait_for_log("Ready")
            pids = service.popen.pid, source.broker.pid
            before = np.array([cpu_seconds(pid) for pid in pids])
            service.wait_for_log("Stopping")
            cpu = np.array([cpu_seconds(pid) for pid in pids]) - before
            assert service.wait() == 0, service.log
        lines = (json.loads(line) for line in service.log.splitlines() if line.startswith("{"))
        when = {line["message"].split(":")[0]: line["time"] for line in lines}
    assert len(pipeline.answers()) == count
    wall = datetime.fromisoformat(when["Stopping"]) - datetime.fromisoformat(when["Ready"])
    return wall.total_seconds(), *cpu


def throughput(broker, X, format, rounds):
    """Items a second through Kafka. The two sides take turns, and the median round counts."""
    source = Pipeline(broker, PARTITIONS)
    source.send(messages(X, format))
    turns = [(*in_process(X), *through_kafka(source, format, len(X))) for _ in range(rounds)]
    alone, alone_cpu, served, service_cpu, broker_cpu = np.median(turns, axis=0) / len(X)
    detail = (
        f"{1 / served:,.0f} against {1 / alone:,.0f} items/s; CPU microseconds an item: service "
        f"{service_cpu * 1e6:.0f}, broker {broker_cpu * 1e6:.0f}, in process {alone_cpu * 1e6:.0f}"
    )
    ratio = statistics.median(turn[0] / turn[2] for turn in turns)
    show(f"Kafka to Kafka against in-process ingest, {format}", ratio, detail=detail)
    return 1 / served


def against(broker, X, format, checkout, arguments):
    source, rng = Pipeline(broker, PARTITIONS), np.random.default_rng(0)
    for number in range(arguments.passes):
        source.send(messages(X[:, rng.permutation(X.shape[1])].copy(), format, number * len(X)))
    count = arguments.passes * len(X)
    for _ in range(arguments.rounds):
        ours, theirs = (
            np.array(through_kafka(source, format, count, root)) / count
            for root in (ROOT, checkout)
        )
        detail = (
            f"{1 / ours[0]:,.0f} against {1 / theirs[0]:,.0f} items/s; the service's CPU "
            f"microseconds an item: {ours[1] * 1e6:.0f} against {theirs[1] * 1e6:.0f}"
        )
        show(f"Kafka to Kafka against {checkout}, {format}", theirs[0] / ours[0], detail=detail)


def send_paced(pipeline, encoded, per_second, sent_at):
    """Times are those of the schedule, so a sender that falls behind cannot hide a delay."""
    producer = confluent_kafka.Producer({"bootstrap.servers": pipeline.broker.address})
    producer.list_topics(pipeline.input, timeout=60)
    sent_at[:] = time.perf_counter() + np.arange(len(encoded)) / per_second
    done = 0
    while done < len(encoded):
        due = int(np.searchsorted(sent_at, time.perf_counter()))
        for key, value in encoded[done:due]:
            producer.produce(pipeline.input, value, key)
        done = due
        producer.poll(0)
        time.sleep(0.002)
    assert producer.flush(60) == 0


def latency(broker, X, format, per_second):
    """From a message's sending until a read_committed reader has its arrival."""
    count = min(int(per_second * LATENCY_SECONDS), len(X) * 3 // 4)
    held, timed = X[:-count], messages(X[-count:], format, len(X) - count)
    sent_at, read_at = np.empty(count), np.full(count, np.nan)
    pipeline = Pipeline(broker, PARTITIONS)
    pipeline.send(messages(held, format))
    with tempfile.TemporaryDirectory() as folder:
        flags = ("--format", format, "--state-dir", Path(folder, "state"))
        with Process(pipeline.flags(*flags), folder) as service:
            service.wait_for_log("Ready")
            wait_for(lambda: len(pipeline.answers()) == len(held) or time.sleep(1), "the window")
            reader, _ = pipeline.consumer(pipeline.output, confluent_kafka.OFFSET_END)
            sender = threading.Thread(
                target=send_paced, args=(pipeline, timed, per_second, sent_at)
            )
            with closing(reader):
                reader.poll(1)
                sender.start()
                while np.isnan(read_at).any():
                    assert service.popen.poll() is None, service.log
                    records, now = reader.consume(10_000, 0.005), time.perf_counter()
                    read = (orjson.loads(r.value()) for r in records if r.error() is None)
                    rows = [int(m["id"]) - len(held) for m in read if m["reason"] == "arrival"]
                    read_at[rows] = now
            sender.join()
    for name, share in (("median", 0.5), ("99th percentile", 0.99)):
        delay = np.quantile(read_at - sent_at, share)
        show(f"latency in seconds, {name}, {format}", delay, detail=f"at {per_second:,.0f} items/s")


def peak_megabytes(pipeline, folder, *flags):
    """Of a service that works through its input, checkpoints and exits; with its helpers."""
    flags, peak = ("--state-dir", Path(folder, "state"), "--stop-at-end", *flags), 0
    with Process(pipeline.flags(*flags), folder) as service:
        parent = psutil.Process(service.popen.pid)
        while service.popen.poll() is None:
            with suppress(psutil.Error):
                everyone = parent, *parent.children()
                peak = max(peak, sum(each.memory_info().rss for each in everyone))
            time.sleep(0.02)
        assert service.wait() == 0, service.log
    return peak / 1e6


def sizing(broker, X):
    """What a backlog costs in memory, and what a window costs on disk and in recovery time."""
    for count in (len(X) // 4, len(X)):
        pipeline = Pipeline(broker, PARTITIONS)
        pipeline.send(messages(X[:count], "json"))
        with tempfile.TemporaryDirectory() as folder:
            peak = peak_megabytes(pipeline, folder, "--window", 5000)
        show(f"peak MB with a window of 5,000 and a backlog of {count:,}", peak)

    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder, "state")

        def seconds_until_ready():
            with Process(pipeline.flags("--state-dir", state), folder) as service:
                service.wait_for_log("Ready")
                return cpu_seconds(service.popen.pid)

        source, pipeline = pipeline, Pipeline(broker)
        pipeline.input = source.input
        peak = peak_megabytes(pipeline, folder, "--checkpoint-seconds", 3600)
        show(f"peak MB with all {len(X):,} in the window", peak)
        for name, topic in (("journal", pipeline.journal), ("output", pipeline.output)):
            size = sum(len(record.value()) for record in pipeline.records(topic))
            show(f"{name} bytes an item", size / len(X))
        newest = max(state.glob("checkpoint-*"))
        show("checkpoint bytes an item", sum(f.stat().st_size for f in newest.iterdir()) / len(X))
        show(f"CPU seconds to start from a checkpoint of {len(X):,} items", seconds_until_ready())
        shutil.rmtree(state)
        show(f"CPU seconds to start on an empty disk with {len(X):,} items", seconds_until_ready())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = [*FORMATS, "sizing"]
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--passes", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no part is called {unknown.pop()!r}; choose from {', '.join(parts)}")
    X, _ = datasets.pooled_text_sets()
    warm_up(X)
    with Broker() as broker:
        for part in arguments.parts:
            if part == "sizing":
                sizing(broker, X)
            elif arguments.against:
                against(broker, X, part, arguments.against, arguments)
            else:
                latency(broker, X, part, throughput(broker, X, part, arguments.rounds) / 2)


if __name__ == "__main__":
    main()
