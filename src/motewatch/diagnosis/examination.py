"""One variable's whole record, examined: from its readings to its findings."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from motewatch.core.arrays import Floats, Ints
from motewatch.diagnosis.companions import Others, note_companions
from motewatch.diagnosis.copies import twins
from motewatch.diagnosis.corroboration import GridTrace, Trace
from motewatch.diagnosis.dropouts import Silence, find_silences
from motewatch.diagnosis.findings import Finding
from motewatch.diagnosis.hindsight import gather
from motewatch.diagnosis.judgement import judge
from motewatch.diagnosis.lesson import study
from motewatch.diagnosis.quantity import Quantity
from motewatch.diagnosis.sampling import choose_sample, is_sampled
from motewatch.diagnosis.settings import Stated
from motewatch.readings.extent import measure_extent, micros
from motewatch.readings.grid import Timeline
from motewatch.readings.series import Placement, Series, positions_of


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
    others: Others,
) -> Examination:
    """Examine a variable's ``rows``, beside the ``others``."""
    series, placement = arranged
    places, aids = positions_of(series.sensors, positions), {} if method else others
    if is_sampled(series.counts):
        sample, share = _sample_of(rows)
        lesson = study(variable, sample, places, stated, aids, share)[0]
        view = lesson.view(series, aids)
    else:
        lesson, view = study(variable, series, places, stated, aids)
    ticks, clock = ticks_of(rows, placement), view.timeline.seconds
    judged = judge(lesson, view, method, ticks)
    homes = gather(judged.stretches)
    note_companions(list(dict.fromkeys(homes)), lesson.links, view.comparison, view.unaided)
    end = clock[clock <= lesson.dates[1]][-1]
    return Examination(
        variable=variable,
        quantity=lesson.quantity,
        series=view.series,
        placement=placement,
        timeline=view.timeline,
        marks=judged.marks,
        score=judged.score,
        expected=judged.expected,
        marked=judged.marked,
        numbers=judged.numbers,
        sensors=series.sensors,
        counts=series.counts,
        began=series.seconds[series.starts[:-1]],
        heard=ticks(series.starts[1:] - 1).tolist(),
        near=lesson.model.near,
        homes=homes,
        trace=GridTrace.of(series.sensors, clock, view.unaided.context) if others else None,
        silences=find_silences(view.series, lesson.waits, judged.dated, end),
        twins=twins(lesson.feeds),
    )


def ticks_of(rows: pl.DataFrame, placement: Placement) -> Callable[[Ints], Ints]:
    """A function from entries to their times, as those were written."""
    return lambda entries: rows["time"].to_physical().gather(placement.rows[entries]).to_numpy()


def _sample_of(rows: pl.DataFrame) -> tuple[Series, float]:
    times, codes = micros(rows["time"]), rows["sensor"].to_physical().to_numpy()
    sample = choose_sample(measure_extent(times, codes, rows["value"].to_numpy()))
    return sample.arrange(rows.filter(sample.holds(times, codes))), sample.share
