"""Score one population of rows in the full space and in small subspaces."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from math import comb

import numpy as np
from sklearn.base import clone

from motewatch.core.arrays import Floats, Ints
from motewatch.core.threads import thread_count, thread_map
from motewatch.detectors import AutoDetector, PCAMinor
from motewatch.detectors.base import Detector
from motewatch.detectors.cubes import all_subspaces
from motewatch.detectors.scaling import ColumnScale
from motewatch.explain.gaps import fill_gaps, fit_precision
from motewatch.explain.patterns import Pattern, patterns_among
from motewatch.explain.screen import (
    Columns,
    dependent_subspaces,
    suspected_subspaces,
)
from motewatch.explain.subspace import FAR_OUT, OUTLYING_STRENGTH, SubspaceModel, soften
from motewatch.neighbors import kneighbors

_ROW_BUDGET = 3_000_000  # Rows times subspaces searched.
_SEARCH_BUDGET = 2000  # Classes times subspaces searched.
_SUBSPACE_LIMITS = (24, 500)
_EXACT_SEARCH_WORK = 5e10  # Rows squared times columns.
_WATCHED_RELATIONS = 30
_ROWS_PER_COLUMN = 5  # With fewer, minor components are an accident of the sample.


@dataclass(frozen=True, slots=True)
class Settings:
    """The parameters of `Explainer` that one population's search needs."""

    top: int
    n_neighbors: int
    threshold: float
    max_size: int
    max_subspaces: int
    detector: Detector | None
    device: str


def subspace_budget(rows: int, classes: int) -> int:
    """How many subspaces a table can afford to search in each of its classes."""
    return int(np.clip(min(_ROW_BUDGET // rows, _SEARCH_BUDGET // classes), *_SUBSPACE_LIMITS))


def relative_scores(detector: Detector, scores: Floats) -> Floats:
    """Rescale scores so that the median fitted row has 0 and the threshold is 1."""
    middle = np.median(np.nan_to_num(detector.outlier_scores_))
    relative: Floats = (scores - middle) / ((detector.threshold_ - middle) or 1.0)
    return relative


def highest(scores: Floats, count: int) -> Ints:
    """Positions of the highest scores, highest first; ties go to the earlier one."""
    return np.argsort(-scores, kind="stable")[:count]


def _interleave(*lists: Iterable[Columns]) -> Iterable[Columns]:
    return dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*lists))))


@dataclass(slots=True)
class Strongest:
    """For each row, its greatest strength so far and the subspace that gave it."""

    strengths: Floats
    places: Ints
    subspaces: list[Columns] = field(default_factory=list)

    @classmethod
    def of(cls, rows: int) -> "Strongest":
        return cls(np.zeros(rows), np.full(rows, -1))

    def add(self, columns: Columns, strengths: Floats) -> None:
        better = strengths > self.strengths
        self.strengths[better], self.places[better] = strengths[better], len(self.subspaces)
        self.subspaces.append(columns)

    def subspace(self, row: int) -> list[Columns]:
        return [self.subspaces[self.places[row]]] if self.places[row] >= 0 else []


class Population:
    """Rows that are judged against one another. NaN is a missing cell."""

    def __init__(self, X: Floats, settings: Settings) -> None:
        self.settings = settings
        self.scale = ColumnScale.of(X)
        self.rows = np.asfortranarray(self.scale.apply(X))  # Subspaces take whole columns.
        self.precision = fit_precision(self.rows)
        self.filled = fill_gaps(self.rows, self.precision)
        # On a small table, k must leave room for a row to be far from its neighbours' neighbours.
        self.k = min(settings.n_neighbors, max(2, len(X) // 4))
        self.detector: Detector = clone(
            AutoDetector() if settings.detector is None else settings.detector
        ).fit(self._for_detector(self.filled))
        self.weights = self.detector.outlier_scores_
        self.patterns: list[Pattern] = []
        self.patterns_sought = False
        self.pca: PCAMinor | None = None
        self.strongest = Strongest.of(len(X))
        self.resolutions: dict[Columns, float] = {}
        self.relations: list[Columns] = []
        self.exhaustive = False
        self.notable = settings.threshold
        self.outlying = OUTLYING_STRENGTH
        self._models: dict[Columns, SubspaceModel | None] = {}

    def _for_detector(self, filled: Floats) -> Floats:
        # Clumps of far rows hide from LOF, so the full space must keep more of their distance.
        return soften(filled, FAR_OUT) if self.settings.detector is None else filled

    def search(self) -> None:
        """Find each row's strongest subspace among as many as the budget allows."""
        whole = self.rows[~np.isnan(self.rows).any(axis=1)]
        if self.precision is not None and len(whole) >= _ROWS_PER_COLUMN * max(whole.shape[1], 10):
            pca = PCAMinor().fit(whole)
            self.pca = pca if (pca.variances_ < pca.minor_below).any() else None
        self._search_full_space()
        chosen = self._choose()
        step = 4 * thread_count()
        for start in range(0, len(chosen), step):
            batch = chosen[start : start + step]
            for columns, strengths in zip(batch, thread_map(self._measure, batch), strict=True):
                self.strongest.add(columns, strengths)
        # In a lumpy table most rows stand out somewhere, and more is asked of an outlier.
        middle, high = np.quantile(self.strongest.strengths, [0.5, 0.9], method="lower")
        self.notable = max(self.notable, high + 2 * (high - middle))
        self.outlying = max(self.outlying, self.notable + 1, high + 8 * (high - middle))

    def _search_full_space(self) -> None:
        """Find kNN weights and patterns; on a large table, the detector's scores stand in."""
        count, width = self.rows.shape
        if count**2 * width > _EXACT_SEARCH_WORK:
            return
        k = min(self.settings.n_neighbors, (count - 1) // 2)
        distances, neighbors = kneighbors(self.filled, k, device=self.settings.device)
        self.weights = distances.sum(axis=1)
        self.patterns = patterns_among(distances, neighbors)
        self.patterns_sought = True

    def _choose(self) -> list[Columns]:
        width, budget = self.rows.shape[1], self.settings.max_subspaces
        sizes = range(1, min(self.settings.max_size, width) + 1)
        self.exhaustive = sum(comb(width, size) for size in sizes) <= budget
        extremes = np.maximum(self.filled.max(axis=0), -self.filled.min(axis=0))
        by_size: list[list[Columns]] = [[(j,) for j in highest(extremes, width).tolist()]]
        for size in sizes[1:]:
            by_size.append(dependent_subspaces(self.filled, size, by_size[-1]))
        singles, related = by_size[0], by_size[1:]
        self.relations = list(islice(_interleave(*related), _WATCHED_RELATIONS))
        if self.exhaustive:
            return [tuple(each) for size in sizes for each in all_subspaces(width, size).tolist()]
        suspected = chain.from_iterable(self.suspected(row) for row in self._candidates())
        nominated = islice(dict.fromkeys(suspected), max(2, budget // 4))
        first = _interleave(*related, singles[: max(2, budget // 8)], nominated)
        return list(dict.fromkeys([*first, *singles]))[:budget]

    def _candidates(self) -> Iterable[Floats]:
        """The rows that stand out in the full space: by kNN weight, and by minor components."""
        weights = self.weights
        scores = [weights] if self.pca is None else [self._minor_scores(self.rows), weights]
        tops = np.transpose([highest(each, 5 * self.settings.top) for each in scores])
        return (self.filled[row] for row in dict.fromkeys(tops.ravel().tolist()))

    def suspected(self, filled_row: Floats) -> list[Columns]:
        """The subspaces in which a row looks odd at a glance."""
        return suspected_subspaces(filled_row, self.precision, self.settings.max_size)

    def points(self, columns: Columns, rows: Floats | None = None) -> tuple[Floats, Ints]:
        """The softened ``columns`` of the rows that have them all, and those rows' positions."""
        points = soften((self.rows if rows is None else rows)[:, columns])
        present = np.flatnonzero(~np.isnan(points).any(axis=1))
        return (points if len(present) == len(points) else points[present]), present

    def _fit_model(self, points: Floats) -> SubspaceModel | None:
        return SubspaceModel(points, self.k, self.settings.device) if len(points) > self.k else None

    def _measure(self, columns: Columns) -> Floats:
        strengths = np.zeros(len(self.rows))
        points, present = self.points(columns)
        if model := self._fit_model(points):
            strengths[present] = model.strengths()
            self.resolutions[columns] = model.resolution
        return strengths

    def screen(self, rows: Floats, subspaces: Iterable[Columns]) -> Strongest:
        """The strongest of ``subspaces`` and the tightest relations, for each new scaled row."""
        strongest = Strongest.of(len(rows))
        for columns in dict.fromkeys([*subspaces, *self.relations]):
            if columns not in self._models:
                self._models[columns] = self._fit_model(self.points(columns)[0])
            points, present = self.points(columns, rows)
            if (model := self._models[columns]) and len(points):
                strengths = np.zeros(len(rows))
                strengths[present] = model.strengths(points)
                strongest.add(columns, strengths)
        return strongest

    def full_space_scores(self, rows: Floats) -> Floats:
        """The detector's scores of new scaled rows."""
        return self.detector.outlier_scores(self._for_detector(fill_gaps(rows, self.precision)))

    def _minor_scores(self, rows: Floats) -> Floats:
        """Distance along the minor components, over its threshold; 0 for a row with gaps."""
        if self.pca is None:
            return np.zeros(len(rows))
        squares = self.pca.outlier_scores(np.nan_to_num(rows)) / self.pca.threshold_
        return np.where(np.isnan(rows).any(axis=1), 0.0, np.sqrt(squares))

    def combine(self, full_space: Floats, rows: Floats, strongest: Strongest) -> Floats:
        """One score from all the evidence, on which outliers exceed 1."""
        scores = relative_scores(self.detector, full_space)
        if self.settings.detector is not None:
            return scores
        # Weak evidence of the other two kinds is mostly chance, and would blur the ranking.
        minor = self._minor_scores(rows)
        scores = np.where(minor > 1, np.maximum(scores, 1 + np.log(np.maximum(minor, 1))), scores)
        in_subspace = (strongest.strengths - self.notable) / (self.outlying - self.notable)
        return np.where(in_subspace > 0, np.maximum(scores, in_subspace), scores)
