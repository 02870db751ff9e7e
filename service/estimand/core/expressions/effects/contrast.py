"""An outcome's average over the rows in one scenario, against its average in another."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import numpy as np

from estimand.core import work
from estimand.core.engines.quantity import Quantity
from estimand.core.engines.target import Expansion
from estimand.core.expressions.effects.outcomes import ExpectedOutcome
from estimand.core.expressions.effects.scenarios import Addend
from estimand.core.expressions.effects.shortcut import at_many_points
from estimand.core.numerics.arrays import Array, Index, Mask, Numeric, blocks
from estimand.core.numerics.differences import STEP, Derivatives
from estimand.core.numerics.links import IDENTITY, LOG

# A block then has at least 512 rows, over which to spread the cost of slicing a design.
_POINTS_A_BLOCK = 64


@dataclass(frozen=True)
class Contrast:
    """(A₁ − A₀) / `distance`, or else log(A₁ / A₀), where Aₛ is the average in scenario s."""

    outcome: ExpectedOutcome
    common: Sequence[Addend]
    changes: tuple[Sequence[Addend], Sequence[Addend]]
    """What each scenario adds to `common`."""
    floors: Sequence[float]
    """The least value of each argument."""
    weights: Array
    trials: Array | None
    """With these an average is for one trial: expected successes over all trials."""
    distance: float = 1.0
    is_ratio: bool = False

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: Index | slice) -> "Contrast":
        groups = (self.common, *self.changes)
        common, before, after = ([addend.take(rows) for addend in each] for each in groups)
        weights, trials = self.weights[rows], None if self.trials is None else self.trials[rows]
        return replace(self, common=common, changes=(before, after), weights=weights, trials=trials)

    def affine_maps(self) -> Array:
        """The average first argument in each scenario is this (2, k + 1) @ (point, 1)."""
        shares = self.weights[None] / self.weights.sum()
        return np.vstack([self._summed(scenario, 0, shares) for scenario in (0, 1)])

    @cached_property
    def involves(self) -> Mask:
        """The coordinates that it depends on."""
        return np.any([addend.affine_maps[:, :-1].any(axis=0) for addend in self._used], axis=0)

    def expand(self, points: Array, order: int = 0) -> Expansion:
        count, size = points.shape
        before, after = averages = [Expansion.zeros(count, size, order) for _ in self.changes]
        for rows in blocks(len(self), min(count, _POINTS_A_BLOCK)):
            part = self if rows.stop - rows.start == len(self) else self.take(rows)
            for run in blocks(count, len(part)):
                part._add_sums(points[run].astype(float), order, averages, run)
        if self.is_ratio:
            return _difference(_logarithm(after, order), _logarithm(before, order), 1.0)
        total = self.weights.sum() if self.trials is None else self.weights @ self.trials
        return _difference(after, before, self.distance * float(total))

    @cached_property
    def _used(self) -> list[Addend]:
        addends = (*self.common, *self.changes[0], *self.changes[1])
        return [addend for addend in addends if addend.argument not in self.outcome.unused]

    @cached_property
    def _moving(self) -> list[int]:
        return sorted(
            {0} | {each.argument for each in self._used if each.affine_maps[:, :-1].any()}
        )

    def _addends(self, scenario: int, argument: int) -> list[Addend]:
        return [a for a in (*self.common, *self.changes[scenario]) if a.argument == argument]

    def _summed(self, scenario: int, argument: int, weights: Array) -> Array:
        return np.sum([each.summed(weights) for each in self._addends(scenario, argument)], axis=0)

    def _arguments(self, points: Array) -> list[Array]:
        """Each broadcasts to (scenarios, B, rows), which is the first one's shape."""

        def total(addends: Sequence[Addend], argument: int) -> Array:
            parts = (addend.at(points) for addend in addends if addend.argument == argument)
            return sum(parts, np.zeros((1, 1)))

        found = []
        for argument in range(len(self.floors)):
            changes = np.stack(np.broadcast_arrays(*(total(own, argument) for own in self.changes)))
            found.append(total(self.common, argument) + (changes if changes.any() else 0.0))
        return [np.broadcast_to(found[0], (2, len(points), len(self))), *found[1:]]

    def _row_outcomes(self, points: Array, order: int) -> Derivatives:
        arguments, outcome = self._arguments(points), self.outcome
        if not order:
            return Derivatives(outcome(self.trials, *arguments))
        if (found := outcome.derivatives(self.trials, arguments[0], order)) is not None:
            return found
        own = arguments[: outcome.n_arguments] + ([] if self.trials is None else [self.trials])
        units: list[Numeric] = list(outcome.family.units(*own))[: outcome.n_arguments]
        steps = [STEP * unit if i in self._moving else None for i, unit in enumerate(units)]
        return outcome.differenced(self.trials, arguments, steps, order, self.floors)

    def _add_sums(self, points: Array, order: int, sums: Sequence[Expansion], run: slice) -> None:
        """Σ weight × outcome over these rows, with its derivatives by the chain rule."""
        found = self._row_outcomes(points, order)
        work.CONTRAST.charge(found.value.size * (1 + order))
        for scenario, total in enumerate(sums):
            total.value[run] += found.value[scenario] @ self.weights
            for i in self._moving if order else ():
                slopes = np.asarray(found.first[i])[scenario] * self.weights
                total.gradient[run] += self._summed(scenario, i, slopes)[:, :-1]
            if order > 1:
                total.hessian[run] += self._hessian(scenario, found, points.shape[1])

    def _hessian(self, scenario: int, found: Derivatives, size: int) -> Array:
        start, total = np.zeros((len(self), size)), np.zeros(1)
        jacobians = {
            i: sum((addend.jacobian() for addend in self._addends(scenario, i)), start)
            for i in self._moving
        }
        for i, j in product(self._moving, repeat=2):
            curvatures = np.asarray(found.second[max(i, j)][min(i, j)])[scenario] * self.weights
            total = total + (jacobians[i].T * curvatures[:, None]) @ jacobians[j]
        return total


@dataclass(frozen=True, slots=True)
class ContrastQuantity(Quantity):
    """Its inputs are the point's own coordinates, and its derivatives come from the rows'."""

    contrast: Contrast = field(kw_only=True)

    @staticmethod
    def of(name: str, contrast: Contrast) -> "ContrastQuantity":
        def function(*inputs: Array) -> Array:
            points = np.stack(np.broadcast_arrays(*inputs), axis=-1)
            found = at_many_points(contrast, points.reshape(-1, len(inputs)))
            return found.reshape(points.shape[:-1])

        matrix = np.diag(contrast.involves).astype(float)[None]
        links = [LOG if contrast.is_ratio else IDENTITY]
        shift = np.zeros(matrix.shape[:2])
        return ContrastQuantity([name], links, matrix, shift, function, contrast=contrast)

    def expand(
        self, points: Array, which: Index, spreads: Array, order: int, off_zero: bool = False
    ) -> Expansion:
        return self.contrast.expand(points, order)


def _difference(after: Expansion, before: Expansion, divisor: float) -> Expansion:
    parts = (getattr(after, name) - getattr(before, name) for name in Expansion.__slots__)
    return Expansion(*(part / divisor for part in parts))


def _logarithm(of: Expansion, order: int) -> Expansion:
    if not order:
        return Expansion(np.log(of.value))
    gradient = of.gradient / of.value[:, None]
    if order < 2:
        return Expansion(np.log(of.value), gradient)
    hessian = of.hessian / of.value[:, None, None] - gradient[:, :, None] * gradient[:, None]
    return Expansion(np.log(of.value), gradient, hessian)
