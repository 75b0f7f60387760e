"""Wording that several layers share."""

from collections.abc import Sequence


def printable(text: object) -> str:
    """Put a space for each control character, so that users' text cannot drive a terminal."""
    return "".join(char if char.isprintable() else " " for char in str(text))


def joined(items: Sequence[str], last: str = "and") -> str:
    """Write "a", "a and b" or "a, b and c"."""
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)
