"""A variable's pieces on disk, and their rows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from motewatch.api.archive.layout import Layout
from motewatch.api.archive.scratch import read_frame, require
from motewatch.core.arrays import Bools, Ints
from motewatch.readings.extent import micros
from motewatch.readings.series import Series, to_series


@dataclass(frozen=True, eq=False)
class Cut:
    """A variable of so many ``readings``, cut by a ``layout``. ``sensors`` are the archive's."""

    folder: Path
    variable: str
    readings: int
    layout: Layout
    sensors: pl.Series
    time: pl.Datetime

    @property
    def pieces(self) -> list["Piece"]:
        """Slab by slab, and within each district by district."""
        slabs, districts = range(self.layout.slabs), range(len(self.layout.owned))
        return [Piece(self, district, slab) for slab in slabs for district in districts]

    @property
    def samples(self) -> list["Piece"]:
        """Each district's sample, as one more slab after the last."""
        districts = range(len(self.layout.owned) if self.layout.sample else 0)
        return [Piece(self, district, self.layout.slabs) for district in districts]

    def tidy(self, parts: list[pl.DataFrame]) -> pl.DataFrame:
        """Stored rows as a tidy frame."""
        empty = pl.DataFrame(schema={"time": self.time, "sensor": pl.UInt32, "value": pl.Float64})
        rows = pl.concat([empty, *parts], rechunk=True)
        return rows.select(
            "time",
            pl.col("sensor").cat.to(pl.Enum(self.sensors)),
            pl.lit(self.variable, pl.Enum([self.variable])).alias("variable"),
            "value",
        )

    def beside(self, piece: "Piece", names: list[str]) -> Series:
        """These sensors' readings at the times that a piece of another variable sees."""
        codes = np.flatnonzero(self.sensors.is_in(names).to_numpy())
        first, last = self.layout.slab_of(np.array(piece.span))
        parts = []
        for own in self.pieces:
            wanted = np.intersect1d(codes, self.layout.owned[own.district]).tolist()
            if wanted and first <= own.slab <= last and (files := own.files()):
                rows = (
                    pl.scan_ipc(files, glob=False).filter(pl.col("sensor").is_in(wanted)).collect()
                )
                times = micros(rows["time"])
                kept = own.holds(times) & piece.sees(times, rows["sensor"].to_numpy())
                parts.append(rows.filter(kept))
        return to_series(self.tidy(parts))[0]


@dataclass(frozen=True)
class Piece:
    """One slab of one district. Its rows, and all that is made of them, lie in its `folder`."""

    cut: Cut
    district: int
    slab: int

    @property
    def folder(self) -> Path:
        """Where its files are."""
        return self.cut.folder / f"{self.district}-{self.slab}"

    @property
    def span(self) -> tuple[int, int]:
        """The times between which its rows lie."""
        layout = self.cut.layout
        if self.slab == layout.slabs:
            return layout.edges[0], layout.edges[-1]
        return layout.starts[self.slab], layout.stops[self.slab]

    def files(self) -> list[Path]:
        """The files of its rows, in the order given."""
        require(self.folder)
        return sorted(self.folder.glob("rows-*"))

    def rows(self) -> pl.DataFrame:
        """All that the piece sees, as a tidy frame."""
        return self.cut.tidy(list(map(read_frame, self.files())))

    def sees(self, times: Ints, codes: Ints) -> Bools:
        """Whether a sensor's reading at each time would be among its rows."""
        layout, (start, stop) = self.cut.layout, self.span
        if layout.sample and self.slab == layout.slabs:
            return layout.sample.holds(times, codes)
        return (start <= times) & (times < stop)

    def holds(self, times: Ints) -> Bools:
        """Whether each time lies in its slab."""
        start, stop = self.cut.layout.edges[self.slab : self.slab + 2]
        held: Bools = (start <= times) & (times < stop)
        return held

    def hosts(self, rows: pl.DataFrame) -> Bools:
        """Whether each row's sensor lies in its district."""
        mine = np.zeros(len(self.cut.sensors), np.bool_)
        mine[self.cut.layout.owned[self.district]] = True
        hosted: Bools = mine[rows["sensor"].to_physical().to_numpy()]
        return hosted
