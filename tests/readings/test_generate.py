import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewatch import InputError
from motewatch.readings.generate import PLANTED_KINDS, clean_network, generate_network


def stretch(network, arrays):
    """The cells of the only planted trouble."""
    row = network.planted.row(0, named=True)
    sensors = [network.sensors.index(name) for name in row["sensors"]]
    during = (network.times >= row["start"]) & (network.times <= row["end"])
    return arrays[row["variable"]][sensors][:, during]


def test_a_seed_fixes_the_network():
    first, again, other = (generate_network(12, 4, seed=seed).frame() for seed in (3, 3, 4))
    assert first.equals(again)
    assert not first.equals(other)


def test_clean_weather_is_believable():
    network = clean_network(60, 20)
    temperature, humidity = network.truth["temperature"], network.truth["humidity"]
    by_hour = temperature.reshape(60, 20, 24, 6).mean(axis=(0, 1, 3))
    assert 12 <= by_hour.argmax() <= 16
    assert 6 < np.ptp(by_hour) < 14
    assert np.corrcoef(temperature[0], humidity[0])[0, 1] < -0.5
    assert 0.01 < np.isnan(network.values["humidity"]).mean() < 0.02
    assert network.planted.is_empty()

    changes = np.diff(temperature[:, ::12])
    distances = np.linalg.norm(network.xy[:, None] - network.xy, axis=2)
    likeness = np.corrcoef(changes)
    assert likeness[(distances > 0) & (distances < 200)].mean() > likeness[distances > 700].mean()


@given(st.integers(8, 40), st.integers(2, 6), st.sampled_from([5, 30, 60]), st.integers(0, 999))
def test_only_what_is_listed_differs_from_the_clean_network(count, days, step, seed):
    clean = clean_network(count, days, step_minutes=step, seed=seed)
    network = generate_network(count, days, step_minutes=step, seed=seed)
    assert network.planted["kind"].to_list() == list(PLANTED_KINDS)
    listed = np.zeros((count, len(network.times)), int)
    for sensors, start, end in network.planted.select("sensors", "start", "end").iter_rows():
        during = (network.times >= start) & (network.times <= end)
        listed += np.outer(np.isin(network.sensors, sensors), during)
    assert listed.max() == 1
    for variable, values in network.values.items():
        np.testing.assert_array_equal(values[listed == 0], clean.values[variable][listed == 0])
        assert not network.wrong[variable][listed == 0].any()


@pytest.mark.parametrize("kind", ["spike", "offset", "drift", "liars"])
def test_shifts_reach_their_listed_size(kind):
    network = generate_network(kinds=[kind], lost=0)
    error = stretch(network, network.values) - stretch(network, clean_network(lost=0).values)
    np.testing.assert_allclose(error[:, -1], network.planted["size"][0], atol=0.1)
    assert stretch(network, network.wrong).all()


@pytest.mark.parametrize(("kind", "own"), [("replay", True), ("clone", False)])
def test_copies_are_exact(kind, own):
    network = generate_network(kinds=[kind], lost=0)
    copied = stretch(network, network.values)[0]
    honest = clean_network(lost=0).values[network.planted["variable"][0]]
    windows = np.lib.stride_tricks.sliding_window_view(honest, len(copied), axis=1)
    (source,), _ = np.nonzero((windows == copied).all(axis=2))
    assert (network.sensors[source] == network.planted["sensors"][0][0]) == own


def test_an_event_is_real_and_moves_both_variables():
    network, clean = generate_network(kinds=["event"]), clean_network()
    assert (network.truth["temperature"] - clean.truth["temperature"]).max() > 3.9
    assert (network.truth["humidity"] - clean.truth["humidity"]).min() < -5
    labelled = network.labelled()
    assert not labelled["wrong"].any()
    assert (labelled["value"] - labelled["truth"]).abs().max() < 2.5


def test_frames_leave_out_what_never_arrived():
    network = generate_network(kinds=["dropout"], lost=0)
    (sensor,), start, end = network.planted.select("sensors", "start", "end").row(0)
    frame = network.frame()
    assert frame.filter(pl.col("time").is_between(start, end), sensor=sensor).is_empty()
    assert network.labelled().height == 2 * frame.height


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"n_sensors": 0}, "one sensor"),
        ({"n_sensors": 2}, "no room"),
        ({"seed": -1}, "seed"),
        ({"kinds": ["rust"]}, "cannot plant 'rust'"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        generate_network(**arguments)
