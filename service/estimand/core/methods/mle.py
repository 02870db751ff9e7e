"""Maximum likelihood."""

from estimand.core.errors import Refusal
from estimand.core.inference.point_results import point_results
from estimand.core.model.model import build_model
from estimand.core.problem import Problem
from estimand.core.results.point import MleResult


def mle(problem: Problem) -> MleResult:
    (result,) = point_results(build_model(problem, with_prior=False))
    if isinstance(result, Refusal):
        raise result
    assert isinstance(result, MleResult)
    return result
