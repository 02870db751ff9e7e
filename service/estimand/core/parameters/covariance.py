"""The block of parameters that gives the covariance of one factor's random effects.

They are standard deviations and the partial correlations of a C-vine (Lewandowski, Kurowicka and
Joe, 2009). Any values of those in [−1, 1] give a valid matrix, so a singular one lies on a plain
bound. With the first effect, a partial correlation is the correlation itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from estimand.core.design.encoding import Encoding
from estimand.core.families.base.parameter import FLAT, Parameter
from estimand.core.numerics.arrays import Array, Mask
from estimand.core.numerics.jets import Jet
from estimand.core.numerics.links import CORRELATION, NON_NEGATIVE
from estimand.core.numerics.small_matrices import cholesky

# √(1 − p²) has no derivative at ±1; this is a few roundings away from there.
_LEAST_REMAINDER = 1e-14
# In a matrix that is singular to five digits, a partial correlation past this is the cause.
_NEARLY_ONE = 0.99


@dataclass(frozen=True)
class RandomEffects:
    """Each level of the factor `name` adds a normal effect to the coefficient of each column."""

    name: str
    encoding: Encoding
    """The columns whose coefficients vary by level."""
    correlated: bool
    within: Sequence[str] = ()
    """The factors that it is nested in, the outermost first."""

    @cached_property
    def effects(self) -> list[str]:
        return [*["intercept"] * self.encoding.intercept, *self.encoding.names]

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """The effects that each correlation is between."""
        return list(combinations(range(len(self.effects)), 2)) if self.correlated else []

    @cached_property
    def parameters(self) -> list[Parameter]:
        name, effects = self.name, self.effects
        sds = [
            Parameter(
                f"{name}.sd[{effect}]",
                NON_NEGATIVE,
                FLAT,
                attains=(True, False),
                role="effect_sd",
                prior_key=f"{name}.sd",
            )
            for effect in effects
        ]
        correlations = [
            Parameter(
                f"{name}.{'partial_cor' if i else 'cor'}[{effects[i]},{effects[j]}]",
                CORRELATION,
                FLAT,
                attains=(True, True),
                role="effect_correlation",
                prior_key=f"{name}.cor",
            )
            for i, j in self.pairs
        ]
        return [*sds, *correlations]

    @cached_property
    def implied(self) -> dict[str, tuple[int, int]]:
        """By name, the correlations that are not parameters themselves."""
        effects = self.effects
        return {f"{self.name}.cor[{effects[i]},{effects[j]}]": (i, j) for i, j in self.pairs if i}

    def correlation(self, pair: tuple[int, int], *partials: Array) -> Array:
        """Between one pair of effects, from all the partial correlations."""
        values = np.stack(np.broadcast_arrays(*partials), axis=-1).clip(-1, 1)
        jets = Jet.affine(values.reshape(-1, len(partials)), np.empty((len(partials), 0)))
        return self.correlations(jets)[pair].value.reshape(values.shape[:-1])

    def covariance(self, values: Sequence[Jet]) -> dict[tuple[int, int], Jet]:
        """The entries (i, j), for i ≤ j, that are not always 0."""
        sds = values[: len(self.effects)]
        entries = {(i, i): sd * sd for i, sd in enumerate(sds)}
        correlations = self.correlations(values[len(sds) :])
        return entries | {(i, j): sds[i] * sds[j] * r for (i, j), r in correlations.items()}

    def correlations(self, partials: Sequence[Jet]) -> dict[tuple[int, int], Jet]:
        """Undo one conditioning at a time: r ← r √((1 − pₖᵢ²)(1 − pₖⱼ²)) + pₖᵢ pₖⱼ."""
        partial = dict(zip(self.pairs, partials, strict=True))
        found = dict(partial)
        for i, j in self.pairs:
            for k in reversed(range(i)):
                left, right = partial[k, i], partial[k, j]
                found[i, j] = found[i, j] * _remainder(left) * _remainder(right) + left * right
        return found

    def values_of(self, covariance: Array) -> Array:
        """The parameters (B, m) that give covariances (q, q, B), or their diagonals."""
        sds = np.sqrt(np.maximum(np.diagonal(covariance).T, 0))
        scale = np.where(sds > 0, sds, 1.0)
        factor = cholesky(covariance / (scale * scale[:, None]), _LEAST_REMAINDER)
        partials = [factor[j, i] / np.linalg.norm(factor[j, i:], axis=0) for i, j in self.pairs]
        return np.array([*sds, *partials]).T

    def of_rank(self, values: Array, rank: int) -> tuple[Array, Mask]:
        """Parameters (m,) that nearly give a matrix of this rank, made to give one exactly.

        Also which of them that settles. Where rank has run out before the effect that it takes,
        because an earlier sd is 0, nothing is settled.
        """
        width, values = len(self.effects), values.copy()
        if not rank:
            return 0 * values, np.ones(len(values), dtype=bool)
        rows = np.array([*[-1] * width, *(i for i, _ in self.pairs)])
        last = rows == rank - 1
        if (np.abs(values[last]) < _NEARLY_ONE).any():
            return values, np.zeros(len(values), dtype=bool)
        values[last], values[rows >= rank] = np.sign(values[last]), 0.0
        return values, rows >= rank - 1

    def idle(self, values: Array) -> Mask:
        """Correlations that change nothing: an effect of theirs has no variance left to share."""
        width = len(self.effects)
        spent, found = values[:width] == 0, np.zeros(len(values), dtype=bool)
        for place, (i, j) in enumerate(self.pairs, width):
            found[place] = spent[i] | spent[j]
            spent[j] |= abs(values[place]) == 1 and not spent[i]
        return found


def _remainder(p: Jet) -> Jet:
    """√(1 − p²)."""
    root = np.sqrt(np.maximum(1 - p.value**2, _LEAST_REMAINDER))
    return p.through(root, -p.value / root, -(root**-3))
