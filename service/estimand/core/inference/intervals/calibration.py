"""Where to cut a profile's root r = √(2(ℓ̂ − ℓ)), so that small samples keep their level."""

import numpy as np
from scipy import special

from estimand.core.families.base.parameter import Parameter
from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.quantiles import t_quantile
from estimand.core.parameters.layout import Layout


def is_textbook(fit: Fit) -> bool:
    """The request names the profile, and so gets it with no correction."""
    return fit.model.problem.interval_method == "profile" and not fit.model.with_prior


def has_nuisance_shape(fit: Fit) -> bool:
    """A spread or a shape is estimated beside other parameters, and small samples bias it."""
    layout = fit.model.layout
    roles = {parameter.role for parameter in estimated_parameters(layout)}
    return layout.size > 1 and not roles.isdisjoint(("scalar", "mean", "sd"))


def estimated_parameters(layout: Layout) -> list[Parameter]:
    """The free ones, and those that an equation's free coefficients give."""
    predicted = (block.replaces for block, at in layout.coefficient_blocks if layout.free_among(at))
    return [*layout.free_parameters, *filter(None, predicted)]


def cut_on_root(fit: Fit, tail: Array, involves_edge: bool = True) -> Array:
    """The normal quantile z, with two exceptions.

    With a nuisance shape it is √(n log(1 + t² / (n − k))), which is exact for least squares and
    tends to z. At an edge of the support ℓ̂ − ℓ is exponential, not half a chi-squared. That edge
    is known so much better than the rest that a quantity which does not involve it is regular.
    """
    layout = fit.model.layout
    if involves_edge and any(parameter.edge_of_support for parameter in layout.free_parameters):
        return np.sqrt(-2 * np.log(2 * tail if is_textbook(fit) else tail))
    if is_textbook(fit) or not has_nuisance_shape(fit):
        return -special.ndtri(tail)
    n, size = fit.model.rows_and_parameters
    dof = np.maximum(n - size, 1)
    return np.sqrt((dof + size) * np.log1p(t_quantile(dof, tail) ** 2 / dof))


def tail_of_root(fit: Fit, root: Array, problems: Index) -> Array:
    """The inverse of `cut_on_root`, for a quantity that involves no edge of the support."""
    if is_textbook(fit) or not has_nuisance_shape(fit):
        return special.ndtr(-root)
    n, size = fit.model.rows_and_parameters
    dof = np.maximum(n[problems] - size, 1)
    return special.stdtr(dof, -np.sqrt(dof * np.expm1(root**2 / (dof + size))))
