"""A family in which a parameter's log or logit is an argument, so that an equation can give it.

A dispersion d or a Weibull shape reaches the base's arguments as d itself, or as −log shape. Here
each such parameter has an argument η of its own, and adds `loading` × c(η) to the base's, where c
is its coordinate there.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from estimand.core.families.base.family import Family
from estimand.core.families.base.parameter import Parameter
from estimand.core.families.composed.reparameterised import Reparameterised
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import Derivatives, OnDemand
from estimand.core.numerics.links import unbounded

_Route = list[tuple[int, float]]
"""The base's arguments that one of this family's moves, each with its loading."""


def with_own_arguments(family: Family, names: Sequence[str]) -> Family:
    """Each named parameter's log or logit is then one argument, with a loading of 1."""
    # A linear predictor replaces the first argument, whatever loads on it.
    loadings = family.loadings * (np.arange(len(family.loadings)) > 0)[:, None]
    places = [
        place
        for place, (parameter, column) in enumerate(zip(family.parameters, loadings.T, strict=True))
        if parameter.name in names
        and (unbounded(parameter.link) != parameter.link or column[column != 0].tolist() != [1])
    ]
    return Relinked(family, places) if places else family


class Relinked(Reparameterised):
    """For regression only: the relinked parameters no longer reach the first argument."""

    def __init__(self, base: Family, places: Sequence[int]) -> None:
        super().__init__(base)
        self._relinked = [base.parameters[place] for place in places]
        self._routes: list[_Route] = [[(i, 1.0)] for i in range(self.base_size)]
        for column in base.loadings.T[list(places)].tolist():
            self._routes.append([(i, loading) for i, loading in enumerate(column) if i and loading])
        self.parameters = tuple(
            replace(p, link=unbounded(p.link)) if p in self._relinked else p
            for p in base.parameters
        )
        own = np.eye(len(base.parameters))[list(places)]
        kept = base.loadings * ~own.any(axis=0)
        # The family's start for the first argument still depends on them.
        kept[0] = base.loadings[0]
        self.argument_matrix = np.vstack([kept, own]).tolist()
        self.gaussian, self.off_atom = False, None

    def _inner(
        self, arguments: Sequence[Array]
    ) -> tuple[list[Array], list[tuple[Numeric, Numeric]]]:
        """The base's arguments; and c′ and c″ for each of this family's."""
        inner, own = self.split(arguments)
        slopes: list[tuple[Numeric, Numeric]] = [(1.0, 0.0)] * self.base_size
        routes = self._routes[self.base_size :]
        for parameter, predictor, route in zip(self._relinked, own, routes, strict=True):
            coordinate, *derivatives = _coordinate(parameter, predictor)
            slopes.append((derivatives[0], derivatives[1]))
            for i, loading in route:
                inner[i] = inner[i] + loading * coordinate
        return inner, slopes

    def _chain(
        self, arguments: Sequence[Array], of_base: Callable[[list[Array]], Derivatives | None]
    ) -> Derivatives | None:
        inner, slopes = self._inner(arguments)
        if (found := of_base(inner)) is None:
            return None
        routes = self._routes

        def along(i: int) -> Any:
            return sum(loading * found.first[a] for a, loading in routes[i])

        def second(i: int, j: int) -> Numeric:
            pairs = ((max(a, b), min(a, b), u * v) for a, u in routes[i] for b, v in routes[j])
            entry = sum(weight * found.second[high][low] for high, low, weight in pairs)
            entry = entry * (slopes[i][0] * slopes[j][0])
            return entry + slopes[i][1] * along(i) if i == j >= self.base_size else entry

        first = OnDemand(len(routes), lambda i: slopes[i][0] * along(i))
        return Derivatives(found.value, first, OnDemand.triangle(len(routes), second))

    def base_arguments(self, arguments: Sequence[Array]) -> list[Array]:
        return self._inner(arguments)[0]

    def units(self, *arguments: Array) -> Sequence[Numeric]:
        of_base = self.base.units(*self._inner(arguments)[0])
        return self.extended(of_base, [1.0] * len(self._relinked))

    def resolutions(self, *arguments: Array) -> Sequence[Numeric]:
        of_base = self.base.resolutions(*self._inner(arguments)[0])
        return self.extended(of_base, [1.0] * len(self._relinked))


def _coordinate(parameter: Parameter, predictor: Array) -> tuple[Array, Numeric, Numeric]:
    """The parameter's coordinate in the base, with two derivatives in its log or logit."""
    own, outer = parameter.link, unbounded(parameter.link)
    if own == outer:
        return predictor, 1.0, 0.0
    coordinate = own.to_coordinate(outer.to_value(predictor))
    by_outer, by_own = outer.log_jacobian(predictor), own.log_jacobian(coordinate)
    slope = own.sign * np.exp(by_outer[0] - by_own[0])
    return coordinate, slope, slope * (by_outer[1] - by_own[1] * slope)
