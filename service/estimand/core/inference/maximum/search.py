"""Find a model's regular maximum, for each stacked problem."""

import numpy as np

from estimand.core.engines.optimise.newton import Optimum, Status, maximise
from estimand.core.engines.target import Region, Target
from estimand.core.inference.maximum.climbs import settle_on_edges, starts_of
from estimand.core.inference.maximum.corners import corner_coordinates, maximise_with_corners
from estimand.core.inference.maximum.many_rows import maximise_through_few_rows
from estimand.core.inference.maximum.mixtures import best_mixture
from estimand.core.inference.maximum.modes import best_from
from estimand.core.inference.maximum.rounding import maximise_by_rounding
from estimand.core.inference.multilevel.refusals import refuse_if_short_tailed
from estimand.core.model.model import Model
from estimand.core.model.multilevel.cholesky_coordinates import free_matrices
from estimand.core.model.multilevel.climbing import maximise_from_afar, maximise_from_nearby
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.parameters.multinomial import Multinomial


def find_maximum(model: Model, target: Target, region: Region) -> Optimum:
    if not model.layout.size:
        nothing = np.zeros((model.n_problems, 0))
        return Optimum.at(nothing, target.expand(nothing).value)
    if isinstance(target, Multinomial):
        return _multinomial_maximum(model, target)
    if model.has_corners_at_rows:
        return maximise_by_rounding(model, target, region)
    if (corners := corner_coordinates(model)).any():
        return maximise_with_corners(model, target, region, corners)
    if isinstance(target, MarginalLikelihood):
        return _marginal_maximum(model, target, region)
    if model.family.n_components > 1:
        return best_mixture(model, target, region)
    if (best := maximise_through_few_rows(model, target, region)) is None:
        best = best_from(model, target, region, starts_of(model, target, region))
    if (best.value == -np.inf).any():
        lost = np.flatnonzero(best.value == -np.inf)
        again = model.starts_for(target, region)[0, lost]
        best.put(lost, maximise(target, again, region.take(lost), lost))
    return settle_on_edges(target, region, best)


def _marginal_maximum(model: Model, target: MarginalLikelihood, region: Region) -> Optimum:
    """The pilot has come near it already, but for any prior on a free matrix."""
    if target.prior is None:
        top = maximise_from_nearby(target, model.guesses[0], region)
    else:
        start = model.starts_for(target, region)[0]
        climb = maximise_from_afar if free_matrices(target) else maximise_from_nearby
        top = climb(target, start, region)
    refuse_if_short_tailed(model, top)
    return top


def _multinomial_maximum(model: Model, target: Multinomial) -> Optimum:
    """pⱼ ∝ countⱼ, with covariance (diag p − p pᵀ) / n, within what fixed labels leave."""
    free, room = list(model.layout.free), model.layout.room
    total = target.counts[:, free].sum(axis=1)
    shares = target.counts[:, (target.basis > 0).argmax(axis=0)] / total[:, None]
    spread = shares[:, :, None] * (np.eye(shares.shape[1]) - shares[:, None, :])
    point, covariance = room * shares, spread * (room**2 / total)[:, None, None]
    status = np.where(total > 0, Status.CONVERGED, Status.RUNAWAY)
    value = target.expand(point).value
    return Optimum(point, value, covariance, point == 0, 0 * point, status, 0 * status)
