"""However a file was saved, it gives what the clean one gives, or a message that says why not."""

import csv
import io
import unicodedata

import pytest

from motewatch import InputError
from tests.readings.files import minutes, read, said, series, table

HEADER = ["time", "sensor", "temperature", "pressure"]
ROWS = [
    [str(time), sensor, f"{i * 0.75 - 2.25:.2f}", f"{1003.5 + i:.1f}"]
    for i, time in enumerate(minutes(14, step=240))
    for sensor in ("007", "Küche 2")
]


def saved(rows=ROWS, header=(HEADER,), number=str, time=None, **dialect):
    text = io.StringIO()
    stamps = {str(t): time(t) if time else str(t) for t in minutes(14, step=240)}
    body = [[stamps[t], sensor, *map(number, values)] for t, sensor, *values in rows]
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([*header, *body])
    return text.getvalue()


def comma(cell):
    return cell.replace(".", ",")


def grouped(mark):
    return lambda cell: comma(f"{float(cell):_.2f}").replace("_", mark)


CLEAN = saved()
VARIANTS = {
    "semicolons": saved(delimiter=";"),
    "tabs": saved(delimiter="\t"),
    "bars": saved(delimiter="|"),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "spaces after quoted cells": saved(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "spaces around cells": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "crlf": saved(lineterminator="\r\n"),
    "cr": saved(lineterminator="\r"),
    "no final line end": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n", 5) + ",,,\n \n",
    "padding of NUL": CLEAN + "\0" * 50,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": saved(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "no-break spaces": CLEAN.replace("e 2", "e\u00a02"),
    "decimal commas": saved(number=comma, delimiter=";"),
    "quoted decimal commas": saved(number=comma),
    "thousands points": saved(number=grouped("."), delimiter=";"),
    "thousands spaces": saved(number=grouped("\u202f"), delimiter=";"),
    "thousands commas": saved(number=lambda cell: f"{float(cell):,.2f}"),
    "exponents": saved(number=lambda cell: f"{float(cell):.6E}"),
    "typographic minus": saved(number=lambda cell: cell.replace("-", "−")),
    "brackets for minus": saved(number=lambda c: f"({c[1:]})" if c[0] == "-" else c),
    "units in cells": saved(number=lambda c: c + (" hPa" if float(c) > 900 else "°C")),
    "title": saved(header=[["Monthly export, site 4"], [], HEADER]),
    "padded title": saved(header=[["Report", "", "", ""], ["", "", "", ""], HEADER]),
    "details": saved(header=[["Exported", "2024-04-01 09:00"], ["Rows", "28"], HEADER]),
    "separator line": "sep=;\n" + saved(delimiter=";"),
    "comments": "# one, two\n# " + CLEAN,
    "units row": saved(header=[HEADER, ["", "", "°C", "hPa"]]),
    "dashes for units": saved(header=[HEADER, ["-", "-", "-", "-"]]),
    "units in names": saved(header=[["Time", "SENSOR", "temperature (°C)", "pressure [hPa]"]]),
    "group names": saved(header=[["", "", "Weather", ""], HEADER]),
    "repeated header": saved(ROWS[:9]) + saved(ROWS[9:]),
    "totals": CLEAN + "Total,,12,28000\n",
    "day first": saved(time=lambda t: f"{t:%d/%m/%Y %H:%M}"),
    "month first": saved(time=lambda t: f"{t.month}/{t.day}/{t:%y %I:%M %p}"),
    "dots": saved(time=lambda t: f"{t:%d.%m.%y %H:%M:%S}"),
    "month names": saved(time=lambda t: f"{t:%a, %d %b %Y %H:%M}"),
    "digits only": saved(time=lambda t: f"{t:%Y%m%d%H%M}"),
    "serial days": saved(time=lambda t: f"{t.toordinal() - 693594 + t.hour / 24:.5f}"),
    "date and time apart": saved(time=lambda t: f"{t:%F@%T}", header=[["date@time", *HEADER[1:]]])
    .replace("@", ","),
}  # fmt: skip


@pytest.mark.parametrize("name", VARIANTS)
def test_same_as_clean(name):
    assert read(VARIANTS[name]).frame.rows() == read(CLEAN).frame.rows()


def test_the_clean_file_is_read_as_written():
    readings = read(CLEAN)
    assert series(readings)["007", "temperature"][:2] == [-2.25, -1.5]
    assert len(readings.frame) == 56
    assert readings.notes == []


@pytest.mark.parametrize("name", ["units row", "units in names", "units in cells"])
def test_units_are_kept(name):
    assert read(VARIANTS[name]).units == {"temperature": "°C", "pressure": "hPa"}


@pytest.mark.parametrize(
    "sensor", ["Тиза", "版餐", "\x1b[32mKü\x1b[0m", "a\nb", 'x"y', "NA", "a;b"]
)
def test_any_text_is_an_id(sensor):
    rows = [[time, sensor if name != "007" else name, *rest] for time, name, *rest in ROWS]
    assert set(read(saved(rows)).frame["sensor"]) == {"007", sensor}


def test_another_encoding_can_be_named():
    content = table("time,sensor,temp", "Тиза,1").encode("cp1251")
    assert set(read(content, encoding="cp1251").frame["sensor"]) == {"Тиза"}


@pytest.mark.parametrize("word", ["", " ", "NA", "n/a", "NaN", "NULL", "None", "-", "#N/A"])
def test_spellings_of_missing(word):
    readings = read(table("time,sensor,temp", "a,1.5", f"a,{word}", count=1))
    assert (series(readings), readings.notes) == ({("a", "temp"): [1.5, None]}, [])


def test_a_numeric_code_is_a_value_unless_declared_missing():
    text = table("time,sensor,temp", "a,1.5", "a,-9999.0", "a,err", count=1)
    assert series(read(text))["a", "temp"] == [1.5, -9999, None]
    declared = read(text, missing=("-9999", "ERR"))
    assert (series(declared)["a", "temp"], declared.notes) == ([1.5, None, None], [])


@pytest.mark.parametrize(
    ("line", "note", "rows"),
    [
        ("2024-03-14 00:00:00,007,oops,1000", "stray text as missing (line 4, column", 58),
        ("2024-03-14 00:00:00,007,1,5,1000", "1 line with more than 4 cells (line 4", 56),
        ("2024-03-14 00:00:00,007,1", "Padded 1 line with fewer than 4 cells (line 4", 58),
        ('2024-03-14 00:00:00,"007,1,1000', "cannot be split into cells (line 4", 56),
        ("2024-02-30 00:00:00,007,1,1000", "without a readable time (line 4: '2024-02-30", 56),
        ("2024-03-14 00:00:00,,1,1000", "1 row without a sensor (line 4)", 56),
        ("logger restarted", "1 line with one cell only (line 4", 56),
    ],
)
def test_damage_is_counted_and_located(line, note, rows):
    lines = CLEAN.splitlines(keepends=True)
    readings = read("".join([*lines[:3], line + "\n", *lines[3:]]))
    assert note in said(readings)
    assert len(readings.frame) == rows


@pytest.mark.parametrize("cells", ["1", "1.50,10", "1.50,1004.", "1.50,"])
def test_a_half_written_number_is_not_a_reading(cells):
    readings = read(saved(number=lambda cell: f"{float(cell):.2f}") + f"2024-03-17,007,{cells}")
    assert readings.frame.equals(read(CLEAN).frame)
    assert "half written and was left out (line 30" in said(readings)


def test_columns_that_change_order_part_way_follow_their_names():
    text = table("time,sensor,temp,rh", "a,1,50") + table("time,sensor,rh,temp", "b,60,2")
    assert series(read(text))["b", "temp"] == [2] * 4


def test_a_point_before_three_digits_among_bare_hundreds_is_asked_about():
    text = "time;sensor;light\n2024-01-01;a;1.234\n2024-01-02;a;{}\n"
    assert read(text.format("2.500")).frame["value"].to_list() == [1.234, 2.5]
    with pytest.raises(InputError, match="--decimal"):
        read(text.format("987"))


def test_a_comma_before_three_digits_is_settled_by_other_cells_or_by_the_user():
    unclear = table("time,sensor,flow", 'a,"1,234"')
    with pytest.raises(InputError, match=r"'1,234' could be.*--decimal"):
        read(unclear)
    assert set(read(unclear, decimal=",").frame["value"]) == {1.234}
    assert set(read(unclear, decimal=".").frame["value"]) == {1234}
    assert set(read(table("time,sensor,flow,rh", 'a,"1,234",0.5')).frame["value"]) == {1234, 0.5}
    assert set(read(table("time,sensor,flow,rh", 'a,"1,234","0,5"')).frame["value"]) == {1.234, 0.5}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("time,sensor,temp\n", "no rows of data"),
        ("a,b\n1.5,2\n", "holds times; name one with --time-column"),
        ("time,temp\n10:00,2\n", "no column has dates"),
        ("time,temp\nnoon,2\n", "'noon' is not a known form of time.*--time-format"),
        (table("time,sensor,note", "a,fine"), "holds measurements"),
        (table("time,sensor,temp", "a,"), "no values in 'temp'"),
        (table("time,sensor,temp", "a,1,5"), "3 names, but its rows have 4 cells"),
        (table("time,temp", "1") + "soon,2\n" * 4, r"4 of 8 rows have no readable time \(.*line 6"),
        (bytes(range(1, 128)) * 9, "not text"),
        (b"PAR1 and then nothing", "cannot be read"),
        ('[{"time": 1,', "JSON is broken"),
        ('{"a":' * 5000, "nested more than"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_bad_input_names_its_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(content)
