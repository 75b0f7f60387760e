"""Scores that are distances to the nearest rows."""

from motewatch.core.arrays import Floats
from motewatch.detectors.base import NeighborDetector
from motewatch.detectors.decision import distance_threshold


class KNN(NeighborDetector):
    """Distance to the k-th nearest row (Ramaswamy, Rastogi and Shim 2000).

    The score is global: a sparse cluster outranks a stray row beside a dense one.

    Parameters
    ----------
    n_neighbors : k, lowered to ``rows - 1`` on a smaller table.
    metric : "euclidean", "manhattan", "chebyshev" or "cosine".
    device : "cpu", or "cuda" for a GPU. Scores are the same on both.
    contamination : "auto" takes the threshold from the scores; a number flags that share of rows.

    Examples
    --------
    >>> KNN(n_neighbors=2).fit([[0], [1], [2], [10]]).outlier_scores_
    array([2., 1., 2., 9.])
    """

    def __init__(
        self,
        n_neighbors: int = 10,
        *,
        metric: str = "euclidean",
        device: str = "cpu",
        contamination: float | str = "auto",
    ) -> None:
        super().__init__(n_neighbors, metric=metric, device=device, contamination=contamination)

    def _fit(self, X: Floats) -> Floats:
        return self._combine(self._build_index(X).kneighbors(self.n_neighbors_)[0])

    def _score(self, X: Floats) -> Floats:
        return self._combine(self.index_.kneighbors(self.n_neighbors_, X)[0])

    def _combine(self, distances: Floats) -> Floats:
        return distances[:, -1].copy()

    def _threshold(self, scores: Floats) -> float:
        return distance_threshold(scores, self.n_features_in_)


class KNNWeight(KNN):
    """Sum of the distances to the k nearest rows (Angiulli and Pizzuti 2002).

    The parameters are those of `KNN`.

    Examples
    --------
    >>> KNNWeight(n_neighbors=2).fit([[0], [1], [2], [10]]).outlier_scores_
    array([ 3.,  2.,  3., 17.])
    """

    def _combine(self, distances: Floats) -> Floats:
        weights: Floats = distances.sum(axis=1)
        return weights
