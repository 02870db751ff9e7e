"""Profile ends of the parameters of a model with random effects, all solved in one batch.

Each end has Σ in a Cholesky factor L on axes that suit it. On axes that begin with one effect, its
sd is the entry L₁₁; and its correlation with the next is the sine of an angle in the 2 × 2 corner.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from estimand.core.engines.optimise.profile import Profiles
from estimand.core.engines.quantity import Quantity
from estimand.core.engines.target import Expansion
from estimand.core.inference.intervals.calibration import cut_on_root
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.intervals.variance_profiles import (
    at_tops,
    least_variance,
    marginal_of,
    may_vanish,
    solve_variance_ends,
)
from estimand.core.inference.maximum.fit import Fit
from estimand.core.model.multilevel.cholesky_coordinates import (
    free_matrices,
    in_cholesky,
)
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.model.multilevel.parametrisations import CholeskyFactor
from estimand.core.model.multilevel.quasi_newton import QuasiNewton
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.numerics.links import IDENTITY


@dataclass(frozen=True, slots=True)
class _OfMatrix:
    """One effect's sd; or the correlation of the last two `effects`, given those before them."""

    factor: int
    effects: tuple[int, ...]

    @property
    def sds(self) -> list["_OfMatrix"]:
        """Those that a correlation is between; none for an sd."""
        return [_OfMatrix(self.factor, (i,)) for i in self.effects[-2:] if len(self.effects) > 1]


_Parameter = _OfMatrix | tuple[float, ...]
"""The tuple is a linear function of the other coordinates: itself @ (point, 1)."""


def variance_ends(linearised: Linearised, cases: Index, tail: Array) -> Array:
    """For sds, correlations, and what is linear in the other coordinates. NaN for the rest."""
    fit, quantity, ends = linearised.fit, linearised.quantity, np.full((len(cases), 2), np.nan)
    named, implied = dict(_by_name(marginal_of(fit))), list[_OfMatrix]()
    # A log or logit that stands for an edge has no curvature to start from.
    is_awkward = fit.far_out(fit.optimum.point)[0]
    for _, form in free_matrices(marginal_of(fit)):
        is_awkward[form.coordinates] = True
        implied += [named[name] for name in form.block.implied]
    is_linear = ~linearised.involves[:, is_awkward].max(axis=1, initial=False)
    is_linear &= quantity.function is None
    taken = np.array([is_linear[j] or quantity.names[j] in named for j in linearised.which[cases]])
    asked: list[_Parameter] = [
        (*quantity.matrix[j, 0], quantity.shift[j, 0]) if is_linear[j] else named[quantity.names[j]]
        for j in linearised.which[cases[taken]]
    ]
    cut, known = float(cut_on_root(fit, tail)[0]), fit.profile_ends
    if new := [own for own in asked if (own, cut) not in known]:
        # Implied correlations are asked for next, and need the ends of the same sds.
        factors = {own.factor for own in new if isinstance(own, _OfMatrix) and own.sds}
        new = [*dict.fromkeys([*new, *(own for own in implied if own.factor in factors)])]
        known |= zip([(own, cut) for own in new], _ends(fit, new, cut), strict=True)
    ends[taken] = np.reshape([known[own, cut] for own in asked], (-1, 2))
    return ends


def _by_name(target: MarginalLikelihood) -> Iterator[tuple[str, _OfMatrix]]:
    for factor, form in free_matrices(target):
        block = form.block
        orders: list[tuple[int, ...]] = [(i,) for i in range(form.width)]
        orders += [(*range(i), i, j) if i else (j, i) for i, j in block.pairs]
        names = [*(own.name for own in block.parameters), *block.implied]
        for name, effects in zip(names, [*orders, *block.implied.values()], strict=True):
            yield name, _OfMatrix(factor, effects)


def _ends(fit: Fit, asked: list[_Parameter], cut: float) -> Array:
    """Where an sd may be 0, its correlations may be anything, so such sds are profiled too."""
    parameters, sds_of = list(asked), {}
    for i, own in enumerate(asked):
        if isinstance(own, _OfMatrix) and own.sds:
            first = marginal_of(fit).forms[own.factor].coordinates.start
            small = [sd for sd in own.sds if may_vanish(fit, first + sd.effects[0])]
            parameters += [sd for sd in small if sd not in parameters]
            sds_of[i] = [parameters.index(sd) for sd in own.sds if sd in parameters]
    profiles, quasi_newton = _profiles(fit, parameters)
    is_moot = partial(_is_moot, profiles, sds_of)
    found, points = solve_variance_ends(fit, profiles, cut, quasi_newton, is_moot)
    own_coordinates = profiles.quantity.matrix[:, 0].repeat(2, axis=0) != 0
    found[(fit.far_out(points) & own_coordinates).any(axis=1)] = np.inf
    ends, angles = (profiles.side * found).reshape(-1, 2), list(sds_of)
    ends[angles] = np.sin(ends[angles].clip(-np.pi / 2, np.pi / 2))
    return ends[: len(asked)]


def _is_moot(profiles: Profiles, sds_of: dict[int, list[int]], points: Array, solved: Mask) -> Mask:
    """The ends of correlations, one of whose sds has been found to reach 0."""
    vanishes = (solved & (profiles.outward(points).value == 0))[::2]
    return np.repeat([vanishes[sds_of.get(i, [])].any() for i in range(len(vanishes))], 2)


def _profiles(fit: Fit, parameters: list[_Parameter]) -> tuple[Profiles, QuasiNewton]:
    """Each end is a problem of its own, on its parameter's axes."""
    target, top, count = marginal_of(fit), fit.optimum.point, len(parameters)
    inputs, floors = np.zeros((count, 3, top.size + 1)), np.full((count, top.size), -np.inf)
    axes = {
        f: np.tile(form.principal_axes(top), (count, 1, 1)) for f, form in free_matrices(target)
    }
    for i, own in enumerate(parameters):
        if isinstance(own, _OfMatrix):
            form = target.reported[own.factor]
            axes[own.factor][i], loadings = form.axes_from(own.effects)
            places, last = CholeskyFactor(axes[own.factor], form).places, len(own.effects) - 1
            floors[i, places.diagonal()[: last + 1]] = 0
            inputs[i] = _in_factor(places, loadings, last, top.size)
        else:
            inputs[i, 0] = own

    which, sides = np.arange(count).repeat(2), np.tile([-1.0, 1.0], count)
    axes = {factor: own[which] for factor, own in axes.items()}
    target, tops, region = in_cholesky(target, top, fit.region, axes, least_variance(fit))
    region = replace(region, lower=np.maximum(region.lower, floors[which]))
    optimum, quasi_newton = at_tops(fit, target, np.broadcast_to(tops, floors[which].shape), region)
    names, links = [""] * count, [IDENTITY] * count
    quantity = _LinesAndAngles(names, links, inputs[..., :-1], inputs[..., -1], _line_or_angle)
    problems, no_spreads = np.arange(len(which)), np.zeros((len(which), 3))
    profiles = Profiles(target, region, optimum, quantity, problems, which, sides, no_spreads)
    return profiles, quasi_newton


def _in_factor(places: Index, loadings: Array, last: int, size: int) -> Array:
    """The inputs of `_line_or_angle`, each as a row that multiplies (point, 1).

    For a correlation, x and y are the `last` effect's parts along the one before it, and across.
    """
    inputs = np.zeros((3, size + 1))
    if not last:
        inputs[0, places[0, 0]] = loadings[0, 0]
        return inputs
    pair = slice(last - 1, last + 1)
    inputs[0, places[pair, last - 1]] = loadings[pair, last]
    inputs[1, places[last, last]], inputs[2, -1] = loadings[last, last], 1.0
    return inputs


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
