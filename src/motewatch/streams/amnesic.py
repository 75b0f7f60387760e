"""A piecewise-linear memory of a stream that is sharp for the present and coarse for the past."""

from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Array, Floats
from motewatch.core.kernel import kernel
from motewatch.streams.base import StreamModel, record

# A segment's columns. Moments are centred, so that late steps and large values do not cancel.
# COST is the error of the segment merged with the one before it.
FIRST, LAST, COUNT, MEAN_STEP, MEAN, STEP_SQUARES, PRODUCTS, SQUARES, BOUND, COST = range(10)
WARM_UP = 20
SCALE_MEMORY = 200


@dataclass(eq=False, kw_only=True)
class Amnesic(StreamModel):
    """Amnesic approximation (Palpanas et al. 2004).

    The stream is kept as least-squares line segments. The error allowed at an age of ``a`` steps
    is proportional to ``1 + growth * a``, with a segment as old as its newest reading.

    Our departures: the absolute form bounds every reading's error rather than their sum, and
    the model also scores. A score is the reading's distance from the newest segment's line, in
    typical such distances.

    Parameters
    ----------
    segments
        The relative form keeps this many, merging the neighbours whose squared error is least
        for their age. Memory is fixed and error is not.
    tolerance
        If given, selects the absolute form: neighbours merge whenever every reading stays within
        ``tolerance * (1 + growth * age)``. Error is fixed and memory is not.

    Examples
    --------
    >>> model = Amnesic(tolerance=0.1, growth=0)
    >>> _ = model.update([0, 1, 2, 3, 9, 9, 9])
    >>> model.lines()  # First step, last step, level, slope, error bound.
    array([[0., 3., 0., 1., 0.],
           [4., 6., 9., 0., 0.]])
    """

    segments: int = 32
    tolerance: float | None = None
    growth: float = 1.0
    threshold: float = 6.0

    def lines(self) -> Floats:
        """A row for each segment: first and last step, level at the first, slope, error bound."""
        table = self._state["table"][: self._state["counters"]["held"][0]].T
        slope = table[PRODUCTS] / np.where(table[COUNT] > 1, table[STEP_SQUARES], 1)
        level = table[MEAN] + slope * (table[FIRST] - table[MEAN_STEP])
        return np.column_stack([table[FIRST], table[LAST], level, slope, table[BOUND]])

    def reconstruct(self) -> Floats:
        """The approximation at every step so far; NaN in the gaps between segments."""
        copy = np.full(self._state["counters"]["now"][0], np.nan)
        for first, last, level, slope, _ in self.lines():
            copy[int(first) : int(last) + 1] = level + slope * np.arange(last - first + 1)
        return copy

    def _check(self) -> None:
        self._require("segments", 1, 100_000)
        self._require("tolerance", 0)
        self._require("growth", 0)

    def _allocate(self) -> dict[str, Array]:
        return {
            "counters": record(now=0, held=0, scored=0, scale=0.0, due=np.inf),
            "table": np.zeros((self.segments + 1, COST + 1)),
        }

    def _fits(self, arrays: dict[str, Array]) -> bool:
        table = arrays["table"]
        if self.tolerance is not None and table.ndim == 2 and len(table) > self.segments:
            self._state["table"] = np.zeros((len(table), COST + 1))
        if not super()._fits(arrays):
            return False
        return bool(0 <= arrays["counters"]["held"][0] <= len(table) - (self.tolerance is None))

    def _run(self, rows: Floats, scores: Floats, learn: bool) -> None:
        state = self._state
        tolerance = -1.0 if self.tolerance is None else self.tolerance
        done = 0
        while (
            done := _run(
                rows, scores, done, learn, state["counters"], state["table"], tolerance, self.growth
            )
        ) < len(rows):
            state["table"] = np.vstack([state["table"], np.zeros_like(state["table"])])


@kernel
def _slope(table: Floats, row: int) -> float:
    return float(table[row, PRODUCTS] / table[row, STEP_SQUARES]) if table[row, COUNT] > 1 else 0.0


@kernel
def _pooled(table: Floats, row: int) -> tuple[float, float, float, float, float]:
    """The centred moments of a segment together with the one before it."""
    share = table[row, COUNT] / (table[row - 1, COUNT] + table[row, COUNT])
    weight = share * table[row - 1, COUNT]
    run = table[row, MEAN_STEP] - table[row - 1, MEAN_STEP]
    rise = table[row, MEAN] - table[row - 1, MEAN]
    return (
        table[row - 1, MEAN_STEP] + share * run,
        table[row - 1, MEAN] + share * rise,
        table[row - 1, STEP_SQUARES] + table[row, STEP_SQUARES] + weight * run * run,
        table[row - 1, PRODUCTS] + table[row, PRODUCTS] + weight * run * rise,
        table[row - 1, SQUARES] + table[row, SQUARES] + weight * rise * rise,
    )


@kernel
def _bound(table: Floats, row: int) -> float:
    """The most that any reading could be off if a segment joined the one before it."""
    mean_step, mean, step_squares, products, _ = _pooled(table, row)
    slope, worst = products / step_squares, 0.0
    for part in (row - 1, row):
        own = _slope(table, part)
        for step in (table[part, FIRST], table[part, LAST]):
            old = table[part, MEAN] + own * (step - table[part, MEAN_STEP])
            worst = max(worst, table[part, BOUND] + abs(old - mean - slope * (step - mean_step)))
    return worst


@kernel
def _price(table: Floats, row: int, absolute: bool) -> None:
    if absolute:
        table[row, COST] = _bound(table, row)
    elif table[row - 1, COUNT] + table[row, COUNT] == 2:
        table[row, COST] = 0.0
    else:
        _, _, step_squares, products, squares = _pooled(table, row)
        table[row, COST] = max(squares - products * products / step_squares, 0.0)


@kernel
def _merge(table: Floats, row: int, held: int, absolute: bool) -> None:
    into = row - 1
    bound = table[row, COST] if absolute else _bound(table, row)
    moments = _pooled(table, row)
    for place in range(5):
        table[into, MEAN_STEP + place] = moments[place]
    table[into, LAST], table[into, BOUND] = table[row, LAST], bound
    table[into, COUNT] += table[row, COUNT]
    for later in range(row, held - 1):
        for column in range(COST + 1):
            table[later, column] = table[later + 1, column]
    for changed in range(max(into, 1), min(row + 1, held - 1)):
        _price(table, changed, absolute)


@kernel
def _forget(table: Floats, counters: Array, tolerance: float, growth: float) -> None:
    """Merge all that may be. Old segments are only looked at once one of them is due."""
    now = counters["now"]
    oldest = 1 if now >= counters["due"] else counters["held"] - 1
    if oldest == 1:
        counters["due"] = np.inf
    row = counters["held"] - 1
    while row >= max(oldest, 1):
        excess = table[row, COST] - tolerance * (1 + growth * (now - table[row, LAST]))
        if excess <= 0:
            _merge(table, row, int(counters["held"]), True)
            counters["held"] -= 1
            oldest, row = min(oldest, row - 1), min(row, counters["held"] - 1)
        else:
            counters["due"] = min(counters["due"], now + excess / (tolerance * growth) - 1e-6)
            row -= 1


@kernel
def _run(
    rows: Floats,
    scores: Floats,
    start: int,
    learn: bool,
    state: Array,
    table: Floats,
    tolerance: float,
    growth: float,
) -> int:
    """Work from row ``start`` until done or until the table is full; return the row reached."""
    counters = state[0]
    for index in range(start, len(rows)):
        reading, now, held = rows[index, 0], counters["now"], counters["held"]
        if learn and held == len(table):
            return index
        error, level = np.nan, 0.0
        if held:
            level = abs(table[held - 1, MEAN])
            run = now - table[held - 1, MEAN_STEP]
            error = abs(reading - table[held - 1, MEAN] - _slope(table, held - 1) * run)
        scale = max(counters["scale"], 1e-9 * min(level, abs(reading)), 1e-100)
        scores[index] = error / scale if counters["scored"] >= WARM_UP else np.nan
        if not learn:
            continue
        if not np.isnan(error):
            counters["scored"] += 1
            if counters["scored"] > 2:  # A wild reading counts as a merely large one.
                error = min(error, 10 * scale if counters["scale"] > 0 else max(level, 1.0))
            counters["scale"] += (error - counters["scale"]) / min(counters["scored"], SCALE_MEMORY)
        if not np.isnan(reading):
            for column in range(COST + 1):
                table[held, column] = 0.0
            table[held, FIRST] = table[held, LAST] = table[held, MEAN_STEP] = now
            table[held, COUNT], table[held, MEAN] = 1.0, reading
            counters["held"] += 1
            if held:
                _price(table, held, tolerance >= 0)
            if tolerance >= 0:
                _forget(table, counters, tolerance, growth)
            elif counters["held"] == len(table):
                best, cost, allowance = 1, np.inf, 1.0
                for row in range(len(table) - 1, 0, -1):
                    allowed = 1 + growth * (now - table[row, LAST])
                    if table[row, COST] * allowance < cost * allowed:
                        best, cost, allowance = row, table[row, COST], allowed
                        if cost == 0:  # As for every other reading, which pairs with the last.
                            break
                _merge(table, best, len(table), False)
                counters["held"] -= 1
        counters["now"] += 1
    return len(rows)
