"""The network's own time, which no one sensor's clock can move, and what is due by it."""

import numpy as np

from motewatch.core.arrays import Bools, Floats
from motewatch.readings.series import DAY

# A reading is decided once the network is this many steps past it.
LOOK_AHEAD = 6
# A sensor further ahead than this many steps goes by its own clock.
NEAR = 64


def far(step: float) -> float:
    """Seconds beyond which a time is not late or early, but from another clock."""
    return max(DAY, 1000 * step)


def network_time(latest: Floats, step: float) -> float:
    """From the active sensors' latest times: the third latest of those near their median."""
    ordered = np.sort(latest)
    middle = ordered[(len(ordered) - 1) // 2]
    near = ordered[ordered <= middle + NEAR * step]
    return float(near[-min(3, (len(near) + 1) // 2)])


def keeps_time(latest: Floats, now: float, step: float) -> Bools:
    """Which sensors' clocks agree with the network's."""
    return (latest <= now + NEAR * step) & (latest >= now - far(step))
