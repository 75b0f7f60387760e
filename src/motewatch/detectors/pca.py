"""Rows that break the table's linear relations."""

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.detectors.base import Detector, check_number
from motewatch.detectors.decision import tail_threshold

_CHUNK = 8192


class PCAMinor(Detector):
    """Squared distance along the minor principal components (Shyu et al. 2003).

    Columns are standardised. The score sums, over the components of the correlation matrix whose
    variance is below ``minor_below`` (or the least one, if none is), the squared projection over
    that variance.

    Parameters
    ----------
    minor_below : infinity takes every component, which gives the squared Mahalanobis distance.
    trim : the share of worst rows, by Mahalanobis distance, left out of a second fit; or 0.
    contamination : "auto", or the share of rows to flag.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 200)
    >>> rows = np.c_[x, 2 * x]
    >>> rows[50, 1] = 0.5
    >>> int(PCAMinor().fit(rows).outlier_scores_.argmax())
    50
    """

    def __init__(
        self, minor_below: float = 0.2, *, trim: float = 0.01, contamination: float | str = "auto"
    ) -> None:
        self.minor_below = minor_below
        self.trim = trim
        self.contamination = contamination

    def _fit(self, X: Floats) -> Floats:
        minor_below = check_number("minor_below", self.minor_below)
        dropped = int(len(X) * check_number("trim", self.trim, most=0.5)) if self.trim else 0
        self._decompose(X, np.inf if dropped else minor_below)
        if dropped:
            self._decompose(np.delete(X, np.argsort(self._score(X))[-dropped:], 0), minor_below)
        return self._score(X)

    def _decompose(self, X: Floats, minor_below: float) -> None:
        self.means_ = X[0] + (X - X[0]).mean(axis=0)  # Exact for a constant column.
        centred = X - self.means_
        covariance = centred.T @ centred / len(X)
        spreads = np.sqrt(np.diag(covariance))
        varies = spreads > 0
        correlation = covariance[np.ix_(varies, varies)] / np.outer(*[spreads[varies]] * 2)
        variances, directions = np.linalg.eigh(correlation)
        variances = np.maximum(variances, 1e-9 * variances.max(initial=0))
        minor = max(1, int(np.count_nonzero(variances < minor_below)))
        self.variances_ = variances[:minor]
        self.axes_ = np.zeros((X.shape[1], len(self.variances_)))
        self.axes_[varies] = directions[:, :minor] / np.sqrt(self.variances_)
        self.axes_[varies] /= spreads[varies, None]

    def _score(self, X: Floats) -> Floats:
        chunks = (X[start : start + _CHUNK] for start in range(0, len(X), _CHUNK))
        projected = ((chunk - self.means_) @ self.axes_ for chunk in chunks)
        return np.concatenate([np.einsum("ij,ij->i", each, each) for each in projected])

    def _threshold(self, scores: Floats) -> float:
        # The floor keeps rounding errors in an exact relation from being flagged.
        return max(tail_threshold(np.sqrt(scores)) ** 2, 1.0)
