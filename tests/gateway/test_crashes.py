import http.client
import json
import random
import threading
import time
from collections import defaultdict
from itertools import count

from motewatch.gateway.results import read_store
from tests.gateway.rig import Program, Web, fleet, free_port, query, until, webhook

KILLS = 20
SENSORS = 12


def broken(sensor, step):
    return step >= 200 and step % 100 < 25 and sensor == step // 100 % SENSORS


class Load(threading.Thread):
    """Sends half of a fleet by MQTT and half by HTTP, repeating what is not acknowledged."""

    def __init__(self, client, web):
        super().__init__(daemon=True)
        self.client, self.web = client, web
        self.sent, self.published, self.enough = [], [], False

    def run(self):
        for first in count(0, 5):
            records = fleet(range(first, first + 5), SENSORS, broken=broken)
            for record in records[::2]:
                self.published.append(self.client.publish("farm/all", json.dumps(record), 1))
            until(lambda records=records: self.post(records[1::2]))
            self.sent += records
            if self.enough:
                return

    def post(self, records):
        try:
            return self.web.post(records)[0] == 200
        except (OSError, http.client.HTTPException, ValueError):
            return False


def test_sigkill_and_broker_restarts_lose_no_reading_and_no_alert(broker, store, tmp_path):
    chance, port = random.Random(0), free_port()
    web = Web(f"http://127.0.0.1:{port}")
    with webhook() as hook, broker.client() as client:
        options = "--store", store, "--listen", f"127.0.0.1:{port}", "--webhook", hook.url
        load = Load(client, web)

        def start():
            return Program(tmp_path / "log", "watch", f"{broker.url}/farm/#", *options)

        for kill in range(KILLS):
            with start() as program:
                until(lambda program=program: program.web().status()["status"] == "ok")
                if kill == 0:
                    load.start()
                # Die only once this life has judged something, and then at any moment.
                before = web.status()["judged"]
                until(lambda before=before: web.status()["judged"] > before)
                if kill in (6, 13):
                    broker.restart()
                time.sleep(chance.uniform(0, 0.5))
        with start() as program:
            load.enough = True
            load.join()
            until(lambda: program.web().status()["readings"] >= len(load.sent))
            web.settle()
            until(lambda: web.status()["undelivered"] == 0)
            program.process.terminate()
            assert program.process.wait() == 0

    readings = read_store(store).readings
    stored = zip(readings["time"].dt.epoch("s"), readings["sensor"], readings["value"], strict=True)
    assert sorted(stored) == sorted(tuple(record.values()) for record in load.sent)
    assert query(store, "SELECT total FROM counters WHERE name = 'failures'") == []

    alerts = {alert["id"]: alert for alert in hook.alerts}
    assert list(alerts) == [number for (number,) in query(store, "SELECT id FROM outbox")]
    assert all(alert == alerts[alert["id"]] for alert in hook.alerts)
    events = defaultdict(list)
    for alert in alerts.values():
        events[alert["incident"]["id"]].append(alert["event"])
    incidents = query(store, "SELECT id, open FROM incidents")
    assert len(incidents) >= 3
    assert events == {number: ["opened", "closed"][: 2 - is_open] for number, is_open in incidents}
    print(f"{len(load.sent):,} readings, {len(alerts):,} alerts, {len(hook.alerts):,} deliveries")
