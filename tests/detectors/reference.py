"""Our own points, and the scores that ELKI 0.7.1 gives them: Euclidean, unscaled, in row order.

The last ten rows of each of `TABLES` are planted outliers. ``ties120x2`` is full of duplicates.
"""

from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent / "elki"
TABLES = ["blobs400x2", "subspace600x6", "wide500x30"]


def reference(name):
    """The points, and the scores by column name."""
    points = np.loadtxt(FOLDER / f"{name}.csv", delimiter=",")
    return points, np.genfromtxt(FOLDER / f"{name}.scores.csv", delimiter=",", names=True)
