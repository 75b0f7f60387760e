"""Find the few, small subspaces that explain some rows, and gather the evidence in them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.core.threads import thread_map
from motewatch.detectors import Parzen
from motewatch.detectors.cubes import range_codes, range_edges, sparsity_coefficient
from motewatch.explain.explanation import Explanation
from motewatch.explain.gaps import fill_gaps
from motewatch.explain.screen import Columns
from motewatch.explain.search import Population
from motewatch.explain.subspace import FAR_OUT, OUTLYING_STRENGTH, SubspaceModel, soften

_NEARBY_ROWS = 2000  # A row's LOF depends only on its neighbours' neighbours' neighbours.
_RANGES = 5
_NEARLY_AS_GOOD = 0.8
_COMPARABLE = 0.6
_MOST_OTHERS = 4
_MOST_ALTERNATIVES = 5


@dataclass(frozen=True, slots=True)
class _View:
    """One row, first, and the rows nearest it in one subspace."""

    columns: Columns
    nearby: Floats
    lof: float
    strength: float
    copies: int | None

    @property
    def factor(self) -> float:
        return self.lof if self.copies is None else self.strength


class Suspect:
    """A row to explain: number ``own`` of its population, or a new one.

    ``best`` holds the subspace in which the search found it strongest, if there is one.
    """

    def __init__(
        self,
        number: int,
        values: Floats,
        population: Population,
        own: int | None,
        best: list[Columns],
    ) -> None:
        self.number, self.values, self.population = number, values, population
        self.own, self.best = own, best
        self.row = population.scale.apply(values)
        self.threshold = population.settings.threshold

    def view(self, columns: Columns) -> _View | None:
        """The row's standing in a subspace, unless it lacks one of the values."""
        population, point = self.population, soften(self.row[list(columns)])
        if np.isnan(point).any():
            return None
        points, present = population.points(columns)
        if len(points) <= population.k:
            return None
        squares = np.square(points - point).sum(axis=1)
        reach = max(_NEARBY_ROWS, 20 * population.k)
        near = np.argpartition(squares, min(reach, len(points) - 1))[:reach]
        nearby = np.vstack([point, points[near[present[near] != self.own]]])
        model = SubspaceModel(nearby, population.k, "cpu", population.resolutions.get(columns))
        lof, strength = model.lof.outlier_scores_[0], model.strengths()[0]
        copies = int(model.rarity()[0][0]) if model.coded and lof < self.threshold else None
        return _View(columns, nearby, lof, strength, copies)

    def views(self, subspaces: Iterable[Columns], rival: _View | None = None) -> list[_View]:
        """Those of ``subspaces`` that explain the row, nearly as well as any ``rival``; best first.

        One that only just passes the threshold beside a strong rival is likely to be chance.
        """
        needed = max(self.threshold, _NEARLY_AS_GOOD * rival.factor if rival else 0)
        found = (view for view in map(self.view, subspaces) if view and view.factor >= needed)
        return sorted(found, key=lambda view: -view.strength)

    def smallest_view(self, least: float = 0) -> _View | None:
        """The strongest view, if it has strength ``least``, cut down to the columns it needs."""
        suspected = self.population.suspected(
            fill_gaps(self.row[None], self.population.precision)[0]
        )
        found = self.views(dict.fromkeys([*self.best, *suspected]))
        if not found or found[0].strength < max(least, self.threshold):
            return None
        for size in range(1, len(found[0].columns)):
            if smaller := self.views(combinations(found[0].columns, size), found[0]):
                return smaller[0]
        return found[0]

    def far_view(self) -> _View | None:
        """The column in which the row is far out, as it can be in a clump too large for LOF."""
        gaps = np.nan_to_num(np.abs(self.row))
        return self.view((int(gaps.argmax()),)) if gaps.max() > FAR_OUT else None

    def explanation(self, view: _View | None) -> Explanation:
        """The evidence in ``view``, and what else is odd once its columns are blanked."""
        isolated = view is not None
        if (view := view or self.far_view()) is None:
            return Explanation(self.number)
        population, point = self.population, view.nearby[0]
        rest = Suspect(self.number, self.values, population, self.own, [])
        rest.row[list(view.columns)] = np.nan
        others: list[Columns] = []
        least = min(_COMPARABLE * view.strength if isolated else np.inf, OUTLYING_STRENGTH)
        while len(others) < _MOST_OTHERS and (more := rest.smallest_view(least)):
            others.append(more.columns)
            rest.row[list(more.columns)] = np.nan
        remaining = population.full_space_scores(rest.row[None])[0]
        points = population.points(view.columns)[0]
        low, high = np.quantile(points, [0.001, 0.999], axis=0)
        return Explanation(
            row=self.number,
            columns=view.columns,
            values=tuple(self.values[list(view.columns)].tolist()),
            lof=float(view.lof),
            parzen=float(Parzen(population.k).fit(view.nearby).outlier_scores_[0]),
            sparsity=_cube_sparsity(points, point),
            extreme=tuple(((point >= high).astype(int) - (point <= low)).tolist()),
            copies=view.copies if isolated else None,
            deviations=None if isolated else float(point[0]),
            others=tuple(others),
            odd_elsewhere=bool(remaining > population.detector.threshold_),
        )


def _cube_sparsity(points: Floats, point: Floats) -> float:
    edges, shares = range_edges(points, _RANGES)
    cube = range_codes(point[None], edges)
    count = (range_codes(points, edges) == cube).all(axis=0).sum(keepdims=True)
    share = np.take_along_axis(shares, cube, axis=1).prod(axis=0)
    return float(sparsity_coefficient(count, share, len(points))[0])


def explain_all(suspects: list[Suspect]) -> list[Explanation]:
    """Explain rows with as few subspaces as a greedy cover finds.

    A row may give up its own subspace for another row's that overlaps it and is as small.
    """
    own = thread_map(Suspect.smallest_view, suspects)
    popular = [columns for columns, _ in Counter(v.columns for v in own if v).most_common()]

    def choices(i: int) -> dict[Columns, _View]:
        if (view := own[i]) is None:
            return {}
        mine = set(view.columns)
        alike = [
            each for each in popular if len(each) == len(mine) and set() < mine & set(each) < mine
        ]
        return {v.columns: v for v in [view, *suspects[i].views(alike[:_MOST_ALTERNATIVES], view)]}

    waiting = {i: views for i, views in enumerate(thread_map(choices, range(len(own)))) if views}
    while waiting:
        votes = Counter(columns for views in waiting.values() for columns in views)
        chosen = votes.most_common(1)[0][0]
        for i in [i for i, views in waiting.items() if chosen in views]:
            own[i] = waiting.pop(i)[chosen]
    return thread_map(lambda i: suspects[i].explanation(own[i]), range(len(own)))
