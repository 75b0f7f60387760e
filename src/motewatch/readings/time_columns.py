"""Find the column, or the columns, that hold a table's times."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

import polars as pl

from motewatch.core.errors import InputError
from motewatch.readings import names
from motewatch.readings.ids import is_text
from motewatch.readings.notes import listed, quoted
from motewatch.readings.numbers import has_fraction, is_missing
from motewatch.readings.options import ReadOptions
from motewatch.readings.sheet import NoReadingsError, Sheet
from motewatch.readings.time_forms import is_clock, is_time
from motewatch.readings.times import Times, read_times, spread

_SAMPLE = 16
_SEARCHED_COLUMNS = 200
_EPOCH_SECONDS = (9e8, 4e9)


@dataclass(frozen=True, slots=True)
class TimeColumns:
    """The columns that give the time, the one column of cells they make, and its parsed times."""

    columns: tuple[str, ...]
    cells: pl.Expr
    times: Times

    @property
    def offset_minutes(self) -> int | None:
        """The offset from UTC that the header declares, if any."""
        offsets = (names.heading(name).offset_minutes for name in self.columns)
        return next((minutes for minutes in offsets if minutes is not None), None)


def _texts(column: pl.Series) -> list[str]:
    if not is_text(column):
        return []
    cells = (cell.strip() for cell in spread(column, _SAMPLE).to_list())
    return [cell for cell in cells if not is_missing(cell)]


def _holds_dates(column: pl.Series) -> bool:
    if column.dtype in (pl.Datetime, pl.Date):
        return True
    cells = _texts(column)
    return bool(cells) and 2 * sum(map(is_time, cells)) >= len(cells)


def _holds_clocks(column: pl.Series) -> bool:
    cells = _texts(column)
    return column.dtype == pl.Time or 2 * sum(map(is_clock, cells)) > len(cells)


def _middle(column: pl.Series) -> float | None:
    if column.dtype != pl.String and not column.dtype.is_numeric():
        return None
    texts = spread(column, _SAMPLE).cast(pl.String).str.replace(",", ".").str.strip_chars()
    numbers = texts.cast(pl.Float64, strict=False).drop_nulls().sort()
    return numbers[len(numbers) // 2] if 2 * len(numbers) > len(texts) else None


def _part_columns(columns: list[str], wanted: tuple[str, ...]) -> dict[str, str]:
    """Match parts of a time to the first column that is named for each."""
    found: dict[str, str] = {}
    for column in columns:
        key = names.heading(column).key
        parts = (part for part in wanted if key in names.TIME_PARTS[part] and part not in found)
        if part := next(parts, None):
            found[part] = column
    return found


def _whole(column: str) -> pl.Expr:
    number = pl.col(column).cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False)
    return number.cast(pl.Int32, strict=False)


def _padded(column: str | None) -> pl.Expr:
    if column is None:
        return pl.lit("00")
    return pl.coalesce(_whole(column).cast(pl.String).str.zfill(2), pl.col(column).cast(pl.String))


def _date_text(columns: tuple[str, ...]) -> pl.Expr:
    if len(columns) == 1:
        text = pl.col(columns[0]).cast(pl.String).str.strip_chars()
        return text.str.replace(r"[ T]0?0:00(:00(\.0+)?)?$", "")
    year = _whole(columns[0])
    full = pl.when(year < 69).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year)
    if len(columns) == 2:  # The second is the day of the year.
        day = pl.format("{} {}", full, _whole(columns[1])).str.to_date("%Y %j", strict=False)
        return day.cast(pl.String)
    return pl.concat_str(full, *map(_padded, columns[1:]), separator="-")


def _clock_text(columns: tuple[str, ...], frame: pl.DataFrame) -> pl.Expr:
    first = frame[columns[0]]
    if first.dtype == pl.Time:
        return pl.col(first.name).dt.to_string("%H:%M:%S%.f")
    if _holds_clocks(first):
        texts = (pl.col(name).cast(pl.String).str.strip_chars() for name in columns)
        return pl.concat_str(texts, separator=" ")
    if fraction := next((c for c in spread(first).cast(pl.String) if has_fraction(c)), None):
        raise InputError(
            f"column {quoted(first.name)}: {quoted(fraction)} could be hours and minutes, or a"
            " fraction of an hour or a day; export times of day as 09:30"
        )
    largest = frame.select(_whole(first.name).max()).item() or 0
    if len(columns) == 1 and largest > 24:  # Written as 930 or 93000 for half past nine.
        return _whole(first.name).cast(pl.String).str.zfill(6 if largest > 2400 else 4)
    return pl.concat_str(map(_padded, [*columns, None, None][:3]), separator=":")


def _joined(date: tuple[str, ...], clock: tuple[str, ...], frame: pl.DataFrame) -> pl.Expr:
    if not clock:
        return pl.col(date[0]) if len(date) == 1 else _date_text(date)
    return pl.concat_str(_date_text(date), _clock_text(clock, frame), separator=" ")


def _clock_columns(date: tuple[str, ...], frame: pl.DataFrame) -> tuple[str, ...]:
    """Return the columns that give the time of day to dates that have none."""
    if len(date) == 1:
        if frame[date[0]].dtype == pl.Datetime and names.heading(date[0]).key != "date":
            return ()
        sample = spread(frame[date[0]], _SAMPLE).to_frame().select(_date_text(date)).to_series()
        if 2 * sample.str.contains(r":|\d{9}|\d[T_]\d|\d{5}[.,]\d").sum() > len(sample):
            return ()
    others = [name for name in frame.columns[:_SEARCHED_COLUMNS] if name not in date]
    named = [name for name in others if names.time_rank(name) is not None]
    beside = frame.get_column_index(date[-1]) + 1
    for name in named + [name for name in frame.columns[beside : beside + 1] if name in others]:
        if _holds_clocks(frame[name]):
            after = frame.columns[frame.get_column_index(name) + 1 :][:1]
            halves = {cell.lower() for each in after for cell in _texts(frame[each])}
            return (name, *after) if halves and halves <= {"am", "pm"} else (name,)
    parts = _part_columns(others, ("hour", "minute", "second"))
    if "hour" in parts:
        return tuple(takewhile(bool, (parts.get(p, "") for p in ("hour", "minute", "second"))))
    plain = (name for name in named if names.heading(name).key == "time")
    return tuple(name for name in plain if 0 <= (_middle(frame[name]) or -1) < 240_000)[:1]


def _dates(frame: pl.DataFrame, options: ReadOptions) -> Iterator[tuple[str, ...]]:
    """Yield what may be the dates, the likeliest first."""
    columns = frame.columns
    ranks = {name: rank for name in columns if (rank := names.time_rank(name)) is not None}
    named = sorted(ranks, key=ranks.__getitem__)
    yield from ((name,) for name in named if _holds_dates(frame[name]))
    if options.time_format:
        yield from ((name,) for name in named or columns[:1])
    parts = _part_columns(columns, ("year", "month", "day"))
    if len(parts) == 3:
        yield parts["year"], parts["month"], parts["day"]
    ordinals = (name for name in columns if names.key_of(name) in names.DAY_OF_YEAR)
    if "year" in parts and (ordinal := next(ordinals, None)):
        yield parts["year"], ordinal
    middles = {name: m for name in named if (m := _middle(frame[name])) is not None}
    yield from ((name,) for name, middle in middles.items() if middle > 1e7)
    yield from ((name,) for name in columns[:_SEARCHED_COLUMNS] if _holds_dates(frame[name]))
    yield from ((name,) for name in middles if name != "T")
    if columns and (first := _middle(frame[columns[0]])):
        low, high = _EPOCH_SECONDS
        if any(low < first / ticks < high for ticks in (1, 1e3, 1e6, 1e9)):
            yield (columns[0],)


def _named(sheet: Sheet, option: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    try:
        date = (sheet.column(option, "--time-column"),)
    except NoReadingsError:
        if "," not in option:
            raise
        given = tuple(sheet.column(name.strip(), "--time-column") for name in option.split(","))
        cut = 3 if len(given) > 2 and not _holds_dates(sheet.frame[given[0]]) else 1
        return given[:cut], given[cut:]
    return date, ()


def _none_found(sheet: Sheet) -> InputError:
    frame = sheet.frame
    for name in frame.columns[:_SEARCHED_COLUMNS]:
        if _holds_clocks(frame[name]):
            return InputError(f"column {quoted(name)} has times of day, but no column has dates")
        if names.time_rank(name) is not None and name != "T" and (cells := _texts(frame[name])):
            return InputError(
                f"column {quoted(name)}: {quoted(cells[0])} is not a known form of time;"
                " give its pattern with --time-format"
            )
    return NoReadingsError(
        f"none of its columns ({listed(frame.columns)}) holds times; name one with --time-column"
    )


def find_time(sheet: Sheet, options: ReadOptions) -> TimeColumns:
    """Choose the time columns and parse them."""
    frame = sheet.frame
    if options.time:
        date, clock = _named(sheet, options.time)
    elif (likeliest := next(_dates(frame, options), None)) is not None:
        date, clock = likeliest, () if options.time_format else _clock_columns(likeliest, frame)
    else:
        raise _none_found(sheet)
    cells = _joined(date, clock, frame)
    column = frame[date[0]] if len(date + clock) == 1 else frame.select(cells).to_series()
    if (times := read_times(column, options)) is None:
        first = next(iter(column.drop_nulls().head(1)), "")
        raise InputError(
            f"column {listed(date + clock)}: {quoted(first)} is not a known form of time;"
            " give its pattern with --time-format"
        )
    return TimeColumns(date + clock, cells, times)
