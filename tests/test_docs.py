import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "doc/user_guide.md",
        "doc/generative.md",
        "doc/tables.md",
        "doc/deep.md",
    ],
)
def test_snippets_run(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    names = {}
    for snippet in re.findall(r"```python\n(.*?)```", text, flags=re.DOTALL):
        exec(snippet, names)
    assert names["new_rows"].shape[1] == names["X"].shape[1]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("own_unit", "Leaky(slope=0.2)"),
        ("mixed_table", "third"),
        ("topics", "cluster"),
        ("inpainting", "inpainting.png"),
        ("anomalies", "nearest neighbours"),
    ],
)
def test_examples_run(name, expected, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert expected in capsys.readouterr().out
