"""Derivatives of L = log Σ cₖ exp(tₖ), from those of each tₖ.

With the ratios rₖ = exp(tₖ − L), and cₖ either a constant or one of the arguments:

    ∂ᵢL   = Σ rₖ (cₖ ∂ᵢtₖ + ∂ᵢcₖ)
    ∂ᵢ∂ⱼL = Σ rₖ (cₖ (∂ᵢ∂ⱼtₖ + ∂ᵢtₖ ∂ⱼtₖ) + ∂ᵢcₖ ∂ⱼtₖ + ∂ⱼcₖ ∂ᵢtₖ) − ∂ᵢL ∂ⱼL
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from estimand.core import work
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import Derivatives, SparsePlusRankOne


@dataclass(frozen=True, slots=True)
class Summand:
    """c exp(t)."""

    exponent: Derivatives
    """t, with derivatives in its own arguments."""
    places: Sequence[int]
    """Where each of those is among the arguments of the sum. Summands may share a place."""
    factor: Numeric = 1.0
    """c. It may be 0, or be negative as in a difference of two tails."""
    factor_place: int | None = None
    """Where c is itself an argument, its place."""


def log_sum(summands: Sequence[Summand], size: int, order: int) -> Derivatives:
    """L and its derivatives in `size` arguments. Those that no summand names are 0."""
    top = reduce(np.maximum, (each.exponent.value for each in summands))
    top = np.maximum(top, np.finfo(top.dtype).min)
    scaled = [np.exp(each.exponent.value - top) for each in summands]
    terms = [each.factor * own for each, own in zip(summands, scaled, strict=True)]
    total = reduce(np.add, terms)
    value = np.log(total) + top
    work.COMPONENTS.charge(total.nbytes * len(summands))
    if not order:
        return Derivatives(value)

    work.COMPONENT_DERIVATIVES.charge(total.size * size**order)
    inverse = 1 / total
    gradient: dict[int, Array] = {}
    curvature: dict[tuple[int, int], Array] = {}
    for summand, own, term in zip(summands, scaled, terms, strict=True):
        ratio = own * inverse
        part = _Part(summand, ratio, term * inverse, not ratio.min(initial=1) > 0)
        part.add_first(gradient)
        if order > 1:
            part.add_second(curvature)

    first = [gradient.get(i, 0.0) for i in range(size)]
    return Derivatives(
        value, first, SparsePlusRankOne(size, curvature, first, -1) if order > 1 else ()
    )


@dataclass(frozen=True, slots=True)
class _Part:
    """What one summand adds to the sums over k."""

    summand: Summand
    ratio: Array
    """rₖ."""
    share: Array
    """cₖ rₖ."""
    vanishes: bool
    """In some row, the summand is 0."""

    def add_first(self, gradient: dict[int, Array]) -> None:
        for place, slope in zip(self.summand.places, self.summand.exponent.first, strict=False):
            _accumulate(gradient, place, self._times(self.share, slope))
        if self.summand.factor_place is not None:
            _accumulate(gradient, self.summand.factor_place, self.ratio)

    def add_second(self, curvature: dict[tuple[int, int], Array]) -> None:
        exponent, places = self.summand.exponent, self.summand.places
        factor = self.summand.factor_place
        for a, (i, slope) in enumerate(zip(places, exponent.first, strict=False)):
            for b, j in enumerate(places[: a + 1]):
                entry = self._times(self.share, exponent.second[a][b] + slope * exponent.first[b])
                _accumulate(curvature, (max(i, j), min(i, j)), entry)
            if factor is not None:
                entry = self._times(self.ratio, slope)
                _accumulate(curvature, (max(i, factor), min(i, factor)), entry)

    def _times(self, weight: Array, derivative: Numeric) -> Array:
        """A summand that is 0 adds nothing, even where its own derivatives have overflowed."""
        product = weight * derivative
        return np.where(self.ratio > 0, product, 0.0) if self.vanishes else product


def _accumulate(totals: dict[Any, Array], key: object, entry: Array) -> None:
    totals[key] = totals[key] + entry if key in totals else entry
