import json
import re
from dataclasses import replace
from datetime import timedelta
from itertools import product

import numpy as np
import polars as pl
import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from motewatch import InputError, scan
from motewatch.api.archive import census, is_archive, layout, scan_archive, source, spill, stages
from motewatch.cli.commands.scan import command
from motewatch.diagnosis import sampling
from motewatch.diagnosis.schema import FLAGGED
from motewatch.readings.extent import measure_extent
from motewatch.readings.generate import START, clean_network, generate_network
from tests.archive.scans import KEYS, agreement, both

FILES = ["aggregates.parquet", "incidents.csv", "readings.parquet", "report.html", "sensors.csv"]


def days(first, stop):
    return pl.col("time").is_between(START + timedelta(first), START + timedelta(stop), "left")


def shifted(frame, where, by):
    return frame.with_columns(pl.col("temperature") + by * where)


@pytest.fixture(scope="module")
def calm():
    return clean_network(12, 60).frame().drop("humidity")


def test_one_piece_a_variable_is_the_in_memory_scan(tmp_path):
    network = generate_network()
    whole, cut = both(tmp_path, network.frame(), 10**6, network.positions)
    assert_frame_equal(cut.readings.collect().sort(KEYS), whole.readings.sort(KEYS))
    assert_frame_equal(cut.incidents, whole.incidents)
    assert_frame_equal(cut.sensors, whole.sensors)
    assert_frame_equal(cut.aggregates.collect(), whole.aggregates)
    assert (cut.notes, cut.overview.units) == (whole.notes, whole.units)
    assert sorted(path.name for path in cut.folder.iterdir()) == FILES


def test_slabs_agree_and_events_are_checked_against_other_variables(tmp_path):
    network = generate_network(24, 40)
    whole, cut = both(tmp_path, network.frame(), 40_000, network.positions)
    assert agreement(whole, cut) >= 0.995
    events = cut.incidents.filter(kind="event")["summary"]
    assert events.str.contains("their (humidity|temperature) moved with it").any()
    assert cut.incidents["group"].count() == whole.incidents["group"].count() > 0
    assert cut.aggregates.collect()["time"].equals(whole.aggregates["time"])


def test_a_fault_across_many_slabs_is_one_incident(tmp_path, calm):
    fault = (pl.col("sensor") == "s05") & days(20, 38)
    _, cut = both(tmp_path, shifted(calm, fault, 2.0), 20_000)
    (incident,) = cut.incidents.filter(pl.col("readings") > 50).to_dicts()
    assert (incident["sensors"], incident["kind"]) == (["s05"], "offset")
    assert incident["size"] == pytest.approx(2, abs=0.2)
    readings = cut.readings.collect()
    assert readings.filter(fault)["flag"].is_in(FLAGGED).mean() > 0.98
    assert readings.filter(incident=incident["id"]).height == incident["readings"]


def test_silences_come_out_whole_and_seams_are_none(tmp_path, calm):
    gap = (pl.col("sensor") == "s02") & days(10, 30)
    dead = (pl.col("sensor") == "s09") & days(3, 99)
    whole, cut = both(tmp_path, calm.filter(~gap & ~dead), 20_000)
    found, wanted = (each.incidents.filter(kind="dropout").drop("id") for each in (cut, whole))
    assert wanted.height == 2
    assert_frame_equal(found, wanted)


def test_a_district_stands_up_to_a_band_of_liars(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLED_READINGS", 80_000)
    network = clean_network(400, 4)
    liars = network.positions.sort("x").head(80)["sensor"].to_list()
    lie = pl.col("sensor").is_in(liars) & days(2, 3)
    frame = shifted(network.frame().drop("humidity"), lie, 3.0)
    whole, cut = both(tmp_path, frame, 80_000, network.positions)
    assert cut.readings.filter(lie).collect()["flag"].is_in(FLAGGED).mean() > 0.9
    assert agreement(whole, cut) >= 0.995
    merged = cut.aggregates.collect()
    assert (merged["mean"] - whole.aggregates["mean"]).abs().max() < 0.1
    assert merged["trusted"].max() == whole.aggregates["trusted"].max()


def test_a_shuffled_long_csv_keeps_every_row(tmp_path, monkeypatch):
    monkeypatch.setattr(census, "BATCH_READINGS", 9_000)
    long = clean_network(6, 20).frame().unpivot(index=["time", "sensor"])
    empty = pl.when(pl.int_range(pl.len()) % 97 > 0).then("value")
    frame = pl.concat([long, long.head(40)]).with_columns(empty)
    frame = frame.with_columns(pl.col("time").dt.replace_time_zone("UTC"))
    whole, cut = both(tmp_path, frame.sample(fraction=1, shuffle=True, seed=0), 6_000, name="a.csv")
    assert agreement(whole, cut) >= 0.995
    assert cut.notes == whole.notes


def test_sensors_and_variables_without_a_value_are_left_out(tmp_path, calm, monkeypatch):
    monkeypatch.setattr(census, "BATCH_READINGS", 4_000)
    given = calm.head(9_000).sort("sensor", descending=True)
    blank = pl.when(pl.col("sensor") != "s04").then("temperature")
    given.with_columns(blank, rain=pl.lit(None, pl.Float64)).write_parquet(tmp_path / "a.parquet")
    cut = scan_archive(tmp_path / "a.parquet", tmp_path / "out")
    found = cut.readings.collect().select("time", "sensor", temperature="value")
    assert_frame_equal(found, given.filter(pl.col("sensor") != "s04"))


def test_the_report_counts_all_readings_but_holds_few(tmp_path, calm, monkeypatch):
    monkeypatch.setattr(stages, "SHOWN_READINGS", 4_000)
    spike = (pl.col("sensor") == "s03") & (pl.col("time") == START + timedelta(9))
    _, cut = both(tmp_path, shifted(calm, spike, 25.0), 30_000)
    shown = cut.overview.readings
    assert shown.height < 6_000
    assert shown.filter(spike)["flag"].item() in FLAGGED
    page = re.search(r'"counts":\s*(\{.*?\})', cut.report.read_text())
    assert json.loads(page[1]) == cut.summary()["counts"]
    assert cut.summary()["counts"]["readings"] == calm.height


def test_a_failed_run_leaves_earlier_output_whole(tmp_path, calm):
    calm.head(3_000).write_parquet(tmp_path / "a.parquet")
    calm.head(6_000).write_parquet(tmp_path / "b.parquet")
    out = scan_archive(tmp_path / "a.parquet", tmp_path / "out").folder
    before = {path: path.read_bytes() for path in out.iterdir()}

    def interrupt(stage, _share):
        if stage.startswith("Writing"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        scan_archive(tmp_path / "b.parquet", out, progress=interrupt)
    assert {path: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"piece_readings": 5}, "at least 1,000"),
        ({"method": "nope"}, "no method 'nope'"),
        ({"config": {"variables": {"tmp": {"min": 0}}}}, "the settings name 'tmp'"),
        ({"sensors": pl.DataFrame({"sensor": ["z"], "x": [0], "y": [0]})}, "has a position"),
    ],
)
def test_bad_arguments_are_named(tmp_path, calm, arguments, message):
    calm.head(500).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match=message):
        scan_archive(tmp_path / "a.parquet", tmp_path / "out", **arguments)


@pytest.mark.parametrize("kind", ["csv", "parquet", "ndjson"])
def test_only_large_csv_and_parquet_files_are_archives(tmp_path, calm, monkeypatch, kind):
    path = tmp_path / f"a.{kind}"
    getattr(calm, f"write_{kind}")(path)
    monkeypatch.setattr(source, "IN_MEMORY_READINGS", calm.height * 1.2)
    assert not is_archive(path)
    monkeypatch.setattr(source, "IN_MEMORY_READINGS", calm.height * 0.8)
    assert is_archive(path) == (kind != "ndjson")


@pytest.mark.twin
@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(1, 400), st.integers(1, 40_000), st.integers(1, 30), st.booleans())
def test_rows_are_dealt_to_their_owner_and_to_those_beside_it(sensors, steps, pieces, placed):
    rng, size = np.random.default_rng(0), -(-sensors * steps // pieces)
    counts, last = np.full(sensors, steps), np.full(sensors, steps - 1)
    extent = measure_extent(np.arange(steps), np.zeros(steps, int), np.ones(steps))
    extent = replace(extent, counts=counts, first=0 * last, last=last)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "SAMPLED_READINGS", 10_000)
        plan = layout.lay_out(extent, rng.random((sensors, 2)) if placed else None, size)
    assert sorted(np.concatenate(plan.owned)) == list(range(sensors))
    codes, times = rng.integers(sensors, size=60), rng.integers(steps, size=60)
    starts, order = spill.deal(plan, times, codes, sensors)
    spans = [[span] for span in zip(plan.starts, plan.stops, strict=True)]
    blocks = zip(plan.sample.starts, plan.sample.stops, strict=True) if plan.sample else None
    spans.append([*blocks, (steps - 1, steps)] if blocks else [])
    for piece, (seen, own) in enumerate(product(plan.seen, spans)):
        assert order[starts[piece] : starts[piece + 1]].tolist() == [
            row
            for row in range(60)
            if codes[row] in seen and any(first <= times[row] < stop for first, stop in own)
        ]


def test_files_with_other_columns_and_times_in_other_units_add_no_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(census, "BATCH_READINGS", 3_000)
    rows, folder = clean_network(6, 20).frame(), tmp_path / "in"
    folder.mkdir()
    for day in range(20):
        part = rows.filter(days(day, day + 1)).cast({"time": pl.Datetime("ns" if day else "ms")})
        part.drop(["humidity"] * (day % 7 == 3)).write_parquet(folder / f"{day:02}.parquet")
    cut = scan_archive(folder, tmp_path / "out", piece_readings=6_000)
    assert agreement(scan(folder), cut) >= 0.999


def test_the_command_switches_to_pieces_by_itself(tmp_path, calm, monkeypatch):
    monkeypatch.setattr(source, "IN_MEMORY_READINGS", 1_000)
    calm.head(5_000).write_csv(tmp_path / "a.csv")
    app = typer.Typer()
    app.command()(command)
    arguments = [str(tmp_path / "a.csv"), "--out", str(tmp_path / "out")]
    summary = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert summary["counts"]["readings"] == 5_000
    refused = CliRunner().invoke(app, [*arguments, "--clean", str(tmp_path / "clean.csv")])
    assert "--clean needs a scan in memory" in str(refused.exception)
