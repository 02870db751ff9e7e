"""The posterior of the population's parameters."""

from collections.abc import Sequence

import numpy as np

from estimand.core.engines.draws import Goal, Posterior
from estimand.core.engines.sampling.coordinates import Unconstrained
from estimand.core.engines.sampling.ladder import sample
from estimand.core.engines.target import Sum
from estimand.core.errors import InvalidRequest, NoEstimate, NotConverged
from estimand.core.inference.groups.pooling.neighbourhoods import Axis
from estimand.core.inference.groups.pooling.pool import Pool, PopulationDraws
from estimand.core.inference.groups.pooling.population_likelihood import PopulationLikelihood
from estimand.core.inference.groups.pooling.ridge import sample_along_ridges
from estimand.core.model.model import Model
from estimand.core.model.regions import build_region
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import IDENTITY, LOGIT
from estimand.core.parameters.blocks import Scalars
from estimand.core.parameters.frame import build_frame
from estimand.core.parameters.layout import lay_out
from estimand.core.priors.density import log_prior
from estimand.core.priors.placement import Placed, read_prior
from estimand.core.problem import Problem
from estimand.core.results.common import ModelWarning

# Modes are sought within a factor of 8,000 of the guessed spread, at steps finer than their width.
_SPREADS = np.arange(-9.0, 9.5, 0.5)
_NO_MASS = 20.0  # a mode this far below the highest holds a billionth as much
_FAR = np.array([-300.0, 300.0])  # a log or logit at which an improper prior is a pure power


class Population:
    """The population's parameters, with `fixed` and `prior` read as for any family."""

    def __init__(self, pool: Pool, model: Model, problem: Problem) -> None:
        """`model` is that of the rows."""
        self.pool, self._problem = pool, problem
        fixed = dict(problem.fixed)
        if model.rows.std_errors is not None:
            fixed |= model.layout.fixed  # such rows fix sigma themselves
        self.layout = layout = lay_out([Scalars.standing_alone(pool.parameters)], fixed)
        if not layout.free:
            message = "leaves nothing to pool; drop `pooling`, and give the population as `prior`"
            raise InvalidRequest(("fixed",), message)
        self.prior = read_prior(problem.prior, layout, lambda _: None)
        self.frame = frame = build_frame(layout)
        self.parameters = frame.quantity(layout, layout.reported)
        self._mean, self._spread = (layout.names[p.name].place for p in (pool.mean, pool.spread))
        units = np.where(np.equal(layout.free, self._mean), pool.unit, 1.0)
        self._region = build_region(layout, frame, self.prior, units[None])
        self._likelihood = PopulationLikelihood(pool, frame, units)
        self._log_prior = log_prior(self.prior, layout, frame, jacobian=True)
        self._posterior = Sum([self._likelihood, self._log_prior])

    @property
    def has_evidence(self) -> bool:
        defaults = {placed.name for placed in self.prior.scalars.values() if placed.is_default}
        is_scaled = bool(defaults & self.pool.scaled_defaults)
        return self.prior.proper and self.pool.has_evidence and not is_scaled

    def sample(self, min_ess: float, rng: np.random.Generator) -> Posterior:
        self._refuse_if_improper()
        goal = Goal(
            self.parameters.values,
            min_ess,
            self._problem.level,
            self._problem.quantiles,
            bounded=np.array([link is LOGIT for link in self.parameters.links]),
            evidence=self.has_evidence,
        )
        cost = len(self._likelihood.kinds)
        try:
            found = self._sample_along_ridges(goal, rng, cost)
            return found or sample(self._posterior, self._modes(), self._region, goal, rng, cost)
        except NotConverged as failure:
            raise NotConverged(f"The population could not be sampled: {failure}.") from None

    def draws_of(self, found: Posterior) -> PopulationDraws:
        parameters = self.layout.parameters
        coordinates = self.frame.basis @ found.points.T + self.frame.shift[:, None]
        values = [p.link.to_value(row) for p, row in zip(parameters, coordinates, strict=True)]
        axes = [
            Axis(coordinates[place], parameters[place].link is not IDENTITY)
            for place in sorted(self.layout.free, key=lambda place: place != self._spread)
        ]
        ess = min(found.summary.least_ess, found.draws.effective_size)
        return PopulationDraws(values, axes, found.draws, ess)

    def warnings(self, found: Posterior) -> list[ModelWarning]:
        """Where the caller's prior supplies most of the precision of the population's mean."""
        placed = self.prior.scalars.get(self._mean)
        if placed is None or placed.is_default:
            return []
        own, centre = self.layout.free.index(self._mean), found.weights @ found.points
        variance = found.weights @ (found.points[:, own] - centre[own]) ** 2
        if -self._log_prior.expand(centre[None], 2).hessian[0, own, own] * variance <= 0.5:
            return []
        message = f"The prior says more about {placed.name} than the groups do. Check it."
        return [ModelWarning("prior_dominates", message)]

    def _sample_along_ridges(
        self, goal: Goal, rng: np.random.Generator, cost: float
    ) -> Posterior | None:
        free, on_mean = self.layout.free, self.prior.scalars.get(self._mean)
        places = (
            self.layout.names[p.name].place for p in (self.pool.spread, *self.pool.other_spreads)
        )
        axes = [free.index(place) for place in places if place in free]
        family = on_mean and on_mean.prior.family
        # A heavy-tailed prior can keep a mode of its own beside the data's, at the same spread.
        if not axes or (family and not family.unimodal):
            return None
        target = Unconstrained(self._posterior, self._region, self._inside(self.pool.guess[None]))
        logarithmic = np.array([self.layout.parameters[p].link is not IDENTITY for p in free])
        return sample_along_ridges(target, axes, logarithmic, goal, rng, cost)

    def _modes(self) -> Array:
        """Each peak along the spread, at the data's mean and at the prior's.

        A prior that disagrees with the data makes two modes: one believes it and has a wide
        population, the other overrules it.
        """
        means, placed = [self.pool.guess[self._mean]], self.prior.scalars.get(self._mean)
        if placed and not placed.is_default and placed.prior.proper:
            means.append(self.pool.mean.link.to_coordinate(np.array(placed.prior.centre)))
        grid = np.tile(self.pool.guess, (len(means), len(_SPREADS), 1))
        grid[:, :, self._mean] = np.array(means)[:, None]
        grid[:, :, self._spread] += _SPREADS
        points = self._inside(grid)
        heights = self._posterior.expand(np.concatenate(points)).value.reshape(len(means), -1)
        padded = np.pad(heights, ((0, 0), (1, 1)), constant_values=-np.inf)
        peaks = (heights > padded[:, :-2]) & (heights >= padded[:, 2:])
        peaks &= heights > heights.max(axis=1, keepdims=True) - _NO_MASS
        return points[peaks][np.argsort(-heights[peaks])] if peaks.any() else points[0]

    def _inside(self, coordinates: Array) -> Array:
        """The points of these coordinates, moved clear of the region's bounds."""
        region = self._region
        margin = np.minimum(region.unit / 2, (region.upper - region.lower) / 4)
        return coordinates[..., self.layout.free].clip(region.lower + margin, region.upper - margin)

    def _refuse_if_improper(self) -> None:
        """Where a prior has infinite mass, the likelihood must fall faster than the prior rises."""
        layout, scalars = self.layout, self.prior.scalars
        priors = {layout.parameters[place].name: placed.prior for place, placed in scalars.items()}
        decays = self.pool.decays(priors, layout.fixed)
        for place, placed in scalars.items():
            ends = zip(placed.prior.open_ends, decays[place], strict=True)
            for end, (is_open, decay) in enumerate(ends):
                if is_open and decay <= _growths(placed)[end]:
                    raise NoEstimate(
                        f"The posterior is improper: these groups do not rule out very "
                        f"{('small', 'large')[end]} values of {placed.name}. "
                        "Give it a proper prior."
                    )


def _growths(placed: Placed) -> Sequence[float]:
    """How steeply an improper log prior rises towards the two ends of its log or logit."""
    slopes = np.ones(2) if placed.prior.family is None else placed.prior.limit_kernel(_FAR)[1]
    return list((slopes * placed.power * [-1, 1]).round(12))
