"""The errors of variances at a singular maximum, from their expected information.

An sd of 0 has no standard error, but its variance is no better known than one just above 0. As in
Kenward and Roger (1997), the information between two variances is ½ tr(P dV P dV′).
"""

import numpy as np

from estimand.core.model.model import Model
from estimand.core.model.multilevel.cholesky_coordinates import free_matrices
from estimand.core.model.multilevel.working import WorkingFit
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.roots import upper_root

# Of Σ + noise. It leaves the information three digits, which is more than degrees of freedom need.
_STEP = 1e-4


def expected_changes(model: Model, fit: WorkingFit, prior_precision: Array) -> Array:
    """Of XᵀV⁻¹X, for one error along each of m independent directions: (m, p, p)."""
    moves = _moves(fit)

    def traces(at: WorkingFit) -> Array:
        pairs = zip(at.traces(prior_precision), moves, strict=True)
        return np.sum([np.tensordot(trace, own) for trace, own in pairs], axis=0) / fit.variance

    here, count = traces(fit), moves[0].shape[2]
    moved = (
        [start + _STEP * own[..., [a]] for start, own in zip(fit.covariances, moves, strict=True)]
        for a in range(count)
    )
    fisher = np.array([here - traces(fit.model.at(fit.point, own)) for own in moved]) / (2 * _STEP)
    fisher = (fisher + fisher.T) / 2
    if model.with_prior:
        fisher += np.diag(_prior_information(model, fit, moves, fisher.diagonal()))
    relative, by_log_variance = [own / fit.variance for own in moves], np.zeros(count)
    if fit.model.log_sd[:-1].any():
        residual_dof = model.rows.n[0] - len(prior_precision)
        fisher = np.block([[fisher, here[:, None] / 2], [here / 2, np.array([residual_dof / 2])]])
        relative = [np.pad(own, ((0, 0), (0, 0), (0, 1))) for own in relative]
        by_log_variance = np.append(by_log_variance, 1.0)
    errors = upper_root(np.linalg.pinv(fisher, hermitian=True))
    return fit.information_changes([own @ errors for own in relative], by_log_variance @ errors)


def _moves(fit: WorkingFit) -> list[Array]:
    """For each factor, (q, q, m): a change v vᵀ of Σ for each free sd and correlation of all."""
    target, found = fit.model.target, list[Array]()
    plain, free = len(target.units), dict(free_matrices(target))
    for i, (form, covariance) in enumerate(zip(target.reported, fit.covariances, strict=True)):
        axes = form.principal_axes(fit.point) if i in free else form.root
        total = covariance[..., 0] + target.noise[i] * np.eye(len(axes))
        axes = (axes / np.sqrt((axes * np.linalg.solve(total, axes)).sum(axis=0))).T
        vectors = np.array([*axes, *(axes[a] + axes[b] for a, b in form.block.pairs)])
        vectors = vectors[form.is_free].T
        moves = np.zeros((len(axes), len(axes), fit.point.shape[1]))
        moves[..., form.coordinates] = vectors[:, None] * vectors
        found.append(moves[..., plain:])
    return found


def _prior_information(model: Model, fit: WorkingFit, moves: list[Array], fisher: Array) -> Array:
    """A prior whose log falls at some rate from the bound is as an exponential: it adds rate²."""
    points, errors = fit.point.repeat(1 + len(fisher), axis=0), fisher**-0.5
    for form, start, own in zip(fit.model.target.reported, fit.covariances, moves, strict=True):
        points[1:, form.coordinates] = form.coordinates_of(start + errors * own)
    here, *there = model.log_prior.expand(model.region.clip(points)).value
    return np.nan_to_num(((here - np.array(there)) / errors) ** 2, posinf=0.0)
