"""The manual's snippets and lists. Its build runs the examples."""

import re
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
        getattr(sklearn_exprbm, n)
        for n in ("dask", "inspection", "metrics", "plotting", "units")
    ]
    public = {name for module in (sklearn_exprbm, *modules) for name in module.__all__}
    listed = re.findall(r"^   (\w+)$", (ROOT / "doc/reference.rst").read_text(), re.M)
    assert set(listed) == public - {"__version__", "inspection", "metrics", "units"}
