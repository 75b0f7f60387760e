"""Describe a graph's nodes, and divide them into sub-networks."""

from itertools import islice

import networkx as nx
import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import dijkstra

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.errors import InputError

_MOST_CLIQUES = 200_000
_MOST_CLIQUE_PAIRS = 50_000_000
_PIVOT_DRAWS = 5


def adjacency(links: Ints, nodes: int) -> csr_array:
    """The symmetric 0/1 matrix of [links, 2] node numbers, without loops or repeats."""
    a, b = links[links[:, 0] != links[:, 1]].T
    matrix = coo_array((np.ones(2 * len(a)), (np.r_[a, b], np.r_[b, a])), (nodes, nodes)).tocsr()
    matrix.data[:] = 1
    return matrix


def degrees(graph: csr_array) -> Ints:
    """Each node's number of links."""
    counts: Ints = np.diff(graph.indptr)
    return counts


def clustering_coefficients(graph: csr_array) -> Floats:
    """The share of each node's pairs of neighbours that are linked."""
    degree = degrees(graph).astype(np.float64)
    place = np.argsort(np.argsort(degree, kind="stable"))
    a, b = graph.nonzero()
    upward = place[a] < place[b]
    # Pointing links at the better-connected end keeps both products small, even around hubs.
    up = csr_array((np.ones(upward.sum()), (a[upward], b[upward])), graph.shape)
    ends, middles = (up @ up).multiply(up), (up.T @ up).multiply(up)
    triangles = ends.sum(axis=0) + ends.sum(axis=1) + middles.sum(axis=1)
    shares: Floats = 2 * triangles / np.maximum(degree * (degree - 1), 1)
    return shares


def neighbor_means(graph: csr_array, values: Floats) -> Floats:
    """The mean of [nodes, columns] over each node's neighbours; NaN where none has a value."""
    known = graph @ (~np.isnan(values)).astype(np.float64)
    means: Floats = graph @ np.nan_to_num(values) / np.where(known > 0, known, np.nan)
    return means


def _cliques(graph: csr_array, size: int) -> tuple[nx.Graph, list[list[int]]]:
    core = nx.k_core(nx.from_scipy_sparse_array(graph), size - 1)
    found = list(islice(nx.find_cliques(core), _MOST_CLIQUES + 1))
    if len(found) > _MOST_CLIQUES:
        raise InputError(
            f"the graph has over {_MOST_CLIQUES:,} maximal cliques, too many to search; "
            "use k-means or pivot sub-networks, and a clique size of at most 3"
        )
    return core, [clique for clique in found if len(clique) >= size]


def in_clique(graph: csr_array, size: int) -> Bools:
    """Whether each node is one of ``size`` nodes that are all linked."""
    if size <= 3:
        return clustering_coefficients(graph) > 0 if size == 3 else degrees(graph) > 0
    members = np.zeros(graph.shape[0], bool)
    for clique in _cliques(graph, size)[1]:
        members[clique] = True
    return members


def clique_groups(graph: csr_array, size: int) -> Ints:
    """Each node's largest community of cliques that share all but one node, or -1."""
    core, cliques = _cliques(graph, size)
    memberships = np.bincount([node for clique in cliques for node in clique] or [0])
    if np.square(memberships).sum() > _MOST_CLIQUE_PAIRS:
        raise InputError("too many cliques overlap to percolate; use k-means or pivot sub-networks")
    groups = np.full(graph.shape[0], -1)
    communities = nx.community.k_clique_communities(core, size, cliques) if cliques else []
    for group, members in enumerate(sorted(map(sorted, communities), key=lambda m: (len(m), m))):
        groups[members] = group
    return groups


def pivot_groups(graph: csr_array, count: int) -> Ints:
    """Split the largest part by the nearer of two random nodes, in hops, until there are enough.

    Of a few draws, the split that cuts fewest links for its balance is kept.
    """
    random, groups = np.random.default_rng(0), np.zeros(graph.shape[0], np.int64)
    for new in range(1, count):
        members = np.flatnonzero(groups == np.bincount(groups).argmax())
        if len(members) < 2:
            break
        part, splits = graph[members][:, members], []
        for _ in range(_PIVOT_DRAWS):
            hops = dijkstra(part, indices=random.choice(len(members), 2, False), unweighted=True)
            side = hops[0] < hops[1]
            splits.append(((part[side][:, ~side].nnz + 1) / (side.sum() * (~side).sum()), side))
        groups[members[min(splits, key=lambda split: split[0])[1]]] = new
    return groups
