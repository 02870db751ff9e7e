"""The posterior mode, over the quantities that the prior names."""

from estimand.core.errors import Refusal
from estimand.core.inference.point_results import point_results
from estimand.core.model.model import build_model
from estimand.core.model.pilot_priors import widened
from estimand.core.problem import Problem
from estimand.core.results.point import MapResult


def map_estimate(problem: Problem) -> MapResult:
    (result,) = point_results(widened(build_model(problem)))
    if isinstance(result, Refusal):
        raise result
    assert isinstance(result, MapResult)
    return result
