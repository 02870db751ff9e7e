"""Wald intervals: symmetric on the scale where the quantity has no bounds."""

import numpy as np
from scipy import special

from estimand.core.engines.target import of
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.links import IDENTITY, unbounded
from estimand.core.numerics.quantiles import t_quantile


def wald_ends(linearised: Linearised, cases: Index, tail: Array) -> Array:
    """Estimate ± t × error, on each case's degrees of freedom."""
    tails, dof = of(tail, linearised.problems), linearised.dof
    t = special.ndtri(tails) if np.isinf(dof).all() else t_quantile(dof, tails)
    return ends_at(linearised, np.where(linearised.pinned, np.nan, -t * linearised.error))[cases]


def ends_at(linearised: Linearised, reach: Array) -> Array:
    """Every case's ends (cases, 2), for a half width that is given in its own coordinate."""
    centre, reach = linearised.shaped(linearised.centre), linearised.shaped(reach)
    ends = np.array([centre - reach, centre + reach])
    for link, places in linearised.quantity.by_link():
        if (whole := unbounded(link)) is not link:
            # Here coordinates have the range of values, so the same link frees them.
            middle = whole.to_coordinate(centre[:, places])
            step = reach[:, places] / whole.slope(middle)
            ends[:, :, places] = whole.to_value(np.stack([middle - step, middle + step]))
    return ends.reshape(2, -1).T


def wald_p_values(linearised: Linearised, cases: Index, nulls: Array) -> Array:
    """A range that starts at 0 has no Wald interval that reaches it."""
    is_signed = np.array([unbounded(link) is IDENTITY for link in linearised.quantity.links])
    reaches_zero = is_signed[linearised.which[cases]]
    errors = np.abs(linearised.centre[cases] - nulls) / linearised.error[cases]
    return np.where(reaches_zero, 2 * special.stdtr(linearised.dof[cases], -errors), 0.0)
