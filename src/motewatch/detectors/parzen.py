"""Local density by Parzen windows."""

import numpy as np
from scipy.special import logsumexp

from motewatch.core.arrays import Floats, Ints
from motewatch.detectors.base import NeighborDetector, check_choice
from motewatch.detectors.decision import tail_threshold
from motewatch.detectors.lof import floor_by_search

STEEPEST = 600.0  # Logarithms past this are squeezed, so that ratios stay finite and in order.


class Parzen(NeighborDetector):
    """The neighbours' mean kernel density over the row's own. Inliers score near 1.

    Each neighbour contributes a kernel as wide as its own k-distance, which is floored as in
    `LOF`. This is ELKI's ``SimpleKernelDensityLOF``, except that a row which no Epanechnikov
    kernel reaches scores infinity rather than 1.

    Parameters
    ----------
    n_neighbors : k, lowered to ``rows - 1`` on a smaller table.
    kernel : "gaussian" or "epanechnikov".
    metric, device, contamination : as for `KNN`.

    Examples
    --------
    >>> int(Parzen(n_neighbors=2).fit([[0], [1], [2], [3], [10]]).outlier_scores_.argmax())
    4
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        kernel: str = "gaussian",
        metric: str = "euclidean",
        device: str = "cpu",
        contamination: float | str = "auto",
    ) -> None:
        super().__init__(n_neighbors, metric=metric, device=device, contamination=contamination)
        self.kernel = kernel

    def _fit(self, X: Floats) -> Floats:
        check_choice("kernel", self.kernel, "gaussian", "epanechnikov")
        index = self._build_index(X)
        distances, neighbors = index.kneighbors(self.n_neighbors_)
        widths = floor_by_search(distances[index.copies.firsts, -1], index, self.n_neighbors_)
        self.widths_ = widths[index.copies.groups]
        self.log_densities_ = self._log_densities(distances, neighbors)
        return self._ratios(self.log_densities_, neighbors)

    def _score(self, X: Floats) -> Floats:
        distances, neighbors = self.index_.kneighbors(self.n_neighbors_, X)
        return self._ratios(self._log_densities(distances, neighbors), neighbors)

    def _log_densities(self, distances: Floats, neighbors: Ints) -> Floats:
        widths = self.widths_[neighbors]
        squares = np.minimum(distances / widths, 1e150) ** 2
        with np.errstate(divide="ignore"):
            kernels = -squares / 2 if self.kernel == "gaussian" else np.log1p(-squares.clip(max=1))
        return _log_mean(kernels - self.n_features_in_ * np.log(widths))

    def _ratios(self, own: Floats, neighbors: Ints) -> Floats:
        around = _log_mean(self.log_densities_[neighbors])
        logs = np.subtract(around, own, out=np.full_like(own, np.inf), where=own > -np.inf)
        ratios: Floats = np.exp(logs.clip(max=STEEPEST) + np.log1p((logs - STEEPEST).clip(0)) / 8)
        return ratios

    def _threshold(self, scores: Floats) -> float:
        logs = np.log(scores.clip(min=np.finfo(np.float64).tiny))
        # No row is odd within three kernel widths of its neighbours.
        return float(np.exp(np.clip(tail_threshold(logs), 3**2 / 2, STEEPEST)))


def _log_mean(logs: Floats) -> Floats:
    means: Floats = logsumexp(logs, axis=1) - np.log(logs.shape[1])
    return means
