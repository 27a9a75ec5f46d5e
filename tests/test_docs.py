"""The manual's snippets and lists. Its build runs the examples."""

import re
from pathlib import Path

import pytest

import sklearn_exprbm

ROOT = Path(__file__).parents[1]
SNIPPET = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
NUMBER = re.compile(r"-?\d+\.\d*")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("doc/*.md"))]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if SNIPPET.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_snippets_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for snippet, shown in SNIPPET.findall(page.read_text("utf-8")):
        exec(snippet, names)
        printed = capsys.readouterr().out
        assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split()
        # Another instruction set trains a slightly different model from the same seed.
        ours, theirs = (list(map(float, NUMBER.findall(x))) for x in (printed, shown))
        assert ours == pytest.approx(theirs, rel=0.15, abs=0.1)


def test_the_reference_lists_every_public_name():
    modules = [
        getattr(sklearn_exprbm, n)
        for n in ("dask", "inspection", "metrics", "plotting", "units")
    ]
    public = {name for module in (sklearn_exprbm, *modules) for name in module.__all__}
    listed = re.findall(r"^   (\w+)$", (ROOT / "doc/reference.rst").read_text(), re.M)
    assert set(listed) == public - {"__version__", "inspection", "metrics", "units"}
