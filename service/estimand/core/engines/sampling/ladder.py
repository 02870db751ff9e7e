"""The choice of sampler: the cheapest that passes its checks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from estimand.core.engines.draws import Goal, Posterior
from estimand.core.engines.optimise.newton import Optimum
from estimand.core.engines.sampling.coordinates import Unconstrained
from estimand.core.engines.sampling.density import Density
from estimand.core.engines.sampling.hmc import hamiltonian
from estimand.core.engines.sampling.importance import ImportanceSampler
from estimand.core.engines.sampling.latents import AtZero, WithPrior, with_latents
from estimand.core.engines.sampling.lockstep import Sampling, run_alone
from estimand.core.engines.sampling.modes import (
    at_modes,
    climb_to_modes,
    recentred,
    skewed_to_bounds,
)
from estimand.core.engines.sampling.plans import FEW
from estimand.core.engines.sampling.proposal import Proposal
from estimand.core.engines.target import Region, Target
from estimand.core.errors import NotConverged
from estimand.core.numerics.arrays import Array

# HMC accepts by differences of about 1. Where rounding is as large, its long search is in vain.
_COARSEST_LOG_DENSITY = 1.0
# In rows. Standardising latent variables takes hundreds of small NumPy calls, for all chains alike.
_LATENT_CALL = 60_000


def sample(
    target: Target,
    starts: Array,
    region: Region,
    goal: Goal,
    rng: np.random.Generator,
    cost: float = 1.0,
) -> Posterior:
    return run_alone(sampling(target, starts, region, goal, rng, cost))


def sampling(
    target: Target,
    starts: Array,
    region: Region,
    goal: Goal,
    rng: np.random.Generator,
    cost: float = 1.0,
    tails: Array | None = None,
    smooth: Target | None = None,
    climbs: Optimum | None = None,
) -> Sampling[Posterior]:
    """Draw from the density `target` over `region`, or raise `NotConverged`.

    Modes are sought from each of `starts` (S, k). `cost` is the work of one evaluation, in rows.
    From 60 on the target is offered float32 points.
    `tails` is, for each coordinate, the size past which to take it on a logarithmic scale, or 0.
    Where `target` has corners, the first proposal comes from a `smooth` density much like it.
    `climbs` are from `starts`, where `climb_together` has made them.
    """
    density = Density(Unconstrained(target, region, starts, tails), max(cost, 1.0))
    guide = density
    if smooth is not None:
        guide = Density(Unconstrained(smooth, replace(region, kinks=None), starts, tails), cost)
    with _within_arithmetic():
        guess = at_modes(guide, climbs)
        if guess.size > FEW and len(guess) == 1:
            density, guess = _made_gaussian(density, guide, guess, rng)
        return (yield from _climb_the_ladder(density, guess, goal, rng))


@np.errstate(all="ignore")
def climb_together(target: Target, starts: Sequence[Array], region: Region) -> list[Optimum]:
    """The search for modes that `sample` begins with, from each stacked problem's `starts`."""
    counts = [len(own) for own in starts]
    owners = np.arange(len(starts)).repeat(counts)
    found = climb_to_modes(Unconstrained(target, region, np.concatenate(starts)), owners)
    return [found.take(own) for own in np.split(np.arange(len(owners)), np.cumsum(counts)[:-1])]


@np.errstate(all="ignore")
def sample_with_latents(
    joint: Target,
    prior: Target,
    starts: Array,
    region: Region,
    latents: tuple[int, int],
    goal: Goal,
    rng: np.random.Generator,
    cost: float,
) -> Posterior:
    """By HMC, where `joint` has latent variables after the parameters that the rest describe.

    `latents` counts those that may be correlated, and then those that are about independent
    standard normal. `joint` needs no second derivatives.
    """
    target = WithPrior(joint, prior, starts.shape[1])
    starts, region = with_latents(starts, region, latents[0])
    leading = Unconstrained(AtZero(target, latents[1], region), region, starts)
    starts, region = with_latents(starts, region, latents[1])
    density = Density(Unconstrained(target, region, starts), cost)
    with _within_arithmetic():
        return hamiltonian(density, at_modes(Density(leading, cost)), goal, rng, _LATENT_CALL)


@contextmanager
def _within_arithmetic() -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError:
        raise NotConverged(
            "its widths differ by more than arithmetic can hold; give more informative priors"
        ) from None


def _made_gaussian(
    density: Density, guide: Density, guess: Proposal, rng: np.random.Generator
) -> tuple[Density, Proposal]:
    """In many dimensions no mixture can be fitted, so the coordinates must suit one Gaussian."""
    places, sds = skewed_to_bounds(guide, guess)
    if places.size:
        density, guide = (
            Density(each.target.softened(guess.centres[0], places, sds), each.cost)
            for each in (density, guide)
        )
        guess = at_modes(guide)
    return density, recentred(guide, guess, rng)


def _climb_the_ladder(
    density: Density, guess: Proposal, goal: Goal, rng: np.random.Generator
) -> Sampling[Posterior]:
    density.approximate_near(guess, rng, goal.log_density_error)
    if found := (yield from ImportanceSampler(density, goal, rng).sampling(guess)):
        return found
    if np.spacing(abs(density.values(guess.centres).max())) > _COARSEST_LOG_DENSITY:
        raise NotConverged(
            "its log density is too large for arithmetic to compare one point with another;"
            " use smaller weights or counts"
        )
    # In so few dimensions a proposal fails only where the mass lies against the wall.
    if goal.has_wall and guess.size <= FEW:
        raise NotConverged(
            "the rows do not tell its components apart; ask for fewer, or give more informative"
            " priors"
        )
    return hamiltonian(density, guess, goal, rng)
