import numpy as np
import polars as pl
import pytest

import motewatch
from motewatch import InputError
from tests.diagnosis.networks import DAY, flagged, frame, grid, scan, slow, told, weather


def meters(sensors=6):
    rng = np.random.default_rng(0)
    use = (2 + np.sin(2 * np.pi * np.arange(1440) / DAY)) * np.exp(
        rng.normal(0, 0.1, (sensors, 1440))
    )
    return np.cumsum(use, axis=1) + 1000


def test_a_counter_may_be_reset_but_not_stand_still_or_leap():
    values = meters()
    values[0, 500:] -= values[0, 500]
    values[1, 600:700] = values[1, 600]
    values[1, 700:] -= values[1, 700] - values[1, 699] - 2
    values[2, 900] += 500
    result = scan(energy=values)
    assert told(result) == [("spike", ["s02"]), ("stuck", ["s01"])]
    assert np.flatnonzero(flagged(result.readings)[2]).tolist() == [900]
    assert grid(result.readings, "expected")[2, 900] == pytest.approx(values[2, 900] - 500, abs=1)


def test_a_steady_rise_is_no_counter():
    values = 0.2 * np.arange(200) + np.random.default_rng(0).normal(5, 0.07, (8, 200))
    result = scan(values)
    assert (told(result), result.notes) == ([], [])


def test_a_state_may_switch_but_has_only_two_values():
    values = (slow(np.random.default_rng(0), (5, 1440), 0.95) > 0.5) * 1.0
    values[3, 400] = 7
    result = scan(door=values)
    assert told(result) == [("impossible", ["s03"])]
    assert any("on/off" in note for note in result.notes)


def test_a_skewed_quantity_keeps_its_peaks_and_shows_its_faults():
    rng = np.random.default_rng(1)
    values = 30 * np.exp(0.9 * slow(rng, 2000, 0.97) + 0.12 * slow(rng, (10, 2000), 0.7))
    values[4, 900:1000] += 60
    wrong = flagged(scan(pm25=values).readings)
    assert wrong[4, 900:1000].mean() > 0.9
    assert wrong.sum() - wrong[4, 900:1000].sum() < 20


def test_silence_is_no_dropout_for_sensors_that_report_on_change():
    sun = np.maximum(np.sin(2 * np.pi * np.arange(7200) / 1440), 0)
    values = 18 + 5 * sun + 0.03 * slow(np.random.default_rng(0), (6, 7200), 0.999)
    changed = pl.col("temperature").diff().over("sensor").fill_null(1) != 0
    result = motewatch.scan(frame(values, 1, np.timedelta64(1, "m")).filter(changed))
    assert told(result) == []
    assert any("only when it changes" in note for note in result.notes)


@pytest.mark.parametrize("value", [-9999, 7999, -127, np.inf, 3.4e38])
def test_sentinels_are_impossible(value):
    values = weather()
    values[1, 100:1200:3] = value
    result = scan(values)
    assert told(result) == [("impossible", ["s01"])]
    assert (flagged(result.readings) == (values == value)).all()


def test_a_sentinel_among_ordinary_values_of_that_size_is_a_reading():
    values = (weather() * 2 + 965).round()
    assert 999 in values
    assert told(scan(pressure=values)) == []


def test_a_stated_range_holds(tmp_path):
    config = tmp_path / "motewatch.toml"
    config.write_text("[variables.temperature]\nmax = 23\n")
    values = weather()
    kinds = grid(scan(values, config=config).readings, "kind")
    assert ((kinds == "impossible") == (values.round(2) > 23)).all()


def test_sensitivity_moves_the_line():
    values = weather()
    values[np.arange(60) % 10, np.arange(100, 1300, 20)] += np.geomspace(0.3, 3, 60)
    counts = [
        flagged(scan(values, config={"sensitivity": s}).readings).sum() for s in (0.02, 1, 50)
    ]
    assert counts[0] < counts[1] < counts[2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sensitivty = 2", "unknown setting 'sensitivty'; use sensitivity"),
        ("[variables.temp]\nmax = 3", "name 'temp', but the variables are"),
        ("[variables.temperature]\nkind = 'wind'", "kind must be one of"),
        ("[variables.temperature]\nmin = 5\nmax = 3", "min must be below max"),
        ("[variables.temperature]\nmin = 'low'", "min must be a number"),
        ("min = ", "motewatch.toml: Invalid value"),
    ],
)
def test_bad_settings_name_their_fault(tmp_path, text, message):
    (config := tmp_path / "motewatch.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        scan(weather(2, 50), config=config)
