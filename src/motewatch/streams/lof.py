"""The local outlier factor over a sliding window, kept exact as readings come and go.

Equal readings share one *slot*, with a count. Each slot lists its nearest other slots in order:
all that are nearer than its *horizon*. The list is longer than the neighbourhood, so that
losing a neighbour seldom needs a new search.
"""

from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.streams.base import Indices, StreamModel, record

# Rows of the table that describes the slots. RADIUS bounds the neighbourhood. K_DISTANCE is the
# same, but never less than the gap to the nearest different reading.
COPIES, LISTED, HORIZON, RADIUS, K_DISTANCE = range(5)


@kernel
def _measure(points: Floats, slots: Floats, point: Floats, gaps: Floats) -> None:
    """Fill ``gaps`` with the distance to every slot; an empty slot is infinitely far."""
    gaps.fill(0.0)
    for j in range(len(point)):
        middle = point[j]
        for i in range(len(gaps)):
            gaps[i] += (points[j, i] - middle) ** 2
    for i in range(len(gaps)):
        gaps[i] = np.sqrt(gaps[i]) if slots[COPIES, i] > 0 else np.inf


@kernel
def _enlist(slots: Floats, near: Ints, apart: Floats, slot: int, other: int, gap: float) -> None:
    """Put ``other`` in its place in the list of ``slot``, dropping the farthest if it is full."""
    place, room = int(slots[LISTED, slot]), near.shape[1]
    slots[LISTED, slot] = min(place + 1, room)
    place = min(place, room - 1)
    while place > 0 and apart[slot, place - 1] > gap:
        near[slot, place], apart[slot, place] = near[slot, place - 1], apart[slot, place - 1]
        place -= 1
    near[slot, place], apart[slot, place] = other, gap
    if slots[LISTED, slot] == room:
        slots[HORIZON, slot] = apart[slot, room - 1]


@kernel
def _bound_holding(gaps: Floats, wanted: int) -> float:
    """A distance within which lie ``wanted`` gaps and seldom many more; counting is cheap."""
    low, high, bound = 0.0, np.inf, gaps[0] if 0 < gaps[0] < np.inf else 1.0
    for _ in range(12):
        count = 0
        for i in range(len(gaps)):
            count += gaps[i] <= bound
        low, high = (bound, high) if count < wanted else (low, bound)
        if wanted <= count <= wanted + 8:
            break
        bound *= np.sqrt((wanted + 4) / (count + 0.5)) ** (2 if count > 4 * wanted else 1.4)
        if not low < bound < high:
            bound = (low + high) / 2
    return high


@kernel
def _search(slots: Floats, near: Ints, apart: Floats, slot: int, gaps: Floats) -> None:
    """Build the list of ``slot`` afresh from its distances to all slots."""
    slots[LISTED, slot], slots[HORIZON, slot] = 0, np.inf
    bound = _bound_holding(gaps, near.shape[1] + 1)
    for other in range(len(gaps)):
        if gaps[other] <= bound and gaps[other] < slots[HORIZON, slot] and other != slot:
            _enlist(slots, near, apart, slot, other, gaps[other])


@kernel
def _settle(slots: Floats, near: Ints, apart: Floats, slot: int, k: int) -> bool:
    """Set the slot's radius and k-distance from its list; False if the list is too short."""
    listed, found = int(slots[LISTED, slot]), max(slots[COPIES, slot] - 1, 0.0)
    radius, place = 0.0, 0
    while found < k and place < listed:
        found += slots[COPIES, near[slot, place]]
        radius = apart[slot, place]
        place += 1
    slots[RADIUS, slot] = radius if found >= k else np.inf
    slots[K_DISTANCE, slot] = max(radius, apart[slot, 0] if listed else 1.0)
    if slots[HORIZON, slot] == np.inf or listed == near.shape[1]:
        return True
    return bool(listed > 0 and slots[RADIUS, slot] < slots[HORIZON, slot])


@kernel
def _mean_reach(slots: Floats, near: Ints, apart: Floats, slot: int) -> float:
    """The mean reachability distance to the neighbourhood: one over the local density."""
    count = max(slots[COPIES, slot] - 1, 0.0)
    total = count * slots[K_DISTANCE, slot]
    for place in range(int(slots[LISTED, slot])):
        if apart[slot, place] > slots[RADIUS, slot]:
            break
        other = near[slot, place]
        count += slots[COPIES, other]
        total += slots[COPIES, other] * max(apart[slot, place], slots[K_DISTANCE, other])
    return float(total / count)


@kernel
def _factor(slots: Floats, near: Ints, apart: Floats, slot: int) -> float:
    reach = _mean_reach(slots, near, apart, slot)
    count = total = max(slots[COPIES, slot] - 1, 0.0)
    for place in range(int(slots[LISTED, slot])):
        if apart[slot, place] > slots[RADIUS, slot]:
            break
        other = near[slot, place]
        count += slots[COPIES, other]
        total += slots[COPIES, other] * reach / _mean_reach(slots, near, apart, other)
    return float(total / count)


@kernel
def _factors(slots: Floats, near: Ints, apart: Floats, wanted: Ints) -> Floats:
    factors = np.empty(len(wanted))
    for i in range(len(wanted)):
        factors[i] = _factor(slots, near, apart, wanted[i])
    return factors


@kernel
def _change(
    points: Floats,
    slots: Floats,
    near: Ints,
    apart: Floats,
    slot: int,
    by: int,
    k: int,
    gaps: Floats,
) -> None:
    """Add (``by`` 1) or remove (-1) a copy at ``slot``, whose distances are ``gaps``."""
    slots[COPIES, slot] += by
    opened, closed = by > 0 and slots[COPIES, slot] == 1, slots[COPIES, slot] == 0
    horizons, copies, affected, count = (
        slots[HORIZON],
        slots[COPIES],
        np.empty(len(gaps), np.int64),
        0,
    )
    for other in range(len(gaps)):  # Without a branch, as few slots are affected.
        affected[count] = other
        count += (gaps[other] <= horizons[other]) & (copies[other] > 0)
    for other in affected[:count]:
        gap = gaps[other]
        if opened and other != slot and gap < slots[HORIZON, other]:
            _enlist(slots, near, apart, other, slot, gap)
        elif closed:
            kept = 0
            for place in range(int(slots[LISTED, other])):
                near[other, kept], apart[other, kept] = near[other, place], apart[other, place]
                kept += near[other, place] != slot
            slots[LISTED, other] = kept
        matters = other == slot or gap <= max(slots[RADIUS, other], slots[K_DISTANCE, other])
        if (matters or slots[LISTED, other] <= 1) and not _settle(slots, near, apart, other, k):
            others = np.empty(len(gaps))
            _measure(points, slots, points[:, other].copy(), others)
            _search(slots, near, apart, other, others)
            _settle(slots, near, apart, other, k)


@kernel
def _run(
    rows: Floats,
    scores: Floats,
    learn: bool,
    k: int,
    points: Floats,
    slots: Floats,
    near: Ints,
    apart: Floats,
    ring: Ints,
    state: Array,
) -> None:
    now, gaps = state[0], np.empty(points.shape[1])
    for row in range(len(rows)):
        point, spare = rows[row], now["spare"]  # The spare slot is empty, and serves as scratch.
        scores[row] = np.nan
        if np.isnan(point.sum()):
            continue
        _measure(points, slots, point, gaps)
        _search(slots, near, apart, spare, gaps)
        _settle(slots, near, apart, spare, k)
        if now["seen"] > k:
            scores[row] = _factor(slots, near, apart, spare)
        if not learn:
            continue
        slot = near[spare, 0] if slots[LISTED, spare] > 0 and apart[spare, 0] == 0 else spare
        if slot == spare:
            for j in range(len(point)):
                points[j, slot] = point[j]
        gaps[slot] = 0.0
        _change(points, slots, near, apart, slot, 1, k, gaps)
        place = now["seen"] % len(ring)
        if now["seen"] >= len(ring):
            _measure(points, slots, points[:, ring[place]].copy(), gaps)
            _change(points, slots, near, apart, ring[place], -1, k, gaps)
        ring[place] = slot
        now["seen"] += 1
        while slots[COPIES, now["spare"]] > 0:
            now["spare"] = (now["spare"] + 1) % len(gaps)


@dataclass(eq=False, kw_only=True)
class SlidingLOF(StreamModel):
    """The local outlier factor of each reading among the ``window`` readings before it.

    Inliers score near 1. Scores equal those of `motewatch.detectors.LOF` fitted on the window,
    ties and repeated values included, as long as a neighbourhood with its ties holds at most
    ``2 * n_neighbors + 8`` different readings. Distance is Euclidean, so give the ``dims``
    numbers of a reading like scales. A reading with a NaN in it is skipped.

    From Breunig et al. (2000).

    Examples
    --------
    >>> model = SlidingLOF(window=100, n_neighbors=5)
    >>> _ = model.update(np.linspace(20, 21, 100))
    >>> (model.score([20.5, 22.0]) > model.threshold).tolist()
    [False, True]
    """

    threshold: float = 3.0
    dims: int = 1
    window: int = 1000
    n_neighbors: int = 20

    @property
    def width(self) -> int:
        return self.dims

    def window_scores(self) -> Floats:
        """The factor of each reading in the window among the others there, oldest first."""
        _, slots, near, apart, ring, counters = self._state.values()
        seen = int(counters["seen"][0])
        if seen <= self.n_neighbors:
            return np.full(seen, np.nan)
        return _factors(slots, near, apart, np.roll(ring[:seen], -seen))

    def _check(self) -> None:
        self._require("dims", 1, 10_000)
        self._require("window", 2, 1_000_000)
        self._require("n_neighbors", 1, self.window - 1)

    def _allocate(self) -> dict[str, Array]:
        slots, room = self.window + 1, 2 * self.n_neighbors + 8
        return {
            "points": np.zeros((self.dims, slots)),
            "slots": np.zeros((5, slots)),
            "near": np.zeros((slots, room), np.int64),
            "apart": np.zeros((slots, room)),
            "ring": np.zeros(self.window, np.int64),
            "counters": record(seen=0, spare=0),
        }

    def _indices(self) -> Indices:
        _, slots, near, _, ring, counters = self._state.values()
        return [
            *((slot, 0, self.window) for slot in (near, ring, counters["spare"])),
            (slots[LISTED], 0, near.shape[1]),
            (slots[COPIES].sum(keepdims=True), 0, self.window),
            (slots[COPIES], 0, self.window),
            (counters["seen"], 0, np.inf),
        ]

    def _run(self, rows: Floats, scores: Floats, learn: bool) -> None:
        _run(rows, scores, learn, self.n_neighbors, *self._state.values())
