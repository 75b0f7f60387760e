"""Healthy networks of every temper, drawn at random, for fitting the classifier.

Nothing here comes from a recording. The aim is breadth: whatever healthy sensors do in the
field (sun on one housing, a heater in one room, a plume, gusts) should have a cousin here.
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter


@dataclass
class World:
    values: np.ndarray  # [sensors, steps]
    places: np.ndarray
    step_seconds: float
    limits: tuple[float, float]
    resolution: float


def between(rng, low, high, size=None):
    """Uniform on a log scale."""
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def lag(values, steps):
    """What a body with this time constant makes of the values."""
    keep = np.exp(-1 / max(steps, 1e-3))
    return lfilter([1 - keep], [1, -keep], values - values[..., :1]) + values[..., :1]


def wander(rng, shape, memory, smooth=0.0):
    """Unit-variance noise that forgets in ``memory`` steps."""
    keep = np.exp(-1 / memory)
    shocks = rng.standard_normal(shape, np.float32) * np.sqrt(1 - keep**2)
    shocks[..., 0] = rng.standard_normal(shape[:-1])
    values = lfilter([1], [1, -keep], shocks)
    return lag(values, smooth) * np.sqrt(1 + smooth / memory) if smooth else values


def field(rng, places, steps, memory, smooth):
    """Wander that is shared between close sensors."""
    gaps = np.linalg.norm(places - places[:, None], axis=2) / between(rng, 0.15, 2.0)
    mixing = np.linalg.cholesky(np.exp(-(gaps ** rng.uniform(1, 1.9))) + 1e-6 * np.eye(len(gaps)))
    return mixing @ wander(rng, (len(places), steps), memory, smooth)


def daylight(rng, steps, per_day, phase):
    """A daily drive between 0 and 1: the sun, a plain wave, or a plant on a timer."""
    if per_day < 4:
        return 0.5 + 0.5 * np.sin(2 * np.pi * (np.arange(steps) / (365 * per_day) + phase))
    wave = np.sin(2 * np.pi * (np.arange(steps) / per_day + phase))
    shape = rng.integers(3)
    drive = [np.maximum(wave, 0), 0.5 + 0.5 * wave, (wave > rng.uniform(-0.2, 0.5)) * 1.0][shape]
    return lag(drive, per_day * between(rng, 0.003, 0.1))


def excursions(rng, sensors, steps, per_day, day):
    """Local happenings: a quick rise and a slow fall, for some sensors more than others."""
    rates = between(rng, 1 / 1500, 1 / 40) * np.exp(rng.normal(0, rng.uniform(0, 1), (sensors, 1)))
    when = day**2 / ((day**2).mean() + 1e-30) if rng.random() < 0.6 else np.ones(steps)
    hits = rng.random((sensors, steps)) < rates * when
    sizes = np.zeros((sensors, steps))
    signs = np.where(rng.random(hits.sum()) < rng.uniform(0.6, 1), 1, -1)
    sizes[hits] = signs * np.exp(rng.normal(0, 0.5, hits.sum()))
    fall = between(rng, 0.5, np.clip(per_day / 4, 3, 80))
    held = lfilter([1], [1, -np.exp(-1 / fall)], sizes)
    if rng.random() < 0.4:  # Switched on for a while, then off again.
        width = int(fall) + 1
        held = lfilter(np.ones(width), [1], sizes)
        return lag(held, max(width * between(rng, 0.1, 0.8), 1.0))
    return lag(held, max(fall * between(rng, 0.05, 0.5), 0.3))


def draw_world(rng):
    sensors = int(between(rng, 1, 5) if rng.random() < 0.35 else between(rng, 5, 56))
    per_day = int(rng.choice([1, 24, 24, 24, 48, 96, 144, 144, 288, 288, 720, 720, 2880]))
    steps = int(between(rng, 300, 6000) if per_day < 96 else between(rng, 1200, 9000))
    steps = min(steps, 120_000 // sensors) if rng.random() < 0.94 else int(between(rng, 100, 300))
    shape, places = (sensors, steps), rng.random((sensors, 2)) ** rng.uniform(1, 1.5)
    slow = max(per_day, 1.0)
    smooth = rng.choice([0, 1, 1]) * slow * between(rng, 0.003, 0.08)
    phase = rng.random()
    day = daylight(rng, steps, per_day, phase)
    cloud = np.exp(rng.uniform(0.05, 0.5) * wander(rng, (steps,), slow * between(rng, 0.5, 4)))
    daily = rng.choice([0, 1, 1, 1]) * between(rng, 0.4, 6) * day * cloud
    weather = wander(rng, (steps,), slow * between(rng, 0.4, 6), smooth)
    weather += between(rng, 0.03, 0.6) * wander(rng, (steps,), slow * between(rng, 0.02, 0.5))
    weather += between(rng, 0.05, 1.5) * wander(rng, (steps,), steps / 2, steps / 30)

    def varied(most):
        return np.exp(rng.normal(0, rng.uniform(0, most), (sensors, 1)))

    values = weather * varied(0.25) + daily * varied(0.5)
    if rng.random() < 0.5:
        inertia = slow * between(rng, 0.002, 0.05) * varied(1.0)
        values = np.array([lag(row, own) for row, own in zip(values, inertia[:, 0], strict=True)])
    values /= values.std() + 1e-9
    if rng.random() < 0.15:  # Broken cloud or gusts: spells in which every sensor flickers.
        spells = lag((wander(rng, (steps,), slow * between(rng, 0.2, 2) + 10, 5) > 0.6) * 1.0, 4)
        flicker = field(rng, places, steps, between(rng, 0.7, 8), 0) + wander(rng, (steps,), 3)
        values += between(rng, 0.05, 0.6) * spells * day * flicker

    # How unsettled things are: by time of day, by level, and in spells.
    unrest = rng.uniform(0, 0.6) * wander(rng, (steps,), slow * between(rng, 0.1, 2))
    unrest += rng.choice([0, 1, 1]) * rng.uniform(-0.8, 1.6) * (day - day.mean())
    unrest = np.exp(unrest + rng.uniform(0, 0.35) * wander(rng, shape, slow * between(rng, 0.1, 2)))
    local = between(rng, 0.03, 0.7) if rng.random() < 0.9 else between(rng, 0.7, 2)
    memory = max(slow * between(rng, 0.05, 1.0), 0.4)
    own = rng.uniform(0, 1.6) * field(rng, places, steps, memory, smooth)
    own += between(rng, 0.15, 1) * wander(rng, shape, memory * between(rng, 0.2, 2), smooth)
    own *= unrest
    own += between(rng, 0.03, 0.7) * wander(rng, shape, slow * between(rng, 2, 30) + 30, slow / 2)
    if per_day >= 24 and rng.random() < 0.6:  # Sun that reaches each sensor at its own hour.
        hours = np.arange(steps) / per_day + phase + rng.normal(0, 0.1, (sensors, 1))
        patch = np.maximum(np.sin(2 * np.pi * hours), 0) ** between(rng, 1, 20)
        if rng.random() < 0.4:  # A shadow's edge passes quickly.
            patch = lag((patch > rng.uniform(0.3, 0.9)) * 1.0, between(rng, 0.7, 1 + per_day / 50))
        flicker = np.exp(rng.uniform(0, 0.5) * wander(rng, shape, between(rng, 1, 20), smooth / 3))
        own += between(rng, 0.3, 2.5) * varied(0.8) * patch * flicker * cloud**1.5
    for _ in range(rng.choice([0, 1, 1, 2])):
        own += between(rng, 0.5, 2.2) * excursions(rng, sensors, steps, per_day, day)
    if rng.random() < 0.25:  # Slow swings of a site's own, now and then a large one.
        swing = wander(rng, shape, steps * between(rng, 0.05, 0.3), steps / 60)
        own += between(rng, 0.3, 1.5) * varied(0.7) * swing * np.abs(swing) ** rng.uniform(0, 1.2)
    noise = rng.standard_t(between(rng, 4, 40), shape) * unrest ** rng.uniform(0, 1.2)
    if rng.random() < 0.2:
        noise *= np.where(day < np.median(day), between(rng, 0.3, 10), 1)
    own += between(rng, 0.005, 1.2) * varied(0.3) * noise
    if rng.random() < 0.08:  # The textbook network: one signal or none, and independent noise.
        wave = np.sin(2 * np.pi * np.arange(steps) / max(slow, 24) + phase)
        values = np.tile(
            rng.choice([0, 1.4, 1.4]) * wave + rng.choice([0, 0.5]) * weather, (sensors, 1)
        )
        own, local = rng.standard_normal(shape), between(rng, 0.005, 0.5)
    values += local * varied(0.35) * own / own.std()
    if sensors > 3 and rng.random() < 0.2:  # One sensor lives in another climate.
        alien = wander(rng, (steps,), slow * between(rng, 0.5, 4), smooth) + daily / 3
        values[0] = between(rng, 1, 4) * (alien + 0.3 * values[0]) + rng.normal(0, 4)
    values += rng.normal(0, local * between(rng, 0.3, 4), (sensors, 1))

    limits, shape_of = (-np.inf, np.inf), rng.random()
    if shape_of < 0.2:
        power = rng.uniform(0.2, 0.9) / values.std()
        values, limits = np.exp(np.clip(power * (values - values.mean()), -6, 4)), (0, np.inf)
    elif shape_of < 0.3:
        ceiling = np.quantile(values, rng.uniform(0.7, 0.98))
        values, limits = np.minimum(values - ceiling, 0) + 100, (-np.inf, 100)
    elif shape_of < 0.38:
        floor = np.quantile(values, rng.choice([0.05, 0.3, 0.5, 0.9]))
        values, limits = np.maximum(values - floor, 0) ** rng.uniform(1, 1.6), (0, np.inf)
    usual_step = np.abs(np.diff(values)).mean()
    resolution = usual_step * (between(rng, 0.01, 1) if rng.random() < 0.7 else between(rng, 1, 8))
    resolution = 100 / np.ceil(100 / min(resolution, values.std() / 3))
    if rng.random() < 0.05:  # Lamps and set points, which hold a value for much of each day.
        awake = (day > np.quantile(day, rng.uniform(0.2, 0.5))) | (per_day < 24)
        values = values[:, np.maximum.accumulate(awake * np.arange(steps))]
    if rng.random() < 0.1:  # A logger that filled its gaps with the last value.
        fresh = rng.random(shape) > rng.uniform(0.05, 0.4)
        values = np.take_along_axis(values, np.maximum.accumulate(fresh * np.arange(steps), 1), 1)
    return World(values, places, 86400 / per_day, limits, resolution)
