"""What goes wrong during a run: lost frames, dead nodes and compromised nodes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from motewatch.core.errors import InputError


@dataclass(frozen=True)
class Attack:
    """A sensor that adds ``offset`` over steps ``start:stop``.

    A leaf falsifies its own readings. An ``aggregator`` reads honestly, and falsifies the
    mean, minimum and maximum of any cell that it leads, or ``only`` one of them.
    """

    sensor: int
    start: int
    stop: int
    offset: float
    aggregator: bool = False
    only: Literal["mean", "min", "max"] | None = None


@dataclass(frozen=True)
class Scenario:
    """The conditions of a run. A dying node still relays until the end of its round.

    Attributes
    ----------
    loss
        The chance that any one frame or acknowledgement is lost.
    deaths
        The step at which each doomed sensor dies.
    kill_leaders_at
        The step at which one leader in every tier dies.
    heartbeat_steps, epoch_steps
        How often leaders announce that they are alive, and how often they rotate. By default a
        run has about 100 heartbeats (10 to 250 steps apart) and 4 epochs (at most 10,000 steps).
    """

    loss: float = 0.0
    deaths: Mapping[int, int] = field(default_factory=dict)
    kill_leaders_at: int | None = None
    attacks: tuple[Attack, ...] = ()
    heartbeat_steps: int | None = None
    epoch_steps: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.loss < 1:
            raise InputError(
                f"the packet loss must be a share from 0 to below 1, such as 0.2, not {self.loss}"
            )
        if self.seed < 0:
            raise InputError(f"the seed must be 0 or more, not {self.seed}")
        for name in ("heartbeat_steps", "epoch_steps"):
            if (steps := getattr(self, name)) is not None and steps < 1:
                raise InputError(f"{name} must be at least 1, not {steps}")
