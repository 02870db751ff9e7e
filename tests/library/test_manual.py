import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_run_and_print_what_is_shown(page, capsys):
    text = (ROOT / page).read_text("utf-8")
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.S | re.M)), {})
    printed = capsys.readouterr().out
    assert "weibull" in printed
    for shown in re.findall(r"^```text\n(.*?)^```", text, re.S | re.M):
        assert shown in printed
