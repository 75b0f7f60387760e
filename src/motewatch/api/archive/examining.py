"""The first stage of a piece: examine it, store its marks, and outline what it found."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from motewatch.api.archive.spill import Piece, write_frame
from motewatch.api.archive.traces import Stored, store_trace
from motewatch.core.arrays import Floats, Ints
from motewatch.diagnosis import findings as sums
from motewatch.diagnosis.corroboration import GridTrace
from motewatch.diagnosis.dropouts import patience, stray_steps
from motewatch.diagnosis.examination import Examination, examine
from motewatch.diagnosis.findings import Finding
from motewatch.diagnosis.quantity import Quantity
from motewatch.diagnosis.settings import Stated
from motewatch.readings.series import DAY, Series, to_series


@dataclass(frozen=True)
class Outline:
    """What a piece found in the readings that it owns. Sensors have the archive's numbers.

    ``findings`` come with their block, and number readings from the block's first. ``runs`` has
    a row for each unbroken run of a sensor's readings within a block.
    """

    quantity: Quantity
    findings: list[tuple[int, Finding]]
    runs: pl.DataFrame
    near: dict[int, list[int]]
    twins: list[tuple[int, ...]]
    trace: Stored | None


class _Others(Mapping[str, Series]):
    """The same piece of other variables, each read only if it is asked for."""

    def __init__(self, pieces: list[Piece], variables: int) -> None:
        self._pieces, self._variables = {each.variable: each for each in pieces}, variables

    def __getitem__(self, variable: str) -> Series:
        return to_series(self._pieces[variable].rows())[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._pieces)

    def __len__(self) -> int:
        return len(self._pieces)

    def __bool__(self) -> bool:
        # A trace is wanted even if the other variables are cut differently.
        return self._variables > 1


def examine_piece(
    piece: Piece,
    others: list[Piece],
    variables: int,
    positions: pl.DataFrame | None,
    stated: Stated,
    method: str | None,
) -> Outline | None:
    """Examine a piece as the in-memory scan would a whole variable. None if it owns no value."""
    rows = piece.rows()
    owned, blocks = piece.owns(rows)
    series, placement = to_series(rows)
    entries = np.flatnonzero(owned[placement.rows])
    if not len(entries):
        return None
    beside = _Others(others, variables)
    in_strand = blocks % piece.layout.strands == piece.number % piece.layout.strands
    share = min(len(blocks) / in_strand.sum() / piece.layout.strands, 1.0)
    found = examine(
        piece.variable, rows, (series, placement), positions, stated, method, beside, share
    )
    codes = rows["sensor"].to_physical().gather(placement.rows[series.starts[:-1]]).to_numpy()
    sensors, blocks = series.owners(entries), blocks[placement.rows[entries]]
    ticks = rows["time"].to_physical().to_numpy()[placement.rows[entries]]
    opens = np.append(True, (sensors[1:] != sensors[:-1]) | (blocks[1:] != blocks[:-1]))
    findings, numbers = _own_findings(found, entries, blocks, ticks, np.flatnonzero(opens))
    for _, finding in findings:
        finding.sensor, finding.witnesses = (
            int(codes[finding.sensor]),
            codes[finding.witnesses].tolist(),
        )
        finding.source = int(codes[finding.source]) if finding.source >= 0 else -1

    at = placement.entries[owned]
    marks = {"mark": found.marks, "score": found.score, "expected": found.expected}
    stored = {name: column[at] for name, column in (marks | {"finding": numbers}).items()}
    write_frame(pl.DataFrame(stored), piece.folder / "marks")

    waits = patience(series, found.quantity.on_change)
    seconds = series.seconds[entries]
    dated = ~stray_steps(found.timeline.seconds)[found.timeline.cells[entries]]
    opens[1:] |= (np.diff(seconds) > waits[sensors[1:]]) | (dated[1:] != dated[:-1])
    first = np.flatnonzero(opens)
    last, whose = np.append(first[1:], len(entries)) - 1, sensors[first]
    runs = pl.DataFrame(
        {
            "sensor": codes[whose].astype(np.int64),
            "block": blocks[first],
            "start": seconds[first],
            "end": seconds[last],
            "heard": ticks[last],
            "count": last - first + 1,
            "dated": dated[first],
            "wait": waits[whose],
            "interval": series.intervals[whose],
        }
    )
    mine = np.unique(whose)
    return Outline(
        found.quantity,
        findings,
        runs,
        dict(zip(codes[mine].tolist(), codes[found.near[mine]].tolist(), strict=True)),
        [tuple(codes[list(feed)].tolist()) for feed in found.twins],
        store_trace(piece, found.trace, [series.sensors[own] for own in mine])
        if isinstance(found.trace, GridTrace)
        else None,
    )


def _own_findings(
    found: Examination, entries: Ints, blocks: Ints, ticks: Ints, opens: Ints
) -> tuple[list[tuple[int, Finding]], Ints]:
    """Cut the findings down to the owned ``entries``, block by block.

    Also returns, for every entry, the number of its finding among these, or -1.
    """
    distinct = {finding: number for number, finding in enumerate(found.findings)}
    homes = np.full(len(found.marks), -1, np.int32)
    homes[found.marked] = np.array([distinct[home] for home in found.homes], int)[found.numbers]
    marked = np.flatnonzero(homes[entries] >= 0)
    marked = marked[np.argsort(homes[entries[marked]], kind="stable")]
    changes = np.diff(homes[entries[marked]]) | np.diff(blocks[marked])
    numbers = np.full(len(homes), -1, np.int32)
    wholes = list(distinct)
    findings: list[tuple[int, Finding]] = []
    for part in np.split(marked, np.flatnonzero(changes) + 1) if len(marked) else ():
        own = entries[part]
        numbers[own] = len(findings)
        home, seconds = wholes[homes[own[0]]], found.series.seconds[own]
        origin = opens[np.searchsorted(opens, part[0], side="right") - 1]
        finding = replace(
            home,
            first=int(part[0] - origin),
            last=int(part[-1] - origin),
            start=int(ticks[part[0]]),
            end=int(ticks[part[-1]]),
            seconds=float(seconds[0]),
            sums=home.sums if len(own) == home.count else _share(home, seconds),
        )
        findings.append((int(blocks[part[0]]), finding))
    return findings, numbers


def _share(home: Finding, seconds: Floats) -> list[float]:
    """The sums over some of a finding's readings, taking its misses to follow their trend."""
    days = (seconds - seconds[0]) / DAY
    since = (seconds - home.seconds) / DAY - home.mean(sums.TIME)
    trend = home.mean(sums.MISS) + home.rate * since
    left = home.mean(sums.SQUARE) - home.mean(sums.MISS) ** 2 - home.rate**2 * home.time_variance
    shares = [total * len(days) / home.count for total in home.sums]
    shares[sums.COUNT] = float(len(days))
    shares[sums.MISS] = float(trend.sum())
    shares[sums.SQUARE] = float((trend**2).sum() + len(days) * max(left, 0))
    shares[sums.TIME] = float(days.sum())
    shares[sums.TIME_SQUARE] = float((days**2).sum())
    shares[sums.TIME_MISS] = float((days * trend).sum())
    return shares
