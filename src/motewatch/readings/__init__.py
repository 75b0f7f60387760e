"""Files, frames and payloads in; one tidy table out."""

from motewatch.readings.options import ReadOptions
from motewatch.readings.read import Readings, Table, read_readings, read_table

__all__ = ["ReadOptions", "Readings", "Table", "read_readings", "read_table"]
