"""The short, ranked account of a scan that the terminal shows."""

import polars as pl

from motewatch.api.result import ScanResult
from motewatch.cli.terminal import say, show_table
from motewatch.readings.notes import counted
from motewatch.report.findings import TO_VISIT, category, counts, percent

_SENSORS_SHOWN = 10
_NOTES_SHOWN = 12
STYLES = {
    "failed": "bold red",
    "faulty": "red",
    "fault": "red",
    "lying": "magenta",
    "lie": "magenta",
    "event": "cyan",
    "undecided": "yellow",
}
# Each list of incidents: its title, its categories, and how many of the worst it shows.
_LISTS = (
    ("Worst faults", ["fault", "dropout"], 5),
    ("False data", ["lie"], 3),
    ("Real events, whose readings are good", ["event"], 3),
    ("Undecided", ["undecided"], 2),
)


def _title(text: str, shown: int, total: int) -> None:
    say("")
    say(text + (f" ({shown} of {total:,})" if total > shown else ""), style="bold")


def show_headline(result: ScanResult) -> None:
    """Say how much was scanned and how much of it is wrong."""
    figures = counts(result)
    total = max(figures["readings"], 1)
    parts = [f"{figures['flagged']:,} flagged ({percent(figures['flagged'] / total)})"]
    if figures["unchecked"]:
        parts.append(f"{figures['unchecked']:,} not checked")
    if figures["missing"]:
        parts.append(f"{figures['missing']:,} missing")
    parts.append(counted(figures["incidents"], "incident"))
    scanned = (
        f"{counted(figures['readings'], 'reading')} from {counted(figures['sensors'], 'sensor')}"
    )
    say(f"{scanned}: {', '.join(parts)}.", style="bold")


def show_sensors(result: ScanResult) -> None:
    """List the sensors to visit, least trusted first."""
    troubled = result.sensors.filter(pl.col("status").is_in(TO_VISIT))
    if troubled.is_empty():
        unchecked = result.sensors.filter(status="unchecked").height
        doubt = f"No sensor was found faulty, but {unchecked:,} could not be checked."
        say("", doubt if unchecked else "No sensor needs a visit.")
        return
    _title("Sensors to visit", _SENSORS_SHOWN, troubled.height)
    shown = troubled.head(_SENSORS_SHOWN).select("sensor", "status", "trust", "flagged", "advice")
    show_table(
        ["sensor", "status", "trust ", "flagged ", "what to do"],
        (
            [name, (status, STYLES.get(status, "")), f"{trust:.2f}", percent(flagged), advice]
            for name, status, trust, flagged, advice in shown.fill_null(0).iter_rows()
        ),
    )


def _show_incidents(result: ScanResult) -> None:
    incidents = result.incidents.with_columns(category())
    for title, categories, most in _LISTS:
        listed = incidents.filter(pl.col("category").is_in(categories))
        # One line stands for a whole group of liars.
        worst = listed.filter(pl.col("group").is_null() | pl.col("group").is_first_distinct())
        rows = worst.head(most).select("kind", "category", "summary").rows()
        if rows:
            _title(title, len(rows), listed.height)
            cells = ([(kind, STYLES.get(group, "")), summary] for kind, group, summary in rows)
            show_table(["kind", "what happened"], cells)


def show_notes(notes: list[str], most: int | None = None) -> None:
    """List what was assumed or left out."""
    if notes:
        shown = notes[:most]
        _title("Notes", len(shown), len(notes))
        say(*(f"  {note}" for note in shown))


def show_summary(result: ScanResult) -> None:
    """The headline, the sensors to visit, the worst of each sort of incident, and the notes."""
    show_headline(result)
    show_sensors(result)
    _show_incidents(result)
    show_notes(result.notes, _NOTES_SHOWN)


def show_planted(planted: pl.DataFrame, others: pl.DataFrame) -> None:
    """Set what the demo planted beside what the scan made of it."""
    say("")
    say("What was planted, and what the scan found", style="bold")
    styles = {"found": "green", "missed": "red"}
    troubles = planted.select("kind", "sensors", "outcome", "variable", "start", "description")
    show_table(
        ["planted", "on", "outcome", "what it was"],
        (
            [
                kind,
                " ".join(sensors),
                (outcome, styles.get(outcome, "yellow")),
                f"{variable}, {start.day} {start:%b}: {description}",
            ]
            for kind, sensors, outcome, variable, start, description in troubles.iter_rows()
        ),
    )
    say(f"  {counted(others.height, 'other incident')} reported, where nothing was planted.")


def show_scores(scores: pl.DataFrame) -> None:
    """Show how well a scan matches labels."""
    headings = ["precision ", "recall ", "F1 ", "readings ", "wrong ", "flagged ", "both "]
    show_table(
        ["variable", *headings, "stretches found"],
        (
            [
                row["variable"] or "all",
                *(
                    "-" if row[k] is None else f"{row[k]:.3f}"
                    for k in ("precision", "recall", "f1")
                ),
                *(f"{row[key]:,}" for key in ("readings", "wrong", "flagged", "hits")),
                f"{row['found']:,} of {row['stretches']:,}",
            ]
            for row in scores.iter_rows(named=True)
        ),
    )
