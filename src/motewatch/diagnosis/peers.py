"""The local view: which sensors predict each other, and with what weights."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.kernel import borrowing_kernel, summing_kernel
from motewatch.core.robust import GOLDEN, thinned
from motewatch.core.threads import by_rows, over_spans

PEERS = 8
# Larger networks are cut into regions of like sensors, so that the search grows linearly.
REGION = 768
BLOCK = 256
# A regression is fitted on blocks of steps, spread over the record, that hold about this many.
ENOUGH = 8192


class Regression(NamedTuple):
    """Each sensor is the sum of ``weights`` times its ``terms``, which are rows of one table.

    The table's first rows are the sensors; the first `PEERS` terms are peers, best first. Where
    there are too few sensors, the spare terms name the sensor itself and weigh nothing.
    """

    terms: Ints
    weights: Floats


def choose_peers(clean: Floats, trusted: Bools, feeds: Ints | None) -> Ints:
    """The sensors whose levels and changes best match each sensor's, [sensors, PEERS]."""
    sensors, steps = clean.shape
    picks = thinned(steps, 512)
    levels, seen = clean[:, picks], trusted[:, picks].astype(np.float32)
    # Changes are blind to a shift, so they keep sensors that lie together from pairing up.
    changes = levels - clean[:, np.maximum(picks - 3, 0)]
    profiles = np.hstack([by_rows(_unit, levels), np.float32(0.5) * by_rows(_unit, changes)])
    peers = np.empty((sensors, PEERS), np.int32)
    for region in _regions(profiles, np.arange(sensors)):
        unlike = 1.2501 - profiles[region] @ profiles[region].T
        shared = (seen[region] @ seen[region].T + 1e-3) / (seen[region].sum(axis=1)[:, None] + 1)
        distances = unlike / shared**2
        sources = region if feeds is None else feeds[region]
        distances[sources == sources[:, None]] = np.inf
        peers[region] = region[_best(distances)]
    return peers


def nearest(positions: Floats | None, peers: Ints) -> Ints:
    """The closest sensors on the ground, or the peers of a sensor whose place is unknown.

    No more than half of the network is near; the spare places name the sensor itself.
    """
    near = _closest(positions, peers)
    near[:, max((len(near) - 1) // 2, 1) :] = np.arange(len(near))[:, None]
    return near


def _closest(positions: Floats | None, peers: Ints) -> Ints:
    near = peers.copy()
    placed = (
        np.empty(0, int) if positions is None else np.flatnonzero(np.isfinite(positions).all(1))
    )
    if positions is None or len(placed) <= min(PEERS, len(peers) - 1) or len(placed) < 2:
        return near
    places = positions[placed] - positions[placed].mean(axis=0)
    for region in _regions(places, np.arange(len(placed))):
        x, y = places[region].T
        distances = (x - x[:, None]) ** 2 + (y - y[:, None]) ** 2
        np.fill_diagonal(distances, np.inf)
        near[placed[region]] = placed[region[_best(distances)]]
    return near


def _best(distances: Floats) -> Ints:
    """Each row's `PEERS` closest columns in order, or its own where there are no more."""
    own = np.arange(len(distances))[:, None]
    distances = np.pad(distances, ((0, 0), (0, PEERS)), constant_values=np.inf)
    best = np.argpartition(distances, PEERS, axis=1)[:, :PEERS]
    best = best[own, np.argsort(distances[own, best], axis=1, kind="stable")]
    return np.where(np.isfinite(distances[own, best]), best, own)


def _unit(rows: Floats) -> Floats:
    centred = rows - rows.mean(axis=1, keepdims=True)
    limit = 4 * np.abs(centred).mean(axis=1, keepdims=True)
    centred = np.clip(centred, -limit, limit)
    unit: Floats = centred / (np.linalg.norm(centred, axis=1, keepdims=True) + np.float32(1e-20))
    return unit


def _regions(points: Floats, members: Ints) -> Iterator[Ints]:
    """Halve along the main axis until each part is small."""
    if len(members) <= REGION:
        yield members
        return
    centred = points[members]
    centred -= centred.mean(axis=0)
    axis = centred[np.vecdot(centred, centred).argmax()]
    for _ in range(3):
        axis = centred.T @ (centred @ axis)
        axis /= np.linalg.norm(axis) + 1e-20
    order = np.argsort(centred @ axis)
    del centred
    for half in np.array_split(members[order], 2):
        yield from _regions(points, half)


def fit_regression(table: Floats, trusted: Bools, terms: Ints) -> Regression:
    """Ridge regression of each sensor on its terms, over the steps at which it is trusted.

    The last term must be a row of ones.
    """
    sensors, count = terms.shape
    rows = np.column_stack([terms, np.arange(sensors, dtype=np.int32)])
    products = np.zeros((sensors, count + 1, count + 1))
    over_spans(
        lambda first, stop: _products(table, trusted, rows, first, stop, products), *trusted.shape
    )
    used = terms != rows[:, -1:]
    gram = products[:, :-1, :-1] * used[:, :, None] * used[:, None, :]
    moments, total = products[:, :-1, -1] * used, products[:, -1, -1]
    size = gram[:, -1, -1]
    penalised = np.diag(np.append(np.ones(count - 1), 1e-6))

    def solve(penalty: Floats) -> Floats:
        shrunk = gram + penalty[:, None, None] * penalised
        return np.linalg.solve(shrunk, moments[..., None])[..., 0]

    least = 1e-5 * (size + 1)
    unexplained = np.maximum(total - np.vecdot(solve(least), moments), 0)
    # Shrinking in step with the noise spreads the weight, so that no one peer can mislead.
    weights = solve(least + unexplained * (0.25 + 30 / (size + 1)))
    return Regression(terms, weights.astype(np.float32))


def predict(table: Floats, model: Regression, expected: Floats) -> None:
    """Fill ``expected`` from the table."""
    over_spans(lambda first, stop: _predict(table, model, first, stop, expected), *expected.shape)


@summing_kernel
def _products(
    table: Floats, trusted: Bools, rows: Ints, first: int, stop: int, products: Floats
) -> None:
    count, steps = rows.shape[1], table.shape[1]
    block = np.empty((count, BLOCK), np.float32)
    for sensor in range(first, stop):
        own, known = trusted[sensor], 0
        for t in range(steps):
            known += own[t]
        for start in range(0, steps, BLOCK):
            if (start // BLOCK * GOLDEN) % 1 * known >= ENOUGH:
                continue
            size = min(BLOCK, steps - start)
            keep = own[start : start + size]
            for a in range(count):
                source, left = table[rows[sensor, a], start : start + size], block[a]
                for t in range(size):
                    left[t] = source[t] if keep[t] else np.float32(0)
                for b in range(a + 1):
                    right, total = block[b], np.float32(0)
                    for t in range(size):
                        total += left[t] * right[t]
                    products[sensor, a, b] += total
                    products[sensor, b, a] = products[sensor, a, b]


@borrowing_kernel
def _predict(table: Floats, model: Regression, first: int, stop: int, expected: Floats) -> None:
    for sensor in range(first, stop):
        for start in range(0, table.shape[1], 8 * BLOCK):
            out = expected[sensor, start : start + 8 * BLOCK]
            out[:] = 0
            for term in range(model.terms.shape[1]):
                source = table[model.terms[sensor, term], start : start + 8 * BLOCK]
                weight = model.weights[sensor, term]
                for t in range(len(out)):
                    out[t] += weight * source[t]
