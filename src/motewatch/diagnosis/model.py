"""All that is learnt about one variable, and the comparison of readings with it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.blas import serial_blas
from motewatch.core.kernel import kernel
from motewatch.diagnosis.eras import era_ends
from motewatch.diagnosis.evidence import Context, Entries
from motewatch.diagnosis.expectation import (
    Expected,
    Observed,
    Relations,
    expect,
    learn_relations,
)
from motewatch.diagnosis.fits import Fits
from motewatch.diagnosis.habits import Habits, frozen, learn_habits, run_lengths
from motewatch.diagnosis.peers import PEERS, nearest
from motewatch.diagnosis.scales import Scales, learn_scales
from motewatch.readings.grid import Timeline, resample
from motewatch.readings.series import Series


class Model(NamedTuple):
    """Nothing but arrays, so that it can be saved and passed to kernels."""

    habits: Habits
    relations: Relations
    scales: Scales
    near: Ints


class Comparison(NamedTuple):
    """Readings beside what the model expects of them. ``frozen`` lists entries."""

    entries: Entries
    context: Context
    frozen: Ints


@serial_blas()
def learn(
    series: Series,
    levels: Floats,
    timeline: Timeline,
    positions: Floats | None,
    hold: bool,
    fits: Fits | None = None,
    share: float = 1.0,
    feeds: Ints | None = None,
) -> tuple[Model, Comparison]:
    """Learn from a ``share`` of a record, and compare that with the result.

    ``levels`` are the values on a linear scale, NaN where already known to be wrong.
    Sensors with the same number in ``feeds`` are one source, and do not vouch for each other.
    With the ``fits`` of an earlier call, nothing is learnt, and the comparison is made as it was.
    """
    fits, clock = fits or Fits(), timeline.seconds
    runs, whole_runs = run_lengths(series.starts, series.values)
    habits, apart = fits(learn_habits, series, levels, whole_runs, timeline, share)
    series = replace(series, known_intervals=habits.interval)
    stuck = frozen(series, whole_runs, habits)
    entries, observed = _observe(series, levels, timeline, habits, runs, stuck, hold)
    ends = np.searchsorted(clock, fits(era_ends, clock))
    doubted = np.repeat(apart, np.diff(ends, prepend=0), axis=1)
    least = np.maximum(0.35 * habits.resolution / habits.spread, 1e-3).astype(np.float32)
    following = np.minimum(series.sample + 1, series.starts[1:, None] - 1)
    cells = timeline.cells[series.sample], timeline.cells[following]
    relations, expected = learn_relations(observed, doubted, cells[0], least, feeds, fits, share)
    scales = fits(learn_scales, observed.grid, clock, expected, relations, cells, least)
    near = fits(nearest, positions, np.ascontiguousarray(relations.regression.terms[:, :PEERS]))
    model = Model(habits, relations, scales, near)
    return model, Comparison(entries, _context(model, observed, expected, live=False), stuck)


def compare(
    model: Model, series: Series, levels: Floats, timeline: Timeline, runs: Ints, hold: bool
) -> Comparison:
    """Compare later readings, whose ``runs`` may have begun before them, with a model."""
    stuck = frozen(series, runs, model.habits)
    entries, observed = _observe(series, levels, timeline, model.habits, runs, stuck, hold)
    expected = expect(observed, model.relations)
    return Comparison(entries, _context(model, observed, expected, live=True), stuck)


def _observe(
    series: Series,
    levels: Floats,
    timeline: Timeline,
    habits: Habits,
    runs: Ints,
    stuck: Ints,
    hold: bool,
) -> tuple[Entries, Observed]:
    scaled = _in_spreads(series.starts, levels, habits.centre, habits.spread)
    held, scaled[stuck] = scaled[stuck], np.nan
    grid = resample(series, scaled, timeline, hold)
    scaled[stuck] = held
    silenced = np.bincount(timeline.cells[stuck], minlength=len(timeline.seconds))
    reporting = ((grid == grid).sum(axis=0, dtype=np.int32) + silenced).astype(np.float32)
    for back in (1, 2, 4, 8):  # A sensor that missed a few steps is still one of the network.
        reporting[back:] = np.maximum(reporting[back:], reporting[:-back])
    entries = Entries(
        series.starts,
        series.seconds,
        series.values,
        scaled,
        runs,
        timeline.cells,
        timeline.seconds,
        timeline.step,
    )
    return entries, Observed(grid, reporting, timeline.seconds)


@kernel
def _in_spreads(starts: Ints, levels: Floats, centre: Floats, spread: Floats) -> Floats:
    scaled = np.empty(len(levels), np.float32)
    for sensor in range(len(centre)):
        own, out = levels[starts[sensor] : starts[sensor + 1]], scaled[starts[sensor] :]
        middle, per_spread = centre[sensor], 1 / spread[sensor]
        for at in range(len(own)):
            value = (own[at] - middle) * per_spread
            out[at] = 1e5 if value > 1e5 else -1e5 if value < -1e5 else value
    return scaled


def _context(model: Model, observed: Observed, expected: Expected, live: bool) -> Context:
    regression = model.relations.regression
    return Context(
        observed.grid, expected, model.habits, model.scales, regression, model.near, live
    )
