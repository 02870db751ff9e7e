"""The beta family: f(x) = x^(alpha − 1) (1 − x)^(beta − 1) / B(alpha, beta).

It is written on y = logit x. Its arguments are log alpha and log beta.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from estimand.core.families.base.as_prior import Exponents, PriorTraits
from estimand.core.families.base.family import Family, Shape, Start
from estimand.core.families.base.parameter import SHAPE_PRIOR, Parameter
from estimand.core.families.base.sample import Sample
from estimand.core.families.base.support import Support
from estimand.core.families.composed.regression_forms import MeanAndPrecision
from estimand.core.families.gamma import draw_log_gamma
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.incomplete import log_beta_tail
from estimand.core.numerics.links import LOG, LOGIT
from estimand.core.numerics.quantiles import logit_beta_quantile
from estimand.core.numerics.special import expit, gamma_peak, log_beta_kernel, softplus


class Beta(Family):
    name = "beta"
    density = "x^(alpha − 1) (1 − x)^(beta − 1) / B(alpha, beta)"
    scipy = "beta(a=alpha, b=beta)"
    r = "dbeta(x, shape1 = alpha, shape2 = beta)"
    as_prior = PriorTraits(exponents=lambda v: Exponents(v["alpha"], complement=v["beta"]))
    parameters = (Parameter("alpha", LOG, SHAPE_PRIOR), Parameter("beta", LOG, SHAPE_PRIOR))
    support = Support("0 < x < 1", lower=0.0, upper=1.0)
    transform = LOGIT

    def for_regression(self) -> Family:
        return MeanAndPrecision(self)

    def log_density(self, y: Array, log_a: Array, log_b: Array) -> Array:
        return log_beta_kernel(log_a, log_b, y)

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives:
        log_a, log_b = arguments
        log_p, log_q = -softplus(log_b - log_a), -softplus(log_a - log_b)
        p, q = np.exp(log_p), np.exp(log_q)
        a, b, both = (gamma_peak(at, max(order, 1)) for at in (log_a, log_b, log_a - log_p))
        score_a = np.exp(log_a) * (-softplus(-y) - log_p)
        score_b = np.exp(log_b) * (-softplus(y) - log_q)
        value = self.log_density(y, log_a, log_b)
        first = [score_a + (a[1] - p * both[1]), score_b + (b[1] - q * both[1])]
        if order < 2:
            return Derivatives(value, first)
        cross = np.exp(log_a + log_q) + p * q * (both[1] - both[2])
        in_a, in_b = score_a + (a[2] - p * both[2] - cross), score_b + (b[2] - q * both[2] - cross)
        return Derivatives(value, first, [[in_a], [cross, in_b]])

    def derivatives_in_y(self, y: Array, arguments: Sequence[Array]) -> tuple[Numeric, Numeric]:
        (a, b), x, rest = map(np.exp, arguments), special.expit(y), special.expit(-y)
        return a * rest - b * x, -(a + b) * x * rest

    def log_cdf(self, y: Array, log_a: Array, log_b: Array) -> Array:
        return log_beta_tail(np.exp(log_a), np.exp(log_b), y)

    def log_sf(self, y: Array, log_a: Array, log_b: Array) -> Array:
        return self.log_cdf(-y, log_b, log_a)

    def quantile(self, q: Array, log_a: Array, log_b: Array) -> Array:
        return logit_beta_quantile(np.exp(log_a), np.exp(log_b), q)

    def draw(self, rng: np.random.Generator, size: Shape, log_a: Array, log_b: Array) -> Array:
        return draw_log_gamma(rng, size, np.exp(log_a)) - draw_log_gamma(rng, size, np.exp(log_b))

    def mean(self, log_a: Array, log_b: Array) -> Array:
        return expit(log_a - log_b)

    def sd(self, log_a: Array, log_b: Array) -> Array:
        spread = self.mean(log_a, log_b) * self.mean(log_b, log_a)
        return np.sqrt(spread / (1 + np.exp(log_a) + np.exp(log_b)))

    def limited_mean(self, x: Array, log_a: Array, log_b: Array) -> Array:
        y = special.logit(np.minimum(x, 1))
        below = self.mean(log_a, log_b) * np.exp(self.log_cdf(y, softplus(log_a), log_b))
        return below + x * np.exp(self.log_sf(y, log_a, log_b))

    def resolutions(self, log_a: Array, log_b: Array) -> Sequence[Numeric]:
        return [np.minimum(np.sqrt(np.exp(-log_a) + np.exp(-log_b)), 1)] * 2

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        """The likelihood equations with ψ(a) ≈ log(a − ½), then Newton steps if that is rough."""
        centre, gap = _centre_and_gap(sample)
        shares = special.expit([centre, -centre])
        size = 0.5 / np.expm1(gap)
        free = np.array([[parameter.name not in fixed] for parameter in self.parameters])
        known = np.array([[fixed.get(parameter.name, 0.0)] for parameter in self.parameters])
        if not free.all():
            size = (np.maximum(known - 0.5, known / 2) / shares).sum(axis=0)
        mean_logs = np.log(shares) - gap
        shapes = np.where(free, size * shares + 1 / (2 - mean_logs), known)
        for _ in range(3):
            # The Hessian is a diagonal plus a constant, so it has an inverse in closed form.
            total = shapes.sum(axis=0)
            gradient = mean_logs + special.digamma(total) - special.digamma(shapes)
            inverse = free / special.zeta(2, shapes)
            denominator = 1 / special.zeta(2, total) - inverse.sum(axis=0)
            step = (gradient + (gradient * inverse).sum(axis=0) / denominator) * inverse
            moved = shapes * np.clip(1 + step / shapes, 0.3, 3)
            # Past this the approximation is already good, and the digammas cancel.
            shapes = np.where(total < 1e6, moved, shapes)
        return [tuple(shapes)]

    def condense(self, sample: Sample) -> Sample:
        """Two rows at centre ± h, with sinh(h / 2) = √(exp(2 gap) − 1) cosh(centre / 2)."""
        centre, gap = _centre_and_gap(sample)
        reach = 2 * np.arcsinh(np.exp(gap) * np.sqrt(-np.expm1(-2 * gap)) * np.cosh(centre / 2))
        return sample.halved_between(centre - reach, centre + reach)


def _centre_and_gap(sample: Sample) -> tuple[Array, Array]:
    """The mean of y, and by how much the mean of log(1 + eʸ) exceeds its value there."""
    centre = sample.mean(sample.y)[:, None]
    distance, p, q = sample.y - centre, special.expit(centre), special.expit(-centre)
    gaps = np.log1p(q * np.expm1(-p * distance) + p * np.expm1(np.minimum(q * distance, 700)))
    return centre[:, 0], np.maximum(sample.mean(gaps), 0)
