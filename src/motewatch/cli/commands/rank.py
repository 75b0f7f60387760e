"""``motewatch rank``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from motewatch.cli.reading_options import with_table_options

if TYPE_CHECKING:
    from motewatch.readings import ReadOptions


@with_table_options
def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table, or a graph's links.")],
    top: Annotated[int, typer.Option(metavar="N", min=0, help="How many to explain.")] = 20,
    detector: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Score by this alone: lof, knn, ensemble, pca... For nodes: dbod or spatial.",
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to write the scores and the report.")
    ] = Path("motewatch-rank"),
    class_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="Judge rows within their class.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Leave a column out; repeat for more.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Use a column that looks like an id.")
    ] = None,
    max_subspaces: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="How many sets of columns to search.")
    ] = None,
    device: Annotated[
        str, typer.Option(metavar="cpu|cuda", help="Where to search for neighbours.")
    ] = "cpu",
    cluster: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS|local", help="Run partition-lof on a Dask cluster."),
    ] = None,
    graph: Annotated[
        bool, typer.Option("--graph", help="FILE lists links: rank the nodes, or the snapshots.")
    ] = False,
    nodes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Graph: the nodes' attributes.")
    ] = None,
    subnetworks: Annotated[
        str | None,
        typer.Option(metavar="kmeans|cliques|pivots", help="Graph: how to form sub-networks."),
    ] = None,
    groups: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Graph: how many sub-networks (4).")
    ] = None,
    clique: Annotated[
        int | None, typer.Option(metavar="K", min=2, help="Graph: drop nodes in no K-clique.")
    ] = None,
    snapshot_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="Graph: the snapshot of each link.")
    ] = None,
    *,
    options: "ReadOptions",
) -> None:
    """Find a table's odd rows and the columns that make each odd, or a graph's odd nodes."""
    from motewatch.api.rank import rank
    from motewatch.core.errors import InputError
    from motewatch.report.rank_text import ranking_text

    def given(**values: object) -> dict[str, Any]:
        return {name: value for name, value in values.items() if value is not None}

    for_tables = given(
        cluster=cluster,
        class_column=class_column,
        ignore=ignore,
        keep=keep,
        max_subspaces=max_subspaces,
    )
    for_graphs = given(
        nodes=nodes,
        subnetworks=subnetworks,
        groups=groups,
        clique=clique,
        snapshot_column=snapshot_column,
    )
    for name in for_tables if graph else for_graphs:
        remedy = "is for tables, not --graph" if graph else "needs --graph"
        raise InputError(f"--{name.replace('_', '-')} {remedy}")
    shared = given(top=top, detector=detector, device=device, options=options)
    if graph:
        from motewatch.api.rank_graph import rank_graph

        ranking = rank_graph(file, **shared, **for_graphs)
    else:
        ranking = rank(file, **shared, **for_tables)
    report = ranking.save(out)
    typer.echo(ranking_text(ranking.headline, ranking.top, ranking.notes, report))
