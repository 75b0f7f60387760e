"""InfluxDB line protocol."""

import re
from dataclasses import dataclass

from motewatch.core.errors import InputError

_NAME = r"(?:[^\\,= ]|\\.)++"
_VALUE = r'"(?:[^"\\]|\\.)*+"|[^", ]++'
_LINE = re.compile(
    rf"((?:[^\\, ]|\\.)++)((?:,{_NAME}={_NAME})*+) +"
    rf"({_NAME}=(?:{_VALUE})(?:,{_NAME}=(?:{_VALUE}))*+)(?: +(-?\d{{1,19}}))?"
)
_TAG = re.compile(rf"({_NAME})=({_NAME})")
_FIELD = re.compile(rf"({_NAME})=({_VALUE})")
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)[iu]?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Point:
    """One line. ``fields`` holds its numbers, and ``others`` names its text and Boolean fields.

    ``timestamp`` counts from 1970 in a unit that the line does not state.
    """

    measurement: str
    tags: dict[str, str]
    fields: dict[str, float]
    others: tuple[str, ...]
    timestamp: int | None


def _unescape(text: str) -> str:
    return re.sub(r"\\([,= \\])", r"\1", text) if "\\" in text else text


def is_line_protocol(line: str) -> bool:
    """Tell whether a line is a point."""
    return _LINE.fullmatch(line.strip()) is not None


def parse_point(line: str) -> Point:
    """Read one line.

    >>> parse_point("air,node=a temperature=21.5,count=3i 1700000000").fields
    {'temperature': 21.5, 'count': 3.0}
    """
    if (match := _LINE.fullmatch(line.strip())) is None:
        raise InputError(f"{line.strip()[:60]!r} is not line protocol")
    measurement, tags, fields, timestamp = match.groups()
    numbers = {_unescape(key): _NUMBER.fullmatch(value) for key, value in _FIELD.findall(fields)}
    return Point(
        _unescape(measurement),
        {_unescape(key): _unescape(value) for key, value in _TAG.findall(tags)},
        {key: float(number[1]) for key, number in numbers.items() if number},
        tuple(key for key, number in numbers.items() if not number),
        None if timestamp is None else int(timestamp),
    )


def parse_line_protocol(text: str) -> list[Point]:
    """Read every line that is not empty or a comment."""
    lines = (line.strip() for line in text.split("\n"))
    return [parse_point(line) for line in lines if line and not line.startswith("#")]
