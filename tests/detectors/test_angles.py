import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewatch import InputError
from motewatch.detectors import ABOD, LBABOD, FastABOD
from tests.detectors import naive_projections as naive
from tests.detectors.reference import TABLES, reference


def noise(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(("detector", "column"), [(ABOD, "abod"), (FastABOD, "fastabod_k20")])
def test_scores_equal_elki(name, detector, column):
    X, scores = reference(name)
    np.testing.assert_allclose(-detector().fit(X).outlier_scores_, scores[column], rtol=1e-9)


@pytest.mark.twin
@pytest.mark.parametrize("columns", [1, 3, 15])
def test_abod_matches_its_definition_with_copies_and_near_copies(columns):
    X, new = noise(12, columns), noise(3, columns, 1)
    X[1], X[3] = X[0], X[2] + 1e-5
    detector = ABOD().fit(X)
    np.testing.assert_allclose(-detector.outlier_scores_, [naive.abof(p, X) for p in X], rtol=1e-6)
    np.testing.assert_allclose(detector.score_samples(new), [naive.abof(p, X) for p in new])


@pytest.mark.twin
def test_fast_abod_matches_its_definition():
    X = noise(15, 3)
    X[1] = X[0]
    expected = [naive.abof(X[i], X[naive.nearest(X, X[i], 5, i)]) for i in range(15)]
    np.testing.assert_allclose(-FastABOD(5).fit(X).outlier_scores_, expected)


def test_rows_with_only_copies_for_neighbours_are_the_most_ordinary():
    scores = FastABOD(5).fit(np.r_[np.zeros((10, 2)), noise(30, 2) + 5]).outlier_scores_
    assert (scores[:10] == scores.min()).all()


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 60))
def test_lb_abod_finds_the_exact_top_and_its_bounds_hold(seed, columns, k):
    X = noise(300, columns, seed).round(2)
    exact, bounded = ABOD().fit(X).outlier_scores_, LBABOD(5, k).fit(X).outlier_scores_
    assert (bounded >= exact - 1e-9 * np.abs(exact)).all()
    np.testing.assert_allclose(np.sort(bounded)[-5:], np.sort(exact)[-5:])


def test_lb_abod_skips_rows_in_two_columns():
    assert LBABOD().fit(noise(2000, 2)).exact_.mean() < 0.5


def test_abod_refuses_a_long_table():
    with pytest.raises(InputError, match="use FastABOD"):
        ABOD().fit(np.zeros((60_000, 2)))
