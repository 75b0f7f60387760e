"""Any input gives a table or a clear error, and what was written is what is read."""

import csv
import io
import json
from contextlib import suppress

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from motewatch import InputError
from motewatch.readings import read_positions, read_readings, read_table
from motewatch.readings.describe import describe
from motewatch.readings.line_protocol import parse_line_protocol
from motewatch.readings.numbers import NumberStyle, read_numbers
from tests.readings.files import minutes, read

WORDS = [
    "time", "date", "Time", "sensor", "id", "value", "variable", "unit", "temp", "x", "y", "lat",
    "lon", "year", "month", "day", "hour", "s1", "label", "a", "°C", "", "", " ", "NA", "Total",
    "*", "^a$", "#", '"', "entity_id", "state", "temp (°C)", "Date Time, GMT+99",
]  # fmt: skip
VALUES = [
    "1", "2", "0", "1.5", "1,5", "1,234", "-3", "1e999", "nan", "007", "2024", "9" * 20,
    "2024-01-31 10:00:00", "2024-01-31T10:00:00Z", "2024-01-31", "01/02/03", "31.01.2024", "10:00",
    "9999-12-31 24:00", "1700000000", "1700000000000000000", "45000.5", "", "a", "b", "5 °C",
    "2024-01-31 10:00:00.123456789",
]  # fmt: skip
cells = st.sampled_from(WORDS + VALUES) | st.text(max_size=4)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | cells
keys = st.sampled_from([*WORDS, "bn", "n", "v", "t", "bt", "u"])
documents = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4)
)


@st.composite
def tables(draw):
    """A header over columns that mostly keep to a few values, and then some noise."""
    header = draw(st.lists(st.sampled_from(WORDS), min_size=1, max_size=5))
    pools = [draw(st.lists(st.sampled_from(VALUES), min_size=1, max_size=2)) for _ in header]
    rows = [[pool[i % len(pool)] for pool in pools] for i in range(draw(st.integers(0, 5)))]
    if draw(st.booleans()):
        header = ["time", *header]
        rows = [[str(time), *row] for time, row in zip(minutes(5), rows, strict=False)]
    lines = [header, *rows]
    for noise in draw(st.lists(st.lists(cells, max_size=6), max_size=2)):
        lines.insert(draw(st.integers(0, len(lines))), noise)
    return "\n".join(map(draw(st.sampled_from(",;\t ")).join, lines)) + draw(st.sampled_from("\n "))


def check(content):
    for reader in (read_readings, read_table, read_positions):
        try:
            result = reader(content)
        except InputError as error:
            assert "\n" not in str(error)
            assert not isinstance(error.__cause__, pl.exceptions.PolarsError)
        else:
            assert len(result.frame) or reader is read_table
            if reader is read_readings:
                assert not result.frame.drop("value").null_count().sum_horizontal().item()
                json.dumps(describe(result), allow_nan=False)


@settings(max_examples=150)
@given(tables())
def test_any_table(text):
    check(text.encode())


@given(st.binary(max_size=60) | st.text(max_size=60).map(str.encode))
def test_any_bytes(content):
    check(content)


@settings(max_examples=80)
@given(st.lists(documents, min_size=1, max_size=3), st.booleans())
def test_any_json(items, by_line):
    check(("\n".join(map(json.dumps, items)) if by_line else json.dumps(items)).encode())


@given(st.text(' ,=\\"ab1.i\n', max_size=30))
def test_any_line_protocol(text):
    with suppress(InputError):
        assert all(point.fields or point.others for point in parse_line_protocol(text))
    check(f"m,s=a v=1 1700000000\nm,s=a v=2 1700000001\n{text}".encode())


@given(
    st.lists(st.decimals(-(10**7), 10**7, places=3), min_size=1, max_size=5),
    st.sampled_from([(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", " ")]),
)
def test_numbers_are_read_back_in_any_style(numbers, marks):
    texts = [
        f"{n:,}".replace(",", "_").replace(".", marks[0]).replace("_", marks[1]) for n in numbers
    ]
    values, strays = read_numbers(pl.Series(texts), NumberStyle(marks[0]))
    assert (values.to_list(), len(strays)) == ([float(n) for n in numbers], 0)


@given(
    st.lists(
        st.text('ab01 ,;"\t|é', min_size=1, max_size=5).map("s{}.".format), min_size=1, max_size=3
    ),
    st.lists(st.floats(allow_nan=False), min_size=6, max_size=12),
    st.sampled_from(",;\t|"),
)
def test_what_the_csv_module_writes_is_read_back(sensors, values, separator):
    rows = [
        (time, sensors[i % len(sensors)], "temp", value)
        for i, (time, value) in enumerate(zip(minutes(12), values, strict=False))
    ]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    writer.writerows([("time", "sensor", "temp"), *((t, s, v) for t, s, _, v in rows)])
    assert read(text.getvalue()).frame.rows() == rows
