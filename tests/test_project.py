import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_every_package_is_shipped():
    setup = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = [path.parent for top in setup["package-dir"].values() for path in (ROOT / top).rglob("__init__.py")]
    assert {".".join(("critter", *path.relative_to(ROOT).parts)) for path in found} == set(setup["packages"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_docs_code_runs_and_their_links_lead_somewhere(page):
    text = page.read_text()
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        if "train(" in code:
            pytest.importorskip("torch", reason="needs the foresight extra")
        exec(code, {})
    for target in re.findall(r"\]\((?!https:)([^)#]+)", text):
        assert (page.parent / target).exists()
