"""A mixture's components, numbered by increasing median, at any of a model's points."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from estimand.core.engines.target import Expansion
from estimand.core.families.base.family import Family
from estimand.core.model.specification import Parameterised
from estimand.core.numerics.arrays import Array, Index, Mask

# Components that take `trials` are compared at this many, so that no row decides their order.
_TRIALS = 100.0
# Screening many points takes the medians of one, and a tail of each.
_WORTH_SCREENING = 100


@dataclass(frozen=True)
class Labelling:
    """As a `Target`, it is the log of the factor that confines a prior to ordered components.

    Where all components have one prior, each order is as likely as any other, and that is K!.
    """

    model: Parameterised

    @cached_property
    def places(self) -> Index:
        """Of each component's own parameters: (K, as many as each has)."""
        parameters, count = self.model.layout.parameters, self.model.family.n_components
        own = [(p.component, p.prior_key, at) for at, p in enumerate(parameters)]
        ordered = sorted(entry for entry in own if entry[0] is not None)
        return np.array([place for *_, place in ordered]).reshape(count, -1)

    @cached_property
    def is_exchangeable(self) -> bool:
        """No prior and no fixed value tells one component from another."""
        layout, prior = self.model.layout, self.model.prior

        def known_of(place: int) -> object:
            if (placed := prior.scalars.get(place)) is not None:
                return placed.prior.spec, placed.power
            if prior.dirichlet is not None and place in prior.dirichlet.places:
                return prior.dirichlet.alpha[prior.dirichlet.places.index(place)]
            return layout.fixed.get(layout.parameters[place].name)

        first, *others = ([known_of(place) for place in own] for own in self.places.tolist())
        return all(own == first for own in others)

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        found = Expansion.zeros(len(points), points.shape[1], order)
        log_orders = math.lgamma(len(self.places) + 1)
        found.value[:] = np.where(self.is_ordered(points), log_orders, -np.inf)
        return found

    def is_ordered(self, points: Array) -> Mask:
        is_many = self._searches_for_medians and len(points) > _WORTH_SCREENING
        found = self._are_apart(points) if is_many else np.zeros(len(points), dtype=bool)
        if not found.all():
            found[~found] = np.diff(self.keys(points[~found]), axis=0).min(axis=0) >= 0
        return found

    @cached_property
    def _searches_for_medians(self) -> bool:
        """Counts whose means could be in another order. A median takes some ten tails to find."""
        is_count = self.model.family.support.integer and self.model.encoding is None
        return (
            is_count and len(self._stacked(np.zeros((1, self.model.layout.size)))[0].parameters) > 1
        )

    def _are_apart(self, points: Array) -> Mask:
        """Each two neighbours' medians lie either side of a count between their typical ones."""
        medians = np.floor(self.keys(np.median(points, axis=0, keepdims=True)))
        between = np.nan_to_num((medians[:-1] + medians[1:]) // 2, posinf=0.0)
        family, arguments = self._stacked(points)
        lower, upper = (
            family.log_cdf(between, *(argument[side] for argument in arguments))
            for side in (slice(-1), slice(1, None))
        )
        return ((lower > math.log(0.5)) & (upper < math.log(0.5))).min(axis=0)

    def ordered(self, points: Array) -> Array:
        """The same mixtures, with their components renumbered."""
        coordinates = self.coordinates(points)
        sources = self.places[self.keys(points).argsort(axis=0, kind="stable").T]
        coordinates[:, self.places] = coordinates[np.arange(len(points))[:, None, None], sources]
        return self.model.frame.points(coordinates)

    def coordinates(self, points: Array) -> Array:
        return points @ self.model.frame.basis.T + self.model.frame.shift

    def widths(self, points: Array) -> Array:
        """Each component's interquartile range, on the scale of the family's y: (K, points)."""
        family, arguments = self._stacked(points)
        return family.quantile(np.array(0.75), *arguments) - family.quantile(
            np.array(0.25), *arguments
        )

    def keys(self, points: Array) -> Array:
        """(K, points), rising with the median. Counts that share one go by their means."""
        family, arguments = self._stacked(points)
        if not family.support.integer:
            return family.quantile(np.array(0.5), *arguments)
        mean = family.mean(*arguments)
        if not self._searches_for_medians:
            return mean
        return family.quantile(np.array(0.5), *arguments) + mean / (1 + mean)

    def _stacked(self, points: Array) -> tuple[Family, list[Array]]:
        """The components' family, and its arguments (K, points) where no predictor moves them."""
        model = self.model
        arguments = list(model.arguments.matrix @ points.T + model.arguments.shift[:, None])
        if model.family.column == "trials":
            arguments.append(np.full(len(points), _TRIALS))
        families, own = zip(*model.family.components(*arguments), strict=True)
        return families[0], [np.array(each) for each in zip(*own, strict=True)]
