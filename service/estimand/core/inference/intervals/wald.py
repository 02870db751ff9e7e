"""Wald intervals: symmetric on the scale where the quantity has no bounds."""

import numpy as np
from scipy import special

from estimand.core.engines.target import of
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.links import IDENTITY, unbounded
from estimand.core.numerics.quantiles import t_quantile


def wald_ends(line: Linearised, cases: Index, tail: Array) -> Array:
    """Estimate ± t × error, on each case's degrees of freedom."""
    tails = of(tail, line.problems)
    t = special.ndtri(tails) if np.isinf(line.dof).all() else t_quantile(line.dof, tails)
    centre, reach = (
        line.shaped(line.centre),
        line.shaped(np.where(line.pinned, np.nan, -t * line.error)),
    )
    ends = np.stack([centre - reach, centre + reach])
    for link, places in line.quantity.by_link():
        if (whole := unbounded(link)) is not link:
            # Here coordinates have the range of values, so the same link frees them.
            middle = whole.to_coordinate(centre[:, places])
            step = reach[:, places] / whole.slope(middle)
            ends[:, :, places] = whole.to_value(np.stack([middle - step, middle + step]))
    return ends.reshape(2, -1).T[cases]


def wald_p_values(line: Linearised, cases: Index, nulls: Array) -> Array:
    """A range that starts at 0 has no Wald interval that reaches it."""
    links = line.quantity.links
    reaches_zero = np.array([unbounded(link) is IDENTITY for link in links])[line.which[cases]]
    errors = np.abs(line.centre[cases] - nulls) / line.error[cases]
    return np.where(reaches_zero, 2 * special.stdtr(line.dof[cases], -errors), 0.0)
