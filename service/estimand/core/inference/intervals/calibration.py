"""Where to cut a profile's root r = √(2(ℓ̂ − ℓ)), so that small samples keep their level."""

import numpy as np
from scipy import special

from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.quantiles import t_quantile


def is_textbook(fit: Fit) -> bool:
    """The request names the profile, and so gets it with no correction."""
    return fit.model.problem.interval_method == "profile" and not fit.model.with_prior


def has_nuisance_shape(fit: Fit) -> bool:
    """A spread or a shape is estimated beside other parameters, and small samples bias it."""
    layout = fit.model.layout
    return layout.size > 1 and bool(layout.with_role("scalar", "mean", "sd"))


def cut_on_root(fit: Fit, tail: Array) -> Array:
    """The normal quantile z, with two exceptions.

    With a nuisance shape it is √(n log(1 + t² / (n − k))), which is exact for least squares and
    tends to z. At an edge of the support ℓ̂ − ℓ is exponential, not half a chi-squared.
    """
    layout = fit.model.layout
    if any(layout.parameters[place].edge_of_support for place in layout.free):
        return np.sqrt(-2 * np.log(2 * tail if is_textbook(fit) else tail))
    if is_textbook(fit) or not has_nuisance_shape(fit):
        return -special.ndtri(tail)
    dof = np.maximum(fit.model.rows.n - layout.size, 1)
    return np.sqrt((dof + layout.size) * np.log1p(t_quantile(dof, tail) ** 2 / dof))


def tail_of_root(fit: Fit, root: Array, problems: Index) -> Array:
    """The inverse of `cut_on_root`, for a support with no free edge."""
    if is_textbook(fit) or not has_nuisance_shape(fit):
        return special.ndtr(-root)
    size = fit.model.layout.size
    dof = np.maximum(fit.model.rows.n[problems] - size, 1)
    return special.stdtr(dof, -np.sqrt(dof * np.expm1(root**2 / (dof + size))))
