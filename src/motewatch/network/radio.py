"""What a frame weighs on the air and costs in energy, for IEEE 802.15.4 and LoRaWAN."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

FRAGMENT_HEADER_BYTES = 4


class Radio(ABC):
    """A link layer.

    Attributes
    ----------
    payload_bytes, framing_bytes, ack_bytes
        The most that a frame carries, what it adds on the air, and a whole acknowledgement.
    retries
        How often an unacknowledged frame is sent again.
    star
        Whether nodes can only talk to the gateway, which then relays between them.
    idle_watts
        The mean power that a node spends listening to an empty channel.
    """

    name: str
    payload_bytes: int
    framing_bytes: int
    ack_bytes: int
    retries: int
    star: bool
    idle_watts: float

    @abstractmethod
    def send_joules(self, frame_bytes: int, metres: float) -> float:
        """The energy to transmit one frame."""

    @abstractmethod
    def receive_joules(self, frame_bytes: int) -> float:
        """The energy to listen to one frame."""

    def frames(self, message_bytes: int) -> list[tuple[int, int]]:
        """Cut a message into frames: (how many, bytes on the air of each), for each size."""
        if message_bytes <= self.payload_bytes:
            return [(1, message_bytes + self.framing_bytes)]
        full, rest = divmod(message_bytes, self.payload_bytes - FRAGMENT_HEADER_BYTES)
        sizes = [(full, self.payload_bytes + self.framing_bytes)]
        if rest:
            sizes.append((1, rest + FRAGMENT_HEADER_BYTES + self.framing_bytes))
        return sizes


@dataclass(frozen=True)
class Ieee802154(Radio):
    """IEEE 802.15.4 with short addresses, and Heinzelman's first-order energy model.

    A 127-byte frame spends 11 bytes on its header and checksum, and the physical layer adds 6.
    Idle listening is a CC2420 (18.8 mA at 3 V) that is awake 1% of the time.
    """

    name: str = "802.15.4"
    payload_bytes: int = 116
    framing_bytes: int = 17
    ack_bytes: int = 11
    retries: int = 3
    star: bool = False
    idle_watts: float = 0.01 * 0.0188 * 3.0
    electronics_joules_per_bit: float = 50e-9
    free_space_joules_per_bit_m2: float = 10e-12
    multipath_joules_per_bit_m4: float = 0.0013e-12

    def send_joules(self, frame_bytes: int, metres: float) -> float:
        # The two laws cross at 87.7 m, and the steeper one holds beyond.
        amplifier = max(
            self.free_space_joules_per_bit_m2 * metres**2,
            self.multipath_joules_per_bit_m4 * metres**4,
        )
        return 8 * frame_bytes * (self.electronics_joules_per_bit + amplifier)

    def receive_joules(self, frame_bytes: int) -> float:
        return 8 * frame_bytes * self.electronics_joules_per_bit


@dataclass(frozen=True)
class LoRaWan(Radio):
    """LoRaWAN with confirmed frames, by default at EU868's DR3 (SF9, 125 kHz).

    Energy is time on air at a fixed power. We assume 44 mA to send and 11 mA to listen, at
    3.3 V, and a class B receive window open 0.1% of the time.
    """

    name: str = "lorawan"
    payload_bytes: int = 115
    framing_bytes: int = 13
    ack_bytes: int = 12
    retries: int = 3
    star: bool = True
    idle_watts: float = 0.001 * 0.011 * 3.3
    spreading_factor: int = 9
    bandwidth_hertz: float = 125_000.0
    send_watts: float = 0.044 * 3.3
    receive_watts: float = 0.011 * 3.3

    def airtime_seconds(self, frame_bytes: int) -> float:
        """Time on air with 8 preamble symbols, an explicit header, a CRC and coding rate 4/5."""
        symbol_seconds = float(2**self.spreading_factor) / self.bandwidth_hertz
        bits_per_block = 4 * (self.spreading_factor - 2 * (symbol_seconds > 0.016))
        blocks = math.ceil((8 * frame_bytes - 4 * self.spreading_factor + 44) / bits_per_block)
        return (12.25 + 8 + 5 * max(blocks, 0)) * symbol_seconds

    def send_joules(self, frame_bytes: int, metres: float) -> float:
        return self.send_watts * self.airtime_seconds(frame_bytes)

    def receive_joules(self, frame_bytes: int) -> float:
        return self.receive_watts * self.airtime_seconds(frame_bytes)


RADIOS: dict[str, Radio] = {radio.name: radio for radio in (Ieee802154(), LoRaWan())}
