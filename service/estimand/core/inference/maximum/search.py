"""Find a model's regular maximum, for each stacked problem."""

from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.optimise.newton import PRECISION, Optimum, Status, maximise
from estimand.core.engines.optimise.search import pattern_search
from estimand.core.engines.optimise.step import invert
from estimand.core.engines.target import Expansion, Region, Sum, Target
from estimand.core.model.likelihood import Likelihood, Multinomial
from estimand.core.model.model import Model
from estimand.core.model.starts import find_starts
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.numerics.links import IDENTITY
from estimand.core.parameters.layout import EDGE

# Each Hessian is dear here, and one taken this near the maximum gives errors to four digits.
_PRECISION_WITH_MANY_ROWS = 1e-4
_WIDE = 8


def find_maximum(model: Model, target: Target, region: Region) -> Optimum:
    if not model.layout.size:
        return _given(target, len(model.rows.weights))
    if isinstance(target, Multinomial):
        return _commonest_shares(model, target)
    if (corners := corner_coordinates(model)).any():
        return _maximise_with_corners(model, target, region, corners)
    if (nearby := _roughly(model, region)) is not None:
        best = _best_from(model, target, region, nearby, _PRECISION_WITH_MANY_ROWS)
    else:
        best = _best_from(model, target, region, _starts(model, target, region))
    if (best.value == -np.inf).any():
        lost = np.flatnonzero(best.value == -np.inf)
        again = find_starts(model, target, region)[0, lost]
        best.put(lost, maximise(target, again, region.take(lost), lost))
    return settle_on_edges(target, region, best)


def _starts(model: Model, target: Target, region: Region) -> Array:
    """A likelihood with one mode nearly always has a feasible first guess: do not pay to check."""
    if model.with_prior or not model.family.unimodal:
        return find_starts(model, target, region)
    return model.guesses[:1]


def corner_coordinates(model: Model) -> Mask:
    """Coordinates in which the function has corners that the active set does not know of."""
    layout, found = model.layout, np.zeros(model.layout.size, dtype=bool)
    if layout.is_simplex or layout.size > 3:
        return found
    for j, place in enumerate(layout.free):
        parameter, placed = layout.parameters[place], model.prior.scalars.get(place)
        shifts = parameter.link is IDENTITY
        found[j] = not model.family.smooth and (parameter.edge_of_support or shifts)
        found[j] |= placed is not None and placed.prior.spec["family"] == "laplace" and not shifts
    return found


def _given(target: Target, count: int) -> Optimum:
    """The maximum over no coordinates at all."""
    nothing = np.zeros((count, 0))
    value = target.expand(nothing).value
    status = np.where(value > -np.inf, Status.CONVERGED, Status.STALLED)
    return Optimum(
        nothing, value, np.zeros((count, 0, 0)), nothing > 0, nothing, status, 0 * status
    )


def _commonest_shares(model: Model, target: Multinomial) -> Optimum:
    """pⱼ ∝ countⱼ, with covariance (diag p − p pᵀ) / n, within what fixed labels leave."""
    free, room = list(model.layout.free), 1 - sum(model.layout.fixed.values())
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
    for j, place in enumerate(model.layout.free[:size]):
        if (least := model.layout.parameters[place].regular_above) > -np.inf:
            found.status[found.point[:, j] <= least + 1e-3] = Status.RUNAWAY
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
    rough = _best_from(model, thinned, region, _starts(model, thinned, region), precision=0.03)
    if not rough.converged.all():
        return None
    if model.layout.size >= _WIDE and len(rough.point) == 1:
        sketched = _Sketched(whole, thinned)
        rough = maximise(sketched, rough.point, region, precision=5e-4, max_iterations=8)
    return rough.point[None]


def settle_on_edges(target: Target, region: Region, best: Optimum) -> Optimum:
    """A runaway towards an edge that the family attains has its maximum there."""
    if best.converged.all():
        return best
    heading = best.heading
    ways = np.sign(heading) * (np.abs(heading) > 0.2 * np.abs(heading).max(axis=1, keepdims=True))
    wall = np.where(ways > 0, region.upper, region.lower)
    closed = ((ways == 0) | (np.abs(wall) == EDGE)).all(axis=1) & ways.any(axis=1)
    lost = np.flatnonzero((best.status == Status.RUNAWAY) & closed)
    if lost.size:
        room = np.where(ways == 0, np.inf, (wall - best.point) * ways)[lost]
        first = room == room.min(axis=1, keepdims=True)
        points = best.point[lost] + room.min(axis=1, keepdims=True) * ways[lost]
        best.put(
            lost, _maximise_pinned(target, region, np.where(first, wall[lost], points), first, lost)
        )
    return best


def _maximise_pinned(
    target: Target, region: Region, points: Array, pinned: Mask, problems: Index
) -> Optimum:
    region = region.take(problems)
    lower, upper = np.where(pinned, points, region.lower), np.where(pinned, points, region.upper)
    return maximise(target, points, replace(region, lower=lower, upper=upper), problems)


def _maximise_with_corners(model: Model, target: Target, region: Region, corners: Mask) -> Optimum:
    """Search for the corner, unless a formula gives it; then polish the smooth coordinates."""
    problems = np.arange(len(model.rows.weights))
    if model.rows.complete and not model.with_prior:
        start = points = region.clip(model.guesses[0])
    else:
        starts = find_starts(model, target, region)
        ends = np.array([pattern_search(target, start, region, problems) for start in starts])
        highest = np.argmax([target.expand(end).value for end in ends], axis=0)
        start, points = starts[highest, problems], ends[highest, problems]
        # Where the top is level, as between two middle rows, keep the formula's choice.
        usual, top = np.where(corners, starts[0], points), target.expand(points).value
        level = target.expand(usual).value >= top - 1e-13 * np.abs(top)
        points = np.where(level[:, None], usual, points)
    found = _maximise_pinned(
        target, region, points, np.broadcast_to(corners, points.shape), problems
    )
    found.status[(np.abs(points - start) > 1e6 * region.unit).any(axis=1)] = Status.RUNAWAY
    # A corner within the support has errors like any other estimate.
    edges = [model.layout.parameters[place].edge_of_support for place in model.layout.free]
    held = edges | region.on_bound(found.point)
    covariance, concave = invert(-target.expand(found.point, 2).hessian, held, region.unit)
    found.status[found.converged & ~concave] = Status.RUNAWAY
    return replace(found, held=held, covariance=covariance)
