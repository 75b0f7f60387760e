"""The stages of a scan in pieces, whose jobs run here or on a cluster."""

import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from motewatch.api.archive.census import BATCH_READINGS, Census, count_portion, join_counts
from motewatch.api.archive.examining import Brief, Outline, examine_piece, study_sample
from motewatch.api.archive.finishing import Outcome, Totals, finish_piece
from motewatch.api.archive.pieces import Cut, Piece
from motewatch.api.archive.source import Archive
from motewatch.api.archive.spill import spill
from motewatch.core.cluster import run_all
from motewatch.core.parquet import join_parquet
from motewatch.core.progress import Progress
from motewatch.report.scan_series import MAX_POINTS

Result = TypeVar("Result")

# The report chooses its points from about this many readings.
SHOWN_READINGS = 2 * MAX_POINTS


@dataclass(frozen=True)
class Stages:
    """Each method runs a job for every part, and clears away the files that those have spent."""

    executor: Executor | None
    report: Progress

    def count(self, archive: Archive, work: Path) -> Census:
        """Read the archive into batches under ``work``."""
        jobs = [(each, work / f"batch-{n}") for n, each in enumerate(archive.portions)]
        sizes = [portion.readings for portion in archive.portions]
        # One worker would be slower over a CSV file that is much of the archive than all cores.
        lopsided = max(sizes) > max(sum(sizes) / 4, 2 * BATCH_READINGS)
        stages = replace(self, executor=None) if lopsided else self
        return join_counts(stages._each("Counting part", 0.02, 0.08, count_portion, jobs))

    def spill(self, census: Census, cuts: dict[str, Cut]) -> None:
        """Deal the batches to the pieces."""
        jobs = [(*each, serial, cuts) for serial, each in enumerate(census.batches)]
        dealt = self._each("Cutting batch", 0.08, 0.15, spill, jobs)
        for (batch, _), _ in zip(census.batches, dealt, strict=True):
            for spent in batch:
                spent.unlink()

    def examine(self, briefs: dict[Cut, Brief]) -> dict[Piece, Outline]:
        """Learn from the samples, and examine the pieces."""
        samples = [(each, cut.layout.sample, briefs[cut]) for cut in briefs for each in cut.samples]
        lessons = {}
        learnt = self._each("Learning from sample", 0.15, 0.2, study_sample, samples)
        for (piece, *_), lesson in zip(samples, learnt, strict=True):
            lessons[piece.cut, piece.district] = lesson
            shutil.rmtree(piece.folder)
        jobs = [
            (piece, brief, lessons.get((cut, piece.district)))
            for cut, brief in briefs.items()
            for piece in cut.pieces
        ]
        outlines = self._each("Checking piece", 0.2, 0.7, examine_piece, jobs)
        return {job[0]: found for job, found in zip(jobs, outlines, strict=True) if found}

    def finish(self, outcomes: dict[Piece, Outcome], path: Path) -> dict[Piece, Totals]:
        """Flag the pieces' readings, and append each piece's to ``path`` as soon as it is done."""
        readings = sum(cut.readings for cut in {piece.cut for piece in outcomes})
        jobs = [(*each, 2 * readings // SHOWN_READINGS) for each in outcomes.items()]
        results = self._each("Flagging piece", 0.72, 0.95, finish_piece, jobs)
        totals = {}

        def verdicts() -> Iterator[Path]:
            for piece, finished in zip(outcomes, results, strict=True):
                for pattern in ("rows-*", "marks", "trace", "arranged"):
                    for spent in piece.folder.glob(pattern):
                        spent.unlink()
                if finished:
                    totals[piece] = finished
                    yield piece.folder / "verdicts.parquet"

        join_parquet(verdicts(), path)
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
