"""A joint Gaussian over a group of sensors that moves in time: the model of BBQ and Ken."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from motewatch.core.arrays import Bools, Floats
from motewatch.core.kernel import kernel


@dataclass(eq=False)
class GaussianField:
    """The belief N(mean, covariance), stepped by ``x ← transition @ x + offset + N(0, noise)``.

    After Deshpande et al. (VLDB 2004) and Chu et al. (2006). Readings are [steps, sensors]
    with NaN where there is none. Our departures: one model serves all hours of the day, and the
    fit is pulled towards a random walk and kept from diverging.
    """

    transition: Floats
    offset: Floats
    noise: Floats
    mean: Floats
    covariance: Floats

    @classmethod
    def fit(
        cls, history: Floats, least_deviation: float, centre: float = 0.0, inertia: float = 0.0
    ) -> Self:
        """Fit by ridge regression, and start from the last readings.

        ``least_deviation`` regularises the noise, and movements smaller than ``inertia`` teach
        the transition little. A sensor never heard from starts at ``centre``.
        """
        size = history.shape[1]
        filled, heard = _bridge(history, centre)
        transition, offset = np.eye(size), np.zeros(size)
        noise = least_deviation**2 * np.eye(size)
        if len(history) > 2 * size + 4:
            middle = filled.mean(axis=0)
            before, changes = filled[:-1] - middle, np.diff(filled, axis=0)
            # One wild reading would otherwise set the noise, and couple all the sensors.
            limit = 3 * np.quantile(np.abs(changes), 0.98, axis=0) + least_deviation
            changes = np.clip(changes, -limit, limit)
            gram = before.T @ before
            gram += np.diag(
                0.1 * gram.diagonal() + len(before) * max(least_deviation, inertia) ** 2
            )
            pull = np.linalg.solve(gram, before.T @ changes).T
            # A wandering series always seems to revert a little, so a weak pull is dropped.
            pull[np.var(before @ pull.T, axis=0) < 0.2 * np.var(changes, axis=0)] = 0
            transition += pull
            transition /= max(1.0, np.abs(np.linalg.eigvals(transition)).max())
            offset = middle + changes.mean(axis=0) - transition @ middle
            residuals = changes - changes.mean(axis=0) - before @ pull.T
            noise += residuals.T @ residuals / len(residuals)
        last = filled[-1].copy() if len(history) else np.full(size, centre)
        doubt = np.where(heard, 0.0, 1e6 * noise.diagonal())
        return cls(transition, offset, noise, last, np.diag(doubt))

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self._parts)

    @property
    def _parts(self) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        return self.transition, self.offset, self.noise, self.mean, self.covariance

    def observe(self, readings: Floats) -> tuple[Floats, Floats]:
        """Step through readings, conditioning on each.

        Returns the estimate of every sensor at every step, and each reading's surprise: its
        error in standard deviations, given all before it.
        """
        estimates, surprises = np.empty(readings.shape), np.full(readings.shape, np.nan)
        _observe(*self._parts, np.ascontiguousarray(readings, float), estimates, surprises)
        return estimates, surprises

    def suppress(self, readings: Floats, rounded: Floats, tolerance: float) -> Bools:
        """Ken: at each step, choose the fewest readings that bring every estimate within tolerance.

        The belief is conditioned on the ``rounded`` values of those chosen, as a replica's will be.
        """
        chosen = np.zeros(readings.shape, bool)
        readings, rounded = (np.ascontiguousarray(part, float) for part in (readings, rounded))
        _suppress(*self._parts, readings, rounded, float(tolerance), chosen)
        return chosen

    def plan(self, steps: int, tolerances: Floats, confidence: float, costs: Floats) -> Bools:
        """BBQ: choose whom to poll at each of the next steps. The belief does not change.

        The sensor that buys the most confidence for its cost is added until every sensor is
        within its tolerance with that confidence. An infinite tolerance asks nothing of a sensor.
        """
        polls = np.zeros((steps, len(self.mean)), bool)
        belief = self.mean.copy(), self.covariance.copy()
        _plan(*self._parts[:3], *belief, tolerances, float(confidence), costs, polls)
        return polls

    def confidence(self, tolerance: float) -> Floats:
        """The chance that each sensor is now within ``tolerance`` of its estimate."""
        return np.array(
            [_confidence(tolerance, variance) for variance in self.covariance.diagonal()]
        )


def _bridge(history: Floats, centre: float) -> tuple[Floats, Bools]:
    """Join each sensor's readings across its gaps, and say which sensors have any."""
    known = ~np.isnan(history)
    heard = np.any(known, axis=0)
    filled = np.full(history.shape, centre)
    for sensor in np.flatnonzero(heard):
        steps = np.flatnonzero(known[:, sensor])
        filled[:, sensor] = np.interp(np.arange(len(history)), steps, history[steps, sensor])
    return filled, heard


@kernel
def _confidence(tolerance: float, variance: float) -> float:
    return math.erf(tolerance / math.sqrt(2 * variance)) if variance > 0 else 1.0


@kernel
def _step(
    transition: Floats,
    offset: Floats,
    noise: Floats,
    mean: Floats,
    covariance: Floats,
    work: Floats,
) -> None:
    size = len(mean)
    for row in range(size):
        work[0, row] = offset[row]
        for inner in range(size):
            work[0, row] += transition[row, inner] * mean[inner]
    for row in range(size):
        mean[row] = work[0, row]
    # The covariance is symmetric, so both products can run along rows.
    work[:] = 0.0
    for row in range(size):
        for inner in range(size):
            weight = transition[row, inner]
            for column in range(size):
                work[row, column] += weight * covariance[inner, column]
    for row in range(size):
        for column in range(row + 1):
            total = noise[row, column]
            for inner in range(size):
                total += work[row, inner] * transition[column, inner]
            covariance[row, column] = covariance[column, row] = total


@kernel
def _condition(mean: Floats, covariance: Floats, sensor: int, reading: float) -> None:
    variance, error = covariance[sensor, sensor], reading - mean[sensor]
    for row in range(len(mean)):
        if row != sensor and variance > 0:
            gain = covariance[row, sensor] / variance
            mean[row] += gain * error
            for column in range(len(mean)):
                covariance[row, column] -= gain * covariance[sensor, column]
    for other in range(len(mean)):
        covariance[sensor, other] = covariance[other, sensor] = 0.0
    mean[sensor] = reading


@kernel
def _observe(
    transition: Floats,
    offset: Floats,
    noise: Floats,
    mean: Floats,
    covariance: Floats,
    readings: Floats,
    estimates: Floats,
    surprises: Floats,
) -> None:
    work = np.empty_like(covariance)
    for step in range(len(readings)):
        _step(transition, offset, noise, mean, covariance, work)
        for sensor in range(len(mean)):
            reading = readings[step, sensor]
            if not np.isnan(reading):
                surprises[step, sensor] = (reading - mean[sensor]) / np.sqrt(
                    covariance[sensor, sensor]
                )
                _condition(mean, covariance, sensor, reading)
        for sensor in range(len(mean)):
            estimates[step, sensor] = mean[sensor]


@kernel
def _suppress(
    transition: Floats,
    offset: Floats,
    noise: Floats,
    mean: Floats,
    covariance: Floats,
    readings: Floats,
    rounded: Floats,
    tolerance: float,
    chosen: Bools,
) -> None:
    size = len(mean)
    sizes = np.zeros(1 << size, np.int64)
    for subset in range(1, 1 << size):
        sizes[subset] = sizes[subset >> 1] + (subset & 1)
    work, trial = np.empty_like(covariance), np.empty_like(mean)
    for step in range(len(readings)):
        _step(transition, offset, noise, mean, covariance, work)
        present = 0
        for sensor in range(size):
            present |= (not np.isnan(readings[step, sensor])) << sensor
        for candidate in range((size + 1) << size):
            subset = candidate % (1 << size)
            if sizes[subset] != candidate >> size or subset & ~present:
                continue
            _assign(trial, work, mean, covariance)
            for sensor in range(size):
                chosen[step, sensor] = (subset >> sensor) & 1
                if chosen[step, sensor]:
                    _condition(trial, work, sensor, rounded[step, sensor])
            fits = True
            for sensor in range(size):
                if (present & ~subset) >> sensor & 1:
                    fits &= abs(readings[step, sensor] - trial[sensor]) <= tolerance
            if fits:
                break
        _assign(mean, covariance, trial, work)


@kernel
def _assign(mean: Floats, covariance: Floats, new_mean: Floats, new_covariance: Floats) -> None:
    for row in range(len(mean)):
        mean[row] = new_mean[row]
        for column in range(len(mean)):
            covariance[row, column] = new_covariance[row, column]


@kernel
def _plan(
    transition: Floats,
    offset: Floats,
    noise: Floats,
    mean: Floats,
    covariance: Floats,
    tolerances: Floats,
    target: float,
    costs: Floats,
    polls: Bools,
) -> None:
    size = len(mean)
    work, gains = np.empty_like(covariance), np.empty(size)
    for step in range(len(polls)):
        _step(transition, offset, noise, mean, covariance, work)
        for _ in range(size):
            gains[:] = 0.0
            for asked in range(size):
                now = _confidence(tolerances[asked], covariance[asked, asked])
                if now >= target:
                    continue
                for polled in range(size):
                    if covariance[polled, polled] > 0:
                        explained = covariance[asked, polled] ** 2 / covariance[polled, polled]
                        then = _confidence(tolerances[asked], covariance[asked, asked] - explained)
                        then = target if polled == asked else min(then, target)
                        gains[polled] += (then - now) / costs[polled]
            best = int(gains.argmax())
            if not gains[best] > 0:
                break
            polls[step, best] = True
            _condition(mean, covariance, best, mean[best])
