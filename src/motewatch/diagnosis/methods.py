"""A published detector in place of the classifier, for ``scan --method``."""

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.core.errors import InputError
from motewatch.diagnosis.classifier import CLASSES, Chances
from motewatch.diagnosis.findings import REACH
from motewatch.diagnosis.levels import Levels
from motewatch.diagnosis.model import Comparison
from motewatch.diagnosis.verdicts import Mark, Verdicts, overrule
from motewatch.readings.grid import Timeline


def check_method(method: str | None) -> None:
    """Refuse a name that is no published detector's."""
    if method is not None:
        from motewatch.network.methods import METHODS

        if method not in METHODS:
            raise InputError(f"there is no method {method!r}; choose from {', '.join(METHODS)}")


def published_chances(
    method: str, levels: Levels, comparison: Comparison, timeline: Timeline, places: Floats | None
) -> tuple[Chances, Verdicts]:
    """The method decides what is wrong; expected values still come from the peers.

    Its scores have no common scale, so they are ranked: below one half if it passes a reading,
    and from 0.8 up if it flags it. These methods name no kinds, so a short stretch is called a
    spike and a long one an offset or a drift.
    """
    from motewatch.network.methods import run_method

    series, context = levels.series, comparison.context
    at = series.each(np.arange(len(series.sensors))), timeline.cells
    expected = context.expected.local[at]
    misses = np.nan_to_num(comparison.entries.scaled - expected) * context.habits.spread[at[0]]
    # Of the readings that share a step, the method is shown the oddest and judges only that.
    order = np.argsort(np.abs(misses), kind="stable")
    values = np.full(context.grid.shape, np.nan)
    values[at[0][order], at[1][order]] = levels.values[order]
    complete = places is not None and np.isfinite(places).all()
    scores, flags = run_method(method, values, places if complete else None)
    raw, flagged = scores[at], flags[at]
    shown = values[at] == levels.values
    checked = ~np.isnan(raw) & (shown | ~flagged)
    flagged &= checked
    share = np.searchsorted(np.sort(raw[checked]), raw) / max(checked.sum(), 1)
    score = np.where(flagged, 0.8 + 0.2 * share, np.where(checked, share / 2, np.nan))
    marks = np.where(flagged, Mark.WRONG, np.where(checked, Mark.NONE, Mark.UNCHECKED))
    crowded = np.convolve(flagged, np.ones(REACH + 1))[REACH // 2 : -REACH // 2] > REACH / 3
    kinds = np.where(flagged, np.where(crowded, CLASSES.index("astray"), CLASSES.index("spike")), 0)
    classes = np.eye(len(CLASSES), dtype=np.float32)[kinds]
    verdicts = Verdicts(
        marks.astype(np.int8), score.astype(np.float32), classes, misses.astype(np.float32), []
    )
    overrule(verdicts, np.flatnonzero(levels.impossible), Mark.IMPOSSIBLE)
    return Chances(expected, classes), verdicts
