"""The part of a long record that is learnt from: blocks of time from all over it.

A scan in memory and a scan in pieces take the same blocks, and so they learn the same.
"""

from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.robust import GOLDEN
from motewatch.readings.extent import Extent

# A sample has this many readings or, if that is more, this many steps of the typical sensor.
SAMPLED_READINGS = 6_000_000
SAMPLED_STEPS = 12_288
# Blocks in the life of the typical sensor, and in all.
BLOCKS, MOST_BLOCKS = 24, 4096


@dataclass(frozen=True, eq=False)
class Sample:
    """About this ``share`` of a record: the times from each of ``starts`` up to its ``stops``.

    It also has each sensor's ``last`` reading, so that none is unknown.
    """

    share: float
    starts: Ints
    stops: Ints
    last: Ints

    def holds(self, times: Ints, codes: Ints) -> Bools:
        """Whether each row, with its time in microseconds and its sensor, is part of it."""
        edges = np.column_stack([self.starts, self.stops]).ravel()
        held: Bools = (np.searchsorted(edges, times, side="right") & 1).astype(np.bool_)
        held |= times == self.last[codes]
        return held


def is_sampled(counts: Ints) -> bool:
    """Whether a variable, whose sensors have this many readings, is too long to learn whole."""
    return _share(counts) < 1


def choose_sample(extent: Extent) -> Sample:
    """Blocks with as many readings each, in step with no cycle, and more for brief sensors."""
    share, heard = _share(extent.counts), np.flatnonzero(extent.counts)
    if share == 1:
        return Sample(share, extent.times_at(np.zeros(1)), extent.times_at(np.ones(1)), extent.last)
    counts = extent.counts[heard]
    born, died = (extent.shares_before(times[heard]) for times in (extent.first, extent.last))
    life = np.average(died - born, weights=counts)
    count = round(BLOCKS / max(life, BLOCKS / MOST_BLOCKS))
    blocks, length = np.arange(count), share / count
    starts: Floats = (blocks + (1 - share) * (blocks * GOLDEN % 1)) / count

    brief = np.flatnonzero(died - born < 3 / count)
    brief = brief[np.argsort(-counts[brief], kind="stable")]
    distinct = np.sort(np.unique(born[brief] // length, return_index=True)[1])
    added = born[brief[distinct[: count // 4]]]
    starts, stops = _united(
        np.append(starts, added), np.append(starts + length, added + 2 * length)
    )
    return Sample(share, extent.times_at(starts), extent.times_at(stops), extent.last)


def _share(counts: Ints) -> float:
    steps = np.average(counts, weights=counts)
    return float(min(max(SAMPLED_READINGS / counts.sum(), SAMPLED_STEPS / steps), 1))


def _united(starts: Floats, stops: Floats) -> tuple[Floats, Floats]:
    """The same spans in order, with those that overlap made one."""
    starts, stops = np.sort(starts), np.sort(stops)
    apart = starts[1:] > stops[:-1]
    return starts[np.append(True, apart)], stops[np.append(apart, True)]
