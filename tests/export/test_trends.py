"""`snapshot.trends` against counting by hand."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from stream_cluster import Engine, InputError
from stream_cluster.state.export import read_exported_table, read_manifest
from tests.support import blob

START = datetime(2026, 1, 1, 5, tzinfo=UTC).timestamp()


def stream(timed=True):
    rng = np.random.default_rng(0)
    X = rng.permutation(np.vstack([blob(1, 150), blob(2, 100), blob(3, 1)]))
    times = START + np.sort(rng.uniform(0, 20 * 86_400, len(X)))
    return Engine(window=230).partial_fit(X, timestamps=times if timed else None)


def counts(table):
    assert table.column_names == ["cluster", "period", "arrivals"]
    return {(row["cluster"], row["period"]): row["arrivals"] for row in table.to_pylist()}


def midnight(time):
    return time.replace(hour=0, minute=0, second=0, microsecond=0)


@pytest.mark.parametrize(
    ("every", "start_of"),
    [
        (timedelta(days=1), midnight),
        (np.timedelta64(1, "D"), midnight),
        (None, midnight),
        (3600, lambda time: midnight(time).replace(hour=time.hour)),
        (timedelta(weeks=1), lambda time: midnight(time) - timedelta(days=time.weekday())),
    ],
)
def test_arrivals_are_counted_per_cluster_and_period(every, start_of):
    snapshot = stream().snapshot()
    periods = [start_of(datetime.fromtimestamp(time, UTC)) for time in snapshot.timestamps]
    found = counts(snapshot.trends(every=every))
    assert found == Counter(zip(snapshot.labels.tolist(), periods, strict=True))
    assert list(found) == sorted(found)


def test_without_times_a_period_is_a_number_of_items():
    snapshot = stream(timed=False).snapshot()
    for every, length in [(50, 50), (None, 10)]:
        expected = Counter(
            (c, row - row % length) for row, c in enumerate(snapshot.labels.tolist())
        )
        assert counts(snapshot.trends(every)) == expected
    for every in (timedelta(days=1), np.timedelta64(1, "D"), 0, 1.5):
        with pytest.raises(InputError, match="no times"):
            snapshot.trends(every)


def test_items_without_a_time_among_others_have_no_period():
    engine = stream().partial_fit(blob(1, 3, draw=9))
    assert sum(n for (_, at), n in counts(engine.snapshot().trends()).items() if at is None) == 3


def test_a_split_is_not_growth():
    engine = stream()
    before = engine.snapshot()
    cluster = max(before.clusters, key=lambda one: one.size).id
    engine.split(before.ids[before.labels == cluster][:20])

    def totals(snapshot):
        table = snapshot.trends(86_400).group_by("period").aggregate([("arrivals", "sum")])
        return table.sort_by("period")

    assert len(engine.snapshot().clusters) > len(before.clusters)
    assert totals(engine.snapshot()) == totals(before)


@pytest.mark.parametrize("every", [0, -1, np.nan, 1e30, "1d", True, np.timedelta64(1, "M")])
def test_a_bad_period_is_refused(every):
    with pytest.raises(InputError, match="use a timedelta"):
        stream().snapshot().trends(every)


def test_absurdly_many_periods_are_refused():
    with pytest.raises(InputError, match="the limit is 1,000,000"):
        stream().snapshot().trends(timedelta(milliseconds=1))


def test_an_empty_window_has_no_trends():
    assert [len(Engine().snapshot().trends(every)) for every in (None, timedelta(1), 5)] == [0] * 3


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("format", ["parquet", "jsonl", "csv"])
def test_an_export_holds_them(timed, format, tmp_path):
    snapshot = stream(timed).snapshot()
    snapshot.export(tmp_path, format=format)
    manifest = read_manifest(tmp_path)
    assert manifest["trends_every"] == (86_400 if timed else 10)
    assert read_exported_table(tmp_path, manifest, "trends") == snapshot.trends()
