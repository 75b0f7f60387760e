import zipfile
from datetime import datetime

import polars as pl
import pytest

from motewatch import InputError
from motewatch.readings import Readings, write_cleaned
from tests.readings.files import read, series, table, write


def judged(readings):
    """Fail every value above 90, expecting 7.25 in its place."""
    value = pl.col("value")
    flag = pl.when(value.is_null()).then(9).when(value > 90).then(4).otherwise(1)
    return readings.frame.with_columns(expected=7.25, flag=flag.cast(pl.Int8))


def cleaned(readings, path, **options):
    write_cleaned(readings, judged(readings), path, **options)
    return path.read_text("utf-8-sig").splitlines()


def test_long_keeps_its_separator_marks_units_and_other_columns(tmp_path):
    readings = read(
        "Zeit;Sensor;Temp;Note\n;;°C;\n13.01.2024 10:00;007;1,5;-2\n13.01.2024 10:00;=1+1;99;@x\n"
        "13.01.2024 10:10;=1+1;oops;ok\nlater;007;-3;ok\n"
    )
    assert cleaned(readings, tmp_path / "out.csv") == [
        "Zeit;Sensor;Temp;Temp_flag;Note",
        ";;°C;;",
        "13.01.2024 10:00;007;1,5;1;-2",
        "13.01.2024 10:00;'=1+1;7,25;4;'@x",
        "13.01.2024 10:10;'=1+1;;9;ok",
        "later;007;-3;;ok",
    ]


def test_wide_with_wrong_values_left_empty(tmp_path):
    readings = read(table("time,s1,=s2", "1.5,99", count=1))
    assert cleaned(readings, tmp_path / "out.csv", fill=False) == [
        "time,s1,s1_flag,'=s2,'=s2_flag",
        "2024-03-13 22:00:00,1.5,1,,4",
    ]


def test_rows_of_variables_keep_their_order(tmp_path):
    readings = read(table("time,sensor,variable,value", "a,p,1", "a,q,99", "b,p,95", count=1))
    rows = [line[20:] for line in cleaned(readings, tmp_path / "out.csv")[1:]]
    assert rows == ["a,p,1,1", "a,q,7.25,4", "b,p,7.25,4"]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_several_files_become_one_that_reads_back(tmp_path, name):
    files = {"=a.csv": table("time,temp,rh", "1.5,99"), "b.csv": table("time,temp", "inf")}
    readings = read(write(tmp_path / "in", files))
    write_cleaned(readings, judged(readings), tmp_path / name)
    again = read(tmp_path / name)
    a = "=a" if name.endswith("xlsx") else "'=a"
    assert series(again) == {
        (a, "temp"): [1.5] * 4,
        ("b", "temp"): [7.25] * 4,
        (a, "rh"): [7.25] * 4,
    }
    assert again.frame["time"][1] == datetime(2024, 3, 13, 22, 10)
    if name.endswith("xlsx"):
        with zipfile.ZipFile(tmp_path / name) as book:
            assert b"<f>" not in book.read("xl/worksheets/sheet1.xml")


def test_readings_that_were_never_a_file(tmp_path):
    readings = Readings(read(table("time,sensor,temp", "a,99", count=1)).frame)
    assert cleaned(readings, tmp_path / "out.csv") == [
        "time,sensor,variable,value,flag",
        "2024-03-13 22:00:00,a,temp,7.25,4",
    ]


def test_the_input_is_never_replaced(tmp_path):
    text = table("time,sensor,temp", "a,99")
    readings = read(write(tmp_path, {"in.csv": text}))
    with pytest.raises(InputError, match="would replace this input"):
        cleaned(readings, tmp_path / "in.csv")
    assert (tmp_path / "in.csv").read_text() == text
    with pytest.raises(InputError, match=r"must end in .csv or .xlsx"):
        cleaned(readings, tmp_path / "out.txt")
