"""A variable's trace, kept on disk piece by piece, for checking other variables' events."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from motewatch.api.archive.layout import Layout
from motewatch.api.archive.pieces import Piece
from motewatch.api.archive.scratch import whole
from motewatch.core.arrays import Floats
from motewatch.core.robust import thinned
from motewatch.diagnosis.corroboration import Excerpt, GridTrace

_LARGEST = float(np.finfo(np.float16).max)
_MOMENTS, _SAMPLED_SLABS = 1024, 6


@dataclass(frozen=True, eq=False)
class Stored:
    """Where one piece's trace is, its sensors and their scales, and a sample of its times."""

    path: Path
    slab: int
    sensors: list[str]
    scale: Floats
    seconds: Floats

    def open(self) -> tuple[Floats, Floats]:
        """The time of each step, and the values and sigmas as [2, sensors, steps]."""
        stored = np.asarray(np.memmap(self.path, np.float16, "r"))
        rows = stored.reshape(4 + 2 * len(self.sensors), -1)
        return rows[:4].ravel().view(np.float64), rows[4:].reshape(2, len(self.sensors), -1)


def store_trace(piece: Piece, trace: GridTrace, sensors: list[str]) -> Stored:
    """Write these sensors' rows. Half precision is ample for a comparison in sigmas."""
    rows, path = [trace.sensors[name] for name in sensors], piece.folder / "trace"
    with whole(path) as draft, draft.open("wb") as file:
        trace.seconds.tofile(file)
        for grid in (trace.whole.values, trace.whole.sigmas):
            np.clip(grid[rows], -_LARGEST, _LARGEST).astype(np.float16).tofile(file)
    moments = trace.seconds[thinned(len(trace.seconds), _MOMENTS)]
    return Stored(path, piece.slab, sensors, trace.whole.scale[rows], moments)


class DiskTrace:
    """A `Trace` of the whole variable that reads only the cells asked for."""

    def __init__(self, parts: list[Stored], layout: Layout) -> None:
        homes: dict[str, dict[int, tuple[Stored, int]]] = defaultdict(dict)
        scales = defaultdict(list)
        for part in parts:
            for row, name in enumerate(part.sensors):
                homes[name][part.slab] = part, row
                scales[name].append(part.scale[row])
        self.sensors = {name: number for number, name in enumerate(homes)}
        self.scale = np.array([np.median(own) for own in scales.values()])
        self._homes = list(homes.values())
        # Every event is checked at these times, so they lie in few slabs.
        slabs = sorted({part.slab for part in parts})
        few = {slabs[at] for at in thinned(len(slabs), _SAMPLED_SLABS)}
        self.seconds = np.unique(np.concatenate([p.seconds for p in parts if p.slab in few]))
        self._layout = layout

    def read(self, names: list[str], seconds: Floats) -> Excerpt:
        """These sensors, at the steps closest to these times; NaN in a slab without any."""
        sensors = np.array([self.sensors[name] for name in names])
        found = np.full((2, len(sensors), len(seconds)), np.nan, np.float32)
        slabs = self._layout.slab_of((seconds * 1e6).astype(np.int64))
        for slab in set(slabs.tolist()):
            columns, wanted = np.flatnonzero(slabs == slab), defaultdict(list)
            for place, sensor in enumerate(sensors):
                if home := self._homes[sensor].get(slab):
                    wanted[home[0]].append((place, home[1]))
            for part, pairs in wanted.items():
                places, rows = np.array(pairs).T[:, :, None]
                clock, grids = part.open()
                cells = np.minimum(np.searchsorted(clock, seconds[columns]), len(clock) - 1)
                found[:, places, columns] = grids[:, rows, cells]
        return Excerpt(found[0], found[1], self.scale[sensors])
