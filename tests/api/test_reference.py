import re
from importlib import import_module
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "api.md"


@pytest.mark.parametrize(
    "layer", ["", ".readings", ".neighbors", ".detectors", ".explain", ".streams"]
)
def test_the_reference_has_every_public_name(layer):
    section = PAGE.read_text("utf-8").split(f"## `motewatch{layer}`\n")[1].split("\n## ")[0]
    assert set(import_module(f"motewatch{layer}").__all__) <= set(re.findall(r"`(\w+)", section))
