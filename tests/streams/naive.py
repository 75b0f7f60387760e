"""The stream models' definitions, written plainly. Nothing here comes from the package."""

from itertools import combinations, product

import numpy as np


def box_counts(points, window, radius):
    """For each point, the readings among the ``window`` before it within Chebyshev ``radius``."""
    return np.array(
        [
            (np.abs(points[max(i - window, 0) : i] - point).max(axis=1) <= radius + 1e-9).sum()
            for i, point in enumerate(points)
        ]
    )


def epanechnikov_count(centres, bandwidths, total, point, radius):
    def below(u):
        u = np.clip(u, -1, 1)
        return 1 / 2 + 3 * u / 4 - u**3 / 4

    high, low = (point + radius - centres) / bandwidths, (point - radius - centres) / bandwidths
    return total * (below(high) - below(low)).prod(axis=1).mean()


def mdef(past, point, radius, reach, least_spread):
    """MDEF in deviations, or infinity with nothing in reach."""
    cells, counts = np.unique(np.floor(past / (2 * radius)), axis=0, return_counts=True)
    counts = counts[np.abs((cells + 0.5) * 2 * radius - point).max(axis=1) <= reach * radius]
    if not len(counts):
        return np.inf
    each = np.repeat(counts, counts)
    own = (np.abs(past - point).max(axis=1) <= radius).sum()
    return (each.mean() - own) / max(each.std(), least_spread * each.mean())


def lof(points, k, query=None):
    """Breunig's LOF with ties kept, and no k-distance below the gap to a different point."""
    apart = np.linalg.norm(points[:, None] - points, axis=2)
    gaps = np.where(apart > 0, apart, np.inf).min(axis=1)
    np.fill_diagonal(apart, np.inf)
    k_distance = np.maximum(np.sort(apart)[:, k - 1], np.where(gaps < np.inf, gaps, 1))

    def around(distances):
        near = distances <= np.sort(distances)[k - 1]
        return near, 1 / np.maximum(distances, k_distance)[near].mean()

    densities = np.array([around(row)[1] for row in apart])
    rows = apart if query is None else [np.linalg.norm(points - query, axis=1)]
    return np.array([densities[near].mean() / density for near, density in map(around, rows)])


def grid_total(sample, point, side):
    """The sample's readings in the point's own and nearer adjacent cells; all standardised."""
    cells, place = np.floor((sample + 8) / side), (point + 8) / side
    choices = [(int(p), int(p) + (1 if p % 1 >= 0.5 else -1)) for p in place]
    return sum((cells == cell).all(axis=1).sum() for cell in product(*choices))


def clusters(points, width):
    groups = []
    for point in points:
        gaps = [np.linalg.norm(np.mean(group, axis=0) - point) for group in groups]
        if gaps and min(gaps) <= width:
            groups[int(np.argmin(gaps))].append(point)
        else:
            groups.append([point])
    return np.array([[len(group), *np.mean(group, axis=0)] for group in groups])


def merged(parts, width):
    parts = list(parts)
    while len(parts) > 1:
        pairs = combinations(range(len(parts)), 2)
        gap, i, j = min((np.linalg.norm(parts[i][1:] - parts[j][1:]), i, j) for i, j in pairs)
        if gap >= width:
            break
        b, a = parts.pop(j), parts.pop(i)
        parts.append(np.array([a[0] + b[0], *(a[0] * a[1:] + b[0] * b[1:]) / (a[0] + b[0])]))
    return np.array(parts)


def isolations(centroids):
    apart = np.sort(np.linalg.norm(centroids[:, None] - centroids, axis=2))
    return apart[:, 1:5].mean(axis=1)


def posterior(history, context, classes):
    """``history`` holds (class, context) pairs; None in a context is a missing factor."""
    odds = []
    for own in range(classes):
        seen = [past for found, past in history if found == own]
        chance = len(seen) + 1
        for factor, value in enumerate(context):
            if value is not None:
                given = [past[factor] for past in seen if past[factor] is not None]
                chance *= (given.count(value) + 1) / (len(given) + classes)
        odds.append(chance)
    return np.array(odds) / sum(odds)


def haar_low_pass(values, levels):
    for _ in range(levels):
        values = (values[::2] + values[1::2]) / np.sqrt(2)
    for _ in range(levels):
        values = np.repeat(values, 2) / np.sqrt(2)
    return values


def dtw(first, second, band):
    n = len(first)
    cost = np.full((n + 1, n + 1), np.inf)
    cost[0, 0] = 0
    for i, j in product(range(1, n + 1), repeat=2):
        if abs(i - j) <= band:
            before = min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
            cost[i, j] = (first[i - 1] - second[j - 1]) ** 2 + before
    return np.sqrt(cost[n, n] / n)
