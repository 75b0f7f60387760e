"""A variable's trace, kept on disk piece by piece, for checking other variables' events."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from motewatch.api.archive.layout import Layout
from motewatch.api.archive.spill import Piece, whole
from motewatch.core.arrays import Floats
from motewatch.core.robust import thinned
from motewatch.diagnosis.corroboration import Trace
from motewatch.readings.series import TICKS_PER_SECOND

_LARGEST = float(np.finfo(np.float16).max)
_MOMENTS = 1024


@dataclass(frozen=True)
class Stored:
    """Where one piece's trace is, its sensors, and a sample of its times."""

    folder: Path
    strand: int
    sensors: list[str]
    seconds: Floats


def store_trace(piece: Piece, trace: Trace, sensors: list[str]) -> Stored:
    """Write these sensors' rows. Half precision is ample for a comparison in sigmas."""
    rows = [trace.sensors[name] for name in sensors]
    arrays = {"seconds": trace.seconds}
    for name, grid in (("values", trace.values), ("sigmas", trace.sigmas)):
        arrays[name] = np.clip(grid[rows], -_LARGEST, _LARGEST).astype(np.float16)
    for name, array in arrays.items():
        with whole(piece.folder / f"{name}.npy") as draft:
            np.save(draft, array)
    moments = trace.seconds[thinned(len(trace.seconds), _MOMENTS)]
    return Stored(piece.folder, piece.number % piece.layout.strands, sensors, moments)


class DiskTrace:
    """Answers as a `Trace` of the whole variable would, reading only the cells asked for."""

    def __init__(self, parts: list[Stored], layout: Layout, unit: str) -> None:
        self.sensors: dict[str, dict[int, tuple[Path, int]]] = defaultdict(dict)
        for part in parts:
            for row, name in enumerate(part.sensors):
                self.sensors[name][part.strand] = part.folder, row
        self.seconds = np.unique(np.concatenate([part.seconds for part in parts]))
        self.values, self.sigmas = _Grid(self, "values"), _Grid(self, "sigmas")
        self._edges, self._strands = layout.edges / TICKS_PER_SECOND[unit], layout.strands

    def at(self, names: list[str], seconds: Floats) -> tuple[list[str], Floats]:
        """An index into `values` and `sigmas` for these sensors and times."""
        return names, seconds

    def read(self, grid: str, names: list[str], seconds: Floats) -> Floats:
        """[sensors, times] of one grid; NaN where a sensor sent nothing in a whole piece."""
        found = np.full((len(names), len(seconds)), np.nan, np.float32)
        strands = np.searchsorted(self._edges, seconds, side="right") % self._strands
        for strand in np.unique(strands).tolist():
            columns, wanted = np.flatnonzero(strands == strand), defaultdict(list)
            for place, name in enumerate(names):
                if home := self.sensors[name].get(strand):
                    wanted[home[0]].append((place, home[1]))
            for folder, pairs in wanted.items():
                places, rows = np.array(pairs).T[:, :, None]
                clock = np.load(folder / "seconds.npy", mmap_mode="r")
                cells = np.minimum(np.searchsorted(clock, seconds[columns]), len(clock) - 1)
                found[places, columns] = np.load(folder / f"{grid}.npy", mmap_mode="r")[rows, cells]
        return found


@dataclass(frozen=True)
class _Grid:
    trace: DiskTrace
    name: str

    def __getitem__(self, index: tuple[list[str], Floats]) -> Floats:
        return self.trace.read(self.name, *index)
