"""Warnings that the model could not have given its rows, whichever method fitted it.

Rows are judged at their own best fit. A prior may hold earlier rows, or pull the estimate away from
these, and neither is a fault of the family. To spare the cost of that fit, rows are first screened
at any point that is at hand: if they could have come from there, all is well.
"""

import numpy as np

from estimand.core.inference.checking.overdispersion import Dispersion, has_known_variance
from estimand.core.inference.checking.poor_fit import (
    CONFIRMED_ROWS,
    LEAST_ROWS,
    SCREENED_ROWS,
    RankGaps,
)
from estimand.core.inference.maximum.search import find_maximum
from estimand.core.inference.multilevel.given_effects import given_effects
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array
from estimand.core.results.common import ModelWarning


def misfit_warnings(
    model: Model, points: Array | None = None, *, at_maximum: bool = False
) -> dict[int, list[ModelWarning]]:
    """`overdispersion` and `poor_fit`, by stacked problem, for those that have any.

    `points` (problems, k) are any that fit well; `at_maximum` says that they are the likelihood's.
    """
    if len(model.rows) < 2 or model.rows.summarised or _is_saturated(model):
        return {}
    tests_variance, tests_ranks = has_known_variance(model), model.rows.n.max() >= LEAST_ROWS
    if not (tests_variance or tests_ranks):
        return {}
    points = model.guesses[0] if points is None else points
    at_modes, at_draw = given_effects(model, points)
    too_wide = misshapen = np.zeros(model.n_problems, dtype=bool)
    if tests_variance:
        too_wide = Dispersion(at_modes, points).suspected()
    if tests_ranks:
        misshapen = RankGaps(at_draw, points, SCREENED_ROWS).suspected()
        misshapen &= model.rows.n >= LEAST_ROWS
    suspects = np.flatnonzero(too_wide | misshapen)
    if not suspects.size:
        return {}

    if len(suspects) < model.n_problems:
        model = model.for_problems(suspects)
        points, too_wide, misshapen = points[suspects], too_wide[suspects], misshapen[suspects]
    if not at_maximum:
        best = find_maximum(model, model.kernel, model.regular_region)
        points = np.where(best.converged[:, None], best.point, points)
        too_wide, misshapen = too_wide & best.converged, misshapen & best.converged
    at_modes, at_draw = given_effects(model, points)
    confirmed: list[tuple[int, ModelWarning]] = []
    if too_wide.any():
        confirmed += Dispersion(at_modes, points).warnings(np.flatnonzero(too_wide)).items()
    if misshapen.any():
        gaps = RankGaps(at_draw, points, CONFIRMED_ROWS, rounded=True)
        confirmed += gaps.warnings(np.flatnonzero(misshapen)).items()
    found: dict[int, list[ModelWarning]] = {}
    for problem, warning in confirmed:
        found.setdefault(int(suspects[problem]), []).append(warning)
    return found


def _is_saturated(model: Model) -> bool:
    """Rows share a distribution that has a parameter for each value but one, and so fits any."""
    support = model.family.support
    if model.encoding is not None or not support.integer:
        return False
    return support.upper - support.lower <= model.layout.size
