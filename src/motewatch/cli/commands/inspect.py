"""``motewatch inspect``."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from motewatch.cli.reading_options import Files, Sensors, with_reading_options

if TYPE_CHECKING:
    from motewatch.readings import ReadOptions

_SHOWN_TABLES = 3
_SHOWN_ROWS = 60
_SHOWN_SENSORS = 12


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.7g}"
    text = "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _say(text: str = "") -> None:
    typer.echo(_cell(text))


def _grid(records: list[dict[str, Any]]) -> None:
    """Print aligned columns, which unlike a drawn table are never cut short to fit."""
    shown = records[:_SHOWN_ROWS]
    titles = [title for title in shown[0] if any(row[title] is not None for row in shown)]
    rows = [[title.replace("_", " ") for title in titles]]
    rows += [[_cell(row[title]) for title in titles] for row in shown]
    widths = [min(64, max(map(len, column))) for column in zip(*rows, strict=True)]
    numeric = [any(isinstance(row[title], int | float) for row in shown) for title in titles]
    for row in rows:
        cells = zip(row, widths, numeric, strict=True)
        _say("  " + "  ".join(c.rjust(w) if n else c.ljust(w) for c, w, n in cells).rstrip())
    if len(records) > len(shown):
        _say(f"  and {len(records) - len(shown):,} more; --json lists them all")
    _say()


def _show(summary: dict[str, Any]) -> None:
    from motewatch.readings.notes import counted

    tables, sensors = summary["tables"], summary["sensors"]
    previous = None
    for table in tables[:_SHOWN_TABLES]:
        rows = counted(table["rows"], "row")
        _say(f"{table['name']}: {table['format']}, {rows}; {table['layout']}")
        if table["columns"] != previous:
            _grid([{"column": name, "read as": role} for name, role in table["columns"].items()])
        previous = table["columns"]
    if len(tables) > _SHOWN_TABLES:
        _say(f"and {len(tables) - _SHOWN_TABLES:,} more tables; --json lists them all")
    more = ", ..." if len(sensors) > _SHOWN_SENSORS else ""
    _say(f"Times: {summary['start']} to {summary['end']}")
    _say(f"Sensors: {len(sensors):,} ({', '.join(sensors[:_SHOWN_SENSORS])}{more})")
    _say(f"With positions: {summary['positioned']:,}")
    _say()
    _grid(summary["variables"])
    _say("First readings")
    _grid(summary["first"])
    for note in summary["notes"]:
        _say(f"- {note}")


@with_reading_options
def command(
    files: Files,
    sensors: Sensors = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")] = False,
    *,
    options: "ReadOptions",
) -> None:
    """Show how files are understood: columns, times, sensors, units and what is left out."""
    from motewatch.readings import read_readings
    from motewatch.readings.describe import describe

    summary = describe(read_readings(files, sensors, options))
    if as_json:
        typer.echo(json.dumps(summary, indent=2))
    else:
        _show(summary)
