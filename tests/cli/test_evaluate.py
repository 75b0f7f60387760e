import json
from dataclasses import replace
from datetime import datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewatch import InputError, evaluate
from motewatch.readings import ReadOptions, read_readings
from motewatch.readings.generate import generate_network
from tests.cli.program import motewatch, refusal
from tests.report.scans import empty_scan

HOURS = [datetime(2024, 3, 1) + timedelta(hours=hour) for hour in range(48)]


def verdicts(flags, sensors=("007", "b"), variables=("temp",), zone=None):
    """Two days of hourly readings, good but for ``flags``: {(sensor, variable, hour): flag}."""
    rows = [
        (time, sensor, variable, flags.get((sensor, variable, hour), 1))
        for variable in variables
        for sensor in sensors
        for hour, time in enumerate(HOURS)
    ]
    frame = pl.DataFrame(rows, ["time", "sensor", "variable", "flag"], orient="row")
    zoned = frame.with_columns(pl.col("time").dt.replace_time_zone(zone))
    return replace(empty_scan(), readings=zoned)


FLAGS = {("007", "temp", hour): 4 for hour in (2, 3, 9)} | {("007", "temp", 5): 9}


def tallies(evaluation):
    return evaluation.scores.select("readings", "wrong", "flagged", "hits").row(0)


@given(
    st.sets(st.integers(0, 47)),
    st.lists(st.tuples(st.integers(0, 40), st.integers(0, 7)), min_size=1, max_size=5),
)
def test_figures_match_their_definitions(flagged, spans):
    half_past = timedelta(minutes=30)
    labels = pl.DataFrame(
        [("b", HOURS[start], HOURS[start + length] + half_past) for start, length in spans],
        ["sensor", "start", "end"],
        orient="row",
    )
    result = evaluate(verdicts({("b", "temp", hour): 3 for hour in flagged}), labels)
    wrong = {hour for start, length in spans for hour in range(start, start + length + 1)}
    hits = len(wrong & flagged)
    assert result.precision == (hits / len(flagged) if flagged else None)
    assert result.recall == hits / len(wrong)
    assert result.f1 == 2 * hits / (len(wrong) + len(flagged))
    assert result.scores["stretches"][0] == sum(hour - 1 not in wrong for hour in wrong)
    assert result.disagreements["time"].to_list() == [HOURS[h] for h in sorted(wrong ^ flagged)]


@pytest.mark.parametrize(
    ("text", "wrong", "hits"),
    [
        ("sensor,start,end\n007,2024-03-01 02:00,2024-03-01 06:00\n", 4, 2),
        ("Station;From;To\n7;2024-03-01 02:00;2024-03-01 06:00\n", 4, 2),
        ("sensor,start,end\nB,2024-03-01,2024-03-01\n", 24, 0),
        ("sensor,start,end\nb,2024-03-02 22:00,\n", 2, 0),
        ("sensor,start,end\nb,02/03/2024 22:00,13/03/2024 00:00\n", 2, 0),
        ("sensor,start,end\n,2024-03-01 02:00,2024-03-01 02:00\n", 2, 1),
        ("sensor,start,end,kind\nb,2024-03-01 01:00,,event\n7,,2024-03-01 02:00,stuck\n", 3, 1),
        ("sensor,start,end\nz,2024-03-01 01:00,\n007,2024-03-01 09:00,2024-03-01 09:00\n", 1, 1),
    ],
)
def test_intervals_as_people_type_them(text, wrong, hits):
    assert tallies(evaluate(verdicts(FLAGS), text.encode())) == (95, wrong, 3, hits)


@pytest.mark.parametrize(
    ("good", "bad", "options"),
    [
        ("0", "1", {}),
        ("0.0", "1.0", {}),
        ("FALSE", "TRUE", {}),
        ("", "x", {}),
        ("ok", "Spike", {}),
        ("1", "4", {"wrong": [3, 4]}),
        ("1", "-1", {"wrong": "-1"}),
    ],
)
def test_label_columns_as_people_type_them(good, bad, options):
    rows = [f"{t},007,20.5,{bad if h in (3, 4) else good}" for h, t in enumerate(HOURS)]
    text = "\n".join(["time,sensor,temp,label", *rows]).encode()
    scan = verdicts(FLAGS, ["007"])
    assert tallies(evaluate(scan, text, **options)) == (47, 2, 3, 1)
    assert tallies(evaluate(replace(scan, source=read_readings(text)), **options)) == (47, 2, 3, 1)


def test_labels_of_a_row_of_a_variable_and_of_a_time():
    scan = verdicts({("b", "rh", 1): 4, ("b", "temp", 2): 4}, variables=["temp", "rh"])
    marks = [hour == 1 for hour in range(48)]
    rows = pl.DataFrame({"time": HOURS, "sensor": "b", "label": marks})
    assert tallies(evaluate(scan, rows)) == (48, 1, 2, 1)
    assert tallies(evaluate(scan, rows, variable="temp")) == (48, 1, 1, 0)
    assert tallies(evaluate(scan, rows.with_columns(variable=pl.lit("rh")))) == (48, 1, 1, 1)
    assert tallies(evaluate(scan, rows.drop("sensor"))) == (48, 1, 2, 1)
    each = evaluate(scan, rows.with_columns(label_rh="label", temp_label=False))
    assert each.scores.select("variable", "f1").rows() == [(None, 2 / 3), ("rh", 1), ("temp", 0)]
    assert "Left out 96 readings without a label." in each.notes


def test_label_times_meet_the_readings_zone():
    labels = b"sensor,start,end\n007,2024-03-01T01:00Z,2024-03-01T02:00Z\n"
    assert evaluate(verdicts(FLAGS, zone="Europe/Paris"), labels).recall == 1
    paris = ReadOptions(timezone="Europe/Paris")
    assert evaluate(verdicts(FLAGS), labels, options=paris).recall == 1
    local = labels.replace(b"Z", b"")
    assert evaluate(verdicts(FLAGS, zone="Europe/Paris"), local).recall == 0.5
    assert (
        evaluate(
            verdicts(FLAGS, zone="Europe/Paris"), local, options=ReadOptions(timezone="UTC")
        ).recall
        == 1
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sensor,start,end\nb,2024-03-02 01:00,2024-03-01 01:00\n", "before its start"),
        ("sensor,start,end\nb,2024-03-01 01:00,soon\n", "'soon'"),
        ("sensor,start,end\nb,01/03/2024 01:00,02/03/2024 01:00\n", "--date-order"),
        ("sensor,start,end\nb,2024-03-01T01:00Z,2024-03-01T02:00Z\n", "--timezone"),
        ("sensor,start,end\nq,2024-03-01 01:00,2024-03-01 02:00\n", "no labelled sensor"),
        ("start,end\n2024-03-01 01:00,2024-03-01 02:00\n", "sensor column"),
        ("time,sensor,label\n2024-03-01 01:00,b,4\n", "--wrong"),
        ("time,sensor,label\n2020-03-01 01:00,b,1\n", "no label is at the time"),
        ("time,sensor,remark\n2024-03-01 01:00,b,1\n", "--label-column"),
    ],
)
def test_unusable_labels_are_explained(text, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(verdicts(FLAGS), text.encode())


def test_files_to_scan_and_a_saved_scan_measure_the_same(tmp_path):
    network = generate_network(8, 4, step_minutes=20, kinds=["impossible"])
    rows = network.labelled().filter(variable="temperature")
    rows = rows.select("time", "sensor", temperature="value", broken=pl.col("wrong").cast(pl.Int8))
    rows.write_csv(tmp_path / "labels.csv")
    (tmp_path / "in").mkdir()
    for (sensor,), own in rows.group_by("sensor"):
        own.drop("sensor").write_csv(tmp_path / "in" / f"{sensor}.csv")

    direct = motewatch("evaluate", tmp_path / "in", "--label-column", "Broken", "--json")
    figures = json.loads(direct.out)
    assert (figures["readings"], figures["recall"]) == (rows.height, 1)
    motewatch("scan", tmp_path / "in", "--value-column", "temperature", "--out", tmp_path / "out")
    saved = ["evaluate", tmp_path / "out", "--labels", tmp_path / "labels.csv"]
    shown = motewatch(*saved, "--label-column", "broken").out.splitlines()[1].split()
    assert shown[:4] == ["all", *(f"{figures[key]:.3f}" for key in ("precision", "recall", "f1"))]
    assert "--labels" in refusal(*saved[:2])
    assert "finished" in refusal(*saved, "--method", "lof")


@pytest.mark.parametrize(("name", "column"), [("isanomaly", None), ("mark", "mark")])
def test_the_scan_never_sees_the_labels(name, column, monkeypatch):
    seen = []

    def spy(source, **options):
        seen.extend(source.frame["variable"].unique())
        return verdicts(FLAGS, ["007"])

    monkeypatch.setattr("motewatch.api.scan.scan", spy)
    marks = [int(hour in (3, 4)) for hour in range(48)]
    rows = pl.DataFrame({"time": HOURS, "sensor": "007", "temp": 20.5, name: marks})
    assert tallies(evaluate(rows, label_column=column)) == (47, 2, 3, 1)
    assert seen == ["temp"]
