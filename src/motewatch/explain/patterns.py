"""Small, tight groups of rows that hide one another from per-row scores."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.utils import check_array

from motewatch.core.arrays import Floats, Ints
from motewatch.detectors.base import check_count, check_number
from motewatch.neighbors import kneighbors

_LEAST_ROWS = 3


@dataclass(frozen=True, slots=True)
class Pattern:
    """A group of rows set apart from all others.

    Attributes
    ----------
    rows : their positions.
    gap : the distance to the nearest other row.
    deviation : that gap over the mean distance between a member and its nearest.
    isolation : that gap over the usual distance between neighbours in the table.
    """

    rows: tuple[int, ...]
    gap: float
    deviation: float
    isolation: float

    @property
    def score(self) -> float:
        """Size times the logarithm of deviation."""
        return len(self.rows) * float(np.log(self.deviation))


def find_patterns(
    X: ArrayLike, largest: int = 20, *, jump: float = 3.0, device: str = "cpu"
) -> list[Pattern]:
    """Find groups by adaptive dual neighbours (after Nguyen, Mark and Omiecinski 2008).

    Each row keeps its neighbours up to the first place where the distance grows ``jump`` times.
    Rows that keep each other are linked, and a linked group of 3 to ``largest`` rows is a pattern
    if its gap is ``jump`` times both its own spacing and the table's, which rules out chance
    clumps. Patterns are ranked by `Pattern.score`.

    Examples
    --------
    >>> rows = np.r_[np.arange(50.0), 200, 200.1, 200.2][:, None]
    >>> find_patterns(rows)[0].rows
    (50, 51, 52)
    """
    rows = check_array(X, dtype=np.float64)
    k = min(check_count("largest", largest, _LEAST_ROWS), (len(rows) - 1) // 2)
    check_number("jump", jump, above=1)
    return patterns_among(*kneighbors(rows, k, device=device), jump) if k else []


def patterns_among(distances: Floats, neighbors: Ints, jump: float = 3.0) -> list[Pattern]:
    """`find_patterns`, given each row's nearest others."""
    count, k = distances.shape
    if k < _LEAST_ROWS:
        return []
    spacings = distances[:, _LEAST_ROWS - 1]
    usual = np.median(spacings[spacings > 0]) if spacings.any() else np.inf
    # Steps smaller than the table's spacing are no boundary; this also lets copies form a group.
    jumps = distances[:, 2:] > np.maximum(jump * distances[:, 1:-1], usual)
    kept = np.where(jumps.any(axis=1), jumps.argmax(axis=1) + 2, 0)
    source, place = np.nonzero(np.arange(k) < kept[:, None])
    keeps = coo_array((np.ones(len(source)), (source, neighbors[source, place])), (count, count))
    groups = connected_components(keeps.multiply(keeps.T), directed=False)[1]
    sizes = np.bincount(groups)
    order = np.argsort(groups, kind="stable")
    starts = np.cumsum(sizes) - sizes
    patterns = []
    for group in np.flatnonzero((sizes >= _LEAST_ROWS) & (sizes <= k)):
        members = order[starts[group] : starts[group] + sizes[group]]
        gap = distances[members][groups[neighbors[members]] != group].min()
        deviation = gap / max(distances[members, 0].mean(), usual / 100)
        if min(deviation, gap / usual) >= jump:
            found = float(gap), float(deviation), float(gap / usual)
            patterns.append(Pattern(tuple(members.tolist()), *found))
    return sorted(patterns, key=lambda each: -each.score)
