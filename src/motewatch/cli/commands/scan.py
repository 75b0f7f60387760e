"""``motewatch scan``."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from motewatch.cli.reading_options import Files, Sensors, with_reading_options

if TYPE_CHECKING:
    from motewatch.readings import ReadOptions

INCIDENTS_FOUND = 1

Method = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A published detector, in place of the default model."),
]
Config = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A TOML file of ranges, kinds and sensitivity."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON for scripts, not the summary.")]


@with_reading_options
def command(
    files: Files,
    sensors: Sensors = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to write the results and the report.")
    ] = Path("motewatch-scan"),
    method: Method = None,
    config: Config = None,
    as_json: Json = False,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND",
            help="Exit with 1 if there is such an incident: any, fault, lie, or a kind such as "
            "stuck or event. Repeat for more.",
        ),
    ] = None,
    clean: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write the cleaned readings, as .csv or .xlsx."),
    ] = None,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS|local", help="Scan in pieces on a Dask cluster."),
    ] = None,
    *,
    options: "ReadOptions",
) -> None:
    """Find wrong readings, the sensors to visit, liars and real events, and write a report."""
    from motewatch.api.archive import is_archive, scan_archive
    from motewatch.api.result import ScanResult, check_outputs
    from motewatch.api.scan import scan
    from motewatch.cli.summary import show_summary
    from motewatch.cli.terminal import progress_bar, say
    from motewatch.core.errors import InputError
    from motewatch.report.findings import incident_filter

    failing = incident_filter(fail_on or [])
    check_outputs(out, clean)
    with progress_bar() as progress:
        result: ScanResult
        how: dict[str, Any] = {"options": options, "config": config, "method": method}
        if cluster or is_archive(files):
            if clean:
                raise InputError(
                    "--clean needs a scan in memory, without --cluster and of fewer files; or "
                    "leave it out, and take flag and expected from readings.parquet"
                )
            archive = scan_archive(files, out, sensors, cluster=cluster, progress=progress, **how)
            result, report = archive.overview, out / archive.report.name
        else:
            result = scan(files, sensors, progress=progress, **how)
            progress("Writing the results", 0.95)
            if clean:
                result.write_cleaned(clean)
            report = result.save(out)
    if as_json:
        typer.echo(
            json.dumps(result.summary() | {"report": str(report), "cleaned": clean and str(clean)})
        )
    else:
        show_summary(result)
        say("", f"Report: {report}", *([f"Cleaned readings: {clean}"] if clean else []))
    if result.incidents.filter(failing).height:
        raise typer.Exit(INCIDENTS_FOUND)
