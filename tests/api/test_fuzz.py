"""Short seeded runs of benchmarks/fuzz.py."""

import pytest

from tests.api.fuzzing import fuzz_extremes, fuzz_spec
from tests.support import call


def test_extreme_numbers_get_a_result_or_a_named_reason():
    tally = fuzz_extremes(150, seed=0)
    assert tally.faults == {}
    assert tally.statuses[200] >= 30, "too few requests reach the methods to test them"


def test_the_server_keeps_to_the_document(server):
    run = fuzz_spec(server, examples=4, seed=0)
    assert run.returncode == 0, run.stdout


@pytest.mark.parametrize(
    "body",
    [
        {"family": "student_t", "observations": [1, -1e17, 0, -1e-17, -5e-324, -1e100, 28, 7, 0]},
        {"family": "student_t", "observations": [6.5, 1e-9, 48.8, -1e9, 6.5, 0, 44.3, 0]},
        {
            "family": "normal",
            "observations": [1e100, 1],
            "std_errors": [1e-100] * 2,
            "weights": [1e100] * 2,
        },
        {"family": "gev", "observations": [1e100], "predictors": {"x": [5e-324]}},
    ],
)
def test_numbers_at_the_ends_of_arithmetic_get_a_named_reason(body):
    status, reply = call("/v1/bayes", body)
    assert (status, reply["code"]) in [(422, "no_estimate"), (422, "not_converged")]


def test_more_trials_than_an_integer_holds_can_be_simulated():
    body = {"observations": [3, 0, 5, 2], "trials": 1e30, "families": ["binomial"], "bootstrap": 20}
    status, reply = call("/v1/select", body)
    assert status == 200
    assert reply["discrete"][0]["parameters"]["p"]["estimate"] == pytest.approx(2.5e-30, abs=1e-38)
