"""An equation's columns in some rows, and the design that they become under its priors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from estimand.core.data.rows import Rows
from estimand.core.design.columns import Moments, TermColumns, column_moments
from estimand.core.design.conditioning import Regression, build_regression
from estimand.core.design.encoding import Encoding
from estimand.core.model.specification import Specification
from estimand.core.numerics.arrays import Mask
from estimand.core.priors.placement import Prior


@dataclass(frozen=True)
class RawColumns:
    """In the caller's units, before any centring or scaling."""

    encoding: Encoding
    rows: Rows

    @cached_property
    def terms(self) -> list[TermColumns]:
        return self.encoding.columns(self.rows.predictors, ("predictors",), self.rows.source)

    @cached_property
    def moments(self) -> Moments:
        return column_moments(self.terms, self.rows.weights.ravel())


def condition(specification: Specification, equation: int, columns: RawColumns) -> Regression:
    """A column may be centred or mixed with others only as far as its priors allow.

    Stacked problems share a basis, which conditions all their rows together.
    """
    layout, prior = specification.layout, specification.prior
    block, places = layout.coefficient_blocks[equation]
    fixed = np.array([layout.fixed.get(p.name, np.nan) for p in block.parameters[: block.width]])
    free = layout.free_among(places)

    def in_every_set(marks: list[bool]) -> Mask:
        return np.array(marks, dtype=bool).reshape(len(block.arguments), -1).min(axis=0)

    flat = in_every_set([prior.is_flat(place) for place in free])
    whitened = {place for part in prior.slopes for place in part.places}
    unaligned = in_every_set([place in whitened for place in free])
    intercepts = layout.free_among(places[:: block.width]) if block.encoding.intercept else []
    if intercepts and block.replaces is None:
        intercepts += layout.further_intercepts
    weights = columns.rows.weights
    found = build_regression(
        columns.terms,
        columns.moments,
        weights.ravel(),
        fixed=fixed,
        centred=bool(intercepts) and all(_needs_no_axis(prior, place) for place in intercepts),
        flat=flat,
        diffuse=flat | unaligned,
    )
    return found if len(weights) == 1 else found.stacked(len(weights))


def _needs_no_axis(prior: Prior, place: int) -> bool:
    """Its prior has no bound and no kink, either of which must lie along a coordinate."""
    if (placed := prior.scalars.get(place)) is None:
        return True
    return bool(np.isinf(placed.prior.bounds).all()) and not placed.prior.kind.traits.has_kink
