"""The gamma family: f(x) = rate^shape x^(shape − 1) exp(−rate x) / Γ(shape).

It is written on y = log x. Its arguments are log mean and log shape, which are orthogonal.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from estimand.core.families.base.as_prior import Exponents, PriorTraits
from estimand.core.families.base.family import Family, Shape, Start
from estimand.core.families.base.location_scale import SHAPE
from estimand.core.families.base.pivots import gamma_limits
from estimand.core.families.base.sample import Sample
from estimand.core.families.base.support import POSITIVE
from estimand.core.families.base.tails import tail_from_density
from estimand.core.families.exponential import RATE
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.incomplete import log_gamma_tail
from estimand.core.numerics.links import LOG
from estimand.core.numerics.quantiles import log_gamma_quantile
from estimand.core.numerics.special import gamma_fall, gamma_peak, log_gamma_kernel


class GammaPower(Family):
    """x ** `sign` is gamma. The parameters are its shape and rate; loc is `sign` × its log mean."""

    sign: float
    support = POSITIVE
    transform = LOG
    additive = True
    scale_sign = -1.0

    def _distance(self, y: Array, loc: Array) -> Array:
        return y - loc if self.sign > 0 else loc - y

    def log_density(self, y: Array, loc: Array, log_shape: Array) -> Array:
        return log_gamma_kernel(log_shape, self._distance(y, loc))

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives:
        loc, log_shape = arguments
        distance, shape = self._distance(y, loc), np.exp(log_shape)
        excess, peak = np.expm1(distance), gamma_peak(log_shape, max(order, 1))
        fall, slope = gamma_fall(shape, distance, excess), self.sign * shape * excess
        second = [[-shape * np.exp(distance)], [slope, fall + peak[2]]] if order > 1 else []
        return Derivatives(fall + peak[0], [slope, fall + peak[1]], second)

    def log_cdf(self, y: Array, loc: Array, log_shape: Array) -> Array:
        return log_gamma_tail(log_shape, self._distance(y, loc), upper=self.sign < 0)

    def log_sf(self, y: Array, loc: Array, log_shape: Array) -> Array:
        return log_gamma_tail(log_shape, self._distance(y, loc), upper=self.sign > 0)

    def tail_derivatives(
        self, y: Array, arguments: Sequence[Array], order: int, upper: bool
    ) -> Derivatives:
        tail = partial(self.log_sf if upper else self.log_cdf, y)
        return tail_from_density(
            tail, arguments, order, self.derivatives(y, arguments, 1), upper, [1.0]
        )

    def quantile(self, q: Array, loc: Array, log_shape: Array) -> Array:
        return loc + self.sign * log_gamma_quantile(np.exp(log_shape), q, upper=self.sign < 0)

    def draw(self, rng: np.random.Generator, size: Shape, loc: Array, log_shape: Array) -> Array:
        return loc + self.sign * (draw_log_gamma(rng, size, np.exp(log_shape)) - log_shape)

    def units(self, loc: Array, log_shape: Array) -> Sequence[Numeric]:
        return [np.minimum(np.exp(-log_shape / 2), 1), 1.0]

    def _centre_and_gap(self, sample: Sample) -> tuple[Array, Array]:
        """The mean of y, and the log of the arithmetic over the geometric mean of x ** sign."""
        y = sample.y if sample.offset is None else sample.y - sample.offset
        centre = sample.mean(y)
        distance = self._distance(y, centre[:, None])
        slip = sample.mean(distance)
        gap = np.log1p(sample.mean(np.expm1(np.minimum(distance, 700)))) - slip
        return centre + self.sign * slip, np.maximum(gap, 0)

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        """The shape solves log shape − ψ(shape) = gap, by Newton steps in 1 / shape."""
        centre, gap = self._centre_and_gap(sample)
        rate_name = self.parameters[1].name
        if rate_name in fixed:
            digamma = self.sign * centre + np.log(fixed[rate_name])
            shape = np.where(digamma > -2.2, np.exp(digamma) + 0.5, -1 / (digamma + np.euler_gamma))
            return [(shape, fixed[rate_name])]
        shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        for _ in range(0 if "shape" in fixed else 2):
            _, slope, curvature = gamma_peak(np.log(shape), 2)
            shape = np.where(
                gap > 0, shape / (1 + (slope - shape * gap) / (curvature - slope)), np.inf
            )
        return [(shape, fixed.get("shape", shape) * np.exp(-self.sign * centre - gap))]

    def condense(self, sample: Sample) -> Sample:
        """Two rows at centre ± h, with cosh h = exp(gap)."""
        centre, gap = self._centre_and_gap(sample)
        return Sample.pair(centre, gap + np.log1p(np.sqrt(-np.expm1(-2 * gap))), sample.n)

    def exact_intervals(
        self, sample: Sample, fixed: Mapping[str, float], level: Array
    ) -> Mapping[str, tuple[Array, Array]]:
        """With the shape known, rate × Σ x ** sign is gamma."""
        if "shape" not in fixed:
            return {}
        centre, gap = self._centre_and_gap(sample)
        total = sample.n * np.exp(self.sign * centre + gap)
        low, high = gamma_limits(sample.n * fixed["shape"], level)
        return {self.parameters[1].name: (low / total, high / total)}


class Gamma(GammaPower):
    name = "gamma"
    density = "rate^shape x^(shape − 1) exp(−rate x) / Γ(shape)"
    scipy = "gamma(a=shape, scale=1 / rate)"
    r = "dgamma(x, shape = shape, rate = rate)"
    as_prior = PriorTraits(exponents=lambda v: Exponents(v["shape"], rate=v["rate"]))
    sign = 1.0
    parameters = (SHAPE, RATE)
    argument_matrix = ((1.0, -1.0), (1.0, 0.0))
    regressed = "rate"
    regression_link = "log"
    linked = "mean"

    def mean(self, log_mean: Array, log_shape: Array) -> Array:
        return np.exp(log_mean)

    def sd(self, log_mean: Array, log_shape: Array) -> Array:
        return np.exp(log_mean - log_shape / 2)

    def limited_mean(self, x: Array, log_mean: Array, log_shape: Array) -> Array:
        y, lift = np.log(x), np.log1p(np.exp(-log_shape))
        below = np.exp(log_mean + self.log_cdf(y, log_mean + lift, log_shape + lift))
        return below + x * np.exp(self.log_sf(y, log_mean, log_shape))


def draw_log_gamma(rng: np.random.Generator, size: Shape, shape: Array) -> Array:
    """Logs of unit gamma draws. G(a) = G(a + 1) U^(1/a) keeps small shapes from underflowing."""
    if (shape >= 1).all():
        return np.log(rng.standard_gamma(shape, size))
    return np.log(rng.standard_gamma(shape + 1, size)) - rng.standard_exponential(size) / shape
