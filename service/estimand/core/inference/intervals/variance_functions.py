"""Profiles of functions that are level where an sd is 0, such as an intraclass correlation."""

from dataclasses import replace

import numpy as np

from estimand.core.engines.optimise.careful_ends import damped_inverse, solve_with_care
from estimand.core.engines.optimise.newton import Optimum
from estimand.core.engines.optimise.profile import Profiles
from estimand.core.inference.intervals.calibration import cut_on_root, tail_of_root
from estimand.core.inference.intervals.likelihood_ratio import profile_p_values
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.model.multilevel.climbing import climb
from estimand.core.numerics.arrays import Array, Index, Mask

# In units, and over √levels: far enough from 0 for a gradient, at a loss of under 0.05.
_OFF_ZERO = 0.3


def is_function_of_sds(linearised: Linearised) -> bool:
    """One smooth function with no pole, that involves an sd."""
    quantity = linearised.quantity
    is_plain = len(quantity) == 1 and quantity.function is not None and not quantity.pivots
    return is_plain and bool(linearised.involves[0, _is_sd(linearised)].any())


def _is_sd(linearised: Linearised) -> Mask:
    model = linearised.fit.model
    return np.isin(model.frame.owners, model.layout.with_role("effect_sd"))


def function_ends(linearised: Linearised, cases: Index, tail: Array) -> Array:
    """NaN where Newton's method fails."""
    fit, quantity, both = linearised.fit, linearised.quantity, np.zeros(2, dtype=np.intp)
    least = _OFF_ZERO * fit.region.unit / max(factor.levels for factor in fit.model.factors) ** 0.5
    top = np.where(_is_sd(linearised), np.maximum(fit.optimum.point, least), fit.optimum.point)
    top = fit.region.clip(top)
    curvature = -fit.target.expand(top, 2).hessian
    covariance = damped_inverse(curvature, np.zeros(top.shape, dtype=bool), fit.region)
    optimum = replace(Optimum.at(top, fit.optimum.value), covariance=covariance)
    sides, spreads = np.array([-1.0, 1.0]), quantity.spreads(covariance)[both, 0]
    profiles = Profiles(fit.target, fit.region, optimum, quantity, both, both, sides, spreads)
    points, solved = solve_with_care(profiles, cut_on_root(fit, tail)[both])
    return np.where(solved, quantity.paired(points, both), np.nan)[None]


def function_p_values(linearised: Linearised, cases: Index, nulls: Array) -> Array:
    """Where the function is 0 just when one sd is, the test is of that sd."""
    fit, sds = linearised.fit, np.flatnonzero(_is_sd(linearised))
    trials = fit.optimum.point * (np.arange(fit.optimum.point.shape[1]) != sds[:, None])
    (zeros,) = np.nonzero(linearised.quantity.paired(trials, 0 * sds) == nulls[0])
    if len(zeros) != 1:
        return profile_p_values(linearised, cases, nulls)
    upper = fit.region.upper.copy()
    upper[:, sds[zeros]] = 0
    found = climb(fit.target, trials[zeros], replace(fit.region, upper=upper))
    root = np.sqrt(2 * np.maximum(fit.optimum.value - found.value, 0))
    return np.where(
        found.converged, 2 * tail_of_root(fit, root, linearised.problems[cases]), np.nan
    )
