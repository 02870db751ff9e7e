"""A family in which a parameter's log or logit is an argument, so that an equation can give it.

A dispersion d or a Weibull shape reaches the base's arguments as d itself, or as −log shape. Here
each such parameter has an argument η of its own, and adds `loading` × c(η) to the base's, where c
is its coordinate there.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from estimand.core.families.base.family import Family
from estimand.core.families.base.parameter import Parameter
from estimand.core.families.composed.reparameterised import Partials, Reparameterised
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.links import unbounded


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
        # For each of those, the base's later arguments that it moves, with its loadings on them.
        self._loads = [
            {i: loading for i, loading in enumerate(column) if i and loading}
            for column in base.loadings.T[list(places)].tolist()
        ]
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

    def base_arguments(self, arguments: Sequence[Array]) -> list[Array]:
        inner, own = self.split(arguments)
        for parameter, predictor, loads in zip(self._relinked, own, self._loads, strict=True):
            coordinate = _coordinate(parameter, predictor)
            for i, loading in loads.items():
                inner[i] = inner[i] + loading * coordinate
        return inner

    def _jacobian(self, arguments: Sequence[Array]) -> tuple[Partials, Partials]:
        slopes: list[dict[int, Numeric]] = [{i: 1.0} for i in range(self.base_size)]
        curvatures: list[dict[int, Numeric]] = [{}] * self.base_size
        own = self.split(arguments)[1]
        for parameter, predictor, loads in zip(self._relinked, own, self._loads, strict=True):
            slope, curvature = _coordinate_derivatives(parameter, predictor)
            slopes.append({i: loading * slope for i, loading in loads.items()})
            curvatures.append({i: loading * curvature for i, loading in loads.items()})
        return slopes, curvatures

    def units(self, *arguments: Array) -> Sequence[Numeric]:
        of_base = self.base.units(*self.base_arguments(arguments))
        return self.extended(of_base, [1.0] * len(self._relinked))

    def resolutions(self, *arguments: Array) -> Sequence[Numeric]:
        of_base = self.base.resolutions(*self.base_arguments(arguments))
        return self.extended(of_base, [1.0] * len(self._relinked))


def _coordinate(parameter: Parameter, predictor: Array) -> Array:
    """c(η): the parameter's coordinate in the base, from its log or logit."""
    own, outer = parameter.link, unbounded(parameter.link)
    return predictor if own == outer else own.to_coordinate(outer.to_value(predictor))


def _coordinate_derivatives(parameter: Parameter, predictor: Array) -> tuple[Numeric, Numeric]:
    """c′(η) and c″(η)."""
    own, outer = parameter.link, unbounded(parameter.link)
    if own == outer:
        return 1.0, 0.0
    by_outer = outer.log_jacobian(predictor)
    by_own = own.log_jacobian(_coordinate(parameter, predictor))
    slope = own.sign * np.exp(by_outer[0] - by_own[0])
    return slope, slope * (by_outer[1] - by_own[1] * slope)
