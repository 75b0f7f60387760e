"""What every detector shares: validation, the decision, and scikit-learn's conventions."""

from abc import ABC, abstractmethod
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from motewatch.core.arrays import Floats, Ints
from motewatch.core.errors import InputError
from motewatch.detectors.decision import tail_threshold
from motewatch.neighbors import NeighborIndex
from motewatch.neighbors.metrics import dense


class Detector(OutlierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """An outlier score for the fitted rows and for new ones.

    A subclass stores its arguments, ``contamination`` among them, and writes `_fit` and `_score`.
    Both receive finite, C-ordered float64 rows, which they must neither alter nor keep without
    copying. It may replace `_threshold` if its scores have a natural scale.

    Two of scikit-learn's estimator checks do not apply. ``check_outliers_train`` wants rows
    flagged in clean data. ``check_outliers_fit_predict`` wants that too, and wants the fitted
    rows scored as if they were new, which would make each its own neighbour.

    Attributes
    ----------
    outlier_scores_ : array of shape (rows,)
        The fitted rows' scores, each row left out of its own. Higher is odder.
    threshold_ : float
        Scores above it are outliers. With ``contamination="auto"`` it comes from the scores;
        with a number, it flags that share of the fitted rows.
    labels_ : array of shape (rows,)
        -1 for the fitted rows that are outliers, otherwise 1.
    offset_ : float
        ``-threshold_``, as scikit-learn names it.
    """

    contamination: float | str = "auto"
    takes_sparse: ClassVar[bool] = False  # Whether a sparse matrix is made dense, or refused.

    @abstractmethod
    def _fit(self, X: Floats) -> Floats:
        """Learn from at least two rows, and score them."""

    @abstractmethod
    def _score(self, X: Floats) -> Floats:
        """Score new rows, each independently of the others."""

    def _threshold(self, scores: Floats) -> float:
        return tail_threshold(scores)

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Score the rows of ``X``, of shape (rows, columns). ``y`` is ignored."""
        if self.contamination != "auto":
            check_number("contamination, unless 'auto',", self.contamination, above=0, most=0.5)
        scores = self.outlier_scores_ = self._fit(self._rows(X, ensure_min_samples=2))
        if isinstance(self.contamination, str):
            self.threshold_ = float(self._threshold(scores))
        else:
            self.threshold_ = float(np.quantile(np.nan_to_num(scores), 1 - self.contamination))
        self.offset_ = -self.threshold_
        self.labels_ = self._label(scores)
        return self

    def fit_predict(self, X: ArrayLike, y: Any = None) -> Ints:
        """Fit, and return -1 for each row that is an outlier and 1 for the others."""
        return self.fit(X).labels_

    def outlier_scores(self, X: ArrayLike) -> Floats:
        """Score new rows against the fitted ones. Higher is odder."""
        check_is_fitted(self, "threshold_")
        return self._score(self._rows(X, reset=False))

    def score_samples(self, X: ArrayLike) -> Floats:
        """The negative of `outlier_scores`: higher is more normal."""
        return -self.outlier_scores(X)

    def decision_function(self, X: ArrayLike) -> Floats:
        """Negative for new rows that are outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> Ints:
        """Return -1 for each new row that is an outlier and 1 for the others."""
        return self._label(self.outlier_scores(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.takes_sparse
        return tags

    def _rows(self, X: ArrayLike, **checks: Any) -> Floats:
        table = dense(X) if self.takes_sparse else X
        rows: Floats = validate_data(self, table, dtype=np.float64, order="C", **checks)
        return rows

    def _label(self, scores: Floats) -> Ints:
        return np.where(scores > self.threshold_, -1, 1)


class NeighborDetector(Detector):
    """A detector that scores rows by their nearest neighbours."""

    takes_sparse = True

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        metric: str = "euclidean",
        device: str = "cpu",
        contamination: float | str = "auto",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.device = device
        self.contamination = contamination

    def _build_index(self, X: Floats) -> NeighborIndex:
        """Set ``index_``, and ``n_neighbors_``, which is smaller if the table has too few rows."""
        self.n_neighbors_ = min(check_count("n_neighbors", self.n_neighbors), len(X) - 1)
        self.index_ = NeighborIndex(X, metric=self.metric, device=self.device)
        return self.index_


def check_count(name: str, value: object, least: int = 1) -> int:
    """Return a parameter that must be a whole number, at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}")
    return int(value)


def check_number(name: str, value: object, above: float = 0, most: float = np.inf) -> float:
    """Return a parameter that must be greater than ``above`` and no greater than ``most``."""
    if isinstance(value, bool) or not isinstance(value, Real) or not above < float(value) <= most:
        limits = f"above {above:g}" + (f" and at most {most:g}" if most < np.inf else "")
        raise InputError(f"{name} must be a number {limits}, not {value!r}")
    return float(value)


def check_choice(name: str, value: object, *choices: str) -> None:
    """Check a parameter that must be one of a few words."""
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def refuse_above(detector: Detector, rows: int, most: int, instead: str) -> None:
    """Stop a method that is quadratic or worse before it starts on too large a table."""
    if rows > most:
        raise InputError(
            f"{type(detector).__name__} takes at most {most:,} rows, since its cost grows at "
            f"least with rows squared, and this table has {rows:,}; use {instead}"
        )
