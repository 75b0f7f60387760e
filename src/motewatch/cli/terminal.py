"""Progress bars, lines and tables in which users' text is neither markup nor an escape code."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from motewatch.core.text import printable

Cell = str | tuple[str, str]


def plain(text: object, style: str = "") -> Text:
    """Text that is shown as it is, with a space for each control character."""
    return Text(printable(text), style)


def _console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every terminal has a degree sign.
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 10_000  # A row stays on one line, for grep and for logs.
    return console


def say(*lines: str, style: str = "") -> None:
    """Print lines, never broken, so that paths and commands can be copied."""
    console = _console()
    for line in lines:
        console.print(plain(line, style), soft_wrap=True)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Print indented columns, of which the last is wrapped. A cell may be (text, style).

    A heading that ends in a space is that of a right-aligned column.
    """
    console, texts = _console(), []
    for row in rows:
        texts.append([plain(cell) if isinstance(cell, str) else plain(*cell) for cell in row])
    columns = [
        Column(
            plain(heading.strip()),
            justify="right" if heading.endswith(" ") else "left",
            overflow="fold",
            max_width=None if heading is headings[-1] else max(12, console.width // 5),
            no_wrap=heading is not headings[-1] and all(len(row[place]) <= 12 for row in texts),
        )
        for place, heading in enumerate(headings)
    ]
    table = Table(*columns, box=None, header_style="dim", padding=(0, 0, 0, 2))
    for cells in texts:
        table.add_row(*cells)
    with console.capture() as captured:
        console.print(table)
    sys.stdout.writelines(f"{line.rstrip()}\n" for line in captured.get().splitlines())


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yield a function of the stage and the share done. The bar shows on a terminal only."""
    console = Console(stderr=True)
    if not console.is_interactive:
        yield lambda stage, share: None
        return
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    stage_text = TextColumn("{task.description}", markup=False)
    columns = BarColumn(24), TaskProgressColumn(), TimeElapsedColumn(), stage_text
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda stage, share: bar.update(
            task, description=plain(stage).plain, completed=share, refresh=True
        )
