"""Density scores written straight from their definitions."""

import numpy as np
from scipy.spatial.distance import cdist


def lof(X, k, new=None):
    own = cdist(X, X)
    np.fill_diagonal(own, np.inf)
    gaps = np.where(own > 0, own, np.inf).min(axis=1)
    k_distances = np.maximum(np.sort(own)[:, k - 1], np.where(np.isfinite(gaps), gaps, 1))

    def neighbors(line):
        return line <= np.sort(line)[k - 1]

    def density(line):
        return 1 / np.maximum(line, k_distances)[neighbors(line)].mean()

    densities = np.array([density(line) for line in own])
    lines = own if new is None else cdist(new, X)
    return np.array([densities[neighbors(line)].mean() / density(line) for line in lines])


def loci(X, row, alpha, min_rows):
    distances = cdist(X, X)
    best = 0.0
    for radius in {*distances[row], *distances[row] / alpha}:
        counts = (distances <= alpha * radius).sum(axis=1)
        sample = counts[distances[row] <= radius]
        if len(sample) >= min_rows and sample.std() > 0:
            best = max(best, (sample.mean() - counts[row]) / sample.std())
    return best


def aloci(X, shifts, depth, min_rows, levels):
    points = (X - X.min(axis=0)) / (2 * np.ptp(X, axis=0).max())

    def boxes(at, shift, level):
        return np.floor((at + shift) * 2**level)

    def nearest(at, level):
        centres = (boxes(at, shifts, level) + 0.5) / 2**level - shifts
        grid = np.linalg.norm(centres - at, axis=1).argmin()
        inside = (boxes(points, shifts[grid], level) == boxes(at, shifts[grid], level)).all(axis=1)
        return shifts[grid], centres[grid], points[inside]

    scores = np.zeros(len(X))
    for row, point in enumerate(points):
        for level in range(depth, levels):
            _, centre, counted = nearest(point, level)
            shift, _, sample = nearest(centre, level - depth)
            if len(sample) >= min_rows:
                counts = np.unique(boxes(sample, shift, level), axis=0, return_counts=True)[1]
                each = counts.repeat(counts)
                if each.std() > 0:
                    scores[row] = max(scores[row], (each.mean() - len(counted)) / each.std())
    return scores
