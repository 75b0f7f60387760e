"""The one-class support vector machine."""

import numpy as np
from sklearn import svm
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import StandardScaler

from motewatch.core.arrays import Floats
from motewatch.detectors.base import Detector, check_count, check_number
from motewatch.detectors.kmeans import sample_rows

_CHUNK_CELLS = 1 << 19


class OneClassSVM(Detector):
    """How far a row lies outside a boundary around the rest (Scholkopf et al. 2001).

    scikit-learn fits the boundary, on standardised columns with the kernel
    ``exp(-|x - y|^2 / columns)``. Scores are 0 on the boundary and approach 1 far from all rows.
    About a share ``nu`` always lies outside, so an outlier must score above 0.5.

    Parameters
    ----------
    nu : the largest share of rows outside the boundary.
    max_samples : it is fitted on at most this many rows, since the cost is quadratic or worse.
    random_state : the seed of that sample.
    contamination : "auto", or the share of rows to flag.
    """

    def __init__(
        self,
        nu: float = 0.05,
        *,
        max_samples: int = 10_000,
        random_state: int | None = 0,
        contamination: float | str = "auto",
    ) -> None:
        self.nu = nu
        self.max_samples = max_samples
        self.random_state = random_state
        self.contamination = contamination

    def _fit(self, X: Floats) -> Floats:
        nu = check_number("nu", self.nu, most=0.99)
        rows = sample_rows(X, check_count("max_samples", self.max_samples, 2), self.random_state)
        self.scaler_ = StandardScaler().fit(rows)
        model = svm.OneClassSVM(nu=nu, gamma="auto").fit(self.scaler_.transform(rows))
        self.vectors_ = model.support_vectors_
        self.weights_ = model.dual_coef_[0] / model.offset_[0]
        return self._score(X)

    def _score(self, X: Floats) -> Floats:
        rows, step = self.scaler_.transform(X), max(1, _CHUNK_CELLS // len(self.vectors_))
        squares = (
            euclidean_distances(rows[start : start + step], self.vectors_, squared=True)
            for start in range(0, len(rows), step)
        )
        scores: Floats = 1 - np.concatenate(
            [np.exp(each / -X.shape[1]) @ self.weights_ for each in squares]
        )
        return scores

    def _threshold(self, scores: Floats) -> float:
        return 0.5
