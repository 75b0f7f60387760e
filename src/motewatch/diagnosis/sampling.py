"""The part of a long record that is learnt from: blocks of time from all over it.

A scan in memory and a scan in pieces take the same blocks, and so they learn the same.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.robust import GOLDEN
from motewatch.readings.extent import Extent
from motewatch.readings.series import Series, to_series

# A sample has this many readings or, if that is more, this many steps of the typical sensor.
SAMPLED_READINGS = 6_000_000
SAMPLED_STEPS = 12_288
# Blocks in the life of the typical sensor, and in all.
BLOCKS, MOST_BLOCKS = 24, 4096
# A sensor that has fewer than BRIEF blocks is given ADDED more.
BRIEF, ADDED = 6, 8
# A sensor is slow if it has fewer readings than this in a block.
SLOW = 4


@dataclass(frozen=True, eq=False)
class Sample:
    """About this ``share`` of a record: the times from each of ``starts`` up to its ``stops``.

    It also has each sensor's ``last`` reading, so that none is unknown. ``paces`` are the mean
    seconds between the readings of sensors that are too slow to show that in a block, or else NaN.
    """

    share: float
    starts: Ints
    stops: Ints
    last: Ints
    paces: Floats

    def holds(self, times: Ints, codes: Ints) -> Bools:
        """Whether each row, with its time in microseconds and its sensor, is part of it."""
        edges = np.column_stack([self.starts, self.stops]).ravel()
        held: Bools = (np.searchsorted(edges, times, side="right") & 1).astype(np.bool_)
        held |= times == self.last[codes]
        return held

    def arrange(self, rows: pl.DataFrame) -> Series:
        """The series of the tidy rows that it holds."""
        series, placement = to_series(rows)
        series = replace(series, seams=self.stops / 1e6)
        codes = rows["sensor"].to_physical().gather(placement.rows[series.starts[:-1]])
        paces = self.paces[codes.to_numpy()]
        return replace(series, known_intervals=np.where(paces > 0, paces, series.intervals))


def is_sampled(counts: Ints) -> bool:
    """Whether a variable, whose sensors have this many readings, is too long to learn whole."""
    return _share(counts) < 1


def choose_sample(extent: Extent) -> Sample:
    """Blocks with as many readings each, in step with no cycle, and more for brief sensors."""
    share, heard = _share(extent.counts), np.flatnonzero(extent.counts)
    paces = np.full(len(extent.counts), np.nan)
    if share == 1:
        start, stop = extent.times_at(np.array([[0.0], [1.0]]))
        return Sample(share, start, stop, extent.last, paces)
    counts = extent.counts[heard]
    born, died = (extent.shares_before(times[heard]) for times in (extent.first, extent.last))
    life = np.average(died - born, weights=counts)
    count = round(BLOCKS / max(life, BLOCKS / MOST_BLOCKS))
    blocks, length = np.arange(count), share / count
    starts: Floats = (blocks + (1 - share) * (blocks * GOLDEN % 1)) / count

    # A sensor that lives through few blocks gets short ones from its first reading to its last.
    brief = np.flatnonzero(died - born < BRIEF / count)
    brief = brief[np.argsort(-counts[brief], kind="stable")]
    lives = np.column_stack([born, died])[brief]
    lives = lives[np.sort(np.unique(lives // length, axis=0, return_index=True)[1])[: count // 2]]
    short = 2 * length / ADDED
    added = np.linspace(lives[:, 0], lives[:, 1] - short, ADDED).ravel()
    starts, stops = _united(np.append(starts, added), np.append(starts + length, added + short))

    slow = heard[(counts * length < SLOW * (died - born)) & (counts > 1)]
    paces[slow] = (extent.last[slow] - extent.first[slow]) / (extent.counts[slow] - 1) / 1e6
    return Sample(share, extent.times_at(starts), extent.times_at(stops), extent.last, paces)


def _share(counts: Ints) -> float:
    steps = np.average(counts, weights=counts)
    return float(min(max(SAMPLED_READINGS / counts.sum(), SAMPLED_STEPS / steps), 1))


def _united(starts: Floats, stops: Floats) -> tuple[Floats, Floats]:
    """The same spans in order, with those that overlap made one."""
    starts, stops = np.sort(starts), np.sort(stops)
    apart = starts[1:] > stops[:-1]
    return starts[np.append(True, apart)], stops[np.append(apart, True)]
