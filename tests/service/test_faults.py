"""Real processes, really killed. benchmarks/faults.py is the long version."""

from contextlib import closing

from benchmarks.faults import FaultRun, reused_ids


def test_kills_on_a_compacted_input_leave_no_trace(broker, tmp_path):
    with closing(FaultRun(broker, tmp_path, seed=2, replicas=1, spaces=0, compacted=True)) as run:
        for kind in ("kill", "wipe"):
            run.inflict(kind)
        wrong, seen = run.verdict()
    assert not any(wrong.values()), wrong
    assert seen["compacted away"], seen


def test_the_check_notices_a_reused_id():
    born = {"kind": "born", "cluster": 4, "others": [], "batch": 1}
    expired = {"kind": "expired", "cluster": 4, "others": [], "batch": 2}
    assert reused_ids([{"cluster": 4, "batch": 2}], [born, expired]) == 0
    assert reused_ids([{"cluster": 4, "batch": 3}], [born, expired]) == 1
    assert reused_ids([], [born, expired, born | {"batch": 3}]) == 1
