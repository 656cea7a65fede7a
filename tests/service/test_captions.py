"""Names and keywords on the events topic."""

import numpy as np

from stream_cluster import Engine
from tests.service.harness import upsert
from tests.service.test_corrections import correct
from tests.support import blob


def test_events_carry_keywords_and_a_name_is_published(pipeline, service, tmp_path):
    X, texts = np.vstack([blob(1, 20), blob(2, 10)]), ["late parcel"] * 20 + ["refund"] * 10
    pipeline.send(upsert(row, X[row], text=text) for row, text in enumerate(texts))
    flags = ["--state-dir", tmp_path, "--keep", "text"]
    service.to_end(pipeline, *flags)
    born = {tuple(e["keywords"]): e for e in pipeline.read(pipeline.events) if e["kind"] == "born"}
    assert born.keys() == {("late parcel",), ("refund",)}

    cluster = born["refund",]["cluster"]
    rename = {"op": "rename", "cluster": cluster}
    correct(pipeline, rename | {"name": 'Geld "zurück"'}, rename | {"name": "two\nlines"})
    service.to_end(pipeline, *flags)
    (renamed,) = (e for e in pipeline.read(pipeline.events) if e["kind"] == "renamed")
    assert (renamed["cluster"], renamed["name"]) == (cluster, 'Geld "zurück"')
    assert renamed["keywords"] == ["refund"]
    assert "one line of text" in pipeline.read(pipeline.dead_letters)[0]["reason"]
    names = {one.id: one.name for one in Engine.load(tmp_path).snapshot().clusters}
    assert names[cluster] == 'Geld "zurück"'
