"""Many-chain HMC, for posteriors that no proposal covers."""

import math
from dataclasses import dataclass

import numpy as np

from estimand.core.engines.diagnostics.summaries import summarise
from estimand.core.engines.draws import MAX_R_HAT, Draws, Goal, Posterior, capacity
from estimand.core.engines.sampling.bridge import bridge_evidence
from estimand.core.engines.sampling.density import Density
from estimand.core.engines.sampling.proposal import Proposal
from estimand.core.engines.sampling.trajectory import State, transition
from estimand.core.engines.sampling.warmup import Effort, Tuning, first_tuning, warmed_up
from estimand.core.engines.sampling.whitening import Whitened
from estimand.core.errors import NotConverged
from estimand.core.numerics.arrays import Array

# Most posteriors pass at the first, so the costly ones are tried only after a failure.
_EFFORTS = (
    Effort(
        windows=(3, 3, 3),
        acceptance=(0.97, 0.78),
        duration=1.9,
        jitter=0.1,
        max_leaps=12,
        divergent_share=0.002,
        patience=20,
    ),
    Effort(
        windows=(15, 25, 10),
        acceptance=(0.9, 0.9),
        duration=2.5,
        jitter=0.25,
        max_leaps=48,
        divergent_share=0.005,
        patience=60,
    ),
    Effort(
        windows=(40, 80, 30),
        acceptance=(0.96, 0.96),
        duration=4.0,
        jitter=0.25,
        max_leaps=128,
        divergent_share=0.02,
    ),
)
# In log density for each coordinate. Chains that have found the posterior differ by about 1, even
# in a funnel. All start near a mode, so a warm-up that leaves them this far apart had a false one.
_ASTRAY = 1e5
# For each effective draw that is asked for, so that a well-tuned run usually needs no second.
_FIRST_DRAWS = 2.6
# A shorter chain says little of its own autocorrelation.
_LEAST_LENGTH = 32
# Dimensions in which a mixture proposal fits nearly any posterior that can be sampled.
_FITTED_BY_MIXTURES = 4
# The overhead of one NumPy evaluation, in rows.
_WORK_A_CALL = 20_000
# Chains from one start: enough to compare within a nest, and few enough to warm up cheaply.
_NEST_SIZES = (4, 16)


@dataclass(frozen=True, slots=True)
class _Chains:
    state: State
    points: Array
    """(length, chains, k), whitened like the state and in its precision."""
    values: Array
    divergences: int


def hamiltonian(
    density: Density,
    guess: Proposal,
    goal: Goal,
    rng: np.random.Generator,
    call_cost: float = _WORK_A_CALL,
) -> Posterior:
    """Tune with more and more care until the chains pass their checks.

    `call_cost` is the work, in rows, that is worth one call of the density.
    """
    # More chains share the overhead of a call; fewer share the warm-up.
    nest = int(np.clip(call_cost / (density.cost + 2 * guess.size), *_NEST_SIZES))
    tuning = first_tuning(density, guess, nest, rng)
    # In few dimensions mixtures have failed already, and the last effort only delays the refusal.
    efforts = _EFFORTS[:-1] if tuning.state.points.shape[1] <= _FITTED_BY_MIXTURES else _EFFORTS
    for effort in efforts:
        tuning = warmed_up(density, tuning, effort, rng)
        if not np.ptp(tuning.state.values) < _ASTRAY * tuning.state.points.shape[1]:
            found: Posterior | str = "HMC's chains did not find the bulk of it"
            break
        found = _sample(density, tuning, effort, goal, nest, rng)
        if isinstance(found, Posterior):
            return found
        if not np.ptp(tuning.whitening.to_points(tuning.state.points), axis=0).all():
            # No chain has left one value of some coordinate, and no tuning can make it.
            found = "it is narrower than arithmetic can resolve"
            break
    raise NotConverged(f"{found}; give more informative priors, or simplify the model")


def _sample(
    density: Density,
    tuning: Tuning,
    effort: Effort,
    goal: Goal,
    nest: int,
    rng: np.random.Generator,
) -> Posterior | str:
    """The posterior, or the check that failed."""
    count, size = tuning.state.points.shape
    chains = _Chains(tuning.state, np.empty((0, count, size)), np.empty((0, count)), 0)
    room = capacity(size + len(tuning.whitening.factor))
    wanted = min(max(_FIRST_DRAWS * goal.min_ess, _LEAST_LENGTH * count), room)
    while True:
        length = 2 * math.ceil(wanted / count / 2)
        allowed = effort.divergent_share * (count * length)
        chains = _extended(density, chains, tuning, length, allowed, rng)
        total = chains.values.size
        if chains.divergences > allowed:
            return f"{chains.divergences} of {total} HMC trajectories diverged"
        free = tuning.whitening.to_points(chains.points.reshape(total, size))
        by_coordinate = np.ascontiguousarray(free.reshape(length, count, size).T, dtype=float)
        points = density.target.to_points(by_coordinate.reshape(size, total).T)
        values, draws = goal.values(points), Draws(np.full(total, 1 / total), count, "chains", nest)
        summary = summarise(values, draws, goal.level, goal.quantiles, goal.bounded)
        ess, r_hat = summary.least_ess, summary.greatest_r_hat
        # R-hat − 1 falls as 1 / draws in chains that mix.
        shortfall = max(goal.min_ess / ess, (r_hat - 1) / (MAX_R_HAT - 1))
        if shortfall <= 1:
            break
        room = capacity(size + values.shape[1])
        if total + 2 * count > room or total > effort.patience * ess:
            return f"{total} HMC draws gave an ESS of {ess:.0f} and an R-hat of {r_hat:.3f}"
        wanted = min(total * min(1.2 * shortfall, 10), room)
    evidence = np.nan, np.nan
    if goal.evidence:
        evidence = bridge_evidence(density, chains.points, chains.values, tuning, rng)
    return Posterior(
        points, draws, values, summary, *evidence, "hmc", divergences=chains.divergences
    )


def _extended(
    density: Density,
    chains: _Chains,
    tuning: Tuning,
    length: int,
    allowed: float,
    rng: np.random.Generator,
) -> _Chains:
    """To `length`, or only until more trajectories have diverged than are `allowed`."""
    (done, count, size), kind = chains.points.shape, chains.state.points.dtype
    points, values = np.empty((length, count, size), dtype=kind), np.empty((length, count))
    points[:done], values[:done] = chains.points, chains.values
    state, divergences = chains.state, chains.divergences
    whitened = Whitened(density, tuning.whitening)
    for iteration in range(done, length):
        moved = transition(whitened, state, tuning.step_at(iteration), tuning.leaps, rng)
        state, divergences = moved.state, divergences + int(np.count_nonzero(moved.diverged))
        points[iteration], values[iteration] = state.points, state.values
        if divergences > allowed:
            points, values = points[: iteration + 1], values[: iteration + 1]
            break
    return _Chains(state, points, values, divergences)
