"""Inputs that users have reported against other tools, each alone and with neighbours."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import motewatch
from tests.diagnosis.networks import DAY, at, flagged, frame, grid, scan, slow, told, weather

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
company = pytest.mark.parametrize("sensors", [1, 8])


def around(level, sensors, wobble=0.3):
    rng = np.random.default_rng(0)
    return level + wobble * (slow(rng, 400, 0.98) + rng.normal(0, 0.3, (sensors, 400)))


def only(result):
    return np.argwhere(flagged(result.readings)).tolist()


@company
def test_gaps_are_not_a_flat_line(sensors):
    values = around(11, sensors, 1)
    values[0, 200:209] = [10, *[np.nan] * 3, 11, *[np.nan] * 3, 12]
    result = motewatch.scan(frame(values, other=around(5, sensors)))
    assert "stuck" not in set(result.incidents["kind"])
    assert (result.readings["flag"] == 9).sum() == 6


@company
def test_rows_sent_twice_get_the_same_verdicts_and_are_counted(sensors):
    values = weather(sensors, 500)
    values[0, 250] += 9
    rows = frame(values)
    once, twice = motewatch.scan(rows), motewatch.scan(pl.concat([rows, rows]))
    assert twice.readings.equals(pl.concat([once.readings] * 2))
    assert twice.aggregates.equals(once.aggregates)
    assert any(n.startswith("Duplicate") and n.endswith(f" {rows.height:,}.") for n in twice.notes)


@company
def test_a_conflicting_duplicate_is_reported_and_only_the_wrong_one_is_flagged(sensors):
    rows = frame(weather(sensors, 500))
    conflict = rows[200 * sensors].with_columns(pl.col("temperature") + 9)
    result = motewatch.scan(pl.concat([rows, conflict]))
    assert (result.readings["flag"] > 2).arg_true().to_list() == [rows.height]
    assert any(note.startswith("Conflicting") and note.endswith(" 1.") for note in result.notes)


@company
def test_a_spike_is_not_blamed_on_the_readings_beside_it(sensors):
    values = around(10, sensors)
    values[0, 200:207] = [10, 10, 10, 30, 10, 10, 10]
    assert only(scan(values)) == [[0, 203]]


@company
def test_uneven_sampling_works_on_the_real_times(sensors):
    rng = np.random.default_rng(1)
    minutes = np.cumsum(rng.choice([10, 15, 25], (sensors, 400)), axis=1) + rng.random((sensors, 1))
    values = 20 + 5 * np.sin(2 * np.pi * minutes / 1440) + rng.normal(0, 0.05, minutes.shape)
    values[0, 200] += 4
    rows = pl.DataFrame(
        {
            "time": [at(0) + timedelta(minutes=each) for each in minutes.ravel()],
            "sensor": np.repeat(np.arange(sensors), 400).astype(str),
            "level": values.ravel(),
        }
    )
    result = motewatch.scan(rows)
    assert result.readings["time"].equals(rows["time"])
    assert (result.readings["flag"] != 1).arg_true().to_list() == [200]


@company
@pytest.mark.parametrize("variable", ["light", "rain", "humidity"])
def test_natural_floors_and_ceilings_are_good(sensors, variable):
    rng = np.random.default_rng(4)
    sun = np.maximum(np.sin(2 * np.pi * np.arange(1440) / DAY), 0)
    showers = np.maximum(slow(rng, 1440, 0.8) + rng.normal(0, 0.2, (sensors, 1440)) - 1.7, 0)
    showers[0, 700] = 1.5
    values = {
        "light": 800
        * sun
        * np.exp(0.2 * slow(rng, 1440, 0.9) + rng.normal(0, 0.03, (sensors, 1440))),
        "rain": 4 * showers,
        "humidity": np.minimum(160 - 4 * weather(sensors), 100),
    }[variable]
    assert set(scan(**{variable: values.round(1)}).readings["flag"]) == {1}


@company
@pytest.mark.parametrize("name", ["wind_direction", "vane"])
def test_angles_wrap(sensors, name):
    values = around(0, sensors, 4).round() % 360
    values[0, 200:206] = [357, 359, 1, 358, 2, 180]
    result = scan(**{name: values})
    assert only(result) == [[0, 205]]
    assert np.abs((result.aggregates["mean"].to_numpy() + 180) % 360 - 180).max() < 15
    assert abs((grid(result.readings, "expected")[0, 205] + 180) % 360 - 180) < 15


@company
@pytest.mark.parametrize("wobble", [0, 0.5])
def test_coarse_rounding(sensors, wobble):
    values = around(21, sensors, wobble).round()
    values[0, 200:210] = [*[21] * 8, 22, 85]
    result = scan(values)
    assert only(result) == [[0, 209]]
    assert result.readings["score"].drop_nulls().is_finite().all()


@company
def test_both_passes_through_a_repeated_hour_are_kept(sensors):
    rows = frame(weather(sensors))
    fall_back = pl.col("time") >= at(5 * DAY + 12)
    rows = rows.with_columns(pl.col("time") - pl.duration(hours=fall_back.cast(int)))
    result = motewatch.scan(rows)
    assert result.readings["time"].equals(rows["time"])
    assert set(result.readings["flag"]) == {1}


@pytest.mark.parametrize("start", [6, 700])
def test_a_clock_that_is_an_hour_off_is_named(start):
    values = weather()
    values[4, start:] = values[4, start - 6 : -6].copy()
    result = scan(values)
    assert told(result) == [("offset", ["s04"])]
    assert "clock 1 hour ahead" in result.incidents["summary"][0]
    assert "Set its clock" in result.sensors["advice"][0]


def test_what_cannot_be_checked_is_flag_2_with_the_reason():
    result = scan(weather(1, 8))
    assert set(result.readings["flag"]) == {2}
    assert result.sensors["status"].to_list() == ["unchecked"]
    assert any("too little history" in note for note in result.notes)


def test_readings_that_all_bear_one_time_are_unchecked():
    rows = frame(np.random.default_rng(0).normal(size=(4, 300))).with_columns(time=at(0))
    assert set(motewatch.scan(rows).readings["flag"]) == {2}


@company
@pytest.mark.parametrize("seed", range(3))
def test_pure_noise_is_not_anomalous(sensors, seed):
    values = np.random.default_rng(seed).normal(size=(sensors, 3000))
    assert flagged(scan(level=values).readings).mean() < 0.001


@pytest.mark.parametrize("year", [1970, 2099])
def test_a_stray_date_is_unchecked_and_harms_nothing_else(year):
    values = weather()
    values[3, 700:800] += 2
    rows = frame(values)
    stray = rows.head(1).with_columns(pl.col("time").dt.replace(year=year))
    result = motewatch.scan(pl.concat([rows, stray]))
    assert told(result) == [("offset", ["s03"])]
    assert result.readings["flag"][-1] == 2


def test_infinite_angles_are_impossible():
    values = around(0, 4, 40) % 360
    values[1, 100:140] = np.inf
    assert told(scan(wind_direction=values)) == [("impossible", ["s01"])]


def test_downloads_that_overlap_by_most_of_an_hour_are_no_change_of_the_clock():
    rows = frame(weather(4, 1_200), step=np.timedelta64(1, "m"))
    once, twice = motewatch.scan(rows), motewatch.scan(pl.concat([rows[:2_600], rows[2_420:]]))
    assert told(twice) == told(once) == []
    assert twice.aggregates.equals(once.aggregates)
