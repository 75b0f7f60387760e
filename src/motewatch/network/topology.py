"""A tree of cells over the sensors, with the sink above its root.

Everything that can be sent to has an address: the sensors first, then the cells tier by tier
from the bottom, then the sink. A cell is an office that one of its member sensors holds.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.errors import InputError

GRID_METRES = 10.0


@dataclass(frozen=True, eq=False)
class Topology:
    """Where the sensors are, in metres, and the parent of every address but the sink."""

    positions: Floats
    parents: tuple[int, ...]

    @classmethod
    def from_positions(cls, positions: Floats, cell_size: int = 4) -> "Topology":
        """Group nearby sensors into cells of about ``cell_size``, and those cells likewise."""
        if cell_size < 2:
            raise InputError(f"a cell needs room for at least 2 members, not {cell_size}")
        places = centres = _checked(positions)
        parents: list[int] = []
        while not parents or len(centres) > 1:
            groups = _bisect(centres, np.arange(len(centres)), max(1, len(centres) // cell_size))
            above = np.empty(len(centres), np.int64)
            for number, group in enumerate(groups):
                above[group] = len(parents) + len(centres) + number
            parents += above.tolist()
            centres = np.array([centres[group].mean(axis=0) for group in groups])
        return cls(places, (*parents, len(parents) + 1))

    @classmethod
    def from_cells(cls, positions: Floats, cells: Sequence[Sequence[Hashable]]) -> "Topology":
        """Use a given hierarchy: each sensor's cells from the largest down, as (floor, room)."""
        places = _checked(positions)
        paths = [tuple(path) for path in cells]
        if len(paths) != len(places) or len({len(path) for path in paths}) != 1:
            raise InputError("every sensor needs one cell in each tier of the hierarchy")
        parents: list[int] = []
        paths = [(*path, sensor) for sensor, path in enumerate(paths)]
        while not parents or len(paths) > 1:
            numbers: dict[tuple[Hashable, ...], int] = {}
            first = len(parents) + len(paths)
            parents += [first + numbers.setdefault(path[:-1], len(numbers)) for path in paths]
            paths = list(numbers)
        return cls(places, (*parents, len(parents) + 1))

    @classmethod
    def grid(cls, sensor_count: int, cell_size: int = 4) -> "Topology":
        """Lay sensors out on a square grid, so that those close in order share a cell."""
        columns = max(1, int(np.ceil(np.sqrt(sensor_count))))
        order = np.arange(sensor_count)
        spots = GRID_METRES * np.column_stack(np.divmod(order, columns)).astype(float)
        groups = _bisect(spots, order, max(1, sensor_count // max(cell_size, 1)))
        return cls.from_positions(spots[np.concatenate(groups)], cell_size)

    @property
    def sensor_count(self) -> int:
        return len(self.positions)

    @property
    def sink(self) -> int:
        return len(self.parents)

    @property
    def root(self) -> int:
        return self.sink - 1

    @property
    def cells(self) -> range:
        """The cells' addresses, lowest tier first."""
        return range(self.sensor_count, self.sink)

    @cached_property
    def children(self) -> tuple[tuple[int, ...], ...]:
        """The addresses directly below each address."""
        below: list[list[int]] = [[] for _ in range(self.sink + 1)]
        for address, parent in enumerate(self.parents):
            below[parent].append(address)
        return tuple(map(tuple, below))

    @cached_property
    def members(self) -> tuple[tuple[int, ...], ...]:
        """The sensors at or below each address."""
        found: list[tuple[int, ...]] = [(sensor,) for sensor in range(self.sensor_count)]
        for children in self.children[self.sensor_count :]:
            found.append(tuple(sorted(sensor for child in children for sensor in found[child])))
        return tuple(found)

    @cached_property
    def tiers(self) -> tuple[int, ...]:
        """Each address's height: 0 for sensors, 1 for their cells, and so on to the sink."""
        heights = [0] * (self.sink + 1)
        for address, parent in enumerate(self.parents):
            heights[parent] = heights[address] + 1
        return tuple(heights)

    @cached_property
    def centres(self) -> Floats:
        """The centre of each address's sensors. The sink stands at the centre of them all."""
        return np.array([self.positions[list(group)].mean(axis=0) for group in self.members])

    def siblings(self, address: int) -> tuple[int, ...]:
        """The other children of an address's parent, nearest first."""
        if address == self.sink:
            return ()
        others = [other for other in self.children[self.parents[address]] if other != address]
        gaps = np.linalg.norm(self.centres[others] - self.centres[address], axis=1)
        return tuple(others[rank] for rank in np.argsort(gaps, kind="stable"))

    def path(self, source: int, target: int) -> list[int]:
        """The addresses that a message visits, both ends included. Siblings talk directly."""
        rising, falling = [source], [target]
        while rising[-1] != falling[-1]:
            lower = rising if rising[-1] < falling[-1] else falling
            lower.append(self.parents[lower[-1]])
        if len(rising) == len(falling) == 2:
            return [source, target]
        return rising + falling[-2::-1]


def _checked(positions: Floats) -> Floats:
    places = np.array(positions, dtype=float)
    if places.ndim != 2 or places.shape[1] != 2 or not len(places):
        raise InputError(f"positions must have one (x, y) row per sensor, not {places.shape}")
    if not np.isfinite(places).all():
        raise InputError("every sensor needs a finite position")
    return places


def _bisect(points: Floats, chosen: Ints, parts: int) -> list[Ints]:
    """Cut the chosen points into near-equal groups, always across their longer side."""
    if parts == 1:
        return [chosen]
    axis = np.ptp(points[chosen], axis=0).argmax()
    ordered = chosen[np.argsort(points[chosen, axis], kind="stable")]
    half = parts // 2
    cut = len(chosen) * half // parts
    return _bisect(points, ordered[:cut], half) + _bisect(points, ordered[cut:], parts - half)
