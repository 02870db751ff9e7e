"""A p-value is the largest α at which the reported kind of interval holds 0."""

import numpy as np
from scipy import special
from scipy.optimize.elementwise import find_root

from estimand.core.inference.intervals.likelihood_ratio import MOST_Z, is_lost, profile_p_values
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.intervals.modified_root import uses_modified_root
from estimand.core.inference.intervals.rules import Rule
from estimand.core.numerics.arrays import Array, Index, Mask

# Below this normal score, p rounds to 1.
_LEAST_Z = 1e-3
# Where ends move in steps, z is found to this by bisection. Smooth ends give far more digits.
_Z_TOLERANCE = 1e-4


def null_coordinates(linearised: Linearised) -> Array:
    """Of the value 0, for each case. It is infinite for a quantity that is always positive."""
    nulls = np.empty(len(linearised.quantity))
    for link, places in linearised.quantity.by_link():
        nulls[places] = link.to_coordinate(np.zeros(1))
    return nulls[linearised.which]


def p_values(rule: Rule, linearised: Linearised, cases: Index, ends: Array) -> Array:
    """By the rule's formula or, where there is none that agrees with `ends`, by a search."""
    nulls, alpha = null_coordinates(linearised)[cases], 1 - linearised.fit.model.problem.level
    holds = (ends[:, 0] <= nulls) & (nulls <= ends[:, 1])
    # A positive quantity is never 0, but an interval that is open towards 0 cannot say so.
    found = np.where(np.isinf(nulls) & ~holds, 0.0, np.nan)
    found[linearised.centre[cases] == nulls] = 1.0
    left = np.flatnonzero(np.isnan(found) & np.isfinite(nulls))
    if rule.p_values is not None and left.size:
        found[left] = rule.p_values(linearised, cases[left], nulls[left])

    def disagreeing(left: Index) -> Index:
        return left[~np.where(holds, found >= alpha, found < alpha)[left]]

    if rule.name == "profile" and rule.p_values is not None:
        left = disagreeing(left[~is_lost(linearised, cases[left], found[left])])
        if left.size and uses_modified_root(linearised.fit):
            # r* breaks down on a ridge, and an end that lies there is cut without it too.
            found[left] = profile_p_values(linearised, cases[left], nulls[left], may_modify=False)
    left = disagreeing(left)
    for function in np.unique(linearised.which[cases[left]]):
        own = left[linearised.which[cases[left]] == function]
        if (own := own[~np.isnan(ends[own]).any(axis=1)]).size:
            found[own] = _search(rule, linearised, cases[own], nulls[own], holds[own])
    return np.where(np.isnan(ends).any(axis=1), np.nan, found)


def _search(rule: Rule, linearised: Linearised, cases: Index, nulls: Array, holds: Mask) -> Array:
    """For one function: solve for the level at which an end is the null.

    The request's own level is one side of the bracket, so the answer never contradicts it.
    """
    tail = (1 - linearised.fit.model.problem.level) / 2
    scale = np.where(linearised.error[cases] > 0, linearised.error[cases], 1.0)

    def margin(z: Array, own: Index) -> Array:
        """How far inside the interval the null is: never 0, and finite if an end is not."""
        tails = np.full(linearised.fit.model.n_problems, tail)
        tails[linearised.problems[cases[own]]] = special.ndtr(-z)
        low, high = rule.ends(linearised, cases[own], tails).T
        inside = np.arcsinh(
            np.clip(np.minimum(nulls[own] - low, high - nulls[own]) / scale[own], -1e3, 1e3)
        )
        return np.where(inside == 0, 1e-3, inside)

    own_z = -special.ndtri(tail)
    bracket = np.where(holds, _LEAST_Z, own_z), np.where(holds, own_z, max(MOST_Z, own_z))
    places = np.arange(len(cases))
    root = find_root(margin, bracket, args=(places,), tolerances={"xatol": _Z_TOLERANCE})
    found = np.where(root.success, 2 * special.ndtr(-root.x), holds)
    return np.where(
        holds, np.maximum(found, 2 * tail), np.minimum(found, np.nextafter(2 * tail, 0))
    )
