import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from motewatch.core.threads import limit_threads
from motewatch.detectors import AutoDetector
from motewatch.detectors.auto import sample_distances
from motewatch.detectors.scaling import ColumnScale


def noise(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


@pytest.mark.twin
@pytest.mark.parametrize(("rows", "columns", "size"), [(9, 1, 2), (300, 5, 7), (20, 8, 8)])
def test_sample_distances_match_their_definition(rows, columns, size):
    X = noise(rows, columns)
    owners = np.array([np.random.default_rng(s).choice(rows, size, replace=False) for s in (1, 2)])
    every = cdist(X, X) + np.diag(np.full(rows, np.inf))
    expected = [every[sample].min(axis=0) for sample in owners]
    np.testing.assert_allclose(sample_distances(X, X[owners], owners), expected, atol=1e-5)


@pytest.mark.parametrize("columns", [1, 2, 5, 20, 100])
def test_flags_under_one_percent_of_gaussian_noise(columns):
    assert (AutoDetector().fit_predict(noise(5000, columns)) == -1).mean() < 0.01


def test_a_clump_of_outliers_does_not_hide_itself():
    X = np.r_[noise(1900, 6), 0.1 * noise(100, 6, 1) + 5]
    assert (AutoDetector().fit_predict(X)[1900:] == -1).all()


@pytest.mark.parametrize("minority", [450, 1200])
def test_a_second_mode_is_normal(minority):
    X = noise(3000, 5)
    X[:minority] += 8
    X[-1] = [4, -4, 4, -4, 0]
    detector = AutoDetector().fit(X)
    assert detector.outlier_scores_.argmax() == 2999
    assert (detector.labels_[:-1] == -1).mean() < 0.002


def test_a_wild_value_does_not_hide_the_other_outliers_of_its_column():
    X = noise(1000, 3)
    X[:2, 0] = -9999, 9
    assert np.argsort(-AutoDetector().fit(X).outlier_scores_)[:2].tolist() == [0, 1]


@given(st.integers(-150, 150), st.integers(0, 100))
def test_units_do_not_matter(power, seed):
    X = noise(60, 3, seed)
    scaled = X * [2.0**power, 1, 1]
    expected = AutoDetector().fit(X).outlier_scores_
    np.testing.assert_allclose(AutoDetector().fit(scaled).outlier_scores_, expected)


def test_threads_do_not_matter():
    X = noise(9000, 3)
    with limit_threads(1):
        alone = AutoDetector().fit(X).outlier_scores_
    with limit_threads(3):
        np.testing.assert_array_equal(AutoDetector().fit(X).outlier_scores_, alone)


@pytest.mark.parametrize("rows", [2, 3, 5, 9])
def test_tiny_tables_get_modest_scores(rows):
    assert AutoDetector().fit(noise(rows, 2)).outlier_scores_.max() < 10


def test_scale_ignores_gaps_and_leaves_constants_alone():
    scale = ColumnScale.of(np.array([[1, 7, np.nan], [3, 7, np.nan], [np.nan, 7, np.nan]]))
    assert scale.spreads.tolist() == [1, 1, 1]
    assert scale.centres.tolist() == [3, 7, 0]
