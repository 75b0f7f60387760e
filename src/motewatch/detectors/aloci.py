"""The local correlation integral, approximated by counting boxes."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import check_random_state

from motewatch.core.arrays import Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.core.threads import thread_map
from motewatch.detectors.base import Detector, check_count
from motewatch.detectors.decision import tail_threshold
from motewatch.detectors.loci import USUAL_DEVIATIONS
from motewatch.neighbors.copies import find_copies, scramble

DEEPEST = 44
ROWS_PER_TASK = 2**14


@dataclass(frozen=True, slots=True)
class _Level:
    """The boxes of one size in one grid, and the well-filled larger boxes that hold them."""

    boxes: Ints  # Sorted hashes.
    counts: Ints
    parents: Ints  # Sorted hashes.
    means: Floats  # Over a parent's rows, of the count of each row's box.
    deviations: Floats


class ALOCI(Detector):
    """`LOCI` from box counts in shifted grids, in time near-linear in rows (aLOCI).

    At each box size, a row's count is that of the box, among all grids, whose centre is nearest.
    It is compared with the counts of the boxes inside the nearest larger box. Beyond a few
    columns most boxes hold one row and scores fall to 0: use `LOF` there. A new row outside every
    grid scores infinity. The threshold is at least three deviations, which rows beside a cluster
    of uneven density seldom reach.

    Parameters
    ----------
    n_grids : how many randomly shifted grids.
    depth : how many halvings lie between a sampling box and a counting box.
    min_rows : the fewest rows a sampling box must hold; lowered on a smaller table.
    random_state : the seed of the shifts.
    contamination : as for `KNN`.

    Examples
    --------
    >>> X = np.vstack([np.random.default_rng(0).random((500, 2)), [[90, 90]]])
    >>> int(ALOCI().fit(X).outlier_scores_.argmax())
    500
    """

    def __init__(
        self,
        n_grids: int = 10,
        *,
        depth: int = 4,
        min_rows: int = 20,
        random_state: int | None = 0,
        contamination: float | str = "auto",
    ) -> None:
        self.n_grids = n_grids
        self.depth = depth
        self.min_rows = min_rows
        self.random_state = random_state
        self.contamination = contamination

    def _fit(self, X: Floats) -> Floats:
        self._depth = min(check_count("depth", self.depth), DEEPEST)
        min_rows = min(check_count("min_rows", self.min_rows), len(X))
        shape = (check_count("n_grids", self.n_grids), X.shape[1])
        # The table spans half the top box, so every shifted top box holds all of it.
        self.shifts_ = check_random_state(self.random_state).uniform(0, 0.5, shape)
        self.origin_, self.side_ = X.min(axis=0), 2 * float(np.ptp(X, axis=0).max()) or 1.0
        points = self._points(X)
        distinct = len(find_copies(points).counts)
        self._levels: list[list[_Level]] = []
        parted = 0
        for level in range(self._depth, DEEPEST + 1):
            grids = thread_map(
                lambda shift, level=level: _count(points + shift, level, self._depth, min_rows),  # type: ignore[misc]
                self.shifts_,
            )
            self._levels.append(grids)
            parted = parted + 1 if all(len(grid.boxes) == distinct for grid in grids) else 0
            # Copies never part, so stop too once the sampling boxes hold nothing else.
            if parted > self._depth or not any(len(grid.parents) for grid in grids):
                break
        return self._deviations(points, new=False)

    def _score(self, X: Floats) -> Floats:
        points = self._points(X)
        outside = np.all([((points + s) // 1 != 0).any(axis=1) for s in self.shifts_], axis=0)
        return np.where(outside, np.inf, self._deviations(points, new=True))

    def _points(self, X: Floats) -> Floats:
        points: Floats = ((X - self.origin_) / self.side_).clip(-2, 2)
        return points

    def _deviations(self, points: Floats, new: bool) -> Floats:
        def some(start: int) -> Floats:
            part = points[start : start + ROWS_PER_TASK]
            best = np.zeros(len(part))
            for level, grids in enumerate(self._levels, self._depth):
                grid_of, boxes, centres = _nearest_boxes(part, self.shifts_, 2.0**level)
                parent_grid_of, parents, _ = _nearest_boxes(
                    centres, self.shifts_, 2.0 ** (level - self._depth)
                )
                counts, means, deviations = np.zeros((3, len(part)))
                for number, grid in enumerate(grids):
                    rows, places = _find(grid.boxes, boxes, np.flatnonzero(grid_of == number))
                    counts[rows] = grid.counts[places]
                    asking = np.flatnonzero(parent_grid_of == number)
                    rows, places = _find(grid.parents, parents, asking)
                    means[rows], deviations[rows] = grid.means[places], grid.deviations[places]
                rows = np.flatnonzero(deviations)
                scores = (means[rows] - counts[rows] - new) / deviations[rows]
                best[rows] = np.maximum(best[rows], scores)
            return best

        return np.concatenate(thread_map(some, range(0, len(points), ROWS_PER_TASK)))

    def _threshold(self, scores: Floats) -> float:
        return max(USUAL_DEVIATIONS, tail_threshold(scores))


def _count(points: Floats, level: int, depth: int, min_rows: int) -> _Level:
    unshifted = np.zeros((1, points.shape[1]))
    hashes = _nearest_boxes(points, unshifted, 2.0**level)[1]
    boxes, members, counts = np.unique(hashes, return_index=True, return_counts=True)
    hashes = _nearest_boxes(points[members], unshifted, 2.0 ** (level - depth))[1]
    parents, parent_of = np.unique(hashes, return_inverse=True)
    sizes = np.bincount(parent_of, counts)
    means = np.bincount(parent_of, counts**2.0) / sizes
    variances = np.bincount(parent_of, counts * (counts - means[parent_of]) ** 2) / sizes
    full = sizes >= min_rows
    return _Level(
        boxes, counts.astype(np.int32), parents[full], means[full], np.sqrt(variances[full])
    )


def _find(known: Ints, hashes: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """Those of ``rows`` whose hash is known, and where."""
    places = np.searchsorted(known, hashes[rows])
    found = places < len(known)
    found[found] = known[places[found]] == hashes[rows[found]]
    return rows[found], places[found]


@kernel
def _nearest_boxes(points: Floats, shifts: Floats, per_side: float) -> tuple[Ints, Ints, Floats]:
    """For each point, the grid whose box is best centred on it, and that box's hash and centre."""
    grids, hashes = np.zeros(len(points), np.int64), np.zeros(len(points), np.uint64)
    centres = np.empty_like(points)
    for row in range(len(points)):
        nearest = np.inf
        for grid in range(len(shifts)):
            squares = 0.0
            for column in range(points.shape[1]):
                place = (points[row, column] + shifts[grid, column]) * per_side
                squares += (place - np.floor(place) - 0.5) ** 2
            if squares < nearest:
                nearest, grids[row] = squares, grid
        for column in range(points.shape[1]):
            shift = shifts[grids[row], column]
            box = np.floor((points[row, column] + shift) * per_side)
            centres[row, column] = (box + 0.5) / per_side - shift
            hashes[row] = scramble(hashes[row] ^ np.uint64(box + 2.0**50))
    return grids, hashes, centres
