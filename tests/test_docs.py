"""The manual's snippets and lists. Its build runs the examples."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import sklearn_exprbm

ROOT = Path(__file__).parents[1]
SNIPPET = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("doc/*.md"))]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if SNIPPET.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for snippet in SNIPPET.findall(page.read_text("utf-8")):
        exec(snippet, names)
    plt.close("all")
    if "new_rows" in names:
        assert names["new_rows"].shape[1] == names["X"].shape[1]


def test_the_reference_lists_every_public_name():
    modules = [
        getattr(sklearn_exprbm, n) for n in ("dask", "metrics", "plotting", "units")
    ]
    public = {name for module in (sklearn_exprbm, *modules) for name in module.__all__}
    listed = re.findall(r"^   (\w+)$", (ROOT / "doc/reference.rst").read_text(), re.M)
    assert set(listed) == public - {"__version__", "metrics", "units"}


def test_imports_point_down_the_layout():
    text = (ROOT / "doc/contributing.md").read_text("utf-8").partition("## The")[0]
    rows = [
        re.findall(r"`(\w+)/?`", line.split("|")[1])
        for line in re.findall(r"^\|.*", text, re.M)
    ]
    depth = {name: i for i, row in enumerate(rows) for name in row}
    package, needs = ROOT / "sklearn_exprbm", defaultdict(set)
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        parts = path.relative_to(package).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                needed = (node.module or node.names[0].name).partition(".")[0]
                assert depth[needed] >= depth[parts[0]], (path, needed)
                needs[parts[0]].add(needed)
    TopologicalSorter(needs).prepare()  # which refuses a cycle
