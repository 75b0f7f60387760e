"""Follow relations that change slowly with the seasons."""

from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.core.robust import row_picks
from motewatch.readings.series import DAY

# The shortest time over which a relation may change and still be natural.
SEASON = 14 * DAY
MOST_SEASONS = 32
# In usual misses. A drift is followed no further than this, and so it is still found.
FURTHEST = 1.5


class Seasons(NamedTuple):
    """At the times of the ``knots``, each sensor reads ``level + gain * expected`` more."""

    knots: Floats
    level: Floats
    gain: Floats


def learn_seasons(
    grid: Floats, local: Floats, departed: Bools, seconds: Floats, cells: Ints, covered: float
) -> Seasons | None:
    """None if the seconds ``covered`` by the record are less than four seasons."""
    steps = len(seconds)
    knots = int(min(covered / SEASON, steps / 150, MOST_SEASONS))
    if knots < 4:
        return None
    times = np.interp(np.linspace(0, steps - 1, knots), np.arange(steps), seconds)
    values, expected, out = (row_picks(a, cells) for a in (grid, local, departed))
    usable = (values == values) & ~out
    misses, expected = np.where(usable, values - expected, 0), np.where(usable, expected, 0)
    below, beyond = _between(times, seconds[cells])
    bins = below + knots * np.arange(len(grid))[:, None]

    def near_knots(terms: Floats) -> Floats:
        size = len(grid) * knots
        sums = np.zeros(size)
        sums += np.bincount(bins.ravel(), (terms * (1 - beyond)).ravel(), size)
        sums += np.bincount(bins.ravel() + 1, (terms * beyond).ravel(), size)
        return sums.reshape(-1, knots)

    count = near_knots(usable.astype(np.float32)) + 3
    mean, miss = near_knots(expected) / count, near_knots(misses) / count
    variance = near_knots(expected**2) / count - mean**2
    gain = (near_knots(expected * misses) / count - mean * miss) / (variance + 0.2)
    return Seasons(times, (miss - gain * mean).astype(np.float32), gain.astype(np.float32))


def follow_seasons(seasons: Seasons, seconds: Floats, scale: Floats, local: Floats) -> None:
    """Add to the expected values a level and a gain that glide from season to season."""
    below, beyond = _between(seasons.knots, seconds)
    edges = np.searchsorted(below, np.arange(len(seasons.knots)))
    _glide(seasons.level, seasons.gain, edges, beyond.astype(np.float32), FURTHEST * scale, local)


def _between(knots: Floats, seconds: Floats) -> tuple[Ints, Floats]:
    """The knot before each time, and how much of the way to the next one it has gone."""
    place = np.minimum(np.interp(seconds, knots, np.arange(len(knots))), len(knots) - 1.001)
    below = place.astype(np.int64)
    return below, place - below


@kernel
def _glide(
    levels: Floats, gains: Floats, edges: Ints, beyond: Floats, limits: Floats, local: Floats
) -> None:
    for sensor in range(len(local)):
        limit = limits[sensor]
        for knot in range(len(edges) - 1):
            level, gain = levels[sensor, knot], gains[sensor, knot]
            rise, growth = levels[sensor, knot + 1] - level, gains[sensor, knot + 1] - gain
            own, parts = local[sensor, edges[knot] : edges[knot + 1]], beyond[edges[knot] :]
            for t in range(len(own)):
                shift = level + parts[t] * rise + (gain + parts[t] * growth) * own[t]
                own[t] += max(min(shift, limit), -limit)
