"""The base's own distributions, written in other arguments."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import product

import numpy as np

from estimand.core.families.base.family import Family, Shape, Start
from estimand.core.families.base.sample import Sample
from estimand.core.families.composed.extension import Extension
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import Derivatives, OnDemand
from estimand.core.problem import Priors

Partials = Sequence[Mapping[int, Numeric]]
"""For each argument, the base's that it moves, each with a derivative. The others are 0."""


class Reparameterised(Extension):
    @abstractmethod
    def base_arguments(self, arguments: Sequence[Array]) -> list[Array]: ...

    @abstractmethod
    def _jacobian(self, arguments: Sequence[Array]) -> tuple[Partials, Partials]:
        """∂bₐ/∂θᵢ and ∂²bₐ/∂θᵢ², for the base's arguments b and these, θ."""

    def _chain(
        self, arguments: Sequence[Array], of_base: Callable[[list[Array]], Derivatives | None]
    ) -> Derivatives | None:
        """Derivatives in these arguments, from those that `of_base` gives in the base's.

        Each of the base's is a sum of functions of one of these, so it has no cross derivative.
        """
        if (found := of_base(self.base_arguments(arguments))) is None:
            return None
        slopes, curvatures = self._jacobian(arguments)

        def second(i: int, j: int) -> Numeric:
            pairs = product(slopes[i].items(), slopes[j].items())
            terms = [found.second[max(a, b)][min(a, b)] * (u * v) for (a, u), (b, v) in pairs]
            if i == j:
                terms += [found.first[a] * curvature for a, curvature in curvatures[i].items()]
            return sum(terms)

        first = [sum(found.first[a] * slope for a, slope in own.items()) for own in slopes]
        triangle = OnDemand.triangle(len(slopes), second) if len(found.second) else ()
        return Derivatives(found.value, first, triangle)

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
