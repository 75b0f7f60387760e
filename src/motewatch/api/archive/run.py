"""Scan an archive: count it, deal it into pieces, examine them, conclude, and finish them."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import polars as pl

from motewatch.api.archive.examining import Outline, examine_piece
from motewatch.api.archive.finishing import Totals, finish_piece
from motewatch.api.archive.joining import join_outlines
from motewatch.api.archive.layout import lay_out
from motewatch.api.archive.result import ArchiveResult, Overview
from motewatch.api.archive.source import Archive, open_archive
from motewatch.api.archive.spill import Piece, spill
from motewatch.api.archive.writing import write_aggregates, write_readings
from motewatch.api.result import check_outputs
from motewatch.api.scan import Progress, check_method, notes_on
from motewatch.core.cluster import open_cluster, run_all
from motewatch.core.errors import InputError
from motewatch.core.kernel import COMPILING, announcing
from motewatch.core.output import staged, write_csv
from motewatch.diagnosis.conclusions import conclude
from motewatch.diagnosis.findings import Finding
from motewatch.diagnosis.incidents import Incident, incident_frame
from motewatch.diagnosis.quantity import Quantity
from motewatch.diagnosis.settings import Config, Settings, load_settings
from motewatch.diagnosis.trust import rate_tallies
from motewatch.readings import ReadOptions
from motewatch.readings.series import positions_of

Result = TypeVar("Result")

PIECE_READINGS = 6_000_000
FEWEST_PIECE_READINGS = 1_000
# The report chooses its points from about this many readings.
SHOWN_READINGS = 3_000_000
_MOMENTS_A_PIECE = 20_000


def scan_archive(
    paths: Any,
    out: str | os.PathLike[str],
    sensors: Any = None,
    *,
    options: ReadOptions | None = None,
    config: Config = None,
    method: str | None = None,
    cluster: str | Executor | None = None,
    progress: Progress | None = None,
    piece_readings: int = PIECE_READINGS,
) -> ArchiveResult:
    """Scan Parquet or CSV files of any size, and write what `ScanResult.save` would into ``out``.

    If anything fails, what the folder held before stays as it was.

    Parameters
    ----------
    paths
        One or more files, a folder or a pattern.
    sensors, options, config, method, progress
        As for `motewatch.scan`.
    cluster
        A Dask scheduler's address, ``"local"`` or an executor. Its workers must see ``out``
        under the same path. The result does not depend on where the pieces ran.
    piece_readings
        About how many readings a piece gives verdicts on. Memory grows with it.
    """
    report = progress or (lambda _stage, _share: None)
    settings, folder = load_settings(config), Path(out).absolute()
    check_method(method)
    check_outputs(folder)
    if piece_readings < FEWEST_PIECE_READINGS:
        raise InputError(
            f"piece_readings must be at least {FEWEST_PIECE_READINGS:,}, not {piece_readings}"
        )
    compiling = announcing(lambda: report(COMPILING, 0.15))
    with open_cluster(cluster) as executor, compiling:
        report("Reading", 0.0)
        archive = open_archive(paths, sensors, options, piece_readings // _MOMENTS_A_PIECE | 1)
        settings.require_known(list(archive.counts))
        places = positions_of(archive.sensors, archive.positions)
        layouts = lay_out(archive.counts, archive.moments, places, piece_readings)
        with (
            staged(folder, archive.paths) as scratch,
            TemporaryDirectory(prefix=".pieces-", dir=folder, ignore_cleanup_errors=True) as work,
        ):
            report("Cutting into pieces", 0.05)
            run = _Run(archive, spill(archive, layouts, Path(work)), executor, report)
            overview = run.scan(settings, method, scratch)
            write_csv(overview.incidents, scratch / "incidents.csv")
            write_csv(overview.sensors, scratch / "sensors.csv")
            (scratch / "report.html").write_bytes(overview.html().encode())
    report("Done", 1.0)
    return ArchiveResult(folder, overview)


@dataclass(frozen=True)
class _Run:
    archive: Archive
    pieces: dict[str, list[Piece]]
    executor: Executor | None
    report: Progress

    def scan(self, settings: Settings, method: str | None, scratch: Path) -> Overview:
        """Write the two large frames into ``scratch``, and return the rest."""
        archive = self.archive
        outlines = self._examine(settings, method)
        self.report("Explaining", 0.7)
        examinations = []
        homes: dict[Finding, Finding] = {}
        for pieces in self.pieces.values():
            examined, found = join_outlines(
                pieces[0], [outlines[p] for p in pieces if p in outlines]
            )
            examinations.append(examined)
            homes |= found
        incidents = conclude(examinations, archive.units, archive.time)
        ids = {
            piece: [homes[finding].incident for _, finding in outline.findings]
            for piece, outline in outlines.items()
        }
        quantities = {each.variable: each.quantity for each in examinations}
        totals = self._finish(quantities, ids, incidents)

        self.report("Writing the results", 0.85)
        write_readings(self.pieces, archive.time, scratch / "readings.parquet")
        aggregates = write_aggregates(
            self.pieces, quantities, archive.time, scratch / "aggregates.parquet"
        )
        notes = list(archive.notes)
        for name, pieces in self.pieces.items():
            odd = sum((totals[p].oddities for p in pieces if p in totals), Counter[str]())
            notes += notes_on(name, quantities[name], odd)
        tallies = (
            pl.concat(each.tallies for each in totals.values())
            .group_by("sensor")
            .agg(pl.exclude("first", "last").sum(), pl.col("first").min(), pl.col("last").max())
        )
        listed = incident_frame(incidents, archive.time)
        return Overview(
            pl.concat(each.shown for each in totals.values()),
            listed,
            rate_tallies(tallies, listed),
            aggregates,
            archive.positions,
            archive.units,
            notes,
            flags=sum((each.flags for each in totals.values()), Counter[int]()),
            paths=archive.files,
        )

    def _examine(self, settings: Settings, method: str | None) -> dict[Piece, Outline]:
        def beside(piece: Piece) -> list[Piece]:
            alike = (own for own in self.pieces.values() if own[0].layout is piece.layout)
            return [own[piece.number] for own in alike if own[0].variable != piece.variable]

        jobs = [
            (
                piece,
                beside(piece),
                len(self.pieces),
                self.archive.positions,
                settings.of(name),
                method,
            )
            for name, pieces in self.pieces.items()
            for piece in pieces
        ]
        return dict(self._each("Checking", 0.15, 0.7, examine_piece, jobs))

    def _finish(
        self,
        quantities: dict[str, Quantity],
        ids: dict[Piece, list[int]],
        incidents: list[Incident],
    ) -> dict[Piece, Totals]:
        readings = sum(int(counts.sum()) for counts in self.archive.counts.values())
        stride = 2 * readings // SHOWN_READINGS
        jobs = []
        for name, pieces in self.pieces.items():
            gaps = [each for each in incidents if each.silences(name)]
            for piece in pieces:
                own = ids.get(piece, [])
                told = [incidents[each - 1] for each in sorted(set(own) - {0})] + gaps
                bare = [replace(each, findings=[], summary="") for each in told]
                jobs.append((piece, quantities[name], own, bare, stride))
        totals = {}
        for piece, finished in self._each("Flagging", 0.72, 0.85, finish_piece, jobs):
            totals[piece] = finished
            for pattern in ("rows-*", "marks", "*.npy"):
                for spent in piece.folder.glob(pattern):
                    spent.unlink()
        return totals

    def _each(
        self,
        stage: str,
        start: float,
        stop: float,
        function: Callable[..., Result | None],
        jobs: list[Any],
    ) -> Iterator[tuple[Piece, Result]]:
        """Run a stage, and yield the pieces that have something to show for it."""
        results = run_all(self.executor, function, jobs)
        for done, (piece, *_) in enumerate(jobs):
            share = start + (stop - start) * done / len(jobs)
            self.report(f"{stage} piece {done + 1:,} of {len(jobs):,}", share)
            if (result := next(results)) is not None:
                yield piece, result
