"""The population as a model of its own, whose likelihood has every group integrated out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estimand.core.engines.draws import Goal, Posterior
from estimand.core.engines.sampling.coordinates import Unconstrained
from estimand.core.engines.sampling.funnels import Funnel, sample_funnels
from estimand.core.engines.sampling.ladder import sample
from estimand.core.engines.target import Region, Sum, Target
from estimand.core.errors import InvalidRequest, NotConverged
from estimand.core.inference.groups.pooling.neighbourhoods import Axis
from estimand.core.inference.groups.pooling.pool import MEAN, SPREAD, Pool, PopulationDraws
from estimand.core.inference.groups.pooling.population_likelihood import PopulationLikelihood
from estimand.core.inference.groups.pooling.propriety import refuse_if_improper
from estimand.core.inference.posterior.goal import goal_of, has_evidence
from estimand.core.inference.posterior.other_modes import mode_starts
from estimand.core.model.model import Model
from estimand.core.model.regions import build_region
from estimand.core.model.specification import Specification
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import IDENTITY
from estimand.core.parameters.blocks import Scalars
from estimand.core.parameters.layout import lay_out
from estimand.core.priors.reading import read_prior
from estimand.core.problem import Problem
from estimand.core.results.common import ModelWarning

# The proposal's share that covers tails which Laplace's method misses. With hundreds of groups it
# misses little, and far draws are the only ones that cost a pass over them.
_CAUCHY_SHARE, _CAUCHY_SHARE_OF_MANY = 0.2, 0.03


@dataclass(frozen=True)
class Population(Model):
    """Its family and rows are the groups', and its parameters are those of the `pool`."""

    pool: Pool

    @staticmethod
    def of(pool: Pool, members: Model, problem: Problem) -> "Population":
        """`fixed` and `prior` are read as for any family."""
        fixed = dict(problem.fixed)
        if members.rows.std_errors is not None:
            fixed |= members.layout.fixed  # such rows fix sigma themselves
        layout = lay_out([Scalars.standing_alone(pool.parameters)], fixed)
        if not layout.free:
            message = "leaves nothing to pool; drop `pooling`, and give the population as `prior`"
            raise InvalidRequest(("fixed",), message)
        scaled = {
            p.name: p.default_prior for p in pool.parameters if p.name in pool.scaled_defaults
        }
        prior = read_prior(problem.prior, layout, scaled_defaults=lambda: scaled)
        return Population(problem, Specification(members.family, layout, prior), members.rows, pool)

    @cached_property
    def kernel(self) -> PopulationLikelihood:
        return PopulationLikelihood(self.pool, self.frame, self.region.unit[0])

    @property
    def _kernel_constant(self) -> Array:
        return np.array([self.pool.constant])

    @cached_property
    def guesses(self) -> Array:
        """Clear of the region's bounds."""
        region = self.region
        margin = np.minimum(region.unit / 2, (region.upper - region.lower) / 4)
        guess = self.pool.guess[self.layout.free]
        return guess.clip(region.lower + margin, region.upper - margin)[None]

    @cached_property
    def region(self) -> Region:
        units = np.where(np.equal(self.layout.free, MEAN), self.pool.unit, 1.0)
        return build_region(self.layout, self.frame, self.prior, units[None])

    @property
    def has_evidence(self) -> bool:
        return has_evidence(self) and self.pool.has_evidence

    def draw(self, min_ess: float, rng: np.random.Generator) -> Posterior:
        refuse_if_improper(self.pool, self.layout, self.prior)
        goal = replace(goal_of(self, []), min_ess=min_ess, evidence=self.has_evidence)
        target = self.posterior()
        try:
            found = self._sample_funnels(target, goal, rng)
            return found or sample(target, mode_starts(self, target), self.region, goal, rng)
        except NotConverged as failure:
            raise NotConverged(f"The population could not be sampled: {failure}.") from None

    def draws_of(self, found: Posterior) -> PopulationDraws:
        parameters = self.layout.parameters
        coordinates = self.frame.basis @ found.points.T + self.frame.shift[:, None]
        values = [p.link.to_value(row) for p, row in zip(parameters, coordinates, strict=True)]
        axes = [
            Axis(coordinates[place], parameters[place].link is not IDENTITY)
            for place in sorted(self.layout.free, key=lambda place: place != SPREAD)
        ]
        ess = min(found.summary.least_ess, found.draws.effective_size)
        return PopulationDraws(values, axes, found.draws, ess)

    def warnings(self, found: Posterior) -> list[ModelWarning]:
        """Where the caller's prior supplies most of the precision of the population's mean."""
        placed = self.prior.scalars.get(MEAN)
        if placed is None or placed.is_default:
            return []
        centre = found.weights @ found.points
        variance = found.weights @ (found.points[:, MEAN] - centre[MEAN]) ** 2
        curvature = -self.log_prior_of_points.expand(centre[None], 2).hessian[0, MEAN, MEAN]
        message = f"The prior says more about {placed.name} than the groups do. Check it."
        return [ModelWarning("prior_dominates", message)] if curvature * variance > 0.5 else []

    def _sample_funnels(
        self, target: Target, goal: Goal, rng: np.random.Generator
    ) -> Posterior | None:
        on_mean, funnels = self.prior.scalars.get(MEAN), list(self._funnels())
        family = on_mean and on_mean.prior.family
        # A heavy-tailed prior can keep a mode of its own beside the data's, at the same spread.
        if not funnels or (family and not family.unimodal):
            return None
        start, prior, region = self.guesses[0], self.log_prior_of_points, self.region
        logarithmic = np.array([each.link is not IDENTITY for each in self.layout.free_parameters])
        guide, heavy = None, _CAUCHY_SHARE
        # A prior at odds with the groups may have a second mode, which no quadratic would show.
        has_guide = self.kernel.is_nearly_normal and len(mode_starts(self, target)) == 1
        if has_guide and (found := self.kernel.quadratic_near(prior, start, region)):
            quadratic, start = found
            guide = Unconstrained(Sum([quadratic, prior]), region, start)
            heavy = _CAUCHY_SHARE_OF_MANY
        free = Unconstrained(target, region, start)
        return sample_funnels(free, funnels, logarithmic, goal, rng, heavy, guide)

    def _funnels(self) -> Iterator[Funnel]:
        """One for each spread that is free. The last takes the coordinates that are left over."""
        free = list(self.layout.free)
        pairs, left = [pair for pair in self.pool.funnels if pair[0] in free], set(free)
        for spread, mean in pairs:
            others = left - {spread} if spread == pairs[-1][0] else left & {mean}
            left -= {spread, *others}
            yield Funnel(free.index(spread), sorted(map(free.index, others)))
