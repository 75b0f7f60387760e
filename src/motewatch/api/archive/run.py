"""Scan an archive: count it, deal it into pieces, examine them, conclude, and finish them."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import polars as pl

from motewatch.api.archive.census import Census, take_census
from motewatch.api.archive.examining import Outline, examine_piece
from motewatch.api.archive.finishing import Totals, finish_piece
from motewatch.api.archive.joining import join_outlines
from motewatch.api.archive.layout import lay_out
from motewatch.api.archive.result import ArchiveResult, Overview
from motewatch.api.archive.source import Archive, open_archive
from motewatch.api.archive.spill import Piece, make_pieces, spill
from motewatch.api.archive.writing import write_aggregates, write_readings
from motewatch.api.result import check_outputs
from motewatch.api.scan import Progress, check_method
from motewatch.core.cluster import open_cluster, run_all
from motewatch.core.errors import InputError
from motewatch.core.kernel import COMPILING, announcing
from motewatch.core.output import staged, write_csv
from motewatch.diagnosis.conclusions import conclude, notes_on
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
        archive = open_archive(paths, sensors, options)
        with (
            staged(folder, archive.paths) as scratch,
            TemporaryDirectory(prefix=".pieces-", dir=folder, ignore_cleanup_errors=True) as work,
        ):
            census = take_census(archive.rows, piece_readings // _MOMENTS_A_PIECE | 1, Path(work))
            settings.require_known(list(census.counts))
            positions, notes = archive.place(census.sensors)
            places = positions_of(census.sensors, positions)
            layouts = lay_out(census.counts, census.moments, places, piece_readings)
            pieces = make_pieces(census, layouts, archive.time, Path(work))
            archive = replace(archive, notes=archive.notes + notes)
            run = _Run(archive, census, positions, pieces, executor, report)
            overview = run.scan(settings, method, scratch)
    report("Done", 1.0)
    return ArchiveResult(folder, overview)


@dataclass(frozen=True)
class _Run:
    archive: Archive
    census: Census
    positions: pl.DataFrame | None
    pieces: dict[str, list[Piece]]
    executor: Executor | None
    report: Progress

    def scan(self, settings: Settings, method: str | None, scratch: Path) -> Overview:
        """Write the results into ``scratch``."""
        archive = self.archive
        self._spill()
        outlines = self._examine(settings, method)
        self.report("Explaining", 0.7)
        accounts = []
        homes: dict[Finding, Finding] = {}
        for pieces in self.pieces.values():
            account, found = join_outlines(
                pieces[0], [outlines[p] for p in pieces if p in outlines]
            )
            accounts.append(account)
            homes |= found
        incidents = conclude(accounts, archive.units, archive.time)
        ids = {
            piece: [homes[finding].incident for _, finding in outline.findings]
            for piece, outline in outlines.items()
        }
        quantities = {each.variable: each.quantity for each in accounts}
        totals = self._finish(quantities, ids, incidents)

        self.report("Writing the results", 0.85)
        with ThreadPoolExecutor(1) as beside:
            path = scratch / "readings.parquet"
            writing = beside.submit(write_readings, self.pieces, archive.time, path)
            overview = self._sum_up(quantities, totals, incidents, scratch)
            write_csv(overview.incidents, scratch / "incidents.csv")
            write_csv(overview.sensors, scratch / "sensors.csv")
            (scratch / "report.html").write_bytes(overview.html().encode())
            writing.result()
        return overview

    def _sum_up(
        self,
        quantities: dict[str, Quantity],
        totals: dict[Piece, Totals],
        incidents: list[Incident],
        scratch: Path,
    ) -> Overview:
        archive = self.archive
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
            self.positions,
            archive.units,
            notes,
            flags=sum((each.flags for each in totals.values()), Counter[int]()),
            paths=archive.files,
        )

    def _spill(self) -> None:
        census = self.census
        jobs = [
            (batch, serial, self.pieces, census.numbers, census.counts)
            for serial, batch in enumerate(census.batches)
        ]
        dealt = self._each("Cutting batch", 0.05, 0.15, spill, jobs)
        for batch, _ in zip(census.batches, dealt, strict=True):
            for spent in batch:
                spent.unlink()

    def _examine(self, settings: Settings, method: str | None) -> dict[Piece, Outline]:
        def beside(piece: Piece) -> list[Piece]:
            alike = (own for own in self.pieces.values() if own[0].layout is piece.layout)
            return [own[piece.number] for own in alike if own[0].variable != piece.variable]

        jobs = [
            (
                piece,
                beside(piece),
                len(self.pieces),
                self.positions,
                settings.of(name),
                method,
            )
            for name, pieces in self.pieces.items()
            for piece in pieces
        ]
        outlines = self._each("Checking piece", 0.15, 0.7, examine_piece, jobs)
        return {job[0]: found for job, found in zip(jobs, outlines, strict=True) if found}

    def _finish(
        self,
        quantities: dict[str, Quantity],
        ids: dict[Piece, list[int]],
        incidents: list[Incident],
    ) -> dict[Piece, Totals]:
        readings = sum(int(counts.sum()) for counts in self.census.counts.values())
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
        results = self._each("Flagging piece", 0.72, 0.85, finish_piece, jobs)
        for (piece, *_), finished in zip(jobs, results, strict=True):
            if finished:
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
        function: Callable[..., Result],
        jobs: list[Any],
    ) -> Iterator[Result]:
        """Run a stage, and yield each job's result in turn."""
        with closing(run_all(self.executor, function, jobs)) as results:
            for done in range(len(jobs)):
                share = start + (stop - start) * done / len(jobs)
                self.report(f"{stage} {done + 1:,} of {len(jobs):,}", share)
                yield next(results)
