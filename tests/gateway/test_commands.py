from pathlib import Path

import polars as pl
import pytest

from motewatch import InputError
from motewatch.gateway.alerts import to_terminal, to_webhook
from motewatch.gateway.broker import Broker
from motewatch.gateway.results import read_store
from motewatch.gateway.settings import Settings
from tests.gateway.rig import Program, fleet, gateway, until


def test_export_works_on_a_store_in_use_but_a_second_watch_does_not(web, store, tmp_path):
    web.post(fleet(range(100)))
    with Program(tmp_path / "log", "watch", "--store", store, "--listen", "0") as second:
        assert second.process.wait() == 2
        assert second.output() == f"motewatch: {store}: this store is in use by another process\n"
    with Program(tmp_path / "log", "export", store, "--out", tmp_path / "out") as export:
        assert export.process.wait() == 0, export.output()
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "aggregates.parquet",
        "incidents.csv",
        "readings.parquet",
        "report.html",
        "sensors.csv",
    ]
    assert pl.read_parquet(tmp_path / "out" / "readings.parquet").height == 600


def test_an_empty_store_exports_and_a_missing_one_is_named(web, store, tmp_path):
    assert read_store(store).save(tmp_path / "out").exists()
    with pytest.raises(InputError, match="no store here"):
        read_store(tmp_path / "nowhere")


def test_the_live_demo_judges_its_fleet(tmp_path):
    options = "--live", "--out", tmp_path / "demo", "--listen", "127.0.0.1:0"
    with Program(tmp_path / "log", "demo", *options) as demo:
        web = demo.web()
        until(lambda: web.status()["flagged"] > 0 and " opened #" in demo.output())
        assert web.status()["sensors"] == 24
        demo.process.terminate()
        assert demo.process.wait() == 0


def test_a_store_keeps_its_settings_until_others_are_given(store, tmp_path):
    config = tmp_path / "settings.toml"
    for turn, (given, most) in enumerate([(config, -5), (None, 99), (config, 99)]):
        config.write_text(f"[variables.temperature]\nmax = {most}")
        with gateway(store, config=given) as web:
            web.post(fleet(range(100 * turn, 100 * turn + 100)))
            web.settle()
    impossible = read_store(store).readings.sort("time")["kind"].eq_missing("impossible")
    assert impossible[:1100].all()
    assert not impossible[1200:].any()


def test_addresses_are_read_as_operators_type_them():
    sources = ("mqtts://[::1]/v3/app@ttn/devices/+/up", "mqtts://[::1]:8883/a b/#", "mqtts://[::1]")
    assert Settings(Path(), sources).subscription() == (
        Broker("::1", 8883, True),
        ["v3/app@ttn/devices/+/up", "a b/#", "#"],
    )
    assert Settings(Path(), listen="9000").address() == ("127.0.0.1", 9000)
    assert Settings(Path(), listen="[::1]:9000").address() == ("::1", 9000)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"listen": "0.0.0.0:80"}, "needs a token"),
        ({"listen": "localhost"}, "HOST:PORT"),
        ({"listen": "localhost:99999"}, "HOST:PORT"),
        ({"sources": ("http://localhost/a",)}, "not of the form"),
        ({"sources": ("mqtt://me:hunter2@localhost/a",)}, "MOTEWATCH_MQTT_PASSWORD"),
        ({"sources": ("mqtt://me:hunter2/x@localhost/a",)}, "MOTEWATCH_MQTT_PASSWORD"),
        ({"sources": ("mqtt://localhost/#/a",)}, "comes last"),
        ({"sources": ("mqtt://localhost:1/a", "mqtt://localhost:2/a")}, "one broker"),
        ({"alert_topic": "alerts"}, "mqtt://HOST/TOPIC"),
        ({"alert_topic": "mqtt://localhost/#"}, "one topic"),
        ({"keep": "30"}, "such as 12h"),
        ({"keep": "0d"}, "such as 12h"),
        ({"timezone": "Mars/Olympus"}, "not a zone"),
    ],
)
def test_bad_options_are_explained(options, reason):
    with pytest.raises(InputError, match=reason) as error:
        Settings(Path(), **options)
    assert "hunter2" not in str(error.value)


def test_a_webhook_must_be_a_web_address():
    with pytest.raises(InputError, match="http:// or https://"):
        to_webhook("file:///alerts")


def test_a_sensors_name_cannot_steer_the_terminal(capsys):
    incident = {"id": 1, "kind": "spike", "variable": "t", "start": "", "summary": "a\nb"}
    to_terminal({"event": "opened", "incident": {**incident, "sensors": ["\x1b[2J\x9b"]}})
    assert capsys.readouterr().out.removesuffix("\n").isprintable()
