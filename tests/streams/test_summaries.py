"""The hyper-grid and fixed-width clusters."""

import numpy as np
import pytest

from motewatch.streams import FixedWidthClusters, HyperGrid, clusters, hypergrid
from tests.streams import naive


@pytest.mark.twin
@pytest.mark.parametrize("dims", [1, 2, 3])
def test_grid_totals_match_the_definition_and_lie_between_exact_counts(dims):
    sample, side = np.random.default_rng(0).normal(size=(80, dims)), 0.6
    grid = np.array([np.zeros(dims), np.ones(dims)])
    profile = np.unique(hypergrid.encode(sample, grid, side), return_counts=True)
    queries = np.vstack([sample[:20] * 1.5, np.full((2, dims), [[-7.99], [7.99]])])
    totals = hypergrid.totals(queries, grid, side, *profile)
    assert totals.tolist() == [naive.grid_total(sample, query, side) for query in queries]
    apart = np.abs(queries[:, None] - sample).max(axis=2)
    assert ((apart < side / 2).sum(axis=1) <= totals).all()
    assert (totals <= (apart <= 1.5 * side).sum(axis=1)).all()


@pytest.mark.twin
def test_readings_off_the_grid_never_wrap():
    grid, rows = np.array([[0.0], [1.0]]), np.array([[16.0], [-1e90], [np.nan]])
    assert (hypergrid.encode(rows, grid, 0.5) == hypergrid.OUTSIDE).all()
    totals = hypergrid.totals(rows, grid, 0.5, np.arange(40), np.ones(40, np.int64))
    np.testing.assert_array_equal(totals, [0, 0, np.nan])


@pytest.mark.twin
@pytest.mark.parametrize("least", [1, 2, 9, 120])
def test_least_total_is_the_first_percentile_without_the_reading_itself(least):
    totals = np.random.default_rng(0).integers(least, least + 60, 350).astype(float)
    assert hypergrid.least_total(totals) == max(np.sort(totals)[3] - 1, 1)


@pytest.mark.parametrize("dims", [1, 4])
def test_the_grid_model_scores_by_its_first_epoch(dims):
    sample, queries = np.split(np.random.default_rng(0).normal(size=(230, dims)), [200])
    model = HyperGrid(dims=dims)
    model.update(sample)
    standard, side = (
        (np.vstack([sample, queries]) - sample.mean(0)) / sample.std(0),
        3.5 * 200 ** (-1 / (dims + 2)),
    )
    totals = np.array([naive.grid_total(standard[:200], row, side) for row in standard])
    least = max(np.sort(totals[:200])[2] - 1, 1)
    np.testing.assert_allclose(model.score(queries), (least + 0.5) / (totals[200:] + 1))


def test_the_grid_relearns_after_a_change():
    flags = HyperGrid().update(np.random.default_rng(0).normal(np.repeat([0, 100], 3000))) > 1
    assert flags[3000:3200].all()
    assert flags[3400:].mean() < 0.03


@pytest.mark.twin
@pytest.mark.parametrize("seed", range(4))
def test_clustering_merging_and_judging_match_their_definitions(seed):
    points = np.random.default_rng(seed).normal(size=(90, 1 + seed % 2))
    found = [clusters.cluster(part, 0.5) for part in np.split(points, 3)]
    np.testing.assert_allclose(found[0][0], naive.clusters(points[:30], 0.5))
    np.testing.assert_array_equal(np.bincount(found[0][1]), found[0][0][:, 0])

    parts = np.vstack([summary for summary, _ in found])
    whole, labels = clusters.merge(parts, 0.5)
    expected = naive.merged(parts, 0.5)
    np.testing.assert_allclose(whole[whole[:, 1].argsort()], expected[expected[:, 1].argsort()])
    np.testing.assert_array_equal(np.bincount(labels, parts[:, 0]), whole[:, 0])
    np.testing.assert_allclose(whole[:, 0] @ whole[:, 1:], points.sum(axis=0))

    isolations = naive.isolations(whole[:, 1:])
    scores, _ = clusters.judge(whole, 0.5, 1.0, 1.0)
    np.testing.assert_allclose(scores, isolations / (isolations.mean() + isolations.std()))


def test_a_well_filled_outer_cluster_is_no_outlier():
    values = np.random.default_rng(0).random(3000)
    assert (FixedWidthClusters(cluster_width=0.05, most_share=1).update(values) > 1).mean() > 0.05
    assert (FixedWidthClusters(cluster_width=0.05).update(values) > 1).mean() < 0.01
