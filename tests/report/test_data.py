"""What the page is given, read back from the file."""

import json
import re

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from typer.testing import CliRunner

from stream_cluster import Engine
from stream_cluster.base.errors import InputError
from stream_cluster.cli import app
from stream_cluster.report import data as _data
from stream_cluster.report import layout as _layout
from tests.report.samples import contents_of, spread
from tests.support import blob, labelled_set

TEXTS = ["late parcel"] * 30 + ["password reset"] * 20
VECTORS = np.vstack([blob(1, 30), blob(2, 20)])


def data_in(path):
    return json.loads(re.search(r'application/json">(.*?)</script>', path.read_text())[1])


@pytest.fixture
def page(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def engine():
    with Engine(n_jobs=1) as engine:
        engine.ingest(VECTORS, metadata=[{"text": text} for text in TEXTS])
        yield engine


def report(*arguments):
    result = CliRunner().invoke(app, ["report", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def summary(path):
    return [(cluster["size"], cluster["keywords"]) for cluster in data_in(path)["clusters"]]


def test_the_map_separates_real_clusters_and_keeps_similar_ones_close(page):
    X, _ = labelled_set("banking77")
    engine = Engine(n_jobs=1)
    engine.ingest(X[np.random.default_rng(0).permutation(len(X))[:2000]])
    engine.snapshot().report(page)
    data = data_in(page)

    cluster = np.array(data["items"]["cluster"])
    points = np.column_stack([data["items"]["x"], data["items"]["y"]])[cluster >= 0]
    nearest = KDTree(points).query(points, k=2)[1][:, 1]
    assert (cluster[cluster >= 0][nearest] == cluster[cluster >= 0]).mean() > 0.98

    centres = [(one["x"], one["y"]) for one in data["clusters"]]
    distances = cdist(centres, centres)
    place = {one["id"]: index for index, one in enumerate(data["clusters"])}
    to_similar = [distances[place[one["id"]], place[one["similar"][0]]] for one in data["clusters"]]
    assert np.median(to_similar) < 0.5 * np.median(distances)


@pytest.mark.parametrize("count", [2, 3, 40, 600])
def test_discs_never_overlap(count):
    rng = np.random.default_rng(count)
    radii = np.sqrt(10_000 / np.arange(1, count + 1) ** 1.2 + 2)
    places = rng.integers(3, size=(count, 2)).astype(float)  # Many on the very same spot.
    centres, packed = _layout._pack(_layout._nudged(places, [True] * count, rng), radii)
    gaps = cdist(centres, centres) - packed[:, None] - packed[None, :]
    assert gaps[np.triu_indices(count, 1)].min() > -1e-9
    assert np.median(packed / radii) > 0.95


def test_a_crowded_map_is_coloured_and_named_by_area(page, monkeypatch):
    monkeypatch.setattr(_layout, "_MOST_WITHOUT_AREAS", 10)
    monkeypatch.setattr(_layout, "_AREAS", 2)
    engine = Engine(method="finch", n_clusters=30, min_cluster_size=1, n_jobs=1)
    engine.ingest(np.repeat(VECTORS[15:45], 2, axis=0), metadata=np.repeat(TEXTS[15:45], 2))
    engine.snapshot().report(page)
    data = data_in(page)
    assert sorted(one["keywords"] for one in data["areas"]) == [[TEXTS[0]], [TEXTS[-1]]]
    assert len({(one["keywords"][0], one["colour"]) for one in data["clusters"]}) == 2
    assert len({one["colour"] for one in data["clusters"]}) == 2


def test_two_dimensional_data_is_drawn_as_it_is(page):
    X = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0, 0], [30, 9]], 30, axis=0)
    engine = Engine(metric="euclidean", n_jobs=1)
    engine.ingest(X)
    engine.snapshot().report(page)
    items = data_in(page)["items"]
    assert np.corrcoef(items["x"], X[:, 0])[0, 1] > 0.9999
    assert np.corrcoef(items["y"], X[:, 1])[0, 1] < -0.9999  # A canvas counts downwards.


def test_a_map_that_is_laid_out_again_keeps_places_and_colours():
    rows = [row for id in range(30) for row in spread(id, 10, 6, 1, "text")]
    spots = {}
    before = list(_data.draw(contents_of(rows), None, 1000, spots).clusters.values())
    rows += [*spread(17, 3, 1, 0, "more"), *spread(40, 10, 1, 0, "new")]
    drawn = _data.draw(contents_of(rows), None, 1000, spots).clusters
    after = [drawn[id] for id in range(30)]
    assert [one["colour"] for one in after] == [one["colour"] for one in before]
    old, new = (np.array([(one["x"], one["y"]) for one in some]) for some in (before, after))
    assert np.median(np.hypot(*(old - new).T)) < before[0]["radius"]


@pytest.mark.parametrize(
    ("days", "period", "length"),
    [(0.01, "minute", 60), (2, "6 hours", 21_600), (40, "7 days", 604_800)],
)
def test_the_trend_counts_each_clusters_new_items(days, period, length):
    rng = np.random.default_rng(0)
    rows = [(rng.uniform(0, days), int(rng.integers(-1, 3)), "text") for _ in range(300)]
    contents = contents_of([*rows, (9000, 0, "a stray time does not stretch the period")])
    data = _data.page_data(contents, None)
    assert data["trend"]["period"] == period
    periods_ago = (contents.timestamps.max() - contents.timestamps) // length
    trends = {one["id"]: one["trend"] for one in data["clusters"]}
    for id, trend in (trends | {-1: data["trend"]["unclustered"]}).items():
        ages = periods_ago[contents.labels == id].tolist()
        assert trend.tolist()[::-1] == [ages.count(ago) for ago in range(max(5, len(trend)))]


def test_keywords_follow_the_field_that_the_report_is_given(page):
    engine = Engine(n_jobs=1)
    engine.ingest(VECTORS, metadata=[{"text": "hello world", "team": text} for text in TEXTS])
    engine.snapshot().report(page, text_field="team")
    assert summary(page) == [(30, ["late parcel"]), (20, ["password reset"])]
    with pytest.raises(InputError, match="No item has the text field 'tame'"):
        engine.snapshot().report(page, text_field="tame")


def test_a_large_window_is_sampled_but_counted_in_full(engine, page, monkeypatch):
    monkeypatch.setattr(_data, "MAX_ITEMS", 25)
    snapshot = engine.snapshot()
    snapshot.report(page)
    data = data_in(page)
    assert (data["total"], len(data["items"]["id"])) == (50, 25)
    assert summary(page) == [(30, ["late parcel"]), (20, ["password reset"])]
    shown = {data["items"]["id"][item] for one in data["clusters"] for item in one["exemplars"]}
    assert shown == {str(item.id) for one in snapshot.clusters for item in one.exemplars}


def test_a_removed_items_text_is_not_on_the_page(engine, page):
    engine.ingest(blob(1, 1, draw=5), metadata=[{"text": "confidential"}])
    engine.remove([50])
    engine.snapshot().report(page)
    assert "confidential" not in page.read_text()


@pytest.mark.parametrize("source", ["checkpoint", "parquet", "jsonl", "csv", "vectors", "file"])
def test_the_command_takes_every_kind_of_source(engine, tmp_path, page, source):
    path = tmp_path / "source"
    if source == "checkpoint":
        engine.save(path)
    elif source == "vectors":
        engine.snapshot().export(path, vectors=True)
    elif source == "file":
        path = tmp_path / "tickets.jsonl"
        rows = zip(VECTORS.tolist(), TEXTS, strict=True)
        path.write_text("".join(json.dumps({"embedding": v, "text": t}) + "\n" for v, t in rows))
    else:
        engine.snapshot().export(path, format=source)
    report(path, "-o", page, "--title", "Tickets")
    assert summary(page) == [(30, ["late parcel"]), (20, ["password reset"])]
    assert "<title>Tickets</title>" in page.read_text()


def test_the_command_keeps_the_text_field_of_a_file(tmp_path, page):
    path = tmp_path / "tickets.jsonl"
    rows = zip(VECTORS.tolist(), TEXTS, strict=True)
    path.write_text("".join(json.dumps({"v": v, "a": {"b": t}}) + "\n" for v, t in rows))
    report(path, "-o", page, "--vector-field", "v", "--text-field", "a.b")
    assert summary(page) == [(30, ["late parcel"]), (20, ["password reset"])]


def test_the_command_never_writes_over_its_source(tmp_path):
    np.save(tmp_path / "x.npy", VECTORS)
    with pytest.raises(InputError, match="would replace"):
        report(tmp_path / "x.npy", "-o", tmp_path / "x.npy")
    assert np.array_equal(np.load(tmp_path / "x.npy"), VECTORS)


def test_a_path_that_cannot_be_written_is_explained(engine, tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        engine.snapshot().report(tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        engine.snapshot().report(tmp_path / "file" / "report.html")
