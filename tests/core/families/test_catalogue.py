import json

import pytest

from estimand.api.endpoints import families
from tests.core.families.cases import CASES
from tests.core.families.page import PAGE, page
from tests.support import ok

LISTING = json.loads(families().body)
ENTRIES = {entry["name"]: entry for entry in LISTING["families"]}


def test_the_reference_page_is_current():
    assert PAGE.read_text("utf-8") == page(), "run python -m tests.core.families.page"


def test_an_entry():
    _, rate = ENTRIES["gamma"]["parameters"]
    assert (rate["name"], rate["alias"], rate["range"]) == ("rate", "scale", [0, None])
    assert ENTRIES["binomial"]["regression"]["links"] == ["logit", "probit", "cloglog"]
    assert "regression" not in ENTRIES["logistic"]


@pytest.mark.parametrize("case", {case.name: case for case in CASES[::-1]}.values(), ids=str)
def test_the_listed_default_priors_are_the_ones_used(case):
    body = {"family": case.name, "observations": case.reference.rvs(60, random_state=0)}
    if "trials" in case.values:
        body["trials"] = case.values["trials"]
    listed = {}
    for parameter in ENTRIES[case.name]["parameters"]:
        listed |= parameter["default_prior"]
    assert ok("/v1/map", body)["prior"] == listed
