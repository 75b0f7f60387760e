"""A live variable's recent course, for judging another variable's event."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.diagnosis.corroboration import Excerpt
from motewatch.diagnosis.live.history import History
from motewatch.diagnosis.model import Model


@dataclass(frozen=True)
class HistoryTrace:
    """A `Trace` of the readings that have been compared with the model; NaN for the others."""

    sensors: Mapping[str, int]
    seconds: Floats
    history: History
    model: Model
    per_second: float

    def read(self, names: list[str], seconds: Floats) -> Excerpt:
        """These sensors, at the readings closest to these times."""
        habits, columns = self.model.habits, self.history.columns
        rows = np.array([self.sensors[name] for name in names])
        known = (rows < len(habits.centre)) & (self.history.counts[rows] > 0)
        rows *= known
        at = rows[:, None], self.history.closest(rows, seconds * self.per_second)
        hidden = np.where(known, 0, np.nan)
        with np.errstate(over="ignore"):
            values = (columns["value"][at] - habits.centre[at[0]]) / habits.spread[at[0]]
        return Excerpt(
            values + hidden[:, None],
            columns["sigmas"][at] + hidden[:, None],
            self.model.scales.wide_miss[rows] + hidden,
        )
