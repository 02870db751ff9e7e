"""Quantities at a maximum: their values, their delta-method errors, and where those fail."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from estimand.core.engines.optimise.profile import Profiles
from estimand.core.engines.quantity import Quantity
from estimand.core.engines.target import of
from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array, Index, Mask

Element = TypeVar("Element", bound=np.generic)

# An error below this share of the value is the rounding in a finite difference.
_NO_ERROR = 1e-13
# Moving this much further out multiplies a vanishing term by 1e-13, and a growing one by 1e13.
_FURTHER = 30.0
# What rounding leaves of √(1 − p²) at p = ±1 is below this.
_NO_SLOPE = 1e-6


@dataclass(frozen=True)
class Linearised:
    """The m functions of a quantity in each of G problems, as G × m cases, in coordinates."""

    fit: Fit
    quantity: Quantity
    problems: Index
    which: Index
    centre: Array
    spreads: Array
    gradient: Array
    direction: Array
    """Covariance @ gradient: where the profile would run if the likelihood were quadratic."""
    error: Array

    @staticmethod
    def of(fit: Fit, quantity: Quantity) -> "Linearised":
        count, size = fit.optimum.point.shape
        problems, which = np.divmod(np.arange(count * len(quantity)), len(quantity))
        points, covariance = fit.optimum.point[problems], fit.optimum.covariance
        spreads: Array = np.zeros((len(which), 1))
        if quantity.function is not None:
            spreads = quantity.spreads(covariance).reshape(len(which), -1)
        found = quantity.expand(points, which, spreads, 1)
        direction = found.gradient.reshape(count, len(quantity), size) @ covariance
        direction = direction.reshape(len(which), size)
        error = np.sqrt(np.maximum(np.vecdot(direction, found.gradient), 0))
        if fit.sandwich is not None:
            error[fit.sandwich.lacks_residuals(found.gradient)] = np.nan
        centre = found.value
        if fit.on_edge.any():
            centre = _at_limit(fit, quantity, points, which)
            # What only a held coordinate moves has no error, but rounding can leave it a trace.
            changes = np.abs(found.gradient * of(fit.region.unit, problems))
            error[error < _NO_ERROR * changes.sum(axis=1, where=fit.on_bound[problems])] = 0.0
        return Linearised(
            fit, quantity, problems, which, centre, spreads, found.gradient, direction, error
        )

    @cached_property
    def involves(self) -> Mask:
        """Which coordinates each function depends on: (m, k)."""
        return np.abs(self.quantity.matrix).sum(axis=1) > 0

    @property
    def n_main_coefficients(self) -> int:
        """The main equation's, which come first in a point."""
        main = (own.inputs.stop for own in self.fit.model.arguments.regressions if own.design == 0)
        return max(main, default=0)

    @cached_property
    def involves_shape(self) -> Mask:
        """Which functions depend on more than the main equation's coefficients: (m,)."""
        return self.involves[:, self.n_main_coefficients :].max(axis=1, initial=False)

    @cached_property
    def involves_edge(self) -> Mask:
        """Which functions depend on an edge of the support: (m,)."""
        model = self.fit.model
        edges = [parameter.edge_of_support for parameter in model.owners]
        return self.involves @ np.array(edges, dtype=bool)

    @cached_property
    def is_least_squares(self) -> Mask:
        """Cases that are linear in the mean or the coefficients of a normal model."""
        fit, model = self.fit, self.fit.model
        plain = model.is_least_squares and not (model.with_prior or fit.robust)
        if not plain or self.quantity.function is not None:
            return np.zeros(len(self.which), dtype=bool)
        sd = model.frame.basis[model.layout.with_role("sd")].any(axis=0)
        return ~self.involves[:, sd].max(axis=1, initial=False)[self.which]

    @cached_property
    def dof(self) -> Array:
        """Of the Student t that each case's error goes with; infinite for the normal."""
        if self.fit.sandwich is not None:
            return self.fit.sandwich.dof(self.gradient)
        if self.fit.restriction is not None:
            return self.fit.restriction.satterthwaite.dof(self.gradient)
        if self.fit.dof is None:
            return np.full(len(self.which), np.inf)
        return np.where(self.is_least_squares, self.fit.dof[self.problems], np.inf)

    @cached_property
    def has_error(self) -> Mask:
        """Cases whose error says how far their profiles reach."""
        far = self.fit.far_out(self.fit.optimum.point)[self.problems] & self.involves[self.which]
        return (self.error > 0) & ~(far.any(axis=1) & self.fit.on_edge.any())

    @cached_property
    def irregular(self) -> Mask:
        """Cases that rest on a coordinate held at a bound, and so have no standard error."""
        fit = self.fit
        if not fit.on_edge.any():
            return np.zeros(len(self.which), dtype=bool)
        held = fit.on_bound[self.problems]
        if fit.model.encoding is not None and self.quantity.function is None:
            return (self.error == 0) & (held & self.involves[self.which]).any(axis=1)
        leans = (held & (self.gradient != 0)).any(axis=1) & (not fit.model.family.labels)
        flat = ~(self.error > 0) & (held & self.involves[self.which]).any(axis=1)
        return leans | flat | np.isinf(self.centre)

    @cached_property
    def undetermined(self) -> Mask:
        """Cases that move with a correlation which has no value."""
        return (np.abs(self.gradient[:, self.fit.idle]) > _NO_SLOPE).max(axis=1, initial=False)

    @cached_property
    def pinned(self) -> Mask:
        """Cases that only a lasso's zeros decide."""
        at_kink = self.fit.at_kink
        if not at_kink.any():
            return np.zeros(len(self.which), dtype=bool)
        return (self.error == 0) & (at_kink[self.problems] & self.involves[self.which]).any(axis=1)

    @cached_property
    def stationary(self) -> Mask:
        """Cases at a turning point, like p (1 − p) at ½, where the delta method sees no error."""
        level = (self.error <= _NO_ERROR * np.abs(self.centre)) & (
            self.quantity.function is not None
        )
        return level & ~(self.pinned | self.irregular)

    @cached_property
    def flat(self) -> Mask:
        """Cases with no gradient: in steps, at a turning point, or like sf(x) past the support."""
        past_support = np.isinf(self.centre) & ~self.fit.on_edge[self.problems]
        return past_support | self.quantity.stepped | self.stationary

    def shaped(self, cases: NDArray[Element]) -> NDArray[Element]:
        return cases.reshape(len(self.fit.optimum.value), len(self.quantity))

    def std_error(self) -> Array:
        """In the quantities' own units: (G, m)."""
        unknown = self.irregular | self.pinned | self.quantity.stepped
        centre, error = self.shaped(self.centre), self.shaped(np.where(unknown, np.nan, self.error))
        for link, places in self.quantity.by_link():
            error[:, places] *= np.abs(link.slope(centre[:, places]))
        return error

    def profiles(self, cases: Index, side: Array) -> Profiles:
        fit, own = self.fit, (self.problems[cases], self.which[cases], side, self.spreads[cases])
        return Profiles(fit.target, fit.region, fit.optimum, self.quantity, *own)

    def both_sides(self, cases: Index) -> Profiles:
        """The low and then the high half of each case's profile."""
        return self.profiles(cases.repeat(2), np.arange(2 * len(cases)) % 2 * 2.0 - 1)

    def straight_points(self, cases: Index, errors: Array) -> Array:
        """So many standard errors along the profiles of a quadratic likelihood."""
        steps = self.direction[cases] / self.error[cases, None]
        return self.fit.optimum.point[self.problems[cases]] + errors[:, None] * steps

    def values_at(self, cases: Index, points: Array) -> Array:
        """Each case's coordinate at its own points: (cases, n, k) to (cases, n)."""
        count, each, size = points.shape
        flat, which = points.reshape(count * each, size), self.which[cases].repeat(each)
        return _at_limit(self.fit, self.quantity, flat, which).reshape(count, each)


def _at_limit(fit: Fit, quantity: Quantity, points: Array, which: Index) -> Array:
    """`paired`, with the limit in place of a large stand-in where a point is at an edge."""
    found, far = quantity.paired(points, which), fit.far_out(points)
    if not far.any():
        return found
    further = quantity.paired(points + _FURTHER * np.sign(points) * far, which)
    grows = np.abs(further) > np.abs(found) * (1 + 1e-9)
    vanishes = np.abs(further) < np.abs(found) * 1e-3
    return np.where(grows, np.sign(further) * np.inf, np.where(vanishes, 0.0, found))
