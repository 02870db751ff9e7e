"""What is averaged over the rows: a row's mean, or the probability of one label."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add

import numpy as np
from scipy import special

from estimand.core import work
from estimand.core.expressions.features import mean_feature
from estimand.core.families.base.distribution import Distribution
from estimand.core.families.base.family import Family
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import STEP, Derivatives, differentiate
from estimand.core.numerics.jets import Jet
from estimand.core.numerics.links import LOG, LOGIT, Link
from estimand.core.parameters.covariance import RandomEffects

# A wider effect, on a log or logit scale, is a stray draw; it must not set the cost of all.
_WIDEST_SD = 6.0
# In sds of the normal: the step where the effects are slight, and the reach. Each errs by 1e-7.
_STEP, _REACH = 1.1, 5.3
# Sds that part many points into bands, within which their nodes differ by under a factor of two.
_BANDS, _MANY_POINTS = (1.0, 2.0, 4.0), 32
# Relative: what a mean's formula may lose.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class ExpectedOutcome:
    family: Family
    n_arguments: int
    """The family's own, but for `trials`."""
    label: int | None = None
    factors: Sequence[RandomEffects] = ()
    """Those whose effects are integrated out."""

    def __call__(self, trials: Array | None, *arguments: Array) -> Array:
        own = arguments[: self.n_arguments]
        if not self.factors:
            return self._given_effects(*own, *([] if trials is None else [trials]))
        return self._averaged(trials, *own, self._variance(arguments[self.n_arguments :], 0)[0])

    def differenced(
        self,
        trials: Array | None,
        arguments: Sequence[Array],
        steps: Sequence[Numeric | None],
        order: int,
        floors: Sequence[float],
    ) -> Derivatives:
        """With `steps` in the family's own arguments, and in the one variance that the rest give.

        No step would suit the sds and correlations, whose terms cancel far from a slope's origin.
        """
        size = self.n_arguments
        if not self.factors:
            return differentiate(partial(self, trials), arguments, steps, order, floors)
        variance, gradient, hessian = self._variance(arguments[size:], order)
        own, steps = [*arguments[:size], variance], [*steps, STEP * (1 + variance)]
        found = differentiate(
            partial(self._averaged, trials), own, steps, order, [*floors[:size], 0.0]
        )
        slope, (*mixed, second) = found.first[size], found.second[size]
        first = [*found.first[:size], *(slope * each for each in gradient)]
        rows = (
            [each * gradient[i] for each in mixed]
            + [second * gradient[i] * gradient[j] + slope * hessian[i, j] for j in range(i + 1)]
            for i in range(len(gradient) * (order > 1))
        )
        return Derivatives(found.value, first, [*found.second[:size], *rows])

    def _averaged(self, trials: Array | None, *arguments: Array) -> Array:
        """Over the effects, whose variance is the last argument."""
        first, *others, variance = arguments
        others += [] if trials is None else [trials]
        if self._is_exponential:
            return self._given_effects(first + variance / 2, *others)
        is_bounded = bool(self.family.support.upper < np.inf or trials is not None)
        given, sd = [first, *others], np.sqrt(variance)
        if sd.ndim < 2 or sd.shape[-2] < _MANY_POINTS:
            return _over_normal(self._given_effects, given, sd, is_bounded)
        # Points run along this axis. Each takes about the nodes that its own sd needs.
        bands = np.digitize(np.moveaxis(sd, -2, 0).reshape(sd.shape[-2], -1).max(axis=1), _BANDS)
        found = np.empty(np.broadcast_shapes(first.shape, sd.shape))
        for at in (bands == band for band in np.unique(bands)):
            *own, spread = (
                each.compress(at, axis=-2) if each.shape[-2:-1] == at.shape else each
                for each in (*given, sd)
            )
            found[..., at, :] = _over_normal(self._given_effects, own, spread, is_bounded)
        return found

    def derivatives(self, trials: Array | None, first: Array, order: int) -> Derivatives | None:
        """By formula, where the first argument is the mean's own log or logit."""
        if self._link not in (LOG, LOGIT):
            return None
        each = self._link.to_value(first)
        mean = each if trials is None else trials * each
        if self._link is LOG:
            return Derivatives(mean, [mean], [[mean]])
        slope = mean * (1 - each)
        return Derivatives(mean, [slope], [[slope * (1 - 2 * each)]] if order > 1 else ())

    @cached_property
    def _link(self) -> Link | None:
        """The one whose inverse, of the first argument alone, is the mean of one trial."""
        if self.factors or self.label is not None or len(self.unused) < self.n_arguments - 1:
            return None
        feature = mean_feature(self.family)
        others = [None] * (self.n_arguments - 1) + [1.0] * (self.family.column == "trials")
        return feature.link if feature.shift([], others) == 0 else None

    @cached_property
    def unused(self) -> frozenset[int]:
        """The arguments that it does not depend on, as a gamma's mean does not on its shape."""
        found = self._probed(0.005 * np.eye(self.n_arguments, self.n_arguments + 1))
        is_same = (found[:-1] == found[-1]) & (0 < abs(found[-1]) < np.inf)
        return frozenset(np.flatnonzero(is_same).tolist()) - {0}

    @cached_property
    def _is_exponential(self) -> bool:
        """Whether it is in proportion to exp(first argument), as under a log link."""
        moves = np.eye(self.n_arguments, 1) * [0.0, 1.0, 2.0]
        found = self._probed(moves) * np.exp(-moves[0])
        return bool(np.ptp(found) < _ROUNDING * found[0])

    def _probed(self, moves: Array) -> Array:
        """At some fixed arguments plus each column of `moves`."""
        # Small, rising and in no special position: any family may take them, as cuts or shares too.
        moved = 0.11 + 0.013 * np.arange(self.n_arguments)[:, None] + moves
        trials = [np.array([3.0])] * (self.family.column == "trials")
        return np.broadcast_to(self._given_effects(*moved, *trials), moves.shape[1])

    def _given_effects(self, *arguments: Array) -> Array:
        if self.label is None:
            return Distribution(self.family, arguments).mean()
        log_chance = self.family.log_density(np.array([float(self.label)]), *arguments)
        work.ROWS.charge(log_chance.size)
        return np.exp(log_chance)

    def _variance(self, arguments: Sequence[Array], order: int) -> tuple[Array, Array, Array]:
        """Σ over factors of zᵀ Σ z, from each effect's z × sd and the partial correlations.

        From order 1, also its gradient (m, …) and Hessian (m, m, …) in those m arguments.
        """
        values = np.array(np.broadcast_arrays(*arguments))
        count, size, shape = len(values), len(values) * (order > 0), values.shape[1:]
        left, terms = iter(Jet.affine(values.reshape(count, -1).T, np.eye(count, size))), []
        for factor in self.factors:
            for (i, j), entry in factor.covariance([next(left) for _ in factor.parameters]).items():
                terms.append(entry if i == j else entry + entry)
        total = reduce(add, terms)
        gradient, hessian = (np.moveaxis(part, 0, -1) for part in (total.gradient, total.hessian))
        return (
            np.maximum(total.value, 0).reshape(shape),
            gradient.reshape(size, *shape),
            hessian.reshape(size, size, *shape),
        )


def _over_normal(
    function: Callable[..., Array], arguments: Sequence[Array], sd: Array, is_bounded: bool
) -> Array:
    """E function(first argument + sd × Z, the others), for a standard normal Z.

    The trapezoid rule with step h errs by exp(−2π² / (h² (1 + sd²))) on a probit curve and by
    exp(−2π² / (h sd)) on a logistic one. A mean that grows as exp(sd × Z) has its mass at Z = sd.
    """
    first, *others = arguments
    widest = min(float(np.fmax.reduce(sd, axis=None, initial=0.0)), _WIDEST_SD)
    step = _STEP / math.hypot(1, widest)
    below, above = _REACH, _REACH + widest * (not is_bounded)
    nodes = step * np.arange(-int(below / step + 0.5), int(above / step + 0.5) + 1)
    weights, total = special.softmax(-(nodes**2) / 2), np.zeros(1)
    for z, weight in zip(nodes, weights, strict=True):
        total = total + weight * function(first + z * sd, *others)
    work.CONTRAST.charge(total.size * len(nodes) / 2)
    return total
