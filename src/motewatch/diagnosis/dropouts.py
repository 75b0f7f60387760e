"""Silences: a sensor, or many at once, not heard from for far longer than usual."""

from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.robust import row_quantiles, typical
from motewatch.readings.series import DAY, Series


@dataclass(slots=True)
class Silence:
    """Nothing came from ``sensors`` from ``start`` to ``end``, in seconds since 1970."""

    sensors: list[int]
    start: float
    end: float
    missed: int
    ongoing: bool = False


def patience(series: Series, on_change: bool) -> Floats:
    """The longest wait, in seconds, that is still ordinary for each sensor."""
    long = row_quantiles(series.sampled_steps(series.seconds), 0.95)[0]
    long = np.fmin(long, 3 * typical(long / series.intervals, 1.0) * series.intervals)
    waits: Floats = np.maximum(8 * series.intervals, 5 * long)
    # A sensor that reports on change may rightly be quiet all night, or all weekend.
    return np.maximum(6 * waits, 3 * DAY) if on_change else waits


def plausible_dates(seconds: Floats) -> tuple[float, float]:
    """The bounds beyond which a few steps are so far from the rest that they must be misdated."""
    few = len(seconds) // 200 + 2
    if len(seconds) < 20:
        return -np.inf, np.inf
    first, last = float(seconds[few]), float(seconds[-1 - few])
    return first - 3 * (last - first), last + 3 * (last - first)


def find_silences(series: Series, waits: Floats, dated: Bools, end: float | None) -> list[Silence]:
    """Gaps longer than each sensor's ``waits``, between ``dated`` entries and up to ``end``."""
    gaps = np.diff(series.seconds)
    before: Ints = np.flatnonzero(gaps > waits.min())
    owners = series.owners(before)
    real = (gaps[before] > waits[owners]) & (before + 1 < series.starts[owners + 1])
    real &= dated[before] & dated[before + 1]
    before, owners = before[real], owners[real]
    # Where gaps are a way of life, only the outstanding ones are news.
    keep = np.ones(len(before), np.bool_)
    for sensor in np.flatnonzero(np.bincount(owners) > 12).tolist():
        own = slice(*np.searchsorted(owners, (sensor, sensor + 1)))
        keep[own] = gaps[before[own]] > 3 * np.median(gaps[before[own]])
    before, owners = before[keep], owners[keep]
    silences = [
        silence(sensor, series.seconds[entry], series.seconds[entry + 1], series.intervals[sensor])
        for sensor, entry in zip(owners.tolist(), before.tolist(), strict=True)
    ]
    if end is not None:
        heard = series.seconds[series.starts[1:] - 1]
        for sensor in np.flatnonzero(~dated[series.starts[1:] - 1]).tolist():
            span = series.span(sensor)
            heard[sensor] = series.seconds[span][dated[span]].max(initial=-np.inf)
        for sensor in np.flatnonzero(np.isfinite(heard) & (end - heard > waits)).tolist():
            interval = series.intervals[sensor]
            silences.append(silence(sensor, heard[sensor], end + interval, interval, ongoing=True))
    return merged(silences)


def silence(
    sensor: int, heard: float, again: float, interval: float, ongoing: bool = False
) -> Silence:
    """The silence between two readings: from the first that was due to the last."""
    start, end = float(heard + interval), float(again - interval)
    return Silence([sensor], start, end, round((end - start) / interval) + 1, ongoing)


def merged(silences: list[Silence]) -> list[Silence]:
    """Sensors that fall silent and return together share one outage."""
    outages: list[Silence] = []
    for own in sorted(silences, key=lambda each: each.start):
        slack = 0.1 * (own.end - own.start)
        for other in reversed(outages[-20:]):
            together = own.start - other.start <= slack and abs(own.end - other.end) <= slack
            if together and own.ongoing == other.ongoing:
                other.sensors += own.sensors
                other.end, other.missed = max(other.end, own.end), other.missed + own.missed
                break
        else:
            outages.append(own)
    return outages
