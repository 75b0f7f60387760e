import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import motewatch
from motewatch.diagnosis import schema
from motewatch.diagnosis.aggregates import aggregate
from motewatch.diagnosis.trust import rate_sensors
from tests.diagnosis.networks import at, flagged, frame, humidity, scan, weather

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
odd_values = st.sampled_from([0.0, 1.0, 20.5, 20.5, -9999.0, 1e300, np.inf, np.nan, None])
odd_rows = st.lists(
    st.tuples(
        st.integers(0, 60) | st.sampled_from([-(10**6), 10**6]),
        st.sampled_from("abcd"),
        odd_values | st.floats(-50, 50),
    ),
    max_size=150,
).map(
    lambda rows: pl.DataFrame(
        [(at(step), sensor, value) for step, sensor, value in [(0, "a", 1.0), *rows]],
        {"time": pl.Datetime("us"), "sensor": pl.String, "level": pl.Float64},
        orient="row",
    )
)


def faulty():
    values = weather()
    values[3, 700:800] += 2
    values[5, 300] += 5
    return values


@pytest.mark.parametrize("time", [pl.Datetime("ms"), pl.Datetime("ns", "Europe/Paris")])
@pytest.mark.parametrize("values", [weather(), faulty()])
def test_frames_have_their_schemas_and_times_are_untouched(time, values):
    rows = frame(values).cast({"time": time})
    result = motewatch.scan(rows)
    assert result.readings.schema == schema.readings_schema(time)
    assert result.incidents.schema == schema.incidents_schema(time)
    assert result.sensors.schema == schema.sensors_schema()
    assert result.aggregates.schema == schema.aggregates_schema(time)
    assert result.readings.select("time", "sensor", temperature="value").equals(rows)
    assert result.aggregates["time"].equals(rows["time"].unique(maintain_order=True))


@given(odd_rows)
def test_every_value_gets_a_verdict(rows):
    result = motewatch.scan(rows)
    readings = result.readings
    assert readings["value"].is_not_null().sum() == rows["level"].fill_nan(None).is_not_null().sum()
    assert (readings["value"].is_null() == (readings["flag"] == 9)).all()
    assert set(readings["incident"].drop_nulls()) <= set(result.incidents["id"])
    assert readings.filter(pl.col("flag").is_in([3, 4]))["incident"].null_count() == 0
    assert readings["score"].drop_nulls().is_between(0, 1).all()
    assert result.sensors["trust"].is_between(0, 1).all()


def test_verdicts_do_not_depend_on_row_order_threads_or_units():
    rows = frame(faulty())
    first = motewatch.scan(rows).readings
    with motewatch.limit_threads(1):
        shuffled = motewatch.scan(rows.sample(fraction=1, shuffle=True, seed=0)).readings
    assert shuffled.sort("time", "sensor").equals(first)
    kelvin = motewatch.scan(rows.with_columns(pl.col("temperature") * 1000 + 1e9)).readings
    assert kelvin["flag"].equals(first["flag"])


def test_a_long_record_is_judged_across_the_joins_of_its_pieces():
    values = weather(2, 70_000)
    values[0, 23_000:23_600] = values[0, 23_000]
    wrong = flagged(scan(values).readings)
    assert wrong[0, 23_001:23_600].all()
    assert wrong.sum() < 650


def test_the_other_frames_can_be_rebuilt_from_readings_and_incidents():
    values = faulty()
    result = scan(values, humidity=humidity(values))
    assert aggregate(result.readings).equals(result.aggregates)
    assert rate_sensors(result.readings, result.incidents).equals(result.sensors)


def test_aggregates_match_their_definition():
    result = scan(faulty())
    good = pl.col("flag") < 3
    mended = pl.when(good).then("value").otherwise("expected")
    naive = result.readings.group_by("time", "variable", maintain_order=True).agg(
        mean=mended.mean(),
        sum=mended.sum(),
        min=pl.col("value").filter(good).min(),
        max=pl.col("value").filter(good).max(),
        trusted=good.sum(),
    )
    np.testing.assert_allclose(result.aggregates[:, 2:].to_numpy(), naive[:, 2:].to_numpy())


def test_a_published_method_gives_the_usual_outputs():
    values = weather()
    values[5, 900] += 25
    result = motewatch.scan(frame(values), method="kalman")
    assert flagged(result.readings)[5, 900]
    assert result.incidents.filter(pl.col("sensors").list.contains("s05")).height > 0
    with pytest.raises(motewatch.InputError, match=r"no method 'magic'; choose from .*d3"):
        motewatch.scan(frame(values), method="magic")
