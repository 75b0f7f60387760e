"""What a store knows of a fleet besides its readings: where sensors are, and in what units."""

import json
import sqlite3
from dataclasses import dataclass
from typing import Self

import polars as pl

from motewatch.gateway.store import get_setting
from motewatch.readings.positions import match_ids, project


@dataclass(frozen=True, slots=True)
class Site:
    """The ``positions`` and ``units`` of `motewatch.readings.Readings`."""

    positions: pl.DataFrame | None
    units: dict[str, str]

    @classmethod
    def of(cls, db: sqlite3.Connection) -> Self:
        """Positions are those that the operator gave, or else those that devices have reported."""
        positions = None
        if given := get_setting(db, "positions"):
            known = db.execute("SELECT json_group_array(DISTINCT sensor) FROM series").fetchone()
            positions = match_ids(pl.DataFrame(given), json.loads(known[0]))
        elif reported := db.execute("SELECT * FROM places").fetchall():
            positions = project(pl.DataFrame(reported, ["sensor", "lat", "lon"], orient="row"))
        return cls(positions, dict(db.execute("SELECT * FROM units")))

    def dumps(self) -> str:
        """As JSON, without loss."""
        columns = None if self.positions is None else self.positions.to_dict(as_series=False)
        return json.dumps([columns, self.units])

    @classmethod
    def loads(cls, text: str) -> Self:
        """The inverse of `dumps`."""
        columns, units = json.loads(text)
        return cls(None if columns is None else pl.DataFrame(columns), units)
