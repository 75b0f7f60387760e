"""Bytes to text, and text to rows of cells."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator

from motewatch.core.errors import InputError
from motewatch.readings.header import SEARCHED_ROWS, Row

# Left to choose freely, the library takes a few accents for Baltic or Chinese. Almost any bytes
# are valid in the last of these, so it counts only where the others do not fit.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = "\t;|, "
_BINARY = re.compile("[\x01-\x06\x0e-\x18]")


def decode(content: bytes, encoding: str | None = None) -> tuple[str, str]:
    """Return the text, with every line ending in a line feed, and the name of its encoding."""
    from charset_normalizer import from_bytes

    if encoding:
        try:
            text, encoding = content.decode(encoding), codecs.lookup(encoding).name
        except (LookupError, UnicodeError) as error:
            raise InputError(f"--encoding {encoding}: {error}") from error
    elif matches := from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=1e9, preemptive_behaviour=False
    ):
        match = min(matches, key=lambda match: match.encoding == _ENCODINGS[-1])
        text, encoding = str(match), codecs.lookup(match.encoding).name
    else:
        raise InputError(
            "it is not text in UTF-8, UTF-16 or Windows-1252; name its encoding with --encoding"
        )
    if len(_BINARY.findall(text, 0, 4096)) > 2 + min(len(text), 4096) // 50:
        raise InputError("it is not text, nor Parquet, a workbook, or a gz, bz2, xz or zip file")
    # Loggers pad unfinished blocks with NUL, and old ones end the file with Ctrl-Z.
    text = text.removeprefix("\ufeff").removesuffix("\x1a").replace("\0", "")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text, encoding


def _shape(line: str) -> str:
    """Reduce a line to what could separate its cells; spaces count only if nothing else does."""
    shape = re.sub(f"[^{_SEPARATORS[:-1]}]+", "a", line)
    return shape if shape != "a" else " ".join("a" * len(line.split()))


def _is_content(mark: str, typical: str, shapes: Collection[str]) -> bool:
    """Tell whether a header does without a mark that the rows have, as in the cell "a;b"."""
    return mark == " " or any(
        all(other in shape for shape in shapes if mark in shape)
        and any(
            mark not in shape and shape.count(other) == typical.count(other) for shape in shapes
        )
        for other in set(typical) - {"a", mark}
    )


def find_separator(lines: list[str]) -> str:
    """Return the character between cells, judged on lines of the commonest shape."""
    unquoted = re.sub(r'"[^"]*"', "q", "\n".join(lines[:SEARCHED_ROWS])).replace('"', "")
    # The sniffer wants every line alike, so it is shown neither titles nor padding.
    shapes = [_shape(line) for line in unquoted.split("\n") if line.strip()]
    overall, late = Counter(shapes), Counter(shapes[len(shapes) // 2 :])
    typical = max(late, key=lambda shape: (late[shape], overall[shape], len(shape)), default="")
    sniffer = csv.Sniffer()
    sniffer.preferred = sorted(_SEPARATORS, key=lambda each: _is_content(each, typical, overall))
    try:
        return sniffer.sniff(typical[:4096], _SEPARATORS).delimiter
    except csv.Error:
        return ","  # There is one column.


def _lone_row(line: str, separator: str) -> Row | None:
    if line.count('"') % 2:
        return None
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return None


def _spaced_row(line: str, width: int | None) -> Row | None:
    if '"' in line:
        return _lone_row(line.strip(), " ")
    cells = line.split()
    if width is None or len(cells) >= width:
        return cells
    if len(single := line.split(" ")) == width:
        return single  # One space between cells, and some of them empty.
    return None if "  " in line.strip() else cells  # No telling which aligned cell is blank.


def split_rows(
    lines: list[str], separator: str, width: int | None = None
) -> Iterator[tuple[int, Row | None]]:
    """Yield each row's first line and its stripped cells, or None where it cannot be split.

    A quote that is never closed costs its own line only.
    """
    if separator == " ":
        yield from ((index, _spaced_row(line, width)) for index, line in enumerate(lines))
        return
    start = 0
    while start < len(lines):
        first = start
        rest = (lines[index] + "\n" for index in range(first, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                if first + reader.line_num > start + 1 and width not in (None, len(row)):
                    raise csv.Error
                yield start, [cell.strip() for cell in row]
                start = first + reader.line_num
        except csv.Error:
            lone = _lone_row(lines[start], separator)
            yield start, lone and [cell.strip() for cell in lone]
            start += 1
