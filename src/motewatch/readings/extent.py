"""How a variable's readings are spread over time and over sensors.

An extent does not depend on the order of the rows, or on the parts that they were counted in.
Times are in microseconds since 1970.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.kernel import kernel

MOST_BUCKETS = 2**16
_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True, eq=False)
class Extent:
    """``weights`` count the readings in the ``buckets``, which are times without ``shift`` bits.

    ``counts``, ``first`` and ``last`` are by sensor.
    """

    shift: int
    buckets: Ints
    weights: Ints
    counts: Ints
    first: Ints
    last: Ints

    @property
    def total(self) -> int:
        """How many readings there are."""
        return int(self.counts.sum())

    @property
    def steps(self) -> float:
        """The length of the record that the typical reading belongs to."""
        return float(np.average(self.counts, weights=self.counts))

    def times_at(self, shares: Floats) -> Ints:
        """The times before which these shares of the readings lie."""
        through = np.cumsum(self.weights)
        ranks = np.clip(shares, 0, 1) * through[-1]
        at = np.minimum(np.searchsorted(through, ranks, side="right"), len(through) - 1)
        within = 1 - (through[at] - ranks) / self.weights[at]
        times: Ints = (self.buckets[at] << self.shift) + (within * 2**self.shift).astype(np.int64)
        return times

    def shares_before(self, times: Ints) -> Floats:
        """About what share of the readings lies before each time."""
        earlier = np.append(0, np.cumsum(self.weights))
        shares: Floats = earlier[np.searchsorted(self.buckets, times >> self.shift)] / earlier[-1]
        return shares

    def renumbered(self, numbers: Ints, sensors: int) -> "Extent":
        """With sensor ``i`` as number ``numbers[i]`` of ``sensors``, if it has any readings."""
        counts, first, last = _no_readings(sensors)
        heard = np.flatnonzero(self.counts)
        for new, old in ((counts, self.counts), (first, self.first), (last, self.last)):
            new[numbers[heard]] = old[heard]
        return replace(self, counts=counts, first=first, last=last)


def micros(times: pl.Series) -> Ints:
    """A Datetime column in microseconds since 1970."""
    return times.dt.cast_time_unit("us").to_physical().to_numpy()


def measure_extent(times: Ints, codes: Ints, values: Floats) -> Extent:
    """Count the rows whose value is not NaN. ``codes`` number their sensors."""
    counts, first, last = _no_readings(int(codes.max()) + 1)
    given = values == values
    _count(times, codes.astype(np.int32), given, counts, first, last)
    return Extent(*_bucketed(times, given.view(np.uint8), 0), counts, first, last)


def join_extents(one: Extent, other: Extent) -> Extent:
    """The extent of two parts of a variable, whose sensors are numbered alike."""
    sensors = max(len(one.counts), len(other.counts))
    one, other = (part.renumbered(np.arange(sensors), sensors) for part in (one, other))
    times = np.append(one.buckets << one.shift, other.buckets << other.shift)
    return Extent(
        *_bucketed(times, np.append(one.weights, other.weights), max(one.shift, other.shift)),
        one.counts + other.counts,
        np.minimum(one.first, other.first),
        np.maximum(one.last, other.last),
    )


def _no_readings(sensors: int) -> tuple[Ints, Ints, Ints]:
    return np.zeros(sensors, np.int64), np.full(sensors, _NEVER), np.full(sensors, -_NEVER)


def _bucketed(times: Ints, weights: Ints, shift: int) -> tuple[int, Ints, Ints]:
    """Drop as few bits, from ``shift`` on, as leaves no more than `MOST_BUCKETS` distinct times."""
    slots = 2 ** (2 * min(len(times), MOST_BUCKETS)).bit_length()
    buckets, sums = np.empty(slots, np.int64), np.zeros(slots, np.int64)
    while not _fill(times, weights, shift, MOST_BUCKETS, buckets, sums):
        shift, sums[:] = shift + 1, 0
    used = np.flatnonzero(sums)
    used = used[np.argsort(buckets[used])]
    return shift, buckets[used], sums[used]


@kernel
def _fill(times: Ints, weights: Ints, shift: int, room: int, buckets: Ints, sums: Ints) -> bool:
    """Add up the weights in a hash table, and say whether their buckets had ``room``."""
    mask = len(buckets) - 1
    for row in range(len(times)):
        if weights[row]:
            bucket = times[row] >> shift
            slot = (bucket % 2_147_483_647 * 1_327_217_885 >> 12) & mask
            while sums[slot] and buckets[slot] != bucket:
                slot = (slot + 1) & mask
            room -= sums[slot] == 0
            if room < 0:
                return False
            buckets[slot] = bucket
            sums[slot] += weights[row]
    return True


@kernel
def _count(times: Ints, codes: Ints, given: Bools, counts: Ints, first: Ints, last: Ints) -> None:
    for row in range(len(times)):
        if given[row]:
            time, sensor = times[row], codes[row]
            counts[sensor] += 1
            first[sensor], last[sensor] = min(first[sensor], time), max(last[sensor], time)
