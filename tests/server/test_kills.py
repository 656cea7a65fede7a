from benchmarks.http_kills import kill_repeatedly


def test_nothing_acknowledged_is_lost_or_doubled_by_kill_9(tmp_path):
    counts = kill_repeatedly(tmp_path, 2)
    assert not any(counts["faults"].values()), counts
    assert all(counts["done"].values()), counts
