"""Turn scores into a threshold, without assuming that any share of rows is outlying."""

import numpy as np

from motewatch.core.arrays import Floats


def tail_threshold(scores: Floats) -> float:
    """The score that the ordinary rows' own tail would almost never reach."""
    finite = scores[np.isfinite(scores)]
    if not len(finite):
        return float(np.finfo(np.float64).max)
    middle, high = np.quantile(finite, [0.5, 0.9])
    return float(high + 6 * (high - middle))


def ratio_threshold(scores: Floats) -> float:
    """For ratios near 1 among inliers."""
    return max(tail_threshold(scores), 2.0)
