"""Recognise an MQTT message or an HTTP body, and read the readings in it.

>>> read_payload(b'{"time": 1700000000, "temperature": 21.5}', 0, topic="farm/north").rows
[(1700000000000000, 'farm/north', 'temperature', 21.5)]
"""

import codecs
import json
import re
from dataclasses import replace
from datetime import timedelta
from typing import Any

import polars as pl

from motewatch.core.errors import InputError
from motewatch.readings import ReadOptions, read_readings
from motewatch.readings.file_names import UNNAMED_SENSOR
from motewatch.readings.line_protocol import is_line_protocol, parse_line_protocol
from motewatch.readings.names import tidy_unit
from motewatch.readings.payloads_records import (
    EPOCH,
    MOST_NESTING,
    MOST_ROWS,
    Payload,
    RecordReader,
    has_lone_value,
    micros,
    read_number,
    tagged_sensor,
)
from motewatch.readings.payloads_vendors import is_chatter, name_lone_value, read_vendor
from motewatch.readings.senml import is_senml, parse_senml

__all__ = ["MOST_BYTES", "Payload", "read_payload"]

MOST_BYTES = 32 << 20
_DEFAULTS = ReadOptions()
# The file reader would unpack these, to far more than a message may hold.
_PACKED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"PK\x03\x04", b"PAR1", b"ARROW1", b"\xd0\xcf\x11\xe0")
_UNREAD = re.compile(r"(?i)left out [\d,]+ |(was|were) left out|stray text")
_STATES = frozenset({"on", "off", "online", "offline", "true", "false", "open", "closed"})
_FIRST_LINE = re.compile(rb"^[ \t]*[^#\s].*", re.MULTILINE)
# Strings are matched so as to be left alone.
_BARE_NAN = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|-?\b(?:nan|inf)\b')


def read_payload(
    body: bytes,
    arrival: int,
    *,
    topic: str | None = None,
    sensor: str | None = None,
    media_type: str = "",
    options: ReadOptions = _DEFAULTS,
) -> Payload:
    """Read JSON, SenML, line protocol, CSV or a bare number.

    A table gives the rows that can be read; any other form gives all its readings or an error.
    A message that is known not to carry readings, such as a device's "online", gives no rows.

    Parameters
    ----------
    arrival
        The time for readings that carry none, in microseconds since 1970.
    topic, sensor
        What names the sensor if the message does not.
    media_type
        ``text/csv`` is taken at its word. Anything else is recognised from the content.
    options
        How to read a table. Its ``timezone``, or else UTC, is that of any time without a zone.
    """
    if topic is not None and (not body or is_chatter(topic)):
        return Payload()
    if len(body) > MOST_BYTES:
        raise InputError(f"the message is over {MOST_BYTES >> 20} MiB; send it in parts")
    if body.startswith(_PACKED):
        raise InputError("the message is an archive or a binary table; send it as plain CSV")
    reader = RecordReader(arrival, options.timezone or "UTC")
    text = body.removeprefix(codecs.BOM_UTF8).strip()
    if not text:
        raise InputError("the message is empty")
    if text[0] in b"{[":
        _read_json(reader, _parse_json(text), topic, sensor)
    elif media_type == "text/csv":
        _read_table(reader, body, sensor or topic, options)
    elif (line := _FIRST_LINE.search(text)) and is_line_protocol(line[0].decode(errors="replace")):
        _read_points(reader, text, sensor or topic)
    elif b"\n" in text or b"\r" in text:
        _read_table(reader, body, sensor or topic, options)
    else:
        _read_word(reader, text.decode(errors="replace").strip('"'), topic, sensor)
    if len(reader.payload.rows) > MOST_ROWS:
        raise InputError(f"a message may hold at most {MOST_ROWS:,} readings")
    return reader.payload


def _parse_json(text: bytes) -> Any:
    try:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            # Old Tasmota firmware writes nan, and loggers write one object to a line.
            text = _BARE_NAN.sub(lambda match: match[1] or b"null", text)
            if error.msg == "Extra data" or b"}\n{" in text or b"}\r\n{" in text:
                text = b"[%s]" % b",\n".join(line for line in text.splitlines() if line.strip())
            return json.loads(text)
    except RecursionError:
        raise InputError(f"the JSON is nested more than {MOST_NESTING} deep") from None
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None


def _read_json(reader: RecordReader, document: Any, topic: str | None, sensor: str | None) -> None:
    if isinstance(document, dict):
        if read_vendor(reader, document, topic):
            return
        sensor, name = sensor or topic, "value"
        if topic and has_lone_value(document):
            sensor, name = name_lone_value(topic)
            if name in document.values():  # The topic ends in the sensor's own id.
                name = "value"
        reader.record(document, None, sensor, name)
    elif not document:
        return
    elif is_senml(document):
        _read_senml(reader, document, sensor or topic)
        return
    else:
        reader.records(document, None, sensor or topic, "value")
    if not reader.payload.rows:
        raise InputError("the JSON holds no measurements")


def _read_senml(reader: RecordReader, pack: list[Any], fallback: str | None) -> None:
    arrival = EPOCH + timedelta(microseconds=reader.arrival)
    measurements = parse_senml(pack, arrival)
    # With no base name, as in [{"n": "temperature", "v": 21}], the name is a variable's.
    unnamed = fallback and not any(
        record.get("bn") or re.search("[:/]", str(record.get("n"))) for record in pack
    )
    places: dict[str, dict[str, float]] = {}
    for each in measurements:
        sensor, variable = each.sensor or fallback or "", each.variable
        if unnamed and fallback and each.sensor:
            sensor, variable = fallback, each.sensor
        if each.variable in ("lat", "lon"):
            places.setdefault(sensor, {})[each.variable] = each.value
        else:
            reader.add(micros(each.time), sensor, variable, read_number(each.value))
            if each.unit:
                reader.payload.units[variable] = tidy_unit(each.unit) or each.unit
    for sensor, place in places.items():
        reader.payload.locate(sensor, place.get("lat"), place.get("lon"))
    reader.payload.timed = any(
        isinstance(time := record.get(key), int | float) and time >= 2**28
        for record in pack
        for key in ("bt", "t")
    )


def _read_points(reader: RecordReader, text: bytes, fallback: str | None) -> None:
    try:
        points = parse_line_protocol(text.decode())
    except UnicodeDecodeError as error:
        raise InputError(f"line protocol must be UTF-8, but byte {error.start} is not") from None
    for point in points:
        time = reader.time(point.timestamp)
        sensor = tagged_sensor(point.tags) or fallback or point.measurement
        for name, value in point.fields.items():
            variable = point.measurement if name == "value" else name
            reader.add(time, sensor, variable, read_number(value))


def _read_word(reader: RecordReader, word: str, topic: str | None, sensor: str | None) -> None:
    if topic and word.lower() in _STATES:
        return
    try:
        value = read_number(word)
    except ValueError:
        raise InputError(f"{word[:60]!r} is not a number, JSON, line protocol or CSV") from None
    sensor, variable = name_lone_value(topic) if topic else (sensor, "value")
    reader.add(None, sensor, variable, value)


def _read_table(
    reader: RecordReader, body: bytes, sensor: str | None, options: ReadOptions
) -> None:
    if sensor and not options.layout:
        options = replace(options, layout="long")
    readings = read_readings(body, options=replace(options, keep_empty=True))
    reader.payload.unread = " ".join(filter(_UNREAD.search, readings.notes)) or None
    frame, value = readings.frame, pl.col("value")
    if frame.height > MOST_ROWS:
        raise InputError(f"a message may hold at most {MOST_ROWS:,} readings")
    unnamed = frame.filter(pl.col("sensor").cast(pl.String) == UNNAMED_SENSOR)
    # Filed under one name, different sensors' equal readings would be dropped as duplicates.
    if 2 * unnamed.n_unique(["time", "variable"]) <= unnamed.n_unique() > 0:
        raise InputError("the table mixes sensors, but no column names them; add --sensor-column")
    names = pl.col("sensor").cast(pl.String).replace(UNNAMED_SENSOR, sensor or UNNAMED_SENSOR)
    frame = frame.select(
        pl.col("time").dt.epoch("us"),
        names.alias("sensor"),
        pl.col("variable").cast(pl.String),
        pl.when(value.is_finite()).then(value),
    ).sort("time", maintain_order=True)
    reader.payload.rows = list(zip(*(column.to_list() for column in frame), strict=True))
    reader.payload.notes, reader.payload.units = readings.notes, readings.units
    if readings.positions is not None and "lat" in readings.positions.columns:
        for name, lat, lon in readings.positions.select("sensor", "lat", "lon").iter_rows():
            reader.payload.locate(name, lat, lon)
