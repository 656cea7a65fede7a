"""A `serve` state folder as a release left it, with every kind of lesson.

A released fixture is never written again. `python -m tests.server.test_stored FOLDER` writes one.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from stream_cluster import Engine
from tests.server.running import records, served

FIXTURE = Path(__file__).with_name("fixtures") / "state-v2"


def replies(client):
    """All that the folder must bring back."""
    labels = client.labels()
    return {
        "items": [client.item(id) for id in sorted(labels)],
        "corrections": client.get("/api/corrections")["corrections"],
        "events": client.every("/api/events"),
    }


def test_it_opens_whole_and_its_lessons_go_on(tmp_path):
    shutil.copytree(FIXTURE / "state", tmp_path / "state")
    with served(tmp_path / "state") as client:
        stored = json.loads((FIXTURE / "replies.json").read_text())
        found = replies(client)
        for name, rows in stored.items():  # A later release may add fields.
            pairs = zip(found[name], rows, strict=True)
            assert [{key: new[key] for key in old} for new, old in pairs] == rows

        for topic in range(5):
            client.post("/api/items", records(topic, 8, draw=1))
        later = [client.item(f"{topic}-1-0") for topic in range(5)]
        assert (later[0]["name"], later[4]["name"]) == ("Cards", "Refunds")
        assert later[1]["cluster"] == later[2]["cluster"] != later[3]["cluster"]


def test_its_checkpoint_alone_holds_the_earlier_lessons():
    with Engine.load(FIXTURE / "state") as engine:
        assert {one.kind for one in engine.lessons()} == {"category", "merge", "split", "scale"}


def write_fixture(folder, scratch):
    def correct(op, **fields):
        client.post("/api/corrections", {"op": op, **fields})

    def cluster_of(topic):
        return client.item(f"{topic}-0-0")["cluster"]

    with served(scratch) as client:
        for topic, text in enumerate(("lost card", "late parcel", "no delivery", "app crash")):
            client.post("/api/items", records(topic, 10, text=text))
        correct("teach", ids=["0-0-0", "0-0-1"], names="Cards")
        for topic in range(2):
            for row in range(8):
                correct("answer", a=f"{topic}-0-{row}", b=f"{topic}-0-{row + 1}", same=True)
        correct("merge", cluster=cluster_of(1), other=cluster_of(2))
        correct("split", ids=["3-0-8", "3-0-9"])
    with served(scratch) as client:  # What follows is only in the journal.
        client.post("/api/items", records(4, 10, text="refund"))
        correct("teach", ids=["4-0-0", "4-0-1"], names="Refunds")
        correct("rename", cluster=cluster_of(1), name="Parcels")
        client.remove("2-0-9")
        shutil.copytree(scratch, folder / "state", ignore=shutil.ignore_patterns("*lock*"))
        (folder / "replies.json").write_text(json.dumps(replies(client)) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_fixture(Path(sys.argv[1]), Path(scratch) / "state")
