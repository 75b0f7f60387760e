"""From readings seen by a lesson to their marks, and the stretches that those form."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.diagnosis.accomplices import recruit
from motewatch.diagnosis.classifier import classify
from motewatch.diagnosis.clocks import find_clocks, time_clocks
from motewatch.diagnosis.estimates import best_estimates
from motewatch.diagnosis.findings import Finding, stretches
from motewatch.diagnosis.groups import liar_groups
from motewatch.diagnosis.hindsight import excuse_schedules, is_steady_drift, trace_back
from motewatch.diagnosis.incidents import is_convincing
from motewatch.diagnosis.lesson import Lesson, View
from motewatch.diagnosis.methods import published_chances
from motewatch.diagnosis.verdicts import Mark, Verdicts, blame_copies, overrule, weigh
from motewatch.readings.series import HOUR


class Judgement(NamedTuple):
    """Each entry's ``marks``, ``score`` and ``expected`` value, and whether it is ``dated`` well.

    Entry ``marked[i]`` belongs to ``stretches[numbers[i]]``.
    """

    marks: Ints
    score: Floats
    expected: Floats
    dated: Bools
    stretches: list[Finding]
    marked: Ints
    numbers: Ints


def judge(
    lesson: Lesson,
    view: View,
    method: str | None,
    ticks: Callable[[Ints], Ints],
    owned: Bools | None = None,
) -> Judgement:
    """Mark every entry, and gather the ``owned`` ones into stretches. ``ticks`` dates entries."""
    series, timeline, levels, comparison = view[:4]
    quantity, lags = lesson.quantity, dict[int, float]()
    if method:
        chances, verdicts = published_chances(method, levels, comparison, timeline, lesson.places)
    else:
        chances = classify(comparison.entries, comparison.context)
        verdicts = weigh(levels, comparison, chances, quantity)
        blame_copies(verdicts, comparison, view.replays, view.clones)
        lags = _blame_clocks(lesson, view, verdicts)
    plausible = (lesson.dates[0] <= timeline.seconds) & (timeline.seconds <= lesson.dates[1])
    dated = np.ones(len(timeline.cells), np.bool_)
    if not plausible.all():
        dated = plausible[timeline.cells]
        undated = ~dated & ~levels.impossible
        verdicts.marks[undated], verdicts.score[undated] = Mark.UNCHECKED, np.nan

    found, marked, numbers = stretches(series, comparison, verdicts, ticks)
    sure = [each for each in found if is_convincing(each, quantity) and not method]
    plots, drifts = liar_groups(sure, len(series.sensors)), list(filter(is_steady_drift, sure))
    for group in plots:
        recruit(group, comparison, verdicts)
    for drift in drifts:
        trace_back(drift, series, verdicts)
    expected = best_estimates(levels, comparison, chances, verdicts, quantity)
    if plots or drifts or owned is not None:
        own = verdicts if owned is None else verdicts._replace(marks=verdicts.marks * owned)
        found, marked, numbers = stretches(series, comparison, own, ticks)
    for each in found:
        if each.mark == Mark.CLOCK:
            each.lag = lags[each.sensor]
    excuse_schedules(found, comparison)
    return Judgement(verdicts.marks, verdicts.score, expected, dated, found, marked, numbers)


def _blame_clocks(lesson: Lesson, view: View, verdicts: Verdicts) -> dict[int, float]:
    """Mark what wrong clocks stamped, and say how many seconds ahead each of those sensors is."""
    given = view.unaided.context, view.timeline
    if lesson.clocks is None:
        clocks = find_clocks(*given) or []
    else:
        clocks = time_clocks(*given, {clock.sensor: clock.hours for clock in lesson.clocks})
    for clock in clocks:
        span = view.series.span(clock.sensor)
        cells = view.timeline.cells[span]
        first, stop = span.start + np.searchsorted(cells, (clock.first, clock.stop))
        overrule(verdicts, slice(first, stop), Mark.CLOCK)
    return {clock.sensor: clock.hours * HOUR for clock in clocks}
