"""What kind of quantity a variable is, and which of its values cannot be."""

import re
from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Bools, Floats
from motewatch.core.robust import row_quantiles, typical
from motewatch.diagnosis.settings import Stated
from motewatch.readings.series import Series

# What loggers and chips write in place of a reading.
SENTINELS = np.array(
    [
        *(
            sign * nines
            for sign in (-1, 1)
            for nines in (999, 999.9, 999.99, 9999, 9999.9, 9999.99)
        ),
        *(sign * nines for sign in (-1, 1) for nines in (99999, 999999, 6999, 7999, 32767, 3276.7)),
        *(-99, -99.9, -99.99, -127, -32768, -3276.8, 65535, 6553.5, 655.35, 2147483647, 4294967295),
    ]
)
ABSURD = 1e30
DIRECTION = r"(^|[^a-z])(w?dir|wd|winddir|direction|bearing|azimuth|heading)([^a-z]|$)"
RAIN = r"(^|[^a-z])(rain|precip|prcp)"
BOILING = 100.0
RELATIVE = r"diff|delta|anomal|change|rate|grad|offset|error|net|flux"
PERCENTAGE = r"humid|(^|[^a-z])(rh|relhum)([^a-z]|$)"
NEVER_NEGATIVE = (
    r"(^|[^a-z])(pm ?[0-9]|co2|lux|light([^a-z]|$)|illumin|rain|precip|wind.?speed|turb)"
)


class Quantity(NamedTuple):
    """Values outside ``low`` to ``high`` are impossible.

    A sentinel is taken for a real value between ``usual_low`` and ``usual_high``. ``rain``
    comes in showers, and an ``erratic`` angle swings freely as a vane does in a calm. Above
    ``implausible``, a value needs an event to bear it out.
    """

    kind: str
    low: float
    high: float
    usual_low: float
    usual_high: float
    on_change: bool
    sensitivity: float
    rain: bool = False
    erratic: bool = False
    implausible: float = np.inf

    @property
    def signed(self) -> bool:
        """Whether angles run from -180 to 180, and not from 0 to 360."""
        return 3 * self.usual_low + self.usual_high < -1  # Four times the least value seen.


def recognise(variable: str, series: Series, stated: Stated) -> Quantity:
    """Go by what the user stated, then by the data and the variable's name."""
    name, values = variable.lower(), series.values[series.sample]
    real = ~np.isin(values, SENTINELS) & (np.abs(values) < ABSURD)
    with np.errstate(invalid="ignore", over="ignore"):
        steps = series.sampled_steps(series.values)
    steps = np.where(real & np.isfinite(steps), steps, np.nan)
    pooled = np.sort(values[real]) if real.any() else np.zeros(1)
    kind = stated.kind or _kind(name, pooled, steps)
    low, high = _possible(name, kind, pooled)
    least, most = pooled[len(pooled) // 500], pooled[-1 - len(pooled) // 500]
    reach = (most - least) / 2
    return Quantity(
        kind,
        float(low if stated.min is None else stated.min),
        float(high if stated.max is None else stated.max),
        float(-np.inf if kind == "counter" and least < 0 else least - reach),
        float(np.inf if kind == "counter" else most + reach),
        _reports_on_change(series, steps) if stated.on_change is None else stated.on_change,
        stated.sensitivity or 1.0,
        rain=bool(re.search(RAIN, name)),
        erratic=kind == "angle"
        and typical(row_quantiles(np.abs((steps + 180) % 360 - 180), 0.985)) > 60,
        implausible=BOILING if _is_air(name, values, real) and stated.max is None else np.inf,
    )


def unknown_quantity(stated: Stated) -> Quantity:
    """What can be said before any reading has been seen."""
    low, high = (
        (-np.inf if stated.min is None else stated.min),
        (np.inf if stated.max is None else stated.max),
    )
    return Quantity(stated.kind or "level", low, high, -5000.0, np.inf, False, 1.0)


def impossible(values: Floats, quantity: Quantity) -> Bools:
    """Out of range, not finite, or a logger's word for "no reading"."""
    low, high = max(quantity.low, -ABSURD), min(quantity.high, ABSURD)
    wrong = (values < max(low, quantity.usual_low)) | (values > min(high, quantity.usual_high))
    if len(odd := values[wrong]):
        wrong[wrong] = (odd < low) | (odd > high) | np.isin(odd, SENTINELS)
    return wrong


def _kind(name: str, pooled: Floats, steps: Floats) -> str:
    least, most = pooled[len(pooled) // 100], pooled[-1 - len(pooled) // 100]
    if least == 0 and most <= 1 and np.isin(pooled, (0, 1)).mean() >= 0.98 and 1 in pooled:
        return "state"
    if (least >= 0 and most <= 360) or (least >= -180 and most <= 180):
        sizes = np.abs(steps)
        wraps = np.count_nonzero((sizes > 310) & (sizes <= 360))
        reversals = np.count_nonzero(np.abs(sizes - 180) < 25)
        ends = (0, 360) if least >= 0 else (-180, 180)
        # An angle crosses its seam from close by, and not always between the same two values.
        at_seam = least < ends[0] + 30 and most > ends[1] - 30
        varied = len(np.unique(sizes[sizes > 310])) > 1
        if (at_seam and varied and wraps > 1.5 * reversals) or (
            most > 7 and re.search(DIRECTION, name)
        ):
            return "angle"
    rises, falls = np.count_nonzero(steps > 0, axis=1), np.count_nonzero(steps < 0, axis=1)
    share_falling = typical((falls / np.maximum(rises + falls, 1))[rises + falls >= 4], 1.0)
    # A counter falls only when it is reset or wrong, and so never by a little.
    dips = np.count_nonzero((steps < 0) & (steps > -3 * typical(steps[steps > 0])), axis=1)
    steady = typical(dips / np.maximum(rises, 1)) <= 0.002 and steps.shape[1] >= 30
    counts = least >= 0 and rises.sum() >= 30 and share_falling <= 0.04
    return "counter" if counts and steady else "level"


def _possible(name: str, kind: str, pooled: Floats) -> tuple[float, float]:
    """Physical limits, with room for calibration, where the name and the bulk of values agree."""
    middle, most = pooled[len(pooled) // 2], pooled[-1 - len(pooled) // 20]
    if kind == "angle":
        return -180, 360
    if kind == "state":
        return pooled[len(pooled) // 100], max(pooled[-1 - len(pooled) // 100], 1)
    if re.search(RELATIVE, name) or middle < 0:
        return -np.inf, np.inf
    if re.search(PERCENTAGE, name) and middle <= 100:
        return -1, 110
    if re.search(NEVER_NEGATIVE, name):
        return -0.1 * most - 1, np.inf
    return (-460 if "temp" in name else -np.inf), np.inf


def _is_air(name: str, values: Floats, real: Bools) -> bool:
    """A temperature in Celsius that, for every sensor of several, is often no warmer than air."""
    coolest = row_quantiles(np.where(real, values, np.nan), 0.1)[0]
    named = "temp" in name and not re.search(RELATIVE, name)
    return (
        named and len(values) >= 4 and np.mean(coolest < 35) >= 0.8 and typical(values[real]) < 35
    )


def _reports_on_change(series: Series, steps: Floats) -> bool:
    """Uneven waits, yet never the same value twice and mostly the same small step."""
    short, long, longest = row_quantiles(series.sampled_steps(series.seconds), 0.15, 0.85, 0.997)
    sizes = np.abs(steps)
    small, usual = row_quantiles(sizes, 0.1, 0.6)
    uneven = (
        typical(long / np.maximum(short, 1e-9)) > 3.5
        or typical(longest / np.maximum(long, 1e-9)) > 8
    )
    repeats = np.count_nonzero(sizes == 0) > 0.02 * np.count_nonzero(sizes >= 0)
    return bool(uneven and not repeats and typical(usual / np.maximum(small, 1e-100), 9) < 2.2)
