"""Families rewritten for regression, so that the first argument is what predictors should move."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from scipy import special

from estimand.core.families.base.family import Family, Start
from estimand.core.families.base.parameter import FLAT, Parameter
from estimand.core.families.base.sample import Sample
from estimand.core.families.composed.reparameterised import Reparameterised
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.links import LOGIT
from estimand.core.numerics.special import softplus

Jacobian = Sequence[Mapping[int, Numeric]]
"""For each argument, the base's that it moves, each with its derivative."""


class RegressionForm(Reparameterised):
    """Only the first argument may reach the base's along a curve."""

    @abstractmethod
    def _jacobian(self, first: Array) -> Jacobian: ...

    def _curvature(self, first: Array) -> Numeric:
        """The second derivative, in the first argument, of each of the base's that it moves."""
        return 0.0

    def _chain(
        self, arguments: Sequence[Array], of_base: Callable[[list[Array]], Derivatives | None]
    ) -> Derivatives | None:
        if (found := of_base(self.base_arguments(arguments))) is None:
            return None
        moves = self._jacobian(arguments[0])
        first = [sum(found.first[a] * slope for a, slope in own.items()) for own in moves]
        if not len(found.second):
            return Derivatives(found.value, first)

        def entry(own: Mapping[int, Numeric], other: Mapping[int, Numeric]) -> Numeric:
            pairs = (
                (max(a, b), min(a, b), u * v) for a, u in own.items() for b, v in other.items()
            )
            return sum(found.second[high][low] * weight for high, low, weight in pairs)

        second = [[entry(own, other) for other in moves[: i + 1]] for i, own in enumerate(moves)]
        second[0][0] += self._curvature(arguments[0]) * sum(found.first[a] for a in moves[0])
        return Derivatives(found.value, first, second)

    def units(self, *arguments: Array) -> Sequence[Numeric]:
        return self._finest(self.base.units(*self.base_arguments(arguments)), arguments)

    def resolutions(self, *arguments: Array) -> Sequence[Numeric]:
        return self._finest(self.base.resolutions(*self.base_arguments(arguments)), arguments)

    def _finest(self, of_base: Sequence[Numeric], arguments: Sequence[Array]) -> list[Numeric]:
        moves = self._jacobian(arguments[0])
        own = [reduce(np.minimum, (of_base[a] for a in each)) for each in moves]
        return [*own, *of_base[self.base_size :]]


class Rearranged(RegressionForm):
    """The base's arguments are `matrix` @ these, for the same parameters."""

    def __init__(self, base: Family, matrix: Sequence[Sequence[float]]) -> None:
        super().__init__(base)
        self._matrix, self.scale_sign = matrix, 0.0
        self.argument_matrix = (np.transpose(matrix) @ base.loadings).tolist()

    def base_arguments(self, arguments: Sequence[Array]) -> list[Array]:
        zero = np.zeros((1,) * np.ndim(arguments[0]), np.result_type(arguments[0]))
        rows = (zip(row, arguments, strict=True) for row in self._matrix)
        return [sum((weight * own for weight, own in row if weight), zero) for row in rows]

    def _jacobian(self, first: Array) -> Jacobian:
        columns = zip(*self._matrix, strict=True)
        return [{a: weight for a, weight in enumerate(column) if weight} for column in columns]


class MeanAndPrecision(RegressionForm):
    """For a base in log alpha and log beta: alpha = mu × precision, beta = (1 − mu) × precision."""

    def __init__(self, base: Family) -> None:
        super().__init__(base)
        precision = replace(base.parameters[0], name="precision")
        self.parameters = (Parameter("mu", LOGIT, FLAT), precision)
        self.regressed, self.regression_link, self.linked = "mu", "logit", "mean"

    def base_arguments(self, arguments: Sequence[Array]) -> list[Array]:
        log_odds, log_precision, *trials = arguments
        return [log_precision - softplus(-log_odds), log_precision - softplus(log_odds), *trials]

    def _jacobian(self, first: Array) -> Jacobian:
        return [{0: special.expit(-first), 1: -special.expit(first)}, {0: 1.0, 1: 1.0}]

    def _curvature(self, first: Array) -> Numeric:
        return -special.expit(first) * special.expit(-first)

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        return [(a / (a + b), a + b) for a, b in self.base.starts(sample, {})]
