"""Find a model's regular maximum, for each stacked problem."""

from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.optimise.newton import Optimum, Status, maximise
from estimand.core.engines.target import Expansion, Region, Sum, Target
from estimand.core.inference.maximum.climbs import settle_on_edges
from estimand.core.inference.maximum.corners import corner_coordinates, maximise_with_corners
from estimand.core.inference.maximum.mixtures import best_mixture
from estimand.core.inference.maximum.modes import best_from
from estimand.core.inference.maximum.rounding import maximise_by_rounding
from estimand.core.inference.multilevel.given_effects import refuse_if_short_tailed
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.model import Model
from estimand.core.model.multilevel.climbing import polish, summit
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.model.multilevel.recharting import free_matrices
from estimand.core.numerics.arrays import Array, Index
from estimand.core.parameters.multinomial import Multinomial

# Each Hessian is dear here, and one taken this near the maximum gives errors to four digits.
_PRECISION_WITH_MANY_ROWS = 1e-4
# In units. A few thousand rows of a regression place its maximum no better than the first. Bins
# place it so well that, after a last step of the second, one pass over all rows confirms it.
_PRECISION_WITH_FEW_ROWS, _PRECISION_WITH_BINS = 0.03, 0.003
# From this many coordinates, a Hessian over every row costs several gradients.
_WIDE = 8
# Sketched steps only have to bring the exact ones within a step of their own precision.
_SKETCHED_PRECISION, _SKETCHED_STEPS = 5 * _PRECISION_WITH_MANY_ROWS, 8


def find_maximum(model: Model, target: Target, region: Region) -> Optimum:
    if not model.layout.size:
        nothing = np.zeros((model.n_problems, 0))
        return Optimum.at(nothing, target.expand(nothing).value)
    if isinstance(target, Multinomial):
        return _commonest_shares(model, target)
    if model.has_corners_at_rows:
        return maximise_by_rounding(model, target, region)
    if (corners := corner_coordinates(model)).any():
        return maximise_with_corners(model, target, region, corners)
    if isinstance(target, MarginalLikelihood):
        return _marginal_maximum(model, target, region)
    if model.family.n_components > 1:
        return best_mixture(model, target, region)
    if (nearby := _roughly(model, region)) is not None:
        best = best_from(model, target, region, nearby.point[None], _PRECISION_WITH_MANY_ROWS)
        best.iterations[:] += nearby.iterations
    else:
        best = best_from(model, target, region, _starts(model, target, region))
    if (best.value == -np.inf).any():
        lost = np.flatnonzero(best.value == -np.inf)
        again = model.starts_for(target, region)[0, lost]
        best.put(lost, maximise(target, again, region.take(lost), lost))
    return settle_on_edges(target, region, best)


def _marginal_maximum(model: Model, target: MarginalLikelihood, region: Region) -> Optimum:
    """The pilot has come near it already, but for any prior on a free matrix."""
    if target.prior is None:
        top = polish(target, model.guesses[0], region)
    else:
        start = model.starts_for(target, region)[0]
        top = (summit if free_matrices(target) else polish)(target, start, region)
    refuse_if_short_tailed(model, top)
    return top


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


def _roughly(model: Model, region: Region) -> Optimum | None:
    """With many rows, most of the climbing can be done on a few of them."""
    kernel = model.kernel
    if not isinstance(kernel, Likelihood) or kernel.thinned is None:
        return None
    thinned, whole = Sum([kernel.thinned, model.log_prior]), Sum([kernel, model.log_prior])
    precision = _PRECISION_WITH_BINS if model.encoding is None else _PRECISION_WITH_FEW_ROWS
    rough = best_from(model, thinned, region, _starts(model, thinned, region), precision)
    if not rough.converged.all():
        return None
    if model.layout.size >= _WIDE and len(rough.point) == 1:
        sketched = _Sketched(whole, thinned)
        closer = maximise(
            sketched,
            rough.point,
            region,
            precision=_SKETCHED_PRECISION,
            max_iterations=_SKETCHED_STEPS,
        )
        return replace(closer, iterations=rough.iterations + closer.iterations)
    return rough
