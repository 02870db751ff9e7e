"""Default priors for a mixture's components: proper, and wide enough for any part of the rows.

A component may hold no row at all, so an improper prior would leave the posterior improper. As in
Richardson and Green (1997), the scale comes from the rows, and every component has the same prior.
"""

from collections.abc import Sequence

import numpy as np

from estimand.core.families.base.family import Family
from estimand.core.families.base.parameter import FLAT, Parameter
from estimand.core.families.base.sample import Sample
from estimand.core.families.composed.mixture_starts import fitted_coordinates, in_order, ranks_of
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import LOG
from estimand.core.problem import Priors, PriorSpec

# The least sd of a location, in the family's units at the fit of all rows: a component of a
# hundredth of the rows is then within two sds of the centre, however far it is from the rest.
_LEAST_UNITS = 5.0
# The least sd of a logarithm: a factor of 50 either way is within two.
_LEAST_LOG_SD = 2.0
# What every row adds to a run that it is not in, so that a run of ties has a spread and a run of
# zeros a rate. Either is then a few hundredths of the whole's.
_LEAK = 1e-3


def component_priors(
    base: Family, parameters: Sequence[Parameter], reading: Array, sample: Sample, count: int
) -> Priors:
    """By parameter. Each spans the fits of all rows and of each of 2 K runs of them, in order.

    A parameter that is a probability, or that has a shape's own proper default, keeps that.
    `reading` takes the base's coordinates to those of these `parameters`.
    """
    sample = in_order(base, sample)
    runs = np.minimum(2 * count * ranks_of(sample), 2 * count - 1).astype(np.intp)
    members = (runs == np.arange(2 * count)[:, None, None]) + _LEAK
    weights = np.concatenate([sample.weights[None], members * sample.weights])
    fits = fitted_coordinates(base, sample, weights)[:, 0]
    fits = np.where(np.isfinite(fits), fits, np.nan_to_num(fits[0], posinf=0, neginf=0))
    unit = base.units(*(base.loadings @ fits[0]))[0]
    fits = fits @ reading.T
    found: dict[str, PriorSpec] = {}
    for parameter, low, high in zip(parameters, fits.min(0), fits.max(0), strict=True):
        if parameter.link is LOG:
            family, least = "lognormal", _LEAST_LOG_SD
        elif parameter.default_prior == FLAT:
            family, least = "normal", _LEAST_UNITS * float(unit)
        else:
            continue
        spec = {
            "family": family,
            "mu": float(low + high) / 2,
            "sigma": float(max(high - low, least)),
        }
        found[parameter.name] = spec | ({"over": "log"} if parameter.link is LOG else {})
    return found
