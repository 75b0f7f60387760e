import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon

from motewatch.streams import DistanceOutliers, KernelDensity, MDEFOutliers, jensen_shannon
from motewatch.streams.pool import Pool, as_kernels
from tests.streams import naive


def three_gaussians(rng, shape):
    values = rng.normal(rng.choice([0.3, 0.35, 0.45], shape), 0.03)
    return np.where(rng.random(shape) < 0.005, rng.uniform(0.5, 1, shape), values)


@pytest.mark.twin
@pytest.mark.parametrize("dims", [1, 2])
def test_counts_are_exact_while_every_reading_has_a_kernel(dims):
    points = np.round(np.random.default_rng(0).normal(size=(90, dims)), 1)
    scores = DistanceOutliers(dims=dims, window=30, radius=0.3, min_count=5).update(points)
    least = 5 * np.minimum(np.arange(90) / 30, 1)
    expected = (least + 1) / (naive.box_counts(points, 30, 0.3) + 1)
    assert np.isnan(scores[:6]).all()
    np.testing.assert_allclose(scores[6:], expected[6:])


@pytest.mark.twin
@pytest.mark.parametrize("dims", [1, 2, 3])
def test_mdef_matches_its_definition(dims):
    past, queries = np.split(np.random.default_rng(0).normal(size=(70, dims)), [60])
    queries[0] = 50
    model = MDEFOutliers(dims=dims, window=60, radius=0.4, reach=4)
    model.update(past)
    expected = [min(naive.mdef(past, query, 0.4, 4, 0.1), 1e6) for query in queries]
    np.testing.assert_allclose(model.score(queries), expected, atol=1e-6)


@pytest.mark.twin
def test_scott_counts_match_the_formula():
    points = np.random.default_rng(0).normal(size=(48, 2)) * [1, 3]
    model = KernelDensity(dims=2, window=32, radius=0.7, bandwidth="scott", centers=10)
    model.update(points)
    np.testing.assert_allclose(model.deviations, points[-32:].std(axis=0))
    bandwidths = 5**0.5 * points[-32:].std(axis=0) * 10 ** (-1 / 6)
    centres = model.kernels[:, 2::2]
    expected = [naive.epanechnikov_count(centres, bandwidths, 32, p, 0.7) for p in points]
    np.testing.assert_allclose(model.count(points), expected, atol=1e-5)
    assert model.count([[0, 0]], radius=100)[0] == pytest.approx(32)


def test_half_a_bandwidth_holds_eleven_sixteenths():
    pool = Pool.empty(1, 4, radius=0.5)
    pool.add(np.array([[160.0, 0, 3, 1]]))
    assert pool.count(np.array([[3.0]]))[0] == pytest.approx(110)


@pytest.mark.parametrize("seen", [10, 16, 17, 40, 200])
def test_chain_heads_are_uniform_over_the_window(seen):
    model = KernelDensity(window=16, bandwidth="scott", centers=40_000)
    model.update(np.arange(seen))
    ages = (seen - 1 - model.kernels[:, 2]).astype(int)
    shares = np.bincount(ages) / len(ages)
    np.testing.assert_allclose(shares, np.full(min(seen, 16), 1 / min(seen, 16)), rtol=0.08)


@pytest.mark.twin
@given(st.lists(st.sampled_from([0.0, 0.1, 0.15, 3.0, -40.0]) | st.floats(-9, 9), min_size=1))
def test_pooling_conserves_count_mean_and_variance(values):
    pool = Pool.empty(1, 3, radius=0.5)
    pool.add(as_kernels(np.array(values)[:, None], np.arange(len(values))))
    weights, _, positions, sharpness = pool.kernels.T
    assert weights.sum() == len(values)
    assert np.average(positions, weights=weights) == pytest.approx(np.mean(values), abs=1e-9)
    squares = np.average(positions**2 + sharpness**-2 / 5, weights=weights)
    assert squares == pytest.approx(np.mean(np.square(values)), abs=1e-9)


def test_local_bandwidths_match_the_exact_detector_where_scott_does_not():
    values = three_gaussians(np.random.default_rng(5), 25_000)
    exact = naive.box_counts(values[:, None], 10_000, 0.01)[10_000:] < 45
    model = DistanceOutliers(radius=0.01)
    local = model.update(values)[10_000:] > 1
    scott = DistanceOutliers(radius=0.01, bandwidth="scott").update(values)[10_000:] > 1
    assert min(exact[local].mean(), local[exact].mean()) > 0.95
    assert scott[exact].mean() < 0.85
    assert model.nbytes < 10_000


def test_the_window_forgets():
    model = KernelDensity(window=1000, radius=1.0, centers=64)
    model.update(np.random.default_rng(0).normal(np.repeat([0, 50], [3000, 1100]), 0.2))
    assert model.count([0, 50, np.nan]) == pytest.approx([0, 1000, np.nan], rel=0.05, nan_ok=True)


def test_masses_lie_along_each_dimension_with_unbounded_ends():
    model = KernelDensity(dims=2, radius=0.01)
    assert np.isnan(model.masses(0, 1, 2)).all()
    model.update([[-5, 0.7], [0.2, 9], [0.3, 0.6], [0.9, 0.8]])
    np.testing.assert_allclose(model.masses(0, 1, 2), [[0, 0.75], [0, 0.25]])


def test_divergence_is_in_bits():
    p, q = np.random.default_rng(0).dirichlet(np.ones(9), 2)
    assert jensen_shannon(p, q) == pytest.approx(jensenshannon(p, q, base=2) ** 2)
    assert jensen_shannon([[1, 0], [0, 1]], [1, 0]).tolist() == [0, 1]
