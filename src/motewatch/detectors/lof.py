"""The local outlier factor."""

import numpy as np
from numpy.typing import ArrayLike

from motewatch.core.arrays import Floats
from motewatch.detectors.base import NeighborDetector
from motewatch.neighbors import Neighborhoods, NeighborIndex


def lof_scores(X: ArrayLike, k: int = 20) -> Floats:
    """LOF of each row of ``X``, without the estimator around it."""
    return LOF(k)._fit(np.asarray(X, dtype=np.float64))


def _mean(found: Neighborhoods, values: Floats) -> Floats:
    heads = found.starts[:-1]
    return np.add.reduceat(values * found.weights, heads) / np.add.reduceat(found.weights, heads)


class LOF(NeighborDetector):
    """Local outlier factor (Breunig, Kriegel, Ng and Sander 2000). Inliers score near 1."""

    def _fit(self, X: Floats) -> Floats:
        found = self._build_index(X).neighborhoods(self.n_neighbors_)
        self.k_distances_ = found.distances[found.starts[1:] - 1]
        if not self.k_distances_.all():
            distinct, groups = np.unique(X, axis=0, return_inverse=True)
            gaps = NeighborIndex(distinct).kneighbors(1)[0][:, 0] if len(distinct) > 1 else [1.0]
            self.k_distances_ = np.maximum(self.k_distances_, np.take(gaps, groups))
        self.densities_ = 1 / self._reach(found)
        return _mean(found, self.densities_[found.indices]) / self.densities_

    def _score(self, X: Floats) -> Floats:
        found = self.index_.neighborhoods(self.n_neighbors_, X)
        return _mean(found, self.densities_[found.indices]) * self._reach(found)

    def _reach(self, found: Neighborhoods) -> Floats:
        return _mean(found, np.maximum(found.distances, self.k_distances_[found.indices]))
