import networkx as nx
import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from motewatch import InputError
from motewatch.api.rank_graph import rank_graph
from motewatch.cli.app import app
from tests.browser import open_page  # noqa: F401


def mesh():
    """A ring of 60 with a leaf, and voltages that are even but for node 9's."""
    graph = nx.watts_strogatz_graph(60, 6, 0)
    links = pl.DataFrame([*graph.edges, (0, 60)], ["source", "target"], orient="row")
    volts = np.random.default_rng(0).normal(3, 0.02, 62)
    volts[9] = 2
    return links, pl.DataFrame({"node": range(62), "volts": volts})


def snapshots(weighted):
    """Two links rise and fall together, but for snapshot 33; link 4-5 is absent only from 50."""
    random = np.random.default_rng(0)
    loads = random.uniform(10, 20, (400, 8))
    loads[:, 1] = loads[:, 0]
    loads[33, :2] = 12, 19
    rows = [(s, j, j + 1, loads[s, j]) for s in range(400) for j in range(8) if (s, j) != (50, 4)]
    links = pl.DataFrame(rows, ["snapshot", "source", "target", "load"], orient="row")
    return links if weighted else links.drop("load")


@pytest.mark.parametrize("detector", ["dbod", "spatial"])
def test_ranks_nodes_and_reports_those_the_filter_removes(detector):
    nodes = rank_graph(*mesh(), detector=detector, clique=3).nodes
    assert nodes.select("node", "rank", "outlier").row(0) == ("9", 1, True)
    assert "volts" in nodes["summary"][0]
    removed = nodes.filter(pl.col("score").is_null()).select("node", "summary").rows()
    assert removed == [("60", "It is in no clique of 3."), ("61", "It has no links.")]


def test_direction_and_repeats_do_not_matter():
    links, nodes = mesh()
    doubled = pl.concat([links, links.select(source="target", target="source")])
    assert rank_graph(doubled, nodes).nodes.equals(rank_graph(links, nodes).nodes)


@pytest.mark.parametrize("prefix", ["", "n"])
def test_a_file_without_a_header_keeps_its_first_link(tmp_path, prefix):
    links = mesh()[0].select(
        pl.format(prefix + "{}", name).alias(name) for name in mesh()[0].columns
    )
    links.write_csv(tmp_path / "links.csv", include_header=False)
    assert rank_graph(tmp_path / "links.csv").nodes.equals(rank_graph(links).nodes)


def test_snapshots_are_ranked_and_their_links_named():
    rows = rank_graph(snapshots(weighted=True)).rows.filter("outlier")
    assert sorted(rows.select("label", "columns").rows()) == [
        ("33", ["0–1", "1–2"]),
        ("50", ["4–5"]),
    ]


def test_unweighted_snapshots_are_odd_by_the_links_they_lack():
    top = rank_graph(snapshots(weighted=False)).top
    assert top.select("label", "summary").row(0) == ("50", "No other snapshot has 4–5 = 0.")


@pytest.mark.parametrize(
    ("links", "arguments", "message"),
    [
        (pl.DataFrame({"a": [1, 2]}), {}, "two columns"),
        (pl.DataFrame({"a": [1], "b": [1]}), {}, "no link"),
        (mesh()[0], {"clique": 9}, "0 nodes are in a clique of 9"),
        (mesh()[0], {"detector": "lof"}, "'dbod' or 'spatial'"),
        (mesh()[0], {"subnetworks": "louvain"}, "kmeans, cliques, pivots"),
        (mesh()[0], {"nodes": pl.DataFrame({"node": [1, 1]})}, "several rows"),
        (mesh()[0], {"nodes": pl.DataFrame({"node": ["x"]})}, "no node of the links"),
        (snapshots(True), {"clique": 3}, "ranked by their links"),
    ],
)
def test_bad_input_is_named(links, arguments, message):
    with pytest.raises(InputError, match=message):
        rank_graph(links, **arguments)


def test_the_command_draws_the_odd_nodes(tmp_path, open_page):  # noqa: F811
    for frame, name in zip(mesh(), ["links.csv", "attributes.csv"], strict=True):
        frame.write_csv(tmp_path / name)
    files = [tmp_path / "links.csv", "--nodes", tmp_path / "attributes.csv", "--out", tmp_path]
    output = CliRunner().invoke(app, ["rank", "--graph", *map(str, files)]).output
    assert "of 62 nodes" in output
    assert pl.read_csv(tmp_path / "nodes.csv")["node"].head(2).sort().to_list() == [9, 60]
    page = open_page(tmp_path / "report.html")
    page.wait_for_selector(".textpoint")
    assert "9" in page.locator(".textpoint").all_text_contents()
