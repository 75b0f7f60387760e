"""The network's own time, which no one sensor's clock can move, and what is due by it."""

import numpy as np

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.readings.series import DAY

# A reading is decided once the network is this many steps past it.
LOOK_AHEAD = 6
# A sensor further ahead than this many steps goes by its own clock.
NEAR = 64


class Pace:
    """``now`` is the network's time, and ``alive`` when each sensor was last heard by that time.

    ``arrivals`` counts the readings taken, and ``heard`` what that was at each sensor's latest.
    Times are in seconds.
    """

    def __init__(self) -> None:
        self.now, self.step, self.arrivals = -np.inf, 1.0, 0
        self.alive: Floats = np.zeros(0)
        self.heard: Ints = np.zeros(0, np.int64)

    @property
    def far(self) -> float:
        """Seconds beyond which a time is not late or early, but from another clock."""
        return max(DAY, 1000 * self.step)

    def advance(self, latest: Floats, sent: Ints, waiting: Bools) -> None:
        """Note that each sensor ``sent`` so many readings, and has now got to ``latest``."""
        if joined := len(sent) - len(self.alive):
            self.alive, self.heard = (
                np.pad(self.alive, (0, joined)),
                np.pad(self.heard, (0, joined)),
            )
        active = sent > 0
        self.arrivals += int(sent.sum())
        self.heard[active] = self.arrivals
        # The third latest of those near the median, so that two fast clocks hurry no one.
        ordered = np.sort(latest[active | waiting])
        near = ordered[ordered <= ordered[(len(ordered) - 1) // 2] + NEAR * self.step]
        self.now = float(near[-min(3, (len(near) + 1) // 2)])
        self.alive[active] = np.where(np.abs(latest - self.now) <= self.far, latest, self.now)[
            active
        ]

    def horizons(self, latest: Floats, wall: float) -> Floats:
        """Up to when each sensor's readings are due, if it is at least ``wall`` o'clock."""
        near = NEAR * self.step
        keeps_time = (latest <= self.now + near) & (latest >= self.now - self.far)
        clock = np.where(keeps_time, max(self.now, wall), latest)
        idle = (self.arrivals - self.heard > NEAR * len(latest)) | (wall - self.alive > near)
        return np.where(idle, np.inf, clock - (LOOK_AHEAD - 0.01) * self.step)
