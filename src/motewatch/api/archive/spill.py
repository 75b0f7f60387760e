"""Deal an archive's batches out to its pieces, and read a piece's rows back."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from motewatch.api.archive.census import Batch, Census
from motewatch.api.archive.layout import Layout
from motewatch.core.arrays import Bools, Ints
from motewatch.core.errors import InputError
from motewatch.core.kernel import kernel


@dataclass(frozen=True, eq=False)
class Piece:
    """One variable's piece. Its rows, and all that is made of them, lie in ``folder``."""

    folder: Path
    variable: str
    layout: Layout
    number: int
    sensors: pl.Series
    time: pl.Datetime

    def rows(self) -> pl.DataFrame:
        """All that the piece sees, as a tidy frame, in the order given."""
        _require(self.folder)
        empty = pl.DataFrame(schema={"time": pl.Int64, "sensor": pl.UInt32, "value": pl.Float64})
        files = sorted(self.folder.glob("rows-*"))
        rows = pl.concat([empty, *map(read_frame, files)], rechunk=True)
        return rows.select(
            pl.col("time").cast(self.time),
            self.sensors.cast(pl.Enum(self.sensors)).gather(rows["sensor"]).alias("sensor"),
            pl.lit(self.variable, pl.Enum([self.variable])).alias("variable"),
            "value",
        )

    def owns(self, rows: pl.DataFrame) -> tuple[Bools, Ints]:
        """Whether the piece gives the verdict on each row, and the row's block."""
        district, strand = divmod(self.number, self.layout.strands)
        mine = np.zeros(len(self.sensors), np.bool_)
        mine[self.layout.owned[district]] = True
        blocks = self.layout.blocks(rows["time"].to_physical().to_numpy())
        in_strand = np.arange(len(self.layout.edges) + 1) % self.layout.strands == strand
        return mine[rows["sensor"].to_physical().to_numpy()] & in_strand[blocks], blocks


def _require(path: Path) -> None:
    if not path.exists():
        raise InputError(
            f"a worker cannot see {path.parent.parent}; the output folder must have the same "
            "path on every machine"
        )


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Yield a path that then becomes ``path``. A task may be cut short, or be run twice."""
    draft = path.with_name(f"draft-{uuid.uuid4().hex}{path.suffix}")
    yield draft
    draft.replace(path)


def write_frame(frame: pl.DataFrame, path: Path) -> None:
    """Store a frame for a later stage."""
    with whole(path) as draft:
        frame.write_ipc(draft, compression="lz4")


def read_frame(path: Path) -> pl.DataFrame:
    """What `write_frame` stored."""
    with path.open("rb") as file:
        return pl.read_ipc(file)


def make_pieces(
    census: Census, layouts: dict[str, Layout], time: pl.Datetime, work: Path
) -> dict[str, list[Piece]]:
    """Each variable's pieces, with an empty folder each under ``work``."""
    sensors, pieces = pl.Series(census.sensors, dtype=pl.String), {}
    for index, (name, layout) in enumerate(layouts.items()):
        pieces[name] = [
            Piece(work / f"{index}-{number}", name, layout, number, sensors, time)
            for number in range(layout.pieces)
        ]
        for piece in pieces[name]:
            piece.folder.mkdir()
    return pieces


def spill(
    batch: Batch,
    serial: int,
    pieces: dict[str, list[Piece]],
    numbers: Ints,
    counts: dict[str, Ints],
) -> None:
    """Write a batch's rows into the pieces that see them. The last two are the `Census`'s."""
    for path, names in batch.items():
        _require(path)
        frame = read_frame(path)
        sensors = numbers[frame["sensor"].to_numpy()]
        frame = frame.with_columns(sensor=sensors.astype(np.uint32))
        if (sensors < 0).any():
            frame, sensors = frame.filter(sensors >= 0), sensors[sensors >= 0]
        frame, segments = frame.rechunk(), dict[Layout, Ints]()
        for name, column in zip(names, frame.columns[2:], strict=True):
            if name not in pieces:
                continue
            rows = frame[["time", "sensor"]].with_columns(value=frame[column])
            layout = pieces[name][0].layout
            cuts, strands = _segments(layout)
            if layout not in segments:
                segments[layout] = np.searchsorted(cuts, rows["time"].to_numpy(), side="right")
            viewers = _viewers(layout, counts[name])
            starts, order = _deal(
                sensors, segments[layout], *viewers, strands, layout.strands, layout.pieces
            )
            for number in np.flatnonzero(np.diff(starts)):
                own = rows[order[starts[number] : starts[number + 1]]]
                write_frame(own, pieces[name][number].folder / f"rows-{serial:08}")


def _viewers(layout: Layout, counts: Ints) -> tuple[Ints, Ints]:
    """Sensor ``s`` is seen by ``districts[starts[s] : starts[s + 1]]``, if it has any value."""
    seen = [sensors[counts[sensors] > 0] for sensors in layout.seen]
    sensors = np.concatenate(seen)
    districts = np.repeat(np.arange(len(seen)), [len(each) for each in seen])
    starts = np.append(0, np.cumsum(np.bincount(sensors, minlength=len(counts))))
    return starts, districts[np.argsort(sensors, kind="stable")]


def _segments(layout: Layout) -> tuple[Ints, Ints]:
    """Cuts in time, and the strands that see what lies between them, padded with -1."""
    cuts = np.unique(np.concatenate([layout.before, layout.edges, layout.after]))
    opens = np.append(np.iinfo(np.int64).min, cuts)
    first = np.searchsorted(layout.after, opens, side="right")
    last = np.searchsorted(layout.before, opens, side="right")
    blocks = first[:, None] + np.arange(min((last - first).max() + 1, layout.strands))
    return cuts, np.where(blocks <= last[:, None], blocks % layout.strands, -1)


@kernel
def _deal(
    sensors: Ints,
    segments: Ints,
    viewers: Ints,
    districts: Ints,
    strands: Ints,
    strand_count: int,
    pieces: int,
) -> tuple[Ints, Ints]:
    """Piece ``p`` sees the rows ``order[starts[p] : starts[p + 1]]``. Count first, then place."""
    starts, free = np.zeros(pieces + 1, np.int64), np.zeros(pieces, np.int64)
    order = np.empty(0, np.uint32)
    for placing in range(2):
        for row in range(len(sensors)):
            for viewer in range(viewers[sensors[row]], viewers[sensors[row] + 1]):
                for column in range(strands.shape[1]):
                    strand = strands[segments[row], column]
                    if strand >= 0:
                        piece = districts[viewer] * strand_count + strand
                        if placing:
                            order[free[piece]] = row
                        free[piece] += 1
        if not placing:
            for piece in range(pieces):
                starts[piece + 1] = starts[piece] + free[piece]
                free[piece] = starts[piece]
            order = np.empty(starts[pieces], np.uint32)
    return starts, order
