"""Keeping a model fresh without learning a fault as normal."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Bools, Floats
from motewatch.core.robust import row_means
from motewatch.diagnosis.dropouts import patience
from motewatch.diagnosis.levels import to_levels
from motewatch.diagnosis.model import Model, learn
from motewatch.diagnosis.quantity import Quantity
from motewatch.readings.grid import lay_timeline
from motewatch.readings.series import Series

# Learning withstands this share of wrong readings in a sensor's history by itself.
TOLERATED = 0.2
SPARE = 128


class Learnt(NamedTuple):
    """``waits`` are the longest ordinary silences, and ``wrong`` each sensor's share of flags.

    ``spare`` [sensors, SPARE] holds misses from when each sensor was last healthy.
    """

    model: Model
    waits: Floats
    wrong: Floats
    spare: Floats


def relearn(
    series: Series,
    misses: Floats,
    flagged: Bools,
    quantity: Quantity,
    places: Floats | None,
    before: Learnt | None,
) -> Learnt:
    """Learn from the history. A long fault is replaced by what the sensor would have read.

    That is its expected value plus one of its own earlier misses, so that its usual scatter
    outlives any length of fault.
    """
    timeline = lay_timeline(series)
    levels = to_levels(series, timeline, quantity)
    wrong = np.add.reduceat(flagged, series.starts[:-1], dtype=np.int64) / series.counts
    spare = np.zeros((len(wrong), SPARE), np.float32)
    working, values = levels.series, levels.values
    lasting = np.zeros(len(wrong), np.bool_)
    if before is not None:
        known = len(before.spare)
        spare[:known], lasting[:known] = before.spare, wrong[:known] > TOLERATED
    if lasting.any():
        entries = np.flatnonzero(flagged & series.each(lasting))
        stand_ins = (
            values[entries] - misses[entries] + spare[series.owners(entries), entries % SPARE]
        )
        values, raw = values.copy(), working.values.copy()
        values[entries] = raw[entries] = stand_ins
        working = replace(working, values=raw)
    model, comparison = learn(working, values, timeline, places, quantity.on_change)

    recent = np.maximum(series.starts[1:, None] - np.arange(SPARE, 0, -1), series.starts[:-1, None])
    at = np.arange(len(wrong))[:, None], timeline.cells[recent]
    expected = comparison.context.expected
    usual = np.where(expected.departed[at], 0, comparison.context.grid[at] - expected.local[at])
    fresh = ~lasting & ((flagged[recent] | expected.departed[at]).mean(axis=1) <= TOLERATED)
    usual = np.nan_to_num(usual - row_means(usual)[:, None])
    spare[fresh] = (usual * model.habits.spread[:, None])[fresh]
    return Learnt(model, patience(series, quantity.on_change), wrong, spare)
