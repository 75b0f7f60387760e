"""Brute force in float64."""

import numpy as np
from scipy.spatial.distance import cdist


def distances(X, queries, metric):
    """Every distance; with no queries, a row is infinitely far from itself."""
    found = cdist(X if queries is None else queries, X, metric.replace("manhattan", "cityblock"))
    if queries is None:
        np.fill_diagonal(found, np.inf)
    return found


def kneighbors(X, k, queries=None, metric="euclidean"):
    found = distances(X, queries, metric)
    order = np.argsort(found, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(found, order, axis=1), order


def awkward_tables(rows, columns):
    """Tables on which rounded arithmetic, or a careless tie, goes wrong."""
    random = np.random.default_rng(rows + columns)
    noise = random.normal(size=(rows, columns))
    sides = random.integers(0, 2, (rows, 1))
    return {
        "noise": noise,
        "offset": 1e9 + noise * 1e-3,
        "far clusters": 1e9 * sides + noise * 1e-3,
        "mixed scales": noise * np.logspace(-9, 9, columns),
        "near duplicates": noise[random.integers(0, 9, rows)] + noise * 1e-12,
        "duplicates": noise[np.where(random.random(rows) < 0.9, sides[:, 0], np.arange(rows))],
        "rounded": noise.round(1),
        "binary": (noise > 0) * 1.0,
        "sorted": np.sort(noise, axis=0),
        "heavy tails": noise**9,
        "sentinel": np.where(random.random(noise.shape) < 0.01 / columns, 3.4e38, noise),
        "huge": noise * 1e140,
        "tiny": noise * 1e-161,
        "constant": np.zeros_like(noise) * np.sign(noise),
    }
