"""A model's posterior by sampling: which prior, which rows and which coordinates it takes."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from estimand.core import work
from estimand.core.engines.draws import Goal, Posterior
from estimand.core.engines.optimise.newton import Optimum
from estimand.core.engines.quantity import Quantity
from estimand.core.engines.sampling.ladder import climb_together, sampling
from estimand.core.engines.sampling.lockstep import Sampling, run_alone, run_together
from estimand.core.engines.target import Target
from estimand.core.errors import NoEstimate, NotConverged, Refusal
from estimand.core.inference.posterior.corners import (
    prior_curvature,
    rounded_for_modes,
    with_rounded_forces,
)
from estimand.core.inference.posterior.fewer_rows import stand_ins
from estimand.core.inference.posterior.funnel import Standardised, has_funnel
from estimand.core.inference.posterior.goal import cost_of, goal_of
from estimand.core.inference.posterior.heavy_tails import Uncentred, uncentred
from estimand.core.inference.posterior.matching import with_matching_defaults
from estimand.core.inference.posterior.multilevel.sampling import sample_multilevel
from estimand.core.inference.posterior.other_modes import mode_starts
from estimand.core.inference.posterior.propriety import improper_problems
from estimand.core.inference.posterior.truncated import needs_proper_defaults, with_proper_defaults
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array

# A mixture's stand-in may take the work of so many draws on all the rows for each effective draw,
# as an easy mixture does. A hard one may be its own fault: a spare component collapses onto a node.
_TRIAL_DRAWS, _LEAST_TRIAL_WORK = 2.0, 20.0
# In rows. Over so many, the work of a draw is not lost in that of the call.
_MEASURED_COST = 20_000

Sampled = tuple[Model, Posterior]
"""One problem's model under the prior that was used, and draws from its posterior."""


def sample_model(model: Model, derived: Sequence[Quantity], rng: np.random.Generator) -> Sampled:
    """The draws' `values` are the model's parameters, followed by the `derived` quantities."""
    *earlier, last = _priors_to_try(model)
    for each in earlier:
        with suppress(NoEstimate, NotConverged):
            return _sample_one(each, derived, rng)
    return _sample_one(last, derived, rng)


def _sample_one(model: Model, derived: Sequence[Quantity], rng: np.random.Generator) -> Sampled:
    (found,) = _sample_each(model, derived, [rng])
    if isinstance(found, Refusal):
        raise found
    return found


def sample_stack(
    model: Model, derived: Sequence[Quantity], streams: Sequence[np.random.Generator]
) -> tuple[Model, list[Sampled | Refusal | None]]:
    """As `sample_model` for each problem, but under the first prior that it would try.

    Returns the stack under that prior too. A problem that would go on to another prior is None.
    """
    first, *others = _priors_to_try(model)
    found = _sample_each(first, derived, streams)
    return first, [None if others and isinstance(each, Refusal) else each for each in found]


def _priors_to_try(model: Model) -> list[Model]:
    """The defaults that cover best come first, and those that are most surely proper last."""
    matching = with_matching_defaults(model)
    proper = with_proper_defaults(matching)
    if proper is not None and needs_proper_defaults(model):
        return [proper]
    fallback = proper or model
    return [matching] if fallback is matching else [matching, fallback]


def _sample_each(
    model: Model, derived: Sequence[Quantity], streams: Sequence[np.random.Generator]
) -> list[Sampled | Refusal]:
    """Propriety, modes and summaries are found for all problems at once. Each draws alone."""
    goal, target = goal_of(model, derived), model.posterior()
    found: dict[int, Sampled | Refusal] = {**improper_problems(model, target)}
    proper = [problem for problem in range(model.n_problems) if problem not in found]
    models = [model.alone(problem) for problem in proper]
    targets = [target if own is model else own.posterior() for own in models]
    starts = list(map(mode_starts, models, targets))
    climbs: Sequence[Optimum | None] = [None] * len(proper)
    if len(proper) > 1:
        stack = model.for_problems(np.array(proper))
        climbs = climb_together(stack.posterior(), starts, stack.region)
    samplings = [
        _explained(own, _sampling(own, own_target, own_starts, own_climbs, goal, streams[problem]))
        for problem, own, own_target, own_starts, own_climbs in zip(
            proper, models, targets, starts, climbs, strict=True
        )
    ]
    found.update(zip(proper, run_together(samplings), strict=True))
    return [found[problem] for problem in range(model.n_problems)]


def _explained(model: Model, steps: Sampling[Posterior]) -> Sampling[Sampled]:
    try:
        return model, (yield from steps)
    except NotConverged as failure:
        doubt = "" if model.prior.proper else " With improper priors the posterior may be improper."
        raise NotConverged(f"The posterior could not be sampled: {failure}.{doubt}") from None


def _sampling(
    model: Model,
    target: Target,
    starts: Array,
    climbs: Optimum | None,
    goal: Goal,
    rng: np.random.Generator,
) -> Sampling[Posterior]:
    cost = cost_of(model)
    if model.hierarchy is not None:
        return sample_multilevel(model, starts, goal, rng)
    for few in stand_ins(model, target, starts, goal.min_ess):
        steps = _straightened(model, few.target, few.starts, goal, rng, cost * few.share)
        with suppress(NotConverged):
            if goal.has_wall:
                found = _on_trial(steps, goal, _work_of_a_draw(target, starts[0], cost))
            else:
                found = yield from steps
            if confirmed := few.confirmed(found, target, goal):
                return confirmed
    return (yield from _straightened(model, target, starts, goal, rng, cost, climbs))


def _on_trial(steps: Sampling[Posterior], goal: Goal, work_of_a_draw: float) -> Posterior:
    with work.Budget(goal.min_ess * max(_TRIAL_DRAWS * work_of_a_draw, _LEAST_TRIAL_WORK)):
        return run_alone(steps)


def _work_of_a_draw(target: Target, point: Array, cost: float) -> float:
    """It is measured, since a censored row can take a hundred times the work of another."""
    points, budget = np.tile(point, (math.ceil(_MEASURED_COST / cost), 1)), work.current()
    before = budget.spent
    target.expand(points)
    return (budget.spent - before) / len(points)


def _straightened(
    model: Model,
    target: Target,
    starts: Array,
    goal: Goal,
    rng: np.random.Generator,
    cost: float,
    climbs: Optimum | None = None,
) -> Sampling[Posterior]:
    """In the model's own coordinates, unless it has a shape that others would straighten."""
    view: Standardised | Uncentred | None = None
    smooth: Target | None = None
    if has_funnel(model):
        centre = model.starts()[-1]
        curvature = prior_curvature(model, model.log_prior_of_points, centre[None])[0]
        view, tails = Standardised.of(model, target, centre, curvature), None
    elif (view := uncentred(model, target, starts)) is not None:
        tails = view.tails
    if (kinks := model.region.kinks) is not None:
        smooth, target = rounded_for_modes(target, kinks), with_rounded_forces(target, kinks)
    if view is None:
        climbs = None if smooth else climbs
        steps = sampling(target, starts, model.region, goal, rng, cost, None, smooth, climbs)
        return (yield from steps)
    smooth, view = smooth and replace(view, target=smooth), replace(view, target=target)
    goal = goal.through(view.to_points)
    found = yield from sampling(view, view.starts, view.region, goal, rng, cost, tails, smooth)
    return replace(found, points=view.to_points(found.points))
