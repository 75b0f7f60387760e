"""The last stage of a piece: its verdicts and aggregates, once the incidents are known."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from motewatch.api.archive.pieces import Piece
from motewatch.api.archive.scratch import read_frame, whole, write_frame
from motewatch.core.arrays import Bools, Ints
from motewatch.diagnosis.conclusions import finish, oddities
from motewatch.diagnosis.examination import Marking
from motewatch.diagnosis.findings import Finding
from motewatch.diagnosis.incidents import Incident
from motewatch.diagnosis.lesson import timeline_of
from motewatch.diagnosis.quantity import Quantity
from motewatch.diagnosis.schema import FLAGGED, count_flags, readings_schema
from motewatch.diagnosis.trust import tally
from motewatch.readings.extent import micros
from motewatch.readings.series import Placement, Series, to_series
from motewatch.report.thinning import even_cuts, first_extremes


@dataclass(frozen=True)
class Outcome:
    """The ``homes`` of a piece's stretches, their ``incidents`` and the variable's dropouts.

    The ``clock`` is that of the piece's outline, if it has one.
    """

    quantity: Quantity
    clock: tuple[float, float] | None
    homes: list[Finding]
    incidents: list[Incident]


@dataclass(frozen=True)
class Totals:
    """What the result needs of a finished piece. ``shown`` are the readings for the report."""

    tallies: pl.DataFrame
    flags: Counter[int]
    oddities: Counter[str]
    shown: pl.DataFrame


def finish_piece(piece: Piece, outcome: Outcome, stride: int) -> Totals | None:
    """Store the piece's ``verdicts.parquet`` and ``totals``. None if it owns no row."""
    rows, variable = piece.rows(), piece.cut.variable
    rows = rows.filter(piece.hosts(rows))
    owned = piece.holds(micros(rows["time"]))
    if not owned.any():
        return None
    marking, odd, shown = None, Counter[str](), np.zeros(rows.height, np.bool_)
    if outcome.clock:
        series, placement = to_series(rows)
        stored = read_frame(piece.folder / "marks")
        numbers = stored["stretch"].to_numpy()
        marked = np.flatnonzero(numbers >= 0)
        marking = Marking(
            variable=variable,
            series=series,
            placement=placement,
            timeline=timeline_of(series, *outcome.clock),
            quantity=outcome.quantity,
            marks=stored["mark"].to_numpy(),
            score=stored["score"].to_numpy(writable=True),
            expected=stored["expected"].to_numpy(writable=True),
            marked=marked,
            numbers=numbers[marked],
        )
        odd = oddities(marking, owned)
    verdicts, aggregates = finish(rows, marking, outcome.homes, outcome.incidents)
    if marking:
        flagged: Bools = verdicts["flag"].is_in(FLAGGED).to_numpy()
        shown[_shown(marking.series, marking.placement, flagged, stride)] = True
    for totals in aggregates:
        write_frame(totals.filter(piece.holds(micros(totals["time"]))), piece.folder / "totals")
    # Streamed, so that no copy of the whole is made.
    own = verdicts.with_columns(owned=owned).lazy().filter("owned").drop("owned")
    text = readings_schema(piece.cut.time)
    with whole(piece.folder / "verdicts.parquet") as draft:
        own.cast(text).sink_parquet(draft)
    return Totals(
        tally(own).collect(engine="streaming").cast({"sensor": pl.String}),
        count_flags(own.select("flag").collect()),
        odd,
        verdicts.filter(shown & owned).cast(text),
    )


def _shown(series: Series, placement: Placement, flagged: Bools, stride: int) -> Ints:
    """The rows with the lowest, the highest and a flagged value of every ``stride`` entries."""
    if stride <= 3:
        return placement.rows
    edges = even_cuts(series.starts[:-1], series.starts[1:], series.counts // stride)
    cuts, flagged = edges[:-1][np.diff(edges) > 0], flagged[placement.rows]
    worst = first_extremes(flagged, cuts, np.maximum)
    extremes = [first_extremes(series.values, cuts, each) for each in (np.minimum, np.maximum)]
    ends = series.starts[:-1], series.starts[1:] - 1
    return placement.rows.take(np.concatenate([*extremes, *ends, worst[flagged[worst]]]))
