import io
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewatch import InputError, Monitor
from motewatch.core.state import load_state, save_state
from motewatch.diagnosis.schema import readings_schema
from tests.diagnosis.networks import at, flagged, frame, grid, humidity, in_a_row, names, weather
from tests.diagnosis.test_scan import odd_rows

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def batches(rows, warm=600, size=8):
    step = (pl.col("time") - at(0)).dt.total_minutes() // 10
    return rows.with_columns(batch=step.clip(warm - 1) // size).partition_by(
        "batch", include_key=False
    )


def follow(parts, monitor=None):
    """All verdicts, and every change to the incidents in order."""
    monitor, verdicts, changes = monitor or Monitor(), [], []
    for part in parts:
        verdicts.append(monitor.update(part))
        changes.append(monitor.take_changes())
    return pl.concat([*verdicts, monitor.flush()]), pl.concat([*changes, monitor.take_changes()])


def stored_size(monitor):
    monitor.save(file := io.BytesIO())
    return file.tell()


def test_verdicts_are_unchecked_at_first_and_then_come_six_steps_behind():
    monitor, rows = Monitor(), frame(weather(6, 120))
    for step, part in enumerate(rows.partition_by("time")):
        decided = monitor.update(part)
        assert decided.schema == readings_schema(pl.Datetime("us"))
        assert decided["time"].to_list() == [at(step - 6)] * 6 * (step >= 6)
        assert set(decided["flag"]) <= ({2} if step < 63 else {1})


def test_an_incident_opens_grows_and_closes_under_one_id():
    values = weather()
    values[3, 900:1000] += 2
    verdicts, changes = follow(batches(frame(values)))
    assert flagged(verdicts)[3, 900:1000].mean() > 0.95
    assert flagged(verdicts).sum() < 110
    assert changes["id"].n_unique() == 1
    assert changes["open"].to_list() == [True] * (changes.height - 1) + [False]
    assert changes["readings"].is_sorted()
    assert changes.select("kind", "sensors").row(-1) == ("offset", ["s03"])
    assert set(verdicts["incident"].drop_nulls()) == {changes["id"][0]}


def test_liars_events_and_copies_are_told_live():
    values = weather(20)
    values[4:9, 700:800] += np.outer([2, 3, 3.5, 3, 2], np.hanning(100))
    values[[0, 11, 14, 18], 900:1000] += 2.5
    values[12, 1100:1200] = values[12, 300:400]
    values[16, 1250:1350] = values[1, 1250:1350]
    _, changes = follow(batches(frame(values)), Monitor(in_a_row(20)))
    final = changes.unique("id", keep="last")
    assert ("event", names(20)[4:9]) in final.select("kind", "sensors").rows()
    assert final["group"].drop_nulls().value_counts()["count"].to_list() == [4]
    assert {("replay", "s12"), ("clone", "s16")} <= set(
        final.select("kind", pl.col("sensors").list.first()).rows()
    )


def test_a_flat_run_stays_one_incident_as_it_becomes_certain():
    values = weather()
    values[3, 900:1100] = values[3, 900]
    _, changes = follow(batches(frame(values)))
    assert changes.unique("id", keep="last").select("kind", "open").rows() == [("stuck", False)]


def test_a_batch_of_empty_cells_comes_back_as_missing():
    rows = frame(weather(3, 1)).with_columns(temperature=pl.Series([None, 20.0, None]))
    assert Monitor().update(rows).select("sensor", "flag").rows() == [("s00", 9), ("s02", 9)]


def test_saving_and_loading_changes_no_verdict(tmp_path):
    values = weather()
    values[3, 880:1000] += 2
    values[6, 850:950] = np.nan
    parts = batches(frame(values, humidity=humidity(values)), size=24)
    unbroken = follow(parts, Monitor(in_a_row(10), config={"sensitivity": 2}))
    monitor, verdicts, changes = Monitor(in_a_row(10), config={"sensitivity": 2}), [], []
    for part in parts:
        verdicts.append(monitor.update(part))
        monitor.save(tmp_path / "monitor")
        monitor = Monitor.load(tmp_path / "monitor")
        changes.append(monitor.take_changes())
    assert pl.concat([*verdicts, monitor.flush()]).equals(unbroken[0])
    assert pl.concat([*changes, monitor.take_changes()]).equals(unbroken[1])


def test_a_damaged_model_is_refused(tmp_path):
    monitor, path = Monitor(), tmp_path / "monitor"
    monitor.update(frame(weather(4, 100)))
    monitor.save(path)
    header, arrays = load_state(path, "monitor")
    arrays["0.learnt.model.near"] += 100
    save_state(path, "monitor", header, arrays)
    with pytest.raises(InputError, match="damaged"):
        Monitor.load(path)


@given(st.lists(odd_rows, min_size=1, max_size=4), st.booleans())
def test_every_row_comes_back_once_however_it_arrives(parts, warm):
    parts = [frame(level=weather(3, 80))] * warm + parts
    verdicts, _ = follow(parts)
    sent = pl.concat(parts).select("time", "sensor", value=pl.col("level").fill_nan(None))
    assert (
        verdicts.select(sent.columns)
        .drop_nulls()
        .sort(pl.all())
        .equals(sent.drop_nulls().sort(pl.all()))
    )


def test_repeats_keep_their_verdict_and_late_readings_get_one():
    values = weather()
    values[2, 700] += 8
    rows = frame(values)
    held = pl.col("time").is_in([at(710), at(712)]) & (pl.col("sensor") == "s05")
    monitor = Monitor()
    first = monitor.update(rows.filter(~held)).filter(pl.col("time") == at(700))
    assert monitor.update(rows.filter(pl.col("time") == at(700))).equals(first)
    late = rows.filter(held).with_columns(pl.col("temperature") + pl.Series([0, 9]))
    assert monitor.update(late)["flag"].to_list() == [1, 3]


def test_a_fault_longer_than_the_history_is_not_learnt_and_memory_is_bounded():
    values = weather(6, 16_000)
    values[2, 2000:15_000] += 3
    monitor, verdicts, sizes = Monitor(), [], []
    for part in batches(frame(values), 1000, 500):
        verdicts.append(monitor.update(part))
        sizes.append(stored_size(monitor))
    wrong = flagged(pl.concat([*verdicts, monitor.flush()]))
    assert wrong[2, 2000:15_000].mean() > 0.99
    assert wrong[2, 15_020:].mean() < 0.01
    assert max(sizes[-10:]) < 1.1 * max(sizes[:15])


def test_a_network_that_really_changes_is_relearnt():
    values = weather(steps=2000)
    values[:, 1000:] += np.random.default_rng(0).permutation(np.linspace(-9, 9, 10))[:, None]
    values[3, 1800:1900] += 2.5
    wrong = flagged(follow(batches(frame(values)))[0])
    assert wrong[:, 1300:1800].mean() < 0.01
    assert wrong[3, 1800:1900].mean() > 0.9


def test_sensors_join_and_leave():
    values = weather()
    values[8, :800] = values[9, 1000:] = np.nan
    verdicts, changes = follow(batches(frame(values)))
    newcomer = verdicts.filter(pl.col("sensor") == "s08")["flag"]
    assert (newcomer[:40] == 2).all()
    assert (newcomer[150:] == 1).all()
    assert changes.select("kind", "sensors", "open").unique().rows() == [("dropout", ["s09"], True)]


def test_a_tick_raises_a_dropout_and_the_next_reading_closes_it():
    rows, monitor = frame(weather(4, 400)), Monitor()
    monitor.update(rows.filter(pl.col("time") < at(300)))
    assert monitor.tick(at(340)).height == 4 * 6
    assert monitor.take_changes().select("kind", "sensors", "open").rows() == [
        ("dropout", names(4), True)
    ]
    _, changes = follow([rows.filter(pl.col("time") >= at(345))], monitor)
    assert changes.select("id", "open").rows() == [(1, False)]


@pytest.mark.parametrize("years", [-50, 30])
@pytest.mark.parametrize("readings", ["one", "all"])
def test_a_clock_that_is_years_off_harms_no_other_sensor(years, readings):
    values = weather()
    values[3, 900:1000] += 2
    wrong = (pl.col("sensor") == "s07") & ((pl.col("time") == at(800)) | (readings == "all"))
    shifted = pl.when(wrong).then(pl.col("time") + timedelta(days=365 * years)).otherwise("time")
    verdicts, changes = follow(part.with_columns(time=shifted) for part in batches(frame(values)))
    others = verdicts.filter(pl.col("sensor") != "s07")
    assert (grid(others, "flag")[:, 600:] != 2).all()
    assert flagged(others)[3, 900:1000].mean() > 0.95
    assert flagged(others).sum() < 110
    assert (verdicts.filter(pl.col("sensor") == "s07")["flag"].tail(300) == 1).mean() > 0.95
    assert "dropout" not in set(changes["kind"])


def test_a_refused_batch_changes_nothing():
    monitor, rows = Monitor(), frame(weather(3, 100))
    monitor.update(rows)
    with pytest.raises(InputError, match="time zone"):
        monitor.update(rows.with_columns(pl.col("time").dt.replace_time_zone("UTC")))
    assert monitor.flush().height == 3 * 6
