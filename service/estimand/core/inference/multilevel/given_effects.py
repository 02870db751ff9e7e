"""A model given its effects, which is one without any, so that checks of fit can judge its rows."""

from dataclasses import replace

import numpy as np

from estimand.core.engines.optimise.newton import Optimum
from estimand.core.errors import NotConverged
from estimand.core.model.model import Model
from estimand.core.model.multilevel.pilot import LEAST_SHAPE, SHORT_TAIL
from estimand.core.numerics.arrays import Array

# Student's t on 3 degrees of freedom has 3%, and its sds are within a fifth of an error of the
# exact ones. A Cauchy has 12%, and they are off by twice that.
_MOST_DISCARDED = 0.06


def given_effects(model: Model, point: Array) -> tuple[Model, Model]:
    """At their modes, and at one draw from their posterior.

    Modes fit the rows too well, so a variance about them errs on the low side. Given a draw, the
    rows are distributed just as the model says (Waagepetersen, 2006).
    """
    if model.hierarchy is None:
        return model, model
    working = model.working_at(point)
    fit, normals = working.at(point), np.random.default_rng(0).normal(size=working.modes.shape)
    drawn = working.modes + np.sqrt(fit.variance) * fit.system.root_times(normals)
    return _shifted(model, working.shift(working.modes)), _shifted(model, working.shift(drawn))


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


def _shifted(model: Model, shift: Array) -> Model:
    offset = shift if model.rows.offset is None else shift + model.rows.offset
    shifted = replace(model, rows=replace(model.rows, offset=offset))
    kept = ("regressions", "frame", "arguments")
    vars(shifted).update({name: getattr(model, name) for name in kept})
    return shifted
