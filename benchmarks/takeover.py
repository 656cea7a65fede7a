"""How long the output is silent when the working replica is killed, or told to stop.

    python -m benchmarks.takeover [--window 100000] [--dimension 64] [--rounds 3]

Two replicas with default settings hold a full window, on three brokers. 200 messages a second keep
coming, and confluent-kafka notes when committed output reaches it.
"""

import argparse
import itertools
import os
import signal
import tempfile
import time
from contextlib import closing

import confluent_kafka
import numpy as np

from tests.broker import Cluster
from tests.service.harness import Pipeline, upsert, wait_for
from tests.service.replicas import Feeder, Replica, active


def traffic(dimension):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(500, dimension))
    for id in itertools.count():
        vector = centres[rng.integers(len(centres))] + 0.3 * rng.normal(size=dimension)
        yield *upsert(id, vector.astype(np.float32)), {}


def longest_silence(pipeline, leaving, staying, number):
    """From the last output before the signal until the successor has published for a while."""
    consumer, _ = pipeline.consumer(pipeline.output, confluent_kafka.OFFSET_END)
    with closing(consumer):
        times = []

        def listen(seconds):
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                if any(message.error() is None for message in consumer.consume(10_000, 0.02)):
                    times.append(time.monotonic())

        wait_for(lambda: listen(2) or times, "output")
        del times[:-1]
        before = staying.metric("items_total")
        leaving.process.popen.send_signal(number)
        wait_for(lambda: listen(1) or staying.metric("items_total") > before, "the takeover", 300)
        listen(3)
    return np.diff(times).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--window", type=int, default=100_000)
    parser.add_argument("--dimension", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    messages = traffic(arguments.dimension)
    with Cluster() as cluster, tempfile.TemporaryDirectory() as folder:
        pipeline = Pipeline(cluster, 3)
        pipeline.send(itertools.islice(messages, arguments.window))
        flags = ("--window", arguments.window)
        with Replica(pipeline, folder, *flags) as one:
            wait_for(
                lambda: (time.sleep(1), one.metric("items_total"))[1] == arguments.window,
                "a full window",
                3600,
            )
            feeder = Feeder(pipeline, messages, chunk=20, seconds=0.1)
            with Replica(pipeline, folder, *flags) as other:
                for number in [signal.SIGTERM, signal.SIGKILL] * arguments.rounds:
                    wait_for(
                        lambda: active([one, other]) and one.is_ready() and other.is_ready(),
                        "both",
                        600,
                    )
                    time.sleep(5)
                    leaving = active([one, other])
                    staying = other if leaving is one else one
                    silence = longest_silence(pipeline, leaving, staying, number)
                    print(
                        f"{number.name}: {silence:.1f} s, at a load of {os.getloadavg()[0]:.1f}",
                        flush=True,
                    )
                    leaving.process.wait()
                    leaving.start()
            feeder.finish()


if __name__ == "__main__":
    main()
