"""Files, frames and payloads in; one tidy table out."""

from motewatch.readings.cleaned import check_cleaned_path, write_cleaned
from motewatch.readings.lazy import scan_lazily
from motewatch.readings.options import ReadOptions
from motewatch.readings.read import Readings, read_positions, read_readings
from motewatch.readings.table import Table, read_table

__all__ = [
    "ReadOptions",
    "Readings",
    "Table",
    "check_cleaned_path",
    "read_positions",
    "read_readings",
    "read_table",
    "scan_lazily",
    "write_cleaned",
]
