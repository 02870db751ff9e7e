"""The first proposal: a Gaussian at each mode that the starts lead to."""

from dataclasses import replace

import numpy as np
from scipy import special

from estimand.core.engines.optimise.newton import Optimum, Status, maximise
from estimand.core.engines.optimise.step import invert
from estimand.core.engines.sampling.coordinates import Unconstrained
from estimand.core.engines.sampling.density import Density
from estimand.core.engines.sampling.proposal import Proposal
from estimand.core.engines.target import Kinks
from estimand.core.errors import NotConverged
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.roots import scaled_root

# Newton steps. An ordinary mode takes about ten.
_LONG_CLIMB = 15
# Each is a component, against which every draw is weighed.
_MAX_MODES = 12
# No sample that is affordable would hold a draw from a mode with less of the mass.
_NEGLIGIBLE = np.log(1e-7)
# Added to each mode's share, since Laplace's approximation may underrate its mass.
_LEAST_SHARE = 0.05
# 32 lengths, so that five bisections find one. A poor curvature errs most by being too flat.
_STRETCHES = 2.0 ** np.arange(-20, 12)
# In units. On a log scale a spike is narrow there, but within the reach of those stretches.
_UP_A_SPIKE = 10.0
# In log density. A point that is so far below the start is on no spike, but beside some ridge.
_OFF_THE_SPIKE = 50.0
# Opposite steps cancel the linear part of the gradient, so few are needed.
_RECENTRING_PAIRS = 32
# Three sds from the mode, a log density must fall this many times as far on the side away from a
# bound. A Gaussian in the coordinate itself does so once the bound is within nine sds.
_SKEWED = 2.0


def climb_to_modes(target: Unconstrained, owners: Index) -> Optimum:
    """From each of its starts, on its problem in `owners`."""
    region = target.region.take(owners)
    return maximise(target, target.starts, region, owners, precision=0.02, max_iterations=60)


def at_modes(density: Density, found: Optimum | None = None) -> Proposal:
    """Laplace's approximation at every distinct mode whose mass is not negligible.

    `found` is where its starts lead, if they were climbed from with those of other problems.
    """
    target = density.target
    found = found or climb_to_modes(target, np.zeros(len(target.starts), dtype=np.intp))
    _leave_empty_spikes(density, found)
    modes, log_masses = _distinct_modes(density, found)
    if found.iterations.min() > _LONG_CLIMB or not found.converged.any():
        # A long climb may end on a spike, which is high and yet holds less mass than a start.
        at_starts = density.values(target.starts)
        start, height = target.starts[at_starts.argmax()], at_starts.max()
        at_start = _equal_mixture(density, [start], [_measured(density, start, height)])
        if log_masses.max() - (at_start.log_volumes[0] + height) < _NEGLIGIBLE:
            return at_start
    if len(modes) == 1:
        return modes
    log_shares = special.log_softmax(log_masses)
    kept = log_shares > _NEGLIGIBLE
    shares = np.exp(log_shares[kept]) + _LEAST_SHARE
    return Proposal.of(shares, modes.centres[kept], modes.factors[kept], modes.heavy)


def _distinct_modes(density: Density, found: Optimum) -> tuple[Proposal, Array]:
    """The ends of the climbs that lie over an sd from every higher one, and their log masses."""
    centres: list[Array] = []
    factors: list[Array] = []
    heights = []
    for start in np.argsort(-found.value):
        point, height = found.point[start], found.value[start]
        gaps = (np.linalg.solve(f, point - c) for c, f in zip(centres, factors, strict=True))
        if height == -np.inf or len(centres) == _MAX_MODES or any(gap @ gap < 1 for gap in gaps):
            continue
        if found.converged[start] and not found.held[start].any():
            factors.append(square_root(found.covariance[start]))
        else:
            factors.append(_measured(density, point, height))
        centres.append(point)
        heights.append(height)
    if not centres:
        raise NotConverged(
            "no parameter values were found at which both the prior and the likelihood are "
            "positive; widen the prior"
        )
    modes = _equal_mixture(density, centres, factors)
    return modes, modes.log_volumes + heights


def _equal_mixture(density: Density, centres: list[Array], factors: list[Array]) -> Proposal:
    size = len(centres[0])
    # Many rows make a posterior nearly Gaussian, and many dimensions make wide draws miss it.
    heavy = (0.3 if size <= 4 else 0.15 if size <= 8 else 0.08) * (1 if density.is_cheap else 0.5)
    return Proposal.of(np.ones(len(centres)), np.array(centres), np.array(factors), heavy)


def _leave_empty_spikes(density: Density, found: Optimum) -> None:
    """Put climbs that rose without end back on their starts, if the mass thins out on their way.

    That is judged on the highest, from before rounding hides its width.
    """
    if not (escaped := np.flatnonzero(found.status == Status.RUNAWAY)).size:
        return
    starts, unit = density.target.starts[escaped], density.target.region.unit[0]
    highest = found.value[escaped].argmax()
    origin, part_way = starts[highest], found.point[escaped[highest]].copy()
    along = (np.abs(part_way - origin) / unit).argmax()
    part_way[along] = origin[along] + np.sign(part_way - origin)[along] * _UP_A_SPIKE * unit[along]
    heights = density.values(np.vstack((starts, part_way)))
    best = heights[:-1].argmax()
    on_spike, at_start = (
        height + np.linalg.slogdet(_measured(density, point, height))[1]
        for point, height in ((part_way, heights[-1]), (starts[best], heights[best]))
    )
    if heights[-1] > heights[highest] - _OFF_THE_SPIKE and on_spike < at_start:
        found.point[escaped], found.value[escaped] = starts, heights[:-1]


def _measured(density: Density, point: Array, height: float) -> Array:
    """A factor at a point that is no regular mode."""
    return _probed(density, point, height, _curvature_factor(density, point))


def rescaled(density: Density, proposal: Proposal) -> Proposal:
    """The proposal with each axis as long as the density shows, whatever its curvature said."""
    parts = zip(proposal.centres, density.values(proposal.centres), proposal.factors, strict=True)
    factors = np.array([_probed(density, *part) for part in parts])
    return Proposal.of(proposal.shares, proposal.centres, factors, proposal.heavy)


def skewed_to_bounds(density: Density, proposal: Proposal) -> tuple[Index, Array]:
    """The logarithms that have a long tail towards their bound, and their sds.

    A dispersion has one wherever the rows leave some chance that it is 0.
    """
    places, centre, factor = density.target.logged, proposal.centres[0], proposal.factors[0]
    sds = np.linalg.norm(factor[places], axis=1)
    if not places.size:
        return places, sds
    steps = 3 * (factor[places] / sds[:, None]) @ factor.T
    values = density.values(np.vstack((centre, centre - steps, centre + steps)))
    towards, away = (values[0] - values[1:]).reshape(2, -1)
    is_skewed = away > _SKEWED * towards
    return places[is_skewed], sds[is_skewed]


def recentred(density: Density, proposal: Proposal, rng: np.random.Generator) -> Proposal:
    """Move a single component from the mode to where the gradient averages 0: the bulk.

    In many dimensions a slight skew in each puts the two far apart, and a few gradients show the
    way better than thousands of weights.
    """
    best, best_bound = proposal, -np.inf
    for _ in range(4):
        centre, factor = proposal.centres[0], proposal.factors[0]
        steps = rng.standard_normal((_RECENTRING_PAIRS, proposal.size)) @ factor.T
        found = density.expand(centre + np.concatenate((steps, -steps)), 1)
        move = found.gradient.mean(axis=0) @ factor
        # E log p + the entropy, a lower bound on the evidence, falls where a move overshot.
        bound, length = found.value.mean() + proposal.log_volumes[0], np.linalg.norm(move)
        if not (bound > best_bound - 2 and length < np.inf):
            break
        best, best_bound = proposal, max(bound, best_bound)
        centre = centre + factor @ move * min(1.0, np.sqrt(proposal.size) / 2 / length)
        if length < 0.5:
            return replace(proposal, centres=centre[None])
        factor = _curvature_factor(density, centre, otherwise=factor)
        proposal = Proposal.of(proposal.shares, centre[None], factor[None], proposal.heavy)
    return best


def square_root(covariance: Array) -> Array:
    """A factor F with F Fᵀ = covariance, even where rounding has left that barely positive."""
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        return scaled_root(covariance, floor=1e-15)


def kink_curvature(kinks: Kinks) -> Array:
    """That of the Gaussian with the same variance as a Laplace density, 2 / slope²."""
    return np.diag(kinks.slope.ravel() ** 2 / 2)


def _curvature_factor(density: Density, point: Array, otherwise: Array | None = None) -> Array:
    region = density.target.region
    curvature = -density.expand(point[None], 2).hessian
    curvature[~np.isfinite(curvature)] = 0
    if region.kinks is not None:
        curvature += kink_curvature(region.kinks)
    covariance, concave = invert(curvature, np.zeros((1, len(point)), dtype=bool), region.unit)
    if concave[0]:
        return square_root(covariance[0])
    return np.diag(region.unit[0]) if otherwise is None else otherwise


def _probed(density: Density, centre: Array, height: float, factor: Array) -> Array:
    """Stretch each axis to half the distance at which the log density falls by 2."""
    size = len(centre)
    short, long = np.zeros(2 * size, dtype=np.intp), np.full(2 * size, len(_STRETCHES))
    axes = np.concatenate((factor.T, -factor.T))
    while (long - short).max() > 1:
        middle = (short + long) // 2
        within = density.values(centre + _STRETCHES[middle, None] * axes) > height - 2.1
        short, long = np.where(within, middle, short), np.where(within, long, middle)
    return factor * 0.6 * _STRETCHES[short].reshape(2, size).mean(axis=0)
