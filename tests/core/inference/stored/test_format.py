"""Fits from outside. Those in format_1/ are never regenerated: every release must open them."""

import json
from copy import deepcopy
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from estimand.core.inference.stored.document import checksum
from tests.core.inference.stored.models import numbers
from tests.support import call, ok

FILES = sorted((Path(__file__).parent / "format_1").glob("*.json"))
SAVED = {file.stem: json.loads(file.read_text("utf-8")) for file in FILES}


def test_every_kind_of_belief_is_kept():
    kinds = {saved["fit"]["belief"]["kind"] for saved in SAVED.values()}
    assert kinds == {"sufficient", "normal", "conjugate", "polynomial", "draws"}


@pytest.mark.parametrize("name", SAVED)
def test_format_1_predicts_what_its_rows_did(name):
    saved = SAVED[name]
    reply = ok("/v1/predict", {"fit": saved["fit"], "predict": saved["predict"]})
    assert_allclose(numbers(reply["predictions"]), numbers(saved["predictions"]), 0.03, 0.003)


@pytest.mark.parametrize("name", [name for name in SAVED if "batch" in SAVED[name]])
def test_format_1_carries_on_to_what_all_the_rows_gave(name):
    saved = SAVED[name]
    found = ok("/v1/bayes", {"fit": saved["fit"], **saved["batch"]})["parameters"]
    for parameter, (mean, sd) in saved["after_batch"].items():
        assert abs(found[parameter]["mean"] - mean) < 0.15 * sd


def places(node, path=()):
    """Of every part, but only the first entry of each list."""
    keys = (
        node if isinstance(node, dict) else range(min(len(node), 1)) if type(node) is list else ()
    )
    for key in keys:
        yield (*path, key)
        yield from places(node[key], (*path, key))


def edited(fit, path, value):
    fit = deepcopy(fit)
    holder = reduce(getitem, path[:-1], fit)
    if value is ...:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return fit


@pytest.mark.parametrize("name", ["least_squares", "on_a_bound", "conjugate", "weibull"])
def test_any_part_that_is_lost_or_changed_is_refused(name):
    saved = SAVED[name]
    for path in places(saved["fit"]):
        for value in (..., "?", -7.5):
            request = {"fit": edited(saved["fit"], path, value), "predict": saved["predict"]}
            status, reply = call("/v1/predict", request)
            assert status == 422, (path, value)
            assert reply["errors"][0]["pointer"].startswith("/fit"), (path, value)


@pytest.mark.parametrize(
    ("path", "value", "pointer", "words"),
    [
        (("format",), 2, "/fit/format", "must be 1"),
        (("belief", "root", 0), ..., "/fit/belief/root", "needs 15"),
        (("belief", "root", 0), -1, "/fit/belief/root", "negative"),
        (("belief", "coefficients", 0), None, "/fit/belief/coefficients/0", "null"),
        (("belief", "parameters", 0, "name"), "x", "/fit/belief/parameters/0/name", "unknown"),
        (("belief", "parameters", 0, "scale"), "log", "/fit/belief/parameters/0/scale", "identity"),
        (("belief", "centre", 0), 1.5, "/fit/checksum", "edited"),
        (("model", "family"), "weibul", "/fit/model/family", "weibull"),
        (("model", "rows"), [1], "/fit/model/rows", "unknown field"),
        (("prior", "nothing"), {"family": "flat"}, "/fit/prior/nothing", "unknown"),
    ],
)
def test_the_fault_is_named(path, value, pointer, words):
    saved = SAVED["weibull"]
    fit = edited(saved["fit"], path, value)
    for route, rest in (("predict", {"predict": saved["predict"]}), ("bayes", saved["batch"])):
        status, reply = call(f"/v1/{route}", {"fit": fit, **rest})
        assert (status, reply["errors"][0]["pointer"]) == (422, pointer)
        assert words in reply["detail"]


def test_the_checksum_sees_meaning_and_not_spelling():
    assert checksum({"a": [1.0, -0.0], "b": {}}) == checksum({"a": np.array([1, 0])})
    assert checksum({"a": [1.0]}) != checksum({"a": [1.0 + 2e-16]}) != checksum({"a": ["1"]})
