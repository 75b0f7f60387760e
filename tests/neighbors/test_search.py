import os
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix, eye

from motewatch import InputError, limit_threads
from motewatch.neighbors import NeighborIndex, kneighbors, radius_counts, search
from motewatch.neighbors.tuning import TUNING
from motewatch.neighbors.walk import NO_HOMES, walk
from tests.neighbors import naive

METRICS = ["euclidean", "manhattan", "chebyshev"]
KINDS = list(naive.awkward_tables(20, 2))


def noise(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def assert_exact(X, k, queries=None, metric="euclidean"):
    found = kneighbors(X, k, queries, metric=metric)
    for ours, expected in zip(found, naive.kneighbors(X, k, queries, metric), strict=True):
        assert_array_equal(ours, expected)


def routes(X, k, queries=None):
    return search.Search(NeighborIndex(X).table, k, queries).routes


@pytest.mark.twin
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", ["noise", "rounded", "duplicates"])
def test_small_searches_match_brute_force(metric, kind):
    X = naive.awkward_tables(70, 2)[kind]
    assert_exact(X, 4, metric=metric)
    assert_exact(X, 4, X[:19] + 0.1, metric)
    expected = (naive.distances(X, None, metric) <= 0.5).sum(axis=1)
    assert_array_equal(radius_counts(X, 0.5, metric=metric), expected)


@pytest.mark.twin
def test_a_sweep_matches_brute_force():
    X = noise(259, 25)
    assert "sweep" in routes(X, 2)
    assert_exact(X, 2)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("columns", "metric"), [(1, "euclidean"), (41, "euclidean"), *((4, m) for m in METRICS)]
)
def test_awkward_tables_match_brute_force(kind, columns, metric):
    table = naive.awkward_tables(640, columns)[kind]
    X, queries = table[:601], table[590:]
    assert_exact(X, 20, metric=metric)
    assert_exact(X, 20, queries, metric)
    distances = naive.distances(X, queries, metric)
    radius = np.sort(distances[0])[25]
    counts = radius_counts(X, radius, queries, metric=metric)
    assert_array_equal(counts, (distances <= radius).sum(axis=1))


@given(
    st.sampled_from(KINDS),
    st.integers(2, 90),
    st.integers(1, 12),
    st.sampled_from(METRICS),
    st.data(),
)
def test_any_shape_matches_brute_force(kind, rows, columns, metric, data):
    X = naive.awkward_tables(max(rows, 9), columns)[kind][:rows]
    k = data.draw(st.integers(1, rows - 1))
    assert_exact(X, k, metric=metric)
    assert_exact(X, k + 1, X[::-1], metric)


@pytest.mark.parametrize("rows", [2, 33, 700])
def test_every_other_row_can_be_asked_for(rows):
    assert_exact(noise(rows, 3).round(1), rows - 1)


@pytest.mark.parametrize("kind", ["binary", "rounded", "duplicates", "constant", "tiny"])
@pytest.mark.parametrize(("columns", "new"), [(2, False), (2, True), (24, False), (24, True)])
def test_neighborhoods_hold_every_tie(kind, columns, new):
    table = naive.awkward_tables(420, columns)[kind]
    X, queries = table[:400], table[390:] if new else None
    searcher = NeighborIndex(X)
    found = searcher.neighborhoods(7, queries)
    for line, number in zip(naive.distances(X, queries, "euclidean"), found.lists, strict=True):
        part = slice(*found.starts[number : number + 2])
        near = line <= np.sort(line)[6]
        groups = found.indices[part].repeat(found.weights[part])
        assert sorted(groups) == sorted(searcher.copies.groups[near])
        assert_array_equal(found.distances[part].repeat(found.weights[part]), np.sort(line[near]))


def test_endless_ties_are_refused(monkeypatch):
    monkeypatch.setattr(search, "MOST_TIES", 0)
    X = (noise(900, 14) > 0) * 1.0
    with pytest.raises(InputError, match="equally far apart"):
        NeighborIndex(X, metric="chebyshev").neighborhoods(3)


def test_each_kind_of_table_takes_its_route():
    assert routes(noise(3000, 3), 20) == {"compact": 3000}
    assert routes(noise(1000, 60), 20) == {"sweep": 1000}
    assert routes(noise(1000, 3), 5, noise(1, 3)) == {"scan": 1}
    blurred = naive.awkward_tables(2000, 3)["far clusters"]
    assert set(routes(blurred, 5)) == {"compact", "plain"}
    assert_exact(blurred, 5)


def test_rotation_prunes_correlated_columns_and_stays_exact(monkeypatch):
    X = 1e6 + noise(4200, 3) @ noise(3, 40, 1)

    def work():
        tree = NeighborIndex(X).table.tree("compact")
        return walk(tree, tree.tiles, NO_HOMES, 21, (0, 200))[1]

    rotated = work()
    for ours, expected in zip(kneighbors(X, 20), naive.kneighbors(X, 21, X[:200]), strict=True):
        assert_array_equal(ours[:200], expected[:, 1:])
    assert_exact(X, 20, X[:40] + 0.1)
    monkeypatch.setattr(TUNING, "rotate_above", np.inf)
    assert rotated < 0.8 * work()


@pytest.mark.parametrize("distance", [1e3, 1e9, 1e30, 1e149])
def test_queries_far_outside_the_table_are_exact(distance):
    assert_exact(noise(900, 3) * 1e-6, 5, noise(20, 3, 1) * distance)


def test_an_index_builds_its_tree_once_single_rows_keep_coming():
    X, queries = noise(20_000, 3), noise(12, 3, 1)
    searcher = NeighborIndex(X)
    found = [searcher.kneighbors(40, row[None])[1][0] for row in queries]
    assert_array_equal(found, naive.kneighbors(X, 40, queries)[1])
    assert searcher.table.scanned == search.FEW_QUERIES


@pytest.mark.parametrize("shape", [(40_000, 3), (5000, 50)])
def test_results_do_not_depend_on_threads(shape):
    X = noise(*shape).round(1)
    with limit_threads(1):
        alone = kneighbors(X, 10)
    with limit_threads(5):
        shared = kneighbors(X, 10)
    for one, other, expected in zip(alone, shared, naive.kneighbors(X, 11, X[:30]), strict=True):
        assert_array_equal(one, other)
        assert_array_equal(one[:30], expected[:, 1:])


def test_cosine_matches_brute_force():
    X = noise(500, 30) * np.logspace(-100, 100, 500)[:, None]
    distances, indices = kneighbors(X, 400, metric="cosine")
    expected = naive.kneighbors(X, 400, metric="cosine")
    assert_allclose(distances, expected[0], atol=1e-14)
    assert_array_equal(indices, expected[1])
    assert_array_equal(kneighbors(X, 5, metric="cosine")[1], expected[1][:, :5])
    counts = (naive.distances(X, None, "cosine") <= 0.7).sum(axis=1)
    assert_array_equal(radius_counts(X, 0.7, metric="cosine"), counts)


def test_cosine_puts_zero_and_disjoint_rows_at_exactly_one():
    X = np.vstack([np.zeros(90), np.kron(np.eye(30), [1, 1, 1]) * noise(1, 90)])
    distances, indices = kneighbors(csr_matrix(X), 3, metric="cosine")
    assert (distances == 1).all()
    assert (indices[3:] == [0, 1, 2]).all()


def test_any_container_gives_the_same_answer():
    X = (noise(60, 3) * 9).round()
    frozen = X.copy()
    frozen.flags.writeable = False
    forms = [X.tolist(), X.astype(np.int16), np.asfortranarray(X), pd.DataFrame(X), pl.DataFrame(X)]
    for form in [*forms, frozen, csr_matrix(X), np.ma.array(X)]:
        assert_array_equal(kneighbors(form, 3)[1], kneighbors(X, 3)[1])
    assert kneighbors(X, 3, X[:0])[0].shape == (0, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kneighbors([[0, 1], [2, np.nan]], 1), "nan in row 1, column 1"),
        (lambda: kneighbors(np.ma.masked_equal([[0], [9]], 9), 1), "nan in row 1"),
        (lambda: kneighbors([[0], [-np.inf]], 1), "finite"),
        (lambda: kneighbors([[0], [1e200]], 1), "within"),
        (lambda: kneighbors([0, 1], 1), "reshape"),
        (lambda: kneighbors([["a"], ["b"]], 1), "real numbers"),
        (lambda: kneighbors([[1j], [2]], 1), "real numbers"),
        (lambda: kneighbors(np.empty((0, 2)), 1), "from 1 to"),
        (lambda: kneighbors([[0], [1]], 2), "other rows, which is 1"),
        (lambda: kneighbors([[0], [1]], 1.0), "whole number"),
        (lambda: kneighbors([[0], [1]], 1, [[0, 1]]), "2 columns, but X has 1"),
        (lambda: kneighbors([[0], [1]], 1, metric="hamming"), "metric must be"),
        (lambda: kneighbors([[0], [1]], 1, device="gpu"), "device must be"),
        (lambda: kneighbors(eye(100_000), 1), "TruncatedSVD"),
        (lambda: radius_counts([[0], [1]], np.nan), "radius"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_cpu_without_wide_vectors_is_exact_and_loads_no_scikit_learn(tmp_path):
    script = """
import sys, numpy as np
from motewatch.neighbors import kneighbors
X = np.random.default_rng(0).normal(size=(300, 31))
order = np.square(X[:, None] - X).sum(axis=2).argsort(axis=1)
assert (kneighbors(X, 5)[1] == order[:, 1:6]).all()
assert (kneighbors(X, 5, X)[1] == order[:, :5]).all()
assert "sklearn" not in sys.modules
"""
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
