"""``motewatch evaluate``."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from motewatch.cli.commands.scan import Config, Json, Method
from motewatch.cli.reading_options import Sensors, with_reading_options

if TYPE_CHECKING:
    from motewatch.readings import ReadOptions


@with_reading_options
def command(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE", help="Readings to scan, or the folder of a saved scan."),
    ],
    labels: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Intervals of sensor, start and end, or rows of time, sensor and label. "
            "Without it, the labels are a column beside the readings.",
        ),
    ] = None,
    label_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of labels, if not 'label'.")
    ] = None,
    wrong: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUE", help="A label that means wrong, if not 1; repeat for more."),
    ] = None,
    variable: Annotated[
        str | None, typer.Option(metavar="NAME", help="Judge this variable alone.")
    ] = None,
    sensors: Sensors = None,
    method: Method = None,
    config: Config = None,
    as_json: Json = False,
    *,
    options: "ReadOptions",
) -> None:
    """Measure a scan's precision, recall and F1 against your own labels."""
    from motewatch.api.evaluate import evaluate
    from motewatch.cli.summary import show_notes, show_scores
    from motewatch.cli.terminal import progress_bar

    with progress_bar() as progress:
        evaluation = evaluate(
            files,
            labels,
            label_column=label_column,
            wrong=wrong or (),
            variable=variable,
            sensors=sensors,
            options=options,
            config=config,
            method=method,
            progress=progress,
        )
    if as_json:
        typer.echo(json.dumps(evaluation.summary()))
    else:
        show_scores(evaluation.scores)
        show_notes(evaluation.notes)
