"""Plant faults, liars and real events in a generated network."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.errors import InputError
from motewatch.readings.generate_model import PLANTED_SCHEMA, UNITS, Network, saturation

# A fault's size is a multiple of this: about the accuracy a maker would state.
_ACCURACY = {"temperature": 0.5, "humidity": 2.5}
_ATTEMPTS = 200


@dataclass(frozen=True)
class _Site:
    """Where one trouble goes."""

    network: Network
    rng: np.random.Generator
    variable: str
    rows: Ints
    span: slice
    per_hour: float
    busy: Bools

    @property
    def length(self) -> int:
        return int(self.span.stop - self.span.start)

    @property
    def values(self) -> Floats:
        return self.network.values[self.variable][self.rows, self.span]

    def size(self, low: float, high: float) -> float:
        sign = self.rng.choice([-1, 1]) if self.variable == "temperature" else -1
        return float(sign * self.rng.uniform(low, high) * _ACCURACY[self.variable])

    def amount(self, size: float) -> str:
        return f"{abs(size):.1f} {UNITS[self.variable]} too {'high' if size > 0 else 'low'}"

    def report(self, false: Floats | float) -> None:
        """Put false values in the packets that arrive."""
        arrived = ~np.isnan(self.values)
        self.network.values[self.variable][self.rows, self.span] = np.where(arrived, false, np.nan)
        self.network.wrong[self.variable][self.rows, self.span] = arrived

    def copy(self, row: int, span: slice) -> float:
        """Report another stretch of readings as one's own; return the typical error."""
        source = self.network.values[self.variable][row, span]
        latest = np.maximum.accumulate(np.where(np.isnan(source), 0, np.arange(len(source))))
        false = np.where(np.isnan(source[latest]), self.values, source[latest])
        error = float(np.nanmean(np.abs(false - self.values)))
        self.report(false)
        return error


def _spike(site: _Site) -> tuple[float, str]:
    size = site.size(8, 16)
    site.report(site.values + size)
    return size, f"one reading {site.amount(size)}"


def _stuck(site: _Site) -> tuple[float, str]:
    value = float(site.values[0, 0])
    site.report(value)
    return value, f"frozen at {value:.1f} {UNITS[site.variable]}"


def _offset(site: _Site) -> tuple[float, str]:
    size = site.size(3, 6)
    site.report(site.values + size)
    return size, f"reads {site.amount(size)}"


def _drift(site: _Site) -> tuple[float, str]:
    size = site.size(6, 10)
    site.report(site.values + np.linspace(0, size, site.length + 1)[1:])
    return size, f"drifts until it is {site.amount(size)}"


def _noise(site: _Site) -> tuple[float, str]:
    size = abs(site.size(1.5, 3))
    site.report(site.rng.normal(site.values, size))
    return size, f"scatters by {size:.1f} {UNITS[site.variable]}"


def _impossible(site: _Site) -> tuple[float, str]:
    size = 122.0
    site.report(site.rng.normal(size, 0.3, site.length))
    return size, f"reads about {size:.0f} {UNITS[site.variable]}"


def _dropout(site: _Site) -> tuple[float, str]:
    for values in site.network.values.values():
        values[site.rows, site.span] = np.nan
    hours = site.length / site.per_hour
    return hours, f"silent for {hours:.0f} hours"


def _replay(site: _Site) -> tuple[float, str]:
    # Whole days keep the daily cycle in step, as a careful attacker would.
    day = max(1, round(24 * site.per_hour))
    whole_days = -(-site.length // day) * day
    back = whole_days if whole_days <= site.span.start else site.span.start
    past = slice(site.span.start - back, site.span.stop - back)
    error = site.copy(site.rows[0], past)
    return error, f"repeats its own readings of {back / site.per_hour:.0f} hours before"


def _clone(site: _Site) -> tuple[float, str]:
    distances = np.linalg.norm(site.network.xy - site.network.xy[site.rows[0]], axis=1)
    distances[site.busy[:, site.span].any(axis=1)] = -1
    source = int(np.argmax(distances))
    site.busy[source, site.span] = True
    return site.copy(source, site.span), f"copies {site.network.sensors[source]}"


def _liars(site: _Site) -> tuple[float, str]:
    size = site.size(4, 7)
    ramp = np.minimum(1, np.arange(1, site.length + 1) / (0.1 * site.length))
    site.report(site.values + size * ramp)
    return size, f"agree to read {site.amount(size)}"


def _event(site: _Site) -> tuple[float, str]:
    """A patch of air warms while its water content stays, so that its humidity falls."""
    network, where = site.network, (site.rows, site.span)
    size = float(site.rng.uniform(4, 6))
    distances = np.linalg.norm(network.xy[site.rows] - network.xy[site.rows[0]], axis=1)
    share = np.exp(-0.8 * (distances / max(distances.max(), 1)) ** 2)
    course = np.sin(np.linspace(0, np.pi, site.length + 2)[1:-1]) ** 2
    warming = size * np.outer(share, course)
    air = network.truth["temperature"][where]
    drying = network.truth["humidity"][where] * (saturation(air) / saturation(air + warming) - 1)
    for variable, change in (("temperature", warming), ("humidity", drying)):
        network.truth[variable][where] += change
        network.values[variable][where] += change
    return size, f"the air really warms by up to {size:.1f} °C, and dries"


@dataclass(frozen=True)
class _Recipe:
    """``hours`` is cut to ``share`` of the record; a group is ``crowd`` of all sensors."""

    apply: Callable[[_Site], tuple[float, str]]
    hours: float
    share: float
    variables: tuple[str, ...] = ("temperature", "temperature", "humidity")
    crowd: float = 0


_TEMPERATURE = ("temperature",)
_RECIPES = {
    "event": _Recipe(_event, 7, 0.1, _TEMPERATURE, crowd=0.2),
    "liars": _Recipe(_liars, 40, 0.15, _TEMPERATURE, crowd=0.17),
    "drift": _Recipe(_drift, 120, 0.35),
    "offset": _Recipe(_offset, 48, 0.2),
    "stuck": _Recipe(_stuck, 30, 0.15),
    "noise": _Recipe(_noise, 30, 0.15),
    "replay": _Recipe(_replay, 24, 0.1),
    "clone": _Recipe(_clone, 36, 0.15),
    "impossible": _Recipe(_impossible, 12, 0.05, _TEMPERATURE),
    "dropout": _Recipe(_dropout, 30, 0.15, _TEMPERATURE),
    "spike": _Recipe(_spike, 0, 0),
}
PLANTED_KINDS = tuple(_RECIPES)
_LARGEST_EVENT = 12


def _choose_rows(
    network: Network, rng: np.random.Generator, kind: str, troubles: Floats
) -> tuple[Ints, int]:
    """Pick sensors, sparing those that have trouble already, and say how many it takes."""
    crowd = _RECIPES[kind].crowd
    needed = max(3, round(crowd * len(troubles))) if crowd else 1
    order = np.argsort(troubles + rng.random(len(troubles)))
    if kind == "event":
        needed = min(needed, _LARGEST_EVENT)
        order = np.argsort(np.linalg.norm(network.xy - network.xy[order[0]], axis=1))
    return order[:needed], needed


def _find_site(
    network: Network, rng: np.random.Generator, kind: str, busy: Bools, troubles: Floats
) -> _Site:
    recipe, (count, steps) = _RECIPES[kind], busy.shape
    per_hour = float(np.timedelta64(1, "h") / (network.times[1] - network.times[0]))
    wanted = min(recipe.hours * per_hour, recipe.share * steps) * rng.uniform(0.8, 1)
    length = max(1, round(wanted))
    variable = str(rng.choice(recipe.variables))
    for attempt in range(_ATTEMPTS):
        rows, needed = _choose_rows(network, rng, kind, troubles / (1 + attempt))
        # The first quarter stays clean, so that a live monitor has something to learn from.
        start = int(rng.integers(max(1, steps // 4), steps - length + 1))
        if kind == "drift" and attempt == 0:
            start = steps - length  # Drift does not mend itself.
        span = slice(start, start + length)
        has_source = kind != "clone" or (~busy[:, span].any(axis=1)).sum() > 1
        arrives = not np.isnan(network.values[variable][rows[0], start])
        if needed <= count and has_source and arrives and not busy[rows, span].any():
            margin = length // 10 + 3
            busy[rows, max(0, start - margin) : span.stop + margin] = True
            troubles[rows] += 1
            return _Site(network, rng, variable, rows, span, per_hour, busy)
    raise InputError(f"no room to plant {kind!r}; use more sensors or days, or plant less")


def plant(network: Network, kinds: Iterable[str] = PLANTED_KINDS, *, seed: int = 0) -> Network:
    """Copy a clean network, and plant one trouble for each of ``kinds``.

    No two troubles touch one sensor at one time. Besides the kinds of incident, ``"liars"`` is a
    group of sensors, anywhere in the network, that ramp to one false offset together.
    """
    planted = replace(
        network,
        values={name: array.copy() for name, array in network.values.items()},
        truth={name: array.copy() for name, array in network.truth.items()},
        wrong={name: array.copy() for name, array in network.wrong.items()},
    )
    rng = np.random.default_rng([seed, 1])
    busy = np.zeros((len(network.sensors), len(network.times)), np.bool_)
    troubles = np.zeros(len(network.sensors))
    rows = []
    for kind in kinds:
        if kind not in _RECIPES:
            raise InputError(f"cannot plant {kind!r}; the kinds are {', '.join(PLANTED_KINDS)}")
        site = _find_site(planted, rng, kind, busy, troubles)
        size, description = _RECIPES[kind].apply(site)
        start, end = network.times[[site.span.start, site.span.stop - 1]].tolist()
        names = [network.sensors[row] for row in np.sort(site.rows)]
        rows.append((kind, site.variable, names, start, end, size, description))
    planted.digitise()
    return replace(planted, planted=pl.DataFrame(rows, PLANTED_SCHEMA, orient="row"))
