"""A model given its effects, which is one without any, so that checks of fit can judge its rows."""

from dataclasses import replace

import numpy as np

from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array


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


def _shifted(model: Model, shift: Array) -> Model:
    offset = shift if model.rows.offset is None else shift + model.rows.offset
    shifted = replace(model, rows=replace(model.rows, offset=offset))
    kept = ("regressions", "frame", "arguments")
    vars(shifted).update({name: getattr(model, name) for name in kept})
    return shifted
