"""One variable's whole record, examined: from its readings to its findings."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from motewatch.core.arrays import Floats, Ints
from motewatch.diagnosis.accomplices import recruit
from motewatch.diagnosis.classifier import classify
from motewatch.diagnosis.clocks import wrong_clocks
from motewatch.diagnosis.companions import find_companions, learn_with, note_companions
from motewatch.diagnosis.copies import find_copies, shared_feeds
from motewatch.diagnosis.corroboration import GridTrace, Trace
from motewatch.diagnosis.dropouts import Silence, find_silences, patience, stray_steps
from motewatch.diagnosis.estimates import best_estimates, undo_shifts
from motewatch.diagnosis.findings import Finding, join, stretches
from motewatch.diagnosis.groups import liar_groups
from motewatch.diagnosis.hindsight import (
    blame_run_ups,
    excuse_schedules,
    fold_fringes,
    is_steady_drift,
    trace_back,
)
from motewatch.diagnosis.incidents import is_convincing
from motewatch.diagnosis.levels import to_levels
from motewatch.diagnosis.methods import published_chances
from motewatch.diagnosis.model import Comparison, learn
from motewatch.diagnosis.quantity import Quantity, recognise
from motewatch.diagnosis.settings import Stated
from motewatch.diagnosis.verdicts import Mark, Verdicts, blame_copies, overrule, weigh
from motewatch.readings.grid import Timeline, lay_timeline
from motewatch.readings.series import HOUR, Placement, Series, positions_of


@dataclass(kw_only=True)
class Account:
    """What was found in a variable, without its readings: all that incidents are drawn from.

    By sensor, ``counts`` are its readings, ``began`` the seconds of its first and ``heard`` the
    ticks of its last. ``twins`` share a feed.
    """

    variable: str
    quantity: Quantity
    sensors: list[str]
    counts: Ints
    began: Floats
    heard: list[int]
    near: Ints
    homes: list[Finding]
    trace: Trace | None
    silences: list[Silence]
    twins: list[tuple[int, ...]]

    @property
    def findings(self) -> list[Finding]:
        """Each finding once."""
        return list(dict.fromkeys(self.homes))


@dataclass(kw_only=True)
class Marking:
    """A variable's entries with their ``marks``, ``score`` and ``expected`` value.

    Entry ``marked[i]`` belongs to finding number ``numbers[i]``.
    """

    variable: str
    quantity: Quantity
    series: Series
    placement: Placement
    timeline: Timeline
    marks: Ints
    score: Floats
    expected: Floats
    marked: Ints
    numbers: Ints


@dataclass(kw_only=True)
class Examination(Account, Marking):
    """Both together. The ``numbers`` index the ``homes``."""


def examine(
    variable: str,
    rows: pl.DataFrame,
    arranged: tuple[Series, Placement],
    positions: pl.DataFrame | None,
    stated: Stated,
    method: str | None,
    others: Mapping[str, Series],
    share: float = 1.0,
) -> Examination:
    """Examine a variable's ``rows``, beside the ``others``. They are a ``share`` of its record."""
    series, placement = arranged
    quantity, timeline = recognise(variable, series, stated), lay_timeline(series)
    levels, places = to_levels(series, timeline, quantity), positions_of(series.sensors, positions)
    model, comparison = learn(
        levels.series, levels.values, timeline, places, quantity.on_change, share=share
    )
    scatter = model.scales.jump * model.habits.spread
    replays, clones = find_copies(levels.series, timeline.cells, model.habits.resolution, scatter)
    feeds, clones = shared_feeds(series, clones)
    if feeds is not None:
        del comparison
        model, comparison = learn(
            levels.series, levels.values, timeline, places, quantity.on_change, feeds, share
        )
    unaided = comparison
    aided = quantity.kind == "level" and not quantity.on_change and not method
    companions = find_companions(series, levels.values, model, others if aided else {})
    if companions:
        comparison = learn_with(companions, series, levels.values, timeline, model)
    lags: dict[int, float] = {}
    if method:
        chances, verdicts = published_chances(method, levels, comparison, timeline, places)
    else:
        chances = classify(comparison.entries, comparison.context)
        verdicts = weigh(levels, comparison, chances, quantity)
        blame_copies(verdicts, comparison, replays, clones)
        lags = _blame_clocks(series, timeline, unaided, verdicts)
    stray = stray_steps(timeline.seconds)
    dated = ~stray[timeline.cells] if stray.any() else np.ones(len(timeline.cells), np.bool_)
    if stray.any():
        undated = ~dated & ~levels.impossible
        verdicts.marks[undated], verdicts.score[undated] = Mark.UNCHECKED, np.nan

    def ticks(entries: Ints) -> Ints:
        return rows["time"].to_physical().gather(placement.rows[entries]).to_numpy()

    pieces, marked, numbers = stretches(series, comparison, verdicts, ticks)
    sure = [each for each in pieces if is_convincing(each, quantity) and not method]
    plots, drifts = liar_groups(sure, len(series.sensors)), list(filter(is_steady_drift, sure))
    for group in plots:
        recruit(group, comparison, verdicts)
    for drift in drifts:
        trace_back(drift, series, verdicts)
    if plots or drifts:
        pieces, marked, numbers = stretches(series, comparison, verdicts, ticks)
    for piece in pieces:
        if piece.mark == Mark.CLOCK:
            piece.lag = lags[piece.sensor]
    excuse_schedules(pieces, comparison)
    blame_run_ups(pieces)
    homes = fold_fringes(join(pieces, {}))
    note_companions(list(dict.fromkeys(homes)), companions, unaided)
    expected = best_estimates(levels, comparison, chances, verdicts, quantity)
    if quantity.kind == "level":
        undo_shifts(series, homes, marked, numbers, expected)
    waits = patience(series, quantity.on_change)
    return Examination(
        variable=variable,
        quantity=quantity,
        series=series,
        placement=placement,
        timeline=timeline,
        marks=verdicts.marks,
        score=verdicts.score,
        expected=expected,
        marked=marked,
        numbers=numbers,
        sensors=series.sensors,
        counts=series.counts,
        began=series.seconds[series.starts[:-1]],
        heard=ticks(series.starts[1:] - 1).tolist(),
        near=model.near,
        homes=homes,
        trace=GridTrace.of(series.sensors, timeline.seconds, unaided.context) if others else None,
        silences=find_silences(series, waits, dated, timeline.seconds[~stray][-1]),
        twins=[] if feeds is None else _twins(feeds),
    )


def _blame_clocks(
    series: Series, timeline: Timeline, comparison: Comparison, verdicts: Verdicts
) -> dict[int, float]:
    """Mark what wrong clocks stamped, and say how many seconds ahead each of those sensors is."""
    clocks = wrong_clocks(comparison.context, timeline)
    for clock in clocks:
        span = series.span(clock.sensor)
        first, stop = span.start + np.searchsorted(timeline.cells[span], (clock.first, clock.stop))
        overrule(verdicts, slice(first, stop), Mark.CLOCK)
    return {clock.sensor: clock.hours * HOUR for clock in clocks}


def _twins(feeds: Ints) -> list[tuple[int, ...]]:
    shared = np.flatnonzero(np.bincount(feeds) > 1)
    return [tuple(np.flatnonzero(feeds == feed).tolist()) for feed in shared]
