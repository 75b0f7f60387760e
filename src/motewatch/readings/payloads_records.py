"""Readings from JSON objects whose keys say what is the time, the sensor and the value."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from motewatch.core.errors import InputError
from motewatch.readings import names
from motewatch.readings.times import parse_time

# Microseconds since 1970 in UTC, sensor, variable, and a finite value or None.
Row = tuple[int, str, str, float | None]

MOST_NESTING = 16
MOST_ROWS = 2_000_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MISSING_WORDS = frozenset({"", "nan", "none", "null", "na", "n/a", "unavailable", "unknown"})
_MICROSECOND = timedelta(microseconds=1)
_CALENDAR = range(-62_135_510_400_000_000, 253_402_214_400_000_000)  # The years 1 to 9999.
_LONGEST_VECTOR = 16

# One message cannot show what a key holds, as a file's column does. So a key that may as well be
# a measurement or a shared label, such as "t", "meter" or "room", counts only if its value fits.
_LOOSE_TIME = ("t", "dt", "when", "utc")
_TIME = tuple(key for key in names.TIME if key not in _LOOSE_TIME)
_DEVICES = ("sensor", "node", "mote", "device", "station", "logger", "entity", "dev", "mac")
_SENSOR = (*(key for key in names.SENSOR if key.startswith(_DEVICES)), "id", "host")
_WRAPPERS = {"values", "data", "fields", "readings", "measurements", "metrics", "payload"}
_NOT_MEASURED = {
    *_TIME, *_SENSOR, *names.LATITUDE, *names.LONGITUDE, *names.UNIT, *names.COUNTER,
    "tags", "version", "firmware", "serial", "linkquality",
}  # fmt: skip
_YEAR_2001 = 1e9


@dataclass(slots=True)
class Payload:
    """What one message holds.

    ``places`` lists sensor, latitude and longitude. ``timed`` is false if a reading had no time of
    its own, and so was given the time at which it arrived. ``unread`` names the rows or cells of a
    table that could not be read.
    """

    rows: list[Row] = field(default_factory=list)
    places: list[tuple[str, float, float]] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    timed: bool = True
    unread: str | None = None

    def locate(self, sensor: str, lat: object, lon: object) -> None:
        """Note a position, unless it is impossible or the 0, 0 of a receiver without a fix."""
        numbers = isinstance(lat, int | float) and isinstance(lon, int | float)
        if numbers and 0 < abs(lat) <= 90 and abs(lon) <= 180:  # type: ignore[arg-type]
            self.places.append((sensor, float(lat), float(lon)))  # type: ignore[arg-type]


def micros(time: datetime) -> int:
    """A zoned time as microseconds since 1970."""
    return (time - EPOCH) // _MICROSECOND


@lru_cache(4096)
def _text_micros(text: str, timezone: str) -> int:
    if text.isascii() and text.isdigit() and len(text) in (10, 13, 16, 19):
        return read_time(int(text), timezone)
    time = parse_time(text)
    return micros(time if time.tzinfo else time.replace(tzinfo=ZoneInfo(timezone)))


def read_time(given: object, timezone: str) -> int:
    """Microseconds since 1970, from text or a count of seconds, milli-, micro- or nanoseconds."""
    found = None
    if isinstance(given, str):
        found = _text_micros(given, timezone) if len(given) < 100 else None
    elif isinstance(given, int | float) and not isinstance(given, bool) and abs(given) < 1e20:
        size = abs(given)
        scale = 1_000_000 if size < 1e11 else 1000 if size < 1e14 else 1
        found = round(given * scale) if size < 1e17 else int(given) // 1000
    if found is None or found not in _CALENDAR:
        raise InputError(f"{str(given)[:60]!r} is not a time")
    return found


def read_number(given: str | int | float) -> float | None:
    """A finite number, or None for a missing one. Raises ValueError for other text."""
    if isinstance(given, str):
        if given.strip().lower() in MISSING_WORDS:
            return None
        if "_" in given:
            raise ValueError(given)
    try:
        number = float(given)
    except OverflowError:
        return None
    return number if math.isfinite(number) else None


def _first(keys: dict[str, str], wanted: Iterable[str]) -> str | None:
    return next((keys[name] for name in wanted if name in keys), None)


@dataclass(frozen=True, slots=True)
class _Roles:
    time: str | None
    loose_time: str | None
    date: str | None
    sensor: str | None
    loose_sensor: str | None
    variable: str | None
    value: str | None
    place: tuple[str, str] | None
    measured: tuple[str, ...]


def _roles(given: tuple[str, ...]) -> _Roles:
    # Only small objects are remembered, so that the cache stays small too.
    return _known_roles(given) if len("".join(given)) < 2000 else _find_roles(given)


def _find_roles(given: tuple[str, ...]) -> _Roles:
    keys = {names.key_of(key): key for key in given}
    time, sensor = _first(keys, _TIME), _first(keys, _SENSOR)
    loose_time = None if time else _first(keys, _LOOSE_TIME)
    loose_sensor = None if sensor else _first(keys, names.SENSOR)
    value = _first(keys, ("value", "val", "reading"))
    variable = _first(keys, names.VARIABLE) if value else None
    lat, lon = _first(keys, names.LATITUDE), _first(keys, names.LONGITUDE)
    measured = tuple(
        key
        for key in given
        if names.key_of(key) not in _NOT_MEASURED
        and not names.is_identifier(key[:100])
        and key != variable
    )
    date = keys.get("date") if "time" in keys else None
    place = (lat, lon) if lat and lon else None
    return _Roles(time, loose_time, date, sensor, loose_sensor, variable, value, place, measured)


_known_roles = lru_cache(256)(_find_roles)


def _looks_like_time(given: object) -> bool:
    if isinstance(given, str):
        return given[4:5] == "-" and given[:4].isdigit()
    return isinstance(given, int | float) and given > _YEAR_2001


def has_lone_value(record: dict[str, Any]) -> bool:
    """Tell whether an object has a ``value`` and does not say of what."""
    roles = _roles(tuple(record))
    return roles.value is not None and roles.variable is None


def tagged_sensor(tags: dict[str, Any]) -> str | None:
    """The sensor that a set of tags names: its id tag, or else all their values."""
    key = _roles(tuple(tags)).sensor
    return str(tags[key]) if key else "/".join(str(tags[key]) for key in sorted(tags)) or None


class RecordReader:
    """Gathers the readings of one message, which came at ``arrival``, into `payload`."""

    def __init__(self, arrival: int, timezone: str) -> None:
        self.payload = Payload()
        self.arrival, self.timezone = arrival, timezone
        self._untimed: Counter[tuple[str, str]] = Counter()

    def add(self, time: int | None, sensor: str | None, variable: str, value: float | None) -> None:
        """Add one reading."""
        if not sensor:
            raise InputError(
                "nothing says which sensor this is; add a 'sensor' field, or ?sensor= to the URL"
            )
        if time is None:
            # A microsecond apart, equal values in one message are not taken for duplicates.
            time, self.payload.timed = self.arrival + self._untimed[sensor, variable], False
            self._untimed[sensor, variable] += 1
        self.payload.rows.append((time, sensor, variable, value))

    def time(self, given: object) -> int | None:
        """Read a time that may be absent."""
        return None if given is None else read_time(given, self.timezone)

    def records(
        self, records: list[Any], time: int | None, sensor: str | None, name: str, depth: int = 0
    ) -> None:
        """Read a list of objects. Each may override the time, the sensor and the value's name."""
        for number, record in enumerate(records, 1):
            try:
                if type(record) is not dict:
                    raise InputError("not a JSON object")
                self.record(record, time, sensor, name, depth=depth)
            except InputError as error:
                raise InputError(f"record {number}: {error}") from None

    def record(
        self,
        record: dict[str, Any],
        time: int | None,
        sensor: str | None,
        name: str = "value",
        prefix: str = "",
        depth: int = 0,
        *,
        named: bool = False,
    ) -> None:
        """Read one object. If ``named``, the sensor is settled whatever the object says."""
        if depth > MOST_NESTING:
            raise InputError(f"the JSON is nested more than {MOST_NESTING} deep")
        roles = _roles(tuple(record))
        if roles.time and (given := record[roles.time]) is not None:
            if type(given) is list:
                return self.records(_transposed(record, len(given)), time, sensor, name, depth + 1)
            if roles.date and type(given) is str and given[2:3] == ":":
                given = f"{record[roles.date]} {given}"
            time = read_time(given, self.timezone)
        measured, variable_key = roles.measured, roles.variable
        if roles.loose_time and _looks_like_time(record[roles.loose_time]):
            time = read_time(record[roles.loose_time], self.timezone)
            measured = tuple(key for key in measured if key != roles.loose_time)
        if named:
            pass
        elif roles.sensor and (given := record[roles.sensor]) is not None:
            sensor = tagged_sensor(given) if type(given) is dict else _label(given)
        elif type(record.get("tags")) is dict:
            sensor = tagged_sensor(record["tags"]) or sensor
        elif not sensor and (key := roles.loose_sensor) and type(record[key]) in (str, int):
            sensor, variable_key = (
                _label(record[key]),
                None if key == variable_key else variable_key,
            )
            measured = tuple(other for other in measured if other != key)
        if variable_key and (given := record[variable_key]) is not None:
            name = _label(given)
        if roles.place and sensor:
            self.payload.locate(sensor, record[roles.place[0]], record[roles.place[1]])
        for key in measured:
            value, variable = record[key], name if key == roles.value else prefix + key
            if type(value) is float and time is not None and sensor:  # By far the commonest.
                self.payload.rows.append((time, sensor, variable, None if value - value else value))
            elif type(value) is dict:
                inner = (name, prefix) if key in _WRAPPERS else (variable, f"{variable}.")
                # An id inside, say, {"bme280": {"id": 118}} is a part's, not the sensor's.
                settled = named or (sensor is not None and key not in _WRAPPERS)
                self.record(value, time, sensor, *inner, depth + 1, named=settled)
            elif type(value) is list and value and type(value[0]) is dict:
                self.records(value, time, sensor, name if key in _WRAPPERS else variable, depth + 1)
            elif type(value) is list:
                self._vector(value, time, sensor, variable)
            else:
                self._scalar(value, time, sensor, variable, strict=key == roles.value)
        return None

    def _vector(self, items: list[Any], time: int | None, sensor: str | None, name: str) -> None:
        if len(items) > _LONGEST_VECTOR or any(type(item) in (list, dict) for item in items):
            raise InputError(f"{name[:60]!r} is a list of values without a time for each")
        for index, item in enumerate(items):
            self._scalar(item, time, sensor, f"{name}.{index}", strict=False)

    def _scalar(
        self, given: Any, time: int | None, sensor: str | None, variable: str, *, strict: bool
    ) -> None:
        if type(given) is bool:
            return
        try:
            value = None if given is None else read_number(given)
        except ValueError:
            if strict:
                raise InputError(f"the value {given[:60]!r} is not a number") from None
            return
        self.add(time, sensor, variable, value)


def _label(given: object) -> str:
    if not isinstance(given, str | int | float):
        raise InputError(f"{str(given)[:60]!r} cannot be the name of a sensor or a variable")
    return str(given).strip()


def _transposed(columns: dict[str, Any], length: int) -> list[Any]:
    if any(type(column) is list and len(column) != length for column in columns.values()):
        raise InputError("the lists of times and of values differ in length")
    if length * len(columns) > 4 * MOST_ROWS:
        raise InputError(f"a message may hold at most {MOST_ROWS:,} readings")
    return [
        {key: column[row] if type(column) is list else column for key, column in columns.items()}
        for row in range(length)
    ]
