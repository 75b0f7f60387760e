"""What a user can tell the reader when a file does not speak for itself."""

from dataclasses import dataclass

from motewatch.core.errors import InputError

LAYOUTS = ("long", "wide")
DATE_ORDERS = ("dmy", "mdy", "ymd")
DECIMAL_MARKS = (".", ",")


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """Overrides for what the reader otherwise works out. Column names match in any letter case.

    Attributes
    ----------
    time
        The time column, or several joined by commas, such as ``"Date,Time"``.
    sensor
        The column of sensor ids.
    values
        The columns of measurements; the others are left out.
    variable
        The column that says which variable a row's value is.
    layout
        ``"wide"``: each value column is a sensor. ``"long"``: each is a variable.
    date_order
        ``"dmy"``, ``"mdy"`` or ``"ymd"``, for dates such as 01/02/03.
    time_format
        A strftime pattern for times in an unusual form.
    timezone
        The zone of times written without one, such as ``"Europe/Zurich"``.
    decimal
        The decimal mark, ``"."`` or ``","``.
    missing
        Further spellings of a missing value, such as ``"-9999"``.
    columns
        Names for the columns of a file that has no header.
    separator, encoding, sheet
        The character between cells, the text encoding, and the worksheet to read.
    keep_empty
        Keep the rows of a series that has no value at all, as suits one batch of a stream.
    """

    time: str | None = None
    sensor: str | None = None
    values: tuple[str, ...] = ()
    variable: str | None = None
    layout: str | None = None
    date_order: str | None = None
    time_format: str | None = None
    timezone: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    keep_empty: bool = False

    def __post_init__(self) -> None:
        for name in ("values", "missing", "columns"):
            given = getattr(self, name)
            items = (given,) if isinstance(given, str) else given
            object.__setattr__(self, name, tuple(str(item) for item in items))
        choices = {"layout": LAYOUTS, "date_order": DATE_ORDERS, "decimal": DECIMAL_MARKS}
        for name, allowed in choices.items():
            if (given := getattr(self, name)) not in (None, *allowed):
                raise InputError(
                    f"--{name.replace('_', '-')} must be {' or '.join(map(repr, allowed))},"
                    f" not {given!r}"
                )
        if self.separator in ("tab", r"\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and len(self.separator.encode()) != 1:
            raise InputError(f"--separator must be one character or 'tab', not {self.separator!r}")
