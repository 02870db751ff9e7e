"""The choice between sampling the marginal posterior, and the effects along with the parameters.

Only an exact or a settled integral may serve the first. Laplace's approximation never does: it only
shapes the coordinates of the second.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from estimand.core.engines.draws import Goal, Posterior, capacity
from estimand.core.engines.sampling.ladder import sample, sample_with_latents
from estimand.core.engines.target import Expansion, Sum
from estimand.core.errors import NotConverged
from estimand.core.inference.posterior.multilevel.effects import (
    check_effects,
    field_needing_effects,
)
from estimand.core.inference.posterior.multilevel.whitened import Whitened
from estimand.core.model.model import Model
from estimand.core.model.multilevel.joint_density import JointDensity
from estimand.core.model.multilevel.level_draws import draw_effects
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.model.multilevel.nodes import NODE_COUNTS
from estimand.core.model.multilevel.normal_rows import GaussianIntegral
from estimand.core.model.multilevel.quadrature import Quadrature
from estimand.core.numerics.arrays import Array, Index, blocks

# HMC takes some ten passes over the rows for each draw, where the exact integral takes about as
# many over its dense block: past this ratio of their sizes, HMC is the cheaper.
_DENSE_CELLS_A_ROW = 8
# Below this many effects, a dense block costs less than HMC's calls do.
_SMALL_DENSE = 50
# Quadrature passes over the rows more often than HMC does. It is the cheaper where they are so few
# that calls are all the cost, or the levels so many that the posterior is all but normal.
_FEW_ROWS, _MANY_LEVELS = 100, 400
# Normal scores of the posterior of an sd, at which its integral is checked.
_CHECKED_SCORES = np.linspace(-1.5, 3.0, 10)
# In the log density, over √(the posterior's mass beyond): then no mean or quantile moves by more
# than a hundredth of an sd, which is half of its Monte Carlo error at the default `min_ess`.
_TOLERANCE = 0.005
# Effects whose variance is 1e13 times a level's noise leave crossed factors three digits at most.
_GREATEST_RATIO = 1e25
# For each effective draw, at best.
_LEAST_DRAWS = 1.5
_HELD_VALUES = 2**19


def sample_multilevel(
    model: Model, starts: Array, goal: Goal, rng: np.random.Generator
) -> Posterior:
    """Its `latent` holds each factor's effects, if the request needs them."""
    view, with_effects = Whitened.of(model, starts), field_needing_effects(model) is not None
    check_effects(model, round(_LEAST_DRAWS * goal.min_ess))
    values = goal.values
    goal = replace(goal, values=lambda whitened: values(view.to_points(whitened)))
    marginal = replace(view.hierarchy.first_target(), charts=view.charts)
    can_join, found = _joint_room(view) >= 2 * goal.min_ess, None
    try:
        if isinstance(marginal.integral, GaussianIntegral) and not (can_join and _is_dense(view)):
            found = _sample_marginal(view, marginal, goal, rng)
        elif isinstance(marginal.integral, Quadrature) and (not can_join or _suits_nodes(view)):
            found = _sample_by_quadrature(view, marginal, goal, rng)
    except NotConverged:
        if not can_join:
            raise
    if found is None:
        found = _sample_joint(view, goal, with_effects, rng)
    elif with_effects:
        check_effects(model, len(found.points))
        found = replace(found, latent=_effects_given(marginal, found.points, rng))
    return replace(found, points=view.to_points(found.points))


def _is_dense(view: Whitened) -> bool:
    rest, rows = view.hierarchy.effects.rest, view.hierarchy.effects.transposed.shape[1]
    return rest > _SMALL_DENSE and rest**2 > _DENSE_CELLS_A_ROW * rows


def _suits_nodes(view: Whitened) -> bool:
    (factor,) = view.hierarchy.factors
    return factor.width == 1 and (len(factor.codes) <= _FEW_ROWS or factor.levels >= _MANY_LEVELS)


def _sample_marginal(
    view: Whitened, marginal: MarginalLikelihood, goal: Goal, rng: np.random.Generator
) -> Posterior:
    is_normal = isinstance(marginal.integral, GaussianIntegral)
    likelihood = _WithinReach(marginal) if is_normal else marginal
    target = Sum([likelihood, *view.log_prior.parts], view.log_prior.constant)
    return sample(target, view.starts, view.region, goal, rng, marginal.integral.cost)


@dataclass(frozen=True, slots=True)
class _WithinReach:
    """Spares normal rows' integral the draws so far out that they would spoil a whole batch."""

    marginal: MarginalLikelihood

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        marginal, integral = self.marginal, self.marginal.integral
        assert isinstance(integral, GaussianIntegral)
        if order or not integral.columns.products.design.rest:
            return marginal.expand(points, order, problems)
        log_variance = 2 * (points @ integral.log_sd[:-1] + integral.log_sd[-1])
        total = sum(np.trace(each) for each in marginal.covariances(points))
        # `least_variance` is 1e-12 of a level's noise, as a share of the rows' variance.
        near = total * np.exp(-log_variance) < _GREATEST_RATIO * integral.least_variance
        value = np.full(len(points), -np.inf)
        value[near] = marginal.expand(points[near]).value
        return Expansion(value)


def _sample_by_quadrature(
    view: Whitened, marginal: MarginalLikelihood, goal: Goal, rng: np.random.Generator
) -> Posterior | None:
    """With more nodes until they settle over the draws themselves; None if they never do."""
    (chart,), levels = view.charts, view.hierarchy.factors[0].levels
    checked = view.starts[:1].repeat(len(_CHECKED_SCORES), axis=0)
    # Before there are draws: an sd's relative error is commonly 1 / √levels.
    is_sd = chart.basis[: len(chart.root)].any(axis=0)
    checked[:, chart.coordinates] *= np.exp(np.outer(_CHECKED_SCORES, is_sd) / np.sqrt(levels))
    used, found, goal = None, None, replace(goal, log_density_error=_TOLERANCE)
    while (settled := _settled(used or marginal, view.region.clip(checked))) is not used:
        if settled is None:
            return None
        used, found = settled, _sample_marginal(view, settled, goal, rng)
        order = np.trace(view.covariances(found.points)[0]).argsort()
        places = found.weights[order].cumsum().searchsorted(special.ndtr(_CHECKED_SCORES))
        checked = found.points[order[places]]
    return found


def _settled(marginal: MarginalLikelihood, points: Array) -> MarginalLikelihood | None:
    """With the fewest nodes, from its own count up, that about twice as many agree with."""
    integral = marginal.integral
    assert isinstance(integral, Quadrature)
    counts = [n for n in NODE_COUNTS[len(integral.runs[0].columns)] if n >= integral.nodes]
    rules = [
        marginal,
        *(replace(marginal, integral=replace(integral, nodes=n)) for n in counts[1:]),
    ]
    tolerances, values = _TOLERANCE / np.sqrt(special.ndtr(-_CHECKED_SCORES)), []
    for place, rule in enumerate(rules):
        values.append(rule.expand(points).value)
        if place > 1 and (np.abs(values[-1] - values[-3]) < tolerances).all():
            return rules[place - 2]
    return None


def _effects_given(
    marginal: MarginalLikelihood, points: Array, rng: np.random.Generator
) -> list[Array]:
    integral, covariances = marginal.integral, marginal.covariances(points)
    if isinstance(integral, Quadrature):
        return [draw_effects(integral, points, covariances[0], rng)]
    assert isinstance(integral, GaussianIntegral)
    found = [
        integral.draw_effects(points[at], [each[:, :, at] for each in covariances], rng)
        for at in blocks(len(points), integral.cost, _HELD_VALUES)
    ]
    return [np.hstack(parts) for parts in zip(*found, strict=True)]


def _joint_room(view: Whitened) -> int:
    """How many draws of the parameters and effects fit in memory."""
    return capacity(view.starts.shape[1] + sum(factor.size for factor in view.hierarchy.factors))


def _sample_joint(
    view: Whitened, goal: Goal, with_effects: bool, rng: np.random.Generator
) -> Posterior:
    if 2 * goal.min_ess > (room := _joint_room(view)):
        raise NotConverged(
            "the effects have no exact integral, and are too many to hold a draw of each; "
            f"lower min_ess to {room // 2}, or use /v1/map"
        )
    hierarchy, design = view.hierarchy, view.hierarchy.effects
    joint = JointDensity.near(view.starts[:1], hierarchy.laplace(), view.charts)
    counts, cost = (design.rest, design.largest.size), design.transposed.shape[1] + 2 * joint.size
    found = sample_with_latents(
        joint, view.log_prior, view.starts, view.region, counts, goal, rng, cost
    )
    return replace(found, latent=joint.effects_at(found.points)) if with_effects else found
