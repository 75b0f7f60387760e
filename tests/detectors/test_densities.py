import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from motewatch import InputError
from motewatch.detectors import (
    ALOCI,
    IDOS,
    KNN,
    LOCI,
    LOF,
    DBOutlier,
    HilOut,
    KNNWeight,
    PartitionLOF,
    Parzen,
)
from motewatch.detectors.decision import tail_threshold
from motewatch.detectors.hilout import hilbert_keys
from motewatch.detectors.partition import split_rows
from tests.detectors import naive_densities as naive
from tests.detectors.reference import TABLES, reference

RADII = {"blobs400x2": (1, 20), "subspace600x6": (2, 20), "wide500x30": (6, 50)}


def noise(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def assert_scores(detector, X, expected):
    np.testing.assert_allclose(detector.fit(X).outlier_scores_, expected, rtol=1e-9)


@pytest.mark.parametrize("name", TABLES)
def test_scores_equal_elki(name):
    X, scores = reference(name)
    assert_scores(KNN(10), X, scores["knn_k10"])
    assert_scores(KNNWeight(10), X, scores["knn_weight_k10"])
    assert_scores(DBOutlier(RADII[name][0]), X, scores["db_score"])
    assert_scores(LOF(20), X, scores["lof_k20"])
    assert_scores(LOCI(max_radius=RADII[name][1]), X, scores["loci"])
    assert_scores(Parzen(20), X, scores["kde_lof_gaussian_k20"])
    assert_scores(IDOS(20, n_context=30), X, scores["idos_kc30_kr20"])
    # ELKI gives 1 to rows that no kernel reaches.
    expected = scores["kde_lof_epanechnikov_k20"]
    assert_scores(Parzen(20, kernel="epanechnikov"), X, np.where(expected == 1, np.inf, expected))


def test_scores_on_ties_equal_elki():
    X, scores = reference("ties120x2")
    assert_scores(KNN(5), X, scores["knn_k5"])
    assert_scores(KNNWeight(5), X, scores["knn_weight_k5"])
    assert_scores(LOF(20), X, scores["lof_k20"])
    assert_scores(LOF(5, duplicates="infinite"), X, scores["lof_k5"])


@pytest.mark.twin
@given(st.integers(0, 999), st.integers(2, 40), st.integers(1, 3), st.integers(1, 6), st.data())
def test_lof_matches_its_definition_on_grids(seed, rows, columns, values, data):
    X = np.random.default_rng(seed).integers(0, values, (rows + 3, columns)).astype(float)
    X, new, k = X[3:], X[:3] * 1.5, data.draw(st.integers(1, rows - 1))
    fitted = LOF(k).fit(X)
    np.testing.assert_allclose(fitted.outlier_scores_, naive.lof(X, k))
    np.testing.assert_allclose(fitted.outlier_scores(new), naive.lof(X, k, new))


@pytest.mark.parametrize("detector", [LOF, PartitionLOF, Parzen, KNN])
def test_repeated_values_leave_scores_finite_and_the_stray_first(detector):
    X = np.array([20.0] * 10 + [20.1, 20.2, 20.3, 20.4, 20.5, 20.6, 35])[:, None]
    fitted = detector(5).fit(X)
    assert np.isfinite(fitted.outlier_scores_).all()
    assert fitted.outlier_scores_.argmax() == 16
    assert fitted.labels_[16] == -1


def test_lof_treats_copies_that_differ_by_arithmetic_as_copies():
    steps = np.diff((20 + noise(2000, 1)).round(1), axis=0)
    assert len(np.unique(steps)) > len(np.unique(steps.round(1)))
    assert LOF().fit(steps).outlier_scores_.max() < 10


def test_lof_sees_a_huge_value_beside_a_few_repeated_ones():
    fitted = LOF().fit(np.append(np.arange(300) % 3, 1e12)[:, None])
    assert np.flatnonzero(fitted.labels_ == -1).tolist() == [300]


def test_parzen_keeps_extreme_rows_finite_and_in_order():
    scores = Parzen().fit(noise(100, 2)).outlier_scores([[1e2, 0], [1e4, 0], [1e8, 0]])
    assert np.isfinite(scores).all()
    assert scores[0] < scores[1] < scores[2]


@pytest.mark.twin
@pytest.mark.parametrize("digits", [0, 9])
def test_loci_matches_its_definition(digits):
    X, new = noise(22, 2).round(digits), noise(3, 2, 1).round(digits) * 2
    fitted = LOCI(min_rows=5).fit(X)
    expected = [naive.loci(X, row, 0.5, 5) for row in range(len(X))]
    np.testing.assert_allclose(fitted.outlier_scores_, expected, atol=1e-12)
    expected = [naive.loci(np.vstack([X, row]), -1, 0.5, 5) for row in new]
    np.testing.assert_allclose(fitted.outlier_scores(new), expected, atol=1e-12)


@pytest.mark.twin
def test_aloci_matches_its_definition():
    X = np.vstack([noise(50, 2), [[6, 6]]])
    fitted = ALOCI(3, depth=2, min_rows=6).fit(X)
    expected = naive.aloci(X, fitted.shifts_, 2, 6, levels=12)
    assert expected.any()
    np.testing.assert_allclose(fitted.outlier_scores_, expected, atol=1e-9)


def test_db_flags_by_its_definition():
    X = np.vstack([noise(297, 2) / 9, [[9, 9]] * 3])
    assert np.flatnonzero(DBOutlier(2).fit_predict(X) == -1).tolist() == [297, 298, 299]
    assert (DBOutlier(2).fit_predict(np.vstack([X[1:], [[9, 9]]])) == 1).all()


@pytest.mark.parametrize(("detector", "rows"), [(LOCI, 3001), (DBOutlier, 200_001)])
def test_costly_methods_refuse_large_tables_and_name_another(detector, rows):
    with pytest.raises(InputError, match=r"at most .* use (ALOCI|KNN)"):
        detector().fit(np.zeros((rows, 1)))


@pytest.mark.twin
@pytest.mark.parametrize(("columns", "bits"), [(1, 4), (2, 3), (3, 2), (5, 1)])
def test_the_hilbert_curve_steps_between_adjacent_cells(columns, bits):
    cells = np.array(list(itertools.product(range(2**bits), repeat=columns)))
    keys = hilbert_keys((cells << (16 - bits)).astype(np.uint16))
    path = cells[sorted(range(len(cells)), key=lambda row: bytes(keys[row]))]
    assert (np.abs(np.diff(path, axis=0)).sum(axis=1) == 1).all()


@pytest.mark.parametrize("name", TABLES)
def test_hilout_finds_the_true_top_without_scoring_every_row(name):
    X, scores = reference(name)
    weights, fitted = scores["knn_weight_k10"], HilOut(10, n_outliers=15).fit(X)
    assert fitted.top_.tolist() == np.argsort(-weights)[:15].tolist()
    np.testing.assert_allclose(fitted.outlier_scores_[fitted.top_], weights[fitted.top_], 1e-9)
    assert fitted.exact_.mean() < 0.5


@given(st.integers(0, 999), st.integers(2, 300), st.integers(1, 4), st.sampled_from([0, 1, 9]))
def test_hilout_scores_bound_the_weights_and_equal_them_at_the_top(seed, rows, columns, digits):
    X = noise(rows, columns, seed).round(digits)
    weights, fitted = KNNWeight(3).fit(X).outlier_scores_, HilOut(3, n_outliers=5).fit(X)
    assert (fitted.outlier_scores_ >= weights).all()
    assert (fitted.outlier_scores_ == weights)[fitted.exact_].all()
    assert fitted.outlier_scores_[fitted.top_].tolist() == np.sort(weights)[::-1][:5].tolist()


@pytest.mark.parametrize("combination", ["merge", "min", "mean"])
def test_partition_lof_with_one_part_is_lof(combination):
    X = noise(200, 4)
    assert_scores(PartitionLOF(combination=combination), X, LOF().fit(X).outlier_scores_)


def test_partition_lof_converges_to_lof():
    X = np.vstack([noise(600, 3), np.zeros((50, 3))])
    detector = PartitionLOF(5, part_size=150, n_rounds=20, n_refined=0)
    assert_scores(detector, X, LOF(5).fit(X).outlier_scores_)


def test_refining_recovers_the_oddest_rows_that_few_rounds_miss():
    X = noise(3000, 8) @ noise(8, 30, 1)
    oddest = set(np.argsort(LOF().fit(X).outlier_scores_)[-30:])

    def recovered(refined):
        fitted = PartitionLOF(part_size=300, n_rounds=3, n_refined=refined).fit(X)
        return len(oddest & set(np.argsort(fitted.outlier_scores_)[-30:]))

    assert recovered(100) >= 28 > recovered(0)


@pytest.mark.twin
@pytest.mark.parametrize("rows", [noise(150, 3), np.eye(60), 2.0 ** np.arange(90)[:, None]])
def test_parts_cover_the_rows_within_their_size_limits(rows):
    parts = split_rows(rows, 5, 12, seed=0)
    assert sorted(np.concatenate(parts)) == list(range(len(rows)))
    assert all(5 < len(part) <= 12 for part in parts)


@pytest.mark.parametrize("share", [0, 0.02, 0.2])
def test_the_threshold_follows_the_outliers_present(share):
    scores = np.random.default_rng(0).exponential(size=2000)
    odd = np.arange(2000) < 2000 * share
    scores[odd] += np.linspace(200, 900, odd.sum())
    assert ((scores > tail_threshold(scores)) == odd).all()


def test_the_threshold_copes_with_tied_and_infinite_scores():
    assert 1 <= tail_threshold(np.array([1.0] * 99 + [5, np.inf])) < 5
    assert 2 <= tail_threshold(np.array([0.0] * 950 + [1] * 40 + [2] * 9 + [30])) < 30


def test_event_logs_are_scored_from_sparse_tf_idf_vectors():
    random = np.random.default_rng(0)
    calls = random.choice(["open", "read", "write", "close"], (200, 40))
    logs = [" ".join(line) for line in calls] + ["open read setuid execve chmod execve"]
    pipeline = make_pipeline(TfidfVectorizer(), KNN(5, metric="cosine"))
    assert np.flatnonzero(pipeline.fit_predict(logs) == -1).tolist() == [200]
    assert pipeline.predict([logs[0], "fork ptrace"]).tolist() == [1, -1]
