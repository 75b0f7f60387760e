"""How well what the sink learnt matches the truth."""

import numpy as np

from motewatch.core.arrays import Bools, Floats

CURVE_POINTS = 200


def precision_recall(flags: Bools, truth: Bools) -> tuple[float | None, float | None]:
    """The share of flags that are true, and of true outliers flagged; None for a share of none."""
    hits, flagged, wanted = (int(np.count_nonzero(one)) for one in (flags & truth, flags, truth))
    return hits / flagged if flagged else None, hits / wanted if wanted else None


def roc(scores: Floats, truth: Bools) -> tuple[float, Floats] | None:
    """The area under the ROC curve, and rows of (false, true positive rate) along it.

    A reading with no score ranks lowest. None unless there are readings of both classes.
    """
    ranked = np.where(np.isnan(scores), -np.inf, scores)
    good, wrong = np.sort(ranked[~truth]), np.sort(ranked[truth])
    if not len(good) or not len(wrong):
        return None
    below = np.searchsorted(good, wrong, "left") + np.searchsorted(good, wrong, "right")
    shares = np.linspace(0, 1, CURVE_POINTS // 2)
    cuts = np.unique([one[np.rint(shares * (len(one) - 1)).astype(int)] for one in (good, wrong)])
    rates = [
        np.column_stack([1 - np.searchsorted(one, cuts, side) / len(one) for one in (good, wrong)])
        for side in ("left", "right")
    ]
    return float(below.mean() / (2 * len(good))), np.unique(np.vstack(rates), axis=0)
