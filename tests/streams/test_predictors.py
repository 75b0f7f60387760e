"""The acquisition models, the amnesic approximation and the Kalman filter, against definitions."""

from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from motewatch import InputError
from motewatch.streams import Amnesic, KalmanDetector
from motewatch.streams.autoregression import AutoregressiveEncoder, replay
from motewatch.streams.gaussian import GaussianField
from motewatch.streams.lines import DerivativeEncoder, TrendEncoder, follow

seeds = given(st.integers(0, 10**6))
few = settings(max_examples=8)


def walk(seed, count=80, gaps=0.1):
    rng = np.random.default_rng(seed)
    values = np.cumsum(rng.normal(0, 0.3, count))
    return np.where(rng.random(count) < gaps, np.nan, values)


def naive_derivative_updates(values, tolerance, window, edge):
    updates, seen = [], []
    for step, value in enumerate(values):
        if np.isnan(value):
            continue
        seen = [*seen, (step, value)][-window:]
        since, level, slope = updates[-1] if updates else (0, np.inf, 0)
        if abs(value - level - slope * (step - since)) > tolerance:
            ends = min(edge, len(seen) // 2)
            run, rise = np.mean(seen[-ends:], 0) - np.mean(seen[:ends], 0) if ends else (1, 0)
            updates.append((step, value, rise / run))
    return np.reshape(updates, (-1, 3))


@pytest.mark.twin
@pytest.mark.parametrize("window", [1, 20])
@few
@seeds
def test_hold_and_dbp_match_their_definition(window, seed):
    encoder, values = DerivativeEncoder(0.5, window=window), walk(seed)
    updates = np.vstack([encoder.encode(part) for part in np.split(values, [0, 7, 40])])
    np.testing.assert_allclose(updates, naive_derivative_updates(values, 0.5, window, 3), 1e-6)


def test_dbp_can_be_patient_and_relative():
    spike = np.where(np.arange(50) == 30, 130.0, 100.0)
    assert len(DerivativeEncoder(1).encode(spike)) > 2
    assert len(DerivativeEncoder(1, patience=2).encode(spike)) == 1
    assert len(DerivativeEncoder(1, relative=0.3).encode(spike)) == 1


def one_line_fits(values, tolerance):
    design = np.column_stack([np.ones(len(values)), np.arange(len(values))])
    limits = np.concatenate([values + tolerance, tolerance - values])
    return linprog([0, 0], np.vstack([design, -design]), limits, bounds=(None, None)).success


@pytest.mark.twin
@few
@seeds
def test_a_delayed_line_lasts_as_long_as_any_could(seed):
    encoder, values = TrendEncoder(0.3, delay=80), walk(seed, gaps=0)
    updates = np.vstack([encoder.encode(values), encoder.finish()])
    assert np.abs(follow(updates, 80, 80) - values).max() <= 0.3
    starts = updates[:, 0].astype(int)
    for start, stop in pairwise(starts):
        assert not one_line_fits(values[start : stop + 1], 0.298)


@pytest.mark.parametrize("delay", [0, 3])
def test_trend_knows_nothing_beyond_its_delay(delay):
    values = walk(1, 300)
    whole, encoder = TrendEncoder(0.3, delay=delay).encode(values), TrendEncoder(0.3, delay=delay)
    for now in range(300):
        due = whole[whole[:, 0] == now - delay]
        np.testing.assert_array_equal(encoder.encode(values[now : now + 1]), due)


@pytest.mark.twin
def test_paq_fits_by_least_squares_and_its_replica_agrees():
    values, noise = np.zeros(200), np.random.default_rng(0).normal(size=200)
    for step in range(3, 200):
        values[step] = 0.5 * values[step - 1] - 0.4 * values[step - 2] + noise[step]
    steps, updates = AutoregressiveEncoder(1e-3).encode(values)
    row = np.flatnonzero(~np.isnan(updates[:, 1]))[-1]
    window = values[steps[row] - 59 : steps[row] + 1]
    centred = window - window.mean()
    lags = np.column_stack([centred[2:-1], centred[1:-2], centred[:-3]])
    np.testing.assert_allclose(updates[row, 2:5], np.linalg.lstsq(lags, centred[3:])[0], atol=1e-4)
    assert np.abs(replay(steps, updates, 200) - values).max() <= 1e-3


def field(seed, size=4):
    rng = np.random.default_rng(seed)
    root = rng.normal(0, 0.3, (size, size))
    transition = 0.8 * np.eye(size) + rng.normal(0, 0.05, (size, size))
    noise = root @ root.T + 0.01 * np.eye(size)
    return GaussianField(transition, rng.normal(0, 0.1, size), noise, np.zeros(size), np.eye(size))


def naive_step(model, mean, covariance, seen, values):
    mean = model.transition @ mean + model.offset
    covariance = model.transition @ covariance @ model.transition.T + model.noise
    gain = covariance[:, seen] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
    return mean + gain @ (values[seen] - mean[seen]), covariance - gain @ covariance[seen]


def test_one_reading_informs_a_correlated_sensor():
    model = GaussianField(np.eye(2), np.zeros(2), np.zeros((2, 2)), np.zeros(2), np.eye(2))
    model.covariance[[0, 1], [1, 0]] = 0.6
    assert model.observe(np.array([[2.0, np.nan]]))[0].tolist() == [[2.0, 1.2]]
    assert model.confidence(1.96 * 0.8) == pytest.approx([1, 0.95], abs=1e-4)


@pytest.mark.twin
@few
@seeds
def test_ken_sends_a_smallest_subset(seed):
    model, readings = field(seed), np.random.default_rng(seed).normal(0, 0.5, (10, 4))
    belief = model.mean.copy(), model.covariance.copy()
    for values, chosen in zip(readings, model.suppress(readings, readings, 0.4), strict=True):
        enough = [
            list(seen)
            for size in range(5)
            for seen in combinations(range(4), size)
            if np.abs(naive_step(model, *belief, list(seen), values)[0] - values).max() <= 0.4
        ]
        assert np.flatnonzero(chosen).tolist() in enough
        assert chosen.sum() == len(enough[0])
        belief = naive_step(model, *belief, np.flatnonzero(chosen), values)
    np.testing.assert_allclose(model.covariance, belief[1], atol=1e-9)


@pytest.mark.twin
@few
@seeds
def test_a_plan_reaches_its_confidence_whatever_is_read(seed):
    model = field(seed)
    polls = model.plan(10, np.full(4, 1.5), 0.95, np.ones(4))
    assert not polls.all()
    for polled in polls:
        model.observe(np.where(polled, 7.0, np.nan)[None])
        assert model.confidence(1.5).min() >= 0.95


def naive_amnesic(values, most):
    def error(steps):
        return np.sum((np.polyval(np.polyfit(steps, values[steps], 1), steps) - values[steps]) ** 2)

    parts = []
    for now in np.flatnonzero(~np.isnan(values)):
        parts.append([now])
        if len(parts) > most:
            costs = [round(error(a + b), 20) / (1 + now - b[-1]) for a, b in pairwise(parts)]
            at = len(costs) - 1 - np.argmin(costs[::-1])
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts


@pytest.mark.twin
@few
@seeds
def test_relative_amnesic_matches_direct_fits(seed):
    values, model = walk(seed, 40), Amnesic(segments=5)
    model.update(values)
    for (first, last, level, slope, _), steps in zip(
        model.lines(), naive_amnesic(values, 5), strict=True
    ):
        assert (first, last) == (steps[0], steps[-1])
        if len(steps) > 1:
            expected = np.polyfit(np.array(steps) - first, values[steps], 1)
            np.testing.assert_allclose([slope, level], expected, atol=1e-9)


@pytest.mark.parametrize("growth", [0, 0.05])
@seeds
def test_absolute_amnesic_bounds_every_reading_by_its_age(tmp_path_factory, growth, seed):
    values, model = 1e6 + walk(seed, 600), Amnesic(segments=2, tolerance=0.2, growth=growth)
    model.update(values[:300])
    model.save(path := tmp_path_factory.getbasetemp() / "amnesic")
    (model := Amnesic.load(path)).update(values[300:])
    allowed = 0.2 * (1 + growth * np.arange(600)[::-1]) + 1e-6
    assert (np.abs(model.reconstruct() - values) <= allowed)[~np.isnan(values)].all()
    assert len(model.lines()) < (70 if growth else 300)


def naive_kalman(values, polynomial, process, noise):
    scores, level, errors, rising, falling, alerts = [], None, [], 0, 0, 0
    for value in values:
        scores.append(np.nan)
        if level is None:
            level, variance = (None, None) if np.isnan(value) else (value, noise)
            continue
        level, variance = polynomial(level), polynomial.deriv()(level) ** 2 * variance + process
        if np.isnan(value):
            continue
        errors.append(error := (value - level) / np.sqrt(variance + noise))
        rising, falling = max(0, rising + error - 0.5), max(0, falling - error - 0.5)
        glr = max(sum(errors[-m:]) ** 2 / (2 * m) for m in range(1, min(len(errors), 20) + 1))
        scores[-1] = max(abs(error) / 3.5, rising / 10, falling / 10, np.sqrt(glr / 10))
        if scores[-1] > 1:
            errors, rising, falling, alerts = [], 0, 0, alerts + 1
            if alerts == 5:
                level, variance, alerts = value, noise, 0
        else:
            gain, alerts = variance / (variance + noise), 0
            level, variance = level + gain * (value - level), (1 - gain) * variance
    return scores


@pytest.mark.twin
@pytest.mark.parametrize("transition", [(0, 1), (0.1, 0.9, -0.02)])
@few
@seeds
def test_kalman_matches_its_definition(transition, seed):
    values = walk(seed) / 3
    values[40] += 5
    detector = KalmanDetector(transition=transition, process_variance=0.01, noise_variance=0.05)
    expected = naive_kalman(values, np.polynomial.Polynomial(transition), 0.01, 0.05)
    np.testing.assert_allclose(detector.update(values), expected, atol=1e-9)


def test_glr_alerts_on_the_ninth_innovation_of_one_and_a_half():
    detector = KalmanDetector(transition=(0,), process_variance=0, noise_variance=1)
    assert np.flatnonzero(detector.update([0] + [1.5] * 12) > 1).tolist() == [9]


def test_equal_variances_give_the_golden_gain():
    detector = KalmanDetector(process_variance=1, noise_variance=1)
    detector.update(np.zeros(50))
    assert detector.estimate[1] == pytest.approx((5**0.5 - 1) / 2)


@pytest.mark.parametrize("wild", [0, 7, 29, 500])
def test_noise_levels_are_learnt_despite_a_wild_reading(wild):
    rng = np.random.default_rng(0)
    values = np.cumsum(rng.normal(0, 0.2, 1500)) + rng.normal(0, 1, 1500)
    values[wild] = 1e6
    detector = KalmanDetector()
    assert (detector.update(values) > 1).mean() < 0.02
    process, noise = detector.variances
    assert 0.01 < process < 0.2
    assert noise == pytest.approx(1, rel=0.3)


def test_half_given_noise_is_refused():
    with pytest.raises(InputError, match="both variances"):
        KalmanDetector(noise_variance=1)
