"""Why a search found no maximum, read from where it ended and which way it was heading."""

import numpy as np

from estimand.core.engines.optimise.newton import FAR, Optimum, Status
from estimand.core.errors import IMPOSSIBLE_AS_FIXED, NoEstimate, NotConverged, Refusal
from estimand.core.inference.maximum.climbs import (
    NEAR_IRREGULAR,
    equation_values,
    leading_signs,
    shift_is_at_least_row,
)
from estimand.core.inference.maximum.existence import PRIOR_WAY_OUT, known_cause, names_of
from estimand.core.inference.maximum.mixtures import too_many_components
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array

# Of the rows' range. Sums of squares keep half of the digits, and a search stalls a little sooner.
_NO_RESIDUAL = 1e-5
_ONE_PROBLEM = np.zeros(1, dtype=np.intp)


def explain(model: Model, optimum: Optimum) -> Refusal:
    """The reason that one problem has no maximum to report."""
    if (known := known_cause(model)) is not None:
        return known
    if model.family.n_components > 1 and model.layout.size:
        return too_many_components(model)
    what = "posterior" if model.with_prior else "likelihood"
    if not model.layout.size:
        return NoEstimate(IMPOSSIBLE_AS_FIXED)
    if model.layout.with_role("shift") and optimum.value[0] > -np.inf:
        return _no_regular_shift(model, optimum.point, what)
    if _effects_fit_exactly(model, optimum.point[0]):
        return NoEstimate(
            "The predictors and the random effects fit every row exactly, so the density has no "
            "bound as sigma shrinks. Fit one row a level without `random`, or fix sigma."
        )
    heading, has_stalled = optimum.heading[0], optimum.status[0] == Status.STALLED
    for parameter, predictor, values in equation_values(model, optimum.point, _ONE_PROBLEM):
        if values.min(initial=np.inf) <= parameter.regular_above + NEAR_IRREGULAR:
            return NoEstimate(
                f"The {what} has no regular maximum: its equation takes {parameter.name} down past "
                f"{parameter.regular_above:g} in some rows, where the density has a spike. Remove "
                f"that equation or some of its predictors, add rows, or {PRIOR_WAY_OUT}."
            )
        if values.size and np.ptp(values) > FAR:
            # As where a scale shrinks onto a few rows. On so narrow a ridge the last step is noise.
            heading, has_stalled = np.zeros_like(heading), False
            heading[predictor.inputs] = (optimum.point - model.guesses[0])[0, predictor.inputs]
    if has_stalled:
        return NotConverged(
            f"The search for the {what}'s maximum stalled, so no estimate can be vouched for. "
            f"Check for extreme values, fix a parameter, or {PRIOR_WAY_OUT}."
        )
    if (cause := _vanishing_parameter(model, heading)) is not None:
        return NoEstimate(
            f"The {what} has no regular maximum: {cause}, where an equation cannot follow it. "
            f"Remove that equation or some of its predictors, or {PRIOR_WAY_OUT}."
        )
    path = _describe_path(model, optimum.point[0], heading)
    return NoEstimate(
        f"The {what} has no regular maximum: it does not fall {path}. "
        f"Fix a parameter, choose another family, add rows, or {PRIOR_WAY_OUT}."
    )


def _effects_fit_exactly(model: Model, point: Array) -> bool:
    """A search that failed had taken sigma to where rounding hides any residual."""
    if not (model.layout.effect_blocks and (sds := model.layout.with_role("sd"))):
        return False
    spread = np.ptp(model.sample.y)
    return bool(spread == 0 or np.exp(model.frame.basis[sds[0]] @ point) < _NO_RESIDUAL * spread)


def _no_regular_shift(model: Model, point: Array, what: str) -> NoEstimate:
    if shift_is_at_least_row(model, point, _ONE_PROBLEM)[0]:
        return NoEstimate(
            f"The {what} has no regular maximum: it rises as the shift nears the least row, as "
            "when a shape is below 1. Fix the shift, shift an exponential, or use /v1/bayes."
        )
    return NoEstimate(
        f"The {what} has no regular maximum: it does not fall as the shift moves away from the "
        f"rows, which are less skewed to the right than any {model.family.name}. Remove or fix "
        "the shift, choose a family such as normal, or use /v1/bayes."
    )


def _vanishing_parameter(model: Model, heading: Array) -> str | None:
    """Where a search runs off in one of `equations` alone, what it was doing to the parameter."""
    moves = leading_signs(heading) != 0
    for predictor in model.arguments.regressions:
        assert predictor.design is not None
        block, places = model.layout.coefficient_blocks[predictor.design]
        if block.replaces is None or not 0 < moves[predictor.inputs].sum() == moves.sum():
            continue
        own = np.zeros_like(heading)
        own[predictor.inputs] = heading[predictor.inputs]
        change = model.regressions[predictor.design].design.predict(own[None, predictor.inputs])[0]
        signs = leading_signs(change)
        ends = zip(block.replaces.link.range, (-1, 1), strict=True)
        reached = " or ".join(f"{end:g}" for end, sign in ends if sign in signs).replace("inf", "∞")
        sizes = np.abs(model.frame.basis[places.start : places.stop] @ own)
        sizes *= model.columns[predictor.design].moments.size
        names = names_of(model, [places[j] for j in np.flatnonzero(leading_signs(sizes))])
        where = "every row" if signs.all() else "some rows"
        return f"through {names}, {block.replaces.name} goes to {reached} in {where}"
    return None


def _describe_path(model: Model, point: Array, heading: Array) -> str:
    parameters = model.owners
    for parameter, coordinate in zip(parameters, point, strict=True):
        if coordinate <= parameter.regular_above + NEAR_IRREGULAR:
            return f"as {parameter.name} goes down to {parameter.regular_above:g}"
    signs = leading_signs(heading)
    moves = [
        f"{parameters[j].name} {'grows' if signs[j] == parameters[j].link.sign else 'shrinks'}"
        for j in np.argsort(-np.abs(heading))[:2]
        if abs(signs[j]) == 1
    ]
    return f"as {' and '.join(moves)}" if moves else "along a ridge of equally good values"
