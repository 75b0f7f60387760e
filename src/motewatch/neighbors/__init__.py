"""Exact neighbour search."""

from typing import TYPE_CHECKING, Any

from motewatch.neighbors.index import NeighborIndex, kneighbors, radius_counts
from motewatch.neighbors.neighborhoods import Neighborhoods

if TYPE_CHECKING:
    from motewatch.neighbors.transformer import NeighborsTransformer

__all__ = ["NeighborIndex", "Neighborhoods", "NeighborsTransformer", "kneighbors", "radius_counts"]


def __getattr__(name: str) -> Any:
    # Only the transformer needs scikit-learn, which is slow to import.
    if name != "NeighborsTransformer":
        raise AttributeError(f"module 'motewatch.neighbors' has no attribute {name!r}")
    from motewatch.neighbors.transformer import NeighborsTransformer

    return NeighborsTransformer
