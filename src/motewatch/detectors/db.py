"""Distance-based outliers, DB(p, r)."""

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.detectors.base import Detector, check_number, refuse_above
from motewatch.detectors.decision import distance_threshold
from motewatch.neighbors import NeighborIndex

MOST_ROWS = 200_000
MOST_PAIR_CELLS = 4e11  # Rows squared, times columns.
SAMPLED_ROWS = 500


class DBOutlier(Detector):
    """The share of all rows that lie farther than a radius (Knorr and Ng 1998).

    A row is an outlier when that share is at least ``fraction``, or when no other row is within
    the radius. The cost is quadratic, so more than 200,000 rows are refused, and fewer if there
    are over ten columns.

    Parameters
    ----------
    radius : float or None
        None takes the distance at which each of 500 rows stops being an outlier, and picks a
        radius beyond the ordinary ones, so a table without outliers has none flagged.
    fraction : Knorr and Ng's p.
    metric, contamination : as for `KNN`.

    Examples
    --------
    >>> DBOutlier(radius=2).fit([[0], [1], [2], [10]]).outlier_scores_
    array([0.25, 0.25, 0.25, 0.75])
    """

    takes_sparse = True

    def __init__(
        self,
        radius: float | None = None,
        *,
        fraction: float = 0.99,
        metric: str = "euclidean",
        contamination: float | str = "auto",
    ) -> None:
        self.radius = radius
        self.fraction = fraction
        self.metric = metric
        self.contamination = contamination

    def _fit(self, X: Floats) -> Floats:
        fraction = check_number("fraction", self.fraction, most=1)
        most = min(MOST_ROWS, int(np.sqrt(MOST_PAIR_CELLS / X.shape[1])))
        refuse_above(self, len(X), most, "KNN")
        self.index_ = NeighborIndex(X, metric=self.metric)
        # The most rows, itself among them, that an outlier may have within the radius.
        self.most_near_ = int(np.clip(len(X) * (1 - fraction) + 1e-6, 1, len(X) - 1))
        if self.radius is None:
            sample = X[np.random.default_rng(0).permutation(len(X))[:SAMPLED_ROWS]]
            reaches = self.index_.kneighbors(self.most_near_ + 1, sample)[0][:, -1]
            self.radius_ = distance_threshold(reaches, X.shape[1])
        else:
            self.radius_ = check_number("radius", self.radius)
        return (len(X) - 1 - self.index_.radius_counts(self.radius_)) / len(X)

    def _score(self, X: Floats) -> Floats:
        return (len(self.index_) - self.index_.radius_counts(self.radius_, X)) / len(self.index_)

    def _threshold(self, scores: Floats) -> float:
        return 1 - (self.most_near_ + 0.5) / len(scores)
