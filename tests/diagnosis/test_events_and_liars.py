import numpy as np
import polars as pl
import pytest

from tests.diagnosis.networks import flagged, grid, humidity, in_a_row, names, scan, told, weather

SPAN = slice(800, 900)
PATCH = slice(4, 9)


def warmed(values):
    warm = values.copy()
    warm[PATCH, SPAN] += np.outer([2, 3, 3.5, 3, 2], np.hanning(100))
    return warm


def test_neighbours_that_move_together_are_one_event_and_stay_good():
    result = scan(warmed(weather(20)), in_a_row(20))
    assert told(result) == [("event", names(20)[PATCH])]
    assert not flagged(result.readings).any()
    assert grid(result.readings, "score").max() < 0.5
    assert result.incidents["size"][0] == pytest.approx(3.5, abs=0.7)
    assert "rests on temperature alone" in result.incidents["summary"][0]


def test_an_event_is_borne_out_by_another_variable():
    values = warmed(weather(20))
    result = scan(values, in_a_row(20), humidity=humidity(values))
    assert set(result.incidents["kind"]) == {"event"}
    assert all("moved with it" in summary for summary in result.incidents["summary"])


def test_a_joint_ramp_that_the_other_variable_ignores_is_undecided():
    values = weather(20)
    result = scan(warmed(values), in_a_row(20), humidity=humidity(values))
    assert told(result) == [("undecided", names(20)[PATCH])]
    assert (grid(result.readings, "flag", "temperature")[PATCH, 830:870] == 3).all()
    assert "would settle it" in result.incidents["summary"][0]


def test_an_event_seen_only_by_distrusted_sensors_is_undecided():
    values = warmed(weather(20))
    values[PATCH, 100:500] += np.random.default_rng(0).normal(0, 2, (5, 400))
    assert ("undecided", names(20)[PATCH]) in told(scan(values, in_a_row(20)))


def lie(count, course, sensors=20):
    clean = weather(sensors)
    values, liars = clean.copy(), np.random.default_rng(3).permutation(sensors)[:count]
    values[liars, 1440 - len(course) :] += course
    return clean, scan(values, in_a_row(sensors)), np.isin(np.arange(sensors), liars)


@pytest.mark.parametrize("count", [3, 6, 8])
def test_up_to_two_liars_in_five_are_found_and_move_nothing(count):
    clean, result, lying = lie(count, np.r_[np.full(300, 2.0), np.zeros(100)])
    wrong = flagged(result.readings)
    assert wrong[lying, 1040:1340].mean() > 0.97
    assert wrong[~lying].mean() < 0.005
    assert np.abs(result.aggregates["mean"].to_numpy() - clean.mean(axis=0)).mean() < 0.03
    assert result.incidents["group"].drop_nulls().value_counts()["count"].to_list() == [count]
    accused = result.sensors.filter(pl.col("status") == "lying")["sensor"]
    assert sorted(accused) == np.array(names(20))[lying].tolist()


def test_a_large_majority_of_liars_wins():
    clean, result, _ = lie(18, np.linspace(0, 3, 400))
    assert result.aggregates["mean"][-1] - clean[:, -1].mean() > 2


@pytest.mark.parametrize("count", [1, 6])
def test_slow_ramps_are_found(count):
    _, result, lying = lie(count, np.linspace(0, 2.5, 600))
    wrong = flagged(result.readings)
    assert wrong[lying, -300:].mean() > 0.9
    assert wrong[~lying].mean() < 0.005


def test_a_sensor_replaying_its_past():
    values = weather()
    values[6, 1000:1100] = values[6, 1000 - 288 : 1100 - 288]
    result = scan(values)
    assert told(result) == [("replay", ["s06"])]
    assert flagged(result.readings)[6, 1000:1100].all()
    assert "2 days earlier" in result.incidents["summary"][0]


@pytest.mark.parametrize(("copier", "source"), [(2, 7), (7, 2)])
def test_a_clone_is_blamed_and_not_its_source(copier, source):
    values = weather()
    values[copier, 900:1200] = values[source, 900:1200]
    result = scan(values)
    assert told(result) == [("clone", [f"s0{copier}"])]
    assert f"copied s0{source}" in result.incidents["summary"][0]


def test_one_feed_under_two_names_is_told_but_neither_is_flagged():
    values = weather()
    values[2] = values[7]
    result = scan(values)
    assert told(result) == [("clone", ["s02", "s07"])]
    assert not flagged(result.readings).any()


def test_a_schedule_is_no_replay():
    values = np.tile(weather(4, 144), 10)
    assert "replay" not in set(scan(values).incidents["kind"])
