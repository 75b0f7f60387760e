import json
import shutil
import socket
import subprocess

import pytest
from paho.mqtt.enums import MQTTProtocolVersion

from motewatch.gateway import subscriber
from motewatch.gateway.results import read_store
from tests.browser import missing_tool
from tests.gateway.rig import PATIENCE, Mosquitto, fleet, gateway, until
from tests.gateway.test_http import limit_pages


def messages(records):
    return [(f"farm/{record['sensor']}", json.dumps(record)) for record in records]


def connected(web):
    until(lambda: web.status()["status"] == "ok")


def test_a_mixed_fleet_is_read_and_nonsense_stops_nothing(broker, store):
    broker.publish(("loft/sensor/stale/state", "1"), retain=True)
    with gateway(store, f"{broker.url}/#") as web:
        connected(web)
        broker.publish(
            ("loft/sensor/temperature/state", "20.5"),
            ("farm/junk", b"\xff\x00{"),
            ("zigbee2mqtt/bridge/state", "online"),
            ("zigbee2mqtt/hall", '{"temperature": 21, "linkquality": 9}'),
            *[("influx", "air,node=n1 temperature=22 1700000000")] * 2,
        )
        until(lambda: web.status()["messages"] == 7)
        status = web.status()
        assert [each["source"] for each in web.get("/api/rejected")] == ["farm/junk"]
    assert [status[name] for name in ("rejected", "ignored", "duplicates")] == [1, 2, 1]
    stored = read_store(store).readings.select("sensor", "value").rows()
    assert sorted(stored) == [("hall", 21), ("loft", 20.5), ("n1", 22)]


@pytest.mark.parametrize("version", [MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311])
def test_what_is_published_while_the_gateway_is_away_waits_for_it(
    broker, store, version, monkeypatch
):
    monkeypatch.setattr(subscriber, "_PROTOCOLS", (version,))
    with gateway(store, f"{broker.url}/farm/+", f"{broker.url}/old") as web:
        connected(web)
    broker.publish(*messages(fleet(range(250))))
    broker.restart()
    with gateway(store, f"{broker.url}/farm/+") as web:
        until(lambda: web.status()["readings"] == 1500)
        connected(web)
        broker.publish(("old", "1"), ("farm/last", "2"))
        until(lambda: web.status()["readings"] > 1500)
    assert read_store(store).readings.filter(variable="last").height == 1
    assert read_store(store).readings.height == 1501


def test_a_broker_without_mqtt_5_is_asked_again_in_mqtt_3(store):
    versions = []
    with socket.create_server(("127.0.0.1", 0)) as old_broker:
        old_broker.settimeout(PATIENCE)
        with gateway(store, f"mqtt://127.0.0.1:{old_broker.getsockname()[1]}/a"):
            for _ in range(2):
                with old_broker.accept()[0] as connection:
                    versions.append(connection.recv(1000).partition(b"MQTT")[2][0])
                    connection.sendall(b"\x20\x02\x00\x01")
    assert versions == [5, 4]


def test_nothing_is_acknowledged_while_the_disk_is_full(broker, store):
    with gateway(store, f"{broker.url}/farm/#") as web:
        connected(web)
        limit_pages(web, 1)
        broker.publish(*messages(fleet(range(300))))
        until(lambda: "disk is full" in str(web.status()["problems"]))
    with gateway(store, f"{broker.url}/farm/#") as web:
        until(lambda: web.status()["readings"] == 1800)


def test_alerts_go_to_a_topic_and_are_not_read_back(broker, store):
    heard, subscribed = [], []
    records = fleet(range(340), broken=lambda sensor, step: sensor == 1 and step >= 300)
    with broker.client() as client, gateway(store, broker.url, alert_topic="alerts") as web:
        client.on_message = lambda _, __, message: heard.append(json.loads(message.payload))
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.subscribe("alerts", 1)
        until(lambda: subscribed)
        connected(web)
        web.post(records)
        until(lambda: heard and heard == web.get("/api/alerts"))
        until(lambda: web.status()["ignored"] == len(heard))
        assert web.status()["readings"] == len(records)
    assert ["s1"] in [alert["incident"]["sensors"] for alert in heard]


def test_tls_and_a_password_come_from_the_environment(tmp_path, store, monkeypatch):
    for program in ("openssl", "mosquitto_passwd"):
        if not shutil.which(program):
            missing_tool(f"{program} is not installed")
    cert, key, passwords = (str(tmp_path / name) for name in ("cert.pem", "key.pem", "passwords"))
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=t"
    rest = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*make.split(), *rest], check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, "mote", "pw"], check=True)

    def log_in(client):
        client.tls_set(cert)
        client.username_pw_set("mote", "pw")

    lines = f"certfile {cert}", f"keyfile {key}", f"password_file {passwords}"
    with Mosquitto(tmp_path, *lines) as broker:
        address = broker.url.replace("mqtt", "mqtts")
        with gateway(store, address) as web:
            until(lambda: "certificate verify failed" in str(web.status()["problems"]))
        monkeypatch.setenv("MOTEWATCH_MQTT_CA", cert)
        with gateway(store, address) as web:
            until(lambda: "MOTEWATCH_MQTT_PASSWORD" in str(web.status()["problems"]))
            assert web.request("GET", "/health")[0] == 503
        monkeypatch.setenv("MOTEWATCH_MQTT_USERNAME", "mote")
        monkeypatch.setenv("MOTEWATCH_MQTT_PASSWORD", "pw")
        with gateway(store, address) as web:
            connected(web)
            broker.publish(*messages(fleet([0])), prepare=log_in)
            until(lambda: web.status()["readings"] == 6)
