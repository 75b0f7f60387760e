import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewatch import InputError
from motewatch.readings import ReadOptions
from motewatch.readings.payloads import MOST_BYTES, read_payload

NOW = 1_800_000_000_000_000
T = 1_700_000_000_000_000
ISO = "2023-11-14T22:13:20"

THINGS_STACK = {
    "end_device_ids": {"device_id": "orchard-3", "dev_eui": "00AA"},
    "received_at": f"{ISO}.000000123Z",
    "uplink_message": {
        "f_cnt": 12,
        "frm_payload": "AAE=",
        "decoded_payload": {"temperature": 4.5, "door": True, "soil": {"moisture": 31}},
        "rx_metadata": [{"rssi": -90, "location": {"latitude": 1.0, "longitude": 2.0}}],
        "locations": {"user": {"latitude": 46.5, "longitude": 7.25}},
    },
}
CHIRPSTACK = {
    "time": f"{ISO}.000000123+00:00",
    "deviceInfo": {"deviceName": "Well", "devEui": "0a0b"},
    "fCnt": 3,
    "data": "AAE=",
    "object": {"level": 1.25},
}
TASMOTA = (
    '{"Time":"2023-11-14T22:13:20","DS18B20-1":{"Id":"031","Temperature":70.5},'
    '"AM2301":{"Temperature":nan,"Humidity":40,"Battery":9},"TempUnit":"F"}'
)


def read(body, topic=None, **options):
    text = body if isinstance(body, str) else json.dumps(body)
    return read_payload(text.encode(), NOW, topic=topic, **options)


@pytest.mark.parametrize(
    ("topic", "body", "rows"),
    [
        ("farm/a", {"ts": 1_700_000_000, "t": 2, "ok": True, "note": "x"}, [(T, "farm/a", "t", 2)]),
        ("farm/a", {"deviceId": 7, "t": "2.5", "seq": 9}, [(NOW, "7", "t", 2.5)]),
        ("farm/a/rain", {"value": 3, "unit": "mm"}, [(NOW, "farm/a", "rain", 3)]),
        ("farm/a/rain", {"id": "b", "value": 3}, [(NOW, "b", "rain", 3)]),
        ("farm/a", {"t": 1_700_000_000, "v": 3, "room": "b"}, [(T, "farm/a", "v", 3)]),
        (None, {"room": 12, "t": 3, "gateway_id": 4}, [(NOW, "12", "t", 3)]),
        (None, {"name": "b", "value": 3}, [(NOW, "b", "value", 3)]),
        ("a", [{"t": 1}, {"t": 1}], [(NOW, "a", "t", 1), (NOW + 1, "a", "t", 1)]),
        ("farm/humidity/n7", "40", [(NOW, "farm/n7", "humidity", 40)]),
        ("farm/a/co2", "412", [(NOW, "farm/a", "co2", 412)]),
        ("sensors/attic", " -1.5e1\n", [(NOW, "sensors/attic", "value", -15)]),
        ("loft/sensor/temp_2/state", "nan", [(NOW, "loft", "temp_2", None)]),
        ("loft/sensor/temp_2/state", "None", [(NOW, "loft", "temp_2", None)]),
        (
            "zigbee2mqtt/Küche/oben links",
            {"temperature": "21.5", "linkquality": 80, "battery": 97, "update": {"progress": 1}},
            [(NOW, "Küche/oben links", "temperature", 21.5)],
        ),
        ("zigbee2mqtt/a", {"last_seen": f"{ISO}Z", "humidity": 4}, [(T, "a", "humidity", 4)]),
        (
            "v3/app@ttn/devices/orchard-3/up",
            THINGS_STACK,
            [(T, "orchard-3", "temperature", 4.5), (T, "orchard-3", "soil.moisture", 31)],
        ),
        ("application/1/device/0a0b/event/up", CHIRPSTACK, [(T, "0a0b", "level", 1.25)]),
        (None, CHIRPSTACK, [(T, "0a0b", "level", 1.25)]),
        (
            "tele/shed/SENSOR",
            TASMOTA,
            [
                (T, "shed/DS18B20-1", "temperature_f", 70.5),
                (T, "shed/AM2301", "temperature_f", None),
                (T, "shed/AM2301", "humidity", 40),
            ],
        ),
        (
            "tele/shed/SENSOR",
            {"Time": "1970-01-01T00:00:09", "ENERGY": {"Power": [1, 2]}},
            [(NOW, "shed/ENERGY/1", "power", 1), (NOW, "shed/ENERGY/2", "power", 2)],
        ),
        (
            None,
            [
                {"bn": "m1:", "bt": 1_700_000_000, "n": "volts", "v": 3},
                {"n": "amps", "t": 1, "v": 4},
            ],
            [(T, "m1", "volts", 3), (T + 10**6, "m1", "amps", 4)],
        ),
        ("farm/a", [{"n": "rain", "t": -2, "v": 1}], [(NOW - 2 * 10**6, "farm/a", "rain", 1)]),
        (
            None,
            "# air\nair,site=x,sensor_id=a\\ b t=1.5,n=2i 1700000000000000000\n"
            "rain,k=b,a=c value=3",
            [(T, "a b", "t", 1.5), (T, "a b", "n", 2), (NOW, "c/b", "rain", 3)],
        ),
        (
            None,
            [{"time": ISO, "sensor": "a", "variable": "t", "value": None}],
            [(T, "a", "t", None)],
        ),
        (None, {"node": "a", "readings": [{"time": ISO, "t": 1}]}, [(T, "a", "t", 1)]),
        (None, {"node": "a", "t": {"value": 1, "unit": "C"}}, [(NOW, "a", "t", 1)]),
        (None, {"tags": {"host": "a"}, "name": "air", "fields": {"t": 1}}, [(NOW, "a", "t", 1)]),
        (
            None,
            {"time": [1_700_000_000, 1_700_000_001], "sensor": "a", "t": [1, 2]},
            [(T, "a", "t", 1), (T + 10**6, "a", "t", 2)],
        ),
        (
            None,
            '\ufeff{"id":"nan","t":1}\r\n\r\n{"id":"b","t":nan}\r\n',
            [(NOW, "nan", "t", 1), (NOW, "b", "t", None)],
        ),
        (None, f"time,sensor,rain\n{ISO},a,1.5\n", [(T, "a", "rain", 1.5)]),
    ],
)
def test_each_kind_of_message_is_recognised(topic, body, rows):
    payload = read(body, topic)
    assert payload.rows == rows
    assert payload.timed == all(row[0] < NOW - 10**9 for row in rows)


@pytest.mark.parametrize(
    "time",
    [
        1_700_000_000,
        1.7e9,
        1_700_000_000_000,
        T,
        T * 1000,
        "1700000000",
        "2023-11-14 23:13:20+01:00",
    ],
)
def test_every_way_to_write_a_time_agrees(time):
    assert read({"time": time, "t": 1}, "a").rows[0][0] == T


def test_a_time_without_a_zone_takes_the_given_one():
    for body in ({"time": ISO, "t": 1}, f"time,rain\n{ISO},1\n"):
        assert (
            read(body, "a", options=ReadOptions(timezone="Europe/Zurich")).rows[0][0]
            == T - 3600 * 10**6
        )


def test_the_position_is_the_devices_and_not_the_gateways():
    assert read(THINGS_STACK).places == [("orchard-3", 46.5, 7.25)]


@pytest.mark.parametrize(
    ("topic", "body"),
    [
        ("zigbee2mqtt/bridge/info", {"pan_id": 6754}),
        ("zigbee2mqtt/lamp/set", {"brightness": 9}),
        ("zigbee2mqtt/a/b/availability", {"state": "online"}),
        ("zigbee2mqtt/door", {"contact": True, "linkquality": 9}),
        ("tele/shed/LWT", "Online"),
        ("tele/shed/STATE", {"Heap": 25}),
        ("loft/status", "offline"),
        ("loft/number/target/state", "21"),
        ("homeassistant/sensor/loft/t/config", {"expire_after": 60}),
        ("v3/app/devices/d/join", {"end_device_ids": {"device_id": "d"}}),
        ("application/1/device/0a0b/event/status", {"deviceInfo": {}, "margin": 6}),
        ("farm/a", ""),
    ],
)
def test_chatter_is_neither_a_reading_nor_an_error(topic, body):
    assert read(body, topic).rows == []


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('{"t": 1', "not valid JSON"),
        ("PK\x03\x04\nrest", "an archive"),
        (f"time,rain\n{ISO},1\n{ISO},2\n{ISO},2\n", "mixes sensors"),
        ("hello", "is not a number"),
        ({"t": 1}, "which sensor"),
        ({"id": "a", "note": "x"}, "no measurements"),
        ([{"id": "a", "t": 1}, {"id": "a", "time": "soon", "t": 1}], "record 2: 'soon' is not"),
        ({"id": "a", "time": 1e300, "t": 1}, "is not a time"),
        ({"id": "a", "value": "warm"}, "'warm' is not a number"),
        ({"id": "a", "time": [1, 2], "t": [1]}, "differ in length"),
        ({**CHIRPSTACK, "object": None}, "codec"),
        ("[" * 100_000, "nested"),
        ('{"a":' * 20 + "1" + "}" * 20, "nested"),
        ("1" * (MOST_BYTES + 1), "over 32 MiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_message_says_why(body, reason):
    with pytest.raises(InputError, match=reason):
        read(body)


PLAIN = ("time", "sensor", "value", "variable", "lat", "lon", "tags", "data", "t", "bn", "n", "v")
VENDORS = ("Time", "deviceInfo", "object", "end_device_ids", "uplink_message", "decoded_payload")
KEYS = st.sampled_from(PLAIN + VENDORS)
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(st.lists(DOCUMENTS, min_size=10, max_size=10))
def test_any_json_gives_sound_rows_or_an_input_error(documents):
    for document in documents:
        for topic in (None, "a/b", "tele/a/SENSOR", "zigbee2mqtt/a"):
            with suppress(InputError):
                for time, sensor, variable, value in read(json.dumps(document), topic).rows:
                    assert (type(time), type(sensor), type(variable)) == (int, str, str)
                    assert value is None or abs(value) < float("inf")
