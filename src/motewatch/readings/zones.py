"""Time zones, and the hour that a local clock runs through twice."""

from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import polars as pl

from motewatch.core.arrays import Ints
from motewatch.core.errors import InputError
from motewatch.readings.notes import quoted

_TICKS_PER_HOUR = {"ms": 3_600 * 10**3, "us": 3_600 * 10**6, "ns": 3_600 * 10**9}
_AUTUMN_MONTHS = (3, 4, 9, 10, 11)  # In either hemisphere.
_MAX_BACKWARD_STEPS = 100_000


def check_zone(zone: str) -> None:
    """Refuse a name that is not a time zone's."""
    try:
        ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise InputError(
            f"--timezone: {quoted(zone)} is not a zone; use a name such as Europe/Paris or UTC"
        ) from error


def zone_of(times: pl.Series) -> str | None:
    """Return the zone of a Datetime column."""
    return getattr(times.dtype, "time_zone", None)


def at_offset(times: pl.Expr, minutes: int) -> pl.Expr:
    """Place naive times a fixed offset east of UTC, still showing their clock if a zone can."""
    if minutes % 60 == 0 and -12 <= minutes // 60 <= 14:
        return times.dt.replace_time_zone(f"Etc/GMT{-minutes // 60:+}" if minutes else "UTC")
    return times.dt.offset_by(f"{-minutes}m").dt.replace_time_zone("UTC")


def localise(times: pl.Series, zone: str, series: Ints) -> pl.Series:
    """Place naive times in a zone. In a repeated hour, each series' order says which pass it is.

    A time that the zone skips becomes null.
    """
    early = times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    late = times.dt.replace_time_zone(zone, ambiguous="latest", non_existent="null")
    twice = (early != late).fill_null(False)
    if not twice.any():
        return early
    steps = times.to_physical().diff()
    forward = (steps > 0).sum() >= (steps < 0).sum()
    rows = pl.DataFrame({"time": times, "series": series}).with_row_index().filter(twice)
    time = pl.col("time")
    back, same = time < time.shift() if forward else time > time.shift(), time == time.shift()
    # Hourly readings do not step back: they repeat.
    turned = pl.when(back.any()).then(back).otherwise(same & (time.n_unique() == 1))
    second = turned.fill_null(False).cum_max().over("series", time.dt.date())
    later = rows.filter(second if forward else ~second)["index"]
    return late.zip_with(pl.repeat(False, len(times), eager=True).scatter(later, True), early)


def repeated_hour(times: pl.Series) -> int | None:
    """Return the first row at which a clock that runs forward is set back for winter."""
    hour = _TICKS_PER_HOUR[getattr(times.dtype, "time_unit", "us")]
    whole = times.fill_null(strategy="forward") if times.has_nulls() else times
    ticks = whole.to_physical().fill_null(0).to_numpy()
    backward = np.flatnonzero(ticks[1:] < ticks[:-1])
    if not 0 < len(backward) <= min(_MAX_BACKWARD_STEPS, len(ticks) // 4):
        return None
    sizes = ticks[backward] - ticks[backward + 1]
    for row in backward[(sizes >= hour // 2) & (sizes < hour)][:1000] + 1:
        time = times[int(row)]
        if time and time.month in _AUTUMN_MONTHS and time.weekday() == 6 and time.hour <= 3:
            return int(row)
    return None
