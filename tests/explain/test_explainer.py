from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from motewatch import InputError
from motewatch.core.threads import limit_threads
from motewatch.detectors import KNN, LOF, Parzen
from motewatch.detectors.scaling import ColumnScale
from motewatch.explain import Explainer, SlidingExplainer, find_patterns, screen
from motewatch.explain.subspace import soften
from tests.explain.planted import RELATIONS, planted


def noise(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def explained(explainer):
    return {each.row: each.columns for each in explainer.explanations_}


@pytest.mark.parametrize("relation", RELATIONS)
def test_finds_rows_off_a_relation_and_names_its_columns(relation):
    X, columns, rows = planted(relation, 5000, 20)
    explainer = Explainer(max_subspaces=12).fit(X)
    assert {row for row, found in explained(explainer).items() if found == columns} >= rows
    assert explainer.subspaces_[0].columns == columns
    assert not explainer.exhaustive_


def test_a_table_too_wide_for_every_triple_still_yields_a_linear_one(monkeypatch):
    monkeypatch.setattr(screen, "_MOST_SUBSPACES", 400)
    X, columns, _ = planted("sum", 2000, 30)
    assert screen.dependent_subspaces(X, 3, [])[0] == columns


@pytest.mark.twin
def test_dependence_of_pairs_is_mutual_information_less_a_constant():
    X = noise(108, 3) @ noise(3, 3, 1)
    codes = X.argsort(axis=0).argsort(axis=0) // 36
    pairs = np.array(list(combinations(range(3), 2)))
    information = [mutual_info_score(*codes[:, pair].T) for pair in pairs]
    assert np.ptp(screen.dependence_gains(X, pairs) - information) < 1e-5


def test_a_tight_relation_is_found_among_many_loose_ones():
    X = noise(3000, 2) @ (1 + 0.5 * noise(2, 25, 1)) + 0.5 * noise(3000, 25, 2)
    X[:, 9] = X[:, 3] + X[:, 17] + 0.05 * noise(3000, 1, 3)[:, 0]
    assert screen.dependent_subspaces(X, 3, [])[0] == (3, 9, 17)


def test_an_unrelated_column_adds_no_dependence():
    X, columns, _ = planted("parabola", 3000, 8)
    assert screen.dependent_subspaces(X, 2, []) == [columns]
    assert screen.dependent_subspaces(X, 3, [columns]) == []


def test_evidence_is_that_of_the_detectors_in_the_subspace():
    X, columns, _ = planted("line", 500, 4)
    explainer = Explainer(top=1).fit(X)
    (found,) = explainer.explanations_
    points = soften(ColumnScale.of(X).apply(X)[:, columns])
    cube = points.argsort(axis=0).argsort(axis=0) // 100
    count = (cube == cube[found.row]).all(axis=1).sum()
    assert explainer.exhaustive_
    assert found.lof == pytest.approx(LOF().fit(points).outlier_scores_[found.row])
    assert found.parzen == pytest.approx(Parzen().fit(points).outlier_scores_[found.row])
    assert found.sparsity == pytest.approx((count - 20) / np.sqrt(20 * 0.96))
    assert "each in the usual range, but do not go together" in found.sentence()


def test_one_subspace_is_chosen_where_several_would_do():
    X = np.random.default_rng(0).uniform(size=(1000, 1)) + 0.01 * noise(1000, 4)
    X[:8, 0] = (X[:8, 0] + 0.5) % 1
    (only,) = Explainer(top=8, max_size=2).fit(X).subspaces_
    assert (only.columns[0], sorted(only.rows)) == (0, list(range(8)))


def test_long_tails_in_other_columns_do_not_crowd_out_planted_rows():
    X, columns, rows = planted("sum", 4000, 3)
    X = np.c_[X, np.exp(noise(4000, 12, 1))]
    assert explained(Explainer(5, max_subspaces=20).fit(X)) == dict.fromkeys(rows, columns)


def test_one_far_value_is_explained_by_its_column_alone():
    X = noise(800, 5)
    X[3, 2] = -12
    found = Explainer(top=1).fit(X).explanations_[0]
    assert found.sentence(list("abcde")).startswith("c = -12 is far below the other values")


def test_a_row_odd_in_two_places_names_both():
    X = noise(800, 5)
    X[3, [1, 4]] = 12, 11
    found = Explainer(top=1).fit(X).explanations_[0]
    assert {found.columns, *found.others} == {(1,), (4,)}


def test_a_row_slightly_off_everywhere_has_no_small_explanation():
    X = noise(600, 80)
    X[5] = 2.1 * np.sign(X[5])
    explainer = Explainer(top=1, max_subspaces=12).fit(X)
    assert explained(explainer) == {5: ()}
    assert explainer.explanations_[0].sentence() == "No few columns explain it."


def test_a_combination_of_flags_that_no_other_row_has_is_found():
    X = (noise(3000, 5) > 0).astype(float)
    X[:, 3] = X[:, 1]
    X[8, [1, 3]] = 0, 1
    found = Explainer(top=1).fit(X).explanations_[0]
    assert (found.row, found.sentence(list("abcde"))) == (8, "No other row has b = 0 and d = 1.")


@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_noise_has_almost_no_outliers(decimals):
    assert (Explainer(top=0).fit(noise(1500, 5).round(decimals)).labels_ == -1).mean() < 0.004


def test_rows_beside_a_dense_clump_are_not_outliers():
    X = np.abs(noise(1500, 2))
    X[:500] *= 1e-6
    assert (Explainer(top=0).fit(X).labels_ == -1).sum() <= 3


def test_gaps_neither_hide_outliers_nor_make_them():
    X, columns, rows = planted("parabola", 2000, 6)
    gaps = np.random.default_rng(1).uniform(size=X.shape) < 0.1
    gaps[:5, columns] = False
    whole, holed = Explainer(0).fit(X), Explainer(15).fit(np.where(gaps, np.nan, X))
    assert explained(holed).items() >= dict.fromkeys(rows, columns).items()
    assert (holed.labels_[5:] >= whole.labels_[5:]).all()


def test_rows_are_judged_within_their_class():
    X, classes = noise(603, 3), ["cold"] * 300 + ["warm"] * 300 + ["rare"] * 3
    X[300:600, 1] += 20
    X[0, 1] = 20
    assert Explainer().fit(X).labels_[0] == 1
    explainer = Explainer(top=1).fit(X, classes)
    assert explained(explainer) == {0: (1,)}
    assert (len(explainer.peers(0)), len(explainer.peers(602))) == (300, 603)
    scores, _ = explainer.screen([[0, 20, 0]] * 2, ["cold", "warm"])
    assert scores[0] > 1 > scores[1]


def test_a_chosen_detector_keeps_its_scores():
    X = noise(100, 3)
    expected = KNN().fit(ColumnScale.of(X).apply(X)).outlier_scores_
    np.testing.assert_allclose(Explainer(detector=KNN()).fit(X).outlier_scores_, expected)


def test_new_rows_are_screened_against_a_relation_that_no_fitted_row_broke():
    X, columns, rows = planted("line", 2000, 6)
    explainer = Explainer().fit(X[100:])
    scores, found = explainer.screen(X[:100])
    assert set(np.flatnonzero(scores > 1)) == rows
    assert {each.row: each.columns for each in found} == dict.fromkeys(rows, columns)


def test_threads_do_not_matter():
    X = planted("sum", 400, 4)[0]
    with limit_threads(1):
        alone = Explainer().fit(X)
    assert Explainer().fit(X).explanations_ == alone.explanations_


def test_bad_arguments_are_named():
    with pytest.raises(InputError, match="max_size"):
        Explainer(max_size=9).fit(noise(30, 2))
    with pytest.raises(InputError, match="30 rows but 2 classes"):
        Explainer().fit(noise(30, 2), "ab")
    with pytest.raises(InputError, match="fitted classes"):
        Explainer().fit(noise(30, 2), "ab" * 15).screen(noise(1, 2), "c")


def test_a_sliding_window_forgets_an_old_relation_however_rows_are_batched():
    X = np.random.default_rng(0).uniform(size=(900, 3))
    X[:80, 1], X[80:, 1] = X[:80, 0], 1 - X[80:, 0]
    X[850, :2] = 0.9
    results = []
    for size in (900, 170):
        stream = SlidingExplainer(400, 100, Explainer(top=1, max_subspaces=3))
        batches = [stream.update(X[start : start + size]) for start in range(0, 900, size)]
        late = [(each.row, each.columns) for _, found in batches for each in found]
        results.append(np.concatenate([scores for scores, _ in batches]))
        assert [each for each in late if each[0] >= 500] == [(850, (0, 1))]
    np.testing.assert_allclose(*results)
    assert np.isnan(results[0][:100]).all()
    assert (stream.start, stream.fitted.explanations_[0].row) == (500, 350)


def test_patterns_are_ranked_by_size_and_deviation():
    tight = 0.01 * noise(15, 3, 1)
    X = np.r_[noise(500, 3), tight[:12] + 8, tight[12:] - 8, np.full((4, 3), [9, -9, 0])]
    found = [pattern.rows for pattern in find_patterns(X)]
    assert found == [tuple(range(500, 512)), tuple(range(515, 519)), (512, 513, 514)]


@pytest.mark.parametrize("columns", [1, 2, 6])
def test_uniform_noise_has_no_patterns(columns):
    assert find_patterns(np.random.default_rng(0).uniform(size=(2000, columns))) == []


def test_a_clump_too_large_for_lof_is_explained_by_its_far_column():
    X = noise(5000, 3)
    X[:40, 1] = 120
    found = Explainer(top=3).fit(X).explanations_
    assert all(each.row < 40 and each.columns == (1,) for each in found)
    assert "standard deviations above the median" in found[0].sentence()
