"""Maxima at which the integral over the random effects cannot be trusted."""

from estimand.core.engines.optimise.newton import Optimum
from estimand.core.errors import NotConverged
from estimand.core.model.model import Model
from estimand.core.model.multilevel.pilot import LEAST_SHAPE, SHORT_TAIL
from estimand.core.numerics.arrays import Array

# Student's t on 3 degrees of freedom has 3%, and its sds are within a fifth of an error of the
# exact ones. A Cauchy has 12%, and they are off by twice that.
_MOST_DISCARDED = 0.06


def refuse_if_far_from_normal(model: Model, point: Array) -> None:
    """Neither Laplace's method nor its correction can follow rows of negative curvature."""
    working = model.working_at(point)
    if working.target.integral.integration == "laplace" and working.discarded > _MOST_DISCARDED:
        raise NotConverged(
            "The rows' tails are too heavy for Laplace's method, which several factors need. Use "
            "one factor of up to three effects, a family with lighter tails, or /v1/bayes."
        )


def refuse_if_short_tailed(model: Model, top: Optimum) -> None:
    """At a shape of −½ an edge's information becomes infinite; a search may fail well before."""
    assert model.hierarchy is not None
    least = LEAST_SHAPE if top.converged[0] else LEAST_SHAPE / 2
    if (top.point[:, model.hierarchy.edge_shapes] < least).any():
        raise NotConverged(SHORT_TAIL)
