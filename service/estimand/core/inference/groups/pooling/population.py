"""The posterior of the population's parameters, with every group integrated out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from estimand.core.engines.draws import Goal, Posterior
from estimand.core.engines.quantity import Quantity
from estimand.core.engines.sampling.coordinates import Unconstrained
from estimand.core.engines.sampling.ladder import sample
from estimand.core.engines.target import Expansion, Region, Sum, Target
from estimand.core.errors import InvalidRequest, NoEstimate
from estimand.core.inference.groups.pooling.pool import Pool
from estimand.core.inference.groups.pooling.ridge import sample_along_ridge
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, blocks
from estimand.core.numerics.differences import differentiate
from estimand.core.numerics.interpolation import interpolated
from estimand.core.numerics.links import IDENTITY, LOGIT
from estimand.core.parameters.blocks import Scalars
from estimand.core.parameters.frame import Frame, build_frame
from estimand.core.parameters.layout import lay_out
from estimand.core.priors.density import log_prior
from estimand.core.priors.placement import Placed, read_prior
from estimand.core.problem import Problem

MEAN, SPREAD = 0, 1
_STEP = 0.01
_TILE = 1_024
_CHEAP, _FEW_POINTS = 24, 400
_SPREADS = np.arange(-9.0, 9.5, 0.5)
_NEGLIGIBLE = 20.0
_FAR = np.array([-300.0, 300.0])


@dataclass(frozen=True)
class Integrated:
    """The log likelihood of the population's parameters, as a `Target`."""

    pool: Pool
    frame: Frame
    unit: Array

    @cached_property
    def kinds(self) -> Index:
        return np.flatnonzero(self.pool.has_rows)

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        columns = points.T.astype(float)
        if not order:
            costly = len(columns) == 2 and len(self.kinds) > _CHEAP and len(points) > _FEW_POINTS
            return Expansion(interpolated(self._value, columns) if costly else self._value(columns))
        found = differentiate(
            lambda *moved: self._value(np.reshape(moved, (len(moved), -1))).reshape(moved[0].shape),
            list(columns),
            list(_STEP * self.unit),
            order,
        )
        gradient = np.stack(found.first, axis=1)
        if order < 2:
            return Expansion(found.value, gradient)
        hessian = np.empty((*gradient.shape, len(columns)))
        for i, row in enumerate(found.second):
            for j, entry in enumerate(row):
                hessian[:, i, j] = hessian[:, j, i] = entry
        return Expansion(found.value, gradient, hessian)

    def _value(self, free: Array) -> Array:
        """At points (k, N). Kinds are in order of size, so each tile takes its fastest formula."""
        pool = self.pool
        coordinates = self.frame.basis @ free + self.frame.shift[:, None]
        total = np.full(free.shape[1], pool.constant) + pool.log_shared(list(coordinates))
        for tile in blocks(len(self.kinds), values=_TILE):
            kinds = self.kinds[tile]
            repeats = pool.repeats[kinds].astype(float)
            for block in blocks(len(total), len(kinds)):
                total[block] += (
                    pool.log_marginal(list(coordinates[:, block, None]), kinds) @ repeats
                )
        return np.where(total < np.inf, total, -np.inf)


class Population:
    """The population's parameters, with `fixed` and `prior` read as for any family."""

    def __init__(self, pool: Pool, model: Model, problem: Problem) -> None:
        self.pool, self._problem = pool, problem
        fixed = problem.fixed if model.rows.std_errors is None else {**problem.fixed, "sigma": 1.0}
        self.layout = layout = lay_out([Scalars.standing_alone(pool.parameters)], fixed)
        if not layout.free:
            message = "leaves nothing to pool; drop `pooling`, and give the population as `prior`"
            raise InvalidRequest(("fixed",), message)
        self.prior = read_prior(problem.prior, layout, lambda _: None)
        self._frame = build_frame(layout)
        self.parameters: Quantity = self._frame.quantity(layout, layout.reported)

    @property
    def has_evidence(self) -> bool:
        defaults = {placed.name for placed in self.prior.scalars.values() if placed.is_default}
        return self.prior.proper and not defaults & self.pool.scaled_defaults

    def _coordinates(self, points: Array) -> Array:
        """Of every parameter, fixed ones too: (parameters, N)."""
        return self._frame.basis @ points.T + self._frame.shift[:, None]

    def values(self, points: Array) -> list[Array]:
        pairs = zip(self.layout.parameters, self._coordinates(points), strict=True)
        return [parameter.link.to_value(coordinate) for parameter, coordinate in pairs]

    def sample(self, min_ess: float, rng: np.random.Generator) -> Posterior:
        self._refuse_if_improper()
        problem, region = self._problem, self._region()
        likelihood = Integrated(self.pool, self._frame, region.unit[0])
        target = Sum([likelihood, log_prior(self.prior, self.layout, self._frame, jacobian=True)])
        goal = Goal(
            self.parameters.values,
            min_ess,
            problem.level,
            problem.quantiles,
            bounded=np.array([link is LOGIT for link in self.parameters.links]),
            evidence=self.has_evidence,
        )
        cost, free, found = len(likelihood.kinds), list(self.layout.free), None
        if SPREAD in free and not self._may_have_two_means():
            start = _inside(self.pool.guess[None, free], region)
            logarithmic = np.array([self.layout.parameters[p].link is not IDENTITY for p in free])
            unconstrained = Unconstrained(target, region, start)
            found = sample_along_ridge(
                unconstrained, free.index(SPREAD), logarithmic, goal, rng, cost
            )
        return found or sample(target, self._starts(target, region), region, goal, rng, cost)

    def _may_have_two_means(self) -> bool:
        """A heavy-tailed prior can keep a mode of its own beside the data's, at the same spread."""
        placed = self.prior.scalars.get(MEAN)
        family = placed and placed.prior.family
        return bool(family and not family.unimodal)

    def _region(self) -> Region:
        layout = self.layout
        ends = np.empty((2, 1, layout.size))
        for j, place in enumerate(layout.free):
            placed, link = self.prior.scalars[place], layout.parameters[place].link
            ends[:, 0, j] = link.to_coordinate(np.array(placed.prior.bounds)) / placed.power
        unit = np.array([[self.pool.unit if place == MEAN else 1.0 for place in layout.free]])
        return Region(ends[0], ends[1], unit)

    def _starts(self, target: Target, region: Region) -> Array:
        """Each peak along the spread, at the data's mean and at the prior's.

        A prior that disagrees with the data makes two modes: one believes it and has a wide
        population, the other overrules it.
        """
        free = list(self.layout.free)
        means = [self.pool.guess[MEAN]]
        if (
            (placed := self.prior.scalars.get(MEAN))
            and not placed.is_default
            and placed.prior.proper
        ):
            link = self.layout.parameters[MEAN].link
            means.append(link.to_coordinate(np.array(placed.prior.centre)))
        grid = np.tile(self.pool.guess, (len(means), len(_SPREADS), 1))
        grid[:, :, MEAN] = np.array(means)[:, None]
        grid[:, :, SPREAD] += _SPREADS
        points = _inside(grid[:, :, free], region)
        heights = target.expand(points.reshape(-1, len(free))).value.reshape(len(means), -1)
        edge = np.full((len(means), 1), -np.inf)
        before, after = np.hstack((edge, heights[:, :-1])), np.hstack((heights[:, 1:], edge))
        peaks = (heights > before) & (heights >= after)
        peaks &= heights > heights.max(axis=1, keepdims=True) - _NEGLIGIBLE
        return points[peaks][np.argsort(-heights[peaks])] if peaks.any() else points[0]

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


def _inside(points: Array, region: Region) -> Array:
    margin = np.minimum(0.5 * region.unit, (region.upper - region.lower) / 4)
    return points.clip(region.lower + margin, region.upper - margin)


def _growths(placed: Placed) -> Sequence[float]:
    """How steeply an improper log prior rises towards the two ends of its log or logit."""
    slopes = np.ones(2) if placed.prior.family is None else placed.prior.limit_kernel(_FAR)[1]
    return list((slopes * placed.power * [-1, 1]).round(12))
