"""The journal's format, without a broker. The fixture was written by a service; never redo it."""

import json
import shutil
from pathlib import Path

import msgpack
import pytest

from stream_cluster import ContradictionError
from stream_cluster.connectors.service import journal
from stream_cluster.connectors.service.errors import RecoveryError
from stream_cluster.connectors.service.journal import DamagedJournalError, Entry, read_entries
from stream_cluster.connectors.service.state import ServiceState

FIXTURE = Path(__file__).parent / "fixtures" / "journal-v1"


@pytest.fixture
def records():
    """(offset, key, value), as the topic held them."""
    return msgpack.unpackb((FIXTURE / "records.msgpack").read_bytes())


@pytest.fixture
def state(tmp_path):
    loaded = ServiceState.load(shutil.copytree(FIXTURE / "checkpoint", tmp_path / "checkpoint"), {})
    yield loaded
    loaded.engines.close()


def test_a_journal_of_format_1_replays_to_what_was_published(state, records):
    assert state.replay(read_entries(records)) == len(records) - 1
    snapshot = state.engines.get(None).snapshot()
    labels = dict(zip(snapshot.ids.tolist(), snapshot.labels.tolist(), strict=True))
    assert labels == json.loads((FIXTURE / "published.json").read_text())
    assert list(snapshot.metadata) == [{"text": f"about {id}"} for id in labels]
    assert state.engines.get(None).get_params()["window"] == 40
    assert state.progress.bookmark["offsets"] == {"in": {0: 51}, "out-corrections": {0: 2}}
    with pytest.raises(ContradictionError):
        state.engines.get(None).answer("b2", "c2", same=False)


@pytest.mark.parametrize("missing", [0, 2])
def test_a_missing_batch_is_refused(state, records, missing):
    del records[missing]
    with pytest.raises(DamagedJournalError, match=f"batch {missing} is missing"):
        state.replay(read_entries(records))


def test_a_large_entry_is_cut_into_parts_that_must_all_be_there():
    entry = Entry({"generation": 7, "batch": 3}, bytes(range(256)) * 10_000)
    parts = [(10 + n, *record) for n, record in enumerate(entry.records())]
    assert [key for _, key, _ in parts] == [b"7/3/0/3", b"7/3/1/3", b"7/3/2/3"]
    assert list(read_entries(parts)) == [(10, entry)]
    for lost in range(3):
        with pytest.raises(DamagedJournalError, match="of batch 3 is missing"):
            list(read_entries(parts[:lost] + parts[lost + 1 :]))


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        (b"7/3/0/1", msgpack.packb({"format": journal.FORMAT + 1}), "Upgrade stream-cluster"),
        (b"7/3/0/1", b"\xc1", "batch 3 cannot be read"),
        (None, b"hello", "no service wrote"),
    ],
)
def test_a_newer_or_foreign_record_is_refused(key, value, cause):
    with pytest.raises(RecoveryError, match=cause):
        list(read_entries([(0, key, value)]))
