"""Deal an archive's batches out to the pieces that see them."""

import numpy as np

from motewatch.api.archive.census import Batch
from motewatch.api.archive.layout import Layout
from motewatch.api.archive.pieces import Cut, Piece
from motewatch.api.archive.scratch import read_frame, require, write_frame
from motewatch.core.arrays import Bools, Ints
from motewatch.core.kernel import kernel
from motewatch.readings.extent import micros


def spill(batch: Batch, numbers: Ints, serial: int, cuts: dict[str, Cut]) -> None:
    """Write a batch's rows into their pieces. ``numbers`` are those of its sensor codes, or -1."""
    for path, names in batch.items():
        require(path.parent)
        frame = read_frame(path)
        sensors = numbers[frame["sensor"].to_numpy()]
        frame = frame.with_columns(sensor=sensors.astype(np.uint32))
        if (sensors < 0).any():
            frame, sensors = frame.filter(sensors >= 0), sensors[sensors >= 0]
        frame = frame.rechunk()
        times = micros(frame["time"])
        for name, column in zip(names, frame.columns[2:], strict=True):
            if cut := cuts.get(name):
                rows = frame[["time", "sensor"]].with_columns(value=frame[column])
                starts, order = deal(cut.layout, times, sensors, len(cut.sensors))
                for number in np.flatnonzero(np.diff(starts)).tolist():
                    folder = Piece(cut, *divmod(number, cut.layout.slabs + 1)).folder
                    own = rows[order[starts[number] : starts[number + 1]]]
                    write_frame(own, folder / f"rows-{serial:08}")


def deal(layout: Layout, times: Ints, sensors: Ints, count: int) -> tuple[Ints, Ints]:
    """Piece ``p`` sees the rows ``order[starts[p] : starts[p + 1]]``, from ``count`` sensors.

    Pieces are numbered district by district, and each district's sample follows its slabs.
    """
    seen = np.concatenate(layout.seen)
    districts = np.repeat(np.arange(len(layout.seen)), [len(each) for each in layout.seen])
    viewers = np.append(0, np.cumsum(np.bincount(seen, minlength=count)))
    sampled = layout.sample.holds(times, sensors) if layout.sample else np.zeros(len(times), bool)
    return _deal(
        (times, sensors, sampled),
        (layout.starts, layout.stops),
        (viewers, districts[np.argsort(seen, kind="stable")]),
        len(layout.seen) * (layout.slabs + 1),
    )


@kernel
def _deal(
    rows: tuple[Ints, Ints, Bools], slabs: tuple[Ints, Ints], seen: tuple[Ints, Ints], pieces: int
) -> tuple[Ints, Ints]:
    """Count first, then place. Sensor ``s`` is seen by ``districts[viewers[s]:viewers[s + 1]]``."""
    (times, sensors, sampled), (opens, closes), (viewers, districts) = rows, slabs, seen
    starts, free = np.zeros(pieces + 1, np.int64), np.zeros(pieces, np.int64)
    order, first, stop = np.empty(0, np.uint32), 0, 0
    for placing in range(2):
        for row in range(len(times)):
            if row == 0 or times[row] != times[row - 1]:
                first = np.searchsorted(closes, times[row], side="right")
                stop = np.searchsorted(opens, times[row], side="right")
            for viewer in range(viewers[sensors[row]], viewers[sensors[row] + 1]):
                for slab in range(first, stop + sampled[row]):
                    piece = districts[viewer] * (len(opens) + 1)
                    piece += slab if slab < stop else len(opens)
                    if placing:
                        order[free[piece]] = row
                    free[piece] += 1
        if not placing:
            for piece in range(pieces):
                starts[piece + 1] = starts[piece] + free[piece]
                free[piece] = starts[piece]
            order = np.empty(starts[pieces], np.uint32)
    return starts, order
