import base64
import csv
import json
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewatch import InputError, ScanResult
from motewatch.readings import Readings
from motewatch.readings.generate import generate_network
from motewatch.report.scan import scan_data
from motewatch.report.scan_series import AFTER_GAP, AFTER_THINNING, pack_series
from motewatch.report.thinning import even_cuts, first_extremes
from tests.report.scans import empty_scan, perfect_scan

WINDOWS = {
    "start": pl.Int64,
    "end": pl.Int64,
    "series": pl.List(pl.Int32),
    "witness_series": pl.List(pl.Int32),
}


def decode(packed, key=0):
    series = packed["series"][str(key)]
    raw = base64.b64decode(series["points"])
    count = len(raw) // 13
    ticks, value, expected, marks = (
        np.frombuffer(raw, dtype, count, 4 * count * place)
        for place, dtype in enumerate(["<u4", "<f4", "<f4", "u1"])
    )
    return pl.DataFrame(
        {
            "time": packed["origin"] + ticks.astype(np.int64) * packed["tick"],
            "value": value.astype(float) + series["base"],
            "expected": expected.astype(float) + series["base"],
            "mark": marks,
        }
    )


def pack(times, values, flags=1, series=0, windows=(), **limits):
    columns = {"time": times, "value": values, "expected": values, "flag": flags, "series": series}
    incidents = pl.DataFrame(list(windows), WINDOWS, orient="row")
    return pack_series(pl.DataFrame(columns), incidents, **limits)


@given(st.lists(st.sampled_from([0.0, 1.0, 2.5, np.inf]), min_size=1), st.integers(0, 9))
def test_extremes_match_their_definition(values, pieces):
    edges = even_cuts(np.array([0]), np.array([len(values)]), np.array([pieces]))
    assert (edges[0], edges[-1]) == (0, len(values))
    assert np.ptp(np.diff(edges)) <= 1
    for extreme, pick in ((np.minimum, min), (np.maximum, max)):
        naive = [
            pick(range(edges[i], edges[i + 1]), key=values.__getitem__)
            for i in range(len(edges) - 1)
        ]
        assert first_extremes(np.array(values), edges[:-1], extreme).tolist() == naive


@given(
    st.lists(
        st.tuples(st.integers(0, 10**6), st.none() | st.floats(-50, 50), st.integers(0, 2)),
        min_size=1,
        max_size=200,
    ),
    st.sampled_from([4, 1000]),
)
def test_points_are_true_readings_in_order_and_keep_each_series_range(rows, max_points):
    times, values, series = zip(*rows, strict=True)
    packed = pack(times, pl.Series(values, dtype=pl.Float64), series=series, max_points=max_points)
    for key in range(3):
        given_ = [(t, float(np.float32(v))) for t, v, k in rows if k == key and v is not None]
        if not given_:
            assert str(key) not in packed["series"]
            continue
        points = decode(packed, key)
        assert points["time"].is_sorted()
        assert set(points.select("time", "value").rows()) <= set(given_)
        assert points["value"].max() == max(value for _, value in given_)
        assert points["value"].min() == min(value for _, value in given_)
        assert max_points == 4 or points.height == len(given_)


def test_thinning_keeps_spikes_flags_gaps_and_the_worst_incident_whole():
    times = np.arange(200_000) * 1000
    times[150_000:] += 5_000_000
    values, flags = np.sin(np.arange(200_000) / 3000), np.ones(200_000, np.int8)
    values[12_345], flags[77_777] = 9, 3
    window = (100_000_000, 100_050_000, [0], [])
    points = decode(pack(times, values, flags, windows=[window], max_points=4000))
    assert points.height < 4500
    assert points.filter(value=9)["time"].to_list() == [12_345_000]
    assert points.filter(pl.col("mark") & 15 == 3)["time"].to_list() == [77_777_000]
    assert points.filter(pl.col("mark") & AFTER_GAP > 0)["time"].to_list() == [155_000_000]
    inside = points.filter(pl.col("time").is_between(*window[:2]))
    assert inside.height == 51
    assert (inside["mark"] & AFTER_THINNING).max() == 0


def test_large_and_extreme_values_and_long_records_survive():
    century = 100 * 365 * 86_400_000
    points = decode(pack([-century, 0, century], [123_456_789.25, 123_456_790.5, np.inf]))
    assert points["time"].to_list() == [-century, 0, century]
    assert points["value"][:2].to_list() == [123_456_789.25, 123_456_790.5]
    assert points["value"][2] > 1e38


def test_size_is_bounded_whatever_the_length_of_the_record():
    scan = perfect_scan(generate_network(40, 30, kinds=["spike"] * 60 + ["drift", "event"]))
    packed = scan_data(scan, max_points=20_000)["readings"]
    assert sum(decode(packed, key).height for key in packed["series"]) < 22_000


def test_times_are_on_the_data_s_own_clock():
    scan = perfect_scan()
    zoned = {
        name: getattr(scan, name).with_columns(
            pl.col(pl.Datetime).dt.replace_time_zone("Asia/Tokyo")
        )
        for name in ("readings", "incidents", "aggregates")
    }
    assert scan_data(replace(scan, **zoned)) == scan_data(scan) | {"zone": "Asia/Tokyo"}
    start = datetime(1970, 1, 1) + timedelta(milliseconds=scan_data(scan)["start"])
    assert start == scan.readings["time"].min()


def test_a_stray_date_does_not_squeeze_the_overview():
    scan = perfect_scan()
    stray = scan.readings.head(1).with_columns(time=datetime(1970, 1, 1))
    usual, data = scan_data(scan), scan_data(replace(scan, readings=scan.readings.vstack(stray)))
    assert data["start"] == 0
    assert data["bulk"] == usual["bulk"] == [usual["start"], usual["end"]]
    assert "dated far from the rest" in data["notes"][-1]


def test_summary_and_data_are_valid_json_despite_nan():
    scan = perfect_scan()
    scan = replace(scan, incidents=scan.incidents.with_columns(size=float("nan")))
    json.dumps(scan_data(scan), allow_nan=False)
    summary = json.loads(json.dumps(scan.summary(), allow_nan=False))
    assert summary["incidents"][0]["size"] is None
    assert datetime.fromisoformat(summary["incidents"][0]["end"]) == scan.incidents["end"][0]
    assert summary["counts"]["flagged"] == (scan.readings["flag"] == 4).sum()
    assert [summary["counts"][key] for key in ("faults", "lies", "events")] == [6, 5, 1]


@pytest.mark.parametrize("make", [empty_scan, perfect_scan])
def test_save_writes_the_frames_and_the_report(make, tmp_path):
    scan = make()
    assert scan.save(tmp_path) == tmp_path / "report.html"
    assert pl.read_parquet(tmp_path / "readings.parquet").equals(scan.readings)
    assert pl.read_parquet(tmp_path / "aggregates.parquet").equals(scan.aggregates)
    assert pl.read_csv(tmp_path / "incidents.csv").shape == scan.incidents.shape
    assert len(list(tmp_path.iterdir())) == 5


def test_no_cell_is_a_formula(tmp_path):
    perfect_scan(names={"s01": "=1+1", "s02": "@cmd"}).save(tmp_path)
    for name in ("sensors.csv", "incidents.csv"):
        with (tmp_path / name).open(encoding="utf-8") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert any("=1+1" in cell for cell in cells)
        assert not any(cell.startswith(("=", "@")) for cell in cells)


def test_a_failed_save_leaves_earlier_output_whole(tmp_path, monkeypatch):
    perfect_scan().save(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(ScanResult, "html", lambda self: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        empty_scan().save(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_save_replaces_neither_an_input_nor_a_user_s_own_file(tmp_path):
    own = tmp_path / "sensors.csv"
    own.write_text("sensor,x,y\n")
    with pytest.raises(InputError, match="not from an earlier scan"):
        empty_scan().save(tmp_path)
    (tmp_path / "report.html").touch()
    with pytest.raises(InputError, match="replace this input"):
        replace(empty_scan(), source=Readings(pl.DataFrame(), paths=(own,))).save(tmp_path)
    assert own.read_text() == "sensor,x,y\n"
