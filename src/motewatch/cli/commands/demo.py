"""``motewatch demo``."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def command(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to write the readings and the report.")
    ] = Path("motewatch-demo"),
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, help="Another number gives another network.")
    ] = 0,
    live: Annotated[
        bool, typer.Option("--live", help="Stream a network into a live dashboard instead.")
    ] = False,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Where --live serves its dashboard.")
    ] = None,
) -> None:
    """Generate a network with faults, liars and a real event, and see what a scan finds."""
    from motewatch.core.errors import InputError

    if live:
        from motewatch.gateway.demo import run_live_demo

        run_live_demo(out, *([listen] if listen else []))
        return
    if listen:
        raise InputError("--listen needs --live")

    from motewatch.api.demo import POSITIONS, READINGS, demo
    from motewatch.cli.summary import show_headline, show_planted, show_sensors
    from motewatch.cli.terminal import progress_bar, say

    with progress_bar() as progress:
        shown = demo(out, seed, progress)
    show_headline(shown.result)
    show_planted(shown.planted, shown.others)
    show_sensors(shown.result)
    again = ["motewatch", "scan", str(out / READINGS), "--sensors", str(out / POSITIONS)]
    say("", f"Report: {shown.report}", f"Scan it yourself: {shlex.join(again)}")
