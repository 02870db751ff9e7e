"""Sampling the parameters alone, under an exact integral or a quadrature that has settled."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from estimand.core.engines.draws import Goal, Posterior
from estimand.core.engines.sampling.ladder import sample
from estimand.core.engines.target import Expansion, Sum, Target
from estimand.core.inference.posterior.multilevel.level_draws import draw_effects
from estimand.core.inference.posterior.multilevel.standardised import Standardised
from estimand.core.inference.posterior.multilevel.whitened import Whitened
from estimand.core.model.multilevel.integrals.gaussian import GaussianIntegral
from estimand.core.model.multilevel.integrals.quadrature import Quadrature
from estimand.core.model.multilevel.integrals.rules import NODE_COUNTS
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.numerics.arrays import Array, Index, blocks

# Normal scores of the posterior of an sd, at which its integral is checked.
_CHECKED_SCORES = np.linspace(-1.5, 3.0, 10)
# In the log density, over √(the posterior's mass beyond): then no mean or quantile moves by more
# than a hundredth of an sd, which is half of its Monte Carlo error at the default `min_ess`.
_TOLERANCE = 0.005
# Of the effects' variance to a level's noise. Past it the exact integral has under three digits,
# with crossed factors or with coefficients as far out as such effects allow.
_GREATEST_RATIO = 1e13
# Of that ratio at the start. It leaves an sd room to be 1,000 times as great.
_GREATEST_USUAL_RATIO = 1e7
# From so many effective levels, the posterior is all but normal as it stands.
_NO_FUNNEL = 100
_HELD_VALUES = 2**19


def sample_standardised(view: Whitened, goal: Goal, rng: np.random.Generator) -> Posterior | None:
    """For normal rows. None where there is no funnel to straighten, or no proposal covers it."""
    likelihood = _WithinReach(view.marginal)
    is_in_reach = likelihood.ratios(view.starts[:1])[0] < _GREATEST_USUAL_RATIO
    if view.effective_levels > _NO_FUNNEL or not is_in_reach:
        return None
    standardised = Standardised.of(view)

    def values(points: Array) -> Array:
        whitened, log_jacobian = standardised.to_whitened(points)
        value = standardised.log_prior(whitened) + log_jacobian
        inside = value > -np.inf
        value[inside] += likelihood.expand(whitened[inside]).value
        return np.where(inside, value, -np.inf)

    sampler, cost = standardised.sampler(values), view.marginal.integral.cost
    drawn = standardised.sample(sampler, values, cost, goal, rng)
    return drawn[0] if drawn else None


def sample_exact(view: Whitened, goal: Goal, rng: np.random.Generator) -> Posterior:
    """For normal rows."""
    marginal = view.marginal
    likelihood = _WithinReach(marginal) if view.hierarchy.effects.rest else marginal
    return _sample(view, likelihood, marginal.integral.cost, goal, rng)


def _sample(
    view: Whitened, likelihood: Target, cost: float, goal: Goal, rng: np.random.Generator
) -> Posterior:
    target = Sum([likelihood, *view.log_prior.parts], view.log_prior.constant)
    return sample(target, view.starts, view.region, goal, rng, cost)


@dataclass(frozen=True, slots=True)
class _WithinReach:
    """Spares normal rows' integral the draws so far out that they would spoil a whole batch."""

    marginal: MarginalLikelihood

    def ratios(self, points: Array) -> Array:
        integral = self.marginal.integral
        assert isinstance(integral, GaussianIntegral)
        log_variance = 2 * (points @ integral.log_sd[:-1] + integral.log_sd[-1])
        total = sum(np.trace(each) for each in self.marginal.covariances(points))
        # `least_variance` is 1e-12 of a level's noise, as a share of the rows' variance.
        return total * np.exp(-log_variance) * 1e-12 / integral.least_variance

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        if order:
            return self.marginal.expand(points, order, problems)
        value, near = np.full(len(points), -np.inf), self.ratios(points) < _GREATEST_RATIO
        value[near] = self.marginal.expand(points[near]).value
        return Expansion(value)


def sample_by_quadrature(view: Whitened, goal: Goal, rng: np.random.Generator) -> Posterior | None:
    """With more nodes until they settle over the draws themselves; None if they never do."""
    (form,), levels = view.forms, view.hierarchy.factors[0].levels
    checked = view.starts[:1].repeat(len(_CHECKED_SCORES), axis=0)
    # Before there are draws: an sd's relative error is commonly 1 / √levels.
    checked[:, form.coordinates] *= np.exp(np.outer(_CHECKED_SCORES, form.is_sd) / np.sqrt(levels))
    used, found, goal = None, None, replace(goal, log_density_error=_TOLERANCE)
    while (settled := _settled(used or view.marginal, view.region.clip(checked))) is not used:
        if settled is None:
            return None
        used, found = settled, _sample(view, settled, settled.integral.cost, goal, rng)
        order = np.trace(view.covariances(found.points)[0]).argsort()
        places = found.weights[order].cumsum().searchsorted(special.ndtr(_CHECKED_SCORES))
        checked = found.points[order[places]]
    return found


def _settled(marginal: MarginalLikelihood, points: Array) -> MarginalLikelihood | None:
    """With the fewest nodes, from its own count up, that about twice as many agree with."""
    integral = marginal.integral
    assert isinstance(integral, Quadrature)
    counts = [n for n in NODE_COUNTS[integral.width] if n >= integral.nodes]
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


def effects_given(
    marginal: MarginalLikelihood, points: Array, rng: np.random.Generator
) -> list[Array]:
    """One draw at each point: for each factor, (q, B, levels)."""
    integral, covariances = marginal.integral, marginal.covariances(points)
    if isinstance(integral, Quadrature):
        return [draw_effects(integral, points, covariances[0], rng)]
    assert isinstance(integral, GaussianIntegral)
    found = [
        integral.draw_effects(points[at], [each[:, :, at] for each in covariances], rng)
        for at in blocks(len(points), integral.cost, _HELD_VALUES)
    ]
    return [np.hstack(parts) for parts in zip(*found, strict=True)]
