"""Local projection: how much room a row's neighbourhood takes up."""

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.threads import thread_map
from motewatch.detectors.base import NeighborDetector, check_number
from motewatch.detectors.decision import distance_threshold

_CHUNK_CELLS = 1 << 19


class LPOD(NeighborDetector):
    """Nuclear norm of the offsets to the nearest rows (Liu, Li, Li and Zhang 2017).

    The offsets are taken from the row itself, so that scores do not depend on the origin.

    Parameters
    ----------
    n_neighbors : k.
    shrinkage : taken off each singular value, so that slight directions do not count.
    device : "cpu" or "cuda".
    contamination : "auto", or the share of rows to flag.

    Examples
    --------
    >>> LPOD(n_neighbors=1).fit([[0, 0], [0, 1], [3, 5]]).outlier_scores_
    array([1., 1., 5.])
    """

    def __init__(
        self,
        n_neighbors: int = 10,
        *,
        shrinkage: float = 0.0,
        device: str = "cpu",
        contamination: float | str = "auto",
    ) -> None:
        super().__init__(n_neighbors, device=device, contamination=contamination)
        self.shrinkage = shrinkage

    def _fit(self, X: Floats) -> Floats:
        if self.shrinkage != 0:
            check_number("shrinkage, unless 0,", self.shrinkage)
        self.rows_ = X.copy()
        return self._norms(X, self._build_index(X).kneighbors(self.n_neighbors_)[1])

    def _score(self, X: Floats) -> Floats:
        return self._norms(X, self.index_.kneighbors(self.n_neighbors_, X)[1])

    def _threshold(self, scores: Floats) -> float:
        return distance_threshold(scores, self.n_features_in_)

    def _norms(self, X: Floats, neighbors: Ints) -> Floats:
        step = max(1, _CHUNK_CELLS // (neighbors.shape[1] * X.shape[1]))

        def norms(start: int) -> Floats:
            at = slice(start, start + step)
            values = np.linalg.svd(self.rows_[neighbors[at]] - X[at, None], compute_uv=False)
            sums: Floats = np.maximum(values - self.shrinkage, 0).sum(axis=1)
            return sums

        return np.concatenate(thread_map(norms, range(0, len(X), step)))
