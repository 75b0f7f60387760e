"""The wording that the reader's notes and errors share."""

from collections.abc import Iterable

_SHOWN = 6
_LONGEST = 48


def quoted(text: object) -> str:
    """Quote a user's text, shortened, with control characters escaped."""
    plain = str(text)
    return repr(plain if len(plain) <= _LONGEST else plain[: _LONGEST - 3] + "...")


def listed(names: Iterable[object]) -> str:
    """Quote the first few of some names, and count the rest."""
    every = list(names)
    shown = ", ".join(map(quoted, every[:_SHOWN]))
    return shown if len(every) <= _SHOWN else f"{shown} and {len(every) - _SHOWN:,} more"


def counted(count: int, noun: str) -> str:
    """Write "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def sentence(text: str) -> str:
    """Give text a capital and a full stop."""
    return f"{text[:1].upper()}{text[1:]}."


def merge(notes: Iterable[tuple[str, list[str]]]) -> list[str]:
    """Make sentences of each source's notes, saying once what several sources have in common."""
    sources = list(notes)
    saying: dict[str, list[str]] = {}
    for name, texts in sources:
        for text in dict.fromkeys(texts):
            saying.setdefault(text, []).append(name)
    merged = []
    for text, names in saying.items():
        others = f" and {counted(len(names) - 1, 'other')}" if len(names) > 1 else ""
        everywhere = len(names) == len(sources)
        merged.append(sentence(text) if everywhere else f"{names[0]}{others}: {text}.")
    return merged
