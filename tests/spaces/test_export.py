import json

import pandas as pd
import pytest

from stream_cluster import ExportSchedule, Spaces
from tests.spaces.streams import all_labels, tenant_batches
from tests.support import blob

READERS = {
    "parquet": pd.read_parquet,
    "csv": pd.read_csv,
    "jsonl": lambda path: pd.read_json(path, lines=True, dtype=False),
}


@pytest.mark.parametrize("format", READERS)
def test_one_export_holds_every_space_however_they_differ(format, tmp_path):
    spaces = Spaces()
    for batch in tenant_batches():
        spaces.ingest(**batch)
    spaces.ingest(blob(0, 9, dimension=4), spaces="bare")
    spaces.snapshot().export(tmp_path / "all", format=format, vectors=True)
    items, clusters = (
        READERS[format](tmp_path / "all" / f"{table}.{format}") for table in ("items", "clusters")
    )
    for name, labels in all_labels(spaces).items():
        own = items[items.space == name]
        assert dict(zip(own.id, own.cluster, strict=True)) == {str(k): v for k, v in labels.items()}
        assert set(clusters[clusters.space == name].id) == set(labels.values()) - {-1}
    manifest = json.loads((tmp_path / "all" / "manifest.json").read_text())
    assert (manifest["spaces"], manifest["items"], manifest["dimension"]) == (4, len(items), None)


def test_a_schedule_exports_spaces_and_notices_a_drop(tmp_path):
    spaces = Spaces()
    with ExportSchedule(spaces, tmp_path, every_items=10) as schedule:
        spaces.ingest(blob(0, 20), spaces="a")
        schedule.poll()
        spaces.drop("a")
    assert schedule.failures == 0
    assert len(pd.read_parquet(schedule.last_path / "items.parquet")) == 0
