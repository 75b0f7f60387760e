"""Wavelets, time warping and the two-channel detector."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from motewatch import InputError
from motewatch.streams import TwoChannel, WarpingOutliers, WaveletOutliers, dtw_distance, shapes
from tests.streams import naive

numbers = st.sampled_from([0.0, 1.0]) | st.floats(-9, 9)


@pytest.mark.twin
@given(st.lists(st.tuples(numbers, numbers), min_size=1, max_size=12), st.integers(0, 13))
def test_warping_matches_its_definition(pairs, band):
    first, second = np.transpose(pairs)
    assert dtw_distance(first, second, band) == pytest.approx(naive.dtw(first, second, band))
    assert dtw_distance(first, second, 0) == pytest.approx(np.sqrt(np.mean((first - second) ** 2)))
    assert dtw_distance(first, second, band + 1) <= dtw_distance(first, second, band)


def test_warping_refuses_unlike_series():
    with pytest.raises(InputError, match="one length"):
        dtw_distance([1, 2], [1])


@pytest.mark.twin
@given(st.lists(numbers, min_size=1, max_size=30))
def test_the_fence_is_set_by_quartiles(values):
    lower, middle, upper = np.sort(values)[np.array([1, 2, 3]) * len(values) // 4]
    assert shapes.far_fence(np.array(values)) == max(upper + 3 * (upper - lower), 2 * middle)


@pytest.mark.twin
def test_window_scores_are_haar_residuals():
    values = np.random.default_rng(0).normal(size=64)
    residuals = np.abs(values - naive.haar_low_pass(values, 3))
    cleaned, scores = WaveletOutliers().clean(values)
    np.testing.assert_allclose(scores, residuals / (1.4826 * np.sort(residuals)[32]))
    np.testing.assert_array_equal(cleaned, values)


@pytest.mark.twin
def test_cleaning_removes_spikes_and_spares_their_block():
    values = np.full(61, 20.0)
    values[[10, 40, 43, 50]] = 28, 30, 12, np.nan
    cleaned, scores = WaveletOutliers().clean(values, resolution=0.5)
    assert scores[10] == pytest.approx(8 * (1 - 2**-3) / 0.5)
    assert np.flatnonzero(scores > 4).tolist() == [10, 40, 43]
    assert np.nanmax(np.abs(cleaned - 20)) < 1.2


@pytest.mark.twin
def test_a_streamed_score_is_the_residual_in_the_block_it_ends():
    values = np.random.default_rng(0).normal(size=72)
    blocks = [values[end - 8 : end] for end in range(8, 73)]
    residuals = np.abs([block[-1] - naive.haar_low_pass(block, 3)[-1] for block in blocks])
    expected = residuals[64] / (1.4826 * np.sort(residuals[:64])[32])
    assert WaveletOutliers().update(values)[71] == pytest.approx(expected)


@pytest.mark.parametrize("model", [WaveletOutliers, TwoChannel])
def test_a_spike_is_one_flag_and_a_new_level_is_five(model):
    values = np.random.default_rng(0).normal(size=900)
    values[400] += 30
    values[600:] += 1000
    flagged = np.flatnonzero(model().update(values) > model.threshold)
    assert flagged.tolist() == [400, *range(600, 605)]


@pytest.mark.twin
def test_a_stretch_is_compared_with_the_likest_neighbour():
    rows = np.random.default_rng(0).normal(size=(30, 3))
    scores = WarpingOutliers(length=10, hop=5, limit=2.0).update(rows)
    for end in (10, 15, 20, 25):
        own, *others = rows[end - 10 : end].T
        expected = min(naive.dtw(own, other, 1) for other in others) / 2
        np.testing.assert_allclose(scores[end - 1 : end + 4], expected)


def test_a_stretch_needs_two_witnesses_and_must_differ_from_both():
    rows = np.random.default_rng(0).normal(20, 0.1, (1200, 3))
    rows[600:700, :2] += 2
    rows[800:900, 0] += 2
    rows[1000:, 2] = np.nan
    scores = WarpingOutliers().update(rows)
    assert scores[680] < 1 < scores[880]
    assert np.isnan(scores[1100])


@pytest.mark.twin
def test_a_noiseless_ramp_has_no_residual():
    assert np.max(TwoChannel().update(0.25 * np.arange(120))[70:]) < 1e-6


def test_the_forecast_learns_an_autoregression():
    shocks = np.random.default_rng(0).normal(size=3000)
    values = lfilter([1], [1, -1.2, 0.5], shocks).cumsum()
    fast = TwoChannel().update_channels(values)[500:, 0]
    assert np.corrcoef(fast, np.abs(shocks[500:]))[0, 1] > 0.85


def test_the_slow_channel_knows_both_usual_days_and_flags_a_strange_one():
    hours = np.arange(48) / 48
    weekday, weekend, strange = np.sin(2 * np.pi * hours), 0 * hours, -np.sin(2 * np.pi * hours)
    days = np.array(([weekday] * 5 + [weekend] * 2) * 5 + [strange, weekday])
    noise = np.random.default_rng(0).normal(0, 0.05, days.shape)
    slow = TwoChannel(period=48).update_channels((days + noise).ravel())[:, 1].reshape(days.shape)
    assert np.isnan(slow[:, :-1]).all()
    assert (21 + np.flatnonzero(slow[21:, -1] > 1)).tolist() == [35]
    assert TwoChannel(period=48).update_channels(np.tile(weekday, 9))[-1, 1] == 0
