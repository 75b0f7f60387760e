"""Put angles and counters on a plain linear scale, where one model serves them all."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Bools, Floats
from motewatch.diagnosis.quantity import Quantity, impossible
from motewatch.readings.grid import Timeline
from motewatch.readings.series import Series


class Levels(NamedTuple):
    """``values`` are NaN where they say nothing. A reading is ``base + factor * level``.

    ``series`` holds what must not stand still: the readings or, for a counter, its rate.
    ``glitches`` are a counter's readings that break its rise.
    """

    series: Series
    values: Floats
    impossible: Bools
    glitches: Bools | None = None
    base: Floats | float = 0.0
    factor: Floats | float = 1.0


def to_levels(series: Series, timeline: Timeline, quantity: Quantity) -> Levels:
    """An angle becomes its turn from the prevailing direction, and a counter its rate."""
    wrong = impossible(series.values, quantity)
    values = np.where(wrong, np.nan, series.values) if wrong.any() else series.values
    if quantity.kind == "angle":
        base = _prevailing(values, timeline)
        return Levels(series, wrap(values - base), wrong, base=base)
    if quantity.kind == "counter":
        return _rates(series, values, wrong)
    return Levels(series, values, wrong)


def from_levels(levels: Levels, expected: Floats, quantity: Quantity) -> Floats:
    """Back to the readings' own scale."""
    if quantity.kind not in ("angle", "counter"):
        return expected
    values = levels.base + levels.factor * expected
    if quantity.kind == "counter":
        return values
    return wrap(values) if quantity.signed else values % 360


def wrap(degrees: Floats) -> Floats:
    """The same directions, from -180 up to 180."""
    return (degrees + 180) % 360 - 180


def _prevailing(degrees: Floats, timeline: Timeline) -> Floats:
    """The direction that most readings share within two steps of each one."""
    known = degrees == degrees
    radians = np.radians(np.where(known, degrees, 0)).astype(np.float32)
    parts, weights = (np.cos(radians), np.sin(radians)), known.astype(np.float32)
    for _ in range(3):
        x, y = (
            np.convolve(np.bincount(timeline.cells, weights * part), np.ones(5))[2:-2]
            for part in parts
        )
        centre = np.arctan2(y, x).astype(np.float32)[timeline.cells]
        weights = known * (0.55 + 0.45 * np.cos(radians - centre)) ** 8
    prevailing: Floats = np.degrees(centre).astype(np.float64)
    return prevailing


def _rates(series: Series, values: Floats, wrong: Bools) -> Levels:
    owners = series.each(np.arange(len(series.sensors)))
    known = np.flatnonzero(values == values)
    before, own, after = values[known[:-2]], values[known[1:-1]], values[known[2:]]
    astray = (owners[known[:-2]] == owners[known[2:]]) & (before <= after)
    above, below = astray & (own > after), astray & (own < before)
    # A fall may be blamed on the reading before it or after it; the larger leap is the glitch.
    leap = np.where(above | below, np.abs(own - (before + after) / 2), 0)
    padded = np.pad(leap, 1)
    glitches = np.zeros(len(values), np.bool_)
    glitches[known[1:-1]] = (leap > padded[:-2]) & (leap >= padded[2:]) if len(leap) else False
    sound = (values == values) & ~glitches
    last = np.maximum.accumulate(np.where(sound, np.arange(len(values)), 0))
    last = np.append(0, last[:-1])
    follows = (owners[last] == owners) & sound[last] & (series.seconds > series.seconds[last])
    base = np.where(follows, values[last], np.nan)
    factor = np.where(follows, (series.seconds - series.seconds[last]) / 3600, np.nan)
    # A counter that falls and stays there was reset, which is no fault.
    rates = np.where(sound & (values >= base), (values - base) / factor, np.nan)
    rates = rates.astype(np.float32).astype(np.float64)  # Drops the dust of the subtraction.
    return Levels(replace(series, values=rates), rates, wrong, glitches, base, factor)
