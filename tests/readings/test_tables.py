from datetime import datetime

import pandas as pd
import polars as pl
import pytest

from motewatch import InputError
from motewatch.readings import ReadOptions, read_table


def test_each_column_gets_its_type():
    table = read_table(
        b"Members;;;;;;\nzip;name;age;income;joined;active;host\n"
        b"01234;Ann;31.0;1.200,50;13.01.2023;TRUE;10.0.0.1\n"
        b"98765;Bo;n/a;about 900;14.01.2023;false;10.0.0.2\n"
        b"55555;Cy;40;-3,25;;;10.0.0.3\nTotal;;71;1197,25;;;\n"
    )
    assert table.frame.rows() == [
        ("01234", "Ann", 31, 1200.5, datetime(2023, 1, 13), True, "10.0.0.1"),
        ("98765", "Bo", None, None, datetime(2023, 1, 14), False, "10.0.0.2"),
        ("55555", "Cy", 40, -3.25, None, None, "10.0.0.3"),
    ]
    assert table.frame["age"].dtype == pl.Int64
    assert "line 4, column 'income': 'about 900'" in " ".join(table.notes)
    assert "Left out the row 'Total' (line 6)." in table.notes


@pytest.mark.parametrize(
    ("content", "columns", "rows"),
    [
        (b"1.5,2\n3,4\n", ["column_1", "column_2"], 2),
        (b"0,1,2\n1.5,2,3\n4,5,6\n", ["0", "1", "2"], 2),
        (b"0,1,2\n2,1,0\n0,1,2\n4,5,6\n", ["0", "1", "2"], 3),
        (b"land,2019,2020\nx,1.5,2\ny,3,4\n", ["land", "2019", "2020"], 2),
        (b",a,b\n0,1.5,2\n1,3,4\n", ["unnamed 1", "a", "b"], 2),
        (b"a,a\n1,2\n", ["a", "a 2"], 1),
        (b"town,river\nx,y\nz,w\n", ["town", "river"], 2),
        (b"body weight\n1\n2\n3\n", ["body weight"], 3),
        (b"a,b\nx,?\ny,?\nz,1\nw,2\n", ["a", "b"], 4),
        (b"a,b\nx,low\ny,1\nz,1\nw,2\n", ["a", "b"], 4),
        (b"^a.*$,*\n1,2\n", ["^a.*$ ", "* "], 1),
    ],
)
def test_headers(content, columns, rows):
    frame = read_table(content).frame
    assert (frame.columns, len(frame)) == (columns, rows)


def test_a_late_fraction_and_a_long_id_are_not_rounded():
    frame = read_table(b"v,n\n" + b"1,9007199254740993\n" * 5000 + b"20.7,1\n").frame
    assert (frame["v"][-1], frame["n"][0]) == (20.7, 9007199254740993)


def test_ambiguous_dates_stay_text():
    table = read_table(b"day,v\n01/02/2024,1\n")
    assert table.frame["day"][0] == "01/02/2024"
    assert "--date-order" in table.notes[0]


def test_frames_keep_their_types():
    given = pd.DataFrame(
        {"id": ["1", None], "v": [1.5, None], "n": pd.Series([1, 2], dtype=object)}
    )
    assert read_table(given).frame.rows() == [("1", 1.5, 1), (None, None, 2)]


def test_a_header_alone_is_refused():
    with pytest.raises(InputError, match="no rows"):
        read_table(b"a,b\n")


@pytest.mark.parametrize(
    ("text", "rows"),
    [(b"0,1\n1,2\n5,3\n", 3), (b"ann,bob\ncy,di\ndi,ed\n", 3), (b"A,B\ncy,di\ndi,ed\n", 2)],
)
def test_given_names_keep_a_first_line_that_may_be_data(text, rows):
    assert read_table(text, ReadOptions(columns=["a", "b"])).frame.shape == (rows, 2)


def test_a_doubtful_or_replaced_header_is_noted():
    assert "if they are data" in read_table(b"0,1\n1,2\n5,3\n").notes[0]
    renamed = read_table(b"x,y\n1,2\n5,3\n", ReadOptions(columns=["a", "b"]))
    assert renamed.notes == ["--columns took the place of the header 'x', 'y'."]
