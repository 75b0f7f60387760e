import json
import sys

import pytest

from motewatch.cli.app import main
from tests.readings.files import table


@pytest.fixture
def inspect(tmp_path, monkeypatch, capsys):
    def run(text, *arguments):
        (tmp_path / "r.csv").write_text(text, encoding="utf-8")
        monkeypatch.setattr(sys, "argv", ["", "inspect", str(tmp_path / "r.csv"), *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_it_shows_each_columns_role_and_keeps_text_inert(inspect):
    code, out, _ = inspect(table("time,node,RECORD,temp (°C)", "\x1b[31m[b]a,1,20.5"))
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert code == 0
    assert {"node sensor id", "RECORD left out: counters and ids", "temp (°C) values of temp"} <= {
        *lines
    }
    assert "temp °C 1 4 0 0 600 20.5 20.5 20.5" in lines
    assert r"Sensors: 1 (\x1b[31m[b]a)" in lines


def test_json_with_options(inspect):
    text = table("", "a,1.5,7", "a,-1,7")
    options = ["--columns", "when, who, p, q", "--sensor-column", "who", "--value-column", "p"]
    summary = json.loads(inspect(text, "--json", *options, "--missing", "-1")[1])
    assert summary["sensors"] == ["a"]
    (variable,) = summary["variables"]
    assert (variable["readings"], variable["missing"], variable["repeated"]) == (8, 4, 4)


def test_an_ambiguous_file_gets_one_line(inspect):
    code, out, err = inspect("time,temp\n01/02/2024 10:00,1\n")
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert "r.csv" in err
    assert "--date-order dmy" in err
