"""The manual's snippets and lists. Its build runs the examples."""

import re
from pathlib import Path

import pytest

import sklearn_exprbm

ROOT = Path(__file__).parents[1]
SNIPPET = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
NUMBER = re.compile(r"-?\d+\.\d*")
# Another instruction set or library version may change a figure by one in its last
# digit. These two scores judge only 500 random samples, which are all different there.
# Their standard error is 0.02, so two runs can easily be 0.05 apart.
NOISY_LINES = {"detection": 0.05, "copying": 0.05}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("doc/*.md"))]


def assert_shows(printed, shown):
    """Check that the words and integers are the same, and the decimals nearly so."""
    message = f"The page shows\n{shown}but its code prints\n{printed}"
    assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split(), message
    values = iter(NUMBER.findall(printed))
    for line in shown.splitlines():
        for figure in NUMBER.findall(line):
            last_digit = 10.0 ** -len(figure.partition(".")[2])
            margin = NOISY_LINES.get(line.split()[0], last_digit)
            assert abs(float(next(values)) - float(figure)) < 1.001 * margin, message


@pytest.mark.parametrize("shown", ["0.69", "0.93", "0.81", "0.6", "0.77", "1", "-0.79"])
def test_a_wrong_figure_fails(shown):
    assert_shows("R2 0.79\n", "R2 0.78\n")
    with pytest.raises(AssertionError):
        assert_shows("R2 0.79\n", f"R2 {shown}\n")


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
        assert_shows(capsys.readouterr().out, shown)


def test_the_reference_lists_every_public_name():
    modules = [
        getattr(sklearn_exprbm, n)
        for n in ("dask", "inspection", "metrics", "plotting", "units")
    ]
    public = {name for module in (sklearn_exprbm, *modules) for name in module.__all__}
    listed = re.findall(r"^   (\w+)$", (ROOT / "doc/reference.rst").read_text(), re.M)
    assert set(listed) == public - {"__version__", "inspection", "metrics", "units"}
