"""Break replicas and brokers at random instants, and check with another client that nothing shows.

    python -m benchmarks.faults [--faults 200] [--replicas 3] [--seed 0] [--minutes M]

A 3-partition topic on three brokers is fed with upserts, replacements, tombstones, bad messages and
drops, for 100 spaces that use the same item ids and whose windows turn over.
"""

import argparse
import itertools
import json
import shutil
import signal
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

import numpy as np

from stream_cluster.engine.spaces.engines import load_engines
from tests.broker import Cluster
from tests.service.harness import Pipeline, replayed, tombstone, upsert, wait_for
from tests.service.replicas import Feeder, Replica, active

WINDOW = 100
COMPACTED = {"cleanup_policy": "compact", "segment_ms": 300, "min_cleanable_dirty_ratio": 0.01}
SHARES = {"kill": 6, "kill_any": 2, "freeze": 4, "wipe": 4, "kill_broker": 2, "roll": 2}


def traffic(seed, spaces):
    """Topics come and go and some overlap, so that clusters are born, merge, split and expire."""
    rng, counts = np.random.default_rng(seed), Counter()
    centres = np.cumsum(rng.normal(size=(4096, 16)) * rng.choice([0.1, 1], (4096, 1)), axis=0)
    while True:
        space = f"space {int(spaces * rng.random() ** 3)}" if spaces else None
        counts[space] += 1
        number, chance = counts[space], rng.random()
        recent = max(1, number - int(rng.integers(2 * WINDOW)))
        centre = centres[(number // 40 + rng.integers(3)) % len(centres)]
        vector = (centre + 0.1 * rng.normal(size=16)).astype(np.float32)
        if chance < 0.02:
            message = f"bad-{number}".encode(), b'{"id": 1, "embedding": [0.1, '
        elif chance < 0.07:
            message = tombstone(recent)
        else:
            message = upsert(recent if chance < 0.25 else number, vector, owner=space)
        yield *message, {"space": space} if spaces else {}


class FaultRun:
    """Each method named in SHARES is one fault."""

    def __init__(self, broker, folder, *, seed, replicas, spaces, compacted=False, flags=()):
        self.broker, self.folder, self.compacted = broker, Path(folder), compacted
        self.pipeline = Pipeline(broker, 3, **(COMPACTED if compacted else {}))
        self.rng, self.faults, self._spaces = np.random.default_rng(seed), Counter(), spaces
        self._flags = (
            *("--metric", "euclidean", "--window", WINDOW, "--publish-expired", "--keep", "owner"),
            *("--checkpoint-seconds", 4, "--erase-seconds", 8, "-X", "session_timeout_ms=3000"),
            *(("--space-header", "space") if spaces else ()),
            *flags,
        )
        self.replicas = [  # The third has no disk at all.
            Replica(self.pipeline, self.folder, *self._flags, state_dir=n != 2)
            for n in range(replicas)
        ]
        self._feeder = Feeder(self.pipeline, traffic(seed, spaces), chunk=40, seconds=0.4)
        self._exits = []

    def close(self):
        self._feeder.finish()
        for replica in self.replicas:
            replica.process.kill()

    def inflict(self, kind):
        self._wait_for_output()
        time.sleep(self.rng.uniform(0, 1))
        if self._spaces and self.rng.random() < 0.3:
            drop = {"op": "drop", "space": f"space {self.rng.integers(self._spaces)}"}
            self.pipeline.send([(None, json.dumps(drop).encode())], topic=self.pipeline.corrections)
        getattr(self, kind)()
        self.faults[kind] += 1

    def kill(self):
        self._working().restart()

    def kill_any(self):
        """Often one that stands by, or is still recovering."""
        self.rng.choice(self.replicas).restart()

    def freeze(self):
        """For a moment, or until another has taken over and published."""
        frozen = self._working()
        frozen.process.popen.send_signal(signal.SIGSTOP)
        if self.rng.random() < 0.25:
            time.sleep(self.rng.uniform(0, 4))
        else:
            self._wait_for_output(without=frozen)
        frozen.process.popen.send_signal(signal.SIGCONT)

    def wipe(self):
        """One time in five, every replica loses its disk at once."""
        victims = self.replicas if self.rng.random() < 0.2 else [self._working()]
        for replica in victims:
            replica.process.kill()
            shutil.rmtree(replica.state, ignore_errors=True)
        for replica in victims:
            replica.start()

    def kill_broker(self):
        node = self.rng.choice(self.broker.nodes)
        node.kill()
        node.start()
        wait_for(self.broker.in_sync, "the brokers' replicas", 300)

    def roll(self):
        for replica in self.replicas:
            wait_for(lambda r=replica: self._revive() or r.is_ready(), "a replica", 300)
            if replica.process.terminate() != 0:
                self._exits.append(replica.process.log)
            replica.start()

    def verdict(self):
        """Finish on an empty disk, then count what a reader sees. Every `wrong` count must be 0."""
        self._wait_for_output()
        self.close()
        pipeline, sent = self.pipeline, self._feeder.finish()
        last = Replica(pipeline, self.folder, *self._flags, "--stop-at-end")
        assert last.process.wait() == 0, last.process.log
        # Compaction may remove a message before it is read; whatever is still there was read.
        kept = {(r.partition(), r.offset()) for r in pipeline.records(pipeline.input)}
        output, events = pipeline.read(), pipeline.read(pipeline.events)
        letters = pipeline.read(pipeline.dead_letters)
        answers = [
            (m["source"]["partition"], m["source"]["offset"], m)
            for m in output + letters
            if "source" in m
        ]
        counts = Counter(answer[:2] for answer in answers)
        outputs, happenings, stored = by_space(output), by_space(events), stored_items(last.state)
        wrong = {
            "lost": len((kept if self.compacted else sent.keys()) - counts.keys()),
            "doubled": sum(count - 1 for count in counts.values()),
            "invented": len(counts.keys() - sent.keys()),
            "ids reused": sum(reused_ids(outputs[s], happenings[s]) for s in outputs),
            "in the wrong space": sum(
                "cluster" in m and m.get("space") != sent.get((partition, offset), {}).get("space")
                for partition, offset, m in answers
            )
            + sum(owner != s for s, items in stored.items() for _, owner in items.values()),
            "extra generations": len({message["generation"] for message in output}) - 1,
            "labels unlike the snapshot's": sum(
                len(replayed(outputs[s]).items() ^ {(id, v[0]) for id, v in stored[s].items()})
                for s in {*outputs, *stored}
            ),
            "unexpected exits": len(self._exits),
        }
        seen = {
            "messages": len(sent),
            "spaces": len(outputs),
            "compacted away": len(sent.keys() - kept),
            "dead letters": len(letters),
            "items expired": sum(message["reason"] == "expired" for message in output),
            "items dropped": sum(m["reason"] == "removed" and "source" not in m for m in output),
            **Counter(event["kind"] for event in events),
        }
        print(*(log[-3000:] for log in self._exits), sep="\n", end="")
        return wrong, seen

    def _revive(self):
        """As a supervisor would. No fault should need it."""
        for replica in self.replicas:
            if replica.process.popen.poll() is not None:
                self._exits.append(replica.process.log)
                replica.start()

    def _working(self, without=None):
        others = [replica for replica in self.replicas if replica is not without]
        return wait_for(lambda: self._revive() or active(others), "a working replica", 300)

    def _wait_for_output(self, without=None):
        wait_for(lambda: self._working(without).metric("items_total"), "output", 300)


def by_space(messages):
    grouped = defaultdict(list)
    for message in messages:
        grouped[message.get("space")].append(message)
    return grouped


def stored_items(state_dir):
    """By space and id, the label and the space that the item itself says it was sent to."""
    engines, _ = load_engines(max(state_dir.glob("checkpoint-*")))
    stored = defaultdict(dict)
    with closing(engines):
        for space in engines.names():
            held = engines.get(space).snapshot()
            for id, label, kept in zip(held.ids.tolist(), held.labels, held.metadata, strict=True):
                stored[space][id] = label, (kept or {}).get("owner")
    return stored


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
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--replicas", type=int, default=3)
    parser.add_argument("--spaces", type=int, default=100, help="0: none, on a compacted input")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--minutes", type=float, default=np.inf, help="stop early after so long")
    arguments, flags = parser.parse_known_args()  # Other flags go to the service.
    settings = {name: getattr(arguments, name) for name in ("seed", "replicas", "spaces")}
    deadline = time.monotonic() + 60 * arguments.minutes
    round = [kind for kind, share in SHARES.items() for _ in range(share)]
    order = np.random.default_rng(arguments.seed)
    kinds = itertools.chain.from_iterable(order.permutation(round) for _ in itertools.count())
    with Cluster() as cluster, tempfile.TemporaryDirectory() as folder:
        run = FaultRun(cluster, folder, compacted=not arguments.spaces, flags=flags, **settings)
        with closing(run):
            while run.faults.total() < arguments.faults and time.monotonic() < deadline:
                run.inflict(kind := str(next(kinds)))
                print(f"{time.strftime('%X')} fault {run.faults.total()}: {kind}", flush=True)
            wrong, seen = run.verdict()
    for counts in (run.faults, seen, wrong):
        print(", ".join(f"{name} {count:,}" for name, count in counts.items()))
    raise SystemExit(any(wrong.values()))


if __name__ == "__main__":
    main()
