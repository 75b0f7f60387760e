import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from motewatch import InputError, simulate
from motewatch.cli.app import app
from motewatch.network.registry import all_protocols
from motewatch.readings.generate import generate_network

NETWORK = generate_network(12, 6, kinds=["offset", "spike"])
SMALL = {"nodes": 12, "steps": 600}
TROUBLES = {"loss": 0.2, "deaths": 1, "kill_leaders": True, "compromised": 1}


def test_the_command_compares_every_protocol_on_a_recording(tmp_path):
    hostile = {"s01": "<script>x</script>", "s02": "=1+1"}
    NETWORK.frame().with_columns(pl.col("sensor").replace(hostile)).write_csv(tmp_path / "in.csv")
    arguments = ["simulate", str(tmp_path / "in.csv"), "--tolerance", "0.5", "--out", str(tmp_path)]
    shown = CliRunner().invoke(app, arguments, catch_exceptions=False).output
    table = pl.read_csv(tmp_path / "protocols.csv")
    wanted = ["protocol", "messages", "bytes", "joules", "precision", "recall", "max_error"]
    assert table.columns[:7] == wanted
    assert table["protocol"].to_list() == list(all_protocols())
    rows = table.rows_by_key("protocol", named=True, unique=True)
    assert (rows["central"]["precision"], rows["central"]["recall"]) == (1, 1)
    assert rows["kalman"]["recall"] > 0.8
    assert rows["hold"]["max_error"] <= 0.5
    assert rows["hold"]["bytes_vs_central"] == rows["hold"]["bytes"] / rows["central"]["bytes"]
    assert all(f"  {name} " in shown for name in rows)
    assert "<script>x" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ",'=1+1," in (tmp_path / "nodes.csv").read_text()


def test_the_help_names_every_protocol():
    shown = CliRunner().invoke(app, ["simulate", "--help"]).output
    assert [name for name in all_protocols() if name not in shown] == []


def test_a_seed_repeats_a_run_exactly():
    first, again, other = (
        simulate(protocol="d3,kalman,ken,bbq", **SMALL, **TROUBLES, seed=seed) for seed in (1, 1, 2)
    )
    for name in ("protocols", "nodes", "roc", "aggregates", "spans"):
        assert_frame_equal(getattr(first, name), getattr(again, name), check_exact=True)
    assert not first.protocols.equals(other.protocols)


def test_compromised_leaders_are_named():
    result = simulate(protocol="kalman", **SMALL, compromised_leaders=1)
    liar = result.sensors[result.roles.index("compromised leader")]
    assert set(result.spans.filter(verdict="forged")["sensor"]) == {liar}


@pytest.mark.parametrize(("sensors", "steps"), [(1, 2), (2, 40), (5, 300)])
def test_tiny_and_constant_recordings_run(sensors, steps, tmp_path):
    columns = {f"mote{number}": np.full(steps, 20.0) for number in range(sensors)}
    frame = pl.DataFrame({"time": NETWORK.times[:steps]} | columns).unpivot(
        index="time", variable_name="sensor"
    )
    result = simulate(frame, **TROUBLES)
    assert result.protocols.height == len(all_protocols())
    assert result.save(tmp_path).exists()


def test_cells_and_radio_follow_the_user(tmp_path):
    rooms = "".join(f"{name},{'ab'[number % 2]}\n" for number, name in enumerate(NETWORK.sensors))
    (tmp_path / "cells.csv").write_text("sensor,room\n" + rooms)
    given = NETWORK.frame(), NETWORK.positions
    result = simulate(*given, protocol="hold", variable="Humidity", cells=tmp_path / "cells.csv")
    assert result.topology.members[12] == (0, 2, 4, 6, 8, 10)
    assert "humidity" in result.headline
    assert "lorawan" in result.headline
    assert "too far" in simulate(*given, protocol="hold", radio="802.15.4").notes[-1]
    with pytest.raises(InputError, match="sensor 's02'"):
        simulate(*given, cells=pl.DataFrame({"sensor": ["s01"], "room": ["a"]}))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"protocol": "d4"}, "no protocol is named 'd4'"),
        ({"loss": 20}, "such as 0.2"),
        ({"tolerance": float("nan")}, "tolerance"),
        ({"confidence": 95}, "such as 0.95"),
        ({"deaths": 13}, "deaths must be 0 to 12"),
        ({"radio": "wifi"}, "choose from 802.15.4"),
        ({"variable": "wind"}, "choose from temperature"),
        ({"steps": 10**9}, "too large"),
        ({"cell_size": 0}, "at least 2"),
        ({"data": NETWORK.frame()}, "not a recording"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        simulate(**SMALL | arguments)


@pytest.mark.parametrize("name", ["nodes.csv", "report.html"])
def test_saving_replaces_only_an_earlier_simulation(tmp_path, name):
    result = simulate(protocol="hold", **SMALL)
    result.save(tmp_path / "earlier")
    result.save(tmp_path / "earlier")
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="not from an earlier simulation"):
        result.save(tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_times_keep_their_zone():
    zoned = NETWORK.frame().with_columns(pl.col("time").dt.replace_time_zone("Asia/Tokyo"))
    aggregates = simulate(zoned, protocol="kalman").aggregates
    assert aggregates["time"].to_list() == zoned["time"].unique().sort().to_list()
    assert aggregates.schema["time"].time_zone == "Asia/Tokyo"


def test_a_generated_network_can_be_too_small_for_most_faults():
    assert simulate(nodes=3, steps=20, protocol="central").protocols["share_sent"].item() == 1
