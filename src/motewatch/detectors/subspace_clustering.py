"""Rows that k-means leaves in small, separate clusters of many random subspaces."""

from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.detectors.bagging import random_subspaces
from motewatch.detectors.base import Detector, check_count, check_number
from motewatch.detectors.kmeans import cluster_centres, nearest_centres


@dataclass(frozen=True, slots=True)
class Clustering:
    """k-means in one subspace. ``apart`` marks the small clusters that joined no large one."""

    columns: Ints
    centres: Floats
    large: Bools
    apart: Bools
    radius: float


class SubspaceClustering(Detector):
    """Ensemble subspace clustering (after Kapare and Tidke 2015).

    In each random subspace, a small cluster joins the nearest large one if its centre is within
    that cluster's 95th-percentile radius. A row scores the share of subspaces that leave it in a
    cluster that did not, and is an outlier if most do. Distance from the large clusters adds less
    than one vote, to order the rows that tie.

    Parameters
    ----------
    n_estimators : how many subspaces.
    n_clusters : k-means clusters in each.
    small_share : a cluster with less than this share of the rows is small.
    random_state : the seed.
    contamination : "auto", or the share of rows to flag.
    """

    def __init__(
        self,
        n_estimators: int = 10,
        n_clusters: int = 8,
        *,
        small_share: float = 0.05,
        random_state: int | None = 0,
        contamination: float | str = "auto",
    ) -> None:
        self.n_estimators = n_estimators
        self.n_clusters = n_clusters
        self.small_share = small_share
        self.random_state = random_state
        self.contamination = contamination

    def _fit(self, X: Floats) -> Floats:
        check_number("small_share", self.small_share, most=0.5)
        count = check_count("n_estimators", self.n_estimators)
        subspaces = random_subspaces(X.shape[1], count, self.random_state)
        self.clusterings_ = [self._cluster(X[:, columns], columns) for columns in subspaces]
        return self._score(X)

    def _cluster(self, points: Floats, columns: Ints) -> Clustering:
        centres = cluster_centres(points, self.n_clusters, self.random_state)
        distances, nearest = nearest_centres(points, centres)
        sizes = np.bincount(nearest, minlength=len(centres))
        large = sizes >= min(self.small_share * len(points), sizes.max())
        radii = np.array(
            [np.quantile(distances[nearest == c], 0.95) for c in np.flatnonzero(large)]
        )
        gaps, joined = nearest_centres(centres, centres[large])
        apart = ~large & (gaps > radii[joined])
        return Clustering(columns, centres, large, apart, float(radii.mean()) or 1.0)

    def _score(self, X: Floats) -> Floats:
        votes, reach = np.zeros(len(X)), np.zeros(len(X))
        for each in self.clusterings_:
            points = X[:, each.columns]
            distances, nearest = nearest_centres(points, each.centres)
            if (small := ~each.large[nearest]).any():
                distances[small] = nearest_centres(points[small], each.centres[each.large])[0]
            votes += each.apart[nearest]
            reach += distances / each.radius
        count = len(self.clusterings_)
        return (votes + reach / (reach + count)) / count

    def _threshold(self, scores: Floats) -> float:
        count = len(self.clusterings_)
        return (count // 2 + 1) / count
