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
