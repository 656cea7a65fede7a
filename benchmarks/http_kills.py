"""Kill `serve` again and again under concurrent writers, and check what it had acknowledged.

python -m benchmarks.http_kills [KILLS]
"""

import random
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import requests

from stream_cluster import Engine
from tests.server.running import Client, Process, free_port, item_path, records, wait_for

WRITERS = 4
# With one job or an exact index, no redraw would run beside the stream.
FLAGS = ("--keep", "text", "--checkpoint-seconds", 0.3, "--n-jobs", 2, "--index", "hnsw")


def topic_of(id):
    return int(id.partition("-")[0])


class Writer:
    """Adds items and removes some, and sends each request again until it is acknowledged."""

    def __init__(self, url, number, stop):
        self.client, self.number, self.stop = Client(url), number, stop
        self.stored, self.removed, self.told = set(), set(), []
        self.requests = self.retries = 0
        self.topics = 3

    def run(self):
        rng = random.Random(self.number)
        while not self.stop.is_set():
            draw = self.requests * WRITERS + self.number
            sent = records(rng.randrange(self.topics), rng.randint(1, 12), draw, text=f"n{draw}")
            answers = self.insist("POST", "/api/items", sent)["items"]
            self.stored.update(record["id"] for record in sent)
            self.told += [(answer["cluster"], topic_of(answer["id"])) for answer in answers]
            if rng.random() < 0.2:
                self.insist("DELETE", item_path(sent[0]["id"]))
                self.removed.add(sent[0]["id"])

    def insist(self, method, path, body=None):
        self.requests += 1
        tries, deadline = 0, time.monotonic() + 300
        while time.monotonic() < deadline:
            with suppress(requests.RequestException):
                reply = self.client.send(method, path, json=body)
                assert reply.status_code in (200, 503), reply.text
                if reply.ok:
                    self.retries += tries > 0
                    return reply.json()
            tries += 1
            time.sleep(0.05)
        raise TimeoutError("the service did not come back")


def kill_repeatedly(folder, kills):
    """Counts: of faults, which must be 0, and of what was done."""
    port, stop, rng, names = free_port(), threading.Event(), random.Random(0), {}
    service = Process(folder, *FLAGS, port=port)
    writers = [Writer(service.url, number, stop) for number in range(WRITERS)]
    namer = Writer(service.url, WRITERS, stop)
    try:
        with ThreadPoolExecutor(WRITERS) as pool:
            running = [pool.submit(writer.run) for writer in writers]
            try:
                for kill in range(kills):
                    goal = sum(writer.requests for writer in writers) + rng.randint(20, 120)
                    wait_for(lambda goal=goal: sum(w.requests for w in writers) >= goal)
                    # A topic for each life, so that an id which came back would be noticed.
                    sent = records(100 + kill, 10, text="named")
                    cluster = namer.insist("POST", "/api/items", sent)["items"][0]["cluster"]
                    namer.stored.update(record["id"] for record in sent)
                    namer.told.append((cluster, 100 + kill))
                    if cluster >= 0:
                        rename = {"op": "rename", "cluster": cluster, "name": f"Life {kill}"}
                        namer.insist("POST", "/api/corrections", rename)
                        names[cluster] = rename["name"]
                    time.sleep(rng.choice([0, rng.random() / 20]))
                    service.kill()
                    for writer in writers:
                        writer.topics += 1
                    service = Process(folder, *FLAGS, port=port)
            finally:
                stop.set()
            for each in running:
                each.result()
        counts = _checked(namer.client, [*writers, namer], names)
        assert service.stop() == 0
    finally:
        service.kill()
    with Engine.load(folder / "state") as engine:
        counts["faults"]["doubled"] = engine.n_items_seen_ - counts["done"]["items"]
    return counts


def _checked(client, writers, names):
    stored = set().union(*(writer.stored for writer in writers))
    removed = set().union(*(writer.removed for writer in writers))
    labels, members, told = client.labels(), defaultdict(Counter), defaultdict(Counter)
    for id, cluster in labels.items():
        members[cluster][topic_of(id)] += 1
    for cluster, topic in (pair for writer in writers for pair in writer.told if pair[0] >= 0):
        told[cluster][topic] += 1
    now = {cluster: client.send("GET", f"/api/clusters/{cluster}").json() for cluster in told}
    # An id has kept its meaning if it leads to a cluster of the topic that it was given for.
    meant = {cluster: topics.most_common(1)[0][0] for cluster, topics in told.items()}
    leads_to = {cluster: members[found.get("id")].most_common(1) for cluster, found in now.items()}
    ended = {cluster for cluster, found in leads_to.items() if not found}
    events = client.every("/api/events", limit=1000)
    heirs = {other: e["cluster"] for e in events if e["kind"] == "merged" for other in e["others"]}
    ends = {event["cluster"]: event for event in events if event["kind"] == "expired"}
    explained = {id: ends[heirs.get(id, id)] for id in ended if heirs.get(id, id) in ends}
    for event in explained.values():
        print(f"Cluster {event['cluster']} ended at {event['size']} items, as an event said.")
    return {
        "faults": {
            "lost": len(stored - removed - labels.keys()),
            "back from removal": len(removed & labels.keys()),
            "names lost": sum(now[cluster].get("name") != name for cluster, name in names.items()),
            "ids gone with no event": len(ended - explained.keys()),
            "ids of another topic": sum(
                found[0][0] != meant[cluster] for cluster, found in leads_to.items() if found
            ),
            "ids given for two topics": sum(len(topics) > 1 for topics in told.values()),
        },
        "done": {
            "items": len(stored),
            "removals": len(removed),
            "names": len(names),
            "cluster ids": len(told),
            "retried requests": sum(writer.retries for writer in writers),
        },
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        result = kill_repeatedly(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 30)
    for name, count in (result["done"] | result["faults"]).items():
        print(f"{name:<28}{count:>8,}")
    sys.exit(any(result["faults"].values()))
