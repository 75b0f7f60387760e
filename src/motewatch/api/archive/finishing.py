"""The second stage of a piece: its verdicts and aggregates, once the incidents are known."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from motewatch.api.archive.spill import Piece, read_frame, write_frame
from motewatch.core.arrays import Ints
from motewatch.diagnosis.conclusions import finish, oddities
from motewatch.diagnosis.examination import Marking
from motewatch.diagnosis.incidents import Incident
from motewatch.diagnosis.quantity import Quantity
from motewatch.diagnosis.schema import FLAGGED, KINDS, readings_schema
from motewatch.diagnosis.trust import tally
from motewatch.readings.grid import lay_timeline
from motewatch.readings.series import Placement, Series, to_series
from motewatch.report.thinning import even_cuts, first_extremes


@dataclass(frozen=True)
class Totals:
    """What the result needs of a finished piece. ``shown`` are the readings for the report."""

    tallies: pl.DataFrame
    flags: Counter[int]
    oddities: Counter[str]
    shown: pl.DataFrame


def finish_piece(
    piece: Piece, quantity: Quantity, ids: list[int], incidents: list[Incident], stride: int
) -> Totals | None:
    """Store ``verdicts-BLOCK`` and ``totals-BLOCK`` for each block that the piece owns.

    ``ids`` has the incident of each of its findings, or 0. ``incidents`` need hold no others
    but the dropouts.
    """
    rows = piece.rows()
    owned, blocks = piece.owns(rows)
    rows, blocks = rows.filter(owned), blocks[owned]
    if rows.is_empty():
        return None
    series, placement = to_series(rows)
    marking, odd = None, Counter[str]()
    if series.sensors:
        stored = read_frame(piece.folder / "marks")[placement.rows]
        numbers = stored["finding"].to_numpy()
        marked = np.flatnonzero(numbers >= 0)
        marking = Marking(
            variable=piece.variable,
            series=series,
            placement=placement,
            timeline=lay_timeline(series),
            quantity=quantity,
            marks=stored["mark"].to_numpy(),
            score=stored["score"].to_numpy(writable=True),
            expected=stored["expected"].to_numpy(writable=True),
            marked=marked,
            numbers=numbers[marked],
        )
        odd = oddities(marking)
    verdicts, aggregates = finish(rows, marking, ids, incidents)
    verdicts = verdicts.cast({"kind": pl.Enum(KINDS)})
    _store(piece, "verdicts", verdicts, blocks)
    for totals in aggregates:
        _store(
            piece, "totals", totals, piece.layout.blocks(totals["time"].to_physical().to_numpy())
        )
    return Totals(
        tally(verdicts.lazy()).collect().cast({"sensor": pl.String}),
        Counter(dict(verdicts["flag"].value_counts().iter_rows())),
        odd,
        verdicts[_shown(series, placement, verdicts, stride)].cast(readings_schema(piece.time)),
    )


def _store(piece: Piece, name: str, frame: pl.DataFrame, blocks: Ints) -> None:
    parts = frame.with_columns(block=blocks).partition_by("block", as_dict=True, include_key=False)
    for (block,), part in parts.items():
        write_frame(part, piece.folder / f"{name}-{block}")


def _shown(series: Series, placement: Placement, verdicts: pl.DataFrame, stride: int) -> Ints:
    """The rows with the lowest, the highest and a flagged value of every ``stride`` entries."""
    if stride <= 3 or not series.sensors:
        return placement.rows
    edges = even_cuts(series.starts[:-1], series.starts[1:], series.counts // stride)
    cuts = np.unique(edges)[:-1]
    flagged = verdicts["flag"].is_in(FLAGGED).to_numpy()[placement.rows]
    worst = first_extremes(flagged, cuts, np.maximum)
    extremes = [first_extremes(series.values, cuts, each) for each in (np.minimum, np.maximum)]
    ends = series.starts[:-1], series.starts[1:] - 1
    return placement.rows.take(np.unique(np.concatenate([*extremes, *ends, worst[flagged[worst]]])))
