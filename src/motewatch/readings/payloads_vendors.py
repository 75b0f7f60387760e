"""What LoRaWAN servers and home-automation firmware put in their topics and messages."""

import re
from typing import Any

from motewatch.core.errors import InputError
from motewatch.readings.names import quantity
from motewatch.readings.payloads_records import RecordReader, read_number

_CHATTER = re.compile(
    r"""
      \$.*                                                      # The broker's own figures.
    | zigbee2mqtt[^/]*/(bridge/.* | .+/(set|get)(/.*)? | .+/availability)
    | (homeassistant/.+/config | tasmota/discovery/.* | esphome/discover/.*)
    | (cmnd|stat)/.+ | .+/(cmnd|stat)/[A-Z].*                   # Tasmota's commands and replies.
    | (.+/)?tele/(.+/)?(LWT|STATE|RESULT|INFO\d|UPTIME|HASS_STATE)
    | [^/]+/debug                                               # ESPHome's log, and its controls.
    | [^/]+/(binary_sensor|text_sensor|switch|light|button|select|number|cover|fan|climate)/[^/]+
      /(state|command)
    | v3/[^/]+/devices/[^/]+/(join|down/.+|location/solved|service/data)
    | application/[^/]+/device/[^/]+/(command/.+|event/(?!up$).+)
    """,
    re.VERBOSE | re.DOTALL,
)
_ESPHOME = re.compile(r"(.+)/sensor/([^/]+)/state")
_ZIGBEE = re.compile(r"zigbee2mqtt[^/]*/(.+)", re.DOTALL)
_TASMOTA = re.compile(r"tele/(.+)/SENSOR|(.+)/tele/SENSOR")
_FLEETS = {"sensor", "sensors", "device", "devices", "node", "nodes", "motes", "stations"}
_HOUSEKEEPING = {"battery", "rssi", "update", "device", "elapsed"}
_TASMOTA_UNITS = {
    "temperature": ("TempUnit", "C"),
    "dewpoint": ("TempUnit", "C"),
    "pressure": ("PressureUnit", "hPa"),
}


def is_chatter(topic: str) -> bool:
    """Tell whether a topic is one that a known system uses for something other than readings."""
    return _CHATTER.fullmatch(topic) is not None


def name_lone_value(topic: str) -> tuple[str, str]:
    """The sensor and the variable of a number that has only its topic to name it.

    >>> name_lone_value("farm/north/temperature"), name_lone_value("farm/probe7")
    (('farm/north', 'temperature'), ('farm/probe7', 'value'))
    >>> name_lone_value("farm/temperature/north")
    ('farm/north', 'temperature')
    """
    if match := _ESPHOME.fullmatch(topic):
        return match[1], match[2]
    head, _, last = topic.removesuffix("/state").removesuffix("/value").rpartition("/")
    if not head or not last:
        return topic, "value"
    if not quantity(last[:100]):
        if quantity(level := head.rpartition("/")[2][:100]) and level.isalpha():
            return f"{head.removesuffix(level)}{last}", level
        if any(map(str.isdigit, last)) or head.lower() in _FLEETS:
            return topic, "value"
    return (match[1] if (match := _ZIGBEE.fullmatch(head)) else head), last


def read_vendor(reader: RecordReader, message: dict[str, Any], topic: str | None) -> bool:
    """Read a JSON object if a known system made it, and say whether one did."""
    if "end_device_ids" in message:
        _things_stack(reader, message)
    elif "deviceInfo" in message:
        _chirpstack(reader, message)
    elif topic and (match := _TASMOTA.fullmatch(topic)):
        _tasmota(reader, message, match[1] or match[2])
    elif topic and (match := _ZIGBEE.fullmatch(topic)):
        measured = {key: value for key, value in message.items() if key not in _HOUSEKEEPING}
        reader.record(measured, None, match[1], named=True)
    else:
        return False
    return True


def _inside(message: Any, *path: str) -> Any:
    for key in path:
        message = message.get(key) if isinstance(message, dict) else None
    return message


def _uplink(reader: RecordReader, device: Any, time: Any, decoded: Any, remedy: str) -> str:
    if not isinstance(device, str) or not device:
        raise InputError("the uplink does not name its device")
    if not isinstance(decoded, dict):
        raise InputError(f"the uplink of {device[:60]!r} is not decoded; {remedy}")
    # A decoder's own "time" is as often a duration or an uptime as a date.
    values = {key: value for key, value in decoded.items() if key.lower() not in ("time", "ts")}
    reader.record(values, reader.time(time), device, named=True)
    return device


def _things_stack(reader: RecordReader, message: dict[str, Any]) -> None:
    if (uplink := message.get("uplink_message")) is None:
        return
    decoded = _inside(uplink, "decoded_payload")
    if decoded is None and not _inside(uplink, "frm_payload"):
        return  # It carried only radio commands.
    device = _inside(message, "end_device_ids", "device_id")
    time = message.get("received_at") or _inside(uplink, "received_at")
    device = _uplink(reader, device, time, decoded, "give the device a payload formatter")
    place = _inside(uplink, "locations", "user")  # Those under rx_metadata are the gateways'.
    reader.payload.locate(device, _inside(place, "latitude"), _inside(place, "longitude"))


def _chirpstack(reader: RecordReader, message: dict[str, Any]) -> None:
    if message.get("object") is None and not message.get("data"):
        return  # Another event than an uplink, or one with only radio commands.
    device = _inside(message, "deviceInfo", "devEui")
    remedy = "give its device profile a codec"
    _uplink(reader, device, message.get("time"), message.get("object"), remedy)


def _tasmota(reader: RecordReader, message: dict[str, Any], device: str) -> None:
    given = message.get("Time")
    # Until a device has reached a time server, its clock starts from 1970 at every boot.
    time = None if str(given).startswith("1970-") else reader.time(given)
    for chip, values in message.items():
        if not isinstance(values, dict):
            continue
        for key, value in values.items():
            variable = key.lower()
            if variable in _HOUSEKEEPING or variable == "id":
                continue
            unit_key, usual = _TASMOTA_UNITS.get(variable, ("", ""))
            if (unit := message.get(unit_key, usual)) != usual:
                variable += f"_{str(unit).lower()}"  # Never compare °F with a neighbour's °C.
            phases = enumerate(value, 1) if isinstance(value, list) else [(0, value)]
            for phase, item in phases:
                if item is None or type(item) in (int, float):
                    sensor = f"{device}/{chip}" + (f"/{phase}" if phase else "")
                    reader.add(time, sensor, variable, None if item is None else read_number(item))
