"""The exact detectors that `d3` and `mgdd` approximate, run with every reading at hand."""

import numpy as np

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.streams.mixture import INCLUSIVE


@kernel
def _too_few(points: Floats, times: Ints, needed: Floats, radius: float, window: int) -> Bools:
    """Which points, sorted by first dimension, have under ``needed`` neighbours in their past."""
    lonely = np.zeros(len(points), np.bool_)
    for own in range(len(points)):
        found = 0
        for direction in (-1, 1):
            other = own + direction
            while found < needed[own] and 0 <= other < len(points):
                if abs(points[other, 0] - points[own, 0]) > radius:
                    break
                near = 0 < times[own] - times[other] <= window
                for j in range(1, points.shape[1]):
                    near &= abs(points[other, j] - points[own, j]) <= radius
                found += near
                other += direction
        lonely[own] = found < needed[own]
    return lonely


def distance_outliers(values: Floats, radius: float, min_count: float, window: int) -> Bools:
    """Flag readings with under ``min_count`` others within ``radius`` in the ``window`` before.

    ``values`` [sensors, steps, dims] are pooled. Distance is Chebyshev's, and ``min_count`` is
    scaled down during the first window.
    """
    flags = np.zeros(values.shape[:2], bool)
    for start in range(0, values.shape[1], window):
        first = max(start - window, 0)
        sensors, steps = np.nonzero(~np.isnan(values[:, first : start + window]).any(axis=2))
        order = np.argsort(values[sensors, first + steps, 0])
        sensors, steps = sensors[order], first + steps[order]
        needed = np.where(steps >= start, min_count * np.minimum(steps / window, 1), 0.0)
        lonely = _too_few(values[sensors, steps], steps, needed, radius * INCLUSIVE, window)
        flags[sensors[lonely], steps[lonely]] = True
    return flags


@kernel
def _slide(ranks: Ints, lows: Ints, highs: Ints, steps: Ints, window: int) -> Ints:
    """For readings in time order, count the window's ranks in each ``lows:highs``."""
    tree, counts = np.zeros(len(ranks) + 1, np.int64), np.zeros(len(ranks), np.int64)
    added = dropped = 0
    for own in range(len(ranks)):
        while steps[added] < steps[own] or steps[dropped] < steps[own] - window:
            if steps[added] < steps[own]:
                place, change, added = ranks[added] + 1, 1, added + 1
            else:
                place, change, dropped = ranks[dropped] + 1, -1, dropped + 1
            while place < len(tree):  # A Fenwick tree.
                tree[place] += change
                place += place & -place
        for place, sign in ((highs[own], 1), (lows[own], -1)):
            while place > 0:
                counts[own] += sign * tree[place]
                place &= place - 1
    return counts


def mdef_outliers(
    values: Floats, radius: float, reach: int, deviations: float, least_spread: float, window: int
) -> Bools:
    """Flag the MDEF outliers of pooled ``values`` [sensors, steps], each in the window before."""
    steps, sensors = np.nonzero(~np.isnan(values.T))
    readings = values[sensors, steps]

    def count(keys: Floats, lows: Floats, highs: Floats) -> Floats:
        known = np.unique(keys)
        bounds = np.searchsorted(known, lows), np.searchsorted(known, highs, "right")
        return _slide(np.searchsorted(known, keys), *bounds, steps, window).astype(float)

    own = count(readings, readings - radius * INCLUSIVE, readings + radius * INCLUSIVE)
    cells = np.floor(readings / (2 * radius) + (INCLUSIVE - 1))
    first = np.ceil(readings / (2 * radius) - (reach + 1) / 2)
    total, squares, cubes = np.zeros((3, len(readings)))
    for offset in range(reach):
        held = count(cells, first + offset, first + offset)
        total, squares, cubes = total + held, squares + held**2, cubes + held**3
    usual = squares / np.maximum(total, 1)
    spread = np.sqrt(np.maximum(cubes / np.maximum(total, 1) - usual**2, 0))
    odd = (total == 0) | (usual - own > deviations * np.maximum(spread, least_spread * usual))
    flags = np.zeros(values.shape, bool)
    flags[sensors[odd], steps[odd]] = True
    return flags
