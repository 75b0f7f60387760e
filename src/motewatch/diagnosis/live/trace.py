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
        values, sigmas = np.full((2, len(names), len(seconds)), np.nan)
        scale = np.full(len(names), np.nan)
        for place, row in enumerate(self.sensors[name] for name in names):
            if row < len(habits.centre) and (count := self.history.counts[row]):
                times = columns["ticks"][row, :count] / self.per_second
                at = np.minimum(times.searchsorted(seconds), count - 1)
                sigmas[place], scale[place] = (
                    columns["sigmas"][row, at],
                    self.model.scales.wide_miss[row],
                )
                with np.errstate(over="ignore"):
                    values[place] = (
                        columns["value"][row, at] - habits.centre[row]
                    ) / habits.spread[row]
        return Excerpt(values, sigmas, scale)
