"""Stretches that repeat, digit for digit, a sensor's own past or another sensor's present."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.readings.series import Series

WINDOW = 6
SHORTEST = 12
# A match must be this many bits less likely than the best that chance would give in the record.
MARGIN_BITS = 16
BEYOND_DOUBT = 128
# A sensor that equals others for more than this share of its record is the same feed.
SHARED = 0.8


class Copy(NamedTuple):
    """Entries ``first:first + length`` equal those from ``source`` on, ``lag`` seconds before."""

    first: int
    source: int
    length: int
    lag: float


def find_copies(
    series: Series, cells: Ints, resolution: Floats, scatter: Floats, counts: Floats | None = None
) -> tuple[list[Copy], list[Copy]]:
    """The replays, and the clones with their two sides in no particular order.

    ``scatter`` is how far each sensor's changes usually are from what its peers predict.
    ``counts`` are their readings in the whole record, if the series is only part of it.
    """
    counts = series.counts.astype(float) if counts is None else counts
    found = _matches(series.starts, series.values, series.values.view(np.uint64), cells, resolution)
    owners, sources = series.owners(found[:, 0]), series.owners(found[:, 1])
    own = owners == sources
    # Close sensors agree by nature, and then a coarse reading holds little surprise.
    most = found[:, 2] * np.log2(1 + scatter[owners] / resolution[owners]) * 0.7
    bits = np.where(own, found[:, 3], np.minimum(found[:, 3], most))
    tries = np.where(own, counts[owners] ** 2, counts.sum() * len(series.sensors))
    sure = bits >= np.log2(tries + 1) + MARGIN_BITS
    replays = found[sure & own, :3]
    replayed = np.bincount(owners[sure & own], replays[:, 2], len(series.sensors))
    if np.median(replayed / np.maximum(series.counts, 1)) > 0.3:
        replays = replays[:0]  # All repeat themselves: a set point or a schedule.
    return _copies(series, replays), _copies(series, found[sure & ~own, :3])


def _copies(series: Series, rows: Ints) -> list[Copy]:
    lags = series.seconds[rows[:, 0]] - series.seconds[rows[:, 1]]
    return list(map(Copy, *rows.T.tolist(), lags.tolist()))


def shared_feeds(series: Series, clones: list[Copy]) -> Ints | None:
    """Find the sensors that have next to no record of their own, where none is the copy.

    Returns a number for each sensor's source, or None if all are their own.
    """
    if not clones:
        return None
    copied = np.zeros(len(series.values), np.bool_)
    for clone in clones:
        copied[clone.first : clone.first + clone.length] = True
        copied[clone.source : clone.source + clone.length] = True
    share = np.add.reduceat(copied, series.starts[:-1], dtype=np.int64) / series.counts
    owners = _sides(series, clones)
    pairs = owners[(share[owners] > SHARED).any(axis=1)]
    if not len(pairs):
        return None
    feeds = np.arange(len(series.sensors))
    for one, other in np.unique(pairs, axis=0):
        feeds[feeds == feeds[one]] = feeds[other]
    return feeds


def between_feeds(series: Series, clones: list[Copy], feeds: Ints | None) -> list[Copy]:
    """The clones whose two sides have different sources."""
    if feeds is None or not clones:
        return clones
    sources = feeds[_sides(series, clones)]
    return list(compress(clones, sources[:, 0] != sources[:, 1]))


def twins(feeds: Ints | None) -> list[tuple[int, ...]]:
    """The sensors of each source that has several."""
    if feeds is None:
        return []
    shared = np.flatnonzero(np.bincount(feeds) > 1)
    return [tuple(np.flatnonzero(feeds == feed).tolist()) for feed in shared]


def _sides(series: Series, clones: list[Copy]) -> Ints:
    return series.owners(np.array([clone[:2] for clone in clones]))


@kernel
def _matches(starts: Ints, values: Floats, words: Ints, cells: Ints, resolution: Floats) -> Ints:
    """Rows of (first, source, length, bits). Windows are looked up by a hash of their values."""
    found = np.empty((len(values) // SHORTEST * 2 + 1, 4), np.int64)
    count, longest = 0, 1
    for sensor in range(len(starts) - 1):
        longest = max(longest, starts[sensor + 1] - starts[sensor])
    own_bits, all_bits = int(np.log2(longest)) + 2, int(np.log2(len(values) + 4))
    own_table, all_table = (
        np.full(1 << own_bits, -1, np.int32),
        np.full(1 << all_bits, -1, np.int32),
    )
    mixer, shift = np.uint64(0x9E3779B97F4A7C15), np.uint64(64 // WINDOW + 1)
    done = np.zeros(2, np.int64)
    for sensor in range(len(starts) - 1):
        begin, end = starts[sensor], starts[sensor + 1]
        window = np.uint64(0)
        done[:] = begin
        for at in range(begin, end):
            word = np.uint64(words[at]) * mixer
            window = (window << shift) + (word ^ (word >> np.uint64(32)))
            key = window * mixer
            # The hash itself picks a third of the windows, so both sides of a copy pick the same.
            if (key >> np.uint64(20)) & np.uint64(63) > 20 or at < begin + WINDOW:
                continue
            if values[at] == values[at - 1] and values[at] == values[at - 3]:
                continue
            for clone in range(2):
                table, bits = (all_table, all_bits) if clone else (own_table, own_bits)
                slot = ((key + np.uint64(cells[at] * clone)) * mixer) >> np.uint64(64 - bits)
                other, table[slot] = table[slot], at
                if (
                    other < (0 if clone else begin)
                    or at < done[clone]
                    or values[other] != values[at]
                ):
                    continue
                if clone and (other >= begin or cells[other] != cells[at]):
                    continue
                first, stop, lag = at, at + 1, at - other
                while first > max(done[clone], lag + begin * (1 - clone)):
                    if values[first - 1] != values[first - 1 - lag]:
                        break
                    if clone and cells[first - 1] != cells[first - 1 - lag]:
                        break
                    first -= 1
                while stop < end and values[stop] == values[stop - lag]:
                    if clone and cells[stop] != cells[stop - lag]:
                        break
                    stop += 1
                if stop - first >= SHORTEST:
                    done[clone] = stop
                    news = _surprise(values[first : min(stop, first + lag)], resolution[sensor])
                    found[count, 0], found[count, 1] = first, first - lag
                    found[count, 2], found[count, 3] = stop - first, int(news)
                    count += 1
    return found[:count]


@kernel
def _surprise(values: Floats, resolution: float) -> float:
    """About how many bits it takes to write the values, given the last two each time.

    Counting stops where no record is long enough for chance to give as many.
    """
    bits = 0.0
    for at in range(2, len(values)):
        if bits > BEYOND_DOUBT:
            break
        step = values[at] - values[at - 1]
        turn = min(abs(step), abs(step - values[at - 1] + values[at - 2]))
        bits += min(np.log2(1 + turn / resolution), 12.0)
    return bits
