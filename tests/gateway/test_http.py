import base64
import gzip
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from motewatch.diagnosis.schema import FLAGGED
from motewatch.gateway import web as limits
from motewatch.gateway.results import read_store
from tests.gateway.rig import fleet, gateway, until, webhook


def test_readings_are_stored_once_however_they_are_sent(web, store):
    records = fleet(range(50))
    frame = pl.DataFrame(records)
    assert web.post(records) == (200, {"stored": 300, "duplicates": 0, "notes": []})
    again = [
        (frame.with_columns(pl.from_epoch("time")).write_csv().encode(), {}),
        (frame.write_ndjson().encode(), {}),
        (gzip.compress(json.dumps(records).encode()), {"Content_Encoding": "gzip"}),
    ]
    for body, headers in again:
        status, answer = web.post(body, **headers)
        assert (status, answer["stored"], answer["duplicates"]) == (200, 0, 300)
    assert web.post({**records[0], "temperature": 1.0})[1]["stored"] == 1
    stored = read_store(store).readings
    assert sorted(stored["value"]) == sorted([1.0, *frame["temperature"]])


def test_equal_readings_without_a_time_are_all_kept(web):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: web.post(b"21.5", "/readings?sensor=a"), range(40)))
    assert [answer["stored"] for _, answer in answers] == [1] * 40


def test_null_is_a_missing_reading_only_of_a_known_variable(web, store):
    web.post({"time": 1_700_000_000, "id": "a", "t": 1, "comment": None})
    web.post({"time": 1_700_000_060, "id": "a", "t": None, "comment": None})
    readings = read_store(store).readings
    assert readings.select("variable", "value").rows() == [("t", 1), ("t", None)]
    assert readings["flag"][1] == 9


def test_an_unreadable_body_is_kept_aside_and_counted(web):
    status, answer = web.post(b'{"sensor": "a", \xff')
    assert (status, answer["error"][:14]) == (400, "not valid JSON")
    [kept] = web.get("/api/rejected")
    assert (kept["reason"], kept["payload"]) == (answer["error"], '{"sensor": "a", \\xff')
    assert web.post(fleet([0]))[0] == 200
    metrics = web.get("/metrics")
    assert "\nmotewatch_rejected_total 1\n" in metrics
    assert "\nmotewatch_readings_total 6\n" in metrics
    assert all(re.fullmatch(r"# (HELP|TYPE) \w+ .+|\w+ \d+", line) for line in metrics.splitlines())


@pytest.mark.parametrize("bad", ["soon,a,2", "{time},,2", "{time},a,warm", "{time},a,2,3,4"])
def test_a_table_with_a_bad_row_is_stored_and_also_kept_aside(web, bad):
    rows = ["{time},a,1"] * 5 + [bad] + ["{time},a,1"] * 5
    lines = (row.format(time=f"2024-03-01 10:{at:02}") for at, row in enumerate(rows))
    body = "time,sensor,rain\n" + "\n".join(lines) + "\n"
    status, answer = web.post(body.encode())
    assert (status, answer["stored"] >= 10) == (200, True)
    [kept] = web.get("/api/rejected")
    assert (kept["payload"], "line 7" in kept["reason"]) == (body, True)


def test_an_ambiguous_table_is_settled_in_the_address(web, store):
    body = b"time,rain\n01/02/2024 10:00,1\n"
    status, answer = web.post(body)
    assert (status, "?date-order=dmy" in answer["error"]) == (400, True)
    assert web.post(body, "/readings?timezone=Mars")[0] == 400
    assert web.post(body, "/readings?date-order=dmy&timezone=Europe/Zurich&sensor=a")[0] == 200
    [(time, sensor)] = read_store(store).readings.select("time", "sensor").rows()
    assert (time.isoformat(), sensor) == ("2024-02-01T09:00:00+00:00", "a")


def test_a_failing_monitor_shows_in_the_health(web, monkeypatch):
    monkeypatch.setattr("motewatch.Monitor.update", lambda *_: 1 / 0)
    assert web.post(fleet([0]))[0] == 200
    until(lambda: "ZeroDivisionError" in str(web.get("/health")["problems"]))


def test_a_body_past_the_limit_is_refused(web, monkeypatch):
    assert web.request("POST", "/readings", Content_Length=str(10**10))[0] == 413
    monkeypatch.setattr(limits, "MOST_BYTES", 1000)
    assert web.request("POST", "/readings", iter([b" " * 600] * 2))[0] == 413
    assert web.post(gzip.compress(b" " * 2000), Content_Encoding="gzip")[0] == 413
    assert web.post(gzip.compress(b"1")[:-3], Content_Encoding="gzip")[0] == 400


@pytest.mark.parametrize("path", ["alerts?after=x", "incidents?open=1", "readings?limit=99999"])
def test_a_bad_query_says_what_is_allowed(web, path):
    status, answer = web.request("GET", f"/api/{path}")
    assert status == 400
    assert "must be" in answer["error"]


def test_other_web_pages_are_refused(web):
    for headers in (
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "rebound.example"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
    ):
        assert web.post(fleet([0]), **headers)[0] == 403
        assert web.request("GET", "/api/status", **headers)[0] == 403
    assert web.status()["messages"] == 0
    assert web.request("GET", "/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document")[0] == 200


def test_a_token_guards_every_path(store):
    password = base64.b64encode(b"anyone:s3cret").decode()
    with gateway(store, token="s3cret") as web:
        for path in ("/", "/health", "/metrics", "/api/view"):
            for offered in ("", "Bearer s3cre", "Basic !", "Bearer é"):
                assert web.request("GET", path, Authorization=offered)[0] == 401
        assert web.post(fleet([0]))[0] == 401
        assert web.post(fleet([0]), Authorization="Bearer s3cret", Host="gw.example")[0] == 200
        assert web.request("GET", "/health", Authorization=f"Basic {password}")[0] == 200


def limit_pages(web, pages):
    with web.gateway.store.transaction() as db:
        db.execute(f"PRAGMA max_page_count = {pages}")


def test_a_full_disk_stops_acknowledgements_until_there_is_room(web, store, caplog):
    web.post(fleet([0]))
    limit_pages(web, 1)
    large = fleet(range(1, 2000), 10)
    status, answer = web.post(large)
    assert (status, "disk is full" in answer["error"]) == (503, True)
    status, health = web.request("GET", "/health")
    assert (status, health["status"], health["readings"]) == (503, "down", 6)
    assert "disk is full" in caplog.text
    limit_pages(web, 10**9)
    until(lambda: web.request("GET", "/health")[0] == 200)
    assert web.post(large)[1]["stored"] == len(large)
    assert read_store(store).readings.height == 6 + len(large)


def test_an_incident_alerts_as_it_opens_and_closes_across_a_restart(store, capsys, caplog):
    def broken(sensor, step):
        return sensor == 2 and 300 <= step < 340

    def about_s2(alerts):
        return [each["event"] for each in alerts if each["incident"]["sensors"] == ["s2"]]

    with webhook() as hook:
        hook.answer = 302
        with gateway(store, webhook=hook.url) as web:
            for steps in (range(300), range(300, 320), range(320, 340)):
                web.post(fleet(steps, broken=broken))
                web.settle()
            until(lambda: web.get("/health")["status"] == "degraded")
            assert "secret-path" not in json.dumps(web.status()) + caplog.text
            assert about_s2(web.get("/api/alerts")) == ["opened"]
            assert ["s2"] in [each["sensors"] for each in web.get("/api/incidents?open=true")]
        hook.answer = 200
        with gateway(store, webhook=hook.url) as web:
            web.post(fleet(range(340, 440)))
            web.settle()
            until(lambda: web.status()["undelivered"] == 0)
            assert hook.alerts == web.get("/api/alerts")
            assert web.get("/api/sensors")[0]["sensor"] == "s2"
            flags = [
                row["flag"] for row in web.get("/api/readings?sensor=s2") if row["value"] > 800
            ]
    assert [flag in FLAGGED for flag in flags] == [True] * 40
    assert about_s2(hook.alerts) == ["opened", "closed"]
    assert capsys.readouterr().out.count("[temperature: s2]") == 2


def dropouts(web):
    incidents = web.get("/api/incidents")
    return {sensor for each in incidents if each["kind"] == "dropout" for sensor in each["sensors"]}


def test_old_history_raises_no_dropout_but_a_fleet_that_falls_silent_does(web):
    period = 0.1
    start = round(time.time()) - 1000
    web.post(fleet(range(3000), start=start, period=period))
    web.settle()
    until(lambda: web.gateway.intake.waiting == 0 and steps_made(web) >= 3)
    assert dropouts(web) == set()
    web.post(fleet(range(3000, 3001), start=start, period=period))
    until(lambda: dropouts(web) == {f"s{number}" for number in range(6)})


def test_a_sensor_silent_for_longer_than_the_dashboard_shows_is_still_named(web, monkeypatch):
    monkeypatch.setattr("motewatch.gateway.results.RECENT_READINGS", 100)
    for records in (fleet(range(300)), fleet(range(300, 350), 5), fleet(range(350, 400), 5)):
        web.post(records)
        web.settle()
    assert dropouts(web) == {"s5"}
    assert web.get("/api/readings?sensor=s5") == []
    assert {each["sensor"]: each["status"] for each in web.get("/api/sensors")}["s5"] == "silent"


def steps_made(web):
    with web.gateway.store.transaction() as db:
        return db.execute("SELECT count(*) FROM steps WHERE tick IS NOT NULL").fetchone()[0]
