"""Exact neighbour search."""

from motewatch.neighbors.index import Neighborhoods, NeighborIndex, kneighbors, radius_counts

__all__ = ["NeighborIndex", "Neighborhoods", "kneighbors", "radius_counts"]
