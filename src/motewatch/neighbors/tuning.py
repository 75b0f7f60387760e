"""The choices that affect speed. None of them can change a result."""

from dataclasses import dataclass


@dataclass
class Tuning:
    """Change these on `TUNING`; ``benchmarks/neighbors.py --set NAME=VALUE`` does."""

    # Leading axes that the tree splits on and bounds. More prune better and cost more per node.
    box_axes: int = 16
    # Rotate when the squared covariances between columns pass this share of the squared variances.
    rotate_above: float = 0.25
    # Compare all pairs once the tree's work per pair passes this share of (columns + 16).
    sweep_above: float = 0.27
    # The tiles that a sweep keeps in the second-level cache.
    sweep_bytes: int = 256 * 1024
    # Queries per task. More mean fewer calls; fewer keep their candidates in cache.
    batch_rows: int = 2048


TUNING = Tuning()
