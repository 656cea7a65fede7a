"""An alert is part of its batch's transaction, and a restart does not repeat it."""

import numpy as np
import pytest
from kafka import KafkaProducer

from tests.alerts.streams import NEW, burst, usual, vectors
from tests.service.harness import Crash, failing, upsert


@pytest.mark.parametrize("committed", [False, True])
def test_an_alert_is_published_exactly_once(pipeline, service, tmp_path, committed):
    topics = np.r_[usual(400), burst(NEW, 120, 180)]
    X, flags = vectors(topics), ("--state-dir", tmp_path, "--batch-size", 100, "--keep", "text")
    texts = np.where(topics == NEW, "login fails", "something else").tolist()

    def send(start, stop):
        pipeline.send(upsert(row, X[row], text=texts[row]) for row in range(start, stop))

    def alerts():
        return [e for e in pipeline.read(pipeline.events) if e["kind"] in ("emerging", "spike")]

    send(0, 400)
    service.to_end(pipeline, *flags)
    send(400, 500)
    crash = failing(KafkaProducer, "commit_transaction", Crash, after=committed)
    with crash, pytest.raises(Crash):
        service.to_end(pipeline, *flags)
    assert len(alerts()) == committed

    send(500, 700)
    service.to_end(pipeline, *flags)
    (alert,) = alerts()
    assert (alert["kind"], alert["exemplar"]["text"]) == ("emerging", "login fails")
    assert alert["seen"] > 3 * alert["expected"]
