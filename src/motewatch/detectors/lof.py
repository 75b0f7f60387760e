"""The local outlier factor."""

from collections.abc import Callable
from functools import partial

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.detectors.base import NeighborDetector, check_choice
from motewatch.detectors.decision import ratio_threshold
from motewatch.neighbors import Neighborhoods, NeighborIndex
from motewatch.neighbors.search import Search

ROUNDING = 1e-11  # A distance below this share of a row's size may be arithmetic's doing.


class LOF(NeighborDetector):
    """Local outlier factor: how much denser a row's neighbours lie than the row does.

    Inliers score near 1. As Breunig, Kriegel, Ng and Sander (2000) define it, every row that ties
    with the k-th neighbour is a neighbour too; scikit-learn keeps exactly k.

    Parameters
    ----------
    n_neighbors : k, lowered to ``rows - 1`` on a smaller table.
    duplicates : "floor" or "infinite"
        More than k identical rows have infinite density. "floor" gives them the distance to the
        nearest different row as their k-distance, which keeps scores finite and changes nothing
        else. "infinite" scores them 1 and their neighbours infinity, as ELKI does.
    metric, device, contamination : as for `KNN`.

    Attributes
    ----------
    k_distances_ : each fitted row's distance to its k-th neighbour, after the floor.

    Examples
    --------
    >>> LOF(n_neighbors=2).fit([[0], [1], [2], [3], [10]]).outlier_scores_
    array([1., 1., 1., 1., 5.])
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        duplicates: str = "floor",
        metric: str = "euclidean",
        device: str = "cpu",
        contamination: float | str = "auto",
    ) -> None:
        super().__init__(n_neighbors, metric=metric, device=device, contamination=contamination)
        self.duplicates = duplicates

    def _fit(self, X: Floats) -> Floats:
        check_choice("duplicates", self.duplicates, "floor", "infinite")
        index = self._build_index(X)
        found = index.neighborhoods(self.n_neighbors_)
        k_distances = found.k_distances
        if self.duplicates == "floor":
            k_distances = floor_by_search(k_distances, index, self.n_neighbors_)
        self.k_distances_ = k_distances[found.lists]
        self._factors = LocalFactors(found, k_distances)
        return self._factors.fitted

    def _score(self, X: Floats) -> Floats:
        return self._factors.score(self.index_.neighborhoods(self.n_neighbors_, X))

    def _threshold(self, scores: Floats) -> float:
        return ratio_threshold(scores)


class LocalFactors:
    """LOF from a table's own neighbourhoods and each group's k-distance."""

    def __init__(self, found: Neighborhoods, k_distances: Floats) -> None:
        self.k_distances = k_distances
        reach = found.mean(k_distances, at_least_distance=True)
        with np.errstate(divide="ignore"):
            self.densities = 1 / reach
        self.fitted = self._ratio(found, reach)

    def score(self, found: Neighborhoods) -> Floats:
        """LOF of new rows, given their neighbourhoods in the table."""
        return self._ratio(found, found.mean(self.k_distances, at_least_distance=True))

    def _ratio(self, found: Neighborhoods, reach: Floats) -> Floats:
        factors = np.ones_like(reach)
        np.multiply(found.mean(self.densities), reach, out=factors, where=reach > 0)
        return factors[found.lists]


def floor_k_distances(
    k_distances: Floats, rows: Floats, largest: float, nearest: Callable[[Ints], Floats]
) -> Floats:
    """Raise each distinct row's k-distance to the distance of its nearest different row.

    ``nearest`` gives chosen rows' sorted distances to distinct rows. Rows such as 0.3 and
    0.1 + 0.2 are not different: their distance is negligible beside both the row's size and the
    distances that follow. A row with no different one gets 1.
    """
    chosen = np.flatnonzero(k_distances <= ROUNDING * largest)
    noise = ROUNDING * np.abs(rows[chosen]).max(axis=1)
    suspect = k_distances[chosen] <= noise
    chosen, noise = chosen[suspect], noise[suspect]
    if not len(chosen):
        return k_distances
    distances = nearest(chosen)
    noise = np.minimum(noise, 1e-6 * distances.max(axis=1, initial=0))
    gaps = np.where(distances > noise[:, None], distances, np.inf).min(axis=1, initial=np.inf)
    floored = k_distances.copy()
    floored[chosen] = np.maximum(k_distances[chosen], np.where(np.isfinite(gaps), gaps, 1.0))
    return floored


def floor_by_search(k_distances: Floats, index: NeighborIndex, k: int) -> Floats:
    """`floor_k_distances` for the distinct rows of an index."""
    table = index.table
    search = partial(Search, table, min(k + 1, len(table.rows)))
    return floor_k_distances(
        k_distances, table.rows, table.largest, lambda some: search(table.rows[some]).distances
    )
