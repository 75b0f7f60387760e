"""Faults, liars and events of many shapes, planted in a drawn world with their labels."""

import numpy as np
from worlds import between, lag, wander

from motewatch.diagnosis.classifier import CLASSES


def units(values):
    """Each sensor's usual disagreement with its best match, or failing that with its own past."""
    some = values[:, :: max(1, values.shape[1] // 300)]
    low, high = np.quantile(some[:, None] - some, [0.05, 0.95], axis=2)
    pairs = (high - low) / 3.29 + np.diag(np.full(len(values), np.inf))
    own = np.maximum(values.std(axis=1), 1e-3 * values.std())
    return np.clip(pairs.min(axis=1), 0.01 * own, own), pairs


def swell(rng, length):
    """The course of an event, from nothing and back."""
    x = np.linspace(0, 1, length)
    shape = rng.random()
    if shape < 0.55:
        return np.sin(np.pi * x) ** rng.uniform(1.3, 2.8)
    if shape < 0.8:
        return np.sin(np.pi * x ** rng.uniform(0.4, 0.8)) ** 2
    return np.minimum(np.sin(np.pi * x) * rng.uniform(1.2, 2), 1) ** 2


def fault(rng, kind, true, record, unit):
    """What a sensor reads in place of ``true``."""
    length, x = len(true), np.linspace(0, 1, len(true))
    size = unit * (between(rng, 3, 10) if rng.random() < 0.8 else between(rng, 10, 150))
    if kind == "spike":
        return true + 1.8 * size * rng.uniform(0.8, 1.2, length)
    if kind == "stuck":
        return np.full(length, true[0] + (size * rng.uniform(0, 1) if rng.random() < 0.3 else 0))
    if kind == "offset":
        shape = rng.random()
        if shape < 0.15:  # A wrong gain.
            return true + size + (true - true.mean()) * rng.uniform(-0.5, 0.8)
        return true + size * (lag(np.minimum(np.arange(length), 1.0), 2) if shape < 0.25 else 1)
    if kind == "drift":
        shape = rng.random()
        if shape < 0.15:  # A disturbance of this sensor alone, which passes.
            return true + 3.5 * size * swell(rng, length) * np.exp(0.05 * wander(rng, (length,), 3))
        if shape < 0.25:
            return true + 1.3 * size * np.minimum(x * rng.uniform(1, 3), 1)
        return true + 1.4 * size * x ** (1 if shape < 0.7 else between(rng, 0.5, 3))
    if kind == "noise":
        noise = wander(rng, (length,), between(rng, 0.1, 1.0))
        if rng.random() < 0.15:
            noise = rng.uniform(-1.7, 1.7, length)
        # On a smooth signal, noise is plain long before it matches the gap between sensors.
        faint = between(rng, 6, 20) * np.abs(np.diff(record)).mean()
        return true + noise * (min(faint, abs(size)) if rng.random() < 0.3 else size * 0.55)
    if rng.random() < 0.7:
        start = rng.integers(len(record) - length + 1)
        return record[start : start + length]
    return lag(true, length) + size * wander(rng, (length,), length / 2, 2)


def plant(rng, world):
    """Returns the values, each one's class, and how much it should count in the fit."""
    clean = world.values
    sensors, steps = clean.shape
    values, labels = clean.copy(), np.zeros(clean.shape, np.int8)
    weights, taken = np.ones(clean.shape, np.float32), np.zeros(clean.shape, bool)
    unit, pairs = units(clean)
    unit = np.maximum(unit, 0.7 * world.resolution)
    longest = min(600, steps // 6)

    def claim(who, length, start=None):
        start = rng.integers(steps - length + 1) if start is None else start
        span = slice(start, min(start + length, steps))
        if taken[who, max(start - 5, 0) : span.stop + 5].any():
            return None
        taken[who, span] = True
        return span

    def spoil(kind, sensor, span, new):
        new = np.clip(new, *world.limits)
        error = np.abs(new - clean[sensor, span]) / unit[sensor]
        values[sensor, span], labels[sensor, span] = new, CLASSES.index(kind)
        if kind == "stuck":
            weights[sensor, span] = error.max() > 2 * world.resolution / unit[sensor]
        elif kind != "noise":
            weights[sensor, span] = np.clip(error - 1, 0.05, 1)
        weights[sensor, span] *= 4 if kind == "spike" else 1

    def sign(sensor, span):
        level, way = np.median(clean[sensor, span]), rng.choice([-1, 1])
        return way if world.limits[0] < level + 5 * way * unit[sensor] < world.limits[1] else -way

    if sensors >= 4 and rng.random() < 0.3:
        count = max(2, int(sensors * rng.uniform(0.12, 0.42)))
        liars, length = (
            rng.choice(sensors, count, replace=False),
            int(steps * between(rng, 0.04, 0.42)),
        )
        span = claim(liars, length, steps - length if rng.random() < 0.3 else None)
        kind = rng.choice(
            ["offset", "offset", "offset", "offset", "drift", "drift", "noise", "stuck"]
        )
        size, seed = sign(liars[0], span) * np.median(unit), rng.integers(1 << 30)
        ramp = np.minimum(
            np.arange(1, length + 1) / between(rng, 1, length / 5 + 1) ** rng.integers(2), 1
        )
        for liar in liars:
            same = np.random.default_rng(seed + (liar if kind == "noise" else 0))
            true = clean[liar, span]
            new = fault(same, kind, true, clean[liar], 1.1 * size)
            spoil(kind, liar, span, true + (new - true) * ramp if kind == "offset" else new)
    if rng.random() < 0.07:  # A fault in the logger, which all its sensors share.
        kind = rng.choice(["stuck", "stuck", "noise"])
        who = np.flatnonzero(rng.random(sensors) < (1.0 if kind == "stuck" else 0.5))
        if span := claim(who, int(between(rng, 15, longest))):
            for sensor in who:
                true = clean[sensor, span]
                spoil(kind, sensor, span, fault(rng, kind, true, clean[sensor], 3 * unit[sensor]))

    if sensors >= 3 and rng.random() < 0.08:  # Batteries fail one by one, and readings run away.
        rail = clean.max() + between(rng, 2, 10) * np.ptp(clean)
        for sensor in rng.choice(sensors, rng.integers(1, sensors), replace=False):
            length = int(steps * between(rng, 0.03, 0.4))
            if span := claim(sensor, length, steps - length):
                climb = (np.arange(length) / (length * rng.uniform(0.1, 1.3))) ** between(
                    rng, 1.5, 4
                )
                new = clean[sensor, span] + climb * (rail - clean[sensor].mean())
                spoil("drift", sensor, span, np.minimum(new, rail))
                labels[sensor, span][new >= rail] = CLASSES.index("stuck")

    apart = np.linalg.norm(world.places - world.places[:, None], axis=2)
    for _ in range(rng.integers(7) if sensors >= 4 else 0):
        centre = rng.integers(sensors)
        by = apart[centre] if rng.random() < 0.7 else np.where(apart[centre], pairs[centre], 0)
        count = rng.integers(min(3, sensors // 2), max(min(sensors // 2, 8), sensors // 4) + 1)
        group, length = np.argsort(by)[:count], int(between(rng, 14, longest))
        if span := claim(group, length):
            size = between(rng, 4, 12) if rng.random() < 0.85 else between(rng, 12, 50)
            way = sign(centre, span) if rng.random() < 0.5 or world.limits[1] < np.inf else 1
            course, fade = swell(rng, length), np.linspace(1, rng.uniform(0.3, 0.9), count)
            bump = way * size * np.median(unit[group]) * np.outer(fade, course)
            values[group, span] = np.clip(clean[group, span] + bump, *world.limits)
            felt = np.abs(values - clean)[group, span] / np.median(unit[group])
            labels[group, span] = CLASSES.index("event")
            weights[group, span] = np.clip(felt - 0.5, 0.05, 1.5)

    for _ in range(
        rng.integers(4 * sensors) if rng.random() < 0.4 else 0
    ):  # Spikes cost little room.
        sensor = rng.integers(sensors)
        if span := claim(sensor, 1):
            size = sign(sensor, span) * unit[sensor]
            spoil("spike", sensor, span, fault(rng, "spike", clean[sensor, span], None, size))

    goal = taken.mean() + rng.choice([0, 1, 1, 1, 1]) * between(rng, 0.02, 0.12)
    kinds = ["spike", "spike", "stuck", "offset", "offset", "drift", "drift", "noise", "astray"]
    for _ in range(400):
        if taken.mean() >= goal:
            break
        kind, sensor = rng.choice(kinds), rng.integers(sensors)
        length = int(between(rng, 1, 3.5) if kind == "spike" else between(rng, 12, longest))
        length, start = length * (2 if kind == "drift" else 1), None
        if kind != "spike" and sensors > 3 and rng.random() < 0.03:  # It is never mended.
            length = int(steps * rng.uniform(0.1, 0.5))
            start = steps - length
        if span := claim(sensor, length, start):
            size, true = sign(sensor, span) * unit[sensor], clean[sensor, span]
            spoil(kind, sensor, span, fault(rng, kind, true, clean[sensor], size))
            for _ in range(rng.integers(30) if kind == "spike" and rng.random() < 0.05 else 0):
                if burst := claim(sensor, 1, min(span.stop + rng.integers(300), steps - 1)):
                    spoil(kind, sensor, burst, fault(rng, kind, clean[sensor, burst], None, size))
    return np.round(values / world.resolution) * world.resolution, labels, weights
