"""Odd nodes of a graph: DBOD (Nagamani and Chittineni 2019), and the spatial-outlier test."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.errors import InputError
from motewatch.detectors.base import check_count
from motewatch.detectors.fuzzy import Boxes
from motewatch.detectors.kmeans import cluster_centres, nearest_centres
from motewatch.detectors.scaling import ColumnScale
from motewatch.explain import subnetworks as parts

SUBNETWORKS = ("kmeans", "cliques", "pivots")
_THETA, _GAMMA = 0.1, 4.0
_SPREADS_PER_UNIT = 20
_GROWING_NODES = 4000
_LEAST_MEMBERS = 10
_LEAST_SHARE = 0.02
_SPATIAL_LIMIT = 3.0
_ODD_SPREADS = 4.0
_ODD_SHORTFALL = 0.75  # Of the membership that one feature can lose.


@dataclass(frozen=True, slots=True)
class NodeScores:
    """A verdict on each node, and the evidence for it.

    Attributes
    ----------
    scores, outliers : higher is odder, and whether that is odd enough.
    groups : each node's sub-network, numbered from the largest; -1 for none.
    names, features : what describes a node, [nodes, features].
    usual : what each feature was compared with.
    reasons : the feature that differs most from that.
    """

    scores: Floats
    outliers: Bools
    groups: Ints
    names: list[str]
    features: Floats
    usual: Floats
    reasons: Ints


def spatial_outliers(graph: csr_array, attributes: Floats, names: Sequence[str]) -> NodeScores:
    """Standard deviations by which a node differs from its neighbours' mean, at most.

    Without attributes, the degree is compared.
    """
    if not names:
        attributes, names = parts.degrees(graph)[:, None].astype(np.float64), ["degree"]
    usual = parts.neighbor_means(graph, attributes)
    gaps = attributes - usual
    z = np.nan_to_num(np.abs(ColumnScale.of(gaps).apply(gaps)))
    scores, groups = z.max(axis=1), np.zeros(len(z), np.int64)
    outliers = scores > max(_SPATIAL_LIMIT, np.sqrt(2 * np.log(10 * z.size)))
    return NodeScores(scores, outliers, groups, list(names), attributes, usual, z.argmax(axis=1))


def node_features(
    graph: csr_array, attributes: Floats, names: Sequence[str]
) -> tuple[list[str], Floats]:
    """Degree, clustering, neighbours' degree, the attributes, and those less the neighbours'."""
    degree = parts.degrees(graph)[:, None].astype(np.float64)
    shape = [degree, parts.clustering_coefficients(graph), parts.neighbor_means(graph, degree)]
    contrasts = attributes - parts.neighbor_means(graph, attributes)
    titles = ["degree", "clustering coefficient", "neighbours' mean degree", *names]
    titles += [f"{name} minus the neighbours' mean" for name in names]
    return titles, np.column_stack([*shape, attributes, contrasts])


def _unit_points(features: Floats) -> Floats:
    """Scaled features, with gaps at the median and square roots of degrees.

    The paper's unit is each feature's range. Membership would then bottom out within ordinary
    scatter, and a node far off in one feature would score below one a little off in several.
    """
    points = features.copy()
    points[:, [0, 2]] = np.sqrt(points[:, [0, 2]])
    points = points.round(12)  # Rounding errors in a constant feature are not a spread.
    return np.nan_to_num(ColumnScale.of(points).apply(points)) / _SPREADS_PER_UNIT


def _by_size(groups: Ints) -> Ints:
    sizes = np.bincount(groups[groups >= 0], minlength=1)
    return np.where(groups < 0, -1, np.argsort(np.argsort(-sizes, kind="stable"))[groups])


def _box_scores(points: Floats, homes: Ints, farthest: Floats, shared: bool) -> Floats:
    """Score nodes by their sub-network's boxes; those of none, home -1, by everyone's.

    k-means classes occupy separate regions, and are ``shared`` by one fuzzy network. Other
    sub-networks overlap by nature, and have one each.
    """

    def grow(members: Bools, classes: Ints) -> Boxes:
        # From the middle outwards, short of the far nodes, which must get no box of their own.
        chosen = np.random.default_rng(0).permutation(np.flatnonzero(members))[:_GROWING_NODES]
        order = chosen[np.argsort(farthest[chosen], kind="stable")]
        order = order[: max(1, np.count_nonzero(farthest[order] <= _ODD_SPREADS))]
        return Boxes.grow(points[order], classes[order], _THETA, _GAMMA)

    housed = homes >= 0
    whole = grow(housed, homes) if shared and housed.any() else grow(homes >= -1, 0 * homes)
    scores = np.empty(len(points))
    for home in np.unique(homes):
        own = homes == home
        boxes = whole if shared or home < 0 else grow(own, homes)
        scores[own] = boxes.scores(points[own], home)
    return scores


def dbod(
    graph: csr_array,
    attributes: Floats,
    names: Sequence[str],
    *,
    subnetworks: str = "kmeans",
    count: int = 4,
    clique: int = 3,
) -> NodeScores:
    """Score each node against the fuzzy min-max boxes of its sub-network.

    Parameters
    ----------
    graph : the links, as from `adjacency`, with no node of degree zero.
    attributes, names : [nodes, attributes], with NaN for gaps, and what they are called.
    subnetworks : "kmeans" groups nodes by their features, "cliques" by clique percolation, and
        "pivots" by two-pivot splitting. One too small to judge its own nodes faces the whole graph.
    count : how many sub-networks k-means or pivots make.
    clique : the size of the cliques that percolate.
    """
    if subnetworks not in SUBNETWORKS:
        raise InputError(f"subnetworks must be {', '.join(SUBNETWORKS)}; not {subnetworks!r}")
    titles, features = node_features(graph, attributes, names)
    points = _unit_points(features)
    check_count("the number of sub-networks", count)
    least = _LEAST_MEMBERS
    if subnetworks == "kmeans":
        groups = nearest_centres(points, cluster_centres(points, count, 0))[1]
        least = max(least // 2, int(_LEAST_SHARE * len(points)))  # Odd nodes can capture a centre.
    elif subnetworks == "cliques":
        groups = parts.clique_groups(graph, clique)
    else:
        groups = parts.pivot_groups(graph, count)
    groups = _by_size(groups)
    sizeable = np.flatnonzero(np.bincount(groups[groups >= 0]) >= least)
    homes = np.where(np.isin(groups, sizeable), groups, -1)
    usual, deviations = np.empty(points.shape), np.empty(points.shape)
    for home in np.unique(homes):
        own = homes == home
        peers = own | (home < 0)
        usual[own] = ColumnScale.of(features[peers]).centres
        gaps = np.abs(points[peers] - np.median(points[peers], axis=0))
        deviations[own] = gaps[own[peers]] / (1.25 * gaps.mean(axis=0) + 0.2 / _SPREADS_PER_UNIT)
    farthest = deviations.max(axis=1)
    # Many nodes tie at 0, inside a box. Their distance from the middle orders them.
    scores = _box_scores(points, homes, farthest, shared=subnetworks == "kmeans") + 1e-4 * farthest
    outliers = (scores > _ODD_SHORTFALL / (2 * points.shape[1])) & (farthest > _ODD_SPREADS)
    # Of the features that differ about as much, the first is the plainest.
    reasons = (deviations >= 0.7 * farthest[:, None]).argmax(axis=1)
    return NodeScores(scores, outliers, groups, titles, features, usual, reasons)
