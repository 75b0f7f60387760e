"""The time up to which a fleet's readings should have arrived.

The wall clock will not do. History and backlogs carry old times, loggers upload an hour at once,
and a fleet's clocks may be slow: by the wall clock each would look silent. This clock runs behind
the wall by as long as readings have lately taken to arrive.
"""

import numpy as np

from motewatch.core.arrays import Array

_HOUR_MICROS = 3_600_000_000


class FleetClock:
    """Follows deliveries. All times are in microseconds.

    ``reached`` is the fleet's time when the gateway last stopped. It goes on from there at ``now``,
    until most of the ``series`` known then have been heard again.
    """

    def __init__(self, reached: int | None, now: int, series: int = 0) -> None:
        self._delay = None if reached is None else now - reached
        self._delays = np.full(series, self._delay or 0, np.int64)
        self._heard = np.full(series, 0 if reached is None else now, np.int64)

    def observe(self, records: Array, arrival: int) -> None:
        """Take note of readings that arrived together."""
        if (more := int(records["series"].max()) + 1 - len(self._heard)) > 0:
            self._heard = np.pad(self._heard, (0, more))
            self._delays = np.pad(self._delays, (0, more))
        series, which = np.unique(records["series"], return_inverse=True)
        delays = np.full(len(series), np.iinfo(np.int64).min)
        np.maximum.at(delays, which, arrival - records["time"])
        # A delay that has just grown is the head of a backlog, before most sensors show it.
        growth = np.where(self._heard[series] > 0, delays - self._delays[series], 0)
        self._delays[series], self._heard[series] = delays, arrival
        # The median leaves out sensors whose own clocks are off.
        recent = self._delays[self._heard > arrival - _HOUR_MICROS]
        usual = int(np.partition(recent, len(recent) // 2)[len(recent) // 2])
        self._delay = usual + max(0, int(np.median(growth)))

    def hold(self, micros: int) -> None:
        """Stand still for a time in which the gateway could not have heard anything."""
        if self._delay is not None:
            self._delay += micros
            self._delays += micros
            self._heard[self._heard > 0] += micros

    def time(self, now: int) -> int | None:
        """The fleet's time at wall time ``now``, if it is known. It is never in the future."""
        return None if self._delay is None else now - max(self._delay, 0)
