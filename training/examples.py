"""Turn drawn networks into the rows of evidence that the classifier sees."""

import numpy as np
from mishaps import plant
from worlds import between, draw_world

from motewatch.diagnosis.evidence import WIDTH, gather_evidence
from motewatch.diagnosis.habits import run_lengths
from motewatch.diagnosis.model import compare, learn
from motewatch.readings.grid import lay_timeline
from motewatch.readings.series import Series

MOST_ROWS = 24_000


def transmit(rng, world, values):
    """Which readings arrive, and when."""
    sensors, steps = values.shape
    heard = rng.random(values.shape) > rng.choice([0, 0, 0.01, 0.05, 0.3]) * rng.random() * 1.5
    for _ in range(rng.integers(sensors + 1) if rng.random() < 0.5 else 0):
        start = rng.integers(steps // 8, steps)
        who = slice(None) if rng.random() < 0.1 else rng.integers(sensors)
        heard[who, start : start + int(between(rng, 5, steps / 5))] = False
    if rng.random() < 0.15:  # For a while, most of the network is away.
        start = rng.integers(steps // 3, steps)
        heard[rng.permutation(sensors)[rng.integers(1, 3) :], start : start + steps // 6] = False
    ticks = np.tile(np.arange(steps, dtype=float), (sensors, 1))
    if rng.random() < 0.2:
        ticks += rng.uniform(-0.3, 0.3, (sensors, 1)) + rng.uniform(-0.15, 0.15, values.shape)
    return heard, ticks * world.step_seconds


def draw_example(seed):
    """Rows of evidence with their labels, their weights, and where each sensor's rows begin."""
    rng = np.random.default_rng(seed)
    world = draw_world(rng)
    values, labels, weights = plant(rng, world)
    heard, seconds = transmit(rng, world, values)
    places = world.places if rng.random() < 0.6 else None

    def series_of(chosen):
        starts = np.append(0, np.cumsum(chosen.sum(axis=1)))
        series = Series([""] * len(values), starts, seconds[chosen], values[chosen])
        return series, series.values, lay_timeline(series)

    if rng.random() < 0.3:  # As a monitor does: learn from the past, judge what follows.
        steps = values.shape[1]
        now = (
            steps * rng.uniform(0.4, 0.75)
            if rng.random() < 0.85
            else min(between(rng, 64, 400), steps / 2)
        )
        past = np.arange(steps) < now
        heard[:, :8] = True
        model, _ = learn(*series_of(heard & past), places, False)
        heard &= ~past & (np.arange(steps) < 1.6 * now)
        heard[:, int(now) + 1] = True
        series, levels, timeline = series_of(heard)
        runs = run_lengths(series.starts, levels)[0]
        comparison = compare(model, series, levels, timeline, runs, False)
    else:
        series, levels, timeline = series_of(heard)
        _, comparison = learn(series, levels, timeline, places, False)

    chosen = rng.permutation(len(values))
    chosen = np.sort(chosen[np.cumsum(series.counts[chosen]) <= MOST_ROWS])
    spans = np.column_stack([chosen, series.starts[chosen], series.starts[chosen + 1]])
    entries = np.concatenate([np.arange(first, stop) for _, first, stop in spans])
    rows = np.empty((len(entries), WIDTH), np.float32)
    gather_evidence(comparison.entries, comparison.context, spans, rows, np.empty(len(rows), "f"))
    begins = np.isin(entries, series.starts)
    return rows.astype(np.float16), labels[heard][entries], weights[heard][entries], begins
