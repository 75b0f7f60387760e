"""Find the files that were asked for, and unpack those that are compressed."""

import bz2
import glob
import gzip
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import IO, Any

from motewatch.core.errors import InputError

MAX_UNPACKED_BYTES = 8 * 2**30
# Even a logger that repeats itself packs far less tightly than this.
MAX_PACKING_RATIO = 500
_ALWAYS_UNPACKED_BYTES = 64 * 2**20
_MAX_NESTING = 2
_BLOCK_BYTES = 2**24
_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
_ZIP = b"PK\x03\x04"
_PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")
_DATA_SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".dat", ".log", ".lp", ".json", ".jsonl", ".ndjson", ".senml"),
    *(".parquet", ".pq", ".arrow", ".feather", ".xlsx", ".xlsm", ".xls", ".ods"),
    *_PACKED_SUFFIXES,
)
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)


@dataclass(frozen=True, slots=True)
class Source:
    """One file's bytes, in memory if ``content`` is set and otherwise at ``path``.

    ``name`` is the path that stands for it in messages, and may hold a sensor's id. A ``found``
    source lay in a folder or archive, so it may well be something other than readings.
    """

    name: Path | None
    path: Path | None = None
    content: bytes | None = None
    found: bool = False

    @property
    def label(self) -> str:
        """What messages call it."""
        return "the data" if self.name is None else str(self.name)

    @property
    def handle(self) -> Path | bytes:
        """What to give a library that takes either."""
        return self.path if self.content is None and self.path else self.content or b""

    @property
    def size(self) -> int:
        """The number of bytes."""
        handle = self.handle
        return len(handle) if isinstance(handle, bytes) else handle.stat().st_size

    def open(self) -> IO[bytes]:
        """Open it for reading."""
        handle = self.handle
        return BytesIO(handle) if isinstance(handle, bytes) else handle.open("rb")

    def read(self, count: int = -1, start: int = 0) -> bytes:
        """Return ``count`` bytes from ``start``, or all of them."""
        with self.open() as file:
            file.seek(start)
            return file.read(count)


def _is_data(path: Path) -> bool:
    hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)
    return path.suffix.lower() in _DATA_SUFFIXES and not hidden


def _in_folder(folder: Path) -> list[Path]:
    files = []
    for parent, folders, names in os.walk(folder):
        if {"report.html", "incidents.csv"} <= set(names) and Path(parent) != folder:
            folders.clear()  # The output of an earlier scan.
        else:
            files += [Path(parent, name) for name in names]
    return sorted(path for path in files if _is_data(path.relative_to(folder)) and path.is_file())


def find_files(data: Any) -> list[Source]:
    """Expand paths, folders and patterns into files, each once."""
    given = [data] if isinstance(data, str | os.PathLike) else list(data)
    sources: dict[Path, Source] = {}
    for item in given:
        if not isinstance(item, str | os.PathLike):
            raise InputError(f"expected the path of a file, not {type(item).__name__}")
        path = Path(os.path.expanduser(item))  # noqa: PTH111 (Path raises on "~$open.xlsx")
        matches = [path]
        if not os.path.exists(path):  # noqa: PTH110 (Path raises on an overlong name)
            matches = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if not matches:
            raise InputError(f"{str(item)[:300]}: no such file or folder")
        for match in matches:
            files = _in_folder(match) if match.is_dir() else [match]
            if not files and match == path:
                raise InputError(f"{item}: the folder holds no data files")
            for file in files:
                content = None if file.is_file() else file.read_bytes()  # A pipe is read once.
                sources.setdefault(file.resolve(), Source(file, file, content, file != match))
    if not sources:
        raise InputError("no files were given")
    return list(sources.values())


def unpacked_limit(source: Source) -> int:
    """Return the most bytes that a compressed source may unpack to."""
    return min(max(_ALWAYS_UNPACKED_BYTES, source.size * MAX_PACKING_RATIO), MAX_UNPACKED_BYTES)


def _drain(file: IO[bytes], limit: int) -> bytes:
    content = BytesIO()
    while block := file.read(_BLOCK_BYTES):
        content.write(block)
        if content.tell() > limit:
            raise InputError(
                f"it unpacks to more than {limit // 2**20:,} MiB, the limit for a compressed file"
                " of its size; unpack it first"
            )
    return content.getvalue()


def is_packed(source: Source) -> bool:
    """Tell whether a source is compressed or a zip file."""
    return source.read(6).startswith((*_OPENERS, _ZIP))


def is_workbook(source: Source) -> bool:
    """Tell whether a source is an Excel or OpenDocument workbook."""
    start = source.read(4)
    if start == _ZIP:
        with source.open() as file, zipfile.ZipFile(file) as archive:
            return bool({"xl/workbook.xml", "xl/workbook.bin", "mimetype"} & {*archive.namelist()})
    return start == b"\xd0\xcf\x11\xe0"


def _members(source: Source, limit: int) -> Iterator[Source]:
    name = source.name or Path()
    with source.open() as file, zipfile.ZipFile(file) as archive:
        for member in sorted(archive.namelist()):
            if _is_data(Path(member)):
                with archive.open(member) as packed:
                    content = _drain(packed, limit)
                limit -= len(content)
                yield Source(name / member.lstrip("/"), source.path, content, found=True)


def unpack(source: Source, depth: int = 0, limit: int | None = None) -> list[Source]:
    """Return the plain files within a source, which may be the source itself."""
    if not is_packed(source):
        return [source]
    start = source.read(6)
    opener = next((call for magic, call in _OPENERS.items() if start.startswith(magic)), None)
    limit = unpacked_limit(source) if limit is None else limit
    try:
        if opener is None and is_workbook(source):
            return [source]
        if depth >= _MAX_NESTING:
            raise InputError("it is compressed more than twice over; unpack it first")
        if opener is None:
            inner = list(_members(source, limit))
        else:
            name = source.name
            if name and name.suffix.lower() in _PACKED_SUFFIXES:
                name = name.with_suffix("")
            with source.open() as file, opener(file) as packed:
                inner = [Source(name, source.path, _drain(packed, limit), source.found)]
    except _DAMAGE as error:
        raise InputError(f"it cannot be unpacked ({error})") from error
    plain: list[Source] = []
    for each in inner:
        plain += (files := unpack(each, depth + 1, limit))
        limit -= sum(file.size for file in files)
    return plain
