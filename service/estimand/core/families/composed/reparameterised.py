"""The base's own distributions, written in other arguments."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from estimand.core.families.base.family import Family, Shape, Start
from estimand.core.families.base.sample import Sample
from estimand.core.families.composed.extension import Extension
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import Derivatives
from estimand.core.problem import Priors


class Reparameterised(Extension):
    @abstractmethod
    def base_arguments(self, arguments: Sequence[Array]) -> list[Array]: ...

    @abstractmethod
    def _chain(
        self, arguments: Sequence[Array], of_base: Callable[[list[Array]], Derivatives | None]
    ) -> Derivatives | None:
        """Derivatives in these arguments, from those that `of_base` gives in the base's."""

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives | None:
        return self._chain(arguments, lambda inner: self.base.derivatives(y, inner, order))

    def tail_derivatives(
        self, y: Array, arguments: Sequence[Array], order: int, upper: bool
    ) -> Derivatives | None:
        return self._chain(
            arguments, lambda inner: self.base.tail_derivatives(y, inner, order, upper)
        )

    def mass_derivatives(
        self, low: Array, high: Array, arguments: Sequence[Array], order: int
    ) -> Derivatives | None:
        return self._chain(
            arguments, lambda inner: self.base.mass_derivatives(low, high, inner, order)
        )

    def log_density(self, y: Array, *arguments: Array) -> Array:
        return self.base.log_density(y, *self.base_arguments(arguments))

    def log_constant(self, y: Array, trials: Array | None) -> Numeric:
        return self.base.log_constant(y, trials)

    def log_cdf(self, y: Array, *arguments: Array) -> Array:
        return self.base.log_cdf(y, *self.base_arguments(arguments))

    def log_sf(self, y: Array, *arguments: Array) -> Array:
        return self.base.log_sf(y, *self.base_arguments(arguments))

    def quantile(self, q: Array, *arguments: Array) -> Array:
        return self.base.quantile(q, *self.base_arguments(arguments))

    def draw(self, rng: np.random.Generator, size: Shape, *arguments: Array) -> Array:
        return self.base.draw(rng, size, *self.base_arguments(arguments))

    def mean(self, *arguments: Array) -> Array:
        return self.base.mean(*self.base_arguments(arguments))

    def sd(self, *arguments: Array) -> Array:
        return self.base.sd(*self.base_arguments(arguments))

    def limited_mean(self, x: Array, *arguments: Array) -> Array | None:
        return self.base.limited_mean(x, *self.base_arguments(arguments))

    def components(self, *arguments: Array) -> Sequence[tuple[Family, Sequence[Array]]]:
        return self.base.components(*self.base_arguments(arguments))

    def scaled_priors(self, sample: Sample) -> Priors:
        return self.base.scaled_priors(sample)

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        return self.base.starts(sample, fixed)
