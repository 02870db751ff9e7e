"""What engines take from a specification and its rows: targets, a region, and starts."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from estimand.core.data.rows import Rows
from estimand.core.design.conditioning import Regression
from estimand.core.engines.optimise.derivative_free import make_feasible
from estimand.core.engines.target import Constants, Region, Sum, Target
from estimand.core.model.building import read_model
from estimand.core.model.labelling import Labelling
from estimand.core.model.multilevel.hierarchy import Hierarchy
from estimand.core.model.multilevel.identification import refuse_if_unidentified
from estimand.core.model.multilevel.pilot import Pilot, run_pilot
from estimand.core.model.multilevel.working import WorkingModel
from estimand.core.model.observed import Observed
from estimand.core.model.regions import build_region, close_region, coordinate_units, data_bounds
from estimand.core.model.regression_starts import regression_guesses
from estimand.core.model.specification import Specification
from estimand.core.model.starts import family_guesses, with_prior_centres
from estimand.core.numerics.arrays import Array, Index
from estimand.core.parameters.blocks import blocks_of
from estimand.core.parameters.layout import lay_out
from estimand.core.parameters.multinomial import Multinomial
from estimand.core.priors.density import log_prior
from estimand.core.priors.placement import Prior
from estimand.core.problem import Problem

# In scales. Corners that were rounded more widely would bias the scale by several per cent.
_WIDEST_ROUNDING = 0.2
# What some problems of a stack take over from it, where it has worked them out.
_BY_PROBLEM = ("guesses", "posterior_starts")
_OF_THE_PRIOR = ("log_prior", "log_prior_of_points", "parameters")


@dataclass(frozen=True)
class Model(Observed):
    """Each part is built when a method first asks for it."""

    is_sampled: bool = field(default=False, kw_only=True)
    """Samplers need only a start from the `pilot`, and integrate random effects for themselves."""

    def under(self, prior: Prior) -> "Model":
        """The same rows under another prior, with what has been worked out of them alone."""
        model = replace(self, specification=replace(self.specification, prior=prior))
        kept = ("columns", "sample", "factors")
        vars(model).update({name: part for name, part in vars(self).items() if name in kept})
        return model

    def under_same_bounds(self, prior: Prior, **known: Any) -> "Model":
        """Under a prior with the same bounds and kinks, so that points keep their meaning.

        `known` are parts that the caller has worked out already, such as `guesses`.
        """
        model = self.under(prior)
        kept = ("regressions", "frame", "arguments", "likelihood", "condensed", "region")
        vars(model).update({name: getattr(self, name) for name in kept}, **known)
        return model

    def for_problems(self, problems: Index) -> "Model":
        """Some problems of a stack, in their order, whose points keep their meaning."""
        if len(problems) == self.n_problems:
            return self
        if len(problems) == 1:
            return self.alone(problems[0])
        regressions = [each.for_problems(problems) for each in self.regressions]
        return self._part(problems, self.rows.for_problems(problems), regressions)

    def alone(self, problem: int) -> "Model":
        """One problem of a stack, without its padding. Its points keep their meaning."""
        if self.n_problems == 1:
            return self
        real = np.flatnonzero(self.rows.weights[problem])
        regressions = [each.alone(problem, real) for each in self.regressions]
        return self._part(np.array([problem]), self.rows.alone(problem), regressions)

    def _part(self, problems: Index, rows: Rows, regressions: list[Regression]) -> "Model":
        specification = replace(self.specification, prior=self.prior.for_problems(problems))
        model = replace(self, specification=specification, rows=rows)
        parts, known = vars(model), vars(self)
        parts.update(regressions=regressions, frame=self.frame, arguments=self.arguments)
        parts.update({name: known[name][:, problems] for name in _BY_PROBLEM if name in known})
        if "region" in known:
            parts["region"] = self.region.take(problems)
        if model.prior is self.prior:
            parts.update({name: known[name] for name in _OF_THE_PRIOR if name in known})
        return model

    @cached_property
    def has_corners_at_rows(self) -> bool:
        """It is a regression whose likelihood has no derivative where a residual is 0."""
        return self.encoding is not None and self.family.rounded(_WIDEST_ROUNDING) is not None

    def rounded(self, width: float | None = None) -> "Model":
        """Without those corners: by default over 1/√n, which leaves the same limit theory."""
        if not self.has_corners_at_rows:
            return self
        family = self.family.rounded(width or min(_WIDEST_ROUNDING, self.rows.n.max() ** -0.5))
        assert family is not None
        model = replace(self, specification=replace(self.specification, family=family))
        kept = ("columns", "regressions", "frame", "arguments", "guesses", "region")
        vars(model).update({name: getattr(self, name) for name in kept})
        return model

    @cached_property
    def off_atom(self) -> "Model | None":
        """Of amounts with an atom and no predictors, the model of the rows above 0."""
        family = self.family.off_atom
        if family is None or self.encoding is not None:
            return None
        names = {parameter.name for parameter in family.parameters}
        fixed = {name: value for name, value in self.layout.fixed.items() if name in names}
        layout = lay_out(blocks_of(family, None), fixed)
        # The chance of a zero comes last, so the other parameters keep their places.
        scalars = {at: own for at, own in self.prior.scalars.items() if at in layout.free}
        prior = replace(self.prior, scalars=scalars) if self.with_prior else self.prior
        return Model(self.problem, Specification(family, layout, prior), self.rows.off_zero())

    # Log densities

    @cached_property
    def hierarchy(self) -> Hierarchy | None:
        """None without random effects."""
        if self.regression is None or not self.layout.effect_blocks:
            return None
        factors = self.factors
        refuse_if_unidentified(self.specification, self.rows, factors, self.regression.design)
        guess = self._plain_guesses[0]
        return Hierarchy(self, self.likelihood, self.regression, factors, self._is_gaussian, guess)

    @cached_property
    def pilot(self) -> Pilot | None:
        """The marginal likelihood, by an integral that has been checked near its maximum."""
        if self.hierarchy is None:
            return None
        return run_pilot(self.hierarchy, self.region, self.log_prior, self.is_sampled)

    def working_at(self, point: Array) -> WorkingModel:
        """With random effects. The last is kept, since the checks and the intervals share one."""
        assert self.hierarchy is not None
        assert self.pilot is not None
        if (last := vars(self).get("_working")) is None or not np.array_equal(last[0], point):
            found = WorkingModel.of(self.hierarchy, self.pilot.target, point)
            last = vars(self)["_working"] = point.copy(), found
        return last[1]

    @cached_property
    def kernel(self) -> Target:
        """The log likelihood up to a constant, from as few rows as give it."""
        return self.kernel_of_rows()

    def kernel_of_rows(self) -> Target:
        """Of the rows at hand, to which a model that continues a `fit` adds the earlier ones."""
        if self.pilot is not None:
            return self.pilot.target
        if self.family.multinomial:
            return Multinomial(self.counts, self.frame.basis, self.frame.shift)
        return self.condensed.likelihood

    def log_likelihood(self, points: Array, kernel: Array | None = None) -> Array:
        """With every constant, at one point for each problem; `kernel` is its value, if known."""
        if (constant := self._kernel_constant) is None:
            return self.likelihood.expand(points).value + self._total_of_constants
        return (self.kernel.expand(points).value if kernel is None else kernel) + constant

    @cached_property
    def _total_of_constants(self) -> Array:
        return np.vecdot(self.rows.weights, self.row_constants)

    @property
    def _kernel_constant(self) -> Array | None:
        """log likelihood − `kernel`, where that is known without a pass over the rows."""
        shortfall = 0.0 if self.family.multinomial else self.condensed.shortfall
        return None if shortfall is None else self._total_of_constants + shortfall

    @cached_property
    def log_prior(self) -> Sum:
        """As a density over the quantities that it names: what MAP adds."""
        return log_prior(self.prior, self.layout, self.frame, jacobian=False)

    @cached_property
    def log_prior_of_points(self) -> Sum:
        """As a density over points: what sampling adds."""
        return log_prior(self.prior, self.layout, self.frame, jacobian=True)

    def posterior(self) -> Target:
        """log likelihood + log prior as a density over points: its integral is the evidence."""
        prior, constant = self.log_prior_of_points, self._kernel_constant
        if constant is None:
            start = self.posterior_starts[0]
            constant = self.log_likelihood(start) - self.kernel.expand(start).value
        ordering = [Labelling(self)] if self.family.n_components > 1 else []
        if self.n_problems > 1:
            return Sum([self.kernel, *prior.parts, *ordering, Constants(constant)], prior.constant)
        return Sum([self.kernel, *prior.parts, *ordering], prior.constant + constant.item())

    # Where engines look

    @cached_property
    def guesses(self) -> Array:
        """The family's own starts: (starts, problems, k), not yet within any bound."""
        return self._plain_guesses if self.pilot is None else self.pilot.start[None]

    @cached_property
    def _plain_guesses(self) -> Array:
        if self.regression is None:
            return family_guesses(self, self.rows, self.sample, self.condensed)
        return regression_guesses(self, self.sample, self.regressions, self.condensed)

    @cached_property
    def region(self) -> Region:
        """range ∩ prior ∩ data."""
        hierarchy, bounds = self.hierarchy, data_bounds(self.family, self.rows)
        units = hierarchy.units if hierarchy else coordinate_units(self, self.guesses[0])
        return build_region(self.layout, self.frame, self.prior, units, bounds)

    @cached_property
    def regular_region(self) -> Region:
        """Where a maximum may be."""
        return close_region(self.region, self.layout, self.frame)

    def starts_for(self, target: Target, region: Region) -> Array:
        """Points (starts, problems, k) where `target` is finite, if any can be found."""
        guesses = self.guesses[:1] if self.family.unimodal else self.guesses
        if self.family.n_components == 1 or not len(self.rows):
            guesses = with_prior_centres(self, guesses, len(self.rows) > 0)
        if self.family.n_components > 1:
            points = guesses.reshape(-1, self.layout.size)
            guesses = Labelling(self).ordered(points).reshape(guesses.shape)
        return make_feasible(target, guesses, region)

    def starts(self) -> Array:
        """For one problem's posterior: (starts, k), best first; several if its modes may be."""
        return self.posterior_starts[:, 0]

    @cached_property
    def posterior_starts(self) -> Array:
        """(starts, problems, k)."""
        return self.starts_for(Sum([self.kernel, self.log_prior_of_points]), self.region)


def build_model(problem: Problem, with_prior: bool = True, is_sampled: bool = False) -> Model:
    model = Model(problem, *read_model(problem), is_sampled=is_sampled)
    return model.under(model.read_prior(problem.prior)) if with_prior else model
