"""How a variable is cut into pieces.

Time is cut into *slabs*. A large network is also cut into patches of neighbours, which are dealt in
turn to *districts*, so that a band of liars is about the same share of a district as of the whole.
A piece owns one slab of one district. It also sees a margin around its slab and a ring around each
patch, but gives no verdict there. Times are in microseconds since 1970.
"""

import math
from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.diagnosis import sampling
from motewatch.diagnosis.classifier import MARGIN
from motewatch.diagnosis.peers import PEERS, nearest
from motewatch.diagnosis.sampling import Sample, choose_sample
from motewatch.readings.extent import Extent

# In steps, which are readings of one sensor.
SHORTEST_SLAB = 384
PATCHES = 4
# A piece may be this much too large before another is made.
LEEWAY = 1.05
_ENDS = np.iinfo(np.int64)


@dataclass(frozen=True, eq=False)
class Layout:
    """Slab ``s`` owns the times ``edges[s]:edges[s + 1]``, and sees ``starts[s]:stops[s]``.

    ``owned`` and ``seen`` list each district's sensors. Without a ``sample``, a district is one
    piece, which learns from itself.
    """

    edges: Ints
    starts: Ints
    stops: Ints
    owned: list[Ints]
    seen: list[Ints]
    sample: Sample | None

    @property
    def slabs(self) -> int:
        """How many there are."""
        return len(self.starts)

    def slab_of(self, times: Ints) -> Ints:
        """The slab that owns each time."""
        return np.searchsorted(self.edges[1:-1], times, side="right")


def lay_out(extent: Extent, places: Floats | None, readings: int) -> Layout:
    """Pieces that own about ``readings`` at most. A network is cut only if its sample is large."""
    sample, room = choose_sample(extent), max(readings, sampling.SAMPLED_READINGS)
    count = max(1, math.ceil(sample.share * extent.total / room / LEEWAY))
    owned, seen = _districts(extent.counts, places, count)
    slabs = math.ceil(extent.total / len(owned) / readings / LEEWAY)
    slabs = max(1, min(slabs, int(extent.steps // SHORTEST_SLAB)))
    shares, margin = np.arange(1, slabs) / slabs, MARGIN / extent.steps
    return Layout(
        np.concatenate([[_ENDS.min], extent.times_at(shares), [_ENDS.max]]),
        np.append(_ENDS.min, extent.times_at(shares - margin)),
        np.append(extent.times_at(shares + margin), _ENDS.max),
        owned,
        seen,
        sample if slabs > 1 or sample.share < 1 else None,
    )


def _districts(counts: Ints, places: Floats | None, count: int) -> tuple[list[Ints], list[Ints]]:
    sensors = np.flatnonzero(counts)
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
