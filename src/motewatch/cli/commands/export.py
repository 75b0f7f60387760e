"""``motewatch export``."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    store: Annotated[
        Path, typer.Argument(metavar="STORE", help="The folder given to watch --store.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the results.")] = Path(
        "motewatch-export"
    ),
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Only readings from this time on, such as 2026-03-01."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only readings before this time.")
    ] = None,
) -> None:
    """Write a scan's outputs from a gateway's store, even while it is in use."""
    from motewatch.gateway.results import read_store

    result = read_store(store, since, until)
    report = result.save(out)
    typer.echo(
        f"Readings: {result.readings.height:,}. Sensors: {result.sensors.height:,}. "
        f"Incidents: {result.incidents.height:,}.\nReport: {report}"
    )
