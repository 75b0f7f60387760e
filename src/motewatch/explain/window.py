"""Explain the outliers in a stream of wide rows."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_array

from motewatch.core.arrays import Floats
from motewatch.core.errors import InputError
from motewatch.detectors.base import check_count
from motewatch.explain.explainer import Explainer
from motewatch.explain.explanation import Explanation


class SlidingExplainer:
    """Screen each arriving row against an `Explainer` of the latest rows.

    Memory is bounded by the window, and scores do not depend on how rows are batched.

    Parameters
    ----------
    window : how many of the latest rows the explainer is fitted on.
    step : it is refitted after every ``step`` rows; a quarter of the window unless given.
    explainer : the settings to use.

    Attributes
    ----------
    fitted : the current explainer, with the window's top rows and subspaces; at first None.
    start : the position in the stream of its row 0.
    seen : how many rows have arrived.
    """

    def __init__(
        self, window: int = 2000, step: int | None = None, explainer: Explainer | None = None
    ) -> None:
        self.window = check_count("window", window, 12)
        self.step = window // 4 if step is None else check_count("step", step, 3)
        self.explainer = explainer or Explainer()
        self.fitted: Explainer | None = None
        self.start = self.seen = 0
        self._latest: Floats | None = None

    def update(self, X: ArrayLike) -> tuple[Floats, list[Explanation]]:
        """Score rows, then learn them. Scores are NaN until the first ``step`` rows have arrived.

        Returns the scores and an explanation of each outlier, numbered from the stream's start.
        """
        rows = check_array(X, dtype=np.float64, ensure_all_finite="allow-nan", ensure_min_samples=0)
        if self._latest is None:
            self._latest = np.empty((self.window, rows.shape[1]))
        if rows.shape[1] != self._latest.shape[1]:
            raise InputError(f"expected {self._latest.shape[1]} columns, not {rows.shape[1]}")
        scores, explanations = np.full(len(rows), np.nan), []
        done = 0
        while done < len(rows):
            batch = rows[done : done + self.step - self.seen % self.step]
            if self.fitted is not None:
                scores[done : done + len(batch)], found = self.fitted.screen(batch, top=len(batch))
                found.sort(key=lambda each: each.row)
                explanations += [replace(each, row=self.seen + each.row) for each in found]
            slots = np.arange(self.seen, self.seen + len(batch)) % self.window
            self._latest[slots[-self.window :]] = batch[-self.window :]
            self.seen, done = self.seen + len(batch), done + len(batch)
            if self.seen % self.step == 0:
                self.start = max(0, self.seen - self.window)
                in_order = np.arange(self.start, self.seen) % self.window
                self.fitted = clone(self.explainer).fit(self._latest[in_order])
        return scores, explanations
