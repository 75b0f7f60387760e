"""A sensor's other variables as its peers, where other sensors say little about it."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.core.robust import row_means, typical
from motewatch.diagnosis.findings import MISS, REACH, SCORE, Finding
from motewatch.diagnosis.fits import Fits
from motewatch.diagnosis.levels import Levels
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
# Two variables moved together if one accounts for this share of the other's miss.
FOLLOWED = 0.6


# For each other variable, a function that reads it: at least for the sensors named.
Others = Mapping[str, Callable[[list[str]], Series]]


class Link(NamedTuple):
    """Another ``variable`` that follows one ``sensor``'s own or, if ``sign`` is -1, opposes it."""

    sensor: int
    variable: str
    sign: float


def find_links(series: Series, levels: Floats, model: Model, others: Others) -> list[Link]:
    """The other variables that predict weakly linked sensors clearly better than their peers do."""
    weak = np.flatnonzero((model.scales.miss >= WEAK) & (series.counts >= FEWEST)).tolist()
    links = []
    for variable, read in others.items() if weak else ():
        failures = 0
        # Most variables fail at once, and then little of them has been read.
        records = chain.from_iterable(
            _records(series, part, read) for part in (weak[: 2 * TRIES], weak[2 * TRIES :]) if part
        )
        for sensor, other, row in records:
            if other.counts[row] < FEWEST:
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
                links.append(Link(sensor, variable, float(np.sign(slope))))
            elif (failures := failures + 1) >= TRIES + len(links):
                break
    return links


def _records(
    series: Series, sensors: list[int], read: Callable[[list[str]], Series]
) -> list[tuple[int, Series, int]]:
    """Those of these sensors that have another variable, with its series and their row in it."""
    names = [series.sensors[sensor] for sensor in sensors]
    other = read(names)
    rows = map(other.numbers.get, names)
    return [(own, other, row) for own, row in zip(sensors, rows, strict=True) if row is not None]


def _companions(links: list[Link], others: Others, series: Series) -> Iterator[Floats]:
    """Each link's variable at its sensor's own times."""
    for variable, own in groupby(links, lambda link: link.variable):
        signs = {link.sensor: link.sign for link in own}
        records = {each[0]: each[1:] for each in _records(series, list(signs), others[variable])}
        for sensor, sign in signs.items():
            seconds = series.seconds[series.span(sensor)]
            yield sign * _at(*records[sensor], seconds) if sensor in records else seconds * np.nan


def learn_with(
    links: list[Link],
    others: Others,
    series: Series,
    levels: Levels,
    timeline: Timeline,
    model: Model,
    fits: Fits,
    share: float = 1.0,
) -> Comparison:
    """Learn again with each companion as one more sensor, whose rows follow the real ones."""
    spans = [series.span(link.sensor) for link in links]
    added = list(_companions(links, others, series))
    wider = Series(
        [*series.sensors, *(link.variable for link in links)],
        np.append(series.starts, series.starts[-1] + np.cumsum([len(each) for each in added])),
        np.concatenate([series.seconds, *(series.seconds[span] for span in spans)]),
        np.concatenate([series.values, *added]),
        np.append(series.intervals, series.intervals[[link.sensor for link in links]]),
        series.seams,
    )
    cells = np.concatenate([timeline.cells, *(timeline.cells[span] for span in spans)])
    clock = Timeline(timeline.step, timeline.seconds, cells)
    values, count = np.concatenate([levels.values, *added]), len(levels.values)
    entries, context, frozen = learn(wider, values, clock, None, False, fits, share)[1]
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
    findings: list[Finding], links: list[Link], aided: Comparison, unaided: Comparison
) -> None:
    """Name each finding's companion, and measure how far the sensor left its own course.

    A finding is withdrawn if its companion went along with it.
    """
    entries, context = unaided.entries, unaided.context
    rows = {link.sensor: row for row, link in enumerate(links, len(context.grid))}
    for finding in (each for each in findings if each.sensor in rows):
        sensor, count = finding.sensor, finding.last + 1 - finding.first
        first = max(finding.first - REACH, entries.starts[sensor])
        span = slice(first, min(finding.last + 1 + REACH, entries.starts[sensor + 1]))
        misses = entries.scaled[span] - context.expected.local[sensor, entries.cells[span]]
        before, during, after = np.split(
            misses, [finding.first - first, finding.first - first + count]
        )
        own = row_means(during) - row_means(np.append(before, after))
        share = own * context.habits.spread[sensor] / (finding.mean(MISS) or np.inf)
        finding.companion = links[rows[sensor] - len(context.grid)].variable
        finding.own_share = float(np.clip(share, 0, 1))
        if finding.mark == Mark.WRONG and _followed(finding, rows[sensor], aided) > FOLLOWED:
            finding.certainty = 0


def _followed(finding: Finding, row: int, aided: Comparison) -> float:
    """The share of a finding's misses that would go if its companion were believed."""
    context, sensor = aided.context, finding.sensor
    cells = aided.entries.cells[finding.first : finding.last + 1]
    own, other = (
        context.grid[at, cells] - context.expected.local[at, cells] for at in (sensor, row)
    )
    weight = context.regression.weights[sensor] @ (context.regression.terms[sensor] == row)
    left = own - weight * np.where(context.expected.departed[row, cells], other, 0)
    return float(row_means(np.abs(own) - np.abs(left)) / (row_means(np.abs(own)) + 1e-30))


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
