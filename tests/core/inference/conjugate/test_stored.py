"""Clients keep `posterior` for years. Add to these examples; never edit one.

Their means were worked out with the update formulas, apart from the service.
"""

import json
from pathlib import Path

import pytest

from tests.support import call, ok

EXAMPLES = json.loads(Path(__file__).with_name("stored_posteriors.json").read_text())


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example["form"])
def test_a_stored_posterior_still_opens(example):
    reply = ok("/v1/bayes", example["request"] | {"prior": example["stored"]})
    means = {name: reply["parameters"][name]["mean"] for name in example["means"]}
    assert means == pytest.approx(example["means"], rel=1e-6)
    ((key, stored),) = example["stored"].items()
    assert reply["posterior"][key].keys() == stored.keys()


def test_a_root_that_no_longer_matches_its_matrix_is_refused():
    example = next(e for e in EXAMPLES if e["form"] == "normal_inverse_gamma with a root")
    halved = example["stored"]["joint"] | {"precision": [[0.5, 5e8], [5e8, 5e17]]}
    status, reply = call("/v1/bayes", example["request"] | {"prior": {"joint": halved}})
    assert (status, reply["errors"][0]["pointer"]) == (422, "/prior/joint/root")


def _batch(observations, labels, **fields):
    return {"family": "normal", "observations": observations, "predictors": {"g": labels}} | fields


@pytest.mark.parametrize(("a", "b"), [("control", "test"), (7, 3)])
def test_a_posterior_brings_its_levels_to_rows_that_lack_the_first(a, b):
    first = _batch([1, 2, 3, 4, 5, 6.5], [a, a, a, b, b, b], levels={"g": [a, b]})
    prior = ok("/v1/bayes", first)["posterior"]
    reply = ok("/v1/bayes", _batch([4.5], [b], prior=prior))
    assert reply["parameters"][f"coef[g={b}]"]["mean"] == pytest.approx(20 / 4 - 2)
    assert reply["posterior"]["joint"]["levels"] == {"g": [str(a), str(b)]}


def test_a_posterior_is_refused_where_its_reference_could_change():
    joint = ok("/v1/bayes", _batch([1, 2, 3, 4, 5, 6.5], list("aaattt")))["posterior"]["joint"]
    bare = {key: value for key, value in joint.items() if key != "levels"}
    other = _batch([50, 5], ["b", "t"])
    for fields, pointer in [
        ({"prior": {"joint": joint}}, "/predictors/g/0"),
        ({"prior": {"joint": joint}, "levels": {"g": ["b", "t"]}}, "/prior/joint/levels/g"),
        ({"prior": {"joint": bare}}, "/prior/joint"),
    ]:
        status, reply = call("/v1/bayes", other | fields)
        assert (status, reply["errors"][0]["pointer"]) == (422, pointer)
    reply = ok("/v1/bayes", _batch([4.5], ["t"], prior={"joint": bare}, levels={"g": ["a", "t"]}))
    assert reply["parameters"]["coef[g=t]"]["mean"] == pytest.approx(3)


def test_each_group_carries_on_from_its_own_posterior():
    body = _batch([1, 2, 4, 6, 2, 3, 7, 9], list("aattaatt"), groups=list("xxxxyyyy"))
    stored = {k: v["posterior"] for k, v in ok("/v1/groups/bayes", body)["groups"].items()}
    more = _batch([8, 5], ["t", "t"], groups=["x", "y"], group_priors=stored)
    groups = ok("/v1/groups/bayes", more)["groups"]
    effects = [groups[name]["parameters"]["coef[g=t]"]["mean"] for name in "xy"]
    assert effects == pytest.approx([6 - 1.5, 7 - 2.5])
