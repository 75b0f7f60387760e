"""Turn text into numbers, whatever the decimal mark and the spelling of "missing"."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from motewatch.core.errors import InputError
from motewatch.readings.names import is_unit, tidy_unit
from motewatch.readings.notes import quoted
from motewatch.readings.options import ReadOptions
from motewatch.readings.times import spread

MISSING = frozenset([
    "", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "nat", "null", "none", "nil", "missing",
    "unavailable", "unknown", "undefined", "mm", "no data", "nodata", "nd", "n.d.", "-", "--",
    "---", "----", "–", "—", ".", "?", "\\n",
])  # fmt: skip
_USUAL_MISSING = [*MISSING, *map(str.upper, MISSING)]
_PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_LOOSE = re.compile(
    r"[-+−(]?[$€£]?(?:\d{1,3}(?:[.,'\u2019\s]\d{3})+(?!\d)(?:[.,]\d*)?|\d+(?:[.,]\d*)?|[.,]\d+)"
    r"(?:[eE][-+]?\d+)?[)-]?\s?(.*)"
)
_POINT = r"^[-+]?(?:\d*\.\d+(?:[eE][-+]?\d+)?|[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?)$"
_COMMA = r"^[-+]?(?:\d*,\d+(?:[eE][-+]?\d+)?|[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?)$"
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_SAMPLE = 200
_DECISIVE_VOTES = 20


@dataclass(frozen=True, slots=True)
class NumberStyle:
    """How one column writes numbers. ``suffix`` is a unit typed after each of them."""

    decimal: str = "."
    suffix: str = ""
    missing: tuple[str, ...] = ()

    @property
    def unit(self) -> str | None:
        """The unit that the cells carry."""
        return tidy_unit(self.suffix)


def is_missing(text: str) -> bool:
    """Tell whether a stripped cell is a usual spelling of "missing"."""
    return text.lower() in MISSING


def is_plain_number(text: str) -> bool:
    """Tell whether a cell is a number as a program would write it."""
    return _PLAIN.fullmatch(text) is not None


def has_fraction(text: str) -> bool:
    """Tell whether a number has a digit other than zero after a mark."""
    return re.search(r"\d[.,]\d*[1-9]", text) is not None


def is_number(text: str) -> bool:
    """Tell whether a stripped cell is a number in any style."""
    if text.lstrip("+-").lower() in ("inf", "infinity"):
        return True
    match = _LOOSE.fullmatch(text) if len(text) < 64 else None
    return match is not None and (not match[1] or _is_suffix(match[1], text))


def _is_suffix(suffix: str, text: str) -> bool:
    # "3A" and "12m" are ids as often as they are measurements.
    apart = text[-len(suffix) - 1].isspace() or len(suffix) > 1 or not suffix.isalpha()
    return suffix in ("€", "$", "£") or (apart and suffix[0] not in "([" and is_unit(suffix))


def sample_of(column: pl.Series) -> list[str]:
    """Return cells from all over a text column, stripped, leaving out the missing."""

    def present(cells: pl.Series) -> list[str]:
        texts = spread(cells, _SAMPLE).to_list()
        return [text for cell in texts if not is_missing(text := cell.strip())]

    return present(column) or present(column.unique(maintain_order=True))


def _bare(text: pl.Expr, suffix: str) -> pl.Expr:
    """Reduce a number to its sign, digits and marks."""
    text = text.str.strip_chars().str.strip_suffix(suffix).str.normalize("NFKC")
    text = text.str.replace_all("[$€£]", "").str.strip_chars().str.replace("^[−–]", "-")
    text = text.str.replace(r"^\((.+)\)$", "-${1}").str.replace(r"^([^-]+)-$", "-${1}")
    grouped = text.str.contains(r"^[-+]?\d{1,3}(?:[ '\u2019]\d{3})+(?:[.,]\d*)?$")
    return pl.when(grouped).then(text.str.replace_all("[ '\u2019]", "")).otherwise(text)


def _without_marks(text: pl.Expr, decimal: str) -> pl.Expr:
    """Convert bare numbers. Only those like 1,234 depend on the column's decimal mark."""
    comma = text.str.contains(_COMMA)
    if decimal == ".":
        comma = comma & ~text.str.contains(_EITHER)
    else:
        comma = comma | text.str.contains(_EITHER)
    from_comma = text.str.replace_all(".", "", literal=True).str.replace(",", ".")
    from_point = pl.when(text.str.contains(_POINT)).then(text.str.replace_all(",", ""))
    plain = pl.when(comma).then(from_comma).otherwise(pl.coalesce(from_point, text))
    return plain.cast(pl.Float64, strict=False)


def plain_number(text: pl.Expr, style: NumberStyle) -> pl.Expr:
    """Convert the cells that hold nothing but a number, which is quick; null for the rest."""
    if style.decimal == ",":
        text = pl.when(~text.str.contains(".", literal=True)).then(text.str.replace(",", "."))
    return text.cast(pl.Float64, strict=False)


def without_missing(values: pl.Expr, missing: Iterable[str]) -> pl.Expr:
    """Make null of NaN and of the numbers that stand for "missing"."""
    codes = [float(text) for text in missing if is_plain_number(text)]
    return (pl.when(~values.is_in(codes)).then(values) if codes else values).fill_nan(None)


def to_number(text: pl.Expr, style: NumberStyle) -> pl.Expr:
    """Convert text to Float64, with null for what is missing or not a number."""
    quick = plain_number(text, style)
    rest = _bare(pl.when(quick.is_null()).then(text), style.suffix)
    return without_missing(pl.coalesce(quick, _without_marks(rest, style.decimal)), style.missing)


def is_stray(text: pl.Expr, values: pl.Expr, style: NumberStyle) -> pl.Expr:
    """Mark the cells that are neither numbers nor a spelling of "missing"."""
    unread = pl.when(values.is_null()).then(text).str.strip_chars()
    spellings = [*MISSING, *(each.lower() for each in style.missing)]
    stray = ~unread.str.to_lowercase().is_in(spellings)
    if any(map(is_plain_number, style.missing)):
        stray = stray & to_number(unread, NumberStyle(style.decimal, style.suffix)).is_null()
    return stray.fill_null(False)


def read_numbers(column: pl.Series, style: NumberStyle) -> tuple[pl.Series, pl.Series]:
    """Return a text column's numbers, and the rows of its stray cells."""
    text, values = pl.col("text"), pl.col("values")
    frame = column.to_frame("text").with_columns(values=plain_number(text, style))
    strays = pl.Series(dtype=pl.UInt32)
    if frame["values"].null_count() > column.null_count():
        # Only the cells that a plain cast leaves unread get the costly treatment.
        unread = frame.with_row_index().filter(values.is_null() & ~text.is_in(_USUAL_MISSING))
        if len(unread):
            query = unread.lazy().with_columns(values=to_number(text, style))
            rest = query.with_columns(stray=is_stray(text, values, style)).collect()
            frame = frame["values"].scatter(rest["index"], rest["values"]).to_frame()
            strays = rest.filter("stray")["index"]
    return frame.select(without_missing(values, style.missing)).to_series(), strays


def _suffix(cells: list[str]) -> str:
    if 2 * sum(cell[-1].isdigit() and " " not in cell for cell in cells) >= len(cells):
        return ""
    suffixes = [match[1] for cell in cells if is_number(cell) and (match := _LOOSE.fullmatch(cell))]
    usual = max(sorted(set(suffixes)), key=suffixes.count, default="")
    return usual if 2 * suffixes.count(usual) > len(cells) else ""


def _evidence(cells: list[str]) -> tuple[str | None, str | None]:
    """Return the decimal mark that most cells prove, and a cell that could have either."""
    votes, unclear = 0, None
    for cell in cells:
        if abs(votes) >= _DECISIVE_VOTES:
            break
        if (
            not cell.isdigit()
            and is_number(cell)
            and (digits := re.search(r"[\d.,]*[.,]\d+(?:[eE][-+]?\d+)?", cell))
        ):
            if re.match(_EITHER, digits[0]) and not re.search(r"\d[\s'\u2019]\d", cell):
                unclear = unclear or cell
            else:
                votes += bool(re.match(_POINT, digits[0])) - bool(re.match(_COMMA, digits[0]))
    return "." if votes > 0 else "," if votes < 0 else None, unclear


def _unproven_mark(
    cells: list[str], unclear: str, others: set[str], separator: str | None
) -> str | None:
    """Choose the mark of a column whose only marks are like those in 1,234 or 1.234.

    ``others`` are the marks that the other columns prove. Returns None if there is no telling.
    """
    if "," in unclear:
        if len(others) == 1:
            return min(others)
        return "," if separator == ";" and not others else None
    # Thousands points leave the hundreds bare, which three decimals throughout do not.
    bare_hundreds = any(len(cell) == 3 and cell.isdigit() for cell in cells)
    if others == {","}:
        return "," if bare_hundreds or separator == ";" else None
    return None if bare_hundreds and separator == ";" and not others else "."


def number_styles(
    samples: dict[str, list[str]], separator: str | None, options: ReadOptions
) -> dict[str, NumberStyle]:
    """Decide how each column writes numbers, from its own cells or else from the others'."""
    evidence = {name: _evidence(cells) for name, cells in samples.items()}
    marks = {mark for mark, _ in evidence.values() if mark}
    styles = {}
    for name, (proven, unclear) in evidence.items():
        mark = options.decimal or proven
        if mark is None and unclear:
            mark = _unproven_mark(samples[name], unclear, marks, separator)
            if mark is None:
                raise InputError(
                    f"column {quoted(name)}: the mark in {quoted(unclear)} could be a decimal mark"
                    " or separate thousands; add --decimal , or --decimal ."
                )
        mark = mark or ("," if marks == {","} else ".")
        styles[name] = NumberStyle(mark, _suffix(samples[name]), options.missing)
    return styles
