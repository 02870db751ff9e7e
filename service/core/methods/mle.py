"""Maximum likelihood."""

from service.core.errors import Refusal
from service.core.methods.point import point_results
from service.core.model.model import build_model
from service.core.problem import Problem
from service.core.results.point import MleResult


def mle(problem: Problem) -> MleResult:
    (result,) = point_results(build_model(problem, with_prior=False))
    if isinstance(result, Refusal):
        raise result
    assert isinstance(result, MleResult)
    return result
