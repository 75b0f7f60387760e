"""The options that say how to read a file, shared by every command that reads one.

A command takes them all by declaring one keyword parameter, ``options``::

    @with_reading_options
    def command(files: Files, sensors: Sensors = None, *, options: "ReadOptions") -> None: ...
"""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from motewatch.readings import ReadOptions

Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILE", help="Files of readings, a folder, or a quoted pattern."),
]
Sensors = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Positions: sensor with x,y in metres, or lat,lon."),
]


def _text(flag: str, metavar: str, meaning: str) -> Any:
    return Annotated[str | None, typer.Option(flag, metavar=metavar, help=meaning)]


def _texts(flag: str, metavar: str, meaning: str) -> Any:
    return Annotated[list[str] | None, typer.Option(flag, metavar=metavar, help=meaning)]


# Keyed by the field of ReadOptions that each one sets.
_LAYOUT_OPTIONS = {
    "time": _text("--time-column", "NAME", "The time column, or several: Date,Time."),
    "sensor": _text("--sensor-column", "NAME", "The column of sensor ids."),
    "values": _texts("--value-column", "NAME", "A column of measurements; repeat for more."),
    "variable": _text("--variable-column", "NAME", "The column naming each row's variable."),
    "layout": _text("--layout", "long|wide", "Value columns are variables, or sensors."),
    "date_order": _text("--date-order", "dmy|mdy|ymd", "How to read dates such as 01/02/03."),
    "time_format": _text("--time-format", "PATTERN", "A strftime pattern for unusual times."),
    "timezone": _text("--timezone", "ZONE", "The zone of times written without one."),
}
_TABLE_OPTIONS = {
    "decimal": _text("--decimal", ".|,", "The decimal mark."),
    "missing": _texts("--missing", "TEXT", "Another spelling of missing; repeat for more."),
    "columns": _text("--columns", "A,B,...", "Column names for a file without a header."),
    "separator": _text("--separator", "CHAR", "The character between cells, or 'tab'."),
    "encoding": _text("--encoding", "NAME", "The text encoding, such as cp1252."),
    "sheet": _text("--sheet", "NAME", "The worksheet of an Excel file."),
}


def read_options(**given: Any) -> "ReadOptions":
    """Turn the values of command-line options into ``ReadOptions``."""
    from motewatch.readings import ReadOptions

    if given.get("columns"):
        given["columns"] = [name.strip() for name in given["columns"].split(",")]
    return ReadOptions(**{name: value for name, value in given.items() if value is not None})


def _with(types: dict[str, Any], command: Callable[..., None]) -> Callable[..., None]:
    own = [each for each in signature(command).parameters.values() if each.name != "options"]
    added = [
        Parameter(f"read_{name}", Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in types.items()
    ]

    @wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: arguments.pop(f"read_{name}") for name in types}
        command(**arguments, options=read_options(**given))

    vars(run)["__signature__"] = signature(command).replace(parameters=own + added)
    del vars(run)["__wrapped__"]
    run.__annotations__ = {each.name: each.annotation for each in own + added}
    return run


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for files of readings; it receives them as ``options``."""
    return _with(_LAYOUT_OPTIONS | _TABLE_OPTIONS, command)


def with_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for plain tables; it receives them as ``options``."""
    return _with(_TABLE_OPTIONS, command)
