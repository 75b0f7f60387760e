"""A variable's trace, kept on disk piece by piece, for checking other variables' events."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from motewatch.api.archive.layout import Layout
from motewatch.api.archive.pieces import Piece
from motewatch.api.archive.scratch import whole
from motewatch.core.arrays import Floats, Ints
from motewatch.core.robust import thinned
from motewatch.diagnosis.corroboration import Excerpt, GridTrace

_LARGEST = float(np.finfo(np.float16).max)
_MOMENTS = 1024


@dataclass(frozen=True)
class Stored:
    """Where one piece's trace is, its sensors and their scales, and a sample of its times."""

    folder: Path
    slab: int
    sensors: list[str]
    scale: Floats
    seconds: Floats


def store_trace(piece: Piece, trace: GridTrace, sensors: list[str]) -> Stored:
    """Write these sensors' rows. Half precision is ample for a comparison in sigmas."""
    rows = [trace.sensors[name] for name in sensors]
    arrays = {"seconds": trace.seconds}
    for name, grid in (("values", trace.whole.values), ("sigmas", trace.whole.sigmas)):
        arrays[name] = np.clip(grid[rows], -_LARGEST, _LARGEST).astype(np.float16)
    for name, array in arrays.items():
        with whole(piece.folder / f"{name}.npy") as draft:
            np.save(draft, array)
    moments = trace.seconds[thinned(len(trace.seconds), _MOMENTS)]
    return Stored(piece.folder, piece.slab, sensors, trace.whole.scale[rows], moments)


class DiskTrace:
    """A `Trace` of the whole variable that reads only the cells asked for."""

    def __init__(self, parts: list[Stored], layout: Layout) -> None:
        homes: dict[str, dict[int, tuple[Path, int]]] = defaultdict(dict)
        scales = defaultdict(list)
        for part in parts:
            for row, name in enumerate(part.sensors):
                homes[name][part.slab] = part.folder, row
                scales[name].append(part.scale[row])
        self.sensors = {name: number for number, name in enumerate(homes)}
        self.scale = np.array([np.median(own) for own in scales.values()])
        self._homes = list(homes.values())
        self.seconds = np.unique(np.concatenate([part.seconds for part in parts]))
        self._layout = layout

    def read(self, names: list[str], seconds: Floats) -> Excerpt:
        """These sensors, at the steps closest to these times."""
        sensors = np.array([self.sensors[name] for name in names])
        values, sigmas = (self._cells(grid, sensors, seconds) for grid in ("values", "sigmas"))
        return Excerpt(values, sigmas, self.scale[sensors])

    def _cells(self, grid: str, sensors: Ints, seconds: Floats) -> Floats:
        """[sensors, times] of one grid; NaN where a sensor sent nothing in a whole piece."""
        found = np.full((len(sensors), len(seconds)), np.nan, np.float32)
        slabs = self._layout.slab_of((seconds * 1e6).astype(np.int64))
        for slab in np.unique(slabs).tolist():
            columns, wanted = np.flatnonzero(slabs == slab), defaultdict(list)
            for place, sensor in enumerate(sensors):
                if home := self._homes[sensor].get(slab):
                    wanted[home[0]].append((place, home[1]))
            for folder, pairs in wanted.items():
                places, rows = np.array(pairs).T[:, :, None]
                clock = np.load(folder / "seconds.npy", mmap_mode="r")
                cells = np.minimum(np.searchsorted(clock, seconds[columns]), len(clock) - 1)
                found[places, columns] = np.load(folder / f"{grid}.npy", mmap_mode="r")[rows, cells]
        return found
