"""The posterior mode, over the quantities that the prior names."""

from estimand.core.errors import Refusal
from estimand.core.inference.point_results import point_results
from estimand.core.model.model import build_model
from estimand.core.problem import Problem
from estimand.core.results.point import MapResult


def map_estimate(problem: Problem) -> MapResult:
    (result,) = point_results(build_model(problem, with_prior=True).widened())
    if isinstance(result, Refusal):
        raise result
    assert isinstance(result, MapResult)
    return result
