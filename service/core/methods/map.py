"""The posterior mode, over the quantities that the prior names."""

from service.core.errors import Refusal
from service.core.methods.point import point_results
from service.core.model.model import build_model
from service.core.problem import Problem
from service.core.results.point import MapResult


def map_estimate(problem: Problem) -> MapResult:
    (result,) = point_results(build_model(problem, with_prior=True))
    if isinstance(result, Refusal):
        raise result
    assert isinstance(result, MapResult)
    return result
