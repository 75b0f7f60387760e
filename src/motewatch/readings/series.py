"""One variable's readings, sensor by sensor and in time order."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from motewatch.core.arrays import Array, Bools, Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.core.robust import row_quantiles, spread_out

HOUR = 3600.0
DAY = 24 * HOUR
TICKS_PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}


@dataclass(frozen=True)
class Series:
    """Sensor ``i`` owns entries ``starts[i]:starts[i + 1]``. No value is NaN.

    If it holds only some blocks of a record, ``seams`` are the seconds at which those stop.
    """

    sensors: list[str]
    starts: Ints
    seconds: Floats
    values: Floats
    known_intervals: Floats | None = None
    seams: Floats | None = None

    def span(self, sensor: int) -> slice:
        """The entries of one sensor."""
        return slice(int(self.starts[sensor]), int(self.starts[sensor + 1]))

    @cached_property
    def counts(self) -> Ints:
        """How many entries each sensor has."""
        return np.diff(self.starts)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Each sensor's place among the ``sensors``."""
        return {name: number for number, name in enumerate(self.sensors)}

    def owners(self, entries: Ints) -> Ints:
        """The sensor that each of these entries belongs to."""
        return np.searchsorted(self.starts, entries, side="right") - 1

    def each(self, per_sensor: Array) -> Array:
        """Repeat one value per sensor for all of its entries."""
        return np.repeat(per_sensor, self.counts)

    @cached_property
    def sample(self) -> Ints:
        """Entries spread over each sensor's record, [sensors, at most 1024], in time order."""
        most = min(max(256_000 // len(self.counts), 256), 1024)
        size = int(np.clip(self.counts.mean(), 1, most))
        picks = (spread_out(size) * self.counts[:, None]).astype(np.int64)
        entries: Ints = np.minimum(self.starts[:-1, None] + picks, len(self.values) - 1)
        return entries

    def sampled_steps(self, entries: Floats) -> Floats:
        """The change from each sampled entry to the next; NaN at the end of a record or block."""
        following = np.minimum(self.sample + 1, len(entries) - 1)
        steps = entries[following] - entries[self.sample]
        if self.seams is not None:
            own, later = (
                self.seams.searchsorted(self.seconds[at], "right")
                for at in (self.sample, following)
            )
            steps = np.where(own == later, steps, np.nan)
        return np.where(self.sample + 1 < self.starts[1:, None], steps, np.nan)

    @cached_property
    def intervals(self) -> Floats:
        """Each sensor's usual seconds between readings; the others' where it has only one."""
        if self.known_intervals is not None:
            return self.known_intervals
        waits = self.sampled_steps(self.seconds)
        own = row_quantiles(np.where(waits > 0, waits, np.nan), 0.5)[0]
        known = np.isfinite(own)
        return np.where(known, own, np.median(own[known]) if known.any() else 1.0)

    @property
    def usual_interval(self) -> float:
        """The middle one of the sensors' intervals."""
        return float(np.sort(self.intervals)[(len(self.sensors) - 1) // 2])


@dataclass(frozen=True)
class Placement:
    """How a series' entries relate to the rows they came from.

    ``entries[row]`` is -1 for a missing value. Rows sent twice share an entry, but those that
    repeat a time with another value do not.
    """

    rows: Ints
    entries: Ints


def seconds_of(times: pl.Series) -> Floats:
    """Seconds since 1970 for a Datetime column."""
    unit = times.dtype.time_unit  # type: ignore[attr-defined]
    seconds: Floats = times.to_physical().to_numpy() / TICKS_PER_SECOND[unit]
    return seconds


def to_times(seconds: Floats, time: pl.DataType) -> pl.Series:
    """A column of the given Datetime type, to the microsecond."""
    micros = pl.Series(np.rint(seconds * 1e6).astype(np.int64))
    return micros.cast(pl.Datetime("us", time.time_zone)).cast(time)  # type: ignore[attr-defined]


def positions_of(sensors: list[str], positions: pl.DataFrame | None) -> Floats | None:
    """Metres [sensors, 2], NaN for a sensor whose place is unknown."""
    if positions is None:
        return None
    places = {sensor: (x, y) for sensor, x, y in positions.select("sensor", "x", "y").iter_rows()}
    return np.array([places.get(sensor, (np.nan, np.nan)) for sensor in sensors], float)


def by_variable(frame: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each variable's rows of a tidy frame that keeps them together."""
    offset = 0
    for length, variable in frame["variable"].rle().struct.unnest().iter_rows():
        yield variable, frame.slice(offset, length)
        offset += length


def to_series(rows: pl.DataFrame) -> tuple[Series, Placement]:
    """Arrange the rows of one variable. Sensors that gave no value are left out."""
    names = rows["sensor"].dtype.categories  # type: ignore[attr-defined]
    codes = rows["sensor"].to_physical().to_numpy().astype(np.int32)
    seconds, values = (
        seconds_of(rows["time"]),
        np.require(rows["value"].to_numpy(), float, ["C", "W"]),
    )
    starts, order, seconds, values, unsorted = _group(codes, len(names), seconds, values)
    for sensor in np.flatnonzero(unsorted):
        span = slice(starts[sensor], starts[sensor + 1])
        _unfold_repeated_hours(seconds[span], values[span])
        moved = np.lexsort((values[span], seconds[span]))
        for column in (order, seconds, values):
            column[span] = column[span][moved]
    entries = np.full(rows.height, -1, np.int32)
    kept = _merge_repeats(starts, order, seconds, values, entries)
    reported = np.flatnonzero(np.diff(starts))
    series = Series(
        names.gather(reported).to_list(),
        np.append(starts[reported], kept),
        seconds[:kept],
        values[:kept],
    )
    return series, Placement(order[:kept], entries)


def _unfold_repeated_hours(seconds: Floats, values: Floats) -> None:
    """Where local time runs through an hour twice, fit both passes into it, one after the other."""
    waits = np.diff(seconds)
    backward = np.flatnonzero(waits < 0)
    # Clocks go back once a year; more often than that, the rows are merely out of order.
    if len(backward) > 1 + np.ptp(seconds) / (300 * DAY):
        return
    for at in backward:
        hour = seconds[at + 1] // HOUR * HOUR
        first = np.flatnonzero(seconds[: at + 1] // HOUR * HOUR == hour)
        second = at + 1 + np.flatnonzero(seconds[at + 1 :] // HOUR * HOUR == hour)
        _, one, other = np.intersect1d(seconds[first], seconds[second], return_indices=True)
        # Downloads that overlap repeat the values too.
        resent = len(one) > 0 and (values[first[one]] == values[second[other]]).all()
        if len(first) and first[-1] == at and -waits[at] >= HOUR / 2 and not resent:
            seconds[first] = (hour + seconds[first]) / 2
            seconds[second] = (hour + HOUR + seconds[second]) / 2


@kernel
def _group(
    codes: Ints, count: int, seconds: Floats, values: Floats
) -> tuple[Ints, Ints, Floats, Floats, Bools]:
    """Counting sort by sensor, without the NaNs; also says whose times do not strictly rise."""
    starts = np.zeros(count + 1, np.int64)
    for row in range(len(codes)):
        starts[codes[row] + 1] += values[row] == values[row]
    free = np.zeros(count, np.int64)
    for sensor in range(count):
        free[sensor] = starts[sensor]
        starts[sensor + 1] += starts[sensor]
    order = np.empty(starts[count], np.int32)
    new_seconds, new_values = np.empty(len(order)), np.empty(len(order))
    unsorted = np.zeros(count, np.bool_)
    for row in range(len(codes)):
        if values[row] == values[row]:
            sensor = codes[row]
            at = free[sensor]
            free[sensor] = at + 1
            order[at], new_seconds[at], new_values[at] = row, seconds[row], values[row]
            if at > starts[sensor] and seconds[row] <= new_seconds[at - 1]:
                unsorted[sensor] = True
    return starts, order, new_seconds, new_values, unsorted


@kernel
def _merge_repeats(
    starts: Ints, order: Ints, seconds: Floats, values: Floats, entries: Ints
) -> int:
    """Close up rows sent twice, in place, and note each row's entry."""
    kept = first = 0
    for sensor in range(len(starts) - 1):
        stop = starts[sensor + 1]
        for at in range(first, stop):
            same_time = at > first and seconds[at] == seconds[kept - 1]
            if not (same_time and values[at] == values[kept - 1]):
                order[kept], seconds[kept], values[kept] = order[at], seconds[at], values[at]
                kept += 1
            entries[order[at]] = kept - 1
        first, starts[sensor + 1] = stop, kept
    return kept
