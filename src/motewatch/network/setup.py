"""The constants that every node is programmed with before it is deployed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from motewatch.core.arrays import Bools, Floats
from motewatch.core.errors import InputError
from motewatch.network.radio import RADIOS, Radio
from motewatch.network.topology import Topology
from motewatch.streams.shapes import MAD_TO_DEVIATION

MOST_SAMPLED = 500_000

Judge = Callable[[Floats], tuple[Bools, Floats]]


@dataclass(frozen=True, eq=False)
class Setup:
    """What all nodes know in advance. Arrays hold one entry per dimension of a reading.

    Attributes
    ----------
    steps, step_seconds
        The length of the run, for sizing windows and training periods, and of one step.
    low, span
        The usual range of the readings, which `scaled` maps to [0, 1].
    noise, resolution
        The usual scatter of a reading about its signal, and the smallest change; both above 0.
    tolerance, confidence
        How far the sink's copy of a reading may be off, and how surely for probabilistic answers.
    largest
        The greatest magnitude of a reading.
    judge
        The sink's offline detector, from [sensors, steps, dimensions] to flags and scores.
    """

    topology: Topology
    steps: int
    low: Floats
    span: Floats
    noise: Floats
    resolution: Floats
    tolerance: float
    largest: float
    confidence: float = 0.95
    step_seconds: float = 60.0
    radio: Radio = RADIOS["802.15.4"]
    judge: Judge | None = None

    @classmethod
    def describe(
        cls,
        values: Floats,
        topology: Topology | None = None,
        *,
        bounds: tuple[float, float] | None = None,
        tolerance: float | None = None,
    ) -> "Setup":
        """Derive the constants from readings shaped [sensors, steps] or [sensors, steps, dims].

        The tolerance defaults to a round figure near 2% of the usual range, or twice the noise
        if that is more. Change other fields with `dataclasses.replace`.
        """
        readings = np.atleast_3d(values)
        if tolerance is not None and not 0 <= tolerance < np.inf:
            raise InputError(f"the tolerance must be a finite number from 0 up, not {tolerance}")
        low, span, noise, resolution = np.transpose(
            [_describe(readings[:, :, dimension]) for dimension in range(readings.shape[2])]
        )
        if bounds:
            low, span = np.full_like(low, bounds[0]), np.full_like(low, bounds[1] - bounds[0])
        if tolerance is None:
            tolerance = float(f"{max(0.02 * span[0], 2 * noise[0]):.0e}")
        largest = float(np.max(np.abs(readings), where=np.isfinite(readings), initial=0))
        topology = topology or Topology.grid(len(readings))
        return cls(topology, readings.shape[1], low, span, noise, resolution, tolerance, largest)

    @property
    def dimensions(self) -> int:
        return len(self.low)

    @cached_property
    def rounding(self) -> float:
        """The most that a reading changes by being sent as a `number`."""
        single = max(self.largest, 1e-20) * float(np.finfo(np.float32).eps)
        fine = self.largest < 1e20 and single <= min(self.tolerance, self.resolution.min()) / 64
        return single if fine else 0.0

    @property
    def number(self) -> str:
        """The type that carries a reading: ``"f4"``, or ``"f8"`` where that would be too coarse."""
        return "f4" if self.rounding else "f8"

    def scaled(self, values: Floats) -> Floats:
        """Map the usual range of readings shaped [..., dimensions] to [0, 1]."""
        return (values - self.low) / self.span


def _describe(values: Floats) -> tuple[float, float, float, float]:
    known = values[np.isfinite(values)]
    if not known.size:
        raise InputError("there are no readings to simulate")
    low, high = np.quantile(known[:: 1 + known.size // MOST_SAMPLED], [0.001, 0.999])
    span = high - low or np.ptp(known) or 1.0
    changes = np.abs(np.diff(values, axis=1))
    changes = changes[np.isfinite(changes)]
    changes = changes[:: 1 + changes.size // MOST_SAMPLED]
    moved = changes[changes > 1e-9 * span]
    resolution = max(np.quantile(moved, 0.01), 1e-4 * span) if moved.size else 1e-3 * span
    noise = MAD_TO_DEVIATION * np.median(changes) / np.sqrt(2) if changes.size else 0.0
    return float(low), float(span), float(max(noise, resolution / 2)), float(resolution)
