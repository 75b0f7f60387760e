"""An extended Kalman filter whose innovations are watched by three tests."""

from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Array, Floats
from motewatch.core.errors import InputError
from motewatch.core.kernel import kernel
from motewatch.streams.base import LARGEST_READING, StreamModel, record

_GAINS = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.55, 0.75, 0.97])
WARM_UP = 30
NOISE_MEMORY = 300
CUSUM_SLACK = 0.5
PATIENCE = 5


@dataclass(eq=False, kw_only=True)
class KalmanDetector(StreamModel):
    """Kalman monitoring with CUSUM and GLR (Sun, Shan, Wu and Xiao 2013).

    The filter predicts each reading, and ``e`` is the error in standard deviations. The score is
    the largest of three ratios, so that above 1 is an alert: ``|e|`` to ``spike_limit``; the
    two-sided CUSUM of ``e`` to ``cusum_limit``; and the root of the windowed GLR statistic, the
    greatest ``sum(last m of e)² / 2m``, to the root of ``glr_limit``. An alert resets both
    sums, and the filter does not learn from it.

    Our departures: the limits are fixed rather than derived for each aggregate; unknown noise
    levels are learnt as the stream goes by; and after five alerts in a row the filter accepts
    the new level.

    Parameters
    ----------
    transition
        The coefficients of the polynomial that predicts the next state, constant first. The
        default predicts no change, which is the ordinary Kalman filter.
    process_variance, noise_variance
        Q and R. Give both or neither. If neither, they follow the best of eight fixed-gain
        filters, and the first 30 readings score NaN.
    resolution
        The smallest change that the sensor can show; learnt noise is no less than half of it.

    Examples
    --------
    >>> detector = KalmanDetector(process_variance=0.01, noise_variance=1.0)
    >>> (detector.update([20.0, 20.5, 19.5, 31.0, 20.0]) > 1).tolist()
    [False, False, False, True, False]
    """

    transition: tuple[float, ...] = (0.0, 1.0)
    process_variance: float | None = None
    noise_variance: float | None = None
    spike_limit: float = 3.5
    cusum_limit: float = 10.0
    glr_limit: float = 10.0
    glr_window: int = 20
    resolution: float = 0.0

    @property
    def estimate(self) -> tuple[float, float]:
        """The state and its variance."""
        state = self._state["filter"][0]
        return float(state["level"]), float(state["variance"])

    @property
    def variances(self) -> tuple[float, float]:
        """The Q and R in use."""
        state = self._state["filter"][0]
        return float(state["process"]), float(state["noise"])

    def restart(self) -> None:
        """Take the next reading as the new level, as after a real event. Keep the noise levels."""
        self._state["filter"]["level"] = np.nan

    def _check(self) -> None:
        for name in ("process_variance", "resolution"):
            self._require(name, 0)
        for name in ("noise_variance", "spike_limit", "cusum_limit", "glr_limit"):
            self._require(name, 1 / LARGEST_READING)
        self._require("glr_window", 1, 10_000)
        if (self.process_variance is None) != (self.noise_variance is None):
            raise InputError("KalmanDetector: give both variances, or neither to have them learnt")
        refusal = f"KalmanDetector: transition must list finite numbers, not {self.transition!r}"
        try:
            polynomial = np.array(self.transition, float)
        except (TypeError, ValueError) as error:
            raise InputError(refusal) from error
        if polynomial.ndim != 1 or not polynomial.size or not np.isfinite(polynomial).all():
            raise InputError(refusal)
        self.transition = tuple(polynomial.tolist())
        # The kernel's constants, gathered so that one reading costs few arguments.
        limits = [self.spike_limit, self.cusum_limit, self.glr_limit, self.resolution]
        self._constants = np.array([self.noise_variance is None, *limits, *self.transition], float)

    def _allocate(self) -> dict[str, Array]:
        state = record(
            level=np.nan,
            variance=0.0,
            process=self.process_variance or 0.0,
            noise=self.noise_variance or 0.0,
            rising=0.0,
            falling=0.0,
            seen=0,
            alerts=0,
            summed=0,
        )
        sums = np.zeros((2, self.glr_window))
        sums[1] = 0.5 / np.arange(1, self.glr_window + 1)
        shadows = np.zeros((2, len(_GAINS)))
        return {"filter": state, "sums": sums, "shadows": shadows, "first": np.zeros(WARM_UP)}

    def _fits(self, arrays: dict[str, Array]) -> bool:
        state = arrays["filter"]
        return super()._fits(arrays) and min(state["summed"][0], state["seen"][0]) >= 0

    def _run(self, rows: Floats, scores: Floats, learn: bool) -> None:
        _run(rows, scores, learn, self._constants, *self._state.values())


@kernel
def _predict(constants: Floats, level: float) -> tuple[float, float]:
    """The transition polynomial and its derivative."""
    value = derivative = 0.0
    for place in range(len(constants) - 1, 4, -1):
        derivative = derivative * level + value
        value = value * level + constants[place]
    return value, derivative


@kernel
def _warm_up(state: Array, shadows: Floats, constants: Floats, first: Floats) -> None:
    """Learn from the first readings, of which a few may be wild."""
    usual = level = 0.0
    for one in range(1, WARM_UP):
        change, smaller, lower = abs(first[one] - first[one - 1]), 0, 0
        for other in range(1, WARM_UP):
            smaller += abs(first[other] - first[other - 1]) < change
            lower += first[other] < first[one]
        if smaller < 0.8 * WARM_UP:
            usual = max(usual, change**2)
        if one == 1 or 0.25 * WARM_UP < lower < 0.75 * WARM_UP:
            level = first[one]
    if abs(first[0] - first[1]) ** 2 <= 16 * usual:
        level = first[0]
    for index in range(len(_GAINS)):
        shadows[0, index], shadows[1, index] = level, usual / 2
    state["seen"], state["noise"], state["level"] = 1, usual / 2, level
    for one in range(1, WARM_UP):
        _learn_noise(state, shadows, constants, first[one])


@kernel
def _learn_noise(state: Array, shadows: Floats, constants: Floats, reading: float) -> None:
    """Advance the fixed-gain filters (level, mean squared error); the best gives Q and R."""
    state["seen"] += 1
    rate = 1 / min(int(state["seen"]), NOISE_MEMORY)
    usual, size = state["process"] + state["noise"], state["level"] ** 2
    # A wild reading counts as a merely large one. A stream that never moved has no such measure.
    most = 16 * usual if usual > 2e-18 * size + 2e-200 else max(size, 1.0)
    best = 0
    for index in range(len(_GAINS)):
        predicted = _predict(constants, shadows[0, index])[0]
        predicted = predicted if abs(predicted) < LARGEST_READING else reading
        error, limit = reading - predicted, max(most, 16 * shadows[1, index])
        if error * error > limit:
            error = np.sign(error) * np.sqrt(limit)
        shadows[0, index] = predicted + max(_GAINS[index], rate) * error
        shadows[1, index] += rate * (error * error - shadows[1, index])
        if shadows[1, index] < shadows[1, best]:
            best = index
    spread = max(shadows[1, best], constants[4] ** 2 / 4, 1e-18 * size, 1e-200)
    state["process"] = _GAINS[best] ** 2 * spread
    state["noise"] = (1 - _GAINS[best]) * spread


@kernel
def _run(
    rows: Floats,
    scores: Floats,
    learn: bool,
    constants: Floats,
    states: Array,
    sums: Floats,
    shadows: Floats,
    first: Floats,
) -> None:
    """``sums[0, m]`` is the sum of the last ``m + 1`` innovations, and ``sums[1]`` its weight."""
    state, adaptive = states[0], constants[0] > 0
    per_spike, per_cusum, per_glr = 1 / constants[1], 1 / constants[2], 1 / constants[3]
    for index in range(len(rows)):
        reading = rows[index, 0]
        predicted, derivative = _predict(constants, state["level"])
        doubt = derivative**2 * state["variance"] + state["process"]
        lost = not (abs(predicted) < LARGEST_READING and doubt < LARGEST_READING**2.5)
        warming = adaptive and state["seen"] < WARM_UP
        scores[index] = np.nan
        if np.isnan(reading):
            if learn:
                state["level"], state["variance"] = np.nan if lost else predicted, doubt
            continue
        if lost or warming:
            if learn:
                if warming:
                    first[state["seen"]] = reading
                    state["seen"] += 1
                    if state["seen"] == WARM_UP:
                        _warm_up(state, shadows, constants, first)
                else:
                    shadows[0, :] = reading
                state["level"], state["variance"] = reading, state["noise"]
                state["rising"] = state["falling"] = state["summed"] = state["alerts"] = 0
            continue
        spread = doubt + state["noise"]
        error = (reading - predicted) / np.sqrt(spread)
        rising = max(0.0, state["rising"] + error - CUSUM_SLACK)
        falling = max(0.0, state["falling"] - error - CUSUM_SLACK)
        length = min(state["summed"], sums.shape[1] - 1)
        ratio = 0.5 * error * error
        for place in range(length):
            ratio = max(ratio, (sums[0, place] + error) ** 2 * sums[1, place + 1])
        score = max(abs(error) * per_spike, max(rising, falling) * per_cusum)
        scores[index] = score = max(score, np.sqrt(ratio * per_glr))
        if not learn:
            continue
        if score > 1:
            state["alerts"] += 1
            state["level"], state["variance"] = predicted, doubt
            state["rising"] = state["falling"] = state["summed"] = 0
            if state["alerts"] >= PATIENCE:
                state["level"], state["variance"], state["alerts"] = reading, state["noise"], 0
                shadows[0, :] = reading
        else:
            gain = doubt / spread
            state["level"] = predicted + gain * (reading - predicted)
            state["variance"] = (1 - gain) * doubt
            state["rising"], state["falling"], state["alerts"] = rising, falling, 0
            for place in range(length, 0, -1):
                sums[0, place] = sums[0, place - 1] + error
            sums[0, 0], state["summed"] = error, length + 1
        if adaptive:
            _learn_noise(state, shadows, constants, reading)
