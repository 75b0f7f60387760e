"""``motewatch simulate``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from motewatch.cli.reading_options import Sensors, with_reading_options

if TYPE_CHECKING:
    from motewatch.readings import ReadOptions


@with_reading_options
def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]...", help="A recording. Without one, a network is generated."
        ),
    ] = None,
    sensors: Sensors = None,
    variable: Annotated[
        str | None, typer.Option(metavar="NAME", help="The one to replay; by default the first.")
    ] = None,
    protocol: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME|all",
            help="central, d3, mgdd, divergence, hypergrid, clusters, bayes, wavelet, kalman, bbq, "
            "ken, paq, dbp, hold, amnesic, trend or glide. Repeat for more; all by default.",
        ),
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(metavar="X", help="The error allowed in the sink's copy.")
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to write the results and the report.")
    ] = Path("motewatch-simulate"),
    confidence: Annotated[
        float, typer.Option(metavar="SHARE", help="How surely bbq must keep to the tolerance.")
    ] = 0.95,
    radio: Annotated[
        str | None,
        typer.Option(metavar="802.15.4|lorawan", help="By default, whichever suits the distances."),
    ] = None,
    cells: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Your own hierarchy: sensor, then its cells, largest first."
        ),
    ] = None,
    cell_size: Annotated[
        int, typer.Option(metavar="N", help="About how many nearby sensors form a cell.")
    ] = 4,
    loss: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of frames lost, such as 0.2.")
    ] = 0.0,
    deaths: Annotated[int, typer.Option(metavar="N", help="How many sensors die.")] = 0,
    kill_leaders: Annotated[
        bool, typer.Option("--kill-leaders", help="Kill a leader in every tier, half way through.")
    ] = False,
    compromised: Annotated[
        int, typer.Option(metavar="N", help="How many sensors falsify their readings.")
    ] = 0,
    compromised_leaders: Annotated[
        int, typer.Option(metavar="N", help="How many leaders falsify their aggregates.")
    ] = 0,
    attack_size: Annotated[
        float | None,
        typer.Option(metavar="X", help="What they add; by default a tenth of the range."),
    ] = None,
    nodes: Annotated[
        int | None, typer.Option(metavar="N", help="How many sensors to generate (32).")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="How many 10-minute steps to generate (4032).")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed repeats a run.")] = 0,
    *,
    options: "ReadOptions",
) -> None:
    """Replay readings through in-network protocols, and compare what each saves and misses."""
    from motewatch.api.simulate import simulate
    from motewatch.api.simulate_result import check_folder
    from motewatch.cli.terminal import progress_bar, say, show_table
    from motewatch.report.simulation import comparisons, remarks

    check_folder(out)
    with progress_bar() as progress:
        result = simulate(
            files or None,
            sensors,
            options=options,
            variable=variable,
            protocol=",".join(protocol or ["all"]),
            tolerance=tolerance,
            confidence=confidence,
            radio=radio,
            cells=cells,
            cell_size=cell_size,
            loss=loss,
            deaths=deaths,
            kill_leaders=kill_leaders,
            compromised=compromised,
            compromised_leaders=compromised_leaders,
            attack_size=attack_size,
            nodes=nodes,
            steps=steps,
            seed=seed,
            progress=progress,
        )
        report = result.save(out)
    say(result.headline, style="bold")
    for title, (headings, rows) in comparisons(result, wide=False).items():
        say("", title, style="bold")
        show_table(headings, rows)
    say("", *remarks(result), "", f"Report: {report}")
