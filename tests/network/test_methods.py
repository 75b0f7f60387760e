import numpy as np
import pytest

from motewatch import InputError
from motewatch.network.methods import METHODS, run_method
from motewatch.network.registry import all_protocols

pytestmark = pytest.mark.filterwarnings("error")
every_method = pytest.mark.parametrize("name", METHODS)


def recording():
    """Eight sensors on a daily cycle of 96 steps. Sensor 2 reads high for a while; 5 spikes."""
    rng = np.random.default_rng(0)
    values = 20 + np.sin(2 * np.pi * np.arange(1500) / 96) + rng.normal(0, 0.2, (8, 1500))
    values[2, 1203:1300] += 12
    values[rng.random(values.shape) < 0.02] = np.nan
    values[5, 1400] = 40
    return values


def test_every_detection_protocol_is_a_method():
    detecting = {name for name, p in all_protocols().items() if p.family == "detection"}
    assert detecting | {"kalman"} <= set(METHODS)


@every_method
@pytest.mark.parametrize("placed", [False, True])
def test_a_fault_is_found_whatever_the_units(name, placed):
    values = recording()
    positions = np.random.default_rng(0).random((8, 2)) * 50 if placed else None
    scores, flags = run_method(name, values, positions)
    # A long fault makes a group of clusters, none of which is isolated.
    assert flags[5, 1400] if name == "clusters" else flags[2, 1203:1300].any()
    assert flags[:, :1150].mean() < 0.05
    np.testing.assert_array_equal(flags, scores > 1)
    assert np.isnan(scores[np.isnan(values)]).all()
    assert (run_method(name, 1e5 + 1e-3 * values, positions)[1] != flags).mean() < 0.002


@every_method
def test_awkward_recordings_are_scored(name):
    broken = recording()[:, :600]
    broken[0], broken[1], broken[3, 50:53] = np.nan, 7.0, (np.inf, 1e308, -9999)
    for values in (broken, broken[3:, :1], broken[3:, :20], broken[:, :0]):
        scores, flags = run_method(name, values, np.zeros((len(values), 2)))
        assert scores.shape == flags.shape == values.shape
        assert not np.isinf(scores).any()
    assert not run_method(name, np.full((5, 600), 3.3))[1].any()


@every_method
def test_a_lone_sensor_is_scored_or_told_why_not(name):
    if name in ("divergence", "dtw"):
        with pytest.raises(InputError, match="sensor"):
            run_method(name, recording()[2:3])
    else:
        assert run_method(name, recording()[2:3])[0].shape == (1, 1500)


@pytest.mark.parametrize("name", ["d3", "distance", "local-hypergrid", "local-wavelet"])
def test_the_first_readings_are_judged_too(name):
    values = recording()
    values[4, 10] = 40
    scores, flags = run_method(name, values)
    assert flags[4, 10]
    np.testing.assert_array_equal(np.isnan(scores), np.isnan(values))


def test_verdicts_on_a_span_land_on_that_span():
    for name, start, stop in [("dtw", 1195, 1310), ("two-channel", 1152, 1344)]:
        flagged = np.flatnonzero(run_method(name, recording())[1][2, 1000:]) + 1000
        assert start <= flagged.min() <= 1210
        assert 1290 <= flagged.max() < stop


def test_an_unknown_name_lists_the_known():
    with pytest.raises(InputError, match="d3, mgdd"):
        run_method("d4", recording())
