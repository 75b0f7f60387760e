"""Each sensor's latest readings of one variable: the decided ones, then those that wait."""

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.core.kernel import borrowing_kernel, kernel

# ``miss`` is against the peers and ``sigmas`` against the network's view. ``sent`` counts the
# rows that gave this reading.
COLUMNS = {
    "ticks": np.int64,
    "value": np.float64,
    "sent": np.int32,
    "expected": np.float64,
    "miss": np.float32,
    "sigmas": np.float32,
    "score": np.float32,
    "flag": np.int8,
    "kind": np.uint8,
    "incident": np.int32,
}


class History:
    """Row ``i`` of each column holds ``counts[i]`` readings in time order.

    The first ``decided[i]`` have their verdict, and ``dropped[i]`` earlier ones are forgotten.
    """

    def __init__(self) -> None:
        self.columns: dict[str, Array] = {n: np.zeros((0, 0), t) for n, t in COLUMNS.items()}
        self.counts, self.decided, self.dropped = (np.zeros(0, np.int64) for _ in range(3))

    @property
    def last(self) -> Ints:
        """The ticks of each sensor's latest reading."""
        ticks: Ints = self.columns["ticks"][np.arange(len(self.counts)), self.counts - 1]
        return ticks

    def reserve(self, more: Ints) -> None:
        """Make room for ``more`` readings of each sensor, of which there may be new ones."""
        if joined := len(more) - len(self.counts):
            self.counts, self.decided, self.dropped = (
                np.pad(array, (0, joined)) for array in (self.counts, self.decided, self.dropped)
            )
        held = self.columns["ticks"].shape
        needed = len(more), int((self.counts + more).max(initial=1))
        if needed[0] > held[0] or needed[1] > held[1]:
            shape = [
                old if new <= old else new + new // 4 for new, old in zip(needed, held, strict=True)
            ]
            for name, column in self.columns.items():
                self.columns[name] = np.zeros(shape, column.dtype)
                self.columns[name][: held[0], : held[1]] = column

    def admit(self, sensors: Ints, ticks: Ints, values: Floats) -> Ints:
        """Queue readings. For one that is too late, gives the closest decided reading, else -1."""
        waiting = self.columns["ticks"], self.columns["value"], self.columns["sent"]
        return _admit(sensors, ticks, values, *waiting, self.counts, self.decided)

    def until(self, ticks: Ints) -> Ints:
        """How many of each sensor's readings are at or before its entry in ``ticks``."""
        return _until(self.columns["ticks"], self.counts, ticks)

    def closest(self, rows: Ints, ticks: Floats) -> Ints:
        """[rows, ticks]: each sensor's first reading at or after each time, or else its last."""
        return _closest(self.columns["ticks"], self.counts, rows, np.rint(ticks).astype(np.int64))

    def runs_before(self, first: Ints) -> Ints:
        """How many equal values come just before each sensor's reading number ``first``."""
        return _runs_before(self.columns["value"], first, self.counts)

    def places(self, first: Ints, stop: Ints) -> Ints:
        """Flat indices of the readings ``first[i]:stop[i]`` of each sensor ``i``."""
        lengths = stop - first
        rows = np.arange(len(first)) * self.columns["ticks"].shape[1]
        places: Ints = np.repeat(
            rows + first - (np.cumsum(lengths) - lengths), lengths
        ) + np.arange(lengths.sum())
        return places

    def take(self, name: str, places: Ints) -> Array:
        """A column's values at flat indices."""
        return self.columns[name].reshape(-1)[places]

    def put(self, places: Ints, **columns: Array | float) -> None:
        """Set columns at flat indices."""
        for name, values in columns.items():
            self.columns[name].reshape(-1)[places] = values

    def forget(self, first: Ints) -> None:
        """Drop each sensor's readings before ``first``, but none that waits and never its last."""
        first = np.clip(first, 0, np.minimum(self.decided, self.counts - 1))
        if first.any():
            old, new = self.places(first, self.counts), self.places(0 * first, self.counts - first)
            self.put(new, **{name: self.take(name, old) for name in COLUMNS})
            self.counts -= first
            self.decided -= first
            self.dropped += first

    def arrays(self) -> dict[str, Array]:
        """What must be saved."""
        places = self.places(0 * self.counts, self.counts)
        counts = {"counts": self.counts, "decided": self.decided, "dropped": self.dropped}
        return {**counts, **{name: self.take(name, places) for name in COLUMNS}}

    def restore(self, arrays: dict[str, Array]) -> None:
        """The inverse of `arrays`; a ValueError if they do not fit together."""
        counts, decided = arrays["counts"], arrays["decided"]
        if counts.sum() != len(arrays["ticks"]) or ((decided < 0) | (decided > counts)).any():
            raise ValueError("the history's counts do not match its readings")
        self.reserve(counts)
        self.counts[:], self.decided[:], self.dropped[:] = counts, decided, arrays["dropped"]
        self.put(self.places(0 * counts, counts), **{name: arrays[name] for name in COLUMNS})


@borrowing_kernel
def _count_until(row: Ints, count: int, limit: int) -> int:
    low, high = 0, count
    if count == 0 or row[count - 1] <= limit:
        return count
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if row[middle] <= limit else (low, middle)
    return low


@kernel
def _until(ticks: Ints, counts: Ints, limits: Ints) -> Ints:
    found = np.empty(len(counts), np.int64)
    for sensor in range(len(counts)):
        found[sensor] = _count_until(ticks[sensor], counts[sensor], limits[sensor])
    return found


@kernel
def _closest(ticks: Ints, counts: Ints, rows: Ints, times: Ints) -> Ints:
    found = np.empty((len(rows), len(times)), np.int64)
    for place in range(len(rows)):
        own, count = ticks[rows[place]], counts[rows[place]]
        for at in range(len(times)):
            found[place, at] = min(_count_until(own, count, times[at] - 1), count - 1)
    return found


@kernel
def _runs_before(values: Floats, first: Ints, counts: Ints) -> Ints:
    runs = np.zeros(len(first), np.int32)
    for sensor in range(len(first)):
        at = first[sensor]
        while 0 < at < counts[sensor] and values[sensor, at - 1] == values[sensor, at]:
            at -= 1
        runs[sensor] = first[sensor] - at
    return runs


@kernel
def _admit(
    sensors: Ints,
    ticks: Ints,
    values: Floats,
    held_ticks: Ints,
    held_values: Floats,
    sent: Ints,
    counts: Ints,
    decided: Ints,
) -> Ints:
    closest = np.full(len(sensors), -1, np.int64)
    for row in range(len(sensors)):
        sensor, tick = sensors[row], ticks[row]
        times, held, copies = held_ticks[sensor], held_values[sensor], sent[sensor]
        at = same = _count_until(times, counts[sensor], tick)
        while same > 0 and times[same - 1] == tick and held[same - 1] != values[row]:
            same -= 1
        if same > 0 and times[same - 1] == tick:
            if same > decided[sensor]:
                copies[same - 1] += 1
            else:
                closest[row] = sensor * len(times) + same - 1
        elif at < decided[sensor]:
            earlier = at > 0 and tick - times[at - 1] <= times[at] - tick
            closest[row] = sensor * len(times) + at - earlier
        else:
            for later in range(counts[sensor], at, -1):
                times[later], held[later] = times[later - 1], held[later - 1]
                copies[later] = copies[later - 1]
            times[at], held[at], copies[at] = tick, values[row], 1
            counts[sensor] += 1
    return closest
