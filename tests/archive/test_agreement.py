"""Whatever the readings are like, cutting them into slabs changes next to nothing."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from motewatch import scan
from motewatch.diagnosis import sampling
from tests.archive.scans import agreement, both
from tests.diagnosis.networks import DAY, at, frame, humidity, slow, told, weather

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SENSORS, STEPS = 8, 9_000
# Where the first of three slabs ends.
EDGE = STEPS // 3


def faulty():
    values = weather(SENSORS, STEPS)
    values[1, EDGE - 200 : EDGE + 200] += 2
    values[2, 2 * EDGE - 100 : 2 * EDGE + 100] = values[2, 2 * EDGE - 100]
    values[3, EDGE] += 9
    return values


def comings_and_goings():
    values = faulty()
    values[0, :7_500], values[5, 900:], values[7, 1_500:7_700] = np.nan, np.nan, np.nan
    return frame(values)


def uneven_times():
    rows = frame(faulty())
    seconds = np.random.default_rng(0).integers(0, 500, rows.height)
    return rows.with_columns(pl.col("time") + pl.duration(seconds=pl.Series(seconds)))


def stray_dates():
    rows = frame(faulty())
    strays = (rows.head(2).with_columns(pl.col("time").dt.replace(year=y)) for y in (1970, 2099))
    return pl.concat([rows, *strays])


def repeats_and_conflicts():
    rows = frame(faulty())
    seam = rows.filter(pl.col("time").is_between(at(EDGE - 3), at(EDGE + 3)))
    return pl.concat([rows, seam, seam.head(3).with_columns(pl.col("temperature") + 0.01)])


def counters():
    noise = np.random.default_rng(0).normal(0, 0.1, (SENSORS, STEPS))
    use = (2 + np.sin(2 * np.pi * np.arange(STEPS) / DAY)) * np.exp(noise)
    use[1, EDGE - 50 : EDGE + 50] = 0
    values = np.cumsum(use, axis=1)
    values[5, 900:] = np.nan
    return frame(energy=values)


def angles():
    values = 8 * faulty() % 360
    values[5, 900:] = np.nan
    return frame(wind_direction=values)


def a_shared_feed():
    values = faulty()
    values[6] = values[5]
    return frame(values)


def a_wrong_clock():
    values = weather(SENSORS, STEPS)
    values[4, EDGE + 400 :] = values[4, EDGE + 394 : -6].copy()
    return frame(values)


def a_slow_sensor():
    values = faulty()
    values[7, np.arange(STEPS) % 150 > 0] = np.nan
    return frame(values)


def a_lone_sensor():
    return frame(faulty()[3:4])


def unlike_sensors_with_a_second_variable():
    values = 18 + 3 * slow(np.random.default_rng(0), (3, STEPS), 0.99)
    damp = humidity(values)
    values[1, EDGE - 150 : EDGE + 150] += 4
    return frame(values, humidity=damp)


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        comings_and_goings,
        uneven_times,
        stray_dates,
        repeats_and_conflicts,
        counters,
        angles,
        a_shared_feed,
        a_wrong_clock,
        a_slow_sensor,
        a_lone_sensor,
        unlike_sensors_with_a_second_variable,
    ],
)
def test_slabs_give_the_verdicts_of_a_scan_in_memory(tmp_path, monkeypatch, make, sampled):
    rows = make()
    unsampled = scan(rows)
    if sampled:
        monkeypatch.setattr(sampling, "SAMPLED_READINGS", rows.height // 3)
        monkeypatch.setattr(sampling, "SAMPLED_STEPS", 1)
        monkeypatch.setattr(sampling, "BLOCKS", 8)
    whole, cut = both(tmp_path, rows, rows.height // 3 + 1)
    assert agreement(whole, cut) >= 0.999
    assert told(cut) == told(whole) != []
    assert cut.notes == whole.notes == unsampled.notes
    assert cut.summary()["counts"]["dropouts"] == unsampled.summary()["counts"]["dropouts"]
    one, other = cut.aggregates.collect(), whole.aggregates
    assert_frame_equal(one.select("time", "variable"), other.select("time", "variable"))
    assert one["sum"].is_close(other["sum"], rel_tol=0.01).fill_null(True).mean() >= 0.995
    assert (one["trusted"] == other["trusted"]).mean() >= 0.995
    assert (one["trusted"] - other["trusted"]).abs().max() <= 1


def test_a_small_shift_is_found_in_a_slab_that_sees_neither_of_its_edges(tmp_path):
    values = weather(SENSORS, 2 * STEPS)
    values[4, 7_000:12_000] += 1.5
    _, cut = both(tmp_path, frame(values), 8_000)
    shifted = cut.readings.filter(pl.col("time").is_between(at(7_000), at(11_999)), sensor="s04")
    assert (shifted.collect()["flag"] > 2).mean() > 0.98
    assert told(cut) == [("offset", ["s04"])]


def test_a_sensor_is_checked_against_its_other_variable_in_every_slab(tmp_path):
    values = 18 + 3 * slow(np.random.default_rng(3), (3, STEPS), 0.99)
    damp = humidity(values)
    damp[2, :EDGE] = np.nan
    for slab in range(3):
        values[slab % 2, slab * EDGE + 1_000 : slab * EDGE + 1_200] += 4
    _, cut = both(tmp_path, frame(values, humidity=damp), STEPS)
    offsets = cut.incidents.filter(pl.col("readings").is_between(190, 260), kind="offset")
    assert offsets["summary"].str.contains("its humidity, which usually moves").sum() == 3


def test_a_published_method_runs_on_slabs(tmp_path):
    values = faulty()
    values[5, 900:] = np.nan
    whole, cut = both(tmp_path, frame(values), 24_000, method="kalman")
    assert agreement(whole, cut) >= 0.98
    assert cut.readings.filter(time=at(EDGE), sensor="s03").collect()["flag"].item() > 2
