"""Turn scores into a threshold, without assuming that any share of rows is outlying."""

import numpy as np

from motewatch.core.arrays import Floats

LEAST_ODD_RATIO = 2.0


def tail_threshold(scores: Floats) -> float:
    """The score that the ordinary rows' own tail would almost never reach.

    It lies six times as far beyond the 90th percentile as that lies beyond the median. If over
    a tenth of the rows are gross outliers, the same is done from the 75th, with a longer stride.
    Infinite scores take no part, and are always beyond it.
    """
    finite = scores[np.isfinite(scores)]
    if not len(finite):
        return float(np.finfo(np.float64).max)
    middle, upper, high = np.quantile(finite, [0.5, 0.75, 0.9], method="lower").tolist()
    rounding = 1e-9 * abs(high)
    step = high - middle
    if step <= rounding:
        # Most scores tie. If many others lie above, the values are coarse: take their first step.
        above = finite[finite > high + rounding]
        step = above.min() - high if len(above) > max(3, len(finite) / 100) else rounding
    threshold = high + 6 * step
    if len(finite) >= 20 and upper - middle > rounding:
        threshold = min(threshold, upper + 40 * (upper - middle))
    return float(threshold)


def ratio_threshold(scores: Floats) -> float:
    """For scores that are near 1 among inliers: the tail's threshold, but at least 2."""
    return max(tail_threshold(scores), LEAST_ODD_RATIO)


def distance_threshold(distances: Floats, columns: int) -> float:
    """For distances to neighbours. In few columns their tail is long, so it is first drawn in."""
    mostly_copies = 2 * np.count_nonzero(distances) <= len(distances)
    power = 1.0 if mostly_copies else min(1.0, (columns + 2) / 6)
    return float(tail_threshold(distances**power) ** (1 / power))
