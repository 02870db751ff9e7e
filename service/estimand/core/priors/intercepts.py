"""An equation's prior at the average predictors, which is that of the parameter it replaces.

A flat intercept would leave the posterior improper wherever the family has a limit, as at
p_zero = 0 or df = ∞. A proper prior on the intercept would depend on the predictors' origins.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from estimand.core.errors import InvalidRequest
from estimand.core.families.base.parameter import Parameter
from estimand.core.numerics.arrays import Array
from estimand.core.priors.scalar import ScalarPrior, read_scalar_prior
from estimand.core.problem import PriorSpec


@dataclass(frozen=True, slots=True)
class CentredIntercept:
    """`prior` is on the `parameter` whose coordinate is `means` @ the coefficients at `places`."""

    parameter: Parameter
    prior: ScalarPrior
    places: Sequence[int]
    """The intercept's is first."""
    means: Array
    is_default: bool


def read_centred_intercept(
    spec: PriorSpec | None, parameter: Parameter, places: Sequence[int], means: Array | None
) -> CentredIntercept | None:
    """The caller's `spec`, or the parameter's default; None where that leaves the intercept flat.

    Without rows there are no `means`, and the origin stands for the average row.
    """
    path, within = ("prior", parameter.name), parameter.link.range
    prior = read_scalar_prior(spec or parameter.default_prior, path, within)
    # A bound would not lie along any coordinate.
    if prior.proper and prior.bounds == within:
        means = np.eye(1, len(places))[0] if means is None else means
        return CentredIntercept(parameter, prior, places, means, spec is None)
    if spec is None:
        return None
    message = f"must be proper and have no bounds, where {parameter.name} has an equation"
    raise InvalidRequest(path, f"{message}; or put it on {parameter.name}.intercept")
