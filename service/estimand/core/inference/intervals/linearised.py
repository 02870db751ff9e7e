"""Quantities at a maximum: their values, their delta-method errors and their Wald intervals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from estimand.core.engines.quantity import Quantity
from estimand.core.engines.target import of
from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.numerics.links import unbounded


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
        centre = found.value
        if fit.on_edge.any():
            centre = at_limit(fit, quantity, points, which)
        return Linearised(
            fit, quantity, problems, which, centre, spreads, found.gradient, direction, error
        )

    @cached_property
    def involves(self) -> Mask:
        """Which coordinates each function depends on: (m, k)."""
        return np.abs(self.quantity.matrix).sum(axis=1) > 0

    @cached_property
    def irregular(self) -> Mask:
        """Cases that rest on a coordinate held at a bound, and so have no standard error."""
        fit = self.fit
        if not fit.on_edge.any():
            return np.zeros(len(self.which), dtype=bool)
        held = fit.on_bound[self.problems]
        if fit.model.encoding is not None and self.quantity.function is None:
            return (self.error == 0) & (held & self.involves[self.which]).any(axis=1)
        leans = (held & (self.gradient != 0)).any(axis=1) & (not fit.model.layout.is_simplex)
        flat = ~(self.error > 0) & (held & self.involves[self.which]).any(axis=1)
        return leans | flat | np.isinf(self.centre)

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
        level = (self.error <= 1e-13 * np.abs(self.centre)) & (self.quantity.function is not None)
        return level & ~(self.pinned | self.irregular)

    def shaped(self, cases: Array) -> Array:
        return cases.reshape(len(self.fit.optimum.value), len(self.quantity))

    def std_error(self) -> Array:
        """In the quantities' own units: (G, m)."""
        unknown = self.irregular | self.pinned | self.quantity.stepped
        centre, error = self.shaped(self.centre), self.shaped(np.where(unknown, np.nan, self.error))
        for link, places in self.quantity.by_link():
            error[:, places] *= np.abs(link.slope(centre[:, places]))
        return error

    def wald(self, multiplier: Array) -> Array:
        """Ends (cases, 2), symmetric on the scale where the quantity has no bounds."""
        reach = of(multiplier, self.problems) * np.where(self.pinned, np.nan, self.error)
        centre, reach = self.shaped(self.centre), self.shaped(reach)
        ends = np.stack([centre - reach, centre + reach])
        for link, places in self.quantity.by_link():
            if (whole := unbounded(link)) is not link:
                # Here coordinates have the range of values, so the same link frees them.
                middle = whole.to_coordinate(centre[:, places])
                step = reach[:, places] / whole.slope(middle)
                ends[:, :, places] = whole.to_value(np.stack([middle - step, middle + step]))
        return ends.reshape(2, -1).T


def at_limit(fit: Fit, quantity: Quantity, points: Array, which: Index) -> Array:
    """`paired`, with the limit in place of a large stand-in where a point is at an edge."""
    found, far = quantity.paired(points, which), fit.far_out(points)
    if not far.any():
        return found
    further = quantity.paired(points + 30 * np.sign(points) * far, which)
    grows = np.abs(further) > np.abs(found) * (1 + 1e-9)
    vanishes = np.abs(further) < np.abs(found) * 1e-3
    return np.where(grows, np.sign(further) * np.inf, np.where(vanishes, 0.0, found))
