"""The distributions of a node's own steps and of its differences from its neighbours.

Column 0 of each table is the step, and column j the difference from neighbour j.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from motewatch.core.arrays import Array, Floats
from motewatch.core.kernel import kernel
from motewatch.streams.base import Indices, StreamModel, record

FIRST_BLOCK = 100
COUNT, BLOCK, LOW, HIGH = range(4)


@kernel
def _beyond(limits: Floats, column: int, difference: float, floor: float) -> float:
    """The distance from the middle of the usual range, in halves of that range."""
    low, high = limits[LOW, column], limits[HIGH, column]
    if np.isnan(low):
        return np.nan
    return float(abs(difference - (low + high) / 2) / (max((high - low) / 2, floor) * (1 + 1e-6)))


@kernel
def _note(
    extremes: Floats, limits: Floats, column: int, difference: float, window: int, tail: float
) -> None:
    """Keep a block's most extreme differences, and read the tails off them when it ends."""
    depth = extremes.shape[2]
    for side in range(2):
        value = -difference if side else difference
        if value < extremes[column, side, depth - 1]:
            for place in range(depth):
                held = extremes[column, side, place]
                extremes[column, side, place], value = min(held, value), max(held, value)
    limits[COUNT, column] += 1
    if limits[COUNT, column] == limits[BLOCK, column]:
        rank = max(int(tail * limits[BLOCK, column]) - 1, 0)
        limits[LOW, column] = extremes[column, 0, rank]
        limits[HIGH, column] = -extremes[column, 1, rank]
        limits[COUNT, column], limits[BLOCK, column] = 0, min(2 * limits[BLOCK, column], window)
        for place in range(depth):
            extremes[column, 0, place] = extremes[column, 1, place] = np.inf


@kernel
def _run(
    rows: Floats,
    scores: Floats,
    channels: Floats,
    learn: bool,
    window: int,
    tail: float,
    extremes: Floats,
    limits: Floats,
    state: Array,
) -> None:
    now, ranked = state[0], np.empty(rows.shape[1])
    for row in range(len(rows)):
        value, scores[row] = rows[row, 0], np.nan
        if np.isnan(value):
            continue
        step = value - now["last"]
        floor = now["resolution"] if now["resolution"] < np.inf else max(1e-9 * abs(value), 1e-90)
        # The way back from a spike is no second outlier.
        temporal = _beyond(limits, 0, step, floor)
        if temporal > 1:
            temporal = min(temporal, _beyond(limits, 0, value - now["trusted"], floor))
        heard = 0
        for column in range(1, rows.shape[1]):
            score = _beyond(limits, column, value - rows[row, column], floor)
            if not np.isnan(score):
                for place in range(heard):
                    ranked[place], score = min(ranked[place], score), max(ranked[place], score)
                ranked[heard], heard = score, heard + 1
        spatial = ranked[(heard - 1) // 2] if heard else np.nan  # Over 1 if most are.
        scores[row] = spatial if spatial < temporal else temporal
        if len(channels):
            channels[row, 0], channels[row, 1] = temporal, spatial
        if not learn:
            continue
        for column in range(rows.shape[1]):
            difference = value - rows[row, column] if column else step
            if not np.isnan(difference):
                _note(extremes, limits, column, difference, window, tail)
        if abs(step) > 1e-9 * abs(value):
            now["resolution"] = min(now["resolution"], abs(step))
        now["last"] = value
        if not temporal > 1:
            now["trusted"] = value


@dataclass(eq=False, kw_only=True)
class Differences(StreamModel):
    """Flag a reading that both jumps unusually and parts from most of its neighbours.

    A reading is the node's value followed by those of its ``neighbors``, any of which may be
    NaN. Each channel's score passes 1 in the outer ``tail`` of each side of the last block of
    ``window`` differences; the first blocks are shorter. The score is the lesser channel, or the
    temporal one when no neighbour is heard, which then flags twice ``tail`` of clean readings.

    From Bettencourt et al. (2007).

    Examples
    --------
    >>> model = Differences(neighbors=2)
    >>> _ = model.update(np.random.default_rng(0).normal(20, 0.1, (1000, 3)))
    >>> (model.update_channels([[25, 25, 25]]) > 1).tolist()  # An event: all of them jump.
    [[True, False]]
    """

    neighbors: int = 0
    window: int = 1000
    tail: float = 0.005

    @property
    def width(self) -> int:
        return 1 + self.neighbors

    def update_channels(self, readings: ArrayLike) -> Floats:
        """As `update`, but return [n, 2]: the temporal score, then the spatial one.

        Both above 1 suggest a fault; the temporal one alone, an event.
        """
        rows = self._rows(readings)
        scores, channels = np.empty(len(rows)), np.full((len(rows), 2), np.nan)
        _run(rows, scores, channels, True, self.window, self.tail, *self._state.values())
        return channels

    def _check(self) -> None:
        self._require("neighbors", 0, 1000)
        self._require("window", 10, 1e7)
        self._require("tail", 0, 0.25)

    def _allocate(self) -> dict[str, Array]:
        self._nothing = np.empty((0, 2))
        limits = np.full((4, self.width), np.nan)
        limits[COUNT], limits[BLOCK] = 0, min(FIRST_BLOCK, self.window)
        return {
            "extremes": np.full((self.width, 2, max(int(self.tail * self.window), 1)), np.inf),
            "limits": limits,
            "counters": record(last=np.nan, trusted=np.nan, resolution=np.inf),
        }

    def _indices(self) -> Indices:
        return [(self._state["limits"][BLOCK], 1, self.window)]

    def _run(self, rows: Floats, scores: Floats, learn: bool) -> None:
        _run(rows, scores, self._nothing, learn, self.window, self.tail, *self._state.values())
