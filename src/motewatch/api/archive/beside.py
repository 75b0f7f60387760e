"""Read a few sensors of one variable at the times that a piece of another sees.

Every variable may ask this of every other, so a piece is arranged by sensor when it is first asked
for, and after that only the entries that are wanted are touched.
"""

from collections import defaultdict

import numpy as np

from motewatch.api.archive.pieces import Cut, Piece
from motewatch.api.archive.scratch import whole
from motewatch.core.arrays import Floats, Ints
from motewatch.readings.extent import micros
from motewatch.readings.series import Series, to_series


def read_beside(cut: Cut, piece: Piece, names: list[str]) -> Series:
    """Those of the sensors named that have readings of ``cut`` in the piece's `windows`."""
    codes, (starts, stops) = np.flatnonzero(cut.sensors.is_in(names).to_numpy()), piece.windows
    first, last = cut.layout.slab_of(np.array([starts[0], stops[-1]]))
    parts: dict[int, list[Floats]] = defaultdict(list)
    for own in cut.pieces:
        wanted = np.intersect1d(codes, cut.layout.owned[own.district]).tolist()
        if wanted and first <= own.slab <= last:
            edges, entries = _arranged(own)
            for code in wanted:
                record = entries[:, edges[code] : edges[code + 1]]
                spans = zip(*record[0].searchsorted([starts / 1e6, stops / 1e6]), strict=True)
                parts[code] += [record[:, a:b] for a, b in spans if a < b]
    heard = [code for code in sorted(parts) if parts[code]]
    counts = [sum(part.shape[1] for part in parts[code]) for code in heard]
    seconds, values = np.hstack([np.empty((2, 0)), *(p for code in heard for p in parts[code])])
    return Series(cut.sensors.gather(heard).to_list(), np.cumsum([0, *counts]), seconds, values)


def _arranged(piece: Piece) -> tuple[Ints, Floats]:
    """Sensor ``s`` has the seconds and values ``[:, edges[s] : edges[s + 1]]`` in the slab."""
    path, sensors = piece.folder / "arranged", piece.cut.sensors
    if not path.exists():
        rows = piece.rows()
        series = to_series(rows.filter(piece.holds(micros(rows["time"]))))[0]
        counts = np.zeros(len(sensors) + 1, np.int64)
        counts[1:][sensors.is_in(series.sensors).to_numpy()] = series.counts
        with whole(path) as draft, draft.open("wb") as file:
            for array in (np.cumsum(counts), series.seconds, series.values):
                array.tofile(file)
    stored = np.asarray(np.memmap(path, np.float64, "r"))
    return stored[: len(sensors) + 1].view(np.int64), stored[len(sensors) + 1 :].reshape(2, -1)
