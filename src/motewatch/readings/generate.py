"""Believable outdoor networks of any size, made from a seed.

`clean_network` holds only weather, instrument noise and lost packets. `generate_network` also
plants faults, liars and a real event, and lists them.

>>> network = generate_network(n_sensors=24, days=14, seed=1)
>>> network.frame().columns
['time', 'sensor', 'temperature', 'humidity']
>>> network.values["temperature"].shape
(24, 2016)
"""

from collections.abc import Iterable
from datetime import datetime

import numpy as np

from motewatch.core.arrays import Bools, Floats
from motewatch.core.errors import InputError
from motewatch.readings.generate_faults import PLANTED_KINDS, plant
from motewatch.readings.generate_model import Network, relative_humidity

__all__ = ["PLANTED_KINDS", "Network", "clean_network", "generate_network", "plant"]

SPACING_METRES = 120.0
START = datetime(2025, 5, 19)
_NOISE = {"temperature": 0.07, "humidity": 0.4}


def _wander(rng: np.random.Generator, rows: int, steps: int, memory: float) -> Floats:
    """Rows of smooth noise of variance 1 that forget their past over about ``memory`` steps."""
    # The filter is circular, so extra length keeps the end from resembling the start.
    length = 1 << int(steps + min(4 * memory, 8 * steps)).bit_length()
    gain = 1 / (1 + (2 * np.pi * memory * np.fft.rfftfreq(length)) ** 2) ** 0.75
    gain /= np.sqrt((2 * np.sum(gain**2) - gain[0] ** 2 - gain[-1] ** 2) / length)
    series = np.empty((rows, steps))
    for row in series:
        row[:] = np.fft.irfft(np.fft.rfft(rng.standard_normal(length)) * gain)[:steps]
    return series


def _field(rng: np.random.Generator, xy: Floats, steps: int, memory: float, reach: float) -> Floats:
    """Noise of variance 1 that is smooth in time, and alike within ``reach`` metres."""
    waves = 12
    phases = xy @ rng.normal(0, 1 / reach, (2, waves))
    shapes = np.hstack([np.cos(phases), np.sin(phases)]) / np.sqrt(waves)
    field: Floats = shapes @ _wander(rng, 2 * waves, steps, memory)
    return field


def _positions(rng: np.random.Generator, count: int) -> Floats:
    """A rough grid, half as wide again as it is deep."""
    rows, columns = np.divmod(np.arange(count), int(np.ceil(np.sqrt(1.5 * count))))
    grid = np.column_stack([columns, rows]) + rng.uniform(0.15, 0.85, (count, 2))
    xy: Floats = np.round(grid * SPACING_METRES, 1)
    return xy


def _weather(
    rng: np.random.Generator, xy: Floats, hours: Floats, per_hour: float
) -> tuple[Floats, Floats]:
    """Air temperature and dew point in °C, as [sensors, steps]."""
    count, steps = len(xy), len(hours)
    fronts, sky, dryness = _wander(rng, 3, steps, 30 * per_hour)
    clouds = _wander(rng, 1, steps, 0.7 * per_hour)[0]
    season = 8 * np.sin(2 * np.pi * (hours / 24 + 30) / 365.25)
    base = 12 + season + 2.2 * fronts

    # Each site lies a little higher, catches more or less sun, and warms sooner or later.
    height = rng.normal(0, 0.5, (count, 1))
    exposure = rng.uniform(0.85, 1.15, (count, 1))
    lag = rng.normal(0, 0.05, (count, 1))
    angle = 2 * np.pi * (hours - 15) / 24
    cycle = np.cos(lag) * np.cos(angle) + np.sin(lag) * np.sin(angle) + 0.2 * np.cos(2 * angle + 1)
    sunshine = 4.2 + 1.8 * np.tanh(sky)
    temperature = base + height + exposure * sunshine * cycle
    temperature += clouds * (0.2 + 0.35 * np.maximum(np.cos(angle + 0.5), 0))
    temperature += 0.3 * _field(rng, xy, steps, 2 * per_hour, 4 * SPACING_METRES)
    temperature += 0.07 * _wander(rng, count, steps, 0.5 * per_hour)

    dew_point = base - 7.5 - 1.2 * np.tanh(dryness) + rng.normal(0, 0.3, (count, 1))
    return temperature, dew_point + 0.25 * _field(rng, xy, steps, 3 * per_hour, 5 * SPACING_METRES)


def _lost(rng: np.random.Generator, count: int, steps: int, share: float) -> Bools:
    """Packets lost singly or in short bursts, more often by some sensors than by others."""
    weakness = rng.uniform(0.3, 1.7, (count, 1))
    chance = rng.random((count, steps), np.float32)
    lost: Bools = chance < weakness * share * 2 / 3
    bursts = chance < weakness * share / 6
    for delay in (1, 2):
        lost[:, delay:] |= bursts[:, :-delay]
    return lost


def clean_network(
    n_sensors: int = 24,
    days: float = 14,
    *,
    step_minutes: float = 10,
    lost: float = 0.015,
    seed: int = 0,
) -> Network:
    """Generate temperature and humidity at sensors about 120 m apart, none of them faulty.

    Parameters
    ----------
    lost
        About what share of the packets never arrives. With 0 there are no gaps.
    """
    steps = round(days * 24 * 60 / step_minutes) if step_minutes > 0 else 0
    if n_sensors < 1 or steps < 2:
        raise InputError("a generated network needs at least one sensor and two time steps")
    if not 0 <= lost <= 0.5:
        raise InputError(f"the share of lost packets must be from 0 to 0.5, not {lost}")
    if seed < 0:
        raise InputError(f"the seed must be 0 or more, not {seed}")
    rng = np.random.default_rng(seed)
    xy = _positions(rng, n_sensors)
    minutes = np.arange(steps) * float(step_minutes)
    temperature, dew_point = _weather(rng, xy, minutes / 60, 60 / step_minutes)
    truth = {"temperature": temperature, "humidity": relative_humidity(temperature, dew_point)}
    gaps = _lost(rng, n_sensors, steps, lost)
    values = {
        variable: np.where(gaps, np.nan, rng.normal(true, _NOISE[variable]))
        for variable, true in truth.items()
    }
    digits = max(2, len(str(n_sensors)))
    network = Network(
        times=np.datetime64(START, "us") + np.round(minutes * 60e6).astype("timedelta64[us]"),
        sensors=[f"s{number:0{digits}}" for number in range(1, n_sensors + 1)],
        xy=xy,
        values=values,
        truth=truth,
        wrong={variable: np.zeros(gaps.shape, np.bool_) for variable in truth},
    )
    network.digitise()
    return network


def generate_network(
    n_sensors: int = 24,
    days: float = 14,
    *,
    step_minutes: float = 10,
    lost: float = 0.015,
    seed: int = 0,
    kinds: Iterable[str] = PLANTED_KINDS,
) -> Network:
    """The `clean_network` of the same arguments, with one trouble planted for each of ``kinds``.

    Name a kind several times to plant it several times.
    """
    clean = clean_network(n_sensors, days, step_minutes=step_minutes, lost=lost, seed=seed)
    return plant(clean, kinds, seed=seed)
