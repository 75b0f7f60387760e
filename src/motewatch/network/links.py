"""Lossy links between physical nodes, and the account of what crossing them costs."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from motewatch.core.arrays import Bools, Floats
from motewatch.network.radio import Radio

DRAWN_AHEAD = 1 << 15


class _Fates:
    """What happens to successive acknowledged frames, drawn ahead and kept as running totals."""

    def __init__(self, loss: float, retries: int, rng: np.random.Generator) -> None:
        self._loss, self._tries, self._rng = loss, retries + 1, rng
        self._next = 0
        self._arrived: Bools = np.zeros(0, bool)

    def take(self, frames: int) -> tuple[int, int, Bools | None]:
        """Count transmissions and acknowledgements, and say which frames arrive (None: all)."""
        if not self._loss:
            return frames, frames, None
        if self._next + frames > len(self._arrived):
            self._draw(max(frames, DRAWN_AHEAD))
        start, stop = self._next, self._next + frames
        self._next = stop
        whole = self._arrivals[stop] - self._arrivals[start] == frames
        return (
            self._sent[stop] - self._sent[start],
            self._acks[stop] - self._acks[start],
            None if whole else self._arrived[start:stop],
        )

    def _draw(self, frames: int) -> None:
        heard, answer_heard = self._rng.random((2, frames, self._tries)) >= self._loss
        confirmed = heard & answer_heard
        tried = np.cumsum(confirmed, axis=1) - confirmed == 0
        acks = (tried & heard).sum(axis=1)
        self._arrived = acks > 0
        self._sent: list[int] = [0, *np.cumsum(tried.sum(axis=1)).tolist()]
        self._acks: list[int] = [0, *np.cumsum(acks).tolist()]
        self._arrivals: list[int] = [0, *np.cumsum(self._arrived).tolist()]
        self._next = 0


class Links:
    """The channel between hosts: the sensors, then the mains-powered gateway.

    Each frame and acknowledgement is lost independently with probability ``loss``.
    ``messages`` counts the data frames that each host transmitted, with fragments and retries;
    ``bytes`` and ``joules`` also include acknowledgements.
    """

    def __init__(self, places: Floats, radio: Radio, loss: float, rng: np.random.Generator) -> None:
        self.radio = radio
        self.gateway = len(places) - 1
        self.alive = [True] * len(places)
        self.messages = [0] * len(places)
        self.bytes = [0] * len(places)
        self.joules = [0.0] * len(places)
        self.retries = [0] * len(places)
        self._places: list[list[float]] = places.tolist()
        self._loss, self._rng = loss, rng
        self._fates = _Fates(loss, radio.retries, rng)
        self._frames = cache(radio.frames)
        self._receive_joules = cache(radio.receive_joules)

    def unicast(self, sender: int, receiver: int, size: int, count: int = 1) -> Bools | None:
        """Send ``count`` messages of ``size`` bytes one hop. Say which arrive (None: all)."""
        if sender == receiver:
            return None
        radio = self.radio
        metres = math.dist(self._places[sender], self._places[receiver])
        whole = None
        for pieces, frame_bytes in self._frames(size):
            frames = pieces * count
            if self.alive[receiver]:
                sent, acks, arrived = self._fates.take(frames)
                self.bytes[receiver] += acks * radio.ack_bytes
                self.joules[receiver] += sent * self._receive_joules(frame_bytes)
                self.joules[receiver] += acks * radio.send_joules(radio.ack_bytes, metres)
            else:
                sent, arrived = frames * (radio.retries + 1), np.zeros(frames, bool)
            self._transmit(sender, sent, frame_bytes, metres)
            self.joules[sender] += sent * self._receive_joules(radio.ack_bytes)
            self.retries[sender] += sent - frames
            if arrived is not None:
                complete = np.all(arrived.reshape(count, pieces), axis=1)
                whole = complete if whole is None else whole & complete
        return whole

    def broadcast(
        self, sender: int, receivers: Sequence[int], size: int, count: int = 1
    ) -> dict[int, Bools | None]:
        """Send once to several hosts, unacknowledged. Say which messages reach each live one."""
        heard: dict[int, Bools | None] = {sender: None} if sender in receivers else {}
        others = [host for host in dict.fromkeys(receivers) if host != sender]
        if not others:
            return heard
        metres = max(math.dist(self._places[sender], self._places[host]) for host in others)
        for pieces, frame_bytes in self._frames(size):
            self._transmit(sender, pieces * count, frame_bytes, metres)
        return heard | self.overhear(others, size, count)

    def overhear(self, hosts: Sequence[int], size: int, count: int) -> dict[int, Bools | None]:
        """Charge live hosts for listening to messages already on the air, as `broadcast` does."""
        frames = self._frames(size)
        joules = count * sum(pieces * self._receive_joules(length) for pieces, length in frames)
        survival = (1 - self._loss) ** sum(pieces for pieces, _ in frames)
        heard: dict[int, Bools | None] = {}
        for host in hosts:
            if self.alive[host]:
                self.joules[host] += joules
                heard[host] = self._rng.random(count) < survival if self._loss else None
        return heard

    def _transmit(self, sender: int, frames: int, frame_bytes: int, metres: float) -> None:
        self.messages[sender] += frames
        self.bytes[sender] += frames * frame_bytes
        self.joules[sender] += frames * self.radio.send_joules(frame_bytes, metres)
