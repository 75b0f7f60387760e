"""Messages as they travel: a kind, the sender's address and packed little-endian records."""

import struct
from typing import Any, NamedTuple

import numpy as np

from motewatch.core.arrays import Array

HEADER = struct.Struct("<BH")


class Kind:
    """A type of message: its name, and the NumPy type of each field of its records.

    Examples
    --------
    >>> sample = Kind("sample", step="u4", value=("f4", (2,)))
    >>> sample.records(step=[7], value=[[0.5, 1.0]]).nbytes
    12
    """

    def __init__(self, name: str, /, **fields: Any) -> None:
        self.name = name
        self.dtype = np.dtype(list(fields.items())).newbyteorder("<")

    def records(self, **columns: Any) -> Array:
        """Build records from columns. The first sets their number; the rest are broadcast."""
        first = next(iter(columns.values()))
        records = np.zeros(len(first) if np.ndim(first) else 1, self.dtype)
        for name, column in columns.items():
            records[name] = column
        return records


class Message(NamedTuple):
    """Read-only records of one kind, as decoded on arrival, and the address that sent them."""

    kind: Kind
    source: int
    records: Array


class Codec:
    """Turns records into bytes and back, numbering the kinds as they first appear."""

    def __init__(self) -> None:
        self._codes: dict[tuple[str, np.dtype[Any]], int] = {}
        self._kinds: list[Kind] = []

    def encode(self, kind: Kind, source: int, records: Array) -> bytes:
        if records.dtype != kind.dtype:
            raise TypeError(f"{kind.name} records must be {kind.dtype}, not {records.dtype}")
        code = self._codes.setdefault((kind.name, kind.dtype), len(self._kinds))
        if code == len(self._kinds):
            self._kinds.append(kind)
        return HEADER.pack(code, source) + records.tobytes()

    def decode(self, packet: bytes) -> Message:
        code, source = HEADER.unpack_from(packet)
        kind = self._kinds[code]
        return Message(kind, source, np.frombuffer(packet, kind.dtype, offset=HEADER.size))
