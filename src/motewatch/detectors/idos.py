"""Outliers by local intrinsic dimension."""

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.detectors.base import NeighborDetector, check_count
from motewatch.detectors.decision import ratio_threshold


class IDOS(NeighborDetector):
    """A row's intrinsic dimension over its neighbours' (von Brünken, Houle and Zimek 2015).

    From outside a cluster all its rows look about equally far, as they do in many dimensions.
    Inliers score near 1. The dimension is Hill's estimate, without distances of zero. A row left
    with fewer than two distances has none: it scores 0, and adds nothing to its neighbours'
    scores. On heavily repeated or gridded values, prefer `LOF`.

    Parameters
    ----------
    n_neighbors : how many neighbours a row is compared with, not counting itself.
    n_context : how many neighbours estimate a dimension. Both are lowered to ``rows - 1``.
    metric, device, contamination : as for `KNN`.

    Examples
    --------
    >>> int(IDOS(2, n_context=3).fit([[0], [1], [3], [4], [30]]).outlier_scores_.argmax())
    4
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        n_context: int = 100,
        metric: str = "euclidean",
        device: str = "cpu",
        contamination: float | str = "auto",
    ) -> None:
        super().__init__(n_neighbors, metric=metric, device=device, contamination=contamination)
        self.n_context = n_context

    def _fit(self, X: Floats) -> Floats:
        self.n_context_ = min(check_count("n_context", self.n_context, least=2), len(X) - 1)
        self._build_index(X)
        self.dimensions_, neighbors = self._dimensions(None)
        return self._ratios(self.dimensions_, neighbors)

    def _score(self, X: Floats) -> Floats:
        return self._ratios(*self._dimensions(X))

    def _dimensions(self, X: Floats | None) -> tuple[Floats, Ints]:
        distances, neighbors = self.index_.kneighbors(max(self.n_context_, self.n_neighbors_), X)
        context = distances[:, : self.n_context_]
        positive = context > 0
        terms = positive.sum(axis=1) - 1
        np.divide(context[:, -1:].copy(), context, out=context, where=positive)
        sums = np.log(context, out=context, where=positive).sum(axis=1)
        dimensions = np.where(terms > 0, 1 / np.maximum(sums / terms.clip(min=1), 1e-12), 0.0)
        return dimensions, neighbors[:, : self.n_neighbors_]

    def _ratios(self, dimensions: Floats, neighbors: Ints) -> Floats:
        around = self.dimensions_[neighbors]
        ratios: Floats = dimensions * np.divide(1, around, out=around, where=around > 0).mean(1)
        return ratios

    def _threshold(self, scores: Floats) -> float:
        return ratio_threshold(scores)
