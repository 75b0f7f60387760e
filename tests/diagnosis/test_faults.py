import numpy as np
import polars as pl
import pytest

from tests.diagnosis.networks import DAY, at, flagged, grid, humidity, scan, slow, told, weather

SPAN = slice(700, 850)
FAULTS = {
    "stuck": lambda true: np.full(len(true), true[0]),
    "offset": lambda true: true + 2,
    "drift": lambda true: true + np.linspace(0, 3, len(true)),
    "noise": lambda true: true + np.random.default_rng(5).normal(0, 1, len(true)),
    "impossible": lambda true: np.full(len(true), -9999.0),
}


def test_a_healthy_network_has_no_incident():
    result = scan(weather())
    assert result.incidents.is_empty()
    assert set(result.readings["flag"]) == {1}
    assert set(result.sensors["status"]) == {"healthy"}
    assert (result.readings["value"] - result.readings["expected"]).abs().mean() < 0.1


@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_is_one_named_incident_and_is_repaired(kind):
    clean = weather()
    values = clean.copy()
    values[3, SPAN] = FAULTS[kind](clean[3, SPAN])
    result = scan(values)
    assert told(result) == [(kind, ["s03"])]
    wrong = flagged(result.readings)
    assert wrong[3, SPAN].mean() > 0.7
    assert wrong.sum() - wrong[3, SPAN].sum() < 15
    assert np.abs(grid(result.readings, "expected") - clean)[wrong].mean() < 0.35
    assert result.sensors["sensor"][0] == "s03"
    assert np.abs(result.aggregates["mean"].to_numpy() - clean.mean(axis=0)).max() < 0.12
    assert result.incidents["summary"][0].startswith("s03 temperature ")


def test_a_drift_that_goes_on_is_told_with_its_rate_and_witnesses():
    values = weather()
    values[3, 5 * DAY :] += 0.6 * np.arange(5 * DAY) / DAY
    result = scan(values)
    incident = result.incidents.row(0, named=True)
    assert told(result) == [("drift", ["s03"])]
    assert "has drifted +0." in incident["summary"]
    assert "still agree with each other" in incident["summary"]
    assert (incident["end"], len(incident["witnesses"])) == (at(1439), 3)
    assert result.sensors["status"][0] == "failed"


def test_a_silence_is_a_dropout_and_a_late_start_is_not():
    values = weather()
    values[2, 400:500] = values[5, 1200:] = values[7, :300] = np.nan
    result = scan(values)
    assert told(result) == [("dropout", ["s02"]), ("dropout", ["s05"])]
    gap = result.incidents.filter(pl.col("sensors").list.contains("s02"))
    assert gap.select("start", "end", "readings").row(0) == (at(400), at(499), 100)
    assert result.sensors.select("sensor", "status").row(0) == ("s05", "silent")


def test_an_outage_of_the_whole_network_is_one_incident():
    values = weather()
    values[:, 600:700] = np.nan
    result = scan(values, humidity=humidity(values))
    assert [(kind, len(sensors)) for kind, sensors in told(result)] == [("dropout", 10)]
    assert "sent no temperature or humidity for" in result.incidents["summary"][0]


def test_empty_cells_are_missing_and_belong_to_their_dropout():
    values = weather()
    damp = humidity(values)
    damp[2, 400:500] = np.nan
    result = scan(values, humidity=damp)
    empty = result.readings.filter(pl.col("value").is_null())
    assert empty.select("flag", "kind", "incident").unique().rows() == [(9, "dropout", 1)]
    assert empty.height == 100


def test_a_sensor_that_is_wrong_for_most_of_the_record():
    values = weather()
    values[4, 400:] += 8
    wrong = flagged(scan(values).readings)
    assert wrong[4, 400:].mean() > 0.98
    assert wrong.sum() - wrong[4, 400:].sum() < 20


def test_most_of_a_network_dying():
    values = weather()
    for sensor in range(8):
        start = 700 + 70 * sensor
        values[sensor, start:] += (np.arange(1440 - start) / 12) ** 2
    values = np.minimum(values, 122.15)
    result = scan(values)
    wrong = flagged(result.readings)
    assert wrong[values > 45].all()
    assert wrong[8:].mean() < 0.01
    assert set(result.sensors["sensor"][-2:]) == {"s08", "s09"}


def test_a_whole_network_frozen_on_its_last_values():
    values = weather()
    values[:, 1200:] = values[:, 1200:1201]
    result = scan(values)
    assert flagged(result.readings)[:, 1201:].all()
    assert {kind for kind, _ in told(result)} == {"stuck"}
    assert result.aggregates["trusted"][-1] == 0


def test_a_healthy_sensor_unlike_the_rest_is_left_alone():
    values = weather()
    values[0] = 3 * weather(1, seed=9)[0] - 50
    assert told(scan(values)) == []


def test_relations_that_change_with_the_seasons_are_followed():
    values = weather(steps=200 * DAY // 3)[:, ::2]
    season = np.sin(np.linspace(0, 2 * np.pi, values.shape[1]))
    values[2] += 1.5 * season + 0.3 * season * (values[3] - 18)
    values[2, 3000:3100] += 3
    result = scan(values, step=np.timedelta64(1, "h"))
    assert told(result) == [("offset", ["s02"])]
    assert flagged(result.readings).sum() < 110


@pytest.mark.parametrize("sensors", [1, 2])
def test_one_or_two_sensors_are_judged_by_their_own_history(sensors):
    values = weather(sensors)
    values[0, 300] += 6
    values[0, 900:1000] = values[0, 900]
    assert told(scan(values)) == [("spike", ["s00"]), ("stuck", ["s00"])]


@pytest.mark.parametrize("sensors", [2, 3])
def test_a_shift_that_stays_is_found_in_the_smallest_networks(sensors):
    values = weather(sensors)
    values[0, 900:] += 4
    assert told(scan(values)) == [("offset", ["s00"])]


def test_a_lone_sensor_on_a_schedule_is_healthy():
    values = np.arange(2000) // 72 % 2 * 8 + np.random.default_rng(0).normal(18, 0.1, (1, 2000))
    assert told(scan(values)) == []


def test_a_lone_sensor_is_checked_against_its_other_variables():
    rng = np.random.default_rng(2)
    values = 15 + np.cumsum(rng.normal(0, 0.15, (1, 3000)), axis=1)
    damp = humidity(values)
    values[0, 2000:2300] += np.linspace(0, 4, 300)
    result = scan(values, humidity=damp)
    assert flagged(result.readings, "temperature")[0, 2100:2300].mean() > 0.9
    assert flagged(result.readings, "humidity").mean() < 0.01
    assert "its humidity" in result.incidents["summary"][0]


@pytest.mark.parametrize("seed", range(3))
def test_unlike_sensors_are_checked_against_their_own_second_variable(seed):
    values = 18 + 3 * slow(np.random.default_rng(seed), (3, 9_000), 0.99)
    damp = humidity(values)
    values[1, 3_000:3_300] += 4
    result = scan(values, humidity=damp)
    wrong = flagged(result.readings, "temperature")
    assert wrong[1, 3_000:3_300].mean() > 0.95
    assert "its humidity, which usually moves with it, did not" in result.incidents["summary"][0]
    # The sensors' own swings, which both variables follow, are seldom taken for faults.
    assert result.incidents.filter(kind="offset").height <= 3


def test_a_shared_feed_is_found_although_it_begins_with_a_long_dry_spell():
    rng = np.random.default_rng(0)
    values = 4 * np.maximum(slow(rng, 3_000, 0.8) + rng.normal(0, 0.3, (6, 3_000)) - 1, 0)
    values[:, :600] = 0
    values[4] = values[1]
    assert ("clone", ["s01", "s04"]) in told(scan(rain=values))
