"""Profiles of a marginal likelihood, with each covariance matrix in a factor L that suits them.

On axes that begin with one effect, its sd is the entry L₁₁; and its correlation with the effect
that comes next is the sine of an angle in the 2 × 2 corner.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from estimand.core.engines.optimise.careful_ends import damped_inverse, solve_with_care, ways_out
from estimand.core.engines.optimise.newton import FAR, Optimum
from estimand.core.engines.optimise.profile import Profiles
from estimand.core.engines.optimise.walk import walk_to_ends
from estimand.core.engines.quantity import Quantity
from estimand.core.engines.target import Expansion
from estimand.core.inference.intervals.calibration import cut_on_root
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.maximum.fit import Fit
from estimand.core.model.multilevel.charts import Reported
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.model.multilevel.recharting import (
    as_reported,
    factored,
    free_matrices,
    in_cholesky,
)
from estimand.core.model.multilevel.steering import Steered, is_dear
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.numerics.links import IDENTITY

# An sd that is this many errors from 0 cannot have 0 in its interval.
_CLEAR_OF_ZERO = 8.0
# Over more correlated effects a walk takes minutes, so an end that Newton misses is left open.
_WIDEST_WALKED = 6
# Of the cut's deviance. Newton's steps along a curved cut land this little outside it.
_ON_THE_CUT = 1.1


@dataclass(frozen=True, slots=True)
class _Goal:
    """One effect's sd; or the correlation of the last two `effects`, given those before them."""

    factor: int
    effects: tuple[int, ...]

    @property
    def sds(self) -> list["_Goal"]:
        return [_Goal(self.factor, (effect,)) for effect in self.effects[-2:]]


_Line = tuple[float, ...]
"""A linear function, as this @ (point, 1)."""


def marginal_of(fit: Fit) -> MarginalLikelihood:
    """Of a model with random effects."""
    assert isinstance(fit.target, MarginalLikelihood)
    return fit.target


def suits_factors(fit: Fit) -> bool:
    """It has random effects, and no prior confines their sds: the generic profile suits those."""
    charts = fit.target.charts if isinstance(fit.target, MarginalLikelihood) else ()
    return bool(charts) and not any(isinstance(c, Reported) and c.is_confined for c in charts)


def least_variance(fit: Fit) -> float:
    """A singular matrix is a saddle, so tops are set this far off it, at a loss of under 0.05."""
    return 0.1 / max(factor.levels for factor in fit.model.factors)


def variance_ends(linearised: Linearised, cases: Index, tail: Array) -> Array:
    """For sds, correlations, and what is linear in the other coordinates. NaN for the rest."""
    fit, quantity, ends = linearised.fit, linearised.quantity, np.full((len(cases), 2), np.nan)
    target, implied = marginal_of(fit), list[_Goal]()
    named, in_matrix = dict(_goals(target)), np.zeros(fit.model.layout.size, dtype=bool)
    for _, chart in free_matrices(target):
        in_matrix[chart.coordinates] = True
        implied += [named[name] for name in chart.block.implied]
    is_plain = ~linearised.involves[:, in_matrix].max(axis=1, initial=False) & (
        quantity.function is None
    )
    # A log or logit that stands for an edge has no curvature to start from.
    is_plain &= ~linearised.involves[:, fit.far_out(fit.optimum.point)[0]].any(axis=1)
    taken = np.array([is_plain[j] or quantity.names[j] in named for j in linearised.which[cases]])
    goals: list[_Goal | _Line] = [
        (*quantity.matrix[j, 0], quantity.shift[j, 0]) if is_plain[j] else named[quantity.names[j]]
        for j in linearised.which[cases[taken]]
    ]
    cut, known = float(cut_on_root(fit, tail)[0]), fit.profile_ends
    if wanted := [goal for goal in goals if (goal, cut) not in known]:
        # Implied correlations are asked for next, and need the ends of the same sds.
        factors = {g.factor for g in wanted if isinstance(g, _Goal) and len(g.effects) > 1}
        wanted = [*dict.fromkeys([*wanted, *(g for g in implied if g.factor in factors)])]
        known |= zip([(g, cut) for g in wanted], _ends(fit, target, wanted, cut), strict=True)
    ends[taken] = np.reshape([known[goal, cut] for goal in goals], (-1, 2))
    return ends


def _goals(target: MarginalLikelihood) -> Iterator[tuple[str, _Goal]]:
    for factor, chart in free_matrices(target):
        block = chart.block
        orders: list[tuple[int, ...]] = [(i,) for i in range(len(block.effects))]
        orders += [(*range(i), i, j) if i else (j, i) for i, j in block.pairs]
        names = [*(own.name for own in block.parameters), *block.implied]
        for name, effects in zip(names, [*orders, *block.implied.values()], strict=True):
            yield name, _Goal(factor, effects)


def _ends(fit: Fit, target: MarginalLikelihood, asked: list[_Goal | _Line], cut: float) -> Array:
    """Where an sd may be 0, its correlations may be anything."""
    goals, needs = list(asked), {}
    places = {goal: i for i, goal in enumerate(goals) if isinstance(goal, _Goal)}
    for i, goal in enumerate(asked):
        if isinstance(goal, _Goal) and len(goal.effects) > 1:
            first = target.charts[goal.factor].coordinates.start
            for sd in goal.sds:
                if sd not in places and may_vanish(fit, first + sd.effects[0]):
                    places[sd] = len(goals)
                    goals.append(sd)
            needs[i] = [places[sd] for sd in goal.sds if sd in places]
    profiles, steered = _profiles(fit, target, goals)
    is_moot = partial(_is_moot, profiles, needs)
    found, points = solve_variance_ends(fit, profiles, cut, steered, is_moot)
    own_coordinates = profiles.quantity.matrix[:, 0].repeat(2, axis=0) != 0
    at_edge = (fit.far_out(points) & own_coordinates).any(axis=1)
    found[at_edge] = np.inf
    ends, angles = (profiles.side * found).reshape(-1, 2), list(needs)
    ends[angles] = np.sin(ends[angles].clip(-np.pi / 2, np.pi / 2))
    return ends[: len(asked)]


def solve_variance_ends(
    fit: Fit,
    profiles: Profiles,
    cut: float,
    steered: Steered,
    is_moot: Callable[[Array, Mask], Mask],
) -> tuple[Array, Array]:
    """How far outward each end is, and its point. NaN where that is past a prior's bounds."""
    cuts, updated = np.full(len(profiles), cut), steered if is_dear(steered.target) else None
    points, solved = solve_with_care(profiles, cuts, updated, is_moot)
    found = profiles.outward(points).value
    # A step across a pole comes to rest on the wrong side of the top.
    solved &= ~(found < profiles.outward(profiles.tops).value)
    left = np.flatnonzero(~solved & ~is_moot(points, solved))
    if (ran_off := left[_is_on_a_plateau(fit, profiles.take(left), points[left], cut)]).size:
        found[ran_off], left = np.inf, np.setdiff1d(left, ran_off)
    if any(chart.axes.shape[1] > _WIDEST_WALKED for chart in factored(steered.target)):
        found[left] = np.inf
    elif left.size:
        own = profiles.take(left)
        points[left], unbounded = walk_to_ends(own, cuts[left], cut * ways_out(own)[1])
        found[left], solved[left] = np.where(unbounded, np.inf, own.outward(points[left]).value), 1
    reported = as_reported(steered.target, points, profiles.problems)
    found[(fit.region.clip(reported) != reported).any(axis=1)] = np.nan
    return np.where(is_moot(points, solved), np.inf, found), points


def _is_on_a_plateau(fit: Fit, profiles: Profiles, points: Array, cut: float) -> Mask:
    """Points still within the cut whose coefficients have run off, as truncated rows can allow.

    There the likelihood is level, and the restriction, which grows with the sds, has no bound.
    """
    moves = (np.abs(points - profiles.tops) / fit.region.unit)[
        :, : fit.model.arguments.n_coefficients
    ]
    is_far = (moves > FAR).any(axis=1)
    return is_far & (profiles.drop(points) < _ON_THE_CUT * cut**2 / 2) if is_far.any() else is_far


def may_vanish(fit: Fit, axis: int) -> bool:
    """Whether the interval of the sd on this axis could reach 0."""
    error = np.sqrt(fit.optimum.covariance[0, axis, axis])
    return not fit.optimum.point[0, axis] > _CLEAR_OF_ZERO * error


def _is_moot(profiles: Profiles, needs: dict[int, list[int]], points: Array, solved: Mask) -> Mask:
    """The ends of correlations, one of whose sds has been found to reach 0."""
    vanishes = (solved & (profiles.outward(points).value == 0))[::2]
    return np.repeat([vanishes[needs.get(i, [])].any() for i in range(len(vanishes))], 2)


def _profiles(
    fit: Fit, target: MarginalLikelihood, goals: list[_Goal | _Line]
) -> tuple[Profiles, Steered]:
    """Each end is a problem of its own, on its goal's axes."""
    count, size = len(goals), fit.model.layout.size
    affine_maps, rotations = np.zeros((count, 3, size + 1)), {}
    floors = np.full((count, size), -np.inf)
    for factor, free in free_matrices(target):
        rotations[factor] = np.tile(free.principal_axes(fit.optimum.point), (count, 1, 1))
    for i, goal in enumerate(goals):
        if not isinstance(goal, _Goal):
            affine_maps[i, 0] = goal
            continue
        chart = target.charts[goal.factor]
        assert isinstance(chart, Reported)
        rotations[goal.factor][i], loadings = chart.axes_from(goal.effects)
        entry = np.zeros(loadings.shape, dtype=np.intp)
        entry[np.tril_indices(len(entry))] = range(chart.coordinates.start, chart.coordinates.stop)
        b = len(goal.effects) - 1
        floors[i, entry.diagonal()[: b + 1]] = 0
        if not b:
            affine_maps[i, 0, entry[0, 0]] = loadings[0, 0]
            continue
        affine_maps[i, 0, entry[b - 1 : b + 1, b - 1]] = loadings[b - 1 : b + 1, b]
        affine_maps[i, 1, entry[b, b]], affine_maps[i, 2, -1] = loadings[b, b], 1.0
    each = np.arange(count).repeat(2)
    both = {factor: axes[each] for factor, axes in rotations.items()}
    point, least = fit.optimum.point, least_variance(fit)
    charted, tops, region = in_cholesky(target, point, fit.region, both, least)
    steered, at_tops = Steered.of(charted, tops := np.broadcast_to(tops, (len(each), size)))
    region = replace(region, lower=np.maximum(region.lower, floors[each]))
    covariance = damped_inverse(-at_tops.hessian, np.zeros(tops.shape, dtype=bool), region)
    optimum = replace(Optimum.at(tops, fit.optimum.value[0 * each]), covariance=covariance)
    quantity = _LinesAndAngles(
        [""] * count,
        [IDENTITY] * count,
        affine_maps[..., :-1],
        affine_maps[..., -1],
        _line_or_angle,
    )
    ends, sides = np.arange(len(each)), np.tile([-1.0, 1.0], count)
    spreads = np.sqrt(np.vecdot(quantity.matrix[each] @ covariance, quantity.matrix[each]))
    return Profiles(charted, region, optimum, quantity, ends, each, sides, spreads), steered


def _line_or_angle(x: Array, y: Array, is_angle: Array) -> Array:
    return np.where(is_angle > 0, np.arctan2(x, y), x)


class _LinesAndAngles(Quantity):
    """With exact derivatives, since differences cannot follow an angle near its pole."""

    def expand(
        self, points: Array, which: Index, spreads: Array, order: int, off_zero: bool = False
    ) -> Expansion:
        matrix = self.matrix[which, :2]
        x, y, is_angle = (np.matvec(self.matrix[which], points) + self.shift[which]).T
        a, b = np.where(is_angle > 0, np.array([y, -x]) / (x * x + y * y), [[1.0], [0.0]])
        second = is_angle * np.array([[2 * a * b, b * b - a * a], [b * b - a * a, -2 * a * b]])
        gradient = np.vecmat(np.column_stack([a, b]), matrix)
        return Expansion(_line_or_angle(x, y, is_angle), gradient, matrix.mT @ second.T @ matrix)
