"""Kill the service at random instants, and check with an independent client that nothing shows.

    python -m benchmarks.faults [--kills 30] [--seed 0]

Each run feeds a 3-partition topic with upserts, replacements, tombstones and bad messages, through
a window that turns over, and adds a broker restart and a zombie instance to the kills.
"""

import argparse
import shutil
import signal
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np

from tests.broker import Broker
from tests.service.harness import Pipeline, Process, replayed, stored_labels, tombstone, upsert

WINDOW = 600
FENCED = 3
COMPACTED = {"cleanup_policy": "compact", "segment_ms": 300, "min_cleanable_dirty_ratio": 0.01}


def traffic(seed):
    """Topics come and go and some overlap, so that clusters are born, merge, split and expire."""
    rng = np.random.default_rng(seed)
    centres = np.cumsum(rng.normal(size=(4096, 16)) * rng.choice([0.1, 1], (4096, 1)), axis=0)
    number = 0
    while True:
        number += 1
        recent, chance = max(1, number - int(rng.integers(2 * WINDOW))), rng.random()
        centre = centres[(number // 150 + rng.integers(4)) % len(centres)]
        vector = (centre + 0.1 * rng.normal(size=16)).astype(np.float32)
        if chance < 0.02:
            yield f"bad-{number}".encode(), b'{"id": 1, "embedding": [0.1, '
        elif chance < 0.07:
            yield tombstone(recent)
        else:
            yield upsert(recent if chance < 0.25 else number, vector)


class Feeder(threading.Thread):
    """Keeps input coming, so that the kills find the service at work."""

    def __init__(self, pipeline, seed, chunk):
        super().__init__(daemon=True)
        self._pipeline, self._traffic, self._chunk = pipeline, traffic(seed), chunk
        self._done = threading.Event()
        self.sending = threading.Lock()
        self.places = []

    def run(self):
        while not self._done.wait(0.05):
            with self.sending:
                messages = [next(self._traffic) for _ in range(self._chunk)]
                self.places += self._pipeline.send(messages)

    def finish(self):
        self._done.set()
        self.join()
        return self.places


class FaultRun:
    def __init__(self, broker, folder, *, seed, compacted=False, flags=(), chunk=40):
        self.broker, self.folder, self.compacted = broker, Path(folder), compacted
        self.pipeline = Pipeline(broker, 3, **(COMPACTED if compacted else {}))
        self.state = self.folder / "state"
        self._rng = np.random.default_rng(seed)
        self._flags = (
            *("--metric", "euclidean", "--window", WINDOW, "--publish-expired"),
            *("--batch-size", 100, "--checkpoint-items", 400, *flags),
        )
        self._feeder = Feeder(self.pipeline, seed, chunk)
        self._feeder.start()
        self._start_seconds = None

    def start(self, *flags):
        arguments = self.pipeline.flags("--state-dir", self.state, *self._flags, *flags)
        return Process(arguments, self.folder)

    def kill_once(self):
        """One kill in four comes while the service is still recovering."""
        early = self._start_seconds is not None and self._rng.random() < 0.25
        began = time.monotonic()
        with self.start() as service:
            if early:
                time.sleep(self._start_seconds * self._rng.uniform(0.6, 1.0))
            else:
                service.wait_for_log("Ready")
                self._start_seconds = time.monotonic() - began
                time.sleep(self._rng.uniform(0, 1.5))
            assert service.popen.poll() is None, service.log

    def restart_broker(self):
        with self.start() as service:
            service.wait_for_log("Ready")
            with self._feeder.sending:
                time.sleep(self._rng.uniform(0, 0.05))
                self.broker.kill()
                self.broker.start()
            self.pipeline.wait_for_answers(len(self.pipeline.answers()) + 200)
            assert service.terminate() == 0, service.log

    def zombie(self):
        """An instance freezes, a standby takes over from a copy of its folder, and it wakes."""
        with self.start() as frozen:
            frozen.wait_for_log("Ready")
            time.sleep(self._rng.uniform(0, 1))
            frozen.popen.send_signal(signal.SIGSTOP)
            self.state = Path(shutil.copytree(self.state, self.folder / "standby"))
            with self.start() as standby:
                standby.wait_for_log("Ready")
                frozen.popen.send_signal(signal.SIGCONT)
                assert frozen.wait() == FENCED, frozen.log
                assert standby.terminate() == 0, standby.log

    def verdict(self):
        """Let the service finish, then count what a reader sees. Every `wrong` count must be 0."""
        sent = {(partition, offset, 0) for partition, offset in self._feeder.finish()}
        with self.start("--stop-at-end") as service:
            assert service.wait() == 0, service.log
        pipeline = self.pipeline
        # Compaction may remove a message before it is read; whatever is still there was read.
        kept = {(r.partition(), r.offset(), 0) for r in pipeline.records(pipeline.input)}
        answers, output, events = (
            pipeline.answers(),
            pipeline.read(),
            pipeline.read(pipeline.events),
        )
        published, stored = replayed(output), stored_labels(self.state)
        wrong = {
            "lost": len((kept if self.compacted else sent) - set(answers)),
            "doubled": sum(count - 1 for count in answers.values()),
            "invented": len(set(answers) - sent),
            "ids reused": reused_ids(output, events),
            "extra generations": len({message["generation"] for message in output}) - 1,
            "labels unlike the snapshot's": len(published.items() ^ stored.items()),
        }
        seen = {
            "messages": len(sent),
            "compacted away": len(sent - kept),
            "dead letters": len(pipeline.read(pipeline.dead_letters)),
            "turnovers": sum(message["reason"] == "expired" for message in output) // WINDOW,
            **Counter(event["kind"] for event in events),
        }
        return wrong, seen


def reused_ids(output, events):
    """Cluster ids that began twice, or were given to an item outside their lifetime."""
    began, ended, reused = {}, {}, set()
    for event in events:
        new = {"born": [event["cluster"]], "split": event["others"]}.get(event["kind"], [])
        gone = {"expired": [event["cluster"]], "merged": event["others"]}.get(event["kind"], [])
        reused.update(cluster for cluster in new if cluster in began)
        began.update(dict.fromkeys(new, event["batch"]))
        ended.update(dict.fromkeys(gone, event["batch"]))
    for message in output:
        cluster, batch = message["cluster"], message["batch"]
        if cluster >= 0 and not began.get(cluster, np.inf) <= batch <= ended.get(cluster, np.inf):
            reused.add(cluster)
    return len(reused)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    runs = {
        "plain input": {},
        "compacted input": {"compacted": True},
        "background refreshes": {"flags": ("--method", "fcbg", "--refresh-every", 200)},
    }
    failed = False
    with Broker() as broker:
        for title, settings in runs.items():
            with tempfile.TemporaryDirectory() as folder:
                run = FaultRun(broker, folder, seed=arguments.seed, **settings)
                for kill in range(arguments.kills):
                    run.kill_once()
                    if kill == arguments.kills // 3:
                        run.restart_broker()
                    if kill == 2 * arguments.kills // 3:
                        run.zombie()
                wrong, seen = run.verdict()
            print(f"{title}: {arguments.kills} kills, a broker restart and a zombie")
            print("  " + ", ".join(f"{name} {count:,}" for name, count in seen.items()))
            print("  " + ", ".join(f"{name} {count}" for name, count in wrong.items()), end="")
            print(flush=True)
            failed |= any(wrong.values())
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
