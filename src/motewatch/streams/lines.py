"""Encoders that keep a remote copy of a stream within a tolerance by sending straight lines.

An update is a row (step, level, slope). From that step until the next update, the copy is
``level + slope * (now - step)``. Encoders check the numbers as rounded for transmission, so the
bound holds exactly. NaN readings count as steps and constrain nothing.
"""

import numpy as np

from motewatch.core.arrays import Array, Floats
from motewatch.core.errors import InputError
from motewatch.core.kernel import kernel
from motewatch.streams.base import record

# Each rival is (how fast its slope adapts, how much of that slope it trusts, how far it aims
# past the reading, in tolerances). The first simply holds the last value.
_RIVALS = np.array(
    [(0.0, 0.0, lead) for lead in (0.0, -0.6, 0.4, 0.8)]
    + [
        (rate, trust, lead)
        for rate in (0.02, 0.08, 0.3)
        for trust in (0.4, 0.8)
        for lead in (-0.3, 0.1, 0.4)
    ]
    + [(0.7, 1.0, 0.0), (0.7, 0.6, 0.4)]
)
_RIVAL_MEMORY = 0.995
MOST_DELAY = 1000


def follow(updates: Floats, steps: int, horizon: int) -> Floats:
    """The copy that ``updates``, in order, describe. No line runs on past ``horizon`` steps."""
    if not len(updates):
        return np.full(steps, np.nan)
    now = np.arange(steps)
    since, level, slope = updates[np.maximum(np.searchsorted(updates[:, 0], now, "right") - 1, 0)].T
    copy: Floats = np.where(now < since, np.nan, level + slope * np.minimum(now - since, horizon))
    return copy


class LineEncoder:
    """What the encoders share: the line in force, and an update at least every ``heartbeat`` steps.

    With ``single``, levels are rounded to 32 bits. Slopes always are.
    """

    delay = 0

    def __init__(self, tolerance: float, heartbeat: int, single: bool) -> None:
        if not 0 <= tolerance < np.inf:
            raise InputError(f"the tolerance must be a finite number from 0 up, not {tolerance}")
        self._line = record(
            tolerance=float(tolerance),
            heartbeat=int(heartbeat),
            single=int(single),
            now=0,
            since=0,
            level=np.nan,
            slope=0.0,
            seen=0,
            strikes=0,
        )

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in vars(self).values() if isinstance(part, np.ndarray))

    def encode(self, readings: Floats) -> Floats:
        """Take the next readings and return the updates that they cause."""
        updates = np.empty((len(readings), 3))
        return updates[: self._run(np.ascontiguousarray(readings, float), updates)]

    def finish(self) -> Floats:
        """Return the updates still held back at the end of the stream."""
        return self.encode(np.full(self.delay, np.nan))

    def _run(self, readings: Floats, updates: Floats) -> int:
        raise NotImplementedError


class DerivativeEncoder(LineEncoder):
    """Derivative-Based Prediction (Raza et al.).

    The slope joins the means of the oldest and newest ``edge`` of the last ``window`` readings.
    A window of 1 gives no slope, and so holds the last value sent. The allowed error is the
    larger of ``tolerance`` and ``relative`` times the reading.

    Our departure: each line starts at the current reading, which makes the bound hard. A
    ``patience`` above 0 gives the paper's rule instead, in which that many violations in a row
    pass and the line runs through the newest edge's mean.

    Examples
    --------
    >>> DerivativeEncoder(1.5).encode(np.arange(50.0))
    array([[0., 0., 0.],
           [2., 2., 1.]])
    """

    def __init__(
        self,
        tolerance: float,
        *,
        window: int = 20,
        edge: int = 3,
        relative: float = 0.0,
        patience: int = 0,
        heartbeat: int = 1 << 30,
        single: bool = False,
    ) -> None:
        super().__init__(tolerance, heartbeat, single)
        if min(window, edge) < 1 or not min(relative, patience) >= 0:
            raise InputError("window and edge must be at least 1; relative and patience, 0")
        self._recent = np.zeros((window, 2))
        self._options = (int(edge), float(relative), int(patience))

    def _run(self, readings: Floats, updates: Floats) -> int:
        return _derive(readings, updates, self._line, self._recent, *self._options)


class TrendEncoder(LineEncoder):
    """Our encoder: rival predictors race on the node, and the leader draws each new line.

    Each rival counts the updates that it would lately have caused. They differ in how they
    estimate the slope and in how far past the reading they aim, since a line that starts ahead
    of a moving signal lasts longer. The receiver needs to know none of this.

    With a ``delay``, an update is held back that many steps, and its line is bent to fit as
    many of the readings seen meanwhile as any line can. The copy then lags by that long.
    """

    def __init__(
        self, tolerance: float, *, delay: int = 0, heartbeat: int = 1 << 30, single: bool = False
    ) -> None:
        super().__init__(tolerance, heartbeat, single)
        if not 0 <= delay <= MOST_DELAY:
            raise InputError(f"the delay must be 0 to {MOST_DELAY} steps, not {delay}")
        self.delay = delay
        self._waiting = np.full(delay + 1, np.nan)
        self._rivals = np.zeros((len(_RIVALS), 4))
        self._last = np.array([np.nan, 0.0])

    def _run(self, readings: Floats, updates: Floats) -> int:
        return _trend(readings, updates, self._line, self._waiting, self._rivals, self._last)


@kernel
def _draw(line: Array, step: int, level: float, slope: float) -> None:
    line["since"] = step
    line["level"] = np.float32(level) if line["single"] else level
    line["slope"] = np.float32(slope) if abs(slope) < 1e38 else 0.0


@kernel
def _error(line: Array, step: int, reading: float) -> float:
    return float(reading - (line["level"] + line["slope"] * (step - line["since"])))


@kernel
def _emit(line: Array, updates: Floats, row: int) -> None:
    updates[row, 0] = line["since"]
    updates[row, 1] = line["level"]
    updates[row, 2] = line["slope"]


@kernel
def _derive(
    readings: Floats,
    updates: Floats,
    state: Array,
    recent: Floats,
    edge: int,
    relative: float,
    patience: int,
) -> int:
    line, count = state[0], 0
    for reading in readings:
        step = line["now"]
        line["now"] += 1
        if np.isnan(reading):
            continue
        recent[line["seen"] % len(recent), 0] = step
        recent[line["seen"] % len(recent), 1] = reading
        line["seen"] += 1
        within = abs(_error(line, step, reading)) <= max(line["tolerance"], relative * abs(reading))
        line["strikes"] = 0 if within else line["strikes"] + 1
        due = line["seen"] == 1 or step - line["since"] >= line["heartbeat"]
        if line["strikes"] <= patience and not due:
            continue
        held = min(line["seen"], len(recent))
        ends = min(edge, held // 2)
        rise = run = level = moment = 0.0
        for place in range(ends):
            old = recent[(line["seen"] - held + place) % len(recent)]
            new = recent[(line["seen"] - 1 - place) % len(recent)]
            run += new[0] - old[0]
            rise += new[1] - old[1]
            moment += new[0] / ends
            level += new[1] / ends
        slope = rise / run if ends else 0.0
        _draw(line, step, level + slope * (step - moment) if patience and ends else reading, slope)
        line["strikes"] = 0
        _emit(line, updates, count)
        count += 1
    return count


@kernel
def _race(rivals: Floats, last: Floats, step: int, reading: float, tolerance: float) -> None:
    """Advance each rival's (recent updates, slope estimate, line level, line slope)."""
    gap = step - last[1]
    change = 0.0 if np.isnan(last[0]) else (reading - last[0]) / gap
    last[0], last[1] = reading, step
    for index in range(len(rivals)):
        rival = rivals[index]
        rival[0] *= _RIVAL_MEMORY
        rival[1] += _RIVALS[index, 0] * (change - rival[1])
        rival[2] += rival[3] * gap
        if abs(reading - rival[2]) > tolerance:
            rival[0] += 1
            rival[2] = reading + _RIVALS[index, 2] * tolerance * np.sign(reading - rival[2])
            rival[3] = _RIVALS[index, 1] * rival[1]


@kernel
def _bend(waiting: Floats, tolerance: float, aim: float, slope: float) -> tuple[float, float]:
    """Of the lines that fit the longest run of ``waiting``, the one nearest the wished-for one.

    ``aim`` is how far above the run's last reading the line should pass.
    """
    lowest, highest, end = -np.inf, np.inf, 0
    for later in range(1, len(waiting)):
        if np.isnan(waiting[later]):
            continue
        low, high = lowest, highest
        for earlier in range(later):
            rise = waiting[later] - waiting[earlier]
            if not np.isnan(rise):
                low = max(low, (rise - 2 * tolerance) / (later - earlier))
                high = min(high, (rise + 2 * tolerance) / (later - earlier))
        if low > high:
            break
        lowest, highest, end = low, high, later
    slope = min(max(slope, lowest), highest)
    level = waiting[end] + aim - slope * end
    for place in range(end + 1):
        centre = waiting[place] - slope * place
        if not np.isnan(centre):
            level = min(max(level, centre - tolerance), centre + tolerance)
    return level, slope


@kernel
def _trend(
    readings: Floats, updates: Floats, state: Array, waiting: Floats, rivals: Floats, last: Floats
) -> int:
    line, count = state[0], 0
    tolerance, delay = line["tolerance"], len(waiting) - 1
    for newest in readings:
        for place in range(delay):
            waiting[place] = waiting[place + 1]
        waiting[delay] = newest
        if not np.isnan(newest):
            _race(rivals, last, line["now"], newest, tolerance)
        step, reading = line["now"] - delay, waiting[0]
        line["now"] += 1
        error = _error(line, step, reading)
        if np.isnan(reading) or (
            abs(error) <= tolerance and step - line["since"] < line["heartbeat"]
        ):
            continue
        best = 0
        for index in range(len(rivals)):
            if rivals[index, 0] < rivals[best, 0]:
                best = index
        aim = _RIVALS[best, 2] * tolerance * np.sign(error) if abs(error) > tolerance else 0.0
        # The margin leaves room for rounding.
        level, slope = _bend(waiting, 0.995 * tolerance, aim, _RIVALS[best, 1] * rivals[best, 1])
        _draw(line, step, level, slope)
        if not abs(_error(line, step, reading)) <= tolerance:
            _draw(line, step, reading, slope)
        _emit(line, updates, count)
        count += 1
    return count
