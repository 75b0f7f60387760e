import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewatch.explain import subnetworks
from motewatch.explain.graph import SUBNETWORKS, dbod, spatial_outliers


def matrix(graph):
    return subnetworks.adjacency(np.array(graph.edges, int).reshape(-1, 2), len(graph))


def villages():
    """Four communities of 40, in which an attribute is near 0, 10, 20 and 30."""
    graph = nx.planted_partition_graph(4, 40, 0.4, 0.002, seed=1)
    levels = np.repeat([0.0, 10, 20, 30], 40) + np.random.default_rng(0).normal(size=160)
    return graph, levels[:, None]


@given(st.integers(0, 1000), st.floats(0, 1))
def test_clustering_and_cliques_match_networkx(seed, density):
    graph = nx.gnp_random_graph(12, density, seed)
    found = subnetworks.clustering_coefficients(matrix(graph))
    np.testing.assert_allclose(found, list(nx.clustering(graph).values()))
    largest = np.array([nx.node_clique_number(graph, node) for node in graph])
    for size in (2, 3, 4, 5):
        np.testing.assert_array_equal(subnetworks.in_clique(matrix(graph), size), largest >= size)


def test_repeated_links_and_loops_do_not_count():
    graph = subnetworks.adjacency(np.array([[0, 1], [1, 0], [0, 1], [2, 2]]), 3)
    assert graph.toarray().tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 0]]


def test_cliques_and_pivots_part_a_barbell_at_its_bar():
    graph = matrix(nx.barbell_graph(6, 0))
    for groups in (subnetworks.clique_groups(graph, 3), subnetworks.pivot_groups(graph, 2)):
        assert (groups[:6] == groups[0]).all()
        assert (groups[6:] == 1 - groups[0]).all()


@pytest.mark.parametrize("method", SUBNETWORKS)
def test_finds_a_node_whose_attribute_belongs_elsewhere(method):
    graph, levels = villages()
    levels[5] = 28
    found = dbod(matrix(graph), levels, ["level"], subnetworks=method)
    assert found.scores.argmax() == 5
    assert found.outliers[5]
    assert found.outliers.sum() <= 4
    assert "level" in found.names[found.reasons[5]]


def test_finds_a_hub_from_links_alone():
    graph = nx.connected_watts_strogatz_graph(300, 6, 0.05, seed=0)
    graph.add_edges_from((7, other) for other in range(20, 300, 5))
    found = dbod(matrix(graph), np.empty((300, 0)), [])
    assert (found.scores.argmax(), found.outliers[7]) == (7, True)


def test_a_regular_graph_has_no_odd_node():
    assert not dbod(matrix(nx.cycle_graph(30)), np.empty((30, 0)), []).outliers.any()


def test_the_spatial_test_compares_with_the_neighbours_mean():
    graph, levels = villages()
    gaps = np.array([levels[node, 0] - levels[list(graph[node]), 0].mean() for node in range(160)])
    expected = np.abs(gaps - np.sort(gaps)[80]) / gaps.std()
    np.testing.assert_allclose(spatial_outliers(matrix(graph), levels, ["level"]).scores, expected)
