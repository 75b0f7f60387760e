"""The view of the whole network: what its tightest majority says each sensor should read.

A sensor's closest peers may lie with it, but a minority cannot move this view.
"""

from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.core.robust import row_picks, row_quantiles, typical
from motewatch.core.threads import by_rows, over_spans

# This many spreads from its centre, a value has no vote unless most of the network is out there.
# For a value that is already doubted, half as far is enough.
WILD = 7.0
BLOCK = 512


class Consensus(NamedTuple):
    """Each sensor reads ``level + gain * view``, give or take ``scale``."""

    level: Floats
    gain: Floats
    scale: Floats

    @classmethod
    def naive(cls, sensors: int) -> "Consensus":
        """Before anything is learnt, all sensors are taken to be alike."""
        return cls(*(np.full(sensors, start, np.float32) for start in (0, 1, 0.3)))


def network_view(grid: Floats, doubted: Bools, reporting: Floats, model: Consensus) -> Floats:
    """For each sensor and step, the common signal according to all the other sensors.

    ``reporting`` counts the sensors heard at each step, the frozen ones too.
    """
    view = np.empty_like(grid)
    # Sensors that happen to be near copies of each other must not outvote the rest.
    model = model._replace(scale=np.maximum(model.scale, np.float32(0.7 * typical(model.scale))))
    over_spans(
        lambda first, stop: _vote(grid, doubted, reporting, model, first, stop, view),
        grid.shape[1],
        len(grid),
    )
    return view


def fit_consensus(
    grid: Floats, doubted: Bools, view: Floats, cells: Ints, least: Floats
) -> Consensus:
    """Robust lines through each sensor's sampled ``cells``; no scale falls below ``least``."""
    level, gain, scale, half = by_rows(_lines, cells, grid, view, doubted, least).T
    scale = np.where(np.isnan(half), typical(half / 0.675, 1.0), scale)
    return Consensus(*(array.astype(np.float32) for array in (level, gain, np.fmax(scale, least))))


def _lines(cells: Ints, grid: Floats, view: Floats, doubted: Bools, least: Floats) -> Floats:
    """Each sensor's level, gain and scale, and its median miss."""
    own, common, out = (row_picks(array, cells) for array in (grid, view, doubted))
    usable = (np.abs(own) < 3 * WILD) & (~out | out.all(axis=1, keepdims=True))
    weights = usable.astype(np.float32)
    own, common = np.where(usable, own, 0), np.where(usable, common, 0)
    for _ in range(3):
        total = weights.sum(axis=1) + 1e-6
        own_mean, mean = (np.vecdot(weights, array) / total for array in (own, common))
        centred = common - mean[:, None]
        weighted = weights * centred
        gain = np.vecdot(weighted, own) / (np.vecdot(weighted, centred) + 1e-3 * total)
        level = own_mean - gain * mean
        misses = np.abs(own - level[:, None] - gain[:, None] * common)
        half, most = row_quantiles(np.where(usable, misses, np.nan), 0.5, 0.75)
        scale = np.fmax((half / 0.675 + np.minimum(most / 1.15, 3 * half)) / 2, least)
        weights = usable / (1 + (misses / (2.5 * scale[:, None])) ** 4)
    return np.column_stack([level, gain, scale, half])


@kernel
def _vote(
    grid: Floats,
    doubted: Bools,
    reporting: Floats,
    model: Consensus,
    first: int,
    stop: int,
    view: Floats,
) -> None:
    one, zero, tiny = np.float32(1), np.float32(0), np.float32(1e-20)
    sums = np.empty((7, BLOCK), np.float32)
    for start in range(first, stop, BLOCK):
        end = min(start + BLOCK, stop)
        size = end - start
        highest, lowest, common, pull, firmness = sums[0], sums[1], sums[2], sums[3], sums[4]
        heard, voters = sums[5], sums[6]
        sums[:] = 0
        for sensor in range(len(grid)):
            values = grid[sensor, start:end]
            for t in range(size):
                highest[t] += one if values[t] > np.float32(WILD / 2) else zero
                lowest[t] += one if values[t] < np.float32(-WILD / 2) else zero
        for t in range(size):
            most = max(np.float32(0.6) * reporting[start + t], np.float32(2))
            highest[t] = np.float32(1e6 if highest[t] >= most else WILD)
            lowest[t] = np.float32(-1e6 if lowest[t] >= most else -WILD)
        # From the mean, by way of the median, to the mode: weights that fall ever faster.
        for flat, steep in ((0.0, 0.0), (4.0, 0.0), (4.0, 0.0), (0.3, 0.05), (0.0, 0.06)):
            for t in range(size):
                common[t] = pull[t] / (firmness[t] + tiny)
                pull[t] = firmness[t] = heard[t] = voters[t] = zero
            for sensor in range(len(grid)):
                values, out = grid[sensor, start:end], doubted[sensor, start:end]
                weights = view[sensor, start:end]
                level, per_scale = model.level[sensor], one / model.scale[sensor]
                gain = model.gain[sensor] * per_scale
                for t in range(size):
                    tested = values[t] * (np.float32(2) if out[t] else one)
                    votes = (tested < highest[t]) & (tested > lowest[t])
                    value = (values[t] - level) * per_scale if votes else zero
                    miss = min(abs(value - gain * common[t]), np.float32(100))
                    weight = np.float32(0.02) if out[t] else one
                    weight /= one + np.float32(flat) * miss + np.float32(steep) * miss**4
                    weights[t] = weight = weight if votes else zero
                    pull[t] += weight * gain * value
                    firmness[t] += weight * gain * gain
                    heard[t] += weight
                    voters[t] += one if votes else zero
        for sensor in range(len(grid)):
            values, weights = grid[sensor, start:end], view[sensor, start:end]
            level, per_scale = model.level[sensor], one / model.scale[sensor]
            gain = model.gain[sensor] * per_scale
            for t in range(size):
                weight = weights[t]
                value = (values[t] - level) * per_scale if weight > 0 else zero
                others = voters[t] - (one if weight > 0 else zero)
                # The prior weighs as much as one unsure voter, and the rest absorbs rounding.
                prior = np.float32(0.3) * max(heard[t] - weight, zero) / max(others, one)
                rest = firmness[t] * np.float32(1 + 1e-6) - weight * gain * gain + prior + tiny
                weights[t] = (pull[t] - weight * gain * value) / rest if others > 0 else zero
