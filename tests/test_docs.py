"""The examples in the manual and in docstrings run, and its links lead somewhere."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from motewatch.readings.generate import generate_network

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCE = ROOT / "src"
WITH_EXAMPLES = [
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.fixture
def user_files(tmp_path, monkeypatch):
    """The files that the examples name, in the working folder."""
    monkeypatch.chdir(tmp_path)
    network = generate_network(8, 3)
    for path in map(Path, ("readings.csv", "logs/may.csv", "archive/may.csv")):
        path.parent.mkdir(exist_ok=True)
        network.frame().write_csv(path)
    network.positions.write_csv("positions.csv")
    Path("repairs.csv").write_text("sensor,start,end\ns03,,\n")
    rng = np.random.default_rng(0)
    pl.DataFrame(rng.normal(size=(200, 3)), ["flow", "head", "power"]).write_csv("pumps.csv")
    pl.DataFrame(rng.integers(30, size=(200, 2)), ["source", "target"]).write_csv("edges.csv")
    pl.DataFrame({"node": range(30), "load": rng.random(30)}).write_csv("nodes.csv")


@pytest.mark.usefixtures("user_files")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_on_a_page_run_in_order(page):
    names = {}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), names)
    assert names.keys() > {"__builtins__"}


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples(module):
    result = doctest.testmod(import_module(module), optionflags=doctest.NORMALIZE_WHITESPACE)
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
