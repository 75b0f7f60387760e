"""Take a sensor's id, or the variable, from a header or a file name when no column has it."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from motewatch.readings import names
from motewatch.readings.sheet import Sheet

UNNAMED_SENSOR = "sensor"
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_LONG_MONTH = "january|february|march|april|june|july|august|september|october|november|december"
_DAY = r"(?:19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d"
_PERIOD = re.compile(
    r"(?<![^\W_])(?:"
    rf"{_DAY}(?:[T_ -]?(?!{_DAY})"
    r"[0-2]\d[-_.:h]?[0-5]\d(?:[-_.:]?[0-5]\d)?Z?)?"
    r"|[0-3]?\d[-_.][0-3]?\d[-_.](?:19|20)\d\d|(?:19|20)\d\d[-_.][01]\d"
    rf"|(?:{_LONG_MONTH}|{_MONTH})(?:[-_ ]?(?:19|20)\d\d)?"
    r"|(?:day|week|month|year|part|chunk|sheet|tabelle)[-_ =]?\d+|\d+-minute average"
    r")(?![^\W_])| ?\(\d+\)$| - copy$",
    re.IGNORECASE,
)
_YEAR = re.compile(r"[-_ .h](?:19|20)\d\d$")
_SHORTEST_QUANTITY = 4  # "do", "no" and "co" turn up in file names by chance.


def _undated(text: str) -> str:
    text = text[:255].encode(errors="surrogateescape").decode(errors="replace")
    return re.sub(r"[-_ .]{2,}", "_", _PERIOD.sub("", text)).strip("-_ .")


def _folder(path: Path) -> str:
    """Return the nearest folder's name that is not a date."""
    parts = (_undated(part) for part in reversed(path.absolute().parent.parts[1:]))
    return next((p for p in parts if p and not re.fullmatch(r"[01]\d|(19|20)\d\d", p)), "")


def _title(sheet: Sheet, *, by_worksheet: bool) -> str:
    name = sheet.source.name if sheet.source else None
    worksheet = _undated(sheet.worksheet or "") if by_worksheet else ""
    return worksheet or (_undated(name.stem) if name else "")


def _titles(sheets: list[Sheet]) -> list[str]:
    books = Counter(sheet.source and sheet.source.name for sheet in sheets)
    return [_title(s, by_worksheet=books[s.source and s.source.name] > 1) for s in sheets]


def variables_of(sheets: list[Sheet]) -> list[str]:
    """Return the quantity that each sheet's name mentions, or an empty string."""
    return [
        " ".join(word for word in names.quantity_words(title) if _is_telling(word))
        for title in _titles(sheets)
    ]


def _is_telling(word: str) -> bool:
    return len(word) >= _SHORTEST_QUANTITY or not word.isalpha()


def _declared(sheet: Sheet) -> str | None:
    loggers = {names.heading(column).logger for column in sheet.frame.columns} - {None}
    if len(loggers) == 1:
        return loggers.pop()
    if sheet.station or not (sheet.source and sheet.source.name):
        return sheet.station
    pairs = (part.partition("=") for part in reversed(sheet.source.name.parent.parts))
    return next((value for key, _, value in pairs if names.key_of(key) in names.SENSOR), None)


def _positioned(title: str, known: Collection[str]) -> str:
    """Shorten a title to the one sensor with a position that it mentions."""
    if title in known:
        return title
    cuts = [0, *(mark.end() for mark in re.finditer(r"[-_ .]", title)), len(title) + 1]
    runs = {title[start : end - 1] for start in cuts for end in cuts if end > start}
    found = [run for run in runs if run in known]
    longest = max(found, key=len, default="")
    return longest if longest and all(run in longest for run in found) else title


def sensors_of(sheets: list[Sheet], known: Collection[str], *, by_variable: bool) -> list[str]:
    """Return each sheet's sensor. Files that differ only in their dates are one sensor's.

    With ``by_variable``, so are files that differ only in the quantity they mention.
    """
    titles = _titles(sheets)
    if by_variable:
        titles = [names.without_quantity(title) for title in titles]
    # A final 2023 is a year, rather than an id, if what precedes it already has a number.
    titles = [bare if re.search(r"\d", bare := _YEAR.sub("", t)) else t for t in titles]
    folders = [_folder(s.source.name) if s.source and s.source.name else "" for s in sheets]
    homes: dict[str, set[str]] = {}
    for title, folder in zip(titles, folders, strict=True):
        homes.setdefault(title, set()).add(folder)
    sensors = []
    for sheet, title, folder in zip(sheets, titles, folders, strict=True):
        if len(homes[title]) > 1 and not re.search(r"\d", title):
            title = folder if len(homes) == 1 else f"{folder}/{title}".strip("/")
        sensors.append(_declared(sheet) or _positioned(title or folder, known) or UNNAMED_SENSOR)
    return sensors
