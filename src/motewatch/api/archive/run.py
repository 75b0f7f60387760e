"""Scan an archive: count it, deal it into pieces, learn, examine them, conclude and finish them."""

import os
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from motewatch.api.archive.census import Census
from motewatch.api.archive.examining import Brief, Outline
from motewatch.api.archive.finishing import Outcome
from motewatch.api.archive.joining import join_outlines
from motewatch.api.archive.layout import lay_out
from motewatch.api.archive.pieces import Cut, Piece
from motewatch.api.archive.result import ArchiveResult
from motewatch.api.archive.source import Archive, open_archive
from motewatch.api.archive.stages import Stages
from motewatch.api.archive.writing import write_results
from motewatch.api.result import check_outputs
from motewatch.core.cluster import open_cluster
from motewatch.core.errors import InputError
from motewatch.core.kernel import COMPILING, announcing
from motewatch.core.output import staged
from motewatch.core.progress import Progress, unreported
from motewatch.diagnosis.conclusions import conclude
from motewatch.diagnosis.findings import Finding
from motewatch.diagnosis.incidents import Incident
from motewatch.diagnosis.methods import check_method
from motewatch.diagnosis.quantity import Quantity
from motewatch.diagnosis.settings import Config, Settings, load_settings
from motewatch.readings import ReadOptions
from motewatch.readings.series import positions_of

PIECE_READINGS = 6_000_000
FEWEST_PIECE_READINGS = 1_000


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
            stages = Stages(executor, report)
            census = stages.count(archive, Path(work))
            settings.require_known(list(census.extents))
            positions, notes = archive.place(census.sensors)
            cuts = _cuts(census, positions, archive.time, piece_readings, Path(work))
            stages.spill(census, cuts)
            outlines = stages.examine(_briefs(cuts, positions, settings, method))
            report("Explaining", 0.7)
            quantities, homes, incidents = _conclude(cuts, outlines, archive)
            outcomes = _outcomes(cuts, outlines, quantities, homes, incidents)
            totals = stages.finish(outcomes, scratch / "readings.parquet")
            report("Writing the results", 0.95)
            archive = replace(archive, notes=archive.notes + notes)
            overview = write_results(archive, positions, quantities, totals, incidents, scratch)
    report("Done", 1.0)
    return ArchiveResult(folder, overview)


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
