"""Which column is what."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from motewatch import InputError
from motewatch.readings import read_readings
from tests.readings.files import firsts, minutes, read, said, series, table, times

EXPECTED = {("a", "temp"): 1.5, ("b", "temp"): 2.5, ("a", "rh"): 40, ("b", "rh"): 50}


@pytest.mark.parametrize(
    "text",
    [
        table("time,sensor,temp,rh", "a,1.5,40", "b,2.5,50"),
        table("Timestamp,Device ID,temp,rh", "a,1.5,40", "b,2.5,50"),
        table("time,pole,temp,rh", "a,1.5,40", "b,2.5,50"),
        table("time,unit,temp,rh", "a,1.5,40", "b,2.5,50"),
        table("time,sensor,variable,value", "a,temp,1.5", "a,rh,40", "b,temp,2.5", "b,rh,50"),
        table("time,station,sensor,value", "a,temp,1.5", "a,rh,40", "b,temp,2.5", "b,rh,50"),
        table("time,a_temp,a_rh,b_temp,b_rh", "1.5,40,2.5,50"),
        table("time,temp.a,rh.a,temp.b,rh.b", "1.5,40,2.5,50"),
        table(",a,,b,\ntime,temp,rh,temp,rh", "1.5,40,2.5,50"),
        table("sensor,a,a,b,b\nvariable,temp,rh,temp,rh\ntime,,,,", "1.5,40,2.5,50"),
    ],
    ids=lambda text: text[:30],
)
def test_shapes_of_the_same_readings(text):
    readings = read(text)
    assert firsts(readings) == EXPECTED
    assert len(readings.frame) == 16


def test_the_tidy_frame():
    frame = pl.DataFrame(
        {
            "time": pl.Series(minutes(5))
            .dt.cast_time_unit("ms")
            .dt.replace_time_zone("Asia/Tokyo"),
            "sensor": ["b", "a", "b", "c", "a"],
            "temp": [1, 2, 3, None, 5],
            "rh": [np.nan, 40, np.nan, np.nan, None],
        }
    ).reverse()
    tidy = read_readings(pl.concat([frame, frame[:1]])).frame
    assert tidy.schema == {
        "time": pl.Datetime("ms", "Asia/Tokyo"),
        "sensor": pl.Enum(["a", "b"]),
        "variable": pl.Enum(["temp", "rh"]),
        "value": pl.Float64,
    }
    assert tidy["value"].to_list() == [5, 3, 2, 1, 5, None, 40, None]
    assert "".join(tidy["sensor"]) == "ababaaaa"
    assert read_readings(tidy).frame.equals(tidy)
    assert read_readings(tidy.clear()).frame.columns == tidy.columns


@pytest.mark.parametrize("count", [3, 256, 700])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Int32, pl.Float64])
def test_ids_of_any_type_and_number_stay_with_their_values(count, dtype):
    ids = pl.Series(np.random.default_rng(0).permutation(count))
    sensor = ids.cast(pl.String).cast(dtype)
    frame = pl.DataFrame({"time": minutes(count), "sensor_id": sensor, "temp": ids})
    tidy = read_readings(frame).frame
    assert tidy["sensor"].to_list() == [f"{value:.0f}" for value in tidy["value"]]
    assert len(tidy) == count


@pytest.mark.parametrize(
    ("names", "variable"),
    [
        ("s1,s2,s3", "value"),
        ("101,102,103", "value"),
        ("north,south,Rain Hill,east", "value"),
        ("temp_a,temp_b,temp_c", "temp"),
        ("temp_min,temp_max", None),
        ("air_temp,soil_temp", None),
        ("temperature,humidity", None),
        ("pm2.5,pm10", None),
        ("field1,field2", None),
        ("p [m],q [s]", None),
    ],
)
def test_names_say_whether_columns_are_sensors(names, variable):
    columns = [name.split(" [")[0] for name in names.split(",")]
    readings = read(table(f"time,{names}", ",".join(["1.5"] * len(columns))))
    assert list(series(readings)) == [(c, variable) if variable else ("sensor", c) for c in columns]
    assert "--layout" in said(readings)


def test_values_decide_where_names_do_not_and_options_or_positions_overrule():
    noise = np.random.default_rng(0).normal(size=(3, 50))
    alike = pl.DataFrame({"time": minutes(50), "p": noise[0] + 20, "q": noise[1] + 23})
    unlike = alike.with_columns(q=noise[2] * 10 + 1000)
    wide, long = [("p", "value"), ("q", "value")], [("sensor", "p"), ("sensor", "q")]
    places = pl.DataFrame({"sensor": ["p", "q"], "x": [0, 1], "y": [0, 1]})
    assert list(series(read(alike))) == list(series(read(unlike, layout="wide"))) == wide
    assert list(series(read(unlike))) == list(series(read(alike, layout="long"))) == long
    assert list(series(read(unlike, places))) == wide


def test_counters_ids_labels_and_text_are_left_out_and_named():
    header = "time,sensor,RECORD,gateway_id,label_temp,temp_qc,note,temp,air_quality,tilt_status"
    readings = read(table(header, "a,1,77,0,1,fine,20.5,31,1.5"))
    assert [variable for _, variable in series(readings)] == ["temp", "air_quality", "tilt_status"]
    assert "labels and flags: 'label_temp', 'temp_qc'" in said(readings)
    assert "counters and ids: 'RECORD', 'gateway_id'" in said(readings)
    assert "text: 'note'" in said(readings)


def test_an_id_that_counts_rows_is_no_sensor():
    rows = "".join(f"{i},{time},20.5\n" for i, time in enumerate(minutes(5)))
    assert list(series(read("id,time,temp\n" + rows))) == [("sensor", "temp")]


def test_ids_that_repeat_between_sites_are_kept_apart():
    readings = read(table("time,site,sensor,temp", "x,1,2.5", "y,1,3.5"))
    assert firsts(readings) == {("x/1", "temp"): 2.5, ("y/1", "temp"): 3.5}


def test_one_variable_in_two_units_is_kept_apart():
    readings = read(table("time,sensor,variable,value,unit", "a,temp,20,degC", "b,temp,68,°F"))
    assert firsts(readings) == {("a", "temp (°C)"): 20, ("b", "temp (°F)"): 68}


def test_columns_can_be_named():
    text = table("made,seen,k,what,n,status", "2030-01-01,7,wet,3.5,1")
    readings = read(text, time="SEEN", sensor="k", variable="what", values=["status"])
    assert firsts(readings) == {("7", "wet"): 1}
    assert times(readings) == [datetime(2030, 1, 1)]
    with pytest.raises(InputError, match=r"--sensor-column: there is no column 'z'.*'made'"):
        read(text, sensor="z")


def test_pandas_frames():
    index = pd.date_range("2024-01-01", periods=2, freq="h", tz="Europe/Paris")
    columns = pd.MultiIndex.from_product([["a", "b"], ["temp", "rh"]])
    readings = read(pd.DataFrame([[1.5, 40, 2.5, 50]] * 2, index, columns))
    assert firsts(readings) == EXPECTED
    assert times(readings) == list(index)
    assert readings.frame["time"].dtype.time_zone == "Europe/Paris"
    long = {"day": date(2024, 1, 1), "node": ["a", "a"], "n": pd.array([1, None], "Int64")}
    assert read(pd.DataFrame(long)).frame.rows() == [
        (datetime(2024, 1, 1), "a", "n", value) for value in (1, None)
    ]


def test_parquet_and_arrow(tmp_path):
    frame = pl.DataFrame({"date": [date(2024, 1, 1)], "sensor": ["a"], "temp": [1.5]})
    frame.write_parquet(tmp_path / "r [1].parquet")
    frame.write_ipc(tmp_path / "r.arrow")
    for path in tmp_path.iterdir():
        assert read(path).frame.rows() == [(datetime(2024, 1, 1), "a", "temp", 1.5)]
        assert read(path).paths == (path,)


@pytest.mark.parametrize(
    ("header", "rows", "empty"),
    [
        ("time,sensor,temp,comment", ["a,1.5,", "b,,"], ("b", "temp")),
        ("time,sensor,temp", ["b,"], ("b", "temp")),
        ("time,sensor,variable,value", ["a,p,1.5", "a,q,"], ("a", "q")),
        ("time,sensor,variable,value", ["a,q,"], ("a", "q")),
        ("time,s1,s2,s3", ["1.5,,2"], ("s2", "value")),
        ("time,north,south,east", [",,"], ("south", "value")),
    ],
)
def test_a_batch_keeps_a_series_without_values(header, rows, empty):
    found = series(read(table(header, *rows, count=30), keep_empty=True))
    assert found[empty] == [None] * 30
    assert "comment" not in {variable for _, variable in found}


def test_a_file_names_the_series_that_it_leaves_out():
    readings = read(table("time,sensor,temp", "a,1.5", "b,"))
    assert list(series(readings)) == [("a", "temp")]
    assert "without values: 'b temp'" in said(readings)
