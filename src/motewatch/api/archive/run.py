"""Scan an archive: count it, deal it into pieces, learn, examine them, conclude and finish them."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import polars as pl

from motewatch.api.archive.census import BATCH_READINGS, Census, count_portion, join_counts
from motewatch.api.archive.examining import Brief, Outline, examine_piece, study_sample
from motewatch.api.archive.finishing import Outcome, Totals, finish_piece
from motewatch.api.archive.joining import join_outlines
from motewatch.api.archive.layout import lay_out
from motewatch.api.archive.pieces import Cut, Piece
from motewatch.api.archive.result import ArchiveResult, Overview
from motewatch.api.archive.source import Archive, open_archive
from motewatch.api.archive.spill import spill
from motewatch.api.archive.writing import write_aggregates, write_readings
from motewatch.api.result import check_outputs
from motewatch.core.cluster import open_cluster, run_all
from motewatch.core.errors import InputError
from motewatch.core.kernel import COMPILING, announcing
from motewatch.core.output import staged, write_csv
from motewatch.core.progress import Progress, unreported
from motewatch.diagnosis.conclusions import conclude, notes_on
from motewatch.diagnosis.findings import Finding
from motewatch.diagnosis.incidents import Incident, incident_frame
from motewatch.diagnosis.methods import check_method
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
        A Dask scheduler's address, ``"local"`` or an executor. Its workers must see the
        archive and ``out`` under the same paths. The result is the same wherever it ran.
    piece_readings
        About how many readings a piece gives verdicts on. Memory grows with it.
    """
    report = progress or unreported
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
        archive = open_archive(paths, sensors, options, executor)
        with (
            staged(folder, archive.paths) as scratch,
            TemporaryDirectory(prefix=".pieces-", dir=folder, ignore_cleanup_errors=True) as work,
        ):
            stages = _Stages(executor, report)
            census = stages.count(archive, Path(work))
            settings.require_known(list(census.extents))
            positions, notes = archive.place(census.sensors)
            cuts = _cuts(census, positions, archive.time, piece_readings, Path(work))
            stages.spill(census, cuts)
            outlines = stages.examine(_briefs(cuts, positions, settings, method))
            report("Explaining", 0.7)
            quantities, homes, incidents = _conclude(cuts, outlines, archive)
            totals = stages.finish(_outcomes(cuts, outlines, quantities, homes, incidents))
            report("Writing the results", 0.95)
            archive = replace(archive, notes=archive.notes + notes)
            overview = _write(archive, positions, quantities, totals, incidents, scratch)
    report("Done", 1.0)
    return ArchiveResult(folder, overview)


@dataclass(frozen=True)
class _Stages:
    """The stages whose jobs can run anywhere."""

    executor: Executor | None
    report: Progress

    def count(self, archive: Archive, work: Path) -> Census:
        jobs = [(each, work / f"batch-{n}") for n, each in enumerate(archive.portions)]
        sizes = [portion.readings for portion in archive.portions]
        # One worker would be slower over a CSV file that is much of the archive than all cores.
        stages = (
            replace(self, executor=None)
            if max(sizes) > max(sum(sizes) / 4, 2 * BATCH_READINGS)
            else self
        )
        return join_counts(stages._each("Counting part", 0.02, 0.08, count_portion, jobs))

    def spill(self, census: Census, cuts: dict[str, Cut]) -> None:
        jobs = [(*each, serial, cuts) for serial, each in enumerate(census.batches)]
        dealt = self._each("Cutting batch", 0.08, 0.15, spill, jobs)
        for (batch, _), _ in zip(census.batches, dealt, strict=True):
            for spent in batch:
                spent.unlink()

    def examine(self, briefs: dict[Cut, Brief]) -> dict[Piece, Outline]:
        samples = [(sample, brief) for cut, brief in briefs.items() for sample in cut.samples]
        lessons = {}
        learnt = self._each("Learning from sample", 0.15, 0.2, study_sample, samples)
        for (sample, _), lesson in zip(samples, learnt, strict=True):
            lessons[sample.cut, sample.district] = lesson
            shutil.rmtree(sample.folder)
        jobs = [
            (piece, brief, lessons.get((cut, piece.district)))
            for cut, brief in briefs.items()
            for piece in cut.pieces
        ]
        outlines = self._each("Checking piece", 0.2, 0.7, examine_piece, jobs)
        return {job[0]: found for job, found in zip(jobs, outlines, strict=True) if found}

    def finish(self, outcomes: dict[Piece, Outcome]) -> dict[Piece, Totals]:
        readings = sum(cut.readings for cut in {piece.cut for piece in outcomes})
        jobs = [(*each, 2 * readings // SHOWN_READINGS) for each in outcomes.items()]
        totals = {}
        results = self._each("Flagging piece", 0.72, 0.95, finish_piece, jobs)
        for piece, finished in zip(outcomes, results, strict=True):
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


def _cuts(
    census: Census, positions: pl.DataFrame | None, time: pl.Datetime, readings: int, work: Path
) -> dict[str, Cut]:
    """Cut each variable, with an empty folder for every piece under ``work``."""
    places, sensors = positions_of(census.sensors, positions), pl.Series(census.sensors)
    cuts = {}
    for index, (name, extent) in enumerate(census.extents.items()):
        layout = lay_out(extent, places, readings)
        cuts[name] = cut = Cut(work / str(index), name, extent.total, layout, sensors, time)
        for piece in cut.pieces + cut.samples:
            piece.folder.mkdir(parents=True)
    return cuts


def _briefs(
    cuts: dict[str, Cut], positions: pl.DataFrame | None, settings: Settings, method: str | None
) -> dict[Cut, Brief]:
    def others(cut: Cut) -> list[Cut]:
        """Those that are not so much denser that a piece's share of them would fill memory."""
        most = 0 if method else max(4 * cut.readings, PIECE_READINGS)
        return [each for each in cuts.values() if each is not cut and each.readings <= most]

    return {
        cut: Brief(positions, settings.of(name), method, others(cut), len(cuts) > 1)
        for name, cut in cuts.items()
    }


def _conclude(
    cuts: dict[str, Cut], outlines: dict[Piece, Outline], archive: Archive
) -> tuple[dict[Cut, Quantity], dict[Finding, Finding], list[Incident]]:
    """What each variable is, where each stretch has ended up, and the incidents."""
    accounts, homes = {}, dict[Finding, Finding]()
    for cut in cuts.values():
        own = [outlines[piece] for piece in cut.pieces if piece in outlines]
        accounts[cut], found = join_outlines(cut, own)
        homes |= found
    incidents = conclude(list(accounts.values()), archive.units, archive.time)
    return {cut: account.quantity for cut, account in accounts.items()}, homes, incidents


def _outcomes(
    cuts: dict[str, Cut],
    outlines: dict[Piece, Outline],
    quantities: dict[Cut, Quantity],
    homes: dict[Finding, Finding],
    incidents: list[Incident],
) -> dict[Piece, Outcome]:
    bare = [replace(each, findings=[], summary="") for each in incidents]
    outcomes = {}
    for name, cut in cuts.items():
        gaps = [each for each in bare if each.silences(name)]
        for piece in cut.pieces:
            outline = outlines.get(piece)
            own = [homes[each] for each in outline.stretches] if outline else []
            told = [bare[each - 1] for each in sorted({home.incident for home in own} - {0})]
            outcomes[piece] = Outcome(
                quantities[cut], outline.clock if outline else None, own, told + gaps
            )
    return outcomes


def _write(
    archive: Archive,
    positions: pl.DataFrame | None,
    quantities: dict[Cut, Quantity],
    totals: dict[Piece, Totals],
    incidents: list[Incident],
    scratch: Path,
) -> Overview:
    """Write the five files into ``scratch``."""
    with ThreadPoolExecutor(1) as beside:
        writing = beside.submit(write_readings, totals, scratch / "readings.parquet")
        aggregates = write_aggregates(quantities, scratch / "aggregates.parquet")
        notes = list(archive.notes)
        for cut, quantity in quantities.items():
            odd = sum((totals[p].oddities for p in cut.pieces if p in totals), Counter[str]())
            notes += notes_on(cut.variable, quantity, odd)
        tallies = (
            pl.concat(each.tallies for each in totals.values())
            .group_by("sensor")
            .agg(pl.exclude("first", "last").sum(), pl.col("first").min(), pl.col("last").max())
        )
        listed = incident_frame(incidents, archive.time)
        overview = Overview(
            pl.concat(each.shown for each in totals.values()),
            listed,
            rate_tallies(tallies, listed),
            aggregates,
            positions,
            archive.units,
            notes,
            flags=sum((each.flags for each in totals.values()), Counter[int]()),
            paths=archive.files,
        )
        write_csv(overview.incidents, scratch / "incidents.csv")
        write_csv(overview.sensors, scratch / "sensors.csv")
        (scratch / "report.html").write_bytes(overview.html().encode())
        writing.result()
    return overview
