"""The Poisson family: P(x) = mˣ e⁻ᵐ / x!, with m = rate × exposure. Its argument is log m."""

from collections.abc import Mapping, Sequence

import numpy as np

from estimand.core.families.base.discrete import log_poisson_peak, log_poisson_ratio
from estimand.core.families.base.family import Shape, Start
from estimand.core.families.base.mixed_poisson import MixedPoisson
from estimand.core.families.base.parameter import Parameter
from estimand.core.families.base.pivots import gamma_limits
from estimand.core.families.base.sample import Sample
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.incomplete import log_gamma_tail
from estimand.core.numerics.links import LOG

# NumPy draws counts as 64-bit integers. Past this, the sd is a billionth of the mean.
_LARGEST_DRAWN_MEAN = 1e18


class Poisson(MixedPoisson):
    name = "poisson"
    density = "m^x exp(−m) / x!, with m = rate × exposure"
    scipy = "poisson(mu=rate * exposure)"
    r = "dpois(x, lambda = rate * exposure)"
    parameters = (
        Parameter(
            "rate", LOG, {"family": "gamma", "shape": 0.5, "rate": 0.0}, attains=(True, False)
        ),
    )
    column = "exposure"
    overdispersed_form = "negative_binomial"
    regressed = "rate"
    regression_link = "log"

    def log_density(self, y: Array, log_mean: Array) -> Array:
        return log_poisson_ratio(y, log_mean)

    def log_constant(self, y: Array, trials: Array | None) -> Array:
        return log_poisson_peak(y)

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives:
        mean = np.exp(arguments[0])
        value = log_poisson_ratio(y, arguments[0], mean)
        return Derivatives(value, [y - mean], [[-mean]] if order > 1 else ())

    def log_tail(self, y: Array, upper: bool, log_mean: Array) -> Array:
        log_shape = np.log1p(y)
        return log_gamma_tail(log_shape, log_mean - log_shape, not upper)

    def mean(self, log_mean: Array) -> Array:
        return np.exp(log_mean)

    def sd(self, log_mean: Array) -> Array:
        return np.exp(log_mean / 2)

    def size_biased(self, log_mean: Array) -> Sequence[Array]:
        return [log_mean]

    def draw(self, rng: np.random.Generator, size: Shape, log_mean: Array) -> Array:
        mean = np.exp(log_mean)
        drawable = mean < _LARGEST_DRAWN_MEAN
        return np.where(drawable, rng.poisson(np.where(drawable, mean, 0), size), mean)

    def resolutions(self, log_mean: Array) -> Sequence[Array]:
        return [(1 + np.exp(log_mean)) ** -0.5]

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        return [(sample.total(sample.y) / total_exposure(sample),)]

    def condense(self, sample: Sample) -> Sample:
        """One row: the mean count, at the mean exposure."""
        n = sample.n[:, None]
        offset = None if sample.offset is None else np.log(total_exposure(sample)[:, None] / n)
        return Sample(sample.mean(sample.y)[:, None], n, offset=offset)

    def exact_intervals(
        self, sample: Sample, fixed: Mapping[str, float], level: Array
    ) -> Mapping[str, tuple[Array, Array]]:
        """Garwood's limits."""
        events, exposure = sample.total(sample.y), total_exposure(sample)
        low, high = gamma_limits(events, level)[0], gamma_limits(events + 1, level)[1]
        return {"rate": (np.where(events > 0, low, 0.0) / exposure, high / exposure)}


def total_exposure(sample: Sample) -> Array:
    if sample.offset is None:
        return sample.n
    return (sample.weights * np.exp(sample.offset)).sum(axis=1)
