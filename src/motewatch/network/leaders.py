"""Who leads each cell: heartbeats, rotation by remaining energy, and re-election."""

import numpy as np

from motewatch.network.messages import Kind
from motewatch.network.transport import Transport

HEARTBEAT = Kind("heartbeat", step="u4")
BID = Kind("bid", sensor="u2", spent_joules="f4")
RESULT = Kind("result", sensor="u2")
MISSED_HEARTBEATS = 3


class Leadership:
    """Keeps one live leader in every cell that has a live member.

    The member with the most energy left leads, ties going to the lowest address. Members that
    hold no other office come first, so that no mote carries several leaders' models. Bids,
    results, heartbeats and handovers are all charged. An election's outcome is assumed to reach
    the whole cell.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._topology = transport.topology
        self._links = transport.links
        self._missed = dict.fromkeys(self._topology.cells, 0)
        self._offices = [0] * self._topology.sensor_count
        self.changes: list[tuple[int, int, int]] = []  # (step, cell, new leader)
        for cell in self._topology.cells:
            leader = transport.hosts[cell] = self._best(cell)
            self._offices[leader] += 1
            self.changes.append((0, cell, leader))

    def beat(self, step: int) -> list[int]:
        """Send the heartbeats, and return the cells that replaced a leader gone silent."""
        replaced = []
        for cell in self._topology.cells:
            if self._links.alive[self._transport.hosts[cell]]:
                beat = HEARTBEAT.records(step=step)
                self._transport.spread(cell, self._topology.children[cell], beat, packed=True)
                continue
            self._missed[cell] += 1
            if self._missed[cell] >= MISSED_HEARTBEATS and self._candidates(cell):
                self._missed[cell] = 0
                self._appoint(step, cell, self._best(cell))
                self._collect_bids(cell)
                self._announce(cell)
                replaced.append(cell)
        return replaced

    def rotate(self, step: int, cell: int, model_bytes: int) -> None:
        """Pass the office on, with its model. If the model is lost, the old leader stays."""
        leader = self._transport.hosts[cell]
        if not self._links.alive[leader]:
            return
        self._collect_bids(cell)
        self._offices[leader] -= 1
        successor = self._best(cell)
        self._offices[leader] += 1
        if successor == leader:
            return
        relays = [self._links.gateway] if self._links.radio.star else []
        for receiver in [*relays, successor]:
            arrived = self._links.unicast(leader, receiver, RESULT.dtype.itemsize + model_bytes)
            if arrived is not None and not np.all(arrived):
                return
            leader = receiver
        self._appoint(step, cell, successor)
        self._announce(cell)

    def _candidates(self, cell: int) -> list[int]:
        return [sensor for sensor in self._topology.members[cell] if self._links.alive[sensor]]

    def _best(self, cell: int) -> int:
        return min(
            self._candidates(cell),
            key=lambda sensor: (self._offices[sensor], self._links.joules[sensor], sensor),
        )

    def _appoint(self, step: int, cell: int, leader: int) -> None:
        self._offices[self._transport.hosts[cell]] -= 1
        self._offices[leader] += 1
        self._transport.hosts[cell] = leader
        self.changes.append((step, cell, leader))

    def _collect_bids(self, cell: int) -> None:
        for child in self._topology.children[cell]:
            if self._links.alive[self._transport.hosts[child]]:
                best = self._best(child)
                bid = BID.records(sensor=best, spent_joules=self._links.joules[best])
                self._transport.carry(child, cell, bid, packed=True)

    def _announce(self, cell: int) -> None:
        hearers = (*self._topology.children[cell], self._topology.parents[cell])
        result = RESULT.records(sensor=self._transport.hosts[cell])
        self._transport.spread(cell, hearers, result, packed=True)
