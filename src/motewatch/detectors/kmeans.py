"""Distance to the nearest sizeable k-means cluster."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils import check_random_state

from motewatch.core.arrays import Floats, Ints
from motewatch.detectors.base import Detector, check_count, check_number

_FIT_ROWS = 5_000


def sample_rows(X: Floats, most: int, seed: int | None) -> Floats:
    """All of ``X``, or ``most`` random rows of it."""
    return X if len(X) <= most else X[check_random_state(seed).choice(len(X), most, replace=False)]


def cluster_centres(X: Floats, clusters: int, seed: int | None) -> Floats:
    """k-means centres, from a sample of a long table."""
    model = KMeans(min(check_count("n_clusters", clusters), len(X)), n_init=1, random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Fewer distinct rows than clusters.
        centres: Floats = model.fit(sample_rows(X, _FIT_ROWS, seed)).cluster_centers_
    return centres


def nearest_centres(X: Floats, centres: Floats) -> tuple[Floats, Ints]:
    """The distance to each row's nearest centre, and which it is."""
    nearest = pairwise_distances_argmin(X - centres[0], centres - centres[0])
    offsets = X - centres[nearest]
    return np.sqrt(np.einsum("ij,ij->i", offsets, offsets)), nearest


class KMeansOutliers(Detector):
    """Distance to the nearest k-means centre.

    Parameters
    ----------
    n_clusters : how many centres, placed by scikit-learn on at most 5,000 rows.
    least_share : centres with a smaller share of the rows are ignored, as outliers can capture one.
    random_state : the seed.
    contamination : "auto", or the share of rows to flag.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        least_share: float = 0.02,
        random_state: int | None = 0,
        contamination: float | str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.least_share = least_share
        self.random_state = random_state
        self.contamination = contamination

    def _fit(self, X: Floats) -> Floats:
        least = max(2.0, check_number("least_share", self.least_share, most=1) * len(X))
        centres = cluster_centres(X, self.n_clusters, self.random_state)
        distances, nearest = nearest_centres(X, centres)
        sizes = np.bincount(nearest, minlength=len(centres))
        kept = sizes >= min(least, sizes.max())
        self.centres_ = centres[kept]
        if (strays := ~kept[nearest]).any():
            distances[strays] = self._score(X[strays])
        return distances

    def _score(self, X: Floats) -> Floats:
        return nearest_centres(X, self.centres_)[0]
