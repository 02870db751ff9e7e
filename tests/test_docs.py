"""Run every request that the README and the manual show.

A block opened with ```json POST /v1/mle is a request. The next block, if opened with ```json reply
(and a status, unless it is 200), is part of its answer, with numbers rounded as shown. A shell
block's curl commands are run too, on the ```csv NAME blocks above them.
"""

import json
import re
import shlex
import shutil
import subprocess
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import pytest

from tests.support import call

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^ *```(.*)\n((?s:.*?))^ *```$", re.MULTILINE)
LOCAL = re.compile(r"^(http://)?(localhost|127\.0\.0\.1):8000(?=/)")


def examples(opening):
    """Each block that opens so, with the reply block after it, if there is one."""
    for page in PAGES:
        text = page.read_text("utf-8")
        for block, after in pairwise([*BLOCK.finditer(text), None]):
            if re.fullmatch(opening, block[1]) and ("json" in block[1] or curls(block[2])):
                shown = after if after and after[1].startswith("json reply") else None
                line = text.count("\n", 0, block.start()) + 1
                yield pytest.param(block, shown, id=f"{page.name}:{line}")


def curls(script):
    """The arguments of each curl command that calls the service at its default address."""
    commands = re.findall(r"^curl (?:'[^']*'|\\\n|[^\n|])*", script, re.MULTILINE)
    split = (shlex.split(command.replace("\\\n", " "), comments=True) for command in commands)
    return [words for words in split if any(LOCAL.match(word) for word in words)]


def check(status, reply, shown):
    wanted = shown[1].removeprefix("json reply").strip() if shown else ""
    assert status == int(wanted or 200), reply
    if shown:
        assert list(differences(json.loads(shown[2], parse_float=Decimal), reply)) == []


def differences(shown, real, where=""):
    """Where `shown` is not a part of `real`, rounded."""
    if isinstance(shown, dict) and isinstance(real, dict):
        for key, value in shown.items():
            yield from differences(value, real.get(key, "(absent)"), f"{where}/{key}")
    elif isinstance(shown, list) and isinstance(real, list) and len(shown) == len(real):
        for index, pair in enumerate(zip(shown, real, strict=True)):
            yield from differences(*pair, f"{where}/{index}")
    elif type(shown) in (int, Decimal) and type(real) in (int, float):
        half_a_digit = Decimal("0.5").scaleb(Decimal(shown).as_tuple().exponent)
        if abs(Decimal(repr(real)) - shown) > half_a_digit:
            yield f"{where} is {real}, not {shown}"
    elif shown != real or type(shown) is not type(real):
        yield f"{where} is {real!r}, not {shown!r}"


@pytest.mark.parametrize(("block", "shown"), list(examples(r"json POST \S+")))
def test_request(block, shown):
    check(*call(block[1].split()[-1], block[2].encode()), shown)


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@pytest.mark.parametrize(("block", "shown"), list(examples("sh|bash|shell")))
def test_curl(block, shown, server, tmp_path):
    for table in BLOCK.finditer(block.string, 0, block.start()):
        if table[1].startswith("csv "):
            (tmp_path / table[1].removeprefix("csv ")).write_text(table[2], "utf-8")
    *earlier, last = curls(block[2])
    for words in [*earlier, last]:
        command = [LOCAL.sub(server, word) for word in words]
        command += ["--noproxy", "*", "--write-out", "\n%{http_code}"]
        output = subprocess.run(command, capture_output=True, cwd=tmp_path, check=True).stdout
        body, _, status = output.rpartition(b"\n")
        expected = shown if words is last else None
        check(int(status), json.loads(body) if expected else body, expected)


def test_the_comparison_notices_a_wrong_digit_and_a_missing_field():
    real = {"a": [0.4167, None], "b": 1}
    assert list(differences({"a": [Decimal("0.417"), None]}, real)) == []
    assert len(list(differences({"a": [Decimal("0.416"), 0], "c": None}, real))) == 3


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
