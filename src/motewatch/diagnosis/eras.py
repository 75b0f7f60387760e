"""The long stretches in which a sensor stands apart from the network.

Leaving them out lets the consistent part of a record define normal, even if it is the shorter.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from motewatch.core.arrays import Bools, Floats
from motewatch.core.robust import row_medians, row_picks, row_quantiles, thinned, typical
from motewatch.core.threads import by_rows
from motewatch.readings.grid import Timeline, resample
from motewatch.readings.series import Series

ERAS = 24
SAMPLED = 24


def eras_apart(series: Series, levels: Floats, timeline: Timeline) -> Bools:
    """[sensors, ERAS]: where a sensor that was once in line with the network has left it."""
    sensors, steps = len(series.sensors), len(timeline.seconds)
    if sensors < 4 or steps < 4 * ERAS:
        return np.zeros((sensors, ERAS), np.bool_)
    picks = thinned(steps, min(steps // ERAS, SAMPLED) * ERAS)
    shifted = levels - typical(levels[series.sample[:, ::8]])
    grid = resample(series, shifted, Timeline(timeline.step, timeline.seconds[picks], picks))
    gaps = grid - row_medians(grid.T)
    offset, alike, scatter = _by_era(gaps)
    apart = _far_off(offset, alike, scatter)
    if sensors >= 6:
        # Without each site's own bias, a minority that shifts hardly moves the median.
        gaps = grid - row_medians(grid.T - row_medians(gaps))
        low, high = row_quantiles(grid, 0.16, 0.84)
        slipped = _slipped(*_by_era(gaps), np.abs(offset), typical(high - low) / 2)
        apart |= slipped & ~(apart & ~slipped).any(axis=1, keepdims=True)
    return apart


def era_ends(seconds: Floats) -> Floats:
    """The time at which each era of these steps is over."""
    return np.append(seconds, np.inf)[-(-np.arange(1, ERAS + 1) * len(seconds) // ERAS)]


def _by_era(gaps: Floats) -> tuple[Floats, Bools, float]:
    """Each era's offset, whether the sensor scatters as others do then, and the usual scatter."""
    lower, offset, upper = row_quantiles(gaps.reshape(len(gaps), ERAS, -1), 0.2, 0.5, 0.8)
    scatter = typical(upper - lower)
    return offset, upper - lower <= 2.5 * scatter, scatter


def _far_off(offset: Floats, alike: Bools, scatter: float) -> Bools:
    """Much further from the network than sites differ, by a sensor that was in line for a time."""
    limit = 3 * (typical(np.abs(offset)) + scatter / 2)
    in_line = alike & (np.abs(offset) <= limit)
    usual = row_medians(np.where(in_line, offset, np.nan))
    settled = _lasting(in_line, 3).any(axis=1, keepdims=True)
    far: Bools = settled & (np.abs(offset - usual[:, None]) > 1.2 * limit)
    return far


def _slipped(offset: Floats, alike: Bools, scatter: float, distance: Floats, swing: float) -> Bools:
    """In a network that keeps close order, long away from the sensor's normal offset.

    That is one that it holds for long, early in the record, and at no great ``distance`` from
    the network.
    """
    wander = typical(np.abs(offset - row_medians(offset)[:, None])) + scatter / 5
    company = by_rows(
        lambda own: (np.abs(own[:, :, None] - own[:, None, :]) <= 1.5 * wander).sum(axis=2),
        offset,
        cost=ERAS**2,
    )
    merit = (
        company / 8 - np.arange(ERAS) / 12 - distance / (2 * typical(distance) + scatter + 1e-30)
    )
    best = np.where(company >= ERAS / 5, merit, -np.inf).argmax(axis=1)
    usual = row_picks(offset, best[:, None])
    steady = (alike.sum(axis=1) >= 0.85 * ERAS) & (company.max(axis=1) >= ERAS / 3)
    close_order = wander < 0.1 * swing
    return _lasting(close_order & steady[:, None] & (np.abs(offset - usual) > 5 * wander), 4)


def _lasting(marked: Bools, eras: int) -> Bools:
    """Keep only the runs of at least this many eras."""
    begins = sliding_window_view(marked, eras, axis=1).all(axis=2)
    padded = np.pad(begins, ((0, 0), (eras - 1, eras - 1)))
    return np.asarray(sliding_window_view(padded, eras, axis=1).any(axis=2))
