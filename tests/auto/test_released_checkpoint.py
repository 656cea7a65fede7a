"""Clusters that the first release drew, at its own scale, survive a load."""

import zlib
from pathlib import Path

import numpy as np
import pytest

from stream_cluster import Engine
from tests.auto.scenes import Scenes

# The first 280 of these rows, in 40 clusters. Many of them pool several topics.
CHECKPOINT = Path(__file__).parent / "released-checkpoint"
ROWS, _ = Scenes(0, 24).topics([6] * 60, cosine=0.85)
LABELS_CRC = 146994829


@pytest.mark.parametrize("batch", [1, 20, 80])
def test_the_next_batch_moves_few_items(batch):
    engine = Engine.load(CHECKPOINT, n_jobs=1)
    before = engine.snapshot().labels
    assert zlib.crc32(before.astype("<i8").tobytes()) == LABELS_CRC
    engine.ingest(ROWS[280 : 280 + batch])
    assert np.mean(engine.snapshot().labels[:280] != before) < 0.1
