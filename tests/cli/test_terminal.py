import io
import sys
from dataclasses import replace

import polars as pl
import pytest

from motewatch.cli.summary import show_summary
from motewatch.cli.terminal import progress_bar, say
from tests.report.scans import empty_scan, perfect_scan

HOSTILE = {"s01": "[/red]", "s02": "[b]:smile:", "s03": "\x1b]0;x\x07\x9b2J\r", "s04": "\u202eab"}


@pytest.fixture
def terminal(monkeypatch):
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "100"}.items():
        monkeypatch.setenv(name, value)


def test_the_summary_tells_faults_liars_and_events_apart(capsys):
    scan = perfect_scan()
    show_summary(scan)
    blocks = {b.split("\n")[0].split(" (")[0]: b for b in capsys.readouterr().out.split("\n\n")}
    summaries = dict(scan.incidents.select("kind", "summary").rows())
    assert summaries["drift"] in blocks["Worst faults"]
    assert summaries["clone"] in blocks["False data"]
    assert blocks["False data"].count("agree to read") == 1
    assert summaries["event"] in blocks["Real events, whose readings are good"]
    assert "A note." in blocks["Notes"]


def test_unchecked_sensors_are_not_called_healthy(capsys):
    sensors = perfect_scan().sensors.with_columns(status=pl.lit("unchecked"))
    show_summary(replace(empty_scan(), sensors=sensors))
    assert "12 could not be checked" in capsys.readouterr().out


def test_names_are_neither_markup_nor_escape_codes(capsys, terminal):
    scan = perfect_scan(names=HOSTILE)
    sensors = scan.sensors.sort("sensor").filter(pl.col("sensor").is_in(HOSTILE.values()))
    show_summary(replace(scan, sensors=sensors.with_columns(status=pl.lit("faulty"))))
    with progress_bar() as progress:
        progress("Checking " + "".join(HOSTILE.values()), 0.5)
    for text in capsys.readouterr():
        assert "[/red]" in text
        assert "[b]:smile:" in text
        assert not any(code in text for code in ("\x1b]", "\x07", "\x9b", "\u202e"))


def test_a_log_gets_no_progress_bar(capsys):
    with progress_bar() as progress:
        progress("Reading", 0.5)
    assert capsys.readouterr() == ("", "")


def test_a_terminal_without_unicode_still_gets_its_text(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    say("20 °C")
    assert sys.stdout.buffer.getvalue().strip() == b"20 ?C"
