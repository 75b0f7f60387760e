from datetime import datetime

import pytest

from motewatch import InputError
from tests.readings.files import firsts, read, said, series, table, times, write


def day(number, header="time,temp", row="1.5"):
    return f"{header}\n2024-03-{number:02} 10:00,{row}\n"


@pytest.mark.parametrize(
    "pattern",
    [
        "{sensor}_2024-03-0{day}.csv",
        "2024030{day}-{sensor}.CSV",
        "{sensor}/2024-03-0{day}.csv",
        "{sensor}/2024/03/0{day}/data.csv",
        "2024-03-0{day}/{sensor}.txt",
        "{sensor} ({day}).csv",
        "sensor={sensor}/part-{day}.csv",
    ],
)
def test_a_file_for_each_sensor_and_day(tmp_path, pattern):
    files = {pattern.format(sensor=s, day=d): day(d) for s in ("007", "north") for d in (1, 2)}
    readings = read(write(tmp_path, files))
    assert series(readings) == {("007", "temp"): [1.5, 1.5], ("north", "temp"): [1.5, 1.5]}
    assert len(readings.paths) == 4


def test_paths_and_patterns_name_each_file_once(tmp_path):
    write(tmp_path, {"a.csv": day(1), "b.csv": day(1, "Time;TEMP", "2,5").replace(",", ";", 1)})
    readings = read([tmp_path / "a.csv", str(tmp_path / "*.csv")])
    assert series(readings) == {("a", "temp"): [1.5], ("b", "temp"): [2.5]}
    with pytest.raises(InputError, match=r"c.csv: no such file"):
        read(tmp_path / "c.csv")


def test_a_wide_file_for_each_variable(tmp_path):
    files = {f"{name}.csv": day(1, "time,s1,s2", "1,2") for name in ("humidity", "temperature")}
    assert len(firsts(read(write(tmp_path, files)))) == 4


def test_a_file_for_each_sensor_and_variable(tmp_path):
    files = {f"s1_{name}.csv": day(1, "time,value") for name in ("humidity", "temperature")}
    assert list(series(read(write(tmp_path, files)))) == [("s1", "humidity"), ("s1", "temperature")]


def test_files_with_the_same_columns_and_times_are_stations(tmp_path):
    write(tmp_path, {f"{name}.csv": table("time,A,B", "1,2") for name in ("east", "west")})
    assert list(series(read(tmp_path))) == [(s, v) for v in "AB" for s in ("east", "west")]


def test_a_folder_may_hold_other_things(tmp_path):
    files = {
        "log_s1_raw.csv": day(1),
        "empty.csv": "",
        "notes.txt": "Batteries changed\nAll well\n",
        "places.csv": "sensor,x,y\ns1,0,0\n",
        "photo.jpg": b"\xff\xd8",
        "out/report.html": "",
        "out/incidents.csv": day(2),
    }
    readings = read(write(tmp_path, files), tmp_path / "places.csv")
    assert series(readings) == {("s1", "temp"): [1.5]}
    assert "empty.csv: it is empty" in said(readings)
    assert "notes.txt" in said(readings)
    with pytest.raises(InputError, match=r"notes.txt"):
        read([tmp_path / "log_s1_raw.csv", tmp_path / "notes.txt"])


def test_one_file_settles_the_order_of_dates_for_the_rest(tmp_path):
    files = {f"a ({d}).csv": f"time,temp\n{d}/03/2024 10:00,1\n" for d in (11, 12, 13)}
    assert times(read(write(tmp_path, files))) == [datetime(2024, 3, d, 10) for d in (11, 12, 13)]
    with pytest.raises(InputError, match=r"a \(11\).csv: the date"):
        read([tmp_path / "a (11).csv", tmp_path / "a (12).csv"])


def test_files_with_and_without_zones_need_one(tmp_path):
    write(tmp_path, {"a.csv": day(1), "b.csv": "time,temp\n2024-03-01T09:00:00Z,1\n"})
    with pytest.raises(InputError, match=r"a.csv: its times have no zone.*--timezone"):
        read(tmp_path)
    assert len(times(read(tmp_path, timezone="Europe/Paris"))) == 1
