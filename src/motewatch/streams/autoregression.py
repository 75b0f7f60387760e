"""PAQ's autoregressive predictor, as run in step by a node and by the sink."""

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.streams.base import record

ORDER = 3
WINDOW = 60
WATCHED = 15
MOST_VIOLATIONS = 5
# A model is a baseline and its slope, the weights, and the last deviations, newest first.
MODEL_SIZE = 2 + 2 * ORDER


class AutoregressiveEncoder:
    """PAQ and SAF (Tulone and Madden 2006).

    Readings follow an AR(3) model about a constant or, with ``trend`` (SAF), about a line.
    One that is off by more than ``tolerance`` is sent. When 5 of the last 15 were, the model is
    refitted to the last 60 readings and sent instead.

    Our departures: both ends predict from reconstructed values, so the bound is hard. A sent
    reading shifts all three remembered values, since a lone jump would read as momentum. The fit
    is pulled towards holding the last value, and damped if it would diverge. A model more than 60
    steps old is replaced at its next violation, and any model after ``heartbeat`` steps.
    """

    def __init__(
        self,
        tolerance: float,
        *,
        trend: bool = False,
        heartbeat: int = 1 << 30,
        single: bool = False,
    ) -> None:
        self._state = record(
            tolerance=float(tolerance),
            trend=int(trend),
            heartbeat=int(heartbeat),
            single=int(single),
            now=0,
            fitted=0,
            seen=0,
            violations=0,
        )
        self._recent = np.zeros(WINDOW)
        self._model = np.zeros(MODEL_SIZE)

    @property
    def nbytes(self) -> int:
        return self._state.nbytes + self._recent.nbytes + self._model.nbytes

    def encode(self, readings: Floats) -> tuple[Ints, Floats]:
        """Return the steps that need an update, and the updates as rows of `MODEL_SIZE` numbers.

        A row that holds only a reading has it first, and NaN after.
        """
        steps = np.empty(len(readings), np.int64)
        updates = np.empty((len(readings), MODEL_SIZE))
        readings = np.ascontiguousarray(readings, float)
        count = _encode(readings, steps, updates, self._state, self._recent, self._model)
        return steps[:count], updates[:count]


@kernel
def _advance(model: Floats) -> float:
    deviation = 0.0
    for lag in range(ORDER):
        deviation += model[2 + lag] * model[2 + ORDER + lag]
    for lag in range(ORDER - 1, 0, -1):
        model[2 + ORDER + lag] = model[1 + ORDER + lag]
    model[2 + ORDER] = deviation
    model[0] += model[1]
    return float(model[0] + deviation)


@kernel
def _correct(model: Floats, reading: float) -> None:
    error = reading - (model[0] + model[2 + ORDER])
    for lag in range(ORDER):
        model[2 + ORDER + lag] += error


@kernel
def replay(steps: Ints, updates: Floats, length: int) -> Floats:
    """The receiver's copy of ``length`` steps, from the updates that reached it, in order."""
    copy = np.empty(length)
    model = np.full(MODEL_SIZE, np.nan)
    row = 0
    for step in range(length):
        copy[step] = _advance(model)
        if row < len(steps) and steps[row] == step:
            if np.isnan(updates[row, 1]):
                _correct(model, updates[row, 0])
                copy[step] = updates[row, 0]
            else:
                for place in range(MODEL_SIZE):
                    model[place] = updates[row, place]
                copy[step] = model[0] + model[2 + ORDER]
            row += 1
    return copy


@kernel
def _fit(series: Floats, trend: bool, tolerance: float, model: Floats) -> None:
    """Fit by least squares, pulled towards holding the last value where the series barely moves."""
    count = len(series)
    mean, middle = series.sum() / count, (count - 1) / 2
    slope = 0.0
    if trend and count > 1:
        for place in range(count):
            slope += (place - middle) * (series[place] - mean) * 12 / (count**3 - count)
    deviations = np.empty(count)
    for place in range(count):
        deviations[place] = series[place] - mean - slope * (place - middle)
    system = np.zeros((ORDER, ORDER + 1))
    for place in range(ORDER, count):
        for row in range(ORDER):
            system[row, ORDER] += deviations[place - 1 - row] * deviations[place]
            for column in range(ORDER):
                system[row, column] += deviations[place - 1 - row] * deviations[place - 1 - column]
    ridge = 1e-6 * (system[0, 0] + system[2, 2]) + count * (tolerance / 4) ** 2 + 1e-100
    system[0, ORDER] += ridge
    for row in range(ORDER):
        system[row, row] += ridge
    for pivot in range(ORDER):
        for row in range(ORDER):
            factor = 0.0 if row == pivot else system[row, pivot] / system[pivot, pivot]
            for column in range(ORDER + 1):
                system[row, column] -= factor * system[pivot, column]
    a, b, c = system[0, 3] / system[0, 0], system[1, 3] / system[1, 1], system[2, 3] / system[2, 2]
    # Jury's test for roots inside the unit circle; each pass shrinks the roots by 0.5%.
    while a + b + c > 1 or b - a - c > 1 or abs(a * c + b) > 1 - c * c:
        a, b, c = 0.995 * a, 0.995**2 * b, 0.995**3 * c
    model[0], model[1], model[2], model[3], model[4] = mean + slope * middle, slope, a, b, c
    for lag in range(ORDER):
        model[2 + ORDER + lag] = deviations[max(count - 1 - lag, 0)]


@kernel
def _encode(
    readings: Floats, steps: Ints, updates: Floats, states: Array, recent: Floats, model: Floats
) -> int:
    state, count = states[0], 0
    for reading in readings:
        step = state["now"]
        state["now"] += 1
        predicted = _advance(model)
        if np.isnan(reading):
            continue
        for place in range(WINDOW - 1):
            recent[place] = recent[place + 1]
        recent[-1] = reading
        state["seen"] += 1
        wrong = not abs(reading - predicted) <= state["tolerance"]
        state["violations"] = (2 * state["violations"] + wrong) % (1 << WATCHED)
        due = state["seen"] == 1 or step - state["fitted"] >= state["heartbeat"]
        if not (wrong or due):
            continue
        violations = 0
        for bit in range(WATCHED):
            violations += (state["violations"] >> bit) & 1
        if due or violations >= MOST_VIOLATIONS or step - state["fitted"] >= WINDOW:
            _fit(
                recent[WINDOW - min(state["seen"], WINDOW) :],
                state["trend"] > 0,
                state["tolerance"],
                model,
            )
            for place in range(MODEL_SIZE):
                model[place] = np.float32(model[place]) if state["single"] else model[place]
            if not abs(reading - (model[0] + model[2 + ORDER])) <= state["tolerance"]:
                model[0] = np.float32(reading) if state["single"] else reading
                model[2 + ORDER] = 0.0
            for place in range(MODEL_SIZE):
                updates[count, place] = model[place]
            state["fitted"], state["violations"] = step, 0
        else:
            updates[count, 0] = np.float32(reading) if state["single"] else reading
            updates[count, 1:] = np.nan
            _correct(model, updates[count, 0])
        steps[count] = step
        count += 1
    return count
