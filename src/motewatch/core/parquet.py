"""Join Parquet files without decoding them, which no library offers.

A file is ``PAR1``, its row groups, a footer, the footer's length and ``PAR1`` again. Row groups are
copied as they are; only the footer, which says where they lie, is written anew. It is in Thrift's
compact encoding, and the numbers of its fields are those of Apache's ``parquet.thrift``.
"""

import os
import shutil
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import Any

# By field number: its type and its value. A list's value is its items' type and the items.
Struct = dict[int, tuple[int, Any]]

_MAGIC = b"PAR1"
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST = range(1, 10)
_STRUCT = 12
_ROWS, _ROW_GROUPS = 3, 4
_COLUMNS, _GROUP_OFFSET, _ORDINAL = 1, 5, 7
_CHUNK_OFFSET, _METADATA, _PAGE_INDEXES = 2, 3, (4, 5, 6, 7)
_PAGE_OFFSETS = (9, 10, 11, 14)


def join_parquet(parts: Iterable[Path], path: Path) -> None:
    """Write the rows of one or more files of the same schema to ``path``, and delete the parts."""
    groups: list[Struct] = []
    rows = 0
    with path.open("wb") as out:
        out.write(_MAGIC)
        for part in parts:
            moved = out.tell() - len(_MAGIC)
            with part.open("rb") as file:
                file.seek(-8, os.SEEK_END)
                start = file.seek(-4 - int.from_bytes(file.read(4), "little"), os.SEEK_CUR)
                footer: Struct = _read(BytesIO(file.read()), _STRUCT)
                file.seek(len(_MAGIC))
                shutil.copyfileobj(file, out, 2**20)
            out.seek(moved + start)
            part.unlink()
            rows += footer[_ROWS][1]
            groups += [_moved(group, moved) for group in footer[_ROW_GROUPS][1][1]]
        footer |= {_ROWS: (_I64, rows), _ROW_GROUPS: (_LIST, (_STRUCT, groups))}
        written = _write(_STRUCT, footer)
        out.write(written + len(written).to_bytes(4, "little") + _MAGIC)
        out.truncate()


def _moved(group: Struct, distance: int) -> Struct:
    def move(struct: Struct, *fields: int) -> None:
        for field in fields:
            if field in struct and struct[field][1]:
                struct[field] = _I64, struct[field][1] + distance

    group.pop(_ORDINAL, None)
    move(group, _GROUP_OFFSET)
    for chunk in group[_COLUMNS][1][1]:
        move(chunk, _CHUNK_OFFSET)
        move(chunk[_METADATA][1], *_PAGE_OFFSETS)
        for field in _PAGE_INDEXES:  # They are optional, and hold offsets outside the footer.
            chunk.pop(field, None)
    return group


def _read(source: BytesIO, kind: int) -> Any:
    if kind in (_I16, _I32, _I64):
        zigzag = _read_varint(source)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind == _LIST:
        count, items = divmod(source.read(1)[0], 16)
        count = _read_varint(source) if count == 15 else count
        return items, [_read(source, items) for _ in range(count)]
    if kind != _STRUCT:
        return source.read(_read_varint(source) if kind == _BINARY else 8 if kind == _DOUBLE else 1)
    struct, field = {}, 0
    while head := source.read(1)[0]:
        step, own = divmod(head, 16)
        field = field + step if step else _read(source, _I16)
        struct[field] = own, None if own in (_TRUE, _FALSE) else _read(source, own)
    return struct


def _write(kind: int, value: Any) -> bytes:
    if kind in (_I16, _I32, _I64):
        return _varint((value << 1) ^ (value >> 63))
    if kind == _LIST:
        own, items = value
        head = bytes([min(len(items), 15) * 16 + own]) + _varint(len(items)) * (len(items) >= 15)
        return head + b"".join(_write(own, item) for item in items)
    if kind != _STRUCT:
        return _varint(len(value)) * (kind == _BINARY) + bytes(value)
    parts, last = [], 0
    for field, (own, inner) in value.items():
        step, last = field - last, field
        parts.append(
            bytes([step * 16 + own]) if 0 < step < 16 else bytes([own]) + _write(_I16, field)
        )
        parts.append(b"" if own in (_TRUE, _FALSE) else _write(own, inner))
    return b"".join(parts) + b"\0"


def _read_varint(source: BytesIO) -> int:
    number = shift = 0
    while (byte := source.read(1)[0]) >= 128:
        number, shift = number | (byte - 128) << shift, shift + 7
    return number | byte << shift


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number >> 7)
