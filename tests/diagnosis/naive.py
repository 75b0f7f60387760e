"""The diagnosis kernels, written straight from their definitions."""

from itertools import groupby, product

import numpy as np


def run_lengths(values):
    runs = [len(list(run)) for _, run in groupby(values)]
    return [n + 1 for run in runs for n in range(run)], [run for run in runs for _ in range(run)]


def resample(times, values, at, step, reach, hold):
    before = [(at - t, v) for t, v in zip(times, values, strict=True) if t <= at][-1:]
    after = [(t - at, v) for t, v in zip(times, values, strict=True) if t > at][:1]
    if before and (hold or before[0][0] == 0):
        return before[0][1]
    if before and after and before[0][0] + after[0][0] <= reach:
        return np.interp(at, times, values)
    distance, value = min(after + before, key=lambda pair: pair[0])
    return value if distance <= step / 2 else np.nan


def departure_margins(evidence, switch):
    """For each step, the best path's worth if it is departed there, less that if it is not."""
    best = np.full((len(evidence), 2), -np.inf)
    for path in product((0, 1), repeat=len(evidence)):
        worth = np.dot(path, evidence) - switch * (
            np.abs(np.diff(path)).sum() + (path[0] + path[-1]) / 2
        )
        steps = np.arange(len(path))
        best[steps, path] = np.maximum(best[steps, path], worth)
    return best[:, 1] - best[:, 0]


def network_view(grid, level, gain, scale):
    """At one step: reweight towards the mode, then leave each sensor out in turn."""
    heard = ~np.isnan(grid)
    value, slope, common = np.nan_to_num((grid - level) / scale), gain / scale, 0.0
    for flat, steep in ((0, 0), (4, 0), (4, 0), (0.3, 0.05), (0, 0.06)):
        miss = np.abs(value - slope * common)
        weight = heard / (1 + flat * miss + steep * miss**4)
        common = np.sum(weight * slope * value) / np.sum(weight * slope**2)
    others = [heard & (np.arange(len(grid)) != sensor) for sensor in range(len(grid))]
    return [
        np.sum((weight * slope * value)[o])
        / (np.sum((weight * slope**2)[o]) + 0.3 * weight[o].mean())
        for o in others
    ]


def bridged(misses, believed, memory):
    """The mean of each miss of an AR(1) process, given all the other believed ones."""
    steps = np.arange(len(misses))
    covariance = memory ** np.abs(steps - steps[:, None])
    given = [believed & (steps != step) for step in steps]
    return [
        covariance[step, g] @ np.linalg.solve(covariance[np.ix_(g, g)], misses[g]) if g.any() else 0
        for step, g in enumerate(given)
    ]


def classify(weights, rows):
    """The chances for one sensor's rows of evidence."""

    def dense(matrix, inputs):
        return inputs @ matrix[:-1].astype(float) + matrix[-1]

    hidden = np.maximum(dense(weights.enter, rows), 0)
    for layer, order in enumerate((1, 1, -1, -1)):
        opening, new = np.hsplit(dense(weights.gates[layer], hidden), 2)
        odds = np.clip(1 + opening / 16, 0.1, 3) ** 16
        state, states = 0, np.zeros_like(new)
        for step in range(len(rows))[::order]:
            states[step] = state = (state + odds[step] * new[step]) / (1 + odds[step])
        hidden = hidden + np.maximum(dense(weights.mixes[layer], np.hstack([hidden, states])), 0)
    logits = dense(weights.leave, hidden)[:, :8]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
