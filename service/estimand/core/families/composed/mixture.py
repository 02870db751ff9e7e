"""A finite mixture of one family: f(x) = Σ weight[k] f(x | θ[k]).

Its arguments are a shift that every component's first argument takes, then each component's own
arguments, then the weights, and last `trials` where the family has them.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from estimand.core.errors import InvalidRequest, unknown_name
from estimand.core.families.base.discrete import Discrete
from estimand.core.families.base.distribution import Distribution
from estimand.core.families.base.family import Family, Shape, Start
from estimand.core.families.base.parameter import FLAT, Alias, Parameter
from estimand.core.families.base.sample import Sample
from estimand.core.families.composed.mixture_priors import component_priors
from estimand.core.families.composed.mixture_starts import mixture_starts
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import (
    Derivatives,
    SparsePlusRankOne,
    unstack,
)
from estimand.core.numerics.links import IDENTITY, SHARE
from estimand.core.numerics.log_sums import Summand, log_sum
from estimand.core.problem import Priors

# One row's worth for each component: enough to make the density vanish where a component is empty,
# and its parameters could be anything.
_WEIGHT = Parameter(
    "weight", SHARE, {"family": "dirichlet", "alpha": 2.0}, role="share", prior_key="weight"
)
_INTERCEPT = Parameter("intercept", IDENTITY, FLAT, role="intercept")
_KEPT_TRAITS = (
    *("name", "density", "scipy", "r", "support", "support_hint", "transform", "counts_successes"),
    *("additive", "regression_link", "regression_hint", "linked"),
)


def mixture_of(family: Family, count: int, shared: Collection[str], is_regression: bool) -> Family:
    """`shared` names the parameters that have one value in all components, under either name."""
    path = ("components",)
    if family.support.integer and family.support.upper < np.inf:
        message = f"a mixture of {family.name} is one more {family.name}; remove it"
        raise InvalidRequest(path, message)
    if not family.smooth:
        message = (
            f"the likelihood of a mixture of {family.name} has a corner or a cliff at every row,"
            " and no search could vouch for its top; use a smooth family, such as logistic"
        )
        raise InvalidRequest(path, message)
    replaced = family.regressed if is_regression else None
    parameters = [_INTERCEPT if p.name == replaced else p for p in family.parameters]
    main_names = {name: p.name for p in parameters for name in p.names}
    for place, name in enumerate(shared):
        if name not in main_names:
            raise unknown_name(("shared", place), "parameter", name, main_names)
    common = {main_names[name] for name in shared}
    if len(common) == len(family.parameters):
        raise InvalidRequest(("shared",), "leaves the components nothing to differ in; remove one")
    return (CountMixture if family.support.integer else Mixture)(family, parameters, count, common)


class Mixture(Family):
    unimodal = False

    def __init__(
        self, base: Family, each: Sequence[Parameter], count: int, shared: Collection[str]
    ) -> None:
        """`each` are the base's parameters, with an intercept for any that predictors replace."""
        self.base, self.n_components = base, count
        for trait in _KEPT_TRAITS:
            setattr(self, trait, getattr(base, trait))
        self.column = None if base.column == "std_errors" else base.column
        self._width = len(base.loadings)
        self._is_shared = np.array([p.name in shared for p in each])
        parameters = [_of_component(_WEIGHT, k) for k in range(count)]
        # Where each component (rows) finds each of the base's parameters (columns).
        self._places = np.empty((count, len(base.parameters)), dtype=np.intp)
        for j, parameter in enumerate(each):
            plain = parameter if parameter is _INTERCEPT else replace(parameter, role="scalar")
            own = [plain] if self._is_shared[j] else [_of_component(plain, k) for k in range(count)]
            self._places[:, j] = len(parameters) + np.arange(len(own))
            parameters += own
        self.parameters, self._each = tuple(parameters), each
        self.regressed = next((p.name for p in parameters if p.role == "intercept"), None)
        # From the base's coordinates to a component's. An intercept is the first argument.
        self._reading = np.eye(len(each))
        self._reading[[p is _INTERCEPT for p in each]] = base.loadings[0]
        self.argument_matrix = self._loadings().tolist()

    def _loadings(self) -> Array:
        """With predictors the shift is the first intercept, and the others are measured from it."""
        axes = np.eye(len(self.parameters))
        shift = np.array([float(p.name == self.regressed) for p in self.parameters])
        own = self.base.loadings @ np.linalg.inv(self._reading) @ axes[self._places]
        own[:, 0] -= shift
        return np.vstack([shift, *own, axes[: self.n_components]])

    def components(self, *arguments: Array) -> list[tuple[Family, list[Array]]]:
        shift, trials = arguments[0], arguments[self._first_weight + self.n_components :]
        # Without predictors or exposure, a component's arguments stay one number for all rows.
        moves = np.any(shift)
        return [
            (self.base, [first + shift if moves else first, *others, *trials])
            for first, *others in (arguments[at.start : at.stop] for at in self._own_arguments)
        ]

    def log_density(self, y: Array, *arguments: Array) -> Array:
        return self._log_average(lambda *own: self.base.log_density(y, *own), arguments)

    def log_constant(self, y: Array, trials: Array | None) -> Numeric:
        return self.base.log_constant(y, trials)

    def log_cdf(self, y: Array, *arguments: Array) -> Array:
        return np.minimum(self._log_average(lambda *own: self.base.log_cdf(y, *own), arguments), 0)

    def log_sf(self, y: Array, *arguments: Array) -> Array:
        return np.minimum(self._log_average(lambda *own: self.base.log_sf(y, *own), arguments), 0)

    def log_mass(self, low: Array, high: Array, *arguments: Array) -> Array:
        """By component: between two humps, neither tail of the mixture keeps the digits."""
        return self._log_average(lambda *own: self.base.log_mass(low, high, *own), arguments)

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives:
        return self._differentiated(
            lambda *own: self.base.log_density(y, *own),
            lambda own: self.base.derivatives(y, own, order),
            arguments,
            order,
        )

    def tail_derivatives(
        self, y: Array, arguments: Sequence[Array], order: int, upper: bool
    ) -> Derivatives:
        return self._differentiated(
            lambda *own: (self.base.log_sf if upper else self.base.log_cdf)(y, *own),
            lambda own: self.base.tail_derivatives(y, own, order, upper),
            arguments,
            order,
        )

    def mass_derivatives(
        self, low: Array, high: Array, arguments: Sequence[Array], order: int
    ) -> Derivatives:
        return self._differentiated(
            lambda *own: self.base.log_mass(low, high, *own),
            lambda own: self.base.mass_derivatives(low, high, own, order),
            arguments,
            order,
        )

    def mean(self, *arguments: Array) -> Array:
        return self._average(self.base.mean, arguments)

    def sd(self, *arguments: Array) -> Array:
        mean, base = self.mean(*arguments), self.base
        square = self._average(lambda *a: base.sd(*a) ** 2 + (base.mean(*a) - mean) ** 2, arguments)
        return np.where(np.isinf(mean), np.inf, np.sqrt(square))

    def limited_mean(self, x: Array, *arguments: Array) -> Array:
        return self._average(lambda *own: Distribution(self.base, own).limited_mean(x), arguments)

    def draw(self, rng: np.random.Generator, size: Shape, *arguments: Array) -> Array:
        position, reached = rng.random(size), np.zeros(())
        (_, chosen), *others = self.components(*arguments)
        for weight, (_, own) in zip(self._weights(arguments), others, strict=False):
            reached = reached + weight
            chosen = [np.where(position > reached, *pair) for pair in zip(own, chosen, strict=True)]
        return self.base.draw(rng, size, *chosen)

    def units(self, *arguments: Array) -> Sequence[Numeric]:
        return self._by_argument(self.base.units, arguments)

    def resolutions(self, *arguments: Array) -> Sequence[Numeric]:
        return self._by_argument(self.base.resolutions, arguments)

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        known = np.array([fixed.get(p.name, np.nan) for p in self.parameters])[self._places]
        known[:, [p is _INTERCEPT for p in self._each]] = np.nan
        weights, coordinates = mixture_starts(self.base, sample, known, self._is_shared)
        found = np.empty((len(weights), len(self.parameters), weights.shape[1]))
        found[:, : self.n_components] = weights.mT
        found[:, self._places] = np.moveaxis(coordinates @ self._reading.T, 1, -1)
        links = [parameter.link for parameter in self.parameters]
        return [[link.to_value(at) for link, at in zip(links, own, strict=True)] for own in found]

    def scaled_priors(self, sample: Sample) -> Priors:
        return component_priors(self.base, self._each, self._reading, sample, self.n_components)

    @property
    def _first_weight(self) -> int:
        return 1 + self.n_components * self._width

    @cached_property
    def _own_arguments(self) -> list[range]:
        return [range(at, at + self._width) for at in range(1, self._first_weight, self._width)]

    def _weights(self, arguments: Sequence[Array]) -> list[Array]:
        """The one that takes what the others leave has no bound of its own to keep it above 0."""
        weights = arguments[self._first_weight :][: self.n_components]
        return [np.where(weight >= 0, weight, np.nan) for weight in weights]

    def _average(self, function: Callable[..., Array], arguments: Sequence[Array]) -> Array:
        pairs = zip(self._weights(arguments), self.components(*arguments), strict=True)
        return np.asarray(sum(np.where(w == 0, 0.0, w * function(*own)) for w, (_, own) in pairs))

    def _log_average(self, function: Callable[..., Array], arguments: Sequence[Array]) -> Array:
        parts = [Derivatives(function(*own)) for _, own in self.components(*arguments)]
        return self._summed(parts, arguments, 0).value

    def _summed(
        self, parts: Sequence[Derivatives], arguments: Sequence[Array], order: int
    ) -> Derivatives:
        each = zip(parts, self._own_arguments, self._weights(arguments), strict=True)
        summands = [
            Summand(_zero_outside(part), places, weight, weight_place)
            for weight_place, (part, places, weight) in enumerate(each, self._first_weight)
        ]
        return log_sum(summands, self._first_weight + self.n_components, order)

    def _differentiated(
        self,
        function: Callable[..., Array],
        shortcut: Callable[[Sequence[Array]], Derivatives | None],
        arguments: Sequence[Array],
        order: int,
    ) -> Derivatives:
        """The base takes all components at once, and is differenced only in its own arguments."""
        each = zip(*(own for _, own in self.components(*arguments)), strict=True)
        stacked = [np.array(np.broadcast_arrays(*values)) for values in each]
        found = shortcut(stacked) or self.base.differenced(function, stacked, order)
        summed = self._summed(unstack(found), arguments, order)
        return _with_shift(summed, [own[0] for own in self._own_arguments]) if order else summed

    def _by_argument(
        self, sizes: Callable[..., Sequence[Numeric]], arguments: Sequence[Array]
    ) -> list[Numeric]:
        """The shift moves the narrowest component too."""
        each = [sizes(*own)[: self._width] for _, own in self.components(*arguments)]
        of_shift = np.min(np.broadcast_arrays(*(own[0] for own in each)), axis=0)
        return [of_shift, *(size for own in each for size in own), *[1.0] * self.n_components]


class CountMixture(Mixture, Discrete):
    """Its quantiles are those of any family of counts."""

    def log_tail(self, y: Array, upper: bool, *arguments: Array) -> Array:
        return self.log_sf(y, *arguments) if upper else self.log_cdf(y, *arguments)

    def largest(self, *arguments: Array) -> Numeric:
        return arguments[-1] if self.column == "trials" else np.inf


def _of_component(parameter: Parameter, index: int) -> Parameter:
    """mu[1] for mu. The prior key `mu` covers them all."""
    number, alias = index + 1, parameter.alias
    return replace(
        parameter,
        name=f"{parameter.name}[{number}]",
        alias=alias and Alias(f"{alias.name}[{number}]", alias.power, prior_key=alias.name),
        prior_key=parameter.name,
        prior_from_zero=None,
        label=str(number),
        component=index,
    )


def _zero_outside(part: Derivatives) -> Derivatives:
    """A row may be outside one component's support, where its log density is NaN."""
    is_whole = not np.isnan(part.value.max(initial=0))
    return part if is_whole else replace(part, value=np.fmax(part.value, -np.inf))


def _with_shift(found: Derivatives, moved: Sequence[int]) -> Derivatives:
    """Derivatives in argument 0, which adds to each of the arguments `moved`."""
    first = [sum(found.first[k] for k in moved), *found.first[1:]]
    if not isinstance(second := found.second, SparsePlusRankOne):
        return Derivatives(found.value, first)
    # No entry joins two components, so each that has a moved argument is one of argument 0 too.
    entries = dict(second.entries)
    for (i, j), entry in second.entries.items():
        if j in moved:
            entries[i, 0] = entry
    entries[0, 0] = sum(entries[k, k] for k in moved)
    return Derivatives(found.value, first, SparsePlusRankOne(len(first), entries, first, -1))
