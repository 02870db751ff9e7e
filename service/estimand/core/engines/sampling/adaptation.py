"""Fitting a mixture to weighted draws: population Monte Carlo, by tempered EM."""

import numpy as np

from estimand.core import work
from estimand.core.engines.sampling.modes import square_root
from estimand.core.engines.sampling.proposal import Proposal, squared_lengths
from estimand.core.numerics.arrays import Array

# EM's cost grows with the draws. Those with less than this share of the weight are thinned.
_LIGHT = 1 / 1500
# In sds. Draws beyond it are past any quantile that is checked, and gain no more weight.
_FARTHEST_SCORE = 3.0
# Added to each share, so that a component keeps enough draws to be refitted.
_LEAST_SHARE = 0.02
# Components added at a time, each with enough draws to find its place without starving the others.
_NEW, _NEW_SHARE = 2, 0.1
# The least share of Cauchy draws once a Gaussian has failed: they find what it missed.
_HEAVY = 0.5
# The degrees of freedom of the t that a mixture's far draws are fitted by. As a Cauchy's they would
# hardly widen it, and it would creep up a funnel over many attempts.
_DF_OF_FAR_DRAWS = 30


def refitted(
    proposal: Proposal, points: Array, log_ratios: Array, most: int, rng: np.random.Generator
) -> Proposal:
    """A proposal nearer to the target.

    If it may have `most` > 0 components, it gains some where the weights are greatest, for which
    the lightest make room.
    """
    points, weights = _tempered(points, log_ratios)
    points, weights = _thinned(points, _towards_tails(points, weights) if most else weights, rng)
    if most:
        kept = proposal.shares.argsort()[-(most - _NEW) :]
        shares, heavy = proposal.shares[kept], max(proposal.heavy, _HEAVY)
        proposal = Proposal.of(shares, proposal.centres[kept], proposal.factors[kept], heavy)
        proposal = _grown(proposal, points, weights)
    for _ in range(2 if len(proposal) == 1 else 4):
        proposal = _em_step(proposal, points, weights)
    return proposal


def _tempered(points: Array, log_ratios: Array) -> tuple[Array, Array]:
    """The draws that matter, weighted by (p / q)^β with β ≤ 1 low enough to leave many.

    They then represent q^(1 − β) p^β, part of the way from the proposal to the target.
    """
    inside = log_ratios > -np.inf
    points, log_ratios = points[inside], log_ratios[inside] - log_ratios.max()
    wanted = min(20 + 10 * points.shape[1], len(points) / 4)
    for power in 0.6 ** np.arange(60):
        weights = np.exp(power * log_ratios)
        if weights.sum() ** 2 >= wanted * (weights @ weights):
            break
    return points, weights / weights.sum()


def _towards_tails(points: Array, weights: Array) -> Array:
    """The weights times 1 + z², for each draw's greatest standard score z in any coordinate.

    The tails' ESS is what ends the sampling, and so a mixture does best to give them extra draws.
    """
    squares = (points.T - (weights @ points)[:, None]) ** 2
    scores = (squares / (squares @ weights)[:, None]).max(axis=0)
    weights = weights * (1 + np.fmin(scores, _FARTHEST_SCORE**2))
    return weights / weights.sum()


def _thinned(points: Array, weights: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """A light draw survives with a chance in proportion to its weight, to stand for the rest."""
    kept = weights > _LIGHT * rng.random(len(weights))
    weights = np.maximum(weights[kept], _LIGHT)
    return np.asfortranarray(points[kept]), weights / weights.sum()


def _grown(proposal: Proposal, points: Array, weights: Array) -> Proposal:
    """Add components at heavy draws that lie apart, each wider than the component nearest to it."""
    for _ in range(_NEW):
        centre = points[weights.argmax()]
        distances = squared_lengths(proposal.whiten(centre[None]))
        nearest = proposal.log_parts(distances).max(axis=0).argmax()
        # Far out in a tail, mass is spread over a stretch as long as the way there.
        reach = (centre - proposal.centres[nearest]) / 2
        factor = proposal.factors[nearest]
        factor = square_root(1.5 * factor @ factor.T + np.outer(reach, reach))
        grown = Proposal.of(
            np.append(proposal.shares, _NEW_SHARE),
            np.concatenate((proposal.centres, centre[None])),
            np.concatenate((proposal.factors, factor[None])),
            proposal.heavy,
        )
        weights = weights * np.exp(proposal.log_density(points) - grown.log_density(points))
        proposal = grown
    return proposal


def _em_step(proposal: Proposal, points: Array, weights: Array) -> Proposal:
    """One step of weighted EM, in each component's own frame, shrunk towards where it was."""
    size, whitened = proposal.size, proposal.whiten(points)
    work.REFIT.charge(whitened.size)
    distances = squared_lengths(whitened)
    parts = proposal.log_parts(distances)
    parts = np.exp(np.maximum(parts - parts.max(axis=(0, 1)), -50.0))
    parts *= weights / parts.sum(axis=(0, 1))
    belongs = parts[0] + parts[1]
    # A t's draw is a Gaussian one of unknown precision, whose mean is (k + df) / (df + d²).
    df = 1 if len(proposal) == 1 else _DF_OF_FAR_DRAWS
    precisions = parts[0] + parts[1] * (size + df) / (df + distances)
    shares = belongs.sum(axis=1)
    counts = shares**2 / np.vecdot(belongs, belongs)
    shifts = np.matvec(whitened, precisions) / precisions.sum(axis=1)[:, None]
    whitened -= shifts[:, :, None]
    scatter = (whitened * precisions[:, None]) @ whitened.mT / shares[:, None, None]
    change, trust = scatter - np.eye(size), counts / (counts + size + 2)
    if len(proposal) == 1:
        # James and Stein: keep only as much of a change as exceeds its noise.
        shifts *= max(0.0, 1 - size / counts[0] / (shifts**2).sum())
        trust *= max(0.0, 1 - size * (size + 1) / counts[0] / (change**2).sum())
    factors = proposal.factors @ np.linalg.cholesky(np.eye(size) + trust[:, None, None] * change)
    centres = proposal.centres + np.matvec(proposal.factors, shifts)
    return Proposal.of(shares + _LEAST_SHARE, centres, factors, proposal.heavy)
