from datetime import date, datetime

import pytest

from stream_cluster.base.errors import InputError
from stream_cluster.connectors.decoding.times import decode_time

MOMENT = 1706697000  # 2024-01-31 10:30 UTC


@pytest.mark.parametrize(
    ("value", "time_format"),
    [
        (MOMENT, None),
        (f" {MOMENT}.0", None),
        (MOMENT * 10**3, "ms"),
        (MOMENT * 10**9, "ns"),
        (45322.4375, "excel"),
        (19753.4375, "days"),
        (datetime(2024, 1, 31, 10, 30), None),
        ("2024-01-31T10:30:00Z", None),
        ("2024-01-31 12:30:00+02", None),
        ("2024-01-31 10:30:00.000000000 UTC", None),
        ("2024/01/31 10:30", None),
        ("31/01/2024 10:30", None),
        ("1/31/2024 10:30 AM", None),
        ("31.01.2024 10:30", None),
        ("31 Jan 2024 10:30", None),
        ("Wed, 31 Jan 2024 10:30:00 GMT", None),
        ("Jan 31, 2024 12:30 GMT+2", None),
        ("31.01.24 10:30", "%d.%m.%y %H:%M"),
    ],
)
def test_spellings_of_one_moment(value, time_format):
    assert decode_time(value, time_format) == MOMENT


def test_a_date_is_its_midnight():
    days = [date(2024, 2, 1), "2024-02-01", "2024/02/01", "1 Feb 2024", "February 1, 2024"]
    assert {decode_time(day) for day in days} == {1706745600}
    assert decode_time("01/02/2024", "%d/%m/%Y") == decode_time(20240201, "%Y%m%d") == 1706745600


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("01/02/2024", "'%d/%m/%Y' or '%m/%d/%Y'"),
        (MOMENT * 10**3, "--time-format ms"),
        (MOMENT * 10**6, "--time-format us"),
        ("20240201", "%Y%m%d"),
        ("31/01/24", "four-digit year"),
        ("25/03/26 10:30 +0100", "four-digit year"),
        ("March 2024", "whole date"),
        ("10:30", "whole date"),
        ("2024-01-31 10:30 CST", "zone CST"),
        ("9999-12-31", "2200"),
        (float("nan"), "2200"),
        (True, "not a number or a date"),
        ("", "empty"),
    ],
)
def test_a_time_is_never_guessed(value, cause):
    with pytest.raises(InputError, match=cause):
        decode_time(value)
