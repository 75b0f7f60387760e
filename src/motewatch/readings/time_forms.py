"""Work out how a time is written: its strptime pattern, and which number is the day."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

from motewatch.core.errors import InputError

# Minutes east of UTC. Abbreviations that several zones share, such as CST and IST, are left out.
_ZONES = {
    "UTC": 0, "GMT": 0, "WET": 0, "WEST": 60, "CET": 60, "CEST": 120, "MEZ": 60, "MESZ": 120,
    "EET": 120, "EEST": 180, "JST": 540, "AEST": 600, "AEDT": 660, "NZST": 720, "NZDT": 780,
    "EST": -300, "EDT": -240, "MST": -420, "MDT": -360, "PST": -480, "PDT": -420,
}  # fmt: skip
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DATES = (
    r"(?P<Y>\d{4})[-/.年] ?(?P<m>\d\d?)[-/.月] ?(?P<d>\d\d?)[.日]?",
    r"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)[-/.] ?(?P<third>\d{4}|\d\d)",
    rf"(?P<d>\d\d?)\.?[- /]?(?P<B>{_MONTH})[.,]?[- /]?(?:(?P<Y>\d{{4}})|(?P<y>\d\d))",
    rf"(?P<B>{_MONTH})\.?[- /](?P<d>\d\d?),?[- /](?P<Y>\d{{4}})",
    rf"(?P<Y>\d{{4}})[- /](?P<B>{_MONTH})[- /](?P<d>\d\d?)",
    r"(?P<Y>(?:19|20)\d\d)(?P<m>[01]\d)(?P<d>[0-3]\d)(?=[T_ ]\d)",
)
_CLOCK = (
    r"(?P<H>\d\d?)[:.h-]?(?P<M>\d\d)(?:[:.-]?(?P<S>\d\d)(?P<f>\.\d{1,9})?)?(?: ?(?P<p>[ap]m))?"
    rf"(?: ?(?:(?:UTC|GMT)?(?P<z>Z|[+-]\d\d(?::?\d\d)?)|(?P<zone>{'|'.join(_ZONES)}))(?: UTC)?)?"
)
_WEEKDAY = r"(?:(?P<A>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}),? )?"
_FORMS = [
    re.compile(rf"{_WEEKDAY}{day}(?:(?:[T_-]|,? +(?:at )?){_CLOCK})?", re.IGNORECASE | re.ASCII)
    for day in _DATES
]
_BARE_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?(\s?[ap]m)?\s?(Z|[+-][\d:]+)?", re.I)
_CODES = {"f": "%.f", "z": "%#z"}
_TWO_DIGIT_YEARS_END = 69  # As in strptime: 69 is 1969 and 68 is 2068.
_ORDER_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


class AmbiguousDatesError(InputError):
    """The dates make sense in more than one order. ``texts`` may settle it beside others."""

    def __init__(self, message: str, texts: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.texts = list(texts)


@dataclass(frozen=True, slots=True)
class Form:
    """One way of writing times. ``shift_minutes`` is added after parsing with ``pattern``."""

    pattern: str
    zoned: bool = False
    shift_minutes: int = 0


def _match(text: str) -> re.Match[str] | None:
    if not 6 <= len(text) <= 64:
        return None
    return next((match for form in _FORMS if (match := form.fullmatch(text))), None)


def is_time(text: str) -> bool:
    """Tell whether text is a date, with or without a time of day."""
    return _match(re.sub(r"(:\d\d),(\d)", r"\1.\2", " ".join(text.split()))) is not None


def is_clock(text: str) -> bool:
    """Tell whether text is a time of day with no date."""
    return _BARE_CLOCK.fullmatch(text) is not None


def needs_order(text: str) -> bool:
    """Tell whether text is a date such as 01/02/2024, whose parts could be in any order."""
    return (match := _match(text)) is not None and "first" in match.re.groupindex


def form_of(text: str, order: str | None) -> Form | None:
    """Return the form of one time, or None if it is not a time."""
    if (match := _match(text)) is None:
        return None
    parts = {name: part for name, part in match.groupdict().items() if part}
    codes = {name: _CODES.get(name, f"%{name}") for name in parts if len(name) == 1}
    if "first" in parts:
        if order is None:
            return None
        long_year = len(parts["third"]) == 4
        letters = order.replace("y", "Y") if long_year else order
        codes |= {n: f"%{c}" for n, c in zip(("first", "second", "third"), letters, strict=True)}
    if "p" in parts and 1 <= int(parts["H"]) <= 12:
        codes["H"] = "%I"
    shift = -_ZONES[parts["zone"].upper()] if "zone" in parts else 0
    if parts.get("H") == "24" and not int(parts["M"] + parts.get("S", "")) and "z" not in parts:
        # Midnight at the end of the day: parse the date alone, with the clock as literal text.
        codes = {name: code for name, code in codes.items() if name not in ("H", "M", "S", "f")}
        shift += 24 * 60
    pattern = text
    for name in sorted(codes, key=match.start, reverse=True):
        pattern = pattern[: match.start(name)] + codes[name] + pattern[match.end(name) :]
    return Form(pattern, "z" in parts or "zone" in parts, shift)


def _date(parts: tuple[str, ...], order: str) -> date | None:
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    century = 0 if len(year) == 4 else 2000 if int(year) < _TWO_DIGIT_YEARS_END else 1900
    try:
        return date(int(year) + century, int(month), int(day)) if len(year) > 1 else None
    except ValueError:
        return None


def _typical_gap_days(days: Iterable[date]) -> int:
    ordered = sorted(days)
    gaps = sorted((late - early).days for early, late in pairwise(ordered))
    return gaps[(len(gaps) - 1) // 2] if gaps else 0


def date_order(texts: Iterable[str]) -> str | None:
    """Decide between day, month and year first; None if no text needs it.

    An order must make real dates of as many texts as any other. Between those left, one wins if
    it alone makes the days follow each other, which for day against month is believed only of
    readings taken several times a day: 01/01, 01/02, 01/03 could be days or months.
    """
    matches = [m for text in texts if (m := _match(text)) and "first" in m.re.groupindex]
    if not matches:
        return None
    written = dict.fromkeys(match.group("first", "second", "third") for match in matches)
    readings = {
        order: {parts: day for parts in written if (day := _date(parts, order))}
        for order in _ORDER_WORDS
    }
    most = max(map(len, readings.values()))
    orders = [order for order, days in readings.items() if len(days) == most]
    if all(readings[order] == readings[orders[0]] for order in orders):
        return orders[0]
    gaps = {order: _typical_gap_days(readings[order].values()) for order in orders}
    close = [order for order in orders if gaps[order] < 10 * max(1, min(gaps.values()))]
    if "dmy" in close and matches[0]["mark"] == ".":
        return "dmy"  # No country writes the month first with dots.
    several_a_day = len({match.group("H", "M", "S", "p") for match in matches}) > 2
    if not (several_a_day and min(gaps.values()) == 1) and {"dmy", "mdy"} <= set(orders):
        close = [order for order in orders if order in close or order != "ymd"]
    if len(close) == 1:
        return close[0]
    unclear = next(
        (m for m in matches if m["first"].lstrip("0") != m["second"].lstrip("0")), matches[0]
    )
    raise AmbiguousDatesError(
        f"the date {unclear.string!r} could be {' or '.join(_ORDER_WORDS[o] for o in close)};"
        f" add {' or '.join(f'--date-order {order}' for order in close)}",
        (match.string for match in matches),
    )


def order_in_words(order: str) -> str:
    """Say ``"dmy"`` as "day first"."""
    return _ORDER_WORDS[order]
