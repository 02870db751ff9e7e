"""Find a model's regular maximum, for each stacked problem."""

from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.optimise.newton import PRECISION, Optimum, Status, maximise
from estimand.core.engines.optimise.search import maximise_pinned
from estimand.core.engines.target import Expansion, Region, Sum, Target
from estimand.core.inference.maximum.corners import corner_coordinates, maximise_with_corners
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index
from estimand.core.parameters.layout import EDGE
from estimand.core.parameters.multinomial import Multinomial

# Each Hessian is dear here, and one taken this near the maximum gives errors to four digits.
_PRECISION_WITH_MANY_ROWS = 1e-4
# In units. A few thousand rows place the maximum no better than this.
_PRECISION_WITH_FEW_ROWS = 0.03
# From this many coordinates, a Hessian over every row costs several gradients.
_WIDE = 8
# Sketched steps only have to bring the exact ones within a step of their own precision.
_SKETCHED_PRECISION, _SKETCHED_STEPS = 5 * _PRECISION_WITH_MANY_ROWS, 8
# A step this much smaller than the largest only follows the others, as a profile does.
_REAL_PART = 0.2
# A loss of log likelihood that rounding explains, with counts in the millions.
_NO_LOSS = 1e-6

NEAR_IRREGULAR = 1e-3
"""A search that ends this close to a parameter's `regular_above` was sliding down to it."""


def find_maximum(model: Model, target: Target, region: Region) -> Optimum:
    if not model.layout.size:
        nothing = np.zeros((model.n_problems, 0))
        return Optimum.at(nothing, target.expand(nothing).value)
    if isinstance(target, Multinomial):
        return _commonest_shares(model, target)
    if (corners := corner_coordinates(model)).any():
        return maximise_with_corners(model, target, region, corners)
    if (nearby := _roughly(model, region)) is not None:
        best = _best_from(model, target, region, nearby, _PRECISION_WITH_MANY_ROWS)
    else:
        best = _best_from(model, target, region, _starts(model, target, region))
    if (best.value == -np.inf).any():
        lost = np.flatnonzero(best.value == -np.inf)
        again = model.starts_for(target, region)[0, lost]
        best.put(lost, maximise(target, again, region.take(lost), lost))
    return settle_on_edges(target, region, best)


def _starts(model: Model, target: Target, region: Region) -> Array:
    """A likelihood with one mode nearly always has a feasible first guess: do not pay to check."""
    if model.with_prior or not model.family.unimodal:
        return model.starts_for(target, region)
    return model.guesses[:1]


def _commonest_shares(model: Model, target: Multinomial) -> Optimum:
    """pⱼ ∝ countⱼ, with covariance (diag p − p pᵀ) / n, within what fixed labels leave."""
    free, room = list(model.layout.free), model.layout.room
    total = target.counts[:, free].sum(axis=1)
    shares = target.counts[:, (target.basis > 0).argmax(axis=0)] / total[:, None]
    spread = shares[:, :, None] * (np.eye(shares.shape[1]) - shares[:, None, :])
    point, covariance = room * shares, spread * (room**2 / total)[:, None, None]
    status = np.where(total > 0, Status.CONVERGED, Status.RUNAWAY)
    value = target.expand(point).value
    return Optimum(point, value, covariance, point == 0, 0 * point, status, 0 * status)


def _best_from(
    model: Model, target: Target, region: Region, starts: Array, precision: float = PRECISION
) -> Optimum:
    """The highest regular maximum from (starts, problems, k). A spike may well be higher."""
    copies, count, size = starts.shape
    owners = np.tile(np.arange(count), copies)
    found = maximise(
        target, starts.reshape(-1, size), region.take(owners), owners, precision=precision
    )
    for j, place in enumerate(model.frame.owners):
        if (least := model.layout.parameters[place].regular_above) > -np.inf:
            found.status[found.point[:, j] <= least + NEAR_IRREGULAR] = Status.RUNAWAY
    if copies == 1:
        return found
    rank = np.lexsort((-found.value.reshape(copies, count), found.status.reshape(copies, count)), 0)
    return found.take(rank[0] * count + np.arange(count))


@dataclass(slots=True)
class _Sketched:
    """One problem's value and gradient from every row, with a Hessian from a few.

    Each step s then corrects that Hessian to the change y in the gradient, by the BFGS formula
    H − Hs sᵀH / sᵀHs + y yᵀ / sᵀy.
    """

    whole: Target
    thinned: Target
    last: tuple[Array, Expansion] | None = None

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        found = self.whole.expand(points, min(order, 1), problems)
        if order < 2:
            return found
        if self.last is None:
            hessian = self.thinned.expand(points, 2, problems).hessian
        else:
            before, there = self.last
            step, change = points[0] - before, (found.gradient - there.gradient)[0]
            hessian, expected = there.hessian.copy(), there.hessian[0] @ step
            if step @ change < 0 and step @ expected < 0:
                hessian += np.outer(change, change / (step @ change))
                hessian -= np.outer(expected, expected / (step @ expected))
        found = replace(found, hessian=hessian)
        self.last = points[0].copy(), found
        return found


def _roughly(model: Model, region: Region) -> Array | None:
    """With many rows, most of the climbing can be done on a few of them."""
    kernel = model.kernel
    if not isinstance(kernel, Likelihood) or kernel.thinned is None:
        return None
    thinned, whole = Sum([kernel.thinned, model.log_prior]), Sum([kernel, model.log_prior])
    rough = _best_from(
        model, thinned, region, _starts(model, thinned, region), precision=_PRECISION_WITH_FEW_ROWS
    )
    if not rough.converged.all():
        return None
    if model.layout.size >= _WIDE and len(rough.point) == 1:
        sketched = _Sketched(whole, thinned)
        rough = maximise(
            sketched,
            rough.point,
            region,
            precision=_SKETCHED_PRECISION,
            max_iterations=_SKETCHED_STEPS,
        )
    return rough.point[None]


def settle_on_edges(target: Target, region: Region, best: Optimum) -> Optimum:
    """A runaway towards an edge that the family attains has its maximum there."""
    if best.converged.all():
        return best
    _move_to_edge(target, region, best, leading_ways(best.heading), -np.inf)
    # Where the function is level to its rounding, the last step may point anywhere.
    closed = 1.0 * (region.upper == EDGE) - (region.lower == -EDGE) + 0 * best.point
    _move_to_edge(target, region, best, closed, best.value - _NO_LOSS)
    return best


def leading_ways(heading: Array) -> Array:
    """±1 for each coordinate that takes a real part in a step, and 0 for the rest."""
    size = np.abs(heading)
    return np.sign(heading) * (size > _REAL_PART * size.max(axis=-1, keepdims=True))


def _move_to_edge(
    target: Target, region: Region, best: Optimum, ways: Array, least: Array | float
) -> None:
    """Carry runaways along `ways` to the first edge, and keep those that reach `least` there."""
    wall = np.where(ways > 0, region.upper, region.lower)
    closed = ((ways == 0) | (np.abs(wall) == EDGE)).all(axis=1) & ways.any(axis=1)
    lost = np.flatnonzero((best.status == Status.RUNAWAY) & closed)
    if not lost.size:
        return
    room = np.where(ways == 0, np.inf, (wall - best.point) * ways)[lost]
    first = room == room.min(axis=1, keepdims=True)
    points = best.point[lost] + room.min(axis=1, keepdims=True) * ways[lost]
    found = maximise_pinned(target, np.where(first, wall[lost], points), region, first, lost)
    kept = np.flatnonzero(found.value >= np.broadcast_to(least, len(ways))[lost])
    best.put(lost[kept], found.take(kept))
