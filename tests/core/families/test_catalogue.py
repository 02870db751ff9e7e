import json

import pytest

from estimand.api.endpoints import families
from scripts.families_page import PAGE, page
from tests.core.families.cases import CASES
from tests.support import call, ok

LISTING = json.loads(families().body)
ENTRIES = {entry["name"]: entry for entry in LISTING["families"]}


def test_the_reference_page_is_current():
    assert PAGE.read_text("utf-8") == page(), "run python -m scripts.generate"


@pytest.mark.parametrize("name", ["gamma", "exponential"])
def test_coefficients_act_on_what_the_entry_says(name):
    body = {"family": name, "observations": [1, 3, 4, 8], "predictors": {"x": [0, 0, 1, 1]}}
    assert ENTRIES[name]["regression"]["acts_on"] == "mean"
    assert ok("/v1/mle", body)["parameters"]["coef[x]"]["ratio"] == pytest.approx(6 / 2)


def test_an_entry():
    _, rate = ENTRIES["gamma"]["parameters"]
    assert (rate["name"], rate["alias"], rate["range"]) == ("rate", "scale", [0, None])
    assert ENTRIES["binomial"]["regression"]["links"] == ["logit", "probit", "cloglog"]
    assert "regression" not in ENTRIES["uniform"]


def test_logistic_regression_of_binary_outcomes_is_pointed_to_bernoulli():
    body = {"family": "logistic", "observations": [1, 0, 0, 1], "predictors": {"x": [3, 1, 4, 2]}}
    status, reply = call("/v1/mle", body)
    assert status == 422
    assert "bernoulli" in reply["detail"]


@pytest.mark.parametrize("case", {case.name: case for case in CASES[::-1]}.values(), ids=str)
def test_the_listed_default_priors_are_the_ones_used(case):
    body = {"family": case.name, "observations": case.reference.rvs(60, random_state=0)}
    if "trials" in case.values:
        body["trials"] = case.values["trials"]
    listed = {}
    for parameter in ENTRIES[case.name]["parameters"]:
        listed |= parameter["default_prior"]
    assert ok("/v1/map", body)["prior"] == listed
