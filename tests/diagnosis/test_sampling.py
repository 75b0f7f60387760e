from collections import Counter
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motewatch.diagnosis import sampling
from motewatch.diagnosis.lesson import study
from motewatch.diagnosis.settings import Stated
from motewatch.readings import extent as extents
from motewatch.readings import read_readings
from motewatch.readings.extent import join_extents, measure_extent
from motewatch.readings.series import to_series
from tests.diagnosis.networks import flagged, frame, grid, scan, told, weather

ROWS = st.lists(
    st.tuples(
        st.integers(-(10**15), 10**15) | st.integers(0, 40), st.integers(0, 3), st.booleans()
    ),
    min_size=1,
    max_size=30,
)


def extent_of(rows):
    times, codes, given = map(np.array, zip(*rows, strict=True))
    return measure_extent(times, codes, np.where(given, 1.0, np.nan))


@pytest.mark.twin
@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(ROWS, min_size=1, max_size=4))
def test_an_extent_is_the_same_in_whatever_parts_it_is_counted(parts):
    rows = [(time, code) for part in parts for time, code, given in part if given]
    shift = next(bits for bits in range(64) if len({time >> bits for time, _ in rows}) <= 5)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(extents, "MOST_BUCKETS", 5)
        found = reduce(join_extents, map(extent_of, parts))
    assert found.shift == shift
    wanted = sorted(Counter(time >> shift for time, _ in rows).items())
    assert list(zip(found.buckets, found.weights, strict=True)) == wanted
    for sensor in {code for _, code in rows}:
        own = [time for time, code in rows if code == sensor]
        seen = found.counts[sensor], found.first[sensor], found.last[sensor]
        assert seen == (len(own), min(own), max(own))


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLED_READINGS", 1)
    monkeypatch.setattr(sampling, "SAMPLED_STEPS", 3_000)


@pytest.mark.usefixtures("small_samples")
def test_a_sample_is_spread_evenly_over_the_readings_and_not_over_gaps():
    steps = np.append(np.arange(30_000), 10**7 + np.arange(30_000)) * 60_000_000
    times, codes = np.repeat(steps, 4), np.tile(np.arange(4), len(steps))
    held = sampling.choose_sample(measure_extent(times, codes, np.ones(len(times)))).holds(
        times, codes
    )
    assert held.reshape(6, -1).mean(axis=1) == pytest.approx(0.05, abs=0.002)


@pytest.mark.usefixtures("small_samples")
def test_a_long_record_is_judged_from_its_sample_and_brief_sensors_are_in_it():
    values = weather(10, 40_000)
    values[1, 20_000:20_300] += 2
    values[2, 31_000:31_100] = values[2, 31_000]
    for sensor, first in ((7, 5_200), (8, 17_900), (9, 33_333)):
        values[sensor, :first] = values[sensor, first + 600 :] = np.nan
    values[8, 18_400] += 8
    result = scan(values)
    faults = [each for each in told(result) if each[0] != "dropout"]
    assert faults == [("offset", ["s01"]), ("spike", ["s08"]), ("stuck", ["s02"])]
    assert 2 not in result.readings["flag"]


@pytest.mark.usefixtures("small_samples")
def test_liars_are_found_between_the_blocks_of_a_sample():
    values = weather(10, 40_000)
    values[:3, 20_300:20_800] += 3
    readings = scan(values).readings
    assert flagged(readings)[:3, 20_300:20_800].mean() > 0.98
    assert (grid(readings, "flag")[3:] == 1).mean() > 0.999


def test_a_lesson_sees_its_own_sample_exactly_as_it_did_while_learning():
    values = weather(8, 9_000)
    values[2, 4_000:7_000] += 3
    series = to_series(read_readings(frame(values)).frame)[0]
    lesson, learning = study("temperature", series, None, Stated(), {})
    again = lesson.view(series, {}).comparison.context.expected
    for one, other in zip(learning.comparison.context.expected, again, strict=True):
        np.testing.assert_array_equal(one, other)
