"""What a family computes; `traits.py` has what it declares.

A family is written on the scale where its algebra is simplest and safest. Its variable is
y = `transform`(x), such as log x for a lifetime. Its *arguments* are linear in its parameters'
coordinates, such as (log scale, −log shape) for the Weibull, followed by `trials` where it has
them. The first argument is the one that a linear predictor gives, and that `exposure` shifts.

Every function broadcasts over (points, rows), and keeps the precision of its inputs: samplers may
pass float32. Outside the support a log density is −inf or NaN.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from estimand.core.families.base.sample import Sample
from estimand.core.families.base.tails import log_difference
from estimand.core.families.base.traits import Traits
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import STEP, Derivatives, differentiate, entrywise, unstack
from estimand.core.numerics.incomplete import UNDERFLOW
from estimand.core.numerics.links import IDENTITY
from estimand.core.numerics.quantiles import solve_quantile
from estimand.core.problem import Priors

Shape = tuple[int, ...]
LOG_SD = 1
"""Which argument of a family with an `sd` is its logarithm."""
Start = Sequence[Numeric]
"""A value for each parameter, in its own units: a number, or one for each problem."""


class Family(Traits, ABC):
    off_atom: "Family | None" = None
    """Of amounts with an atom, the family that the rows above 0 follow."""

    @abstractmethod
    def log_density(self, y: Array, *arguments: Any, **_: Any) -> Array:
        """Log density of y. A discrete family leaves out its `log_constant`."""

    def log_constant(self, y: Array, trials: Array | None) -> Numeric:
        """The part of the log density of x that no parameter touches, such as −log x!."""
        return 0.0 if self.transform is IDENTITY else -self.transform.log_slope(y)

    @abstractmethod
    def log_cdf(self, y: Array, *arguments: Any, **_: Any) -> Array:
        """log P(Y ≤ y) for any finite y (whole, if discrete), accurate far into both tails."""

    @abstractmethod
    def log_sf(self, y: Array, *arguments: Any, **_: Any) -> Array:
        """log P(Y > y), likewise."""

    @abstractmethod
    def mean(self, *arguments: Any, **_: Any) -> Array:
        """E X, of x itself; inf or NaN where there is none."""

    @abstractmethod
    def sd(self, *arguments: Any, **_: Any) -> Array:
        """The standard deviation of X, likewise."""

    @abstractmethod
    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        """Where to start climbing: the MLE itself where a formula gives it.

        The caller puts in the `fixed` values, and mends a start that is not finite or feasible.
        """

    def with_link(self, link: str) -> "Family":
        """The family whose first argument is `link` of what it models."""
        return self

    def for_regression(self) -> "Family":
        """The family in the form whose first argument predictors should move."""
        form = copy(self)
        form.unimodal = self.unimodal and not self.tolerates_far_rows
        return form

    def rounded(self, width: float) -> "Family | None":
        """For a density with a corner at its location, one that rounds it over `width` scales."""
        return None

    def components(self, *arguments: Any, **_: Any) -> Sequence[tuple["Family", Sequence[Array]]]:
        """The family and the arguments of each distribution that it mixes."""
        return [(self, arguments)]

    def for_first_argument(self, sample: Sample) -> Sample:
        """The rows on the scale of the first argument, at weight 0 where they do not bear on it."""
        return sample

    def scaled_priors(self, sample: Sample) -> Priors:
        """Defaults that take their scale from the rows, by a parameter's `prior_key` or name."""
        return {}

    def log_mass(self, low: Array, high: Array, *arguments: Array) -> Array:
        """log P(low < Y ≤ high), from whichever tail keeps the digits."""
        whole, rest = self.log_cdf(high, *arguments), self.log_cdf(low, *arguments)
        # Past F = 0.9, a difference of two values of F has lost a digit.
        if (upper := rest > -0.1).any():
            whole = np.where(upper, self.log_sf(low, *arguments), whole)
            rest = np.where(upper, self.log_sf(high, *arguments), rest)
        return whole + np.log(-np.expm1(rest - whole))

    # Shortcuts. Tests hold each to the generic path that stands in for it.

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives | None:
        """`log_density` and its derivatives in each argument but `trials`."""
        return None

    def tail_derivatives(
        self, y: Array, arguments: Sequence[Array], order: int, upper: bool
    ) -> Derivatives | None:
        """The same for `log_sf` (if `upper`) or `log_cdf`."""
        return None

    def mass_derivatives(
        self, low: Array, high: Array, arguments: Sequence[Array], order: int
    ) -> Derivatives | None:
        """The same for `log_mass`: from `log_cdf`, or from `log_sf` where that has rounded to 0."""
        # Both ends go in one call, along a new leading axis.
        arguments = [np.asarray(argument)[None] for argument in arguments]
        ends = np.array(np.broadcast_arrays(low, high))
        ends = ends.reshape(2, *[1] * (arguments[0].ndim - ends.ndim), *ends.shape[1:])
        if (below := self.tail_derivatives(ends, arguments, order, upper=False)) is None:
            return None
        rest, whole = unstack(below)
        found = log_difference(whole, rest, order)
        if not (has_rounded := rest.value > -UNDERFLOW).any():
            return found
        if (above := self.tail_derivatives(ends, arguments, order, upper=True)) is None:
            return None
        whole, rest = unstack(above)
        return entrywise(partial(np.where, has_rounded), log_difference(whole, rest, order), found)

    def differenced(
        self, function: Callable[..., Array], arguments: Sequence[Array], order: int
    ) -> Derivatives:
        """Of a `function` of the arguments, for a composition whose base has no such shortcut."""
        steps = [STEP * size for size in self.resolutions(*arguments)[: len(self.loadings)]]
        return differentiate(function, arguments, steps, order, self.floors)

    def quantile(self, q: Array, *arguments: Any, **_: Any) -> Array:
        """The smallest y with P(Y ≤ y) ≥ q: by Newton's method, for a continuous family."""

        def log_tail(y: Array, upper: bool, *given: Array) -> Array:
            return self.log_sf(y, *given) if upper else self.log_cdf(y, *given)

        centre, spread = self._rough_place(arguments)
        start = centre + spread * special.ndtri(q)
        found = solve_quantile(log_tail, self.log_density, q, start, spread, arguments)
        low, high = self._ends
        return np.where(q == 0, low, np.where(q == 1, high, found))

    def derivatives_in_y(self, y: Array, arguments: Sequence[Array]) -> tuple[Numeric, Numeric]:
        """First and second derivatives of the log density of y, for use as a prior."""
        if self.additive and (found := self.derivatives(y, arguments, 2)) is not None:
            return -found.first[0], found.second[0][0]
        low, high = self._ends
        room = np.minimum(self._rough_place(arguments)[1], np.minimum(y - low, high - y))
        found = differentiate(lambda at: self.log_density(at, *arguments), [y], [STEP * room], 2)
        return found.first[0], found.second[0][0]

    def condense(self, sample: Sample) -> Sample | None:
        """A few rows with the same sufficient statistics, hence the same likelihood."""
        return None

    def exact_intervals(
        self, sample: Sample, fixed: Mapping[str, float], level: Array
    ) -> Mapping[str, tuple[Array, Array]]:
        """Confidence limits of free parameters, for uncensored and untruncated rows.

        `level` is one for all problems, or one for each.
        """
        return {}

    def limited_mean(self, x: Array, *arguments: Any, **_: Any) -> Array | None:
        """E min(X, x)."""
        return None

    def draw(self, rng: np.random.Generator, size: Shape, *arguments: Any, **_: Any) -> Array:
        """Random values of y, by inversion unless the family has a faster way."""
        return self.quantile(np.maximum(rng.random(size), 2.0**-54), *arguments)

    # Geometry

    def units(self, *arguments: Any, **_: Any) -> Sequence[Numeric]:
        """For each argument, a change that is neither slight nor drastic."""
        return [1.0] * len(arguments)

    def resolutions(self, *arguments: Any, **_: Any) -> Sequence[Numeric]:
        """For each argument, the change over which one row's log probability stays smooth.

        Where the first argument moves a transformed y, that is no more than y's own spread.
        """
        first, *others = self.units(*arguments)
        if self.transform is not IDENTITY and not self.additive:
            first = np.minimum(first, self._rough_place(arguments)[1])
        return [first, *others]

    @cached_property
    def _ends(self) -> Array:
        """Of the support, on the scale of y."""
        with np.errstate(divide="ignore"):
            return self.transform.to_coordinate(np.array([self.support.lower, self.support.upper]))

    def _rough_place(self, arguments: Sequence[Array]) -> tuple[Array, Array]:
        """A typical y and its spread, from the moments of x where they exist."""
        centre = self.transform.to_coordinate(self.mean(*arguments))
        spread = self.sd(*arguments) / self.transform.slope(centre)
        if self.transform is not IDENTITY:
            # A long tail swells the sd, but hardly the spread of a logarithm.
            spread = np.minimum(spread, 1.0)
        return np.where(np.isfinite(centre), centre, 0.0), np.where(spread < np.inf, spread, 1.0)

    def data_bounds(self, least: Array, greatest: Array) -> Mapping[str, tuple[Numeric, Numeric]]:
        """Bounds on parameters, given that some value is ≤ `least` and some is ≥ `greatest`."""
        return {}
