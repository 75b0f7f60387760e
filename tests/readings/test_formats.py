"""Look-alikes of what loggers and platforms export."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from datetime import UTC, datetime, time, timedelta, timezone

import pytest
import xlsxwriter

from motewatch import InputError
from motewatch.readings import sources
from motewatch.readings.line_protocol import parse_point
from motewatch.readings.senml import parse_senml
from tests.readings.files import firsts, minutes, read, said, series, table, times, write

PACIFIC = timezone(timedelta(hours=-7))


def test_campbell_toa5():
    readings = read(
        '"TOA5","Ridge","CR300","4410","CR300.Std.10","CPU:met.CR300","1234","Hourly"\r\n'
        '"TIMESTAMP","RECORD","AirTC_Avg","RH","Spare","Mode"\r\n'
        '"TS","RN","Deg C","%","",""\r\n'
        '"","","Avg","Smp","Smp","Smp"\r\n'
        '"2021-06-01 23:00:00",17,4.25,88,"NAN","ok"\r\n'
        '"2021-06-01 24:00:00",18,"NAN",-7999,"NAN","ok"\r\n'
        '"2021-06-02 01:00:00",19,"INF",90,"NAN","ok"\r\n'
        '"2021-06-02 02:0'
    )
    assert series(readings) == {
        ("Ridge", "AirTC_Avg"): [4.25, None, float("inf")],
        ("Ridge", "RH"): [88, -7999, 90],
    }
    assert times(readings)[1] == datetime(2021, 6, 2)
    assert readings.units == {"AirTC_Avg": "°C", "RH": "%"}
    assert "half written and was left out (line 8" in said(readings)


def test_toa5_with_empty_units_and_the_default_station_name():
    readings = read(
        '"TOA5","CR300","CR300","4410","os","program","1","Hourly"\n"TIMESTAMP","RECORD","Depth"\n'
        '"TS","RN",""\n"","","Smp"\n"2021-06-01 23:00:00",17,4.25\n'
    )
    assert firsts(readings) == {("CR300 4410", "Depth"): 4.25}
    assert readings.units == {}


def test_hobo_with_ids_in_its_names_and_an_event_row():
    readings = read(
        '\ufeff"Plot Title: Creek"\n'
        '"#","Date Time, GMT-07:00","Temp, °F (LGR S/N: 555, SEN S/N: 555, LBL: pool)",'
        '"Stopped (LGR S/N: 555)"\n'
        "1,07/19/22 11:50:00 AM,61.5,\n2,07/19/22 12:00:00 PM,61.75,\n"
        "3,07/19/22 12:03:41 PM,,Logged\n"
    )
    assert series(readings) == {("555", "Temp"): [61.5, 61.75]}
    assert times(readings)[1] == datetime(2022, 7, 19, 12, tzinfo=PACIFIC)
    assert times(readings)[1].hour == 12
    assert readings.units == {"Temp": "°F"}
    assert "1 row with an event" in said(readings)


def test_hobo_with_two_digit_years_first():
    rows = "".join(f"{i},{t:%y/%m/%d %H:%M:%S},5.5\n" for i, t in enumerate(minutes(20)))
    readings = read('"#","Date Time, GMT+00:00","Temp, °C (LGR S/N: 9)"\n' + rows)
    assert times(readings) == [t.replace(tzinfo=UTC) for t in minutes(20)]


def test_hobo_whose_clock_follows_daylight_saving_despite_its_header():
    clock = ["00:50", "01:10", "01:30", "01:50", "01:10", "01:30", "01:50", "02:10"]
    text = 'Serial Number:777 --\n\n"Date Time, GMT -0700","Temp, (*C)","EOF"\n' + "".join(
        f"2020-11-01 {each}:00,{i}.5, \n" for i, each in enumerate(clock)
    )
    readings = read(text)
    assert series(readings) == {("777", "Temp"): [i + 0.5 for i in range(8)]}
    assert readings.units == {"Temp": "°C"}
    assert "goes back an hour at line 8" in said(readings)
    steps = read(text, timezone="America/Vancouver").frame["time"].diff().drop_nulls()
    assert set(steps) == {timedelta(minutes=20)}


def test_sensor_community():
    readings = read(
        "sensor_id;sensor_type;location;lat;lon;timestamp;P1;durP1;ratioP1;P2;durP2;ratioP2\n"
        "4021;SDS011;2011;48.800;9.200;2020-02-03T00:01:07;14.20;;;6.10;;\n"
        "4021;SDS011;2011;48.800;9.200;2020-02-03T00:03:35;;;;6.35;;\n"
    )
    assert series(readings) == {("4021", "P1"): [14.2, None], ("4021", "P2"): [6.1, 6.35]}
    assert readings.positions.select("sensor", "lat", "lon").rows() == [("4021", 48.8, 9.2)]


def test_purpleair_with_the_id_in_the_file_name(tmp_path):
    text = "time_stamp,humidity,temperature,pm2.5_cf_1\n2023-01-05T03:40:00Z,40,51.5,3.25\n"
    name = "{} 2023-01-05 2023-02-01 10-Minute Average.csv"
    readings = read(write(tmp_path, {name.format(n): text for n in (8801, 8802)}))
    assert {sensor for sensor, _ in series(readings)} == {"8801", "8802"}
    assert firsts(readings)["8802", "pm2.5_cf_1"] == 3.25


def test_home_assistant():
    readings = read(
        "entity_id,state,last_changed\n"
        "sensor.attic_temperature,18.5,2025-01-02T10:00:00.000Z\n"
        "sensor.attic_temperature,unavailable,2025-01-02T10:04:03.154Z\n"
        "sensor.cellar_temperature,9,2025-01-02T10:00:00.000Z\n"
        "sensor.kettle_power,2000,2025-01-02T10:00:00.000Z\n"
        "switch.lamp,on,2025-01-02T10:00:00.000Z\n"
    )
    assert series(readings) == {
        ("sensor.attic_temperature", "temperature"): [18.5, None],
        ("sensor.cellar_temperature", "temperature"): [9],
        ("sensor.kettle_power", "power"): [2000],
    }
    assert readings.on_change


@pytest.mark.parametrize("stamp", ["2019-04-09 21:15:52 UTC", "2019-04-09T23:15:52+02:00"])
def test_thingspeak(stamp):
    header = "created_at,entry_id,field1,field2,latitude,longitude,elevation,status"
    readings = read(f"{header}\n{stamp},1,23,27,,,,\n")
    assert firsts(readings) == {("sensor", "field1"): 23, ("sensor", "field2"): 27}
    assert times(readings) == [datetime(2019, 4, 9, 21, 15, 52, tzinfo=UTC)]


def test_influx_annotated_csv_with_a_second_block():
    annotations = "#group,false,false,true,false,false,true,true,true\n#default,_result,,,,,,,\n"
    readings = read(
        f"{annotations},result,table,_start,_time,_value,_field,_measurement,node\n"
        + ",,0,2022-01-01T00:00:00Z,2022-01-05T11:08:12.123456789Z,0.5,co,air,n1\n" * 2
        + f"\n{annotations},result,table,_start,_time,_value,_measurement,_field,node\n"
        ",,1,2022-01-01T00:00:00Z,2022-01-05T11:08:12Z,41,air,rh,n2\n"
    )
    assert series(readings) == {("n1", "co"): [0.5, 0.5], ("n2", "rh"): [41]}
    assert readings.frame["time"].dt.nanosecond()[0] == 123456789


def test_line_protocol():
    readings = read(
        '# export\nair,node=top\\ shelf t=20.5,n=3i,note="a b" 1700000000000000000\n'
        "air,node=low t=19 1700000000000000000\nair,node=low n=4i 1700000060000000000\n"
        "air,node=low t=19.5 17000001"
    )
    assert series(readings) == {
        ("top shelf", "t"): [20.5],
        ("low", "t"): [19],
        ("top shelf", "n"): [3],
        ("low", "n"): [4],
    }
    assert times(readings)[0] == datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)
    assert "half written" in said(readings)


def test_a_point_keeps_escaped_characters():
    point = parse_point(r'a\ b,k\=1=x\,y v=-1e3,s="q,r=\"1\" z",on=true')
    assert (point.measurement, point.tags) == ("a b", {"k=1": "x,y"})
    assert (point.fields, point.others, point.timestamp) == ({"v": -1000}, ("s", "on"), None)


def test_ndbc_newest_first_with_both_kinds_of_missing():
    readings = read(
        "#YY  MM DD hh mm WDIR WSPD   PRES  ATMP PTDY\n"
        "#yr  mo dy hr mn degT m/s     hPa  degC  hPa\n"
        "2020 02 01 00 10  99  6.0  999.0    MM +0.6\n"
        "2020 01 31 23 50 999 99.0 9999.0  12.5   MM\n"
    )
    assert times(readings) == [datetime(2020, 2, 1, 0, 10), datetime(2020, 1, 31, 23, 50)]
    assert {variable: values for (_, variable), values in series(readings).items()} == {
        "WDIR": [99, None],
        "WSPD": [6, None],
        "PRES": [999, None],
        "ATMP": [None, 12.5],
        "PTDY": [0.6, None],
    }
    assert readings.units["ATMP"] == "°C"


def test_headerless_motes_need_names_and_keep_their_gaps_in_place():
    text = (
        "2005-01-20 00:59:16.02785 3 1 19.5 45.0 2.7\n"
        "2005-01-20 01:03:16.3 11 1 19.25  2.6\n"
        "2005-01-20 01:06:16 17 2 18\n"
        "2005-01-20 01:07:16.5 18 2 18.5 44.0 2.5\n"
        "2005-01-20 01:08:16.5 19 2 18.5 44.0 2.5\n"
    )
    with pytest.raises(InputError, match=r"no header.*--columns"):
        read(text)
    names = ["date", "time", "epoch", "moteid", "temperature", "light", "voltage"]
    found = series(read(text, columns=names))
    assert found["1", "light"] == [45, None]
    assert found["1", "voltage"] == [2.7, 2.6]
    assert found["2", "temperature"] == [18, 18.5, 18.5]
    assert len(found) == 6


def test_senml_with_base_fields_and_a_position():
    pack = [
        {"bn": "urn:dev:mac:0a1b:", "bt": 1.6e9, "bu": "Cel", "bv": 20, "n": "temp", "v": 1.5},
        {"n": "temp", "t": -60, "v": 1},
        {"bv": 0, "u": "lat", "v": 60.1},
        {"u": "lon", "v": 24.3},
        {"n": "door", "vb": True},
    ]
    readings = read(json.dumps(pack))
    assert series(readings) == {("urn:dev:mac:0a1b", "temp"): [21.5, 21]}
    assert [t.timestamp() for t in times(readings)] == [1.6e9, 1.6e9 - 60]
    assert readings.units == {"temp": "°C"}
    assert readings.positions["lat"].to_list() == [60.1]


def test_senml_times_may_count_from_now_except_in_a_file():
    pack, now = [{"n": "room/temp", "t": -5, "v": 2}], datetime(2024, 1, 1, tzinfo=UTC)
    (found,) = parse_senml(pack, now)
    assert (found.sensor, found.variable, found.time) == (
        "room",
        "temp",
        now - timedelta(seconds=5),
    )
    with pytest.raises(InputError, match=r"record 1.*relative"):
        read(json.dumps(pack))


def test_json_lines_tell_an_absent_key_from_a_null():
    readings = read(
        '{"ts": 1700000000, "device": {"id": "007"}, "data": {"co2": 410}}\n'
        '{"ts": 1700000030, "device": {"id": "007"}, "data": {"rh": 40}}\n'
        '{"ts": 1700000060, "device": {"id": "007"}, "data": {"co2": null}}\n{"ts": 17'
    )
    assert series(readings) == {("007", "co2"): [410, None], ("007", "rh"): [40]}
    assert "line 4" in said(readings)


@pytest.mark.parametrize(
    "document",
    [
        [{"time": "2024-01-01", "sensor": "a", "level": 2}],
        {"sensor": "a", "feeds": [{"time": "2024-01-01", "level": 2}]},
        {"time": ["2024-01-01"], "sensor": ["a"], "level": [2]},
    ],
)
def test_json_documents(document):
    assert firsts(read(json.dumps(document, indent=1))) == {("a", "level"): 2}


def workbook(sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return content.getvalue()


def test_workbook_with_a_title_separate_clock_and_stray_text():
    day = datetime(2024, 2, 1)
    values = [1.23456789012e-7, "broken", 3, 4]
    rows = [[day, time(9, i), "007", value] for i, value in enumerate(values)]
    readings = read(workbook({"Log": [["Site report"], [], ["Date", "Time", "Id", "Flow"], *rows]}))
    assert series(readings) == {("007", "Flow"): [1.23456789012e-7, None, 3, 4]}
    assert times(readings)[3] == datetime(2024, 2, 1, 9, 3)
    assert "row 5, column 'Flow': 'broken'" in said(readings)


def test_workbook_with_a_sheet_for_each_sensor():
    def rows(value):
        return [["time", "temp"], *([t, value] for t in minutes(2))]

    content = workbook({"Read me": [["Hello"], ["there"]], "North": rows(1), "South": rows(2)})
    assert firsts(read(content)) == {("North", "temp"): 1, ("South", "temp"): 2}
    assert set(read(content, sheet="south").frame["value"]) == {2}
    with pytest.raises(InputError, match="no 'East'"):
        read(content, sheet="East")


def zipped(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/data.csv", content)
        archive.writestr("export/README.txt", "Thank you for your download.\n")
    return packed.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zipped])
def test_compressed(pack, monkeypatch):
    content = table("time,sensor,temp", "a,1.5", count=300).encode()
    assert read(pack(content)).frame.equals(read(content).frame)
    with pytest.raises(InputError, match="cannot be unpacked"):
        read(pack(content)[:-20])
    monkeypatch.setattr(sources, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to more than"):
        read(pack(content))
