"""What is refused before Ray is needed, and that the embedded engine does without it."""

import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from stream_cluster import Engine, InputError
from stream_cluster.base import settings as checks
from stream_cluster.sharding.connection import QUIET_SWITCHES, connect
from tests.sharding.streams import feed, topics

pytestmark = pytest.mark.usefixtures("crews")


@pytest.mark.parametrize("shards", [0, -1, 1.5, True, "2", 5000])
def test_a_bad_number_of_shards_is_refused(shards):
    with pytest.raises(InputError, match="from 1 to 512"):
        Engine(shards=shards)


def test_an_address_needs_shards():
    with pytest.raises(InputError, match="without shards"):
        Engine(ray_address="127.0.0.1:1")


def test_without_ray_the_error_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "ray", raising=False)
    monkeypatch.setattr(checks, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"\[ray\]"):
        Engine(shards=2)


def test_shards_start_with_the_first_batch_and_then_stay(crews):
    engine = Engine(shards=2).set_params(shards=3)
    assert not crews
    feed(engine, topics([0], 50)).set_params(shards=4)
    with pytest.raises(InputError, match="save and load"):
        engine.ingest(topics([1], 50))
    assert [crew.count for crew in crews] == [3]


def test_an_embedded_engine_opens_a_sharded_checkpoint_without_importing_ray(tmp_path):
    feed(Engine(shards=2), topics(range(3), 100)).save(tmp_path / "checkpoint")
    program = (
        "import sys, stream_cluster as sc; engine = sc.Engine.load(sys.argv[1]);"
        "engine.ingest(engine.snapshot().vectors + 1);"
        "print([name for name in ('ray', 'stream_cluster.sharding') if name in sys.modules])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "checkpoint"])
    assert printed.strip() == b"[]"


def test_a_ray_that_we_start_has_its_probes_off_and_the_environment_is_put_back(monkeypatch):
    def init(**options):
        assert options["address"] == "local" and options["resources"] == {"TPU": 0}
        assert not options["include_dashboard"]
        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER
        assert QUIET_SWITCHES.items() <= dict(os.environ).items()
        assert (Path.home() / "ray_bootstrap_config.yaml").read_text() == "{}"

    ray = Mock(init=Mock(side_effect=init), is_initialized=lambda: False)
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    before = dict(os.environ)
    connect(None)
    assert ray.init.call_count == 1
    assert [name for name, value in os.environ.items() if before.get(name) != value] == []
