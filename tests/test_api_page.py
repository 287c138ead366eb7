import importlib
import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("package", ["agents", "credal", "curiosity", "envs"])
def test_the_api_page_lists_exactly_the_public_names(package):
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    section = page.split(f"## `curiogym.{package}`")[1].split("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    listed = set(re.findall(r"`(\w+)(?:\(.*?\))?`", first_cells))
    assert listed == set(importlib.import_module(f"curiogym.{package}").__all__)
