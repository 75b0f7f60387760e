import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import LocalOutlierFactor

from motewatch.streams import SlidingLOF
from tests.streams import naive


def check(points, window, k):
    model = SlidingLOF(dims=points.shape[1], window=window, n_neighbors=k)
    expected = [
        naive.lof(points[max(i - window, 0) : i], k, point)[0] if i > k else np.nan
        for i, point in enumerate(points)
    ]
    np.testing.assert_allclose(model.update(points), expected)
    if len(points) > k:
        np.testing.assert_allclose(model.window_scores(), naive.lof(points[-window:], k))


@pytest.mark.twin
@given(st.lists(st.integers(0, 6) | st.integers(-40, 40), max_size=40), st.integers(1, 4))
def test_ties_and_repeats_match_the_definition(values, k):
    check(np.array(values, float).reshape(-1, 1), 14, k)


@pytest.mark.parametrize(("dims", "scale"), [(1, 8), (2, 3), (2, 1000), (5, 1000)])
def test_a_drifting_stream_matches_the_definition(dims, scale):
    rng = np.random.default_rng(dims)
    check(np.round(scale * (rng.normal(size=(500, dims)) + np.arange(500)[:, None] / 40)), 60, 3)


def test_equals_scikit_learn_on_the_window():
    points = np.random.default_rng(0).normal(size=(1520, 3))
    model = SlidingLOF(dims=3, window=300)
    model.update(points[:1500])
    batch = LocalOutlierFactor(20, novelty=True).fit(points[1200:1500])
    np.testing.assert_allclose(model.window_scores(), -batch.negative_outlier_factor_)
    np.testing.assert_allclose(model.score(points[1500:]), -batch.score_samples(points[1500:]))
