"""Learn from a district's sample; then examine a piece, store its marks and outline its finds."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from motewatch.api.archive.beside import read_beside
from motewatch.api.archive.pieces import Cut, Piece
from motewatch.api.archive.scratch import write_frame
from motewatch.api.archive.traces import Stored, store_trace
from motewatch.core.arrays import Bools, Ints
from motewatch.diagnosis.companions import Others, note_companions
from motewatch.diagnosis.copies import twins
from motewatch.diagnosis.corroboration import GridTrace
from motewatch.diagnosis.examination import ticks_of
from motewatch.diagnosis.findings import Finding
from motewatch.diagnosis.hindsight import gather
from motewatch.diagnosis.judgement import judge
from motewatch.diagnosis.lesson import Lesson, View, study
from motewatch.diagnosis.quantity import Quantity
from motewatch.diagnosis.sampling import Sample
from motewatch.diagnosis.settings import Stated
from motewatch.readings.extent import micros
from motewatch.readings.series import Series, positions_of, to_series


@dataclass(frozen=True)
class Brief:
    """What a variable is examined with. ``others`` may predict it, and a trace may be wanted."""

    positions: pl.DataFrame | None
    stated: Stated
    method: str | None
    others: list[Cut]
    traced: bool

    def beside(self, piece: Piece) -> Others:
        """The other variables, at the times that a piece sees."""
        return {cut.variable: partial(read_beside, cut, piece) for cut in self.others}

    def study(self, piece: Piece, series: Series, share: float = 1.0) -> tuple[Lesson, View]:
        """Learn from a piece's readings, which are this share of its district's."""
        cut, places = piece.cut, positions_of(series.sensors, self.positions)
        return study(cut.variable, series, places, self.stated, self.beside(piece), share)


@dataclass(frozen=True)
class Outline:
    """What a piece found in the readings that it owns. Sensors have the archive's numbers.

    ``stretches`` number a sensor's readings from its first in the slab. ``runs`` has a row for
    each unbroken run of them. The ``clock`` is the lesson's step and origin.
    """

    slab: int
    quantity: Quantity
    clock: tuple[float, float]
    stretches: list[Finding]
    runs: pl.DataFrame
    near: dict[int, list[int]]
    twins: list[tuple[int, ...]]
    trace: Stored | None


def study_sample(piece: Piece, sample: Sample, brief: Brief) -> Lesson:
    """What all the pieces of a district are examined by, from the piece that holds its sample."""
    return brief.study(piece, sample.arrange(piece.rows()), sample.share)[0]


def examine_piece(piece: Piece, brief: Brief, lesson: Lesson | None) -> Outline | None:
    """Examine a piece by its district's lesson, or else by its own. None if it owns no value."""
    rows = piece.rows()
    series, placement = to_series(rows)
    hosted = piece.hosts(rows)[placement.rows]
    owned = hosted & piece.holds(micros(rows["time"]))[placement.rows]
    if not owned.any():
        return None
    if lesson:
        view = lesson.view(series, brief.beside(piece))
    else:
        lesson, view = brief.study(piece, series)
    series, ticks = view.series, ticks_of(rows, placement)
    judged = judge(lesson, view, brief.method, ticks, None if owned.all() else owned)
    numbers = np.full(len(owned), -1, np.int32)
    numbers[judged.marked] = judged.numbers
    marks = {"mark": judged.marks, "score": judged.score, "expected": judged.expected}
    write_frame(pl.DataFrame(marks | {"stretch": numbers}).filter(hosted), piece.folder / "marks")

    codes = pl.Series(series.sensors, dtype=rows.schema["sensor"]).to_physical().to_numpy()
    first, last = _runs(series, owned, judged.dated, lesson)
    whose = series.owners(first)
    runs = {
        "sensor": codes[whose].astype(np.int64),
        "slab": piece.slab,
        "start": series.seconds[first],
        "end": series.seconds[last],
        "heard": ticks(last),
        "count": last - first + 1,
        "dated": judged.dated[first],
        "wait": lesson.waits[whose],
        "interval": series.intervals[whose],
    }
    mine, opening = np.unique(whose, return_index=True)
    _note_companions(judged.stretches, lesson, view)
    _renumber(judged.stretches, codes, dict(zip(mine.tolist(), first[opening], strict=True)))
    trace = None
    if brief.traced:
        whole = GridTrace.of(series.sensors, view.timeline.seconds, view.unaided.context)
        trace = store_trace(piece, whole, [series.sensors[own] for own in mine])
    return Outline(
        piece.slab,
        lesson.quantity,
        (lesson.step, lesson.origin),
        judged.stretches,
        pl.DataFrame(runs),
        dict(zip(codes[mine].tolist(), codes[lesson.model.near[mine]].tolist(), strict=True)),
        [tuple(codes[list(feed)].tolist()) for feed in twins(lesson.feeds)],
        trace,
    )


def _runs(series: Series, owned: Bools, dated: Bools, lesson: Lesson) -> tuple[Ints, Ints]:
    """The first and last entries of the owned runs that no silence or wrong date breaks."""
    opens = np.ones(len(owned) + 1, np.bool_)
    opens[1:-1] = (owned[1:] != owned[:-1]) | (dated[1:] != dated[:-1])
    waits = np.diff(series.seconds)
    long = np.flatnonzero(waits > lesson.waits.min())
    opens[long + 1] |= waits[long] > lesson.waits[series.owners(long)]
    opens[series.starts] = True
    edges = np.flatnonzero(opens)
    kept = owned[edges[:-1]]
    return edges[:-1][kept], edges[1:][kept] - 1


def _note_companions(stretches: list[Finding], lesson: Lesson, view: View) -> None:
    """Tell each stretch what holds for the finding that it joins, as far as the piece sees that."""
    aided = {link.sensor for link in lesson.links}
    own = [each for each in stretches if each.sensor in aided]
    homes = gather([replace(each, sums=list(each.sums)) for each in own])
    note_companions(list(dict.fromkeys(homes)), lesson.links, view.comparison, view.unaided)
    for stretch, home in zip(own, homes, strict=True):
        stretch.companion, stretch.own_share = home.companion, home.own_share
        stretch.certainty = min(stretch.certainty, home.certainty)


def _renumber(stretches: list[Finding], codes: Ints, origins: dict[int, Ints]) -> None:
    for each in stretches:
        origin = int(origins[each.sensor])
        each.first, each.last = each.first - origin, each.last - origin
        each.sensor, each.witnesses = int(codes[each.sensor]), codes[each.witnesses].tolist()
        each.source = int(codes[each.source]) if each.source >= 0 else -1
