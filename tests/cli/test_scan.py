import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from motewatch.readings.generate import generate_network
from tests.cli.program import motewatch, refusal


@pytest.fixture
def network(tmp_path, monkeypatch):
    """A sensor that reads 122 °C for a while, in readings.csv in the working folder."""
    monkeypatch.chdir(tmp_path)
    network = generate_network(8, 4, step_minutes=20, kinds=["impossible"])
    network.frame().write_csv("readings.csv")
    network.positions.write_csv("places.csv")
    return network


def test_a_scan_names_the_broken_sensor_and_writes_its_results(network):
    before = Path("readings.csv").read_bytes()
    run = motewatch("scan", "readings.csv", "--sensors", "places.csv")
    assert (run.status, run.err) == (0, "")
    lines = run.out.splitlines()
    assert lines[0].startswith(f"{network.labelled().height:,} readings from 8 sensors")
    assert lines[lines.index("Sensors to visit") + 2].split()[0] == network.planted["sensors"][0][0]
    report = Path(lines[-1].removeprefix("Report: "))
    assert report == Path("motewatch-scan/report.html")
    assert "<h1>Scan of readings.csv</h1>" in report.read_text(encoding="utf-8")
    assert Path("readings.csv").read_bytes() == before


def test_json_is_all_that_is_printed_even_when_incidents_set_the_status(network):
    run = motewatch("scan", "readings.csv", "--json", "--out", "deep/er", "--fail-on", "any")
    summary = json.loads(run.out)
    assert run.status == 1
    assert summary["sensors"][0]["sensor"] == network.planted["sensors"][0][0]
    assert summary["counts"]["incidents"] == pl.read_csv("deep/er/incidents.csv").height
    assert Path(summary["report"]).is_file()


@pytest.mark.parametrize(("kinds", "status"), [("lie", 0), ("clone,Fault", 1)])
def test_only_the_chosen_incidents_set_the_status(network, kinds, status):
    assert motewatch("scan", "readings.csv", "--fail-on", kinds).status == status


@pytest.mark.parametrize(("name", "read"), [("c.csv", pl.read_csv), ("c.xlsx", pl.read_excel)])
def test_the_cleaned_file_has_the_same_rows_without_the_wrong_values(network, name, read):
    assert motewatch("scan", "readings.csv", "--clean", name).status == 0
    cleaned = read(name)
    assert cleaned["sensor"].equals(network.frame()["sensor"])
    assert (cleaned["temperature_flag"] >= 3).sum() >= network.wrong["temperature"].sum() > 0
    assert cleaned["temperature"].max() < 100


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.csv"], "absent.csv"),
        (["places.csv"], "time"),
        (["readings.csv", "--fail-on", "rust"], "'rust' is no kind of incident"),
        (["readings.csv", "--method", "guess"], "guess"),
        (["readings.csv", "--time-column", "when"], "when"),
        (["readings.csv", "--out", "places.csv"], "must be a folder"),
        (["readings.csv", "--clean", "clean.txt"], ".csv or .xlsx"),
        (["readings.csv", "--clean", "readings.csv"], "replace this input"),
        (["readings.csv", "--clean", "motewatch-scan/sensors.csv"], "another --clean"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(network, arguments, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in refusal("scan", *arguments)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_help_loads_no_heavy_library():
    code = "import sys, motewatch.cli.app; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, check=True, text=True
    )
    assert not {"numpy", "polars", "numba", "plotly"} & set(loaded.stdout.split())
