"""A sensor's other variables as its peers, where other sensors say little about it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.core.robust import row_means, typical
from motewatch.diagnosis.findings import MISS, REACH, SCORE, Finding
from motewatch.diagnosis.model import Comparison, Model, learn
from motewatch.diagnosis.verdicts import Mark
from motewatch.readings.grid import BRIDGED, Timeline
from motewatch.readings.series import Series

# Other variables are tried when the usual miss is this share of the spread or more.
WEAK = 0.3
# One is taken if it leaves no more than this share of that miss.
BETTER = 0.6
FEWEST = 150
TRIES = 3


class Companion(NamedTuple):
    """Another ``variable`` at one ``sensor``'s own times, turned over if it runs the other way."""

    sensor: int
    variable: str
    values: Floats


def find_companions(
    series: Series, levels: Floats, model: Model, others: Mapping[str, Series]
) -> list[Companion]:
    """The other variables that predict weakly linked sensors clearly better than their peers do."""
    weak = np.flatnonzero((model.scales.miss >= WEAK) & (series.counts >= FEWEST)).tolist()
    found = []
    for variable, other in others.items() if weak else ():
        rows, failures = {name: row for row, name in enumerate(other.sensors)}, 0
        for sensor in weak:
            row = rows.get(series.sensors[sensor])
            if row is None or other.counts[row] < FEWEST:
                continue
            picks = series.sample[sensor, :: len(series.sample[sensor]) // 256 + 1]
            pair = _at(other, row, series.seconds[picks]), levels[picks]
            slope, left = _fit(*pair)
            # Any two trends correlate, so their changes must match too.
            changes = np.diff(pair)
            if not typical(np.abs(changes[1] - slope * changes[0])) < 0.8 * typical(
                np.abs(changes[1])
            ):
                left = np.inf
            # An exact function of the variable is derived from it, and shares its faults.
            if 0.01 < left / model.habits.spread[sensor] <= BETTER * model.scales.miss[sensor]:
                values = _at(other, row, series.seconds[series.span(sensor)])
                found.append(Companion(sensor, variable, np.sign(slope) * values))
            elif (failures := failures + 1) >= TRIES + len(found):
                break
    return found


def learn_with(
    companions: list[Companion], series: Series, levels: Floats, timeline: Timeline, model: Model
) -> Comparison:
    """Learn again with each companion as one more sensor, whose rows follow the real ones."""
    spans = [series.span(each.sensor) for each in companions]
    added = [each.values for each in companions]
    wider = Series(
        [*series.sensors, *(each.variable for each in companions)],
        np.append(series.starts, series.starts[-1] + np.cumsum([len(each) for each in added])),
        np.concatenate([series.seconds, *(series.seconds[span] for span in spans)]),
        np.concatenate([series.values, *added]),
    )
    cells = np.concatenate([timeline.cells, *(timeline.cells[span] for span in spans)])
    clock = Timeline(timeline.step, timeline.seconds, cells)
    entries, context, frozen = learn(wider, np.concatenate([levels, *added]), clock, None, False)[1]
    count = len(levels)
    entries = entries._replace(
        starts=series.starts,
        **{
            name: getattr(entries, name)[:count]
            for name in ("seconds", "values", "scaled", "runs", "cells")
        },
    )
    near = context.near.copy()
    near[: len(series.sensors)] = model.near
    return Comparison(entries, context._replace(near=near), frozen[frozen < count])


def note_companions(
    findings: list[Finding], companions: list[Companion], unaided: Comparison
) -> None:
    """Name each finding's companion, and measure how far the sensor left its own course."""
    aids = {each.sensor: each.variable for each in companions}
    entries, context = unaided.entries, unaided.context
    for finding in (each for each in findings if each.sensor in aids):
        sensor, count = finding.sensor, finding.last + 1 - finding.first
        first = max(finding.first - REACH, entries.starts[sensor])
        span = slice(first, min(finding.last + 1 + REACH, entries.starts[sensor + 1]))
        misses = entries.scaled[span] - context.expected.local[sensor, entries.cells[span]]
        before, during, after = np.split(
            misses, [finding.first - first, finding.first - first + count]
        )
        own = (row_means(during) - row_means(np.append(before, after))) * context.habits.spread[
            sensor
        ]
        finding.companion = aids[sensor]
        finding.own_share = float(np.clip(own / (finding.mean(MISS) or np.inf), 0, 1))


def settle_disputes(findings: Mapping[str, Mapping[str, list[Finding]]]) -> None:
    """Two variables that part company are both accused; withdraw the weaker accusation.

    ``findings`` are by variable and then by sensor.
    """

    def strength(finding: Finding) -> float:
        return 2 if finding.mark > Mark.WRONG else finding.mean(SCORE) + finding.own_share / 2

    for by_sensor in findings.values():
        for sensor, own in by_sensor.items():
            for finding in (each for each in own if each.companion and each.mark == Mark.WRONG):
                if any(
                    rival.mark >= Mark.WRONG
                    and min(rival.end, finding.end) - max(rival.start, finding.start)
                    >= (finding.end - finding.start) / 2
                    and strength(rival) > strength(finding) + 0.05
                    for rival in findings[finding.companion].get(sensor, ())
                ):
                    finding.certainty = 0


def _at(series: Series, sensor: int, seconds: Floats) -> Floats:
    """A sensor's values at other times; NaN where it has none close by."""
    times, values = series.seconds[series.span(sensor)], series.values[series.span(sensor)]
    after = np.clip(np.searchsorted(times, seconds), 1, len(times) - 1)
    distance = np.minimum(np.abs(times[after] - seconds), np.abs(seconds - times[after - 1]))
    close = distance <= BRIDGED / 2 * series.intervals[sensor]
    between = np.interp(seconds, times, values)
    return np.where(close & (np.abs(between) < 1e30), between, np.nan)


def _fit(x: Floats, y: Floats) -> tuple[float, float]:
    """The slope of a line through the bulk of the points, and the sigma that it leaves."""
    known = np.isfinite(x) & np.isfinite(y)
    if known.mean() < 0.7:
        return 0.0, np.inf
    x, y = x[known] - typical(x), y[known] - typical(y)
    misses = np.abs(x) / (np.abs(x).mean() + 1e-300) + np.abs(y) / (np.abs(y).mean() + 1e-300)
    for _ in range(3):
        keep = misses <= np.sort(misses)[len(misses) * 4 // 5]
        dx, dy = x - x[keep].mean(), y - y[keep].mean()
        slope = float(dx[keep] @ dy[keep] / (dx[keep] @ dx[keep] + 1e-300))
        misses = np.abs(dy - slope * dx)
    return slope, float(np.sort(misses)[int(0.68 * len(misses))])
