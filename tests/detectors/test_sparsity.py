import numpy as np
import pytest

from motewatch import InputError
from motewatch.detectors import Sparsity
from tests.detectors import naive_projections as naive
from tests.detectors.reference import TABLES, reference


def related(rows=1500, columns=8):
    X = np.random.default_rng(0).uniform(size=(rows, columns))
    X[:, 5] = X[:, 2]
    X[0, [2, 5]] = 0.1, 0.9
    return X


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("ranges", [5, 7])
def test_scores_equal_elki(name, ranges):
    X, scores = reference(name)
    found = -Sparsity(2, ranges).fit(X).outlier_scores_
    np.testing.assert_allclose(found, scores[f"sparsity_m2_phi{ranges}"], rtol=1e-9, atol=1e-12)


@pytest.mark.twin
@pytest.mark.parametrize("size", [1, 2, 3])
def test_matches_its_definition(size):
    X = np.random.default_rng(size).normal(size=(61, 4))
    found = -Sparsity(size, 3).fit(X).outlier_scores_
    np.testing.assert_allclose(found, naive.sparsity(X, size, 3), atol=1e-12)


def test_equal_values_share_a_range_and_independent_codes_are_not_sparse():
    X = (np.random.default_rng(0).uniform(size=(4000, 4)) < 0.1).astype(float)
    scores = Sparsity().fit(X).outlier_scores_
    assert len(np.unique(np.c_[X, scores], axis=0)) == len(np.unique(X, axis=0))
    assert scores.max() < 3


def test_a_new_row_in_an_empty_cube_is_an_outlier():
    X = related()
    assert Sparsity().fit(X[1:]).predict(X[:2]).tolist() == [-1, 1]


@pytest.mark.parametrize("size", [2, 3])
def test_evolution_never_beats_brute_force(size):
    X = related()
    brute = Sparsity(size, search="brute").fit(X).outlier_scores_
    bred = Sparsity(size, search="evolutionary", max_generations=150).fit(X).outlier_scores_
    assert (bred <= brute + 1e-12).all()
    assert bred.max() > 2


def test_evolution_finds_a_row_alone_in_its_cube():
    assert Sparsity(search="evolutionary").fit(related()).outlier_scores_.argmax() == 0


def test_brute_force_refuses_too_many_cubes():
    with pytest.raises(InputError, match="evolutionary"):
        Sparsity(4, search="brute").fit(related(20, 200))
