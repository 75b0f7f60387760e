"""Grids of equally populated ranges, and the counts of their cubes."""

from itertools import chain, combinations

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.kernel import kernel


def all_subspaces(width: int, size: int) -> Ints:
    """Every set of ``size`` columns, [subspaces, size]."""
    flat = np.fromiter(chain.from_iterable(combinations(range(width), size)), np.int64)
    return flat.reshape(-1, size)


def range_edges(X: Floats, ranges: int) -> tuple[Floats, Floats]:
    """Cut each column into equally populated ranges, keeping equal values together.

    Returns where ranges 1 and up begin, [columns, ranges - 1], and the share of rows expected in
    each, [columns, ranges]: ``1 / ranges``, or the actual shares where ties moved a cut.
    """
    rows, width = X.shape
    cuts = np.arange(1, ranges) * rows // ranges
    edges, shares = np.empty((width, ranges - 1)), np.full((width, ranges), 1 / ranges)
    for j in range(width):
        column = np.append(np.sort(X[:, j]), np.inf)
        first, last = (np.searchsorted(column, column[cuts], side) for side in ("left", "right"))
        moved = np.where(cuts - first <= last - cuts, first, last)
        edges[j] = column[moved]
        if (moved != cuts).any():
            shares[j] = np.diff(moved, prepend=0, append=rows) / rows
    return edges, shares


def range_codes(X: Floats, edges: Floats) -> Ints:
    """The range of each cell, [columns, rows]."""
    codes = np.empty(X.shape[::-1], np.uint8)
    for j, column in enumerate(X.T):
        codes[j] = np.searchsorted(edges[j], column, "right")
    return codes


def sparsity_coefficient(counts: Ints | float, shares: Floats | float, rows: int) -> Floats:
    """Standard deviations by which cubes' counts exceed those of independent columns."""
    deviations = np.sqrt(rows * shares * (1 - shares))
    return (counts - rows * shares) / np.where(deviations > 0, deviations, np.inf)


@kernel
def _locate(codes: Ints, subspace: Ints, ranges: int, cubes: Ints) -> None:
    for i in range(len(cubes)):
        cubes[i] = 0
    for j in subspace:
        column = codes[j]
        for i in range(len(cubes)):
            cubes[i] = cubes[i] * ranges + column[i]


@kernel
def cube_counts(codes: Ints, subspaces: Ints, ranges: int) -> Ints:
    """Count the rows in every cube of each subspace: [subspaces, ranges ** size]."""
    counts = np.zeros((len(subspaces), ranges ** subspaces.shape[1]), np.int32)
    cubes = np.empty(codes.shape[1], np.uint32)
    for s in range(len(subspaces)):
        _locate(codes, subspaces[s], ranges, cubes)
        tally = counts[s]
        for i in range(len(cubes)):
            tally[cubes[i]] += 1
    return counts


@kernel
def lowest_of_cubes(codes: Ints, subspaces: Ints, ranges: int, values: Floats) -> Floats:
    """Each row's lowest entry of ``values``, laid out as `cube_counts`, capped at 0."""
    lowest = np.zeros(codes.shape[1])
    cubes = np.empty(codes.shape[1], np.uint32)
    for s in range(len(subspaces)):
        _locate(codes, subspaces[s], ranges, cubes)
        table = values[s]
        for i in range(len(cubes)):
            lowest[i] = min(lowest[i], table[cubes[i]])
    return lowest
