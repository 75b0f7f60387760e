"""A naive Bayes model of a reading's class, given the last one and the neighbours' classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from motewatch.core.arrays import Array, Floats
from motewatch.core.errors import InputError
from motewatch.core.kernel import kernel
from motewatch.streams.base import Indices, StreamModel, record

WARMUP = 100
COUNT, MEAN, VARIANCE, LOW, STEP = range(5)  # Rows of the table of each column's range.


@kernel
def _posterior(pairs: Floats, priors: Floats, context: Array, odds: Floats) -> None:
    """Fill ``odds`` in proportion to each class's probability. A context of -1 is left out."""
    classes = len(priors)
    for own in range(classes):
        odds[own] = priors[own] + 1
    for factor in range(len(context)):
        if context[factor] >= 0:
            for own in range(classes):
                odds[own] *= (pairs[factor, context[factor], own] + 1) / (
                    pairs[factor, classes, own] + classes
                )


@kernel
def _follow_range(ranges: Floats, column: int, value: float, memory: int) -> None:
    """Track a column's mean and variance, drawing wild values in to six deviations."""
    count = ranges[COUNT, column] = min(ranges[COUNT, column] + 1, memory)
    gap, variance = value - ranges[MEAN, column], ranges[VARIANCE, column]
    if count > 4 and 0 < 36 * variance < gap * gap:
        gap = 6 * np.sqrt(variance) * np.sign(gap)
    share = 1 / count
    ranges[MEAN, column] += share * gap
    ranges[VARIANCE, column] = (1 - share) * (variance + share * gap * gap)


@kernel
def _recut(ranges: Floats, pairs: Floats, priors: Floats, state: Array) -> None:
    """Cut a column into classes anew if it has left them, and forget what was counted by them."""
    classes = len(priors)
    for column in range(ranges.shape[1]):
        mean, old = ranges[MEAN, column], ranges[STEP, column]
        step = max(6 * np.sqrt(ranges[VARIANCE, column]), 1e-9 * abs(mean), 1e-90) / classes
        low = mean - step * classes / 2
        fits = old / 2 < step < 2 * old and abs(low - ranges[LOW, column]) < old * classes / 2
        if ranges[COUNT, column] < 2 or fits:
            continue
        ranges[LOW, column], ranges[STEP, column] = low, step
        if column:
            pairs[column].fill(0.0)
        else:
            pairs.fill(0.0)
            priors.fill(0.0)
            state[0]["counted"], state[0]["previous"] = 0, -1


@kernel
def _run(
    rows: Floats,
    scores: Floats,
    likeliest: Floats,
    learn: bool,
    settings: Array,
    pairs: Floats,
    priors: Floats,
    ranges: Floats,
    state: Array,
) -> None:
    now, given, classes = state[0], settings[0], len(priors)
    context, odds = np.empty(rows.shape[1], np.int64), np.empty(classes)
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            place = (rows[row, column] - ranges[LOW, column]) / ranges[STEP, column]
            context[column] = -1 if np.isnan(place) else int(min(max(place, 0.0), classes - 1.0))
        own, context[0] = int(context[0]), now["previous"]
        scores[row], best = np.nan, own
        if now["counted"] >= WARMUP:
            _posterior(pairs, priors, context, odds)
            best, nearby = 0, 0.0
            for other in range(classes):
                best = other if odds[other] > odds[best] else best
                nearby = max(nearby, odds[other] if abs(other - own) <= given["slack"] else 0.0)
            place = (rows[row, 0] - ranges[LOW, 0]) / ranges[STEP, 0]
            if best != own and abs(place - classes / 2) > classes / 2 + given["slack"] + 1:
                nearby = 1.0  # The odds of a class that has never been counted.
                for factor in range(len(context)):
                    nearby /= classes if context[factor] >= 0 else 1
            scores[row] = odds[best] / nearby if own >= 0 else np.nan
            if len(likeliest):
                likeliest[row] = ranges[LOW, 0] + (best + 0.5) * ranges[STEP, 0]
        if not learn or np.isnan(rows[row, 0]):
            continue
        if own >= 0:
            priors[own] += 1
            for factor in range(len(context)):
                if context[factor] >= 0:
                    pairs[factor, context[factor], own] += 1
                    pairs[factor, classes, own] += 1
            now["counted"] += 1
            # A lone outlier is no context for the next reading; a second in a row is.
            now["mended"] = scores[row] > given["threshold"] and not now["mended"]
            now["previous"] = best if now["mended"] else own
            if now["counted"] % given["window"] == 0:
                pairs *= 0.5
                priors *= 0.5
        now["seen"] += 1
        if given["follow"]:
            for column in range(rows.shape[1]):
                if not np.isnan(rows[row, column]):
                    _follow_range(ranges, column, rows[row, column], given["window"])
            if now["seen"] % WARMUP == 0:
                _recut(ranges, pairs, priors, state)


@dataclass(eq=False, kw_only=True)
class ContextBayes(StreamModel):
    """Flag a reading whose class is far less probable than the likeliest one, in its context.

    A reading is the node's value followed by those of its ``neighbors``, any of which may be
    NaN. The score is the odds of the likeliest class against the reading's own, so the default
    threshold is a ratio of 0.05. Counts are halved every ``window`` readings.

    From Elnahrawy and Nath (2004).

    Parameters
    ----------
    low, high
        The range that is cut into ``classes``; values beyond it join the outer classes, but one
        far beyond it, unless that class is the likeliest, is scored as a class never seen.
        Without them, each column is cut over three deviations to each side of its mean, and is
        cut and counted anew if it leaves that range.
    slack
        The reading is credited with the best class this near its own, so that merely crossing a
        boundary is no outlier. 0 turns this off.

    Examples
    --------
    >>> level = np.sin(np.arange(3000) / 50)
    >>> model = ContextBayes(neighbors=2)
    >>> _ = model.update(np.column_stack([level, level, level]))
    >>> (model.score([[-0.3, -0.3, -0.3], [1.0, -0.3, -0.3]]) > model.threshold).tolist()
    [False, True]
    """

    threshold: float = 20.0
    neighbors: int = 0
    classes: int = 8
    window: int = 5000
    low: float | None = None
    high: float | None = None
    slack: int = 1

    @property
    def width(self) -> int:
        return 1 + self.neighbors

    def predict(self, readings: ArrayLike) -> Floats:
        """The middle of each reading's likeliest class, as if it came next. This fills gaps."""
        rows = self._rows(readings)
        likeliest = np.full(len(rows), np.nan)
        _run(rows, np.empty(len(rows)), likeliest, False, self._settings, *self._state.values())
        return likeliest

    def _check(self) -> None:
        self._require("neighbors", 0, 16)
        self._require("classes", 2, 256)
        self._require("window", WARMUP, 1e12)
        self._require("slack", 0, self.classes - 1)
        self._require("low", -1e100)
        self._require("high", -1e100)
        low, high = self.low, self.high
        if (low is None) != (high is None) or (
            low is not None and high is not None and low >= high
        ):
            raise InputError(
                "ContextBayes: give both low and high, with low below high, or neither"
            )

    def _allocate(self) -> dict[str, Array]:
        ranges = np.zeros((5, self.width))
        ranges[STEP] = np.nan
        if self.low is not None and self.high is not None:
            ranges[LOW], ranges[STEP] = self.low, (self.high - self.low) / self.classes
        self._nothing = np.empty(0)
        self._settings = record(
            threshold=self.threshold,
            window=self.window,
            slack=self.slack,
            follow=int(self.low is None),
        )
        return {
            # By factor, context class (then one row of totals) and own class.
            "pairs": np.zeros((self.width, self.classes + 1, self.classes)),
            "priors": np.zeros(self.classes),
            "ranges": ranges,
            "counters": record(seen=0, counted=0, previous=-1, mended=0),
        }

    def _indices(self) -> Indices:
        return [(self._state["counters"]["previous"], -1, self.classes - 1)]

    def _run(self, rows: Floats, scores: Floats, learn: bool) -> None:
        _run(rows, scores, self._nothing, learn, self._settings, *self._state.values())
