"""This search for scikit-learn estimators that accept ``metric="precomputed"``."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from motewatch.core.arrays import Floats, Ints
from motewatch.core.errors import InputError
from motewatch.neighbors.index import NeighborIndex


class NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turn rows into a sparse graph of their nearest fitted rows, as ``KNeighborsTransformer``.

    Parameters
    ----------
    n_neighbors : neighbours per row. A row counts as its own neighbour, so "distance" mode
        stores one more.
    mode : "distance", or "connectivity" for ones.
    metric, device : as for `NeighborIndex`.

    Examples
    --------
    >>> NeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [5]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        mode: str = "distance",
        metric: str = "euclidean",
        device: str = "cpu",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.mode = mode
        self.metric = metric
        self.device = device

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Index the rows of ``X``. ``y`` is ignored."""
        if self.mode not in ("distance", "connectivity"):
            raise InputError(f"mode must be 'distance' or 'connectivity', not {self.mode!r}")
        rows = validate_data(self, X, accept_sparse="csr")
        self.index_ = NeighborIndex(rows, metric=self.metric, device=self.device)
        self.n_samples_fit_ = self._n_features_out = len(self.index_)
        return self

    def transform(self, X: ArrayLike) -> Any:
        """A CSR matrix of shape (rows, fitted rows), each row's entries nearest first."""
        check_is_fitted(self, "index_")
        rows = validate_data(self, X, accept_sparse="csr", reset=False)
        return self._graph(*self.index_.kneighbors(self._stored(), rows))

    def fit_transform(self, X: ArrayLike, y: Any = None) -> Any:
        """The graph of ``X`` on itself, in which each row is its own first neighbour."""
        count = self.fit(X).n_samples_fit_
        distances, indices = np.zeros((count, 1)), np.arange(count)[:, None]
        if self._stored() == 1:
            return self._graph(distances, indices)
        others = self.index_.kneighbors(self._stored() - 1)
        return self._graph(np.hstack([distances, others[0]]), np.hstack([indices, others[1]]))

    def _stored(self) -> int:
        return self.n_neighbors + (self.mode == "distance")

    def _graph(self, distances: Floats, indices: Ints) -> Any:
        values = distances.ravel() if self.mode == "distance" else np.ones(indices.size)
        starts = np.arange(len(indices) + 1) * indices.shape[1]
        return csr_matrix((values, indices.ravel(), starts), (len(indices), self.n_samples_fit_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
