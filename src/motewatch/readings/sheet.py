"""A table as a file gave it: columns under their own names, not yet interpreted."""

from dataclasses import dataclass, field

import polars as pl

from motewatch.core.errors import InputError
from motewatch.readings.names import heading, key_of
from motewatch.readings.notes import listed, quoted
from motewatch.readings.sources import Source


class NoReadingsError(InputError):
    """The source is some other kind of table, so in a folder it can be skipped."""


class EmptyError(NoReadingsError):
    """The source has no values, so beside others it can be skipped."""


@dataclass(slots=True)
class Sheet:
    """One table. Its columns are text unless the format, or a quick typed read, says otherwise.

    Attributes
    ----------
    lines
        The line of each row or, as a number, the line of the first; None to count rows.
    units_row
        The cells under the header that give units, by column.
    station
        The station that the title or the worksheet's name gives.
    missing
        The code by which the format marks a missing value, by column.
    named
        Whether the column names are real, rather than made up for want of a header.
    written
        Whether people may have typed it, so that ids need trimming.
    sparse
        Whether a null cell is a key that its record lacks, rather than a missing value.
    """

    frame: pl.DataFrame
    source: Source | None = None
    format: str = "frame"
    lines: pl.Series | int | None = None
    separator: str | None = None
    units_row: dict[str, str] = field(default_factory=dict)
    station: str | None = None
    missing: dict[str, str] = field(default_factory=dict)
    worksheet: str | None = None
    named: bool = True
    written: bool = False
    sparse: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        """What messages call it."""
        name = self.source.label if self.source else "the data"
        return f"{name}, sheet {quoted(self.worksheet)}" if self.worksheet else name

    def place(self, row: int) -> str:
        """Say where a row of the frame is in the file."""
        if self.lines is None:
            return f"row {row + 1}"
        line = self.lines + row if isinstance(self.lines, int) else self.lines[row]
        return f"{'row' if self.format == 'workbook' else 'line'} {line}"

    def keep(self, rows: pl.Series) -> None:
        """Keep the marked rows only, remembering their lines."""
        if isinstance(self.lines, int):
            self.lines = rows.arg_true() + self.lines
        elif self.lines is not None:
            self.lines = self.lines.filter(rows)
        self.frame = self.frame.filter(rows)

    def column(self, name: str, option: str) -> str:
        """Return the column that an option names, in any letter case, with or without its unit."""
        columns = self.frame.columns
        if name in columns:
            return name
        for column in columns:
            if key_of(name) in (key_of(column), heading(column).key):
                return column
        raise NoReadingsError(
            f"{option}: there is no column {quoted(name)}; the columns are {listed(columns)}"
        )
