"""The shell of every page: one offline file with its style, scripts, tables and figures.

A plain ``str`` is always text and is escaped; only `Html` is taken as markup.

>>> element("p", "1 < 2", class_="lead")
'<p class="lead">1 &lt; 2</p>'
"""

import base64
import hashlib
import html
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from motewatch.core.errors import MotewatchError

BLUE, ORANGE, GREEN, RED, PURPLE, GREY = PALETTE = (
    "#2563a8",
    "#d9822b",
    "#1f8a70",
    "#c8372d",
    "#7b4bb7",
    "#8a94a0",
)
_TEMPLATE_KEYS = ("hovertemplate", "texttemplate")


class Html(str):
    """Markup that is safe to write into a page as it is."""

    __slots__ = ()


def join(*parts: object) -> Html:
    """Put parts side by side, escaping all but `Html`. None is left out."""
    return Html(
        "".join(
            part if isinstance(part, Html) else html.escape(str(part))
            for part in parts
            if part is not None
        )
    )


def element(tag: str, *children: object, **attributes: object) -> Html:
    """Build an element. Write ``class_`` for ``class`` and ``data_x`` for ``data-x``."""
    written = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for name, value in attributes.items()
        if value is not None
    )
    return Html(f"<{tag}{written}>{join(*children)}</{tag}>")


def section(title: str, *children: object, lead: str | None = None) -> Html:
    """A titled panel; ``lead`` is a line under the title that says how to read it."""
    intro = element("p", lead, class_="lead") if lead else None
    return element("section", element("h2", title), intro, *children)


def cards(figures: Mapping[str, object]) -> Html:
    """A row of headline figures, keyed by their captions."""
    boxes = (
        element("div", element("strong", cell_text(value)), element("span", caption), class_="card")
        for caption, value in figures.items()
    )
    return element("div", *boxes, class_="cards")


def bullets(items: Iterable[object]) -> Html:
    """A bulleted list."""
    return element("ul", *(element("li", item) for item in items))


def cell_text(value: object) -> str:
    """Write a value for people: four significant digits, grouped thousands, lists with commas."""
    match value:
        case None:
            return ""
        case str():
            return value
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            if math.isnan(value):
                return ""
            return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
        case datetime():
            return value.isoformat(" ", "seconds")
        case list() | tuple():
            return ", ".join(map(cell_text, value))
    return str(value)


def table(frame: pl.DataFrame, limit: int = 500) -> Html:
    """The first ``limit`` rows of a frame, with a line that counts any left out."""
    styles = ["number" if dtype.is_numeric() else None for dtype in frame.dtypes]

    def row(tag: str, cells: Iterable[object]) -> Html:
        pairs = zip(cells, styles, strict=True)
        return element("tr", *(element(tag, cell_text(cell), class_=css) for cell, css in pairs))

    head = element("thead", row("th", frame.columns))
    body = element("tbody", *(row("td", cells) for cells in frame.head(limit).iter_rows()))
    rest = f"The first {limit:,} of {frame.height:,} rows." if frame.height > limit else None
    return join(
        element("div", element("table", head, body), class_="scroll"),
        rest and element("p", rest, class_="lead"),
    )


def _plain(value: Any, for_plotly: bool) -> Any:
    """Reduce arrays, dates and non-finite numbers to what JSON can hold."""
    match value:
        case Html():
            return value
        case str():
            return html.escape(value, quote=False).replace("%{", "&#37;{") if for_plotly else value
        case float():
            return value if math.isfinite(value) else None
        case Mapping():
            return {
                key: _plain(item, for_plotly and key not in _TEMPLATE_KEYS)
                for key, item in value.items()
            }
        case list() | tuple() | range() | pl.Series():
            return [_plain(item, for_plotly) for item in value]
        case np.ndarray() | np.generic():
            dated = value.dtype.kind == "M"
            return _plain((value.astype("datetime64[ms]") if dated else value).tolist(), for_plotly)
        case date():
            return value.isoformat()
    return value


def json_values(value: Any) -> Any:
    """The same data as values that ``json.dumps`` writes as valid JSON."""
    return _plain(value, for_plotly=False)


def _json_script(value: Any, **attributes: object) -> Html:
    # With no "<" inside, nothing in the data can end the element.
    text = json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return element("script", Html(text), type="application/json", **attributes)


def figure(
    traces: Sequence[Mapping[str, Any]], layout: Mapping[str, Any] | None = None, height: int = 360
) -> Html:
    """A Plotly figure from plain dictionaries, drawn when it scrolls into view.

    Arrays may be lists, NumPy arrays or Polars series. Plotly reads some tags in its labels, so
    every string is escaped, except `Html` and the values of ``hovertemplate`` and
    ``texttemplate``. Keep users' text out of those: pass it as ``text`` or ``customdata``.
    """
    spec = _plain({"traces": traces, "layout": layout or {}}, for_plotly=True)
    return element("div", _json_script(spec), class_="figure", style=f"height:{height:d}px")


def asset(name: str) -> str:
    """The text of a file in this package's ``assets`` folder."""
    return (files("motewatch.report") / "assets" / name).read_text(encoding="utf-8")


def _plotly_js() -> str:
    # Importing plotly would take longer than the rest of a small scan's report.
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise MotewatchError("reports need the plotly package; install it")
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")


def _digest(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def page(
    title: str,
    *body: object,
    subtitle: str | None = None,
    data: Mapping[str, Any] | None = None,
    scripts: Sequence[str] = (),
    styles: Sequence[str] = (),
) -> str:
    """A whole page, to be written as UTF-8.

    Parameters
    ----------
    body
        What goes under the heading.
    data
        Plain JSON values, which scripts read with ``motewatch.data()``.
    scripts, styles
        Our own JavaScript and CSS, placed after Plotly, ``page.js`` and ``page.css``. The page's
        security policy runs no other script, and lets it connect only to where it came from.
    """
    code = [_plotly_js(), asset("page.js"), *scripts]
    policy = (
        f"default-src 'none'; script-src 'unsafe-eval' {' '.join(map(_digest, code))}; "
        "style-src 'unsafe-inline'; img-src data: blob:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'"
    )
    head = element(
        "head",
        Html('<meta charset="utf-8">'),
        Html(f'<meta http-equiv="Content-Security-Policy" content="{policy}">'),
        Html('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        Html('<link rel="icon" href="data:,">'),
        element("title", f"{title} – motewatch"),
        *(element("style", Html(style)) for style in (asset("page.css"), *styles)),
    )
    heading = element(
        "header",
        element("span", "motewatch", class_="brand"),
        element("h1", title),
        element("p", subtitle, id="subtitle"),
    )
    content = element(
        "body",
        heading,
        element("main", *body),
        None if data is None else _json_script(data, id="data"),
        *(element("script", Html(script)) for script in code),
    )
    return "<!doctype html>" + element("html", head, content, lang="en")
