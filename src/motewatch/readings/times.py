"""Turn a column of text, numbers or dates into times."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Literal

import polars as pl

from motewatch.core.errors import InputError
from motewatch.readings.names import heading
from motewatch.readings.options import ReadOptions
from motewatch.readings.time_forms import (
    AmbiguousDatesError,
    Form,
    date_order,
    form_of,
    needs_order,
    order_in_words,
)

Unit = Literal["ms", "us", "ns"]

_OFFSET_CODE = re.compile(r"%[:#]?z")
_NANOSECONDS = re.compile(r"\.\d{6}0{0,2}[1-9]")
# %Y takes "24" for the year 24, and a zone can carry 9999 past what Python holds.
CALENDAR = datetime(1000, 1, 1), datetime(9000, 1, 1)
_SAMPLE = 64
_MAX_FORMS = 12
_MAX_DATES = 40_000
_FIRST_DATE_SECONDS = 1e8  # Smaller counts are time since a logger started.
_ELAPSED = {"ms": 1e-3, "s": 1, "sec": 1, "seconds": 1, "min": 60, "h": 3_600, "hr": 3_600}
_SERIAL_DAYS = (20_000, 80_000)  # 1954 to 2119
_SERIAL_OF_1970 = 25_569
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# Each unit, with the count below which it is taken, and its ticks in a second.
_EPOCHS = (("seconds", 1e11, 1), ("milliseconds", 1e14, 10**3), ("microseconds", 1e17, 10**6))


@dataclass(frozen=True, slots=True)
class Times:
    """Parsed times, null where unreadable, and the conversion that more of the column would need.

    ``assumed`` says what was inferred, and ``order`` is the order of day and month if it mattered.
    """

    values: pl.Series
    convert: Callable[[pl.Expr], pl.Expr]
    assumed: str | None = None
    order: str | None = None


def spread(column: pl.Series, count: int = _SAMPLE) -> pl.Series:
    """Return about ``count`` non-null cells from all over a column."""
    cells = column.drop_nulls()
    return cells.gather_every(len(cells) // count) if len(cells) > 2 * count else cells


def _apply(column: pl.Series, convert: Callable[[pl.Expr], pl.Expr]) -> pl.Series:
    # Only a lazy query computes a repeated expression once.
    query = column.to_frame("time").lazy().select(convert(pl.col("time")).alias("time"))
    return query.collect().to_series()


def _tidy(text: pl.Expr) -> pl.Expr:
    spaced = text.str.normalize("NFKC").str.strip_chars().str.replace_all(r"\s+", " ")
    return spaced.str.replace(r"(:\d\d),(\d)", "${1}.${2}")


def _parse(text: pl.Expr, form: Form, unit: Unit, zone: str | None) -> pl.Expr:
    """Parse one form into naive times, which for a zoned form are in UTC."""
    times = text.str.to_datetime(form.pattern, time_unit=unit, strict=False, cache=False)
    if _OFFSET_CODE.search(form.pattern):
        times = times.dt.replace_time_zone(None)
    if form.shift_minutes:
        times = times + pl.duration(minutes=form.shift_minutes, time_unit=unit)
    if zone and not form.zoned:
        local = times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        times = local.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if unit == "ns":
        return times
    return pl.when(times.is_between(*CALENDAR)).then(times)


def _convert_text(text: pl.Expr, forms: list[Form], unit: Unit, zone: str | None) -> pl.Expr:
    zoned = any(form.zoned for form in forms)
    parse = partial(_parse, unit=unit, zone=zone if zoned else None)
    times = parse(text, forms[0])
    if len(forms) > 1:
        rest = _tidy(pl.when(times.is_null()).then(text))
        times = pl.coalesce(times, *(parse(rest, form) for form in forms[1:]))
    return times.dt.replace_time_zone("UTC") if zoned else times


def _order_of(column: pl.Series, sample: list[str], options: ReadOptions) -> str | None:
    if options.date_order or not any(map(needs_order, sample)):
        return options.date_order
    with suppress(AmbiguousDatesError):
        return date_order(sample)
    day = column.str.extract(r"^\s*(\d+\D+\d+\D+\d+)")
    one_a_day = column.filter(day.is_first_distinct()).head(_MAX_DATES)
    return date_order(sample + _apply(one_a_day, _tidy).drop_nulls().to_list())


def _from_text(column: pl.Series, options: ReadOptions) -> Times | None:
    sample: list[str] = _apply(spread(column), _tidy).to_list()
    order = _order_of(column, sample, options)
    found = Counter(form for text in sample if (form := form_of(text, order)))
    if not found:
        return None
    unit: Unit = "ns" if any(map(_NANOSECONDS.search, sample)) else "us"
    forms = [found.most_common(1)[0][0]]
    values = _apply(column, partial(_convert_text, forms=forms, unit=unit, zone=None))
    if values.null_count() > column.null_count():
        rest = _apply(column.filter(values.is_null()).drop_nulls(), _tidy)
        forms += _further_forms(rest, forms[0], order, unit, options)
    convert = partial(_convert_text, forms=forms, unit=unit, zone=options.timezone)
    if len(forms) > 1:
        values = _apply(column, convert)
    if not any(map(needs_order, sample)):
        order = None
    assumed = f"dates were read {order_in_words(order)}" if order else None
    return Times(values, convert, None if options.date_order else assumed, order)


def _further_forms(
    rest: pl.Series, usual: Form, order: str | None, unit: Unit, options: ReadOptions
) -> list[Form]:
    """Find the forms of the cells that the usual form leaves unread."""
    forms: list[Form] = []
    tried: set[Form] = set()
    while len(rest) and len(tried) < _MAX_FORMS:
        texts = {form_of(text, order): text for text in spread(rest, 4 * _SAMPLE)}
        form = next((form for form in texts if form and form not in tried), None)
        if form is None:
            break
        unread = _apply(rest, partial(_parse, form=form, unit=unit, zone=None)).is_null()
        if form.zoned != usual.zoned and not options.timezone:
            if len(rest) - int(unread.sum()) > 1:
                raise InputError(
                    f"some times have a UTC offset and some have none, such as {texts[form]!r};"
                    " give the zone of those without one with --timezone"
                )
        else:
            forms.append(form)
        tried.add(form)
        rest = rest.filter(unread)
    return forms


def _as_number(cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    return cells.str.strip_chars().str.replace(",", ".") if dtype == pl.String else cells


def _from_numbers(column: pl.Series) -> Times | None:
    number = partial(_as_number, dtype=column.dtype)
    sample = _apply(spread(column), number).cast(pl.Float64, strict=False)
    known = sample.filter(sample.is_finite()).sort()
    if 2 * len(known) <= len(sample):
        return None
    middle: float = known[len(known) // 2]
    unit = heading(column.name).unit
    if unit in _ELAPSED and abs(middle) * _ELAPSED[unit] < _FIRST_DATE_SECONDS:
        convert, assumed = _elapsed(unit)
    else:
        convert, assumed = _compact(known, middle) or _serial(known, middle) or _epoch(middle)

    def from_cells(cells: pl.Expr) -> pl.Expr:
        return convert(number(cells))

    values = _apply(column, from_cells)
    if values.dtype == pl.Datetime("ns", "UTC") and not (values.to_physical() % 1000).max():
        values = values.dt.cast_time_unit("us")
    return Times(values, from_cells, assumed)


_Rule = tuple[Callable[[pl.Expr], pl.Expr], str]


def _compact(known: pl.Series, middle: float) -> _Rule | None:
    digits = f"{middle:.0f}"
    if len(digits) not in _COMPACT or not "1900" <= digits[:4] < "2100":
        return None

    def convert(cells: pl.Expr) -> pl.Expr:
        text = cells.cast(pl.Int64, strict=False).cast(pl.String) + "0" * (14 - len(digits))
        return text.str.to_datetime(_COMPACT[14], time_unit="us", strict=False)

    if _apply(known, convert).null_count() > len(known) // 10:
        return None
    return convert, f"times such as {digits} were read as year, month, day and so on"


def _within_calendar(microseconds: pl.Expr) -> pl.Expr:
    inside = microseconds.is_between(-(10**16), 2 * 10**17)  # The years 1653 to 8307.
    return pl.when(inside).then(microseconds).cast(pl.Datetime("us"))


def _serial(known: pl.Series, middle: float) -> _Rule | None:
    if not _SERIAL_DAYS[0] < known[len(known) // 10] <= middle < _SERIAL_DAYS[1]:
        return None
    # Spreadsheets keep few digits, so 10:00:00 comes back as 09:59:59.97.
    seconds = (known * 86_400).round()
    tick = 10**6 if seconds.n_unique() == known.n_unique() else 10**3

    def convert(cells: pl.Expr) -> pl.Expr:
        days = cells.cast(pl.Float64, strict=False) - _SERIAL_OF_1970
        ticks = (days * (86_400e6 / tick)).round()
        return _within_calendar((ticks * tick).cast(pl.Int64, strict=False))

    return convert, "times were read as a spreadsheet's day numbers"


def _elapsed(unit: str) -> _Rule:
    def convert(cells: pl.Expr) -> pl.Expr:
        microseconds = cells.cast(pl.Float64, strict=False) * (_ELAPSED[unit] * 1e6)
        return _within_calendar(microseconds.round().cast(pl.Int64, strict=False))

    return convert, f"times are plain numbers with no date, and were read as {unit} from 1970-01-01"


def _epoch(middle: float) -> _Rule:
    if middle < _FIRST_DATE_SECONDS:
        return _elapsed("seconds")
    name, _, ticks = next((e for e in _EPOCHS if abs(middle) < e[1]), ("nanoseconds", 0, 10**9))

    def convert(cells: pl.Expr) -> pl.Expr:
        real = cells.cast(pl.Float64, strict=False)
        if ticks == 10**9:  # Too many digits for a float.
            whole = (each.cast(pl.Int64, strict=False) for each in (cells, real))
            return pl.coalesce(whole).cast(pl.Datetime("ns", "UTC"))
        times = _within_calendar((real * (10**6 // ticks)).round().cast(pl.Int64, strict=False))
        return times.dt.replace_time_zone("UTC")

    return convert, f"times were read as {name} since 1970, in UTC"


def _from_pattern(column: pl.Series, pattern: str) -> Times:
    # Python writes ".%f" for a fraction of any length, which Polars calls "%.f".
    form = Form(pattern.replace(".%f", "%.f"), zoned=bool(_OFFSET_CODE.search(pattern)))

    def convert(cells: pl.Expr) -> pl.Expr:
        return _convert_text(cells.cast(pl.String).str.strip_chars(), [form], "us", None)

    try:
        return Times(_apply(column, convert), convert)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"--time-format {pattern!r}: {str(error).splitlines()[0]}") from error


def read_times(column: pl.Series, options: ReadOptions) -> Times | None:
    """Read a column as times, or return None if it holds none.

    Times with an offset and times counted from 1970 come back in UTC; others have no zone.
    """
    dtype = column.dtype
    if dtype == pl.Datetime:
        return Times(column, lambda cells: cells)
    if dtype == pl.Date:
        return Times(column.cast(pl.Datetime("us")), lambda cells: cells.cast(pl.Datetime("us")))
    if isinstance(dtype, pl.Categorical | pl.Enum):
        column = column.cast(pl.String)
    elif dtype != pl.String and not dtype.is_numeric():
        return None
    if options.time_format:
        return _from_pattern(column, options.time_format)
    if column.dtype == pl.String and (times := _from_text(column, options)):
        return times
    return _from_numbers(column)


def parse_time(value: object, options: ReadOptions | None = None) -> datetime:
    """Read one time: text, or a count from 1970 in seconds, milli-, micro- or nanoseconds.

    The result is in UTC if the value says which instant it is, and otherwise has no zone.

    >>> parse_time("2024-03-01T12:00:00+01:00").isoformat()
    '2024-03-01T11:00:00+00:00'
    """
    try:
        if isinstance(value, str) and value[4:5] == "-" and options is None:
            time = datetime.fromisoformat(value)
            return time.astimezone(UTC) if time.tzinfo else time
    except (ValueError, OverflowError):
        pass  # Not ISO 8601, but perhaps another form.
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        text = str(value).encode(errors="replace").decode()
        times = read_times(pl.Series([text]), options or ReadOptions())
        if times and isinstance(found := times.values[0], datetime):
            return found.astimezone(UTC) if found.tzinfo else found
    raise InputError(f"{str(value)[:60]!r} is not a time")
