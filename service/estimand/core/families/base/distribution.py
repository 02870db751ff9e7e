"""A family with its arguments given, on the scale of the user's own values."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from estimand.core import work
from estimand.core.families.base.family import Family, Shape
from estimand.core.numerics.arrays import Array, Numeric, blocks

# The tanh-sinh rule on (0, 1), whose nodes crowd towards the ends, where a quantile is singular.
_STEP = 1 / 16
_GRID = np.arange(-56, 57) * _STEP
_NODES = special.expit(np.pi * np.sinh(_GRID))
_WEIGHTS = _STEP * np.pi * np.cosh(_GRID) * _NODES * _NODES[::-1]


@dataclass(frozen=True, slots=True)
class Distribution:
    """Every method broadcasts its input against the arguments."""

    family: Family
    arguments: Sequence[Array]

    @np.errstate(all="ignore")
    def log_density(self, x: Numeric) -> Array:
        """With every constant; −inf off the support."""
        family, x = self.family, np.asarray(x, dtype=float)
        trials = self.arguments[-1] if family.column == "trials" else None
        inside = family.support.contains(x, trials) & np.isfinite(x)
        y = np.where(inside, family.transform.to_coordinate(x), 0.0)
        value = family.log_density(y, *self.arguments) + family.log_constant(y, trials)
        work.DISTRIBUTION.charge(value.size)
        return np.where(inside & ~np.isnan(value), value, -np.inf)

    def density(self, x: Numeric) -> Array:
        return np.exp(self.log_density(x))

    def cdf(self, x: Numeric) -> Array:
        return np.exp(self.log_tail(x, upper=False))

    def sf(self, x: Numeric) -> Array:
        return np.exp(self.log_tail(x, upper=True))

    @np.errstate(all="ignore")
    def log_tail(self, x: Numeric, upper: bool) -> Array:
        """log P(X > x) if `upper`, else log P(X ≤ x), for any x."""
        family, link = self.family, self.family.transform
        x = np.floor(x) if family.support.integer else np.asarray(x, dtype=float)
        y = link.to_coordinate(np.clip(x, *link.range))
        tail = family.log_sf if upper else family.log_cdf
        value = tail(np.where(np.isfinite(y), y, 0.0), *self.arguments)
        work.DISTRIBUTION.charge(value.size)
        at_end = np.where(np.isnan(y), np.nan, np.where((y > 0) == upper, -np.inf, 0.0))
        return np.where(np.isfinite(y), value, at_end)

    @np.errstate(all="ignore")
    def quantile(self, q: Numeric) -> Array:
        q = np.where(np.greater_equal(q, 0) & np.less_equal(q, 1), q, np.nan)
        y = self.family.quantile(q, *self.arguments)
        work.DISTRIBUTION.charge(np.size(y))
        return self.family.transform.to_value(y)

    @np.errstate(all="ignore")
    def mean(self) -> Array:
        return self._moment(self.family.mean)

    @np.errstate(all="ignore")
    def sd(self) -> Array:
        return self._moment(self.family.sd)

    @np.errstate(all="ignore")
    def limited_mean(self, x: Numeric) -> Array:
        """E min(X, x)."""
        x = np.asarray(x, dtype=float)
        value = self.family.limited_mean(x, *self.arguments)
        if value is None:
            value = self.integrated_limited_mean(x)
        value = np.where(x == np.inf, self.mean(), value)
        return np.where(x <= self.family.support.lower, x, value)

    @np.errstate(all="ignore")
    def integrated_limited_mean(self, x: Array) -> Array:
        """∫ quantile(q) dq from 0 to F(x), plus x S(x), for a continuous family."""
        below, *arguments = np.broadcast_arrays(self.cdf(x), *self.arguments)
        columns = [part.reshape(-1, 1) for part in (below, *arguments)]
        average = np.empty(below.size)
        for run in blocks(below.size, len(_NODES)):
            reach, *cells = (column[run] for column in columns)
            levels = np.clip(reach * _NODES, 1e-300, 1 - 2**-53)
            average[run] = Distribution(self.family, cells).quantile(levels) @ _WEIGHTS
        return below * average.reshape(below.shape) + x * self.sf(x)

    @np.errstate(all="ignore")
    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        """Random values; the arguments must broadcast to `shape`."""
        return self.family.transform.to_value(self.family.draw(rng, shape, *self.arguments))

    def _moment(self, formula: Callable[..., Numeric]) -> Array:
        shape = np.broadcast_shapes(*map(np.shape, self.arguments))
        work.MOMENT.charge(math.prod(shape))
        return np.broadcast_to(formula(*self.arguments), shape)


@np.errstate(all="ignore")
def arguments_of(family: Family, values: Mapping[str, Numeric]) -> list[Array]:
    """The family's arguments, given each parameter under either name, and perhaps `trials`."""
    coordinates = []
    for parameter in family.parameters:
        alias = parameter.alias
        if alias is not None and parameter.name not in values:
            value = np.asarray(values[alias.name], dtype=float) ** (1 / alias.power)
        else:
            value = np.asarray(values[parameter.name], dtype=float)
        coordinates.append(parameter.link.to_coordinate(value))
    arguments = coordinates
    if family.argument_matrix is not None:
        arguments = [
            np.asarray(sum((w * at for w, at in zip(row, coordinates, strict=True) if w), 0.0))
            for row in family.argument_matrix
        ]
    if family.column == "trials":
        arguments.append(np.asarray(values.get("trials", 1.0), dtype=float))
    return arguments
