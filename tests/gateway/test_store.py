import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from motewatch import InputError, Monitor
from motewatch.gateway import intake as limits
from motewatch.gateway import judge as cadence
from motewatch.gateway.clock import FleetClock
from motewatch.gateway.intake import Intake
from motewatch.gateway.judge import Judge
from motewatch.gateway.records import MISSING, READING, insert_new
from motewatch.gateway.results import read_store
from motewatch.gateway.retention import expire
from motewatch.gateway.store import FILE_NAME, Store, StoreError, now_micros
from tests.gateway.rig import START, fleet, query

SECOND = 10**6


def send(intake, records):
    message = intake.read("test", json.dumps(records).encode())
    intake.accept([message], patience=0.01)
    return message


def broken(sensor, step):
    return sensor == 2 and 130 <= step < 170


KEYS = st.tuples(st.integers(-3, 3), st.integers(0, 2), st.sampled_from([0.0, 1.0, 0.1, MISSING]))


@given(st.lists(st.lists(KEYS, unique=True, max_size=40), max_size=5))
def test_the_store_finds_the_same_duplicates_as_a_set(tmp_path_factory, batches):
    seen = set()
    with closing(Store(tmp_path_factory.mktemp("store"))) as store, store.transaction() as db:
        for batch in batches:
            assert insert_new(db, batch) == [key for key in batch if key not in seen]
            seen.update(batch)


def test_a_batch_takes_few_statements(store):
    statements = []
    with closing(Store(store)) as opened:
        intake = Intake(opened)
        send(intake, fleet([0], 100))
        with opened.transaction() as db:
            db.set_trace_callback(statements.append)
        assert send(intake, fleet(range(1, 101), 100)).stored == 10_000
    assert len(statements) < 25


def test_a_store_has_one_writer_at_a_time(store):
    with closing(Store(store)), pytest.raises(InputError, match="in use by another process"):
        Store(store)
    Store(store).close()


@pytest.mark.parametrize(
    ("change", "reason"),
    [("PRAGMA user_version = 99", "newer motewatch"), ("PRAGMA application_id = 1", "not a mote")],
)
def test_a_store_of_another_format_is_refused(store, change, reason):
    Store(store).close()
    with closing(sqlite3.connect(store / FILE_NAME)) as db:
        db.execute(change)
    for action in (Store, read_store):
        with pytest.raises(InputError, match=reason):
            action(store)


def test_a_file_that_is_no_database_is_left_alone(store):
    store.mkdir()
    (store / FILE_NAME).write_text("notes " * 100)
    with pytest.raises(InputError, match="not a database"):
        Store(store)
    assert (store / FILE_NAME).read_text() == "notes " * 100


def test_limits_refuse_only_the_message_that_passes_them(store, monkeypatch):
    monkeypatch.setattr(limits, "MOST_SENSORS", 3)
    bodies = [fleet([0], 3), fleet([1], 4), {"id": "x" * 300, "t": 1}, {"id": "s0", "\ud800": 1}]
    with closing(Store(store)) as opened:
        intake = Intake(opened)
        messages = [
            intake.read("t", json.dumps(body).encode()) for body in [*bodies, fleet([2], 3)]
        ]
        intake.accept(messages)
    assert [message.stored for message in messages] == [3, 0, 0, 0, 3]
    reasons = [reason for (reason,) in query(store, "SELECT reason FROM rejected")]
    for reason, part in zip(reasons, ["at most 3 sensors", "over 256", "Unicode"], strict=True):
        assert part in reason


def test_senders_are_held_back_while_the_judge_is_far_behind(store, monkeypatch):
    monkeypatch.setattr(limits, "MOST_WAITING_READINGS", 6)
    with closing(Store(store)) as opened:
        intake = Intake(opened)
        send(intake, fleet([0]))
        with pytest.raises(StoreError, match="faster than"):
            send(intake, fleet([1]))
        intake.release(6)
        assert send(intake, fleet([1])).stored == 6


def judged(folder, between=lambda store, judge: judge):
    with closing(Store(folder)) as store:
        intake, judge = Intake(store), Judge(store, Monitor())
        for first in range(0, 240, 20):
            send(intake, fleet(range(first, first + 20), broken=broken))
            judge = between(store, judge)
            assert judge.step(listening=False) == 120
    return read_store(folder), query(folder, "SELECT json FROM outbox")


def restart(store, judge):
    return Judge(store, Monitor())


def fail_the_commit(store, judge):
    with store.transaction() as db:
        db.execute("CREATE TRIGGER no BEFORE INSERT ON steps BEGIN SELECT raise(ABORT, 'no'); END")
    with pytest.raises(StoreError):
        judge.step(listening=False)
    judge.checkpoint()
    with store.transaction() as db:
        db.execute("DROP TRIGGER no")
    store.probe()
    return judge


def fail_and_restart(store, judge):
    return restart(store, fail_the_commit(store, judge))


@pytest.mark.parametrize("between", [restart, fail_the_commit, fail_and_restart])
def test_interruptions_change_no_verdict_and_no_alert(tmp_path, between, monkeypatch):
    monkeypatch.setattr(cadence, "CHECKPOINT_STEPS", 5)
    unbroken, alerts = judged(tmp_path / "unbroken")
    result, same_alerts = judged(tmp_path / "interrupted", between)
    assert result.readings.height == 240 * 6
    assert alerts
    assert alerts == same_alerts
    assert_frame_equal(result.readings, unbroken.readings)
    assert_frame_equal(result.incidents, unbroken.incidents)


def test_a_batch_that_breaks_the_monitor_is_kept_and_stops_nothing(store, monkeypatch):
    update = Monitor.update

    def fragile(monitor, readings):
        decided = update(monitor, readings)
        assert readings.frame["value"].max() < 800
        return decided

    monkeypatch.setattr(Monitor, "update", fragile)
    result, _ = judged(store)
    assert result.readings.height == 240 * 6
    assert set(result.readings.filter(result.readings["value"] > 800)["flag"]) == {2}
    assert query(store, "SELECT total FROM counters WHERE name = 'failures'") == [(3,)]


def test_an_export_holds_readings_that_were_never_judged(store):
    with closing(Store(store)) as opened:
        Judge(opened, Monitor())
        send(Intake(opened), fleet(range(30)))
    assert read_store(store).readings.height == 180
    assert read_store(store, "1750000060", "2025-06-15T15:09:40Z").readings.height == 12


def test_retention_deletes_only_what_was_stored_long_ago(store):
    judged(store)
    with closing(Store(store)) as opened:
        intake, judge = Intake(opened), Judge(opened, Monitor())
        send(intake, "unreadable")
        assert not expire(opened, 0)
        assert read_store(store).readings.height == 240 * 6
        cut = now_micros()
        send(intake, fleet(range(240, 300)))
        judge.step(listening=False)
        expire(opened, cut)
    left = read_store(store).readings.height
    assert 60 * 6 <= left < 200 * 6
    assert query(store, "SELECT count(*) FROM readings") == [(left,)]
    assert query(store, "SELECT count(*) FROM rejected") == [(0,)]
    assert query(store, "SELECT count(*) > 0 FROM outbox") == [(1,)]  # They were not delivered.


def test_positions_and_units_reach_the_export(store):
    body = (
        "time,sensor,lat,lon,rain (mm)\n2024-03-01 10:00,a,46,7,1\n2024-03-01 10:00,b,46.01,7,1\n"
    )
    with closing(Store(store)) as opened:
        intake, judge = Intake(opened), Judge(opened, Monitor())
        intake.accept([intake.read("test", body.encode())])
        judge.step(listening=False)
    result = read_store(store)
    assert result.units == {"rain": "mm"}
    assert result.positions["y"].diff()[1] == pytest.approx(1112, abs=1)


def delivery(seconds_by_series):
    rows = [(time * SECOND, series, 1.0) for series, times in seconds_by_series for time in times]
    return np.array(rows, READING)


def test_the_clock_follows_a_live_fleet_and_not_one_wrong_clock():
    clock = FleetClock(None, 0)
    assert clock.time(0) is None
    clock.observe(delivery([(0, [999]), (1, [999]), (2, [999])]), 1000 * SECOND)
    for series, time in [(3, 10**9), (4, -(10**9))]:
        clock.observe(delivery([(series, [time])]), 1000 * SECOND)
        assert clock.time(1060 * SECOND) == 1059 * SECOND


def test_the_clock_waits_for_history_uploads_and_backlogs():
    clock = FleetClock(None, 0)
    clock.observe(delivery([(series, range(0, 3600, 60)) for series in range(5)]), 3600 * SECOND)
    assert clock.time(7199 * SECOND) < 3600 * SECOND
    clock.observe(delivery([(series, [7200]) for series in range(5)]), 7200 * SECOND)
    clock.observe(delivery([(0, [7260])]), 9000 * SECOND)
    assert clock.time(9001 * SECOND) == 7261 * SECOND


def test_the_clock_skips_the_time_that_the_gateway_was_away():
    clock = FleetClock(100 * SECOND, 5000 * SECOND, series=5)
    clock.hold(30 * SECOND)
    clock.observe(delivery([(0, [5031])]), 5031 * SECOND)
    assert clock.time(5031 * SECOND) == 101 * SECOND
    clock.observe(delivery([(1, [5032]), (2, [5032])]), 5032 * SECOND)
    assert clock.time(5033 * SECOND) == 5033 * SECOND


def test_downtime_is_no_silence_even_if_readings_were_left_unjudged(store):
    with closing(Store(store)) as opened:
        Judge(opened, Monitor())
        send(Intake(opened), fleet([0]))
        with opened.transaction() as db:
            db.execute("UPDATE journal SET stored = ?", (START * SECOND,))
        Judge(opened, Monitor()).step(listening=True)
    [(tick,)] = query(store, "SELECT tick FROM steps")
    assert START * SECOND <= tick < (START + 600) * SECOND
