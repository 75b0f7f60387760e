"""PCA, LPOD, and the cluster-based and learned detectors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import svm

from motewatch import InputError
from motewatch.detectors import (
    KNN,
    LOF,
    LPOD,
    AutoencoderKNN,
    Ensemble,
    FeatureBagging,
    FuzzyMinMax,
    KMeansOutliers,
    OneClassSVM,
    PCAMinor,
    SharedNeighbors,
    SubspaceClustering,
)
from motewatch.detectors.ensemble import normalised
from motewatch.detectors.fuzzy import Boxes
from tests.detectors import naive_projections as naive


def noise(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


@given(st.integers(0, 1000), st.sampled_from([1e-9, 0.2, np.inf]))
def test_pca_matches_its_definition(seed, below):
    X = noise(40, 4, seed) @ (noise(4, 4, 1) + np.eye(4))
    found = PCAMinor(below, trim=0).fit(np.c_[X, np.full(40, 0.1)]).outlier_scores_
    np.testing.assert_allclose(found, naive.pca_minor(X, below), rtol=1e-6, atol=1e-9)


def test_pca_does_not_flag_rounding_in_an_exact_relation():
    X = noise(500, 2)
    assert (PCAMinor().fit_predict(np.c_[X, X.sum(axis=1)]) == 1).all()


def test_lpod_matches_its_definition():
    X = noise(40, 5)
    offsets = [X[naive.nearest(X, X[i], 4, i)] - X[i] for i in range(40)]
    expected = [np.maximum(np.linalg.svd(each)[1] - 0.5, 0).sum() for each in offsets]
    np.testing.assert_allclose(LPOD(4, shrinkage=0.5).fit(X + 100).outlier_scores_, expected)


def test_bagging_sums_lof_over_sets_of_half_to_all_but_one_column():
    X = noise(80, 7)
    bag = FeatureBagging().fit(X)
    assert {len(columns) for columns in bag.subspaces_} <= {3, 4, 5, 6}
    expected = sum(LOF().fit(X[:, columns]).outlier_scores_ for columns in bag.subspaces_)
    np.testing.assert_allclose(bag.outlier_scores_, expected)


def test_breadth_first_bagging_interleaves_the_rankings():
    bag = FeatureBagging(3, combination="breadth").fit(noise(50, 6))
    rankings = np.array([np.argsort(-lof.outlier_scores_) for lof in bag.estimators_])
    expected = list(dict.fromkeys(rankings.T.ravel()))
    assert np.argsort(-bag.outlier_scores_).tolist() == expected


def test_kmeans_ignores_a_centre_that_outliers_captured():
    X = np.r_[noise(300, 2), noise(3, 2, 1) + 100]
    detector = KMeansOutliers(2).fit(X)
    expected = np.linalg.norm(X - X[:300].mean(axis=0), axis=1)
    np.testing.assert_allclose(detector.outlier_scores_, expected)
    assert np.flatnonzero(detector.labels_ == -1).tolist() == [300, 301, 302]


def test_subspace_clustering_counts_the_subspaces_that_leave_a_row_apart():
    X = noise(400, 6)
    X[:8, 0] += 50
    detector = SubspaceClustering().fit(X)
    votes = sum(0 in each.columns for each in detector.clusterings_)
    assert (np.floor(10 * detector.outlier_scores_[:8]) == votes).all()
    assert detector.outlier_scores_[8:].max() < detector.outlier_scores_[:8].min()


@pytest.mark.twin
def test_shared_neighbors_match_their_definition():
    X = noise(40, 2)
    scores = SharedNeighbors(8, min_shared=4).fit(X).outlier_scores_
    assert np.ceil(8 * (1 - scores)).tolist() == naive.shared_links(X, 8, 4)


def test_shared_neighbors_find_clusters_of_different_density():
    X = np.r_[0.01 * noise(40, 2), noise(40, 2, 1) + 20, [[-30, 30]]]
    clusters = SharedNeighbors().fit(X).clusters_
    assert [np.median(clusters[:40]), np.median(clusters[40:80]), clusters[80]] == [0, 1, -1]


def test_membership_of_a_known_box():
    boxes = Boxes.grow(np.array([[0.2], [0.3], [0.4]]), np.zeros(3), theta=0.3, gamma=4)
    np.testing.assert_allclose(1 - boxes.scores(np.array([[0.5], [0.3], [9]])), [0.8, 1, 0.5])


@pytest.mark.twin
def test_boxes_match_their_definition():
    points, new = np.random.default_rng(0).uniform(size=(2, 50, 3))
    grown = [box for box in naive.one_class_boxes(points, 0.3, 1) if box[2] >= 3]
    expected = [1 - max(naive.membership(p, low, high, 1) for low, high, _ in grown) for p in new]
    found = Boxes.grow(points, np.zeros(50), 0.3, 1).scores(new)
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.twin
@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ([0.8, 0.7, 0.4], [[0.1, 0.45], [0.45, 0.8]]),
        ([0.35, 0.35, 0.4], [[0.1, 0.35], [0.35, 0.4]]),
    ],
)
def test_boxes_of_different_classes_are_parted(second, expected):
    points = np.array([0.1, 0.2, 0.5, *second])[:, None]
    boxes = Boxes.grow(points, np.repeat([0, 1], 3), theta=0.5, gamma=4)
    np.testing.assert_allclose(np.c_[boxes.lows, boxes.highs], expected)


def test_svm_scores_are_scikit_learns_over_its_offset():
    X = noise(200, 3)
    Z = stats.zscore(X)
    model = svm.OneClassSVM(nu=0.05, gamma=1 / 3).fit(Z)
    expected = -model.decision_function(Z) / model.offset_
    np.testing.assert_allclose(OneClassSVM().fit(X).outlier_scores_, expected, atol=1e-3)


def test_autoencoder_scores_are_one_minus_the_p_value_of_the_codes_weight():
    X = noise(60, 4)
    detector = AutoencoderKNN(3, n_neighbors=5).fit(X)
    codes = detector._encode(X)
    weights = np.sort(np.abs(codes - codes.T), axis=1)[:, 1:6].sum(axis=1)
    p_values = (weights >= weights[:, None] - 1e-12).mean(axis=1)
    np.testing.assert_allclose(detector.outlier_scores_, 1 - p_values, atol=1 / 59)


def test_normalisation_matches_its_definitions():
    scores = np.random.default_rng(0).gamma(2, size=50)
    mean, deviation = scores.mean(), scores.std(ddof=1)
    gaussian = 2 * stats.norm(mean, deviation).cdf(scores) - 1
    cdf = stats.gamma(mean**2 / deviation**2, scale=deviation**2 / mean).cdf
    gamma = (cdf(scores) - cdf(mean)) / (1 - cdf(mean))
    np.testing.assert_allclose(normalised(scores, scores), np.maximum(gaussian, 0))
    np.testing.assert_allclose(normalised(scores, scores, "gamma"), np.maximum(gamma, 0))
    flat = np.array([2, 2, np.inf])
    assert normalised(flat, flat).tolist() == [0, 0, 1]


@pytest.mark.parametrize("scaling", ["gaussian", "gamma"])
def test_ensemble_mixes_distances_ratios_and_angles(scaling):
    X = np.r_[noise(200, 3), [[9, 9, 9]]]
    detector = Ensemble([KNN(5), "lof", "fast-abod"], scaling=scaling).fit(X)
    assert np.flatnonzero(detector.labels_ == -1).tolist() == [200]
    assert detector.outlier_scores_[200] > 0.99


@pytest.mark.parametrize(
    "detector", [FuzzyMinMax(), AutoencoderKNN(), OneClassSVM(), SharedNeighbors()], ids=repr
)
def test_a_far_new_row_is_an_outlier_and_a_central_one_is_not(detector):
    X = noise(400, 1) * np.ones(4) + 0.1 * noise(400, 4, 1)
    assert detector.fit(X).predict([[0, 0, 0, 0], [20, 20, 20, 20]]).tolist() == [1, -1]


@pytest.mark.parametrize(
    "detector",
    [
        Ensemble([]),
        Ensemble([3]),
        Ensemble(scaling="rank"),
        FeatureBagging(combination="max"),
        KMeansOutliers(0),
        LPOD(shrinkage=-1),
        PCAMinor(trim=0.9),
    ],
    ids=repr,
)
def test_bad_parameters_are_named(detector):
    with pytest.raises(InputError, match="must"):
        detector.fit(noise(30, 3))
