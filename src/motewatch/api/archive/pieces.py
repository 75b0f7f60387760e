"""A variable's pieces on disk, and their rows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from motewatch.api.archive.layout import Layout
from motewatch.api.archive.scratch import read_frame, require
from motewatch.core.arrays import Bools, Ints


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
    def windows(self) -> tuple[Ints, Ints]:
        """The starts and stops of the times that it sees."""
        layout, own = self.cut.layout, slice(self.slab, self.slab + 1)
        if layout.sample and self.slab == layout.slabs:
            return layout.sample.starts, layout.sample.stops
        return layout.starts[own], layout.stops[own]

    def rows(self) -> pl.DataFrame:
        """All that it sees, as a tidy frame, in the order given."""
        require(self.folder)
        cut, files = self.cut, sorted(self.folder.glob("rows-*"))
        empty = pl.DataFrame(schema={"time": cut.time, "sensor": pl.UInt32, "value": pl.Float64})
        return pl.concat([empty, *map(read_frame, files)], rechunk=True).select(
            "time",
            pl.col("sensor").cat.to(pl.Enum(cut.sensors)),
            pl.lit(cut.variable, pl.Enum([cut.variable])).alias("variable"),
            "value",
        )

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
