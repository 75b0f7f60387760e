"""Carries encoded messages between addresses, hop by hop, over whoever holds each office."""

from collections import deque
from collections.abc import Sequence
from itertools import pairwise

from motewatch.core.arrays import Array, Bools
from motewatch.network.links import Links
from motewatch.network.messages import HEADER, Codec, Kind
from motewatch.network.topology import Topology


class Transport:
    """Routes messages and queues those that arrive.

    ``hosts`` holds the physical node behind each address. Records travel as one message each,
    as if sent the moment they arose, unless ``packed`` joins them into a single message.
    """

    def __init__(self, topology: Topology, links: Links) -> None:
        self.topology = topology
        self.links = links
        self.codec = Codec()
        self.hosts = [group[0] for group in topology.members[:-1]] + [links.gateway]
        self.arrivals: deque[tuple[int, bytes]] = deque()
        self._paths: dict[tuple[int, int], list[tuple[int, int]]] = {}

    def hops(self, source: int, target: int) -> list[tuple[int, int]]:
        """The (from, to) addresses of each hop between two addresses."""
        if self.links.radio.star:
            if self.hosts[source] == self.hosts[target]:
                return []
            return [(source, self.topology.sink), (self.topology.sink, target)]
        if (source, target) not in self._paths:
            self._paths[source, target] = list(pairwise(self.topology.path(source, target)))
        return self._paths[source, target]

    def send(self, source: int, target: int, kind: Kind, records: Array, packed: bool) -> bool:
        """Send to one address with acknowledgements and retries. True if all of it arrived."""
        arrived = self.carry(source, target, records, packed)
        self._queue(source, target, kind, arrived)
        return len(arrived) == len(records)

    def carry(self, source: int, target: int, records: Array, packed: bool) -> Array:
        """Charge for a journey, and return the records that complete it."""
        for sender, receiver in self.hops(source, target):
            if not len(records):
                break
            size, count = _shape(records, packed)
            arrived = self.links.unicast(self.hosts[sender], self.hosts[receiver], size, count)
            records = _surviving(records, arrived, packed)
        return records

    def spread(
        self, source: int, targets: Sequence[int], records: Array, packed: bool
    ) -> dict[int, Array]:
        """Charge for one unacknowledged broadcast, and return what each live target hears."""
        sender = self.hosts[source]
        heard = {target: records for target in targets if self.hosts[target] == sender}
        others = [target for target in targets if target not in heard]
        if others and self.links.radio.star:
            records = self.carry(source, self.topology.sink, records, packed)
            sender = self.links.gateway
        if others and len(records):
            hosts = [self.hosts[target] for target in others]
            masks = self.links.broadcast(sender, hosts, *_shape(records, packed))
            for target, host in zip(others, hosts, strict=True):
                if host in masks:
                    heard[target] = _surviving(records, masks[host], packed)
        return heard

    def broadcast(
        self, source: int, targets: Sequence[int], kind: Kind, records: Array, packed: bool
    ) -> None:
        for target, heard in self.spread(source, targets, records, packed).items():
            self._queue(source, target, kind, heard)

    def overhear(self, source: int, targets: Sequence[int], kind: Kind, records: Array) -> None:
        """Let ``targets`` listen in on records that ``source`` has just sent to someone else."""
        if self.links.radio.star:  # End devices cannot hear each other: the gateway repeats.
            hosts = [self.hosts[target] for target in targets]
            masks = self.links.broadcast(self.links.gateway, hosts, *_shape(records, False))
        else:
            hosts = list({self.hosts[target] for target in targets} - {self.hosts[source]})
            masks = self.links.overhear(sorted(hosts), *_shape(records, False))
        masks[self.hosts[source]] = None
        for target in targets:
            if self.hosts[target] in masks:
                heard = _surviving(records, masks[self.hosts[target]], False)
                self._queue(source, target, kind, heard)

    def _queue(self, source: int, target: int, kind: Kind, records: Array) -> None:
        if len(records):
            self.arrivals.append((target, self.codec.encode(kind, source, records)))


def _shape(records: Array, packed: bool) -> tuple[int, int]:
    """The size in bytes of each message, and how many there are."""
    if packed:
        return HEADER.size + records.nbytes, 1
    return HEADER.size + records.itemsize, len(records)


def _surviving(records: Array, arrived: Bools | None, packed: bool) -> Array:
    if arrived is None:
        return records
    if packed:
        return records if arrived[0] else records[:0]
    return records[arrived]
