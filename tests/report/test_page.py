import json
import re
from datetime import datetime

import numpy as np
import polars as pl
import pytest

from motewatch.report.page import Html, cards, cell_text, element, figure, page, section, table
from tests.browser import open_page  # noqa: F401

HOSTILE = "</script><img src=x onerror=alert(1)><a href='x'>a</a> &amp;"


def test_only_html_is_markup():
    assert element("p", "<b>", Html("<i></i>"), None, title='"') == (
        '<p title="&quot;">&lt;b&gt;<i></i></p>'
    )


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, ""),
        (float("nan"), ""),
        (True, "yes"),
        (1234567, "1,234,567"),
        (12345.678, "12,346"),
        (0.000123456, "0.0001235"),
        (["a", 1.5], "a, 1.5"),
        (datetime(2024, 5, 1, 6), "2024-05-01 06:00:00"),
    ],
)
def test_cell_text(value, text):
    assert cell_text(value) == text


def test_table_counts_rows_left_out():
    markup = table(pl.DataFrame({"n": range(7)}), limit=3)
    assert markup.count("<td") == 3
    assert "The first 3 of 7 rows" in markup


def test_figure_takes_arrays_with_gaps_and_dates():
    days = np.array(["2024-05-01", "NaT"], "datetime64[ns]")
    markup = figure([{"x": days, "y": np.array([1, np.inf]), "text": pl.Series(["<", None])}])
    trace = json.loads(re.search(r'json">(.*)</script>', markup)[1])["traces"][0]
    assert trace == {"x": ["2024-05-01T00:00:00", None], "y": [1, None], "text": ["&lt;", None]}


def test_users_text_stays_text_in_a_browser(open_page, tmp_path):  # noqa: F811
    bars = figure([{"type": "bar", "x": [HOSTILE], "y": [1]}])
    body = cards({HOSTILE: 1}), section(HOSTILE, table(pl.DataFrame({HOSTILE: [HOSTILE]})), bars)
    path = tmp_path / "page.html"
    path.write_text(page(HOSTILE, *body, data={"name": HOSTILE}), encoding="utf-8")
    tab = open_page(path)
    for selector in ("h1", "h2", "th", "td", ".card span", ".xtick text"):
        assert tab.text_content(selector) == HOSTILE
    assert tab.evaluate("motewatch.data().name") == HOSTILE
    assert tab.locator("img, a[href]").count() == 0
