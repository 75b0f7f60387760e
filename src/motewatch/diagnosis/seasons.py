"""Follow relations that change slowly with the seasons."""

import numpy as np

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.robust import row_picks
from motewatch.readings.series import DAY

# The shortest time over which a relation may change and still be natural.
SEASON = 14 * DAY
MOST_SEASONS = 32
# In usual misses. A drift is followed no further than this, and so it is still found.
FURTHEST = 1.5


def seasonal_shift(
    grid: Floats, local: Floats, departed: Bools, scale: Floats, seconds: Floats, cells: Ints
) -> Floats | None:
    """What to add to the expected values: a level and a gain that glide from season to season.

    None for a record of less than four seasons.
    """
    steps = len(seconds)
    covered = steps * np.median(np.diff(seconds[:4096])) if steps > 1 else 0
    knots = int(min(covered / SEASON, steps / 150, MOST_SEASONS))
    if knots < 4:
        return None
    place = np.linspace(0, knots - 1, steps, dtype=np.float32)
    hats = np.maximum(1 - np.abs(place - np.arange(knots, dtype=np.float32)[:, None]), 0)
    values, expected, out = (row_picks(a, cells) for a in (grid, local, departed))
    usable = (values == values) & ~out
    misses, expected = np.where(usable, values - expected, 0), np.where(usable, expected, 0)
    below, beyond = np.divmod(np.minimum(place[cells], knots - 1.001), 1)
    bins = below.astype(np.int64) + knots * np.arange(len(grid))[:, None]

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
    shift: Floats = gain.astype(np.float32) @ hats
    shift *= local
    shift += (miss - gain * mean).astype(np.float32) @ hats
    limit = FURTHEST * scale[:, None]
    return np.clip(shift, -limit, limit, out=shift)
