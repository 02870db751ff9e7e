"""Labels as people type them: in either case, with stray spaces, and sometimes misspelt."""

import re
import unicodedata
from collections.abc import Collection, Mapping

import numpy as np

from estimand.api.tables.source import BadCell, Misspelt
from estimand.core.numerics.arrays import Array, Index
from estimand.core.problem import Labels

BOOLEANS = {"true": 1.0, "false": 0.0}
FLAGS = (
    BOOLEANS
    | dict.fromkeys(("1", "t", "yes", "y"), 1.0)
    | dict.fromkeys(("0", "f", "no", "n"), 0.0)
)

_ZERO_DECIMALS = re.compile(r"(-?\d+)[.,]00?")
_WORD = re.compile(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+|\d+")
# Shorter words differ by a letter on purpose, as "men" and "man" or "II" and "III" do.
_SHORTEST_MISSPELT = 4
# A word this long is still known with two slips, as "runin" is for "running".
_SHORTEST_MISSPELT_TWICE = 7
# Opposites differ at the start, as "included" and "excluded" do, and slips seldom do.
_SAME_START = 2
# Not signs, which tell "ER+" from "ER-", nor the marks within a number.
_PUNCTUATION = re.compile(r"""[?!*"'()\[\]_]|(?<!\d)[.,;:/]|(?<=[^\W\d])-(?=[^\W\d])""")
_LIST_THEM = "or list both under `levels` or `categories`"


def fold(text: str) -> str:
    """Text without its differences of case, spacing and Unicode form."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().replace("\u200b", "").split())


def tidy(text: str) -> str:
    """One spelling of what reads the same: 2.0 is 2, and é is one character."""
    match = _ZERO_DECIMALS.fullmatch(text)
    return match[1] if match else unicodedata.normalize("NFC", text)


def spelling_key(text: str) -> str:
    """Equal for labels that differ only in case, spacing or a full stop."""
    return fold(tidy(text)).replace(",", ".").rstrip(".")


def renamed(found: Labels, names: Mapping[str, str]) -> Labels:
    """Labels that get the same name become one; those that get none are null."""
    merged: dict[str, int] = {}
    codes = [merged.setdefault(names[n], len(merged)) if n in names else -1 for n in found.names]
    return Labels(np.array([*codes, -1], np.intp)[found.codes], tuple(merged))


def respelt(found: Labels, declared: Collection[str]) -> Labels:
    """Each label that the request names, in the request's spelling."""
    if not declared:
        return found
    spelling = {spelling_key(label): label for label in declared}
    names = {n: n if n in declared else spelling.get(spelling_key(n), n) for n in found.names}
    return renamed(found, names)


def twins_merged(found: Labels, declared: Collection[str]) -> Labels:
    """Labels that differ only in case, spacing or a full stop, under their first spelling."""
    first: dict[str, str] = {}
    names = {n: n if n in declared else first.setdefault(spelling_key(n), n) for n in found.names}
    return renamed(found, names)


def refuse_twins(found: Labels, declared: Collection[str]) -> None:
    """Blames the rarer of two labels that differ only in case, spacing or a full stop."""
    first: dict[str, str] = {}
    for code in commonest_first(found):
        name = found.names[code]
        twin = first.setdefault(spelling_key(name), name)
        if twin != name and name not in declared:
            cause = f"{name!r} differs only in case, spacing or a full stop from {twin!r}"
            raise Misspelt(first_row(found, code), f"{cause}; spell them alike, {_LIST_THEM}")


def refuse_slips(found: Labels, meant: Collection[str], declared: Collection[str]) -> None:
    """Blames a label that is a slip of the keyboard from one of those `meant`."""
    counts = dict(zip(found.names, label_counts(found).tolist(), strict=True))
    for code, name in enumerate(found.names):
        for label in () if name in declared else meant:
            # Real words lie two slips apart, as Austria and Australia do. So such a label must
            # also be a stray: a third one, on a row or two or on far fewer than the other.
            is_stray = len(counts) > 2 and counts[name] <= max(2, counts.get(label, 0) / 4)
            if _differ_in_punctuation(name, label) or _is_slip(name, label, is_stray):
                cause = f"{name!r} may be a misspelling of {label!r}"
                raise Misspelt(first_row(found, code), f"{cause}; correct it, {_LIST_THEM}")


def as_flags(found: Labels) -> Array:
    keys = [spelling_key(name) for name in found.names]
    for code, key in enumerate(keys):
        if key not in FLAGS:
            cause = f"{found.names[code][:40]!r} is neither true nor false"
            way_out = 'correct it, or name the column as {"column": NAME, "equals": LABEL}'
            raise BadCell(first_row(found, code), f"{cause}; {way_out}")
    return by_label(found, [FLAGS[key] for key in keys])


def by_label(found: Labels, values: list[float]) -> Array:
    """Each row's value, given each label's; the code −1 picks the NaN at the end."""
    return np.array([*values, np.nan])[found.codes]


def label_counts(found: Labels) -> Index:
    return np.bincount(found.codes + 1, minlength=len(found.names) + 1)[1:]


def commonest_first(found: Labels) -> list[int]:
    return np.argsort(-label_counts(found), kind="stable").tolist()


def first_row(found: Labels, code: int) -> int:
    return int(np.argmax(found.codes == code))


def _differ_in_punctuation(typed: str, meant: str) -> bool:
    """As "running?" and "running" do. On a letter or two, as in the grade A*, it is meant."""
    bare = fold(_PUNCTUATION.sub("", meant))
    return len(bare) > 2 and bare == fold(_PUNCTUATION.sub("", typed))


def _is_slip(typed: str, meant: str, allow_two: bool) -> bool:
    """Whether one word is misspelt.

    Numbers and short words must agree, as they are what tells "arm A" from "arm B".
    """
    words = [[word.casefold() for word in _WORD.findall(text)] for text in (typed, meant)]
    differing = [(a, b) for a, b in zip(*words, strict=False) if a != b]
    if len(words[0]) != len(words[1]) or len(differing) != 1:
        return False
    a, b = differing[0]
    if not (a + b).isalpha():
        return False
    length = max(len(a), len(b))
    if length < _SHORTEST_MISSPELT:
        return length > 2 and sorted(a) == sorted(b) and _within_edits(a, b, 1)
    is_known = length >= _SHORTEST_MISSPELT_TWICE and a[:_SAME_START] == b[:_SAME_START]
    return _within_edits(a, b, 2 if allow_two and is_known else 1)


def _within_edits(a: str, b: str, edits: int) -> bool:
    """An edit drops, adds or changes a letter, or swaps it with its neighbour."""
    if a == b or not edits or abs(len(a) - len(b)) > edits:
        return a == b
    while a[:1] == b[:1]:
        a, b = a[1:], b[1:]
    rests = [(a[1:], b), (a, b[1:]), (a[1:], b[1:])]
    if a[:2] == b[:2][::-1]:
        rests.append((a[2:], b[2:]))
    return any(_within_edits(*rest, edits - 1) for rest in rests)
