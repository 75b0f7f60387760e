"""How a variable is cut into pieces, so that each is a fair sample of the whole.

Time is cut into blocks, which are dealt in turn to *strands*. Sensors are cut into patches of
neighbours, which are dealt in turn to *districts*. A piece owns one strand of one district, so a
long fault or a band of liars is about the same share of it as of the archive. It also sees a
margin around each block and a ring around each patch, but gives no verdict there.
"""

import math
from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.diagnosis.peers import PEERS, nearest

# In steps, which are readings of one sensor.
MARGIN = 384
SHORTEST_BLOCK = 384
ROOMY_BLOCK = 4096
# The network is cut only if its strands would otherwise be shorter than this.
SHORTEST_STRAND = 16_384
FEWEST_BLOCKS, MOST_BLOCKS = 6, 24
PATCHES = 4
FEWEST_SENSORS = 128


@dataclass(frozen=True, eq=False)
class Layout:
    """``edges`` are the ticks between blocks. Block ``b`` belongs to strand ``b % strands``.

    Both of an edge's blocks see the ticks from ``before`` it to ``after`` it.
    ``owned`` and ``seen`` list each district's sensors.
    """

    strands: int
    edges: Ints
    before: Ints
    after: Ints
    owned: list[Ints]
    seen: list[Ints]

    @property
    def pieces(self) -> int:
        """How many there are. Piece ``p`` is district ``p // strands``, strand ``p % strands``."""
        return len(self.owned) * self.strands

    def blocks(self, ticks: Ints) -> Ints:
        """The block that each time lies in."""
        return np.searchsorted(self.edges, ticks, side="right")


def lay_out(
    counts: dict[str, Ints], moments: dict[str, Ints], places: Floats | None, readings: int
) -> dict[str, Layout]:
    """Pieces that own about ``readings`` at most. Variables of like size share a layout."""
    layouts: dict[str, Layout] = {}
    waiting = sorted(counts, key=lambda name: -counts[name].sum())
    while waiting:
        total = counts[waiting[0]].sum()
        alike = [name for name in waiting if total <= readings or 4 * counts[name].sum() > total]
        most = np.max([counts[name] for name in alike], axis=0)
        layout = _layout(most, moments[waiting[0]], places, math.ceil(total / readings))
        layouts |= dict.fromkeys(alike, layout)
        waiting = waiting[len(alike) :]
    return {name: layouts[name] for name in counts}


def _layout(counts: Ints, moments: Ints, places: Floats | None, pieces: int) -> Layout:
    sensors = np.flatnonzero(counts)
    # The length of the record that the typical reading belongs to.
    steps = float(np.average(counts, weights=counts))
    strands = min(pieces, max(1, int(steps // SHORTEST_STRAND)))
    districts = min(math.ceil(pieces / strands), max(1, len(sensors) // FEWEST_SENSORS))
    strands = max(1, min(math.ceil(pieces / districts), int(steps // SHORTEST_BLOCK)))
    each = np.clip(steps / strands // ROOMY_BLOCK, FEWEST_BLOCKS, MOST_BLOCKS)
    each = max(1, int(min(each, steps / strands // SHORTEST_BLOCK)))
    blocks = strands * each if strands > 1 else 1
    shares = np.arange(1, blocks) / blocks

    def ticks(shift: float) -> Ints:
        found: Ints = moments[
            np.clip((shares + shift) * len(moments), 0, len(moments) - 1).astype(int)
        ]
        return found

    owned, seen = _districts(sensors, counts, places, districts)
    return Layout(strands, ticks(0), ticks(-MARGIN / steps), ticks(MARGIN / steps), owned, seen)


def _districts(
    sensors: Ints, counts: Ints, places: Floats | None, count: int
) -> tuple[list[Ints], list[Ints]]:
    if count == 1:
        return [sensors], [sensors]
    # Without positions, ids that sort together are the best guess at neighbours.
    points = np.zeros((len(counts), 2)) if places is None else np.nan_to_num(places)
    patches = _patches(sensors, points, counts, count * PATCHES)
    owned = [np.sort(np.concatenate(patches[first::count])) for first in range(count)]
    owned = [own for own in owned if len(own)]
    beside = np.arange(len(counts))[:, None] + np.arange(PEERS) - PEERS // 2
    near = nearest(places, np.clip(beside + (np.arange(PEERS) >= PEERS // 2), 0, len(counts) - 1))
    return owned, [np.intersect1d(np.append(own, near[own]), sensors) for own in owned]


def _patches(sensors: Ints, points: Floats, counts: Ints, count: int) -> list[Ints]:
    """Cut across the longer side, again and again, into patches with as many readings."""
    if count == 1 or len(sensors) < 2:
        return [sensors] + [sensors[:0]] * (count - 1)
    axis = np.ptp(points[sensors], axis=0).argmax()
    ordered = sensors[np.argsort(points[sensors, axis], kind="stable")]
    totals, half = np.cumsum(counts[ordered]), count // 2
    cut = np.clip(np.searchsorted(totals, totals[-1] * half / count), 1, len(ordered) - 1)
    return _patches(ordered[:cut], points, counts, half) + _patches(
        ordered[cut:], points, counts, count - half
    )
