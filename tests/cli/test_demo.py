import json
import shlex
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

from motewatch.api.demo import compare
from motewatch.readings.generate import PLANTED_KINDS, generate_network
from tests.cli.program import motewatch, refusal
from tests.report.scans import perfect_incidents


def test_the_demo_finds_what_it_plants_and_can_be_repeated_by_hand(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = motewatch("demo", "--out", "my demo")
    assert run.status == 0
    rows = {line.split()[0]: line for line in run.out.splitlines() if line.strip()}
    assert [kind for kind in PLANTED_KINDS if " found " not in rows[kind]] == []

    _, *again = shlex.split(run.out.split("Scan it yourself: ")[1])
    assert motewatch(*again).status == 0
    incidents = [
        Path(folder, "incidents.csv").read_bytes() for folder in ("my demo", "motewatch-scan")
    ]
    assert incidents[0] == incidents[1]
    measured = motewatch("evaluate", "my demo", "--labels", "my demo/demo-planted.csv", "--json")
    assert json.loads(measured.out)["f1"] > 0.8


@pytest.mark.parametrize(
    ("kind", "spoil", "outcome", "others"),
    [
        ("drift", lambda found: found, "found", 0),
        ("drift", lambda found: found.with_columns(kind=pl.lit("offset")), "found as offset", 0),
        ("drift", lambda found: found.with_columns(end="start"), "found in part", 0),
        ("drift", lambda found: found.with_columns(variable=pl.lit("wind")), "missed", 1),
        ("spike", lambda found: found, "found", 0),
        (
            "spike",
            lambda found: found.with_columns(pl.col("start", "end") + timedelta(1)),
            "missed",
            1,
        ),
        ("liars", lambda found: found.head(2), "found on 2 of 3", 0),
        ("liars", lambda found: found.with_columns(group=None), "found as offset", 0),
        ("event", lambda found: found.with_columns(kind=pl.lit("drift")), "taken for drift", 0),
    ],
)
def test_the_demo_is_honest_about_what_was_not_found(kind, spoil, outcome, others):
    network = generate_network(8, 4, kinds=[kind])
    planted, unexplained = compare(network.planted, spoil(perfect_incidents(network)))
    assert (planted["outcome"].item(), unexplained.height) == (outcome, others)


def test_live_is_handed_to_the_gateway(monkeypatch):
    calls = []
    monkeypatch.setattr("motewatch.gateway.demo.run_live_demo", lambda *given: calls.append(given))
    assert motewatch("demo", "--live", "--out", "here", "--listen", "127.0.0.1:0").status == 0
    assert calls == [(Path("here"), "127.0.0.1:0")]
    assert "needs --live" in refusal("demo", "--listen", "127.0.0.1:0")
