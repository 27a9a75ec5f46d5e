import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page", ["README.md", "doc/user_guide.md", "doc/generative.md"]
)
def test_snippets_run(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    names = {}
    for snippet in re.findall(r"```python\n(.*?)```", text, flags=re.DOTALL):
        exec(snippet, names)
    assert names["new_rows"].shape[1] == names["X"].shape[1]
