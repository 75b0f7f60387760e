"""The ``motewatch`` program: gathers the commands and turns errors into one line."""

import sys
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated

import typer

from motewatch.cli import commands
from motewatch.core.errors import MotewatchError
from motewatch.core.text import printable

BAD_INPUT = 2

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _module in iter_modules(commands.__path__):
    _command = import_module(f"{commands.__name__}.{_module.name}").command
    # Left to itself, the list of commands cuts each summary short.
    app.command(_module.name, short_help=(_command.__doc__ or "").partition("\n")[0])(_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"motewatch {version('motewatch')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find wrong readings, broken or lying sensors, and real events in a sensor network."""


def main() -> None:
    """Run the command line."""
    try:
        app(prog_name="motewatch")
    except (MotewatchError, OSError) as error:
        typer.echo(f"motewatch: {printable(error)}", err=True)
        sys.exit(BAD_INPUT)
