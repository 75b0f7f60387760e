"""Slow versions of the angle, grid, projection and cluster scores, from their definitions."""

from itertools import combinations

import numpy as np


def nearest(X, point, k, skip=None):
    order = np.argsort(np.linalg.norm(X - point, axis=1), kind="stable")
    return [i for i in order if i != skip][:k]


def abof(point, others):
    offsets = [other - point for other in others if (other != point).any()]
    if len(offsets) < 3:
        return np.nan
    pairs = list(combinations(offsets, 2))
    v = np.array([a @ b / ((a @ a) * (b @ b)) for a, b in pairs])
    w = np.array([1 / np.sqrt((a @ a) * (b @ b)) for a, b in pairs])
    return np.average((v - np.average(v, weights=w)) ** 2, weights=w)


def sparsity(X, size, ranges):
    """For tables without ties."""
    n = len(X)
    ranks = X.argsort(axis=0).argsort(axis=0)
    codes = sum(ranks >= j * n // ranges for j in range(1, ranges))
    share = ranges**-size
    lowest = np.zeros(n)
    for columns in map(list, combinations(range(X.shape[1]), size)):
        for i in range(n):
            count = (codes[:, columns] == codes[i, columns]).all(axis=1).sum()
            lowest[i] = min(lowest[i], (count - n * share) / np.sqrt(n * share * (1 - share)))
    return lowest


def pca_minor(X, below):
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    values, vectors = np.linalg.eigh(np.corrcoef(X.T))
    minor = [j for j, value in enumerate(values) if value < below] or [0]
    return sum((Z @ vectors[:, j]) ** 2 / values[j] for j in minor)


def shared_links(X, k, least):
    lists = [set(nearest(X, X[i], k, i)) for i in range(len(X))]
    return [
        sum(p in lists[q] and len(lists[p] & lists[q]) >= least for q in lists[p])
        for p in range(len(X))
    ]


def membership(point, low, high, gamma):
    gaps = np.maximum(0, np.maximum(point - high, low - point))
    return 1 - np.minimum(1, gamma * gaps).sum() / (2 * len(point))


def one_class_boxes(points, theta, gamma):
    """[low, high, points held] of each box."""
    boxes = []
    for point in points:
        roomy = [
            box
            for box in boxes
            if (np.maximum(box[1], point) - np.minimum(box[0], point)).mean() <= theta
        ]
        if roomy:
            box = max(roomy, key=lambda box: membership(point, box[0], box[1], gamma))
            box[:] = np.minimum(box[0], point), np.maximum(box[1], point), box[2] + 1
        else:
            boxes.append([point, point, 1])
    return boxes
