"""The end of the history, compared with the model and judged a few steps behind its edge."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.diagnosis.classifier import CLASSES, Chances, classify_spans
from motewatch.diagnosis.copies import Copy, find_copies
from motewatch.diagnosis.estimates import best_estimates
from motewatch.diagnosis.habits import run_lengths
from motewatch.diagnosis.levels import Levels, to_levels
from motewatch.diagnosis.live.history import History
from motewatch.diagnosis.model import Comparison, Model, compare
from motewatch.diagnosis.quantity import Quantity
from motewatch.diagnosis.schema import Flag
from motewatch.diagnosis.verdicts import Mark, Verdicts, blame_copies, weigh
from motewatch.readings.grid import lay_timeline
from motewatch.readings.series import Series

# How far back a clone is compared with its source.
COPIED = 64


class Window(NamedTuple):
    """The modelled sensors' readings from number ``first`` on, and where the history has them."""

    series: Series
    first: Ints
    places: Ints
    levels: Levels
    comparison: Comparison


def cut(
    history: History, sensors: list[str], first: Ints, stop: Ints, per_second: float
) -> tuple[Series, Ints]:
    """Part of the history as a series, and its entries' places."""
    places = history.places(first, stop)
    seconds, values = history.take("ticks", places) / per_second, history.take("value", places)
    return Series(
        sensors[: len(first)], np.append(0, np.cumsum(stop - first)), seconds, values
    ), places


def open_window(
    history: History,
    sensors: list[str],
    first: Ints,
    per_second: float,
    model: Model,
    quantity: Quantity,
) -> Window:
    """Compare the modelled sensors' readings from ``first`` on with the model."""
    first = first[: len(model.near)]
    series, places = cut(history, sensors, first, history.counts[: len(first)], per_second)
    series = replace(series, known_intervals=model.habits.interval)
    timeline = lay_timeline(series)
    levels = to_levels(series, timeline, quantity)
    runs = run_lengths(series.starts, levels.series.values)[0]
    if quantity.kind != "counter":
        opening = runs == np.arange(1, len(runs) + 1) - series.each(series.starts[:-1])
        runs += opening * series.each(history.runs_before(first))
    comparison = compare(model, levels.series, levels.values, timeline, runs, quantity.on_change)
    return Window(series, first, places, levels, comparison)


def judge(
    window: Window,
    history: History,
    due: Ints,
    memory: Floats,
    quantity: Quantity,
    per_second: float,
) -> tuple[Verdicts, Floats, Ints]:
    """Verdicts and expected values for the window, and the entries that are ``due``.

    Only those entries keep their marks. ``memory`` moves on to just after them.
    """
    series, comparison = window.series, window.comparison
    known = len(window.first)
    begin = series.starts[:-1] + history.decided[:known] - window.first
    settled = due[:known] - history.decided[:known]
    active = np.flatnonzero(settled > 0)
    spans = np.column_stack([active, begin[active], series.starts[active + 1]])
    carried = memory[active]
    found = classify_spans(comparison.entries, comparison.context, spans, carried, settled[active])
    memory[active] = carried

    entries, owners = np.arange(len(series.values)), series.each(np.arange(known))
    waiting = entries >= begin[owners]
    chances = Chances(
        comparison.context.expected.local[owners, comparison.entries.cells],
        np.zeros((len(entries), len(CLASSES)), np.float32),
    )
    context, at = comparison.context, (owners[waiting], comparison.entries.cells[waiting])
    away = comparison.entries.scaled[waiting] - context.expected.wide[at]
    history.put(window.places[waiting], sigmas=away / context.scales.wide_miss[at[0]])
    judged = waiting & (settled[owners] > 0)
    chances.expected[judged], chances.classes[judged] = found
    verdicts = weigh(window.levels, comparison, chances, quantity)
    wrong = history.take("flag", window.places) >= Flag.SUSPECT
    verdicts.marks[~waiting & wrong] = Mark.WRONG
    _add_copies(window, history, verdicts, per_second)
    expected = best_estimates(window.levels, comparison, chances, verdicts, quantity)
    ready = waiting & (entries < (begin + settled)[owners])
    verdicts.marks[~ready] = Mark.NONE
    return verdicts, expected, np.flatnonzero(ready)


def _add_copies(window: Window, history: History, verdicts: Verdicts, per_second: float) -> None:
    """Look for replays and clones by the sensors in doubt."""
    series, context = window.series, window.comparison.context
    doubted = np.zeros(len(window.first), np.bool_)
    doubted[series.owners(np.flatnonzero(verdicts.score > 0.1))] = True
    if not doubted.any() or window.levels.series is not series:
        return
    counts = history.counts[: len(doubted)]
    first = np.where(doubted, 0, np.maximum(np.minimum(counts - COPIED, window.first), 0))
    # A sensor in doubt can have copied only one that ends on the same value.
    latest = history.columns["value"][np.arange(len(counts)), counts - 1]
    past, _ = cut(
        history,
        series.sensors,
        np.where(np.isin(latest, latest[doubted]), first, counts),
        counts,
        per_second,
    )
    past = replace(past, known_intervals=context.habits.interval)
    scatter = context.scales.jump * context.habits.spread
    found = find_copies(past, lay_timeline(past).cells, context.habits.resolution, scatter)

    def within_window(copies: list[Copy], clones: bool) -> Iterator[Copy]:
        """Renumber and clip the copies. A replay's source is too old to be there."""
        for copy in copies:
            sides = np.array([copy.first, copy.source if clones else copy.first])
            sensors = past.owners(sides)
            sides += series.starts[sensors + 1] - past.starts[sensors + 1]
            skip = max(int((series.starts[sensors] - sides).max()), 0)
            if skip < copy.length:
                yield Copy(int(sides[0]) + skip, int(sides[1]) + skip, copy.length - skip, copy.lag)

    replays, clones = list(within_window(found[0], False)), list(within_window(found[1], True))
    blame_copies(verdicts, window.comparison, replays, clones)
