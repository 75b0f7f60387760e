import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import motewatch
from motewatch import InputError
from motewatch.cli.app import app
from motewatch.detectors import DETECTORS, KNN
from tests.browser import open_page  # noqa: F401


def pumps(rows=400):
    """Power follows flow, but for row 7."""
    random = np.random.default_rng(0)
    flow = random.uniform(10, 50, rows)
    power = 100 * flow + random.normal(0, 20, rows)
    flow[7], power[7] = 20, 4000
    return pl.DataFrame({"flow": flow, "power": power, "heat": random.normal(1e9, 1e-3, rows)})


def run(*arguments):
    return CliRunner().invoke(app, ["rank", *map(str, arguments)], catch_exceptions=False).output


def test_every_row_is_ranked_and_the_top_ones_are_explained():
    rows = motewatch.rank(pumps(), top=3).rows
    assert rows.columns[:5] == ["row", "score", "rank", "outlier", "columns"]
    assert sorted(rows["row"]) == list(range(400))
    assert rows["rank"].to_list() == list(range(1, 401))
    assert rows["score"].is_sorted(descending=True)
    assert rows.filter("outlier").select("row", "columns").rows() == [(7, ["flow", "power"])]
    assert rows["summary"].count() == 3


def test_columns_that_are_not_measurements_are_left_out_and_named():
    messy = pumps().with_columns(
        n=pl.int_range(1, 401),
        pump_id=pl.int_range(400) * 7919 % 1009,
        site=pl.lit("north"),
        at=pl.Series([datetime(2024, 1, 1) + timedelta(hours=i) for i in range(400)]),
        rated=5,
        spare=pl.lit(None, pl.Float64),
    )
    ranking = motewatch.rank(messy)
    assert ranking.rows["score"].equals(motewatch.rank(pumps()).rows["score"])
    assert set(ranking.notes) >= {
        "Left out as ids or row numbers: n, pump_id.",
        "Left out as text: site.",
        "Left out as dates or times: at.",
        "Left out as constant: rated.",
    }
    assert ranking.rows["label"][0] == "8"
    assert "n" in motewatch.rank(messy, keep=["n"]).columns


def test_missing_and_infinite_cells_are_counted_and_make_no_outliers():
    values = pumps().to_numpy().copy()
    values[20:60, 1], values[70], values[80, 0] = np.nan, np.nan, np.inf
    ranking = motewatch.rank(values)
    assert ranking.rows.filter("outlier").select("row", "columns").rows() == [(7, ["x0", "x1"])]
    assert any("Missing cells: 44, in 42" in note for note in ranking.notes)


def test_files_pandas_and_polars_agree(tmp_path):
    pumps().write_csv(tmp_path / "pumps.csv")
    expected = motewatch.rank(pumps()).rows
    assert motewatch.rank(tmp_path / "pumps.csv").rows.equals(expected)
    assert motewatch.rank(pumps().to_pandas()).rows.equals(expected)


@pytest.mark.parametrize("name", DETECTORS)
def test_every_detector_ranks_by_name(name):
    table = pumps(120).with_columns(pl.col("power").replace(4000, 40_000))
    rows = motewatch.rank(table, top=1, detector=name, max_subspaces=1).rows
    assert rows["score"].is_not_nan().all()
    assert rows.filter(row=7)["score"][0] >= rows["score"].median()


def test_a_detector_may_be_an_estimator_and_stays_unfitted():
    detector = KNN(3)
    assert motewatch.rank(pumps(), detector=detector).explainer.detector.n_neighbors == 3
    assert not hasattr(detector, "threshold_")


def test_class_column_and_ignore():
    table = pumps().with_columns(kind=pl.when(pl.col("flow") < 30).then(1).otherwise(2))
    table[7, "power"] = 4900
    ranking = motewatch.rank(table, class_column="KIND", ignore=["flow"])
    assert ranking.columns == ["power", "heat"]
    assert ranking.rows.select("row", "columns").row(0) == (7, ["power"])


def test_a_tight_group_is_reported_as_a_pattern():
    table = pl.concat([pumps(), pl.DataFrame({"flow": 80.0, "power": [10.0, 11, 12], "heat": 1e9})])
    assert motewatch.rank(table).patterns["rows"].to_list() == [[400, 401, 402]]


@pytest.mark.parametrize("rows", [3, 4, 10])
def test_tiny_tables(rows):
    ranking = motewatch.rank(np.r_[1000, np.arange(rows - 1) * 1.5])
    assert ranking.rows["row"][0] == 0
    assert "Row 0" in ranking.html()


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (pumps().head(2), {}, "at least 3 rows"),
        (pl.DataFrame({"a": list("xyz"), "b": 1}), {}, "no column holds numbers.*text: a"),
        (pumps(), {"ignore": ["powr"]}, "did you mean 'power'"),
        (pumps(), {"class_column": "flow"}, "cannot be the class"),
        (pumps(), {"detector": "forest"}, "choose from auto"),
        (pumps(), {"top": -1}, "top must be"),
        (pumps(), {"device": "tpu"}, "device"),
        (np.zeros((2, 2, 2)), {}, "rows by columns"),
    ],
)
def test_bad_input_is_named(table, arguments, message):
    with pytest.raises(InputError, match=message):
        motewatch.rank(table, **arguments)


def test_the_command_prints_and_saves_and_users_text_stays_text(tmp_path):
    table = pumps().rename({"flow": "\x1b[2Jflow"}).with_columns(tag=pl.lit("=1+1"))
    table.write_parquet(tmp_path / "pumps.parquet")
    output = run(tmp_path / "pumps.parquet", "--top", 2, "--out", tmp_path / "out")
    assert output.startswith("1 of 400 rows is an outlier.")
    assert "flow = 20 and power = 4000" in output
    assert "\x1b" not in output
    saved = pl.read_csv(tmp_path / "out" / "rows.csv")
    assert (saved["row"][0], saved["label"][0]) == (7, "'=1+1")
    assert json.loads(saved["columns"][0])[1] == "power"


def test_saving_never_replaces_the_input(tmp_path):
    pumps().write_csv(tmp_path / "rows.csv")
    with pytest.raises(InputError, match="would replace"):
        run(tmp_path / "rows.csv", "--out", tmp_path)
    assert pl.read_csv(tmp_path / "rows.csv").equals(pumps())


def test_graph_options_need_the_graph_flag():
    with pytest.raises(InputError, match="--clique needs --graph"):
        run("links.csv", "--clique", 3)


def test_the_report_draws_each_top_row(tmp_path, open_page):  # noqa: F811
    X = np.random.default_rng(0).uniform(size=(3000, 6))
    X[:, 1], X[:, 4] = X[:, 0], X[:, 2] + X[:, 3]
    X[0, :2], X[1, 2:5], X[2, 5] = (0.2, 0.8), (0.3, 0.3, 1.4), 3
    names = ["<img src=x onerror=alert(1)>", *"bcdef"]
    ranking = motewatch.rank(pl.DataFrame(X, names), top=4, max_subspaces=12)
    assert sorted(ranking.top["columns"].list.len()) == [0, 1, 2, 3]
    page = open_page(ranking.save(tmp_path), viewport={"width": 1360, "height": 1600})
    page.wait_for_function("document.querySelectorAll('article .plot-container').length === 4")
    assert names[0] in page.locator(".xtitle").all_text_contents()


@pytest.mark.parametrize("cell", [[1], b"\xff"])
def test_a_column_that_cannot_be_shown_is_neither_label_nor_class(cell):
    table = pumps().with_columns(odd=pl.Series([cell] * 400))
    assert motewatch.rank(table, top=1).rows["label"].count() == 0
    with pytest.raises(InputError, match="'odd' holds"):
        motewatch.rank(table, class_column="odd")


def test_it_says_when_patterns_were_not_sought(monkeypatch):
    assert not motewatch.rank(pumps(), top=1).notes
    monkeypatch.setattr("motewatch.explain.search._EXACT_SEARCH_WORK", 0)
    assert "were not sought" in motewatch.rank(pumps(), top=1).notes[0]
