from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewatch import InputError
from motewatch.readings import ReadOptions
from motewatch.readings.times import parse_time
from tests.readings.files import read, said, times

NOON = datetime(2024, 1, 31, 12, tzinfo=UTC)
PATTERNS = {
    "%Y-%m-%dT%H:%M:%S": None,
    "%Y/%m/%d %H:%M:%S": None,
    "%Y%m%dT%H%M%S": None,
    "%d-%b-%y %H:%M:%S": None,
    "%B %d, %Y %I:%M:%S %p": None,
    "%d/%m/%Y %H:%M:%S": "dmy",
    "%m/%d/%y %I:%M:%S %p": "mdy",
    "%y-%m-%d %H.%M.%S": "ymd",
}


def column(*stamps, **options):
    rows = "".join(f'"{stamp}",{i}.5\n' for i, stamp in enumerate(stamps))
    return read("time,temp\n" + rows, **options)


@given(st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)), st.sampled_from(list(PATTERNS)))
def test_what_strftime_writes_is_read_back(time, pattern):
    options = ReadOptions(date_order=PATTERNS[pattern])
    assert parse_time(time.strftime(pattern), options) == time.replace(microsecond=0, fold=0)


@pytest.mark.parametrize("ticks", [1, 10**3, 10**6, 10**9])
def test_epochs_in_any_unit(ticks):
    count = int(NOON.timestamp()) * ticks
    assert parse_time(count) == NOON
    assert times(column(count, count + ticks, 0))[:2] == [NOON, NOON + timedelta(seconds=1)]


@pytest.mark.parametrize("value", ["", "soon", None, True, float("nan"), 1e300, "2024-13-01", []])
def test_what_is_no_time_is_refused(value):
    with pytest.raises(InputError, match="is not a time"):
        parse_time(value)


def test_mixed_offsets_are_one_instant():
    stamps = ("12:00:00Z", "13:00:00+01:00", "05:00:00 -0700", "12:00 UTC", "14:00:00,0 CEST")
    assert (
        column(*(f"2024-01-31 {stamp}" for stamp in stamps)).frame["time"].to_list() == [NOON] * 5
    )


def test_times_with_and_without_offsets_need_a_zone():
    stamps = ["2024-01-31T12:00Z"] * 3 + ["2024-01-31T13:00"] * 2
    with pytest.raises(InputError, match=r"some times have a UTC offset.*--timezone"):
        column(*stamps)
    assert times(column(*stamps, timezone="Europe/Paris")) == [NOON]


def test_a_spreadsheet_may_drop_midnight_and_seconds():
    found = times(column("2024-01-30 23:00:05", "2024-01-31", "2024-01-31 1:00"))
    assert [(t.day, t.hour, t.second) for t in found] == [(30, 23, 5), (31, 0, 0), (31, 1, 0)]


@pytest.mark.parametrize(
    "stamps",
    [
        ["01/02/2024 10:00", "01/02/2024 11:00", "01/02/2024 12:00"],
        ["01/01/2024", "01/02/2024", "01/03/2024"],
        ["01/02/24 10:00", "02/02/24 10:00"],
    ],
)
def test_day_against_month_is_asked_when_nothing_settles_it(stamps):
    with pytest.raises(InputError, match="day first or month first; add --date-order dmy"):
        column(*stamps)
    assert times(column(*stamps, date_order="dmy")) != times(column(*stamps, date_order="mdy"))


def test_day_against_month_is_settled_by_one_late_date_or_by_running_through_midnight():
    late = column(*["01/02/2024 10:00"] * 999, "01/13/2024 10:00", *["01/02/2024 10:00"] * 9)
    assert times(late)[0] == datetime(2024, 1, 2, 10)
    night = column("01/02/2024 22:00", "01/02/2024 23:00", "02/02/2024 00:00")
    assert times(night)[0] == datetime(2024, 2, 1, 22)
    assert "read day first" in said(night)


def test_elapsed_time_takes_the_unit_of_its_column():
    assert times(read("Time (min),temp\n0,1\n1.5,2\n"))[1] == datetime(1970, 1, 1, 0, 1, 30)
    with pytest.raises(InputError, match="could be hours and minutes"):
        read("date,time,temp\n2024-01-31,9.30,1\n")


def test_stray_years_change_nothing_else():
    stamps = ("2024-01-31 12:00:00", "1970-01-01 00:00:00", "2099-12-31 00:00:00")
    assert [str(time) for time in times(column(*stamps))] == list(stamps)


def test_an_unusual_form_takes_a_pattern():
    readings = column("2024 031 12h00.5", "2024 031 12h30.5", time_format="%Y %j %Hh%M.5")
    assert times(readings)[1] == datetime(2024, 1, 31, 12, 30)
    with pytest.raises(InputError):
        column("2024 031", time_format="%Q")


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("year,month,day,hour,minute", "2024,1,31,9,5"),
        ("date,time", "20240131,905"),
        ("Datum,Uhrzeit", "31.01.2024,09:05"),
        ("date,hour,minute", "2024-01-31,9,5"),
        ("year,DOY,hour", "2024,31,905"),
        ("date,time,half", "2024-01-31,9:05,AM"),
        ("time,date", "9:05 AM,1/31/2024"),
    ],
)
def test_times_spread_over_columns(header, cells):
    readings = read(f"{header},temp\n{cells},1.5\n")
    assert readings.frame.rows() == [(datetime(2024, 1, 31, 9, 5), "sensor", "temp", 1.5)]


@pytest.mark.parametrize("step", [10, 60])
@pytest.mark.parametrize("order", [1, -1])
def test_a_zone_puts_the_repeated_hour_in_order(step, order):
    start = datetime(2023, 10, 28, 22, tzinfo=UTC)
    instants = [start + timedelta(minutes=m) for m in range(0, 360, step)][::order]
    local = [f"{t.astimezone(ZoneInfo('Europe/Paris')):%F %T}" for t in instants]
    text = "time,sensor,temp\n" + "".join(f"{t},{s},1\n" for t in local for s in "ab")
    assert len(read(text).frame) == 2 * len(instants)
    found = read(text, timezone="Europe/Paris").frame["time"].dt.convert_time_zone("UTC")
    assert found.to_list() == [t for t in instants for _ in "ab"]


def test_a_zone_that_the_clock_cannot_be_in_is_refused():
    with pytest.raises(InputError, match="line 2: clocks in Europe/Paris skip"):
        column("2024-03-31 02:30", timezone="Europe/Paris")
    with pytest.raises(InputError, match="'Mars' is not a zone"):
        column("2024-03-31 02:30", timezone="Mars")
