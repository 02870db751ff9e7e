"""Intervals of what depends on the chance of an outcome that no row has, such as a zero.

That chance p is estimated at 0, and the likelihood falls from there as (1 − p)ⁿ, which is the
probability of never seeing the outcome. Its exact limit is where that probability is the tail: a
fall of 3.69 at 95%, where the profile stops at 1.92 and leaves out true values one time in seven.
"""

from collections.abc import Callable

import numpy as np

from estimand.core.inference.intervals.calibration import is_textbook
from estimand.core.inference.intervals.end_points import coordinate_ends
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array, Index, Mask, extremes

Ends = Callable[[Linearised, Index, Array], Array]


def involves_unseen(linearised: Linearised) -> Mask:
    """For each case."""
    if is_textbook(linearised.fit) or not linearised.fit.on_edge.any():
        return np.zeros(len(linearised.which), dtype=bool)
    unseen = unseen_coordinates(linearised.fit)[linearised.problems]
    return (unseen & linearised.involves[linearised.which]).max(axis=1, initial=False)


def holding_unseen(find_ends: Ends) -> Ends:
    """The same ends, widened to hold each case's value at the exact limit of every such chance."""

    def widened(linearised: Linearised, cases: Index, tail: Array) -> Array:
        fit, problems = linearised.fit, linearised.problems[cases]
        unseen = unseen_coordinates(fit)[problems]
        coordinates = np.flatnonzero(unseen.any(axis=0))
        points = coordinate_ends(fit, problems, exact_cut(tail), None, coordinates)
        is_own = unseen[:, coordinates].repeat(2, axis=1)
        values = np.where(is_own, linearised.values_at(cases, points), np.nan)
        ends = find_ends(linearised, cases, tail)
        return np.where(np.isnan(ends), ends, extremes(np.hstack([ends, values])))

    return widened


def exact_cut(tail: Array) -> Array:
    """The root r at which the likelihood has fallen to `tail` times its greatest value."""
    return np.sqrt(-2 * np.log(tail))


def unseen_coordinates(fit: Fit) -> Mask:
    """(problems, k): `p_zero` where no row is 0, a label's share, or the gap between two cuts."""
    model = fit.model
    roles = np.array([parameter.role for parameter in model.owners])
    is_of_label = np.isin(roles, ("share", "cut")) & bool(model.family.labels)
    is_of_zeros = np.isin(roles, ("atom", "inflation"))
    if is_of_zeros.any():
        has_none = np.vecdot(model.rows.weights, model.rows.at_zero) == 0
        is_of_zeros = is_of_zeros & has_none[:, None]
    return fit.on_bound & (is_of_label | is_of_zeros)
