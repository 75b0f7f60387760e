"""The typed read of large files, and the lazy scan, agree with the cell-by-cell read."""

import gzip

import polars as pl
import pytest

from motewatch import InputError
from motewatch.readings import ReadOptions, bulk, delimited, lazy, load, read_table, scan_lazily
from tests.readings.files import minutes, read, said, table, write

HEADER = "time,sensor,temp,rh\n"
ROWS = [
    f"{time},{sensor},{i % 50 / 4},{'NA' if i % 7 == 0 else i % 90}\n"
    for i, time in enumerate(minutes(300))
    for sensor in ("007", "NA")
]
CLEAN = HEADER + "".join(ROWS)


def with_line(line):
    return HEADER + "".join([*ROWS[:400], line, *ROWS[400:]])


TYPED = {
    "clean": CLEAN,
    "title and blank lines": "Export\n\n" + with_line("\n") + "\n",
    "crlf and a mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "offsets": CLEAN.replace(":00,", ":00+02:00,"),
    "day first": HEADER + "".join(f"{r[8:10]}/{r[5:7]}/{r[:4]}{r[10:]}" for r in ROWS),
    "epochs": HEADER + "".join(f"{1700000000 + 60 * i}{r[19:]}" for i, r in enumerate(ROWS)),
    "stray years": with_line("1970-01-01 00:00:00,007,1,1\n2099-01-01 00:00:00,007,1,1\n"),
    "half a last line": CLEAN + "2024-03-20 00:00:00,00,1",
    "wide": table("time,1,2,3", "1.5,2.5,", count=600),
    "variables": table("time,sensor,variable,value", "a,p,1.5", "a,q,", "b,q,2", count=200),
}
DAMAGED = {
    "stray text": with_line("2024-03-20 00:00:00,007,oops,1\n"),
    "no time": with_line(",007,1,1\n"),
    "a two-digit year": with_line("24-03-20 00:00:00,007,1,1\n"),
    "a short line": with_line("2024-03-20 00:00:00,007,1\n"),
    "half a time": CLEAN + "2024-03-20 1",
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
}
MALFORMED = {
    "an extra cell": with_line("2024-03-20 00:00:00,007,1,5,1\n"),
    "an open quote": with_line('2024-03-20 00:00:00,"007,1,1\n'),
    "another header": with_line("time,sensor,rh,temp\n"),
    "a late accent": with_line("2024-03-20 00:00:00,Küche,1,1\n").encode("cp1252"),
}
FILES = TYPED | DAMAGED | MALFORMED


@pytest.fixture
def shrink(monkeypatch):
    def apply():
        monkeypatch.setattr(load, "BULK_BYTES", 4000)
        monkeypatch.setattr(bulk, "HEAD_BYTES", 2000)
        monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 3000)
        monkeypatch.setattr(lazy, "_HEAD_ROWS", 100)
        monkeypatch.setattr(lazy, "_SPREAD_ROWS", 50)

    return apply


@pytest.mark.parametrize("name", FILES)
def test_size_changes_nothing(tmp_path, shrink, name):
    path = write(tmp_path, {"r.csv": FILES[name]}) / "r.csv"
    small, small_table = read(path), read_table(path)
    shrink()
    large = read(path)
    assert large.frame.equals(small.frame)
    assert large.notes == small.notes
    assert read_table(path).frame.equals(small_table.frame)
    assert (pl.Float64 in large.parts[0].sheet.frame.dtypes) == (name in TYPED)


def tidy(rows):
    if "value" not in rows.columns:
        rows = rows.unpivot(index=["time", "sensor"])
    rows = rows.cast({"sensor": pl.String, "variable": pl.String})
    return rows.drop_nulls().sort(pl.all()).rows()


@pytest.mark.parametrize("name", TYPED | DAMAGED)
def test_the_lazy_scan_gives_the_same_values(tmp_path, shrink, name):
    path = write(tmp_path, {"r.csv": FILES[name]}) / "r.csv"
    eager = read(path)
    shrink()
    rows, notes = scan_lazily(path)
    assert tidy(rows.collect()) == tidy(eager.frame)
    for word in ("stray text", "half written", "readable time"):
        assert (word in " ".join(notes)) == (word in said(eager))


def test_a_lazy_scan_of_parquet_and_csv_named_by_their_files(tmp_path):
    frame = pl.DataFrame({"time": minutes(4), "temp": [1, 2, 3, 4], "label": 0})
    frame.with_columns(pl.col("time").dt.cast_time_unit("ms")).write_parquet(tmp_path / "a.parquet")
    write(tmp_path, {"b.csv": table("time,temp,rh", "1.5,40")})
    rows, _ = scan_lazily(tmp_path, ReadOptions(timezone="Asia/Tokyo"))
    assert rows.collect_schema() == {
        "time": pl.Datetime("us", "Asia/Tokyo"),
        "sensor": pl.String,
        "temp": pl.Float64,
        "rh": pl.Float64,
    }
    assert tidy(rows.collect()) == tidy(read(tmp_path, timezone="Asia/Tokyo").frame)


def test_a_lazy_scan_keeps_a_variable_that_is_rarely_reported(tmp_path, shrink):
    rain = pl.Series([None] * 1000, dtype=pl.Float64).scatter(502, 2.5)
    frame = pl.DataFrame({"time": minutes(1000), "sensor": "a", "temp": 1.5, "rain": rain})
    frame.write_csv(tmp_path / "r.csv")
    shrink()
    assert scan_lazily(tmp_path)[0].collect()["rain"].sum() == 2.5


@pytest.mark.parametrize(
    "content", [gzip.compress(CLEAN.encode()), CLEAN.encode("utf-16"), *MALFORMED.values()],
    ids=["gzip", "utf-16", *MALFORMED],
)  # fmt: skip
def test_a_lazy_scan_refuses_what_it_cannot_stream(tmp_path, shrink, content):
    shrink()
    with pytest.raises(InputError, match=r"r.csv"):
        scan_lazily(write(tmp_path, {"r.csv": content}) / "r.csv")
