"""Choose the subspaces worth a neighbour search.

A row whose values are each ordinary can only be odd where columns depend on one another. Counting
rows on a coarse grid measures dependence of any shape, at a tiny fraction of the cost of LOF.
"""

from itertools import chain, combinations
from math import comb

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.threads import thread_map
from motewatch.detectors.cubes import all_subspaces, cube_counts, range_codes, range_edges

Columns = tuple[int, ...]

_SAMPLE_ROWS = 4096
_MOST_SUBSPACES = 500_000  # Of each size: every pair of 1,000 columns, every triple of 145.
_WIDEST_LINEAR_FIT = 2000
_BATCH = 1024
_SIGNIFICANT = 5  # Standard deviations above the dependence that chance gives.


def dependent_subspaces(rows: Floats, size: int, smaller: list[Columns]) -> list[Columns]:
    """Subspaces whose columns depend on one another more than their subsets do, strongest first.

    ``rows`` has no gaps. Where there are too many subspaces to try, those that extend the
    ``smaller`` ones or that a linear fit suggests are tried, with a random share of the rest.
    """
    random = np.random.default_rng(0)
    if len(rows) > _SAMPLE_ROWS:
        rows = rows[random.choice(len(rows), _SAMPLE_ROWS, replace=False)]
    width = rows.shape[1]
    if size > width:
        return []
    if comb(width, size) <= _MOST_SUBSPACES:
        subspaces = all_subspaces(width, size)
    else:
        seeds = np.array(smaller[: _MOST_SUBSPACES // (2 * width)], np.int64).reshape(-1, size - 1)
        extended = np.c_[np.repeat(seeds, width, axis=0), np.tile(np.arange(width), len(seeds))]
        drawn = random.integers(width, size=(_MOST_SUBSPACES // 4, size))
        subspaces = np.sort(np.r_[extended, _linear_partners(rows, size), drawn], axis=1)
        subspaces = np.unique(subspaces[np.diff(subspaces).all(axis=1)], axis=0)
    gains = np.maximum(dependence_gains(rows, subspaces), linear_gains(rows, subspaces))
    best = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)]
    return [tuple(columns) for columns in subspaces[best[:10_000]].tolist()]


def dependence_gains(rows: Floats, subspaces: Ints) -> Floats:
    """The information, in nats, that each subspace has beyond its subsets and beyond chance.

    For a pair that is the mutual information. For more columns it is the least information that
    two of them share once the others are known, so one that adds nothing makes it zero.
    """
    count, size = len(rows), subspaces.shape[1]
    ranges = int(np.clip((count / 12) ** (1 / size), 2, 16))
    codes = range_codes(rows, range_edges(rows, ranges)[0])
    tally = np.arange(count + 1)
    terms = (tally * np.log(np.maximum(tally, 1)) / count).astype(np.float32)
    freedom = (ranges - 1) ** 2 * ranges ** (size - 2)
    chance = (freedom + _SIGNIFICANT * np.sqrt(2 * freedom)) / (2 * count)

    def gains(start: int) -> Floats:
        flat = cube_counts(codes, subspaces[start : start + _BATCH], ranges)
        # With the subspaces last, every sum below runs along contiguous memory.
        counts = np.ascontiguousarray(flat.T).reshape((ranges,) * size + (-1,))

        def order(*dropped: int) -> Floats:
            """The negative entropy of the other columns, plus a constant that cancels."""
            margin = counts.sum(axis=dropped, dtype=np.int32).reshape(-1, len(flat))
            total: Floats = terms.take(margin).sum(axis=0, dtype=np.float64)
            return total

        whole, without = order(), [order(axis) for axis in range(size)]
        shared = [
            whole + order(a, b) - without[a] - without[b] for a, b in combinations(range(size), 2)
        ]
        least: Floats = np.min(shared, axis=0)
        return least

    found: Floats = np.concatenate(thread_map(gains, range(0, len(subspaces), _BATCH))) - chance
    return found


def linear_gains(rows: Floats, subspaces: Ints) -> Floats:
    """`dependence_gains` as if the columns were Gaussian, from their least partial correlation.

    A grid is too coarse to tell a tight relation from the loose ones among correlated columns.
    """
    count, size = len(rows), subspaces.shape[1]
    if rows.shape[1] > _WIDEST_LINEAR_FIT:
        return np.zeros(len(subspaces))
    covariance = _covariance(rows, ridge=1e-4)
    a, b = np.triu_indices(size, 1)

    def gains(start: int) -> Floats:
        batch = subspaces[start : start + 16 * _BATCH]
        inverse = np.linalg.inv(covariance[batch[:, :, None], batch[:, None, :]])
        squares = inverse[:, a, b] ** 2 / (inverse[:, a, a] * inverse[:, b, b])
        information: Floats = -np.log1p(-squares.min(axis=1)) / 2
        return information

    found: Floats = np.concatenate(thread_map(gains, range(0, len(subspaces), 16 * _BATCH)))
    return found - _SIGNIFICANT**2 / (2 * count)


def _covariance(rows: Floats, ridge: float) -> Floats:
    tame = np.clip(rows, -10, 10)
    return np.atleast_2d(np.cov(tame, rowvar=False, bias=True)) + ridge * np.eye(rows.shape[1])


def precision_matrix(rows: Floats) -> Floats | None:
    """The inverse covariance of scaled rows, ridged so that it exists; None if too wide."""
    if rows.shape[1] > _WIDEST_LINEAR_FIT:
        return None
    return np.linalg.inv(_covariance(rows, ridge=1e-4 + (rows.shape[1] / len(rows)) ** 2))


def _linear_partners(rows: Floats, size: int) -> Ints:
    """Each column with those most correlated with it, and those that weigh most in its forecast."""
    centred = (rows - rows.mean(axis=0)).astype(np.float32)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
    weights = (unit[:, at : at + _BATCH].T @ unit for at in range(0, rows.shape[1], _BATCH))
    precision = precision_matrix(rows)
    blocks = chain(weights, [] if precision is None else [precision])
    return np.concatenate([np.argpartition(-abs(b), size - 1)[:, :size].copy() for b in blocks])


def suspected_subspaces(row: Floats, precision: Floats | None, most: int) -> list[Columns]:
    """Where one scaled row looks odd: its farthest values, and those least like their forecast."""
    surprises = row if precision is None else precision @ row / np.sqrt(np.diag(precision))
    orders = [np.argsort(-abs(gaps), kind="stable")[:most].tolist() for gaps in (row, surprises)]
    prefixes = (order[:size] for size in range(1, most + 1) for order in orders)
    return list(dict.fromkeys(tuple(sorted(prefix)) for prefix in prefixes))
