"""A family of positive amounts that describes x − shift, as in the three-parameter Weibull.

The base's first argument a is its log scale, so a tail depends on log t − a, for t = x − shift.
Moving the shift by ds therefore moves it as da = ds / t does, which gives every derivative.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from estimand.core.errors import InvalidRequest
from estimand.core.families.base.distribution import Distribution
from estimand.core.families.base.family import Family, Shape, Start
from estimand.core.families.base.parameter import FLAT, Parameter
from estimand.core.families.base.pivots import edge_and_excess, rate_and_edge_limits
from estimand.core.families.base.sample import Sample
from estimand.core.families.base.support import REAL
from estimand.core.families.composed.extension import Extension
from estimand.core.families.exponential import Exponential
from estimand.core.numerics.arrays import Array, Mask, Numeric
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.links import IDENTITY, LOG
from estimand.core.problem import Priors

SHIFT = Parameter("shift", IDENTITY, FLAT, role="shift")
# The default prior's sd, in the rows' sds. As the shift falls the likelihood levels off, at that of
# a normal or a Gumbel; a lognormal that starts five sds below its rows has a skew of only 0.4.
_PRIOR_SDS = 5.0
# Starts lie these shares of (mean − least row) below the least row, and one more about 1 / n of it.
_START_DISTANCES = (0.1, 1.0)


def with_shift(family: Family) -> Family:
    if isinstance(family, Exponential):
        return ShiftedExponential(family)
    if not (family.additive and family.transform is LOG and family.smooth):
        takers = "weibull, lognormal, gamma, inverse_gamma, loglogistic and exponential"
        raise InvalidRequest(("shift",), f"is only for {takers}, not {family.name}; remove it")
    return Shifted(family)


class Shifted(Extension):
    def __init__(self, base: Family, shift: Parameter = SHIFT) -> None:
        super().__init__(base)
        self.parameters = (*(replace(p, role="scalar") for p in base.parameters), shift)
        self.argument_matrix = linalg.block_diag(base.loadings, 1.0).tolist()
        self.support, self.transform, self.own_fields = REAL, IDENTITY, ()
        self.additive = self.gaussian = self.unimodal = False

    def log_density(self, y: Array, *arguments: Array) -> Array:
        *own, shift = arguments
        log_t = np.log(y - shift)
        return np.where(y > shift, self.base.log_density(log_t, *own) - log_t, -np.inf)

    def log_cdf(self, y: Array, *arguments: Array) -> Array:
        at, inside = self._past_shift(y, arguments)
        return np.where(inside, self.base.log_cdf(at, *arguments[:-1]), -np.inf)

    def log_sf(self, y: Array, *arguments: Array) -> Array:
        at, inside = self._past_shift(y, arguments)
        return np.where(inside, self.base.log_sf(at, *arguments[:-1]), 0.0)

    def _past_shift(self, y: Array, arguments: Sequence[Array]) -> tuple[Array, Mask]:
        """The base's y, and where there is one. Elsewhere its scale stands in."""
        inside = y > arguments[-1]
        t = np.where(inside, y - arguments[-1], np.exp(arguments[0]))
        return self.base.transform.to_coordinate(t), inside

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives:
        *own, shift = arguments
        t = y - shift
        found = self.base.derivatives(log_t := np.log(t), own, order)
        assert found is not None
        found = replace(found, value=np.where(t > 0, found.value - log_t, -np.inf))
        return _with_shift(found, 1 / t, order, jacobian=1.0)

    def tail_derivatives(
        self, y: Array, arguments: Sequence[Array], order: int, upper: bool
    ) -> Derivatives:
        """At or below the shift a tail is 0 or 1, whatever the arguments."""
        *own, shift = arguments
        at, inside = self._past_shift(y, arguments)
        found = self.base_tail_derivatives(at, own, order, upper, inside)
        return _with_shift(found, np.where(inside, 1 / (y - shift), 0.0), order, jacobian=0.0)

    def quantile(self, q: Array, *arguments: Array) -> Array:
        return Distribution(self.base, arguments[:-1]).quantile(q) + arguments[-1]

    def draw(self, rng: np.random.Generator, size: Shape, *arguments: Array) -> Array:
        return Distribution(self.base, arguments[:-1]).draw(rng, size) + arguments[-1]

    def mean(self, *arguments: Array) -> Array:
        return self.base.mean(*arguments[:-1]) + arguments[-1]

    def sd(self, *arguments: Array) -> Array:
        return self.base.sd(*arguments[:-1])

    def limited_mean(self, x: Array, *arguments: Array) -> Array:
        *own, shift = arguments
        return Distribution(self.base, own).limited_mean(x - shift) + shift

    def components(self, *arguments: Array) -> Sequence[tuple[Family, Sequence[Array]]]:
        return [(self, arguments)]

    def units(self, *arguments: Array) -> Sequence[Numeric]:
        """The shift's is the base's scale, times the spread of log t where that is small."""
        of_base = self.base.units(*arguments[:-1])
        return [*of_base, np.exp(arguments[0]) * np.minimum(of_base[0], 1.0)]

    def data_bounds(self, least: Array, greatest: Array) -> Mapping[str, tuple[Numeric, Numeric]]:
        return {SHIFT.name: (-np.inf, least)}

    def scaled_priors(self, sample: Sample) -> Priors:
        plain = Sample(sample.y, sample.weights)
        least, sd = plain.extremes()[0].item(), plain.moments()[1].item()
        normal = {"family": "normal", "mu": least, "sigma": _PRIOR_SDS * sd}
        return {SHIFT.name: normal} if 0 < sd < np.inf else {}

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        """A shape just above 1 has its maximum very near the least row, and a large one far off."""
        least = sample.extremes()[0]
        reach = sample.mean(sample.y) - least
        reach = np.where(reach > 0, reach, 1.0)
        shifts = [least - reach * share for share in (*_START_DISTANCES, 0.2 / (1 + sample.n))]
        if SHIFT.name in fixed:
            shifts = [np.full_like(least, fixed[SHIFT.name])]
        return [(*self._start_of_base(sample, fixed, shift), shift) for shift in shifts]

    def _start_of_base(self, sample: Sample, fixed: Mapping[str, float], shift: Array) -> Start:
        """A censored row may lie below a fixed shift, and is then left out."""
        y = self.base.transform.to_coordinate(sample.y - shift[:, None])
        known = np.isfinite(y)
        return self.base.starts(Sample(np.where(known, y, 0.0), sample.weights * known), fixed)[0]


class ShiftedExponential(Shifted):
    """Its density is finite at the shift, whose estimate is therefore the least row."""

    def __init__(self, base: Family) -> None:
        super().__init__(base, replace(SHIFT, role="scalar", edge_of_support=True))
        self.smooth, self.unimodal = False, True

    def log_density(self, y: Array, *arguments: Array) -> Array:
        log_scale, shift = arguments
        return self.base.log_density(y - shift, log_scale)

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives:
        log_scale, shift = arguments
        found, rate = self.base.derivatives(y - shift, [log_scale], order), np.exp(-log_scale)
        assert found is not None
        return Derivatives(found.value, [*found.first, rate], [*found.second, [-rate, 0.0]])

    def scaled_priors(self, sample: Sample) -> Priors:
        return {}

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        edge, excess = edge_and_excess(sample, fixed.get(SHIFT.name))
        return [(sample.n / excess, edge)]

    def exact_intervals(
        self, sample: Sample, fixed: Mapping[str, float], level: Array
    ) -> Mapping[str, tuple[Array, Array]]:
        rate, edge = rate_and_edge_limits(sample, fixed.get("rate"), fixed.get(SHIFT.name), level)
        limits = {"rate": rate, SHIFT.name: edge}
        return {name: pair for name, pair in limits.items() if name not in fixed}


def _with_shift(found: Derivatives, inverse: Array, order: int, jacobian: float) -> Derivatives:
    """ℓₛ = (ℓₐ + `jacobian`) / t, where a density's factor 1 / t makes that 1."""
    slope = (found.first[0] + jacobian) * inverse
    if order < 2:
        return Derivatives(found.value, [*found.first, slope])
    mixed = [row[0] * inverse for row in found.second]
    last_row = [*mixed, (mixed[0] + slope) * inverse]
    return Derivatives(found.value, [*found.first, slope], [*found.second, last_row])
