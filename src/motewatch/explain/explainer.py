"""The top outliers of a table, and the few subspaces that explain them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from motewatch.core.arrays import Floats, Ints
from motewatch.core.errors import InputError
from motewatch.detectors.base import Detector, check_count, check_number
from motewatch.explain.evidence import Suspect, explain_all
from motewatch.explain.explanation import Explanation, rank_subspaces
from motewatch.explain.patterns import Pattern
from motewatch.explain.search import Population, Settings, highest, subspace_budget

LEAST_CLASS_ROWS = 10
_LARGEST_SUBSPACE = 5


class Explainer(BaseEstimator):  # type: ignore[misc]
    """Find a table's oddest rows and the few columns that make each odd (Karkhanis and Sharma).

    kNN weight and PCA minor components nominate rows, and so subspaces; a test of dependence
    nominates more. LOF is computed in as many as the budget allows, or in all if they fit. A row
    scores its strongest evidence, in a subspace or in the full space. Each top row is explained by
    the smallest subspace that keeps most of its LOF. Columns are scaled, and NaN is a missing cell.

    Parameters
    ----------
    top : how many rows to explain.
    n_neighbors : k, for LOF and the kNN weight.
    threshold : the LOF at which a subspace explains a row.
    max_size : the most columns in a subspace, up to 5.
    max_subspaces : the budget. None is 3,000,000 over the rows, kept between 24 and 500.
    detector : score the rows with this alone, and use the subspaces only to explain them.
    device : where neighbours are searched, "cpu" or "cuda".

    Attributes
    ----------
    outlier_scores_ : about 0 for a typical row and above 1 for an outlier. With ``detector`` and
        no classes, that detector's own scores.
    labels_ : -1 for outliers, otherwise 1.
    explanations_ : an `Explanation` for each top row, oddest first.
    subspaces_ : the ranked `Subspace` list that explains them.
    patterns_ : as `find_patterns`; not sought if rows squared times columns exceeds 5e10.
    patterns_sought_ : whether they were sought, in every class.
    exhaustive_ : whether every subspace was searched.
    n_subspaces_ : how many were.

    Examples
    --------
    >>> rows = np.random.default_rng(0).uniform(size=(1000, 6))
    >>> rows[:, 4] = rows[:, 1] ** 2
    >>> rows[9, [1, 4]] = 0.2, 0.8
    >>> Explainer(top=1).fit(rows).explanations_[0].columns
    (1, 4)
    """

    def __init__(
        self,
        top: int = 10,
        *,
        n_neighbors: int = 20,
        threshold: float = 3.0,
        max_size: int = 3,
        max_subspaces: int | None = None,
        detector: Detector | None = None,
        device: str = "cpu",
    ) -> None:
        self.top = top
        self.n_neighbors = n_neighbors
        self.threshold = threshold
        self.max_size = max_size
        self.max_subspaces = max_subspaces
        self.detector = detector
        self.device = device

    def _settings(self, rows: int, classes: int) -> Settings:
        check_number("max_size", check_count("max_size", self.max_size), most=_LARGEST_SUBSPACE)
        budget = (
            subspace_budget(rows, classes) if self.max_subspaces is None else self.max_subspaces
        )
        return Settings(
            top=check_count("top", self.top, 0),
            n_neighbors=check_count("n_neighbors", self.n_neighbors),
            threshold=check_number("threshold", self.threshold, above=1),
            max_size=self.max_size,
            max_subspaces=check_count("max_subspaces", budget),
            detector=self.detector,
            device=self.device,
        )

    def _validate(self, X: ArrayLike, reset: bool) -> Floats:
        if not reset:
            check_is_fitted(self, "subspaces_")
        rows: Floats = validate_data(
            self,
            X,
            reset=reset,
            dtype=np.float64,
            ensure_all_finite="allow-nan",
            ensure_min_samples=3 if reset else 1,
        )
        return rows

    def fit(self, X: ArrayLike, classes: Iterable[Hashable] | None = None) -> Self:
        """Score and explain the rows of ``X``, each within its class if ``classes`` are given.

        Rows of a class with fewer than ten are judged against the whole table.
        """
        rows = self._validate(X, reset=True)
        members = _members(classes, len(rows))
        self.classes_ = [key for key, at in members.items() if len(at) >= LEAST_CLASS_ROWS]
        settings = self._settings(len(rows), max(1, len(self.classes_)))
        self.outlier_scores_, self.labels_ = np.empty(len(rows)), np.empty(len(rows), np.int64)
        self.patterns_: list[Pattern] = []
        self._homes = self._homes_of(members, len(rows))
        self._populations = {
            home: self._judge(rows, home, settings) for home in np.unique(self._homes).tolist()
        }

        def suspect(row: int) -> Suspect:
            population = self._populations[self._homes[row]]
            own = int(np.searchsorted(self.peers(row), row))
            return Suspect(row, rows[row], population, own, population.strongest.subspace(own))

        top = highest(self.outlier_scores_, self.top).tolist()
        self.explanations_ = explain_all([suspect(row) for row in top])
        self.subspaces_ = rank_subspaces(self.explanations_)
        self.patterns_.sort(key=lambda each: -each.score)
        self.patterns_sought_ = all(each.patterns_sought for each in self._populations.values())
        self.exhaustive_ = all(each.exhaustive for each in self._populations.values())
        self.n_subspaces_ = max(len(p.strongest.subspaces) for p in self._populations.values())
        return self

    def _judge(self, rows: Floats, home: int, settings: Settings) -> Population:
        """Score the rows of one class, and note its patterns."""
        judged = np.flatnonzero(self._homes == home)
        peers = self.peers(judged[0])
        population = Population(rows if home < 0 else rows[peers], settings)
        if self.detector is None or settings.top:
            population.search()
        at, full_space = np.searchsorted(peers, judged), population.detector.outlier_scores_
        scores = population.combine(full_space, population.rows, population.strongest)[at]
        self.labels_[judged] = np.where(scores > 1, -1, 1)
        self.outlier_scores_[judged] = full_space[at] if self._keeps_raw_scores() else scores
        for pattern in population.patterns:
            members = peers[list(pattern.rows)]
            if (self._homes[members] == home).all():
                self.patterns_.append(replace(pattern, rows=tuple(members.tolist())))
        return population

    def _keeps_raw_scores(self) -> bool:
        return self.detector is not None and not self.classes_

    def _homes_of(self, members: dict[Any, Ints], rows: int) -> Ints:
        """Each row's position in ``classes_``, or -1 for the whole table."""
        homes = np.full(rows, -1)
        for home, key in enumerate(self.classes_):
            homes[members.get(key, [])] = home
        return homes

    def peers(self, row: int) -> Ints:
        """The fitted rows that ``row`` was judged against."""
        return np.flatnonzero((self._homes == self._homes[row]) | (self._homes[row] < 0))

    def screen(
        self, X: ArrayLike, classes: Iterable[Hashable] | None = None, top: int | None = None
    ) -> tuple[Floats, list[Explanation]]:
        """Score new rows in the full space and in the subspaces found, and explain the outliers.

        Those are ``subspaces_`` and the table's tightest relations, which no row may have broken
        yet. Returns the scores, as ``outlier_scores_``, and up to ``top`` explanations.
        """
        rows = self._validate(X, reset=False)
        homes = self._homes_of(_members(classes, len(rows)), len(rows))
        scores, outliers = np.empty(len(rows)), []
        for home in np.unique(homes).tolist():
            judged = np.flatnonzero(homes == home)
            if home not in self._populations:
                raise InputError(f"row {judged[0]} needs one of the fitted classes {self.classes_}")
            population = self._populations[home]
            scaled = population.scale.apply(rows[judged])
            strongest = population.screen(scaled, [each.columns for each in self.subspaces_])
            full_space = population.full_space_scores(scaled)
            relative = population.combine(full_space, scaled, strongest)
            scores[judged] = full_space if self._keeps_raw_scores() else relative
            for at in np.flatnonzero(relative > 1).tolist():
                row = int(judged[at])
                outliers.append(Suspect(row, rows[row], population, None, strongest.subspace(at)))
        outliers.sort(key=lambda each: -scores[each.number])
        return scores, explain_all(outliers[: self.top if top is None else top])


def _members(classes: Iterable[Hashable] | None, rows: int) -> dict[Any, Ints]:
    if classes is None:
        return {}
    members = defaultdict(list)
    for row, key in enumerate(classes):
        members[key].append(row)
    if (given := sum(map(len, members.values()))) != rows:
        raise InputError(f"there are {rows:,} rows but {given:,} classes; give one for each row")
    return {key: np.array(at) for key, at in members.items()}
