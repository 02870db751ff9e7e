"""A specification and its rows. Each part is built when a method first asks for it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from estimand.core.data.rows import Rows
from estimand.core.design.conditioning import Regression
from estimand.core.design.factors import Factor
from estimand.core.engines.optimise.search import make_feasible
from estimand.core.engines.target import Region, Sum, Target
from estimand.core.errors import InvalidRequest
from estimand.core.families.base.distribution import Distribution
from estimand.core.families.base.sample import Sample
from estimand.core.families.composed.truncation import Truncated
from estimand.core.model.building import read_model
from estimand.core.model.condensing import Condensed, condense
from estimand.core.model.jeffreys import jeffreys_tilt
from estimand.core.model.labelling import Labelling
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.multilevel.hierarchy import Hierarchy
from estimand.core.model.multilevel.identification import refuse_if_unidentified
from estimand.core.model.multilevel.pilot import Pilot, run_pilot
from estimand.core.model.multilevel.reading import read_factors
from estimand.core.model.multilevel.working import WorkingModel
from estimand.core.model.regions import build_region, close_region, coordinate_units, data_bounds
from estimand.core.model.regressions import RawColumns, condition
from estimand.core.model.slope_scaling import at_origin, effect_scales, evenness, slope_scaling
from estimand.core.model.specification import Parameterised, Specification
from estimand.core.model.starts import family_guesses, regression_guesses, with_prior_centres
from estimand.core.model.terms import split
from estimand.core.numerics.arrays import Array, Index
from estimand.core.parameters.blocks import blocks_of
from estimand.core.parameters.frame import Frame, build_frame
from estimand.core.parameters.layout import lay_out
from estimand.core.parameters.multinomial import Multinomial
from estimand.core.priors.density import log_prior
from estimand.core.priors.effects import EffectScales
from estimand.core.priors.placement import Prior, read_prior
from estimand.core.priors.slopes import Scaling
from estimand.core.priors.widening import Widening
from estimand.core.problem import Priors, Problem

# The sd of y at which the condition number of that Hessian, 4 / sd², has cost half the digits.
_NARROW = 2e-4
# In scales. Corners that were rounded more widely would bias the scale by several per cent.
_WIDEST_ROUNDING = 0.2


@dataclass(frozen=True)
class Model(Parameterised):
    """With stacked `rows`, many problems that share a specification and their coordinates."""

    rows: Rows

    def under(self, prior: Prior) -> "Model":
        """The same rows under another prior, with what has been worked out of them alone."""
        model = replace(self, specification=replace(self.specification, prior=prior))
        kept = ("columns", "sample", "factors")
        vars(model).update({name: part for name, part in vars(self).items() if name in kept})
        return model

    def reweighted(self, prior: Prior) -> "Model":
        """Under a prior with the same bounds and kinks, so that points keep their meaning."""
        model = self.under(prior)
        kept = ("regressions", "frame", "arguments", "likelihood", "condensed", "region")
        vars(model).update({name: getattr(self, name) for name in kept})
        return model

    def read_prior(self, given: Priors) -> Prior:
        """Defaults take their scale from these rows."""
        scales = None
        if self.layout.effect_blocks and len(self.rows):
            scales = effect_scales(self.family, self.rows, self.factors)
        elif self.layout.effect_blocks:
            scales = EffectScales.unknown(self.layout)
        return read_prior(given, self.layout, self._scaling, self._scaled_priors, scales)

    def _scaled_priors(self) -> Priors:
        found = dict(self.family.scaled_priors(self.sample)) if len(self.rows) else {}
        if "intercept" in found:
            found["intercept"] = at_origin(found["intercept"], self.columns[0])
        return found

    def _scaling(self, equation: int) -> Scaling | None:
        """Least squares keeps the flat limit of its conjugate prior, whose intervals are exact."""
        columns = self.columns[equation]
        return slope_scaling(self.family, columns, equation == 0, flat=self.is_least_squares)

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

    def widened(self) -> "Model":
        """With default priors on slopes as wide as these rows need them."""
        if any(part.jeffreys and part.tilt is None for part in self.prior.slopes):
            return self.tilted(self.guesses[0])
        if not len(self.rows) or not any(part.is_default for part in self.prior.slopes):
            return self
        if self.hierarchy is not None:
            return self._widened_beside(self.hierarchy)
        smooth = self.rounded()
        widening = self._widening(
            smooth.likelihood.thinned or smooth.kernel, self.guesses[0], self.region
        )
        if not (pilot := widening.fit(smooth.kernel, self.region)).converged[0]:
            return self
        model = self.reweighted(widening.prior_at(pilot.point))
        vars(model)["guesses"] = np.concatenate([pilot.point[None], self.guesses[1:]])
        return model

    @property
    def takes_jeffreys(self) -> bool:
        """Independent counts whose one linear predictor is all that is free."""
        family, arguments = self.family, self.arguments
        only_coefficients = arguments.n_coefficients == self.layout.size
        is_count = family.support.integer and not family.labels and self.rows.complete
        is_plain = len(arguments.regressions) == 1 and not self.layout.effect_blocks
        return is_count and is_plain and only_coefficients

    def tilted(self, start: Array) -> "Model":
        """With the Jeffreys factor of the slopes' prior worked out, from a mode near `start`."""
        prior, part = self.prior, self.prior.slopes[0]
        if not self.takes_jeffreys:
            message = "needs uncensored counts, and no free parameter but coefficients; remove it"
            raise InvalidRequest(("prior", part.key, "jeffreys"), message)
        informant, guess = self.information
        gradient = jeffreys_tilt(
            informant, self.log_prior, start, self.region, part.jeffreys, guess
        )
        tilt = self.frame.in_coordinates(gradient)
        model = self.reweighted(replace(prior, slopes=[replace(part, tilt=tilt)], data_scaled=True))
        vars(model)["guesses"] = start[None]
        return model

    @property
    def information(self) -> tuple[Target, Array]:
        """The likelihood that Jeffreys's factor measures, and a first guess at its tilt."""
        return self.likelihood, np.zeros(self.layout.size)

    def _widened_beside(self, hierarchy: Hierarchy) -> "Model":
        """The climb that checks the integral over the effects serves as the pilot fit too."""
        start = self.region.clip(hierarchy.guess)
        held = np.isin(self.frame.owners, self.layout.with_role("effect_sd", "effect_correlation"))
        lower, upper = (
            np.where(held, start, end) for end in (self.region.lower, self.region.upper)
        )
        pooled = replace(self.region, lower=lower, upper=upper)
        widening = self._widening(self.likelihood.thinned or self.likelihood, start, pooled)
        pilot = run_pilot(hierarchy, self.region, widening.log_prior)
        model = self.reweighted(widening.prior_at(pilot.start))
        vars(model).update(hierarchy=hierarchy, pilot=pilot)
        return model

    def _widening(self, likelihood: Target, start: Array, region: Region) -> Widening:
        search = (likelihood, start, region, self._evenness)
        return Widening.of(self.prior, self.layout, self.frame, *search)

    def _evenness(self, equation: int, point: Array) -> float:
        sets = [point[0, p.inputs] for p in self.arguments.regressions if p.design == equation]
        return evenness(self.family, self.rows, self.regressions[equation].design, np.array(sets))

    @property
    def n_problems(self) -> int:
        return len(self.rows.weights)

    @property
    def is_least_squares(self) -> bool:
        """Independent normal rows of one sd, none censored or truncated."""
        return self._is_gaussian and not self.layout.effect_blocks

    @property
    def _is_gaussian(self) -> bool:
        has_one_sd = len(self.layout.coefficient_blocks) <= 1
        return self.family.gaussian and has_one_sd and self.rows.complete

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

    @cached_property
    def rows_and_parameters(self) -> tuple[Array, int]:
        """The n and k behind a spread's n − k degrees of freedom: not a hurdle's zeros."""
        rows, layout = self.rows, self.layout
        if not self.family.hurdle:
            return rows.n, layout.size
        of_atom = len(layout.with_role("atom")) + sum(
            len(layout.free_among(places))
            for block, places in layout.coefficient_blocks
            if block.replaces is not None and block.replaces.role == "atom"
        )
        return np.vecdot(rows.weights, ~rows.at_zero), layout.size - of_atom

    # The rows, as the family and the equations see them

    @cached_property
    def sample(self) -> Sample:
        return self.rows.sample(self.family)

    @cached_property
    def columns(self) -> list[RawColumns]:
        """Of each equation."""
        blocks = self.layout.coefficient_blocks
        return [RawColumns(block.encoding, self.rows) for block, _ in blocks]

    @cached_property
    def regressions(self) -> list[Regression]:
        return [condition(self.specification, *each) for each in enumerate(self.columns)]

    @property
    def regression(self) -> Regression | None:
        """Of the main equation."""
        return self.regressions[0] if self.regressions else None

    @cached_property
    def counts(self) -> Array:
        """The weight on each label of a labelled outcome: (problems, labels)."""
        problems, labels = self.n_problems, len(self.family.labels)
        cells = self.rows.x.astype(np.intp) + labels * np.arange(problems)[:, None]
        totals = np.bincount(cells.ravel(), self.rows.weights.ravel(), problems * labels)
        return totals.reshape(problems, labels).astype(float)

    @cached_property
    def frame(self) -> Frame:
        bases = [regression.basis for regression in self.regressions]
        frame = build_frame(self.layout, bases, self.counts[0] if self.family.multinomial else None)
        return frame.along(self.layout.loadings[0]) if self._is_narrow else frame

    @property
    def _is_narrow(self) -> bool:
        """Several parameters place rows that hardly differ, as a gamma's shape and rate do.

        The rows then pin down one combination so much better than the rest that a Hessian in the
        parameters' own coordinates would be singular to rounding. A bounded one must keep its axis.
        """
        layout = self.layout
        if np.count_nonzero(layout.loadings[0]) < 2 or layout.fixed or not len(self.rows):
            return False
        last = int(np.flatnonzero(layout.loadings[0])[-1])
        placed = self.prior.scalars.get(last)
        if placed is not None and placed.prior.bounds != layout.parameters[last].link.range:
            return False
        return bool(((self.off_atom or self).sample.moments()[1] < _NARROW).any())

    # Log densities

    @cached_property
    def likelihood(self) -> Likelihood:
        """Row by row, with no random effects."""
        return self.likelihood_of(self.rows)

    def likelihood_of(self, rows: Rows, places: Index | None = None) -> Likelihood:
        """`rows` are the model's own at `places`, or all of them."""
        equations = zip(self.layout.coefficient_blocks, self.regressions, strict=True)
        known = {b.arguments[0]: own.offset for (b, _), own in equations if own.offset is not None}
        designs = [regression.design for regression in self.regressions]
        if places is not None:
            known = {argument: offset[:, places[0]] for argument, offset in known.items()}
            designs = [design.take(places[0]) for design in designs]
        return Likelihood(self.family, split(rows, self.family, designs, known), self.arguments)

    def row_distributions(self, points: Array, places: Index | None = None) -> Truncated:
        """What each row is drawn from: (points, rows). `places` are as for `Rows.pick`."""
        rows = self.rows if places is None else self.rows.pick(places)
        window = None if rows.floor is None or rows.ceiling is None else (rows.floor, rows.ceiling)
        whole = rows if rows.complete else replace(rows, censored=None, floor=None)
        arguments = self.likelihood_of(whole, places).row_arguments(points)
        return Truncated(Distribution(self.family, arguments), window)

    @cached_property
    def condensed(self) -> Condensed:
        return condense(self.likelihood, self.is_least_squares)

    @cached_property
    def factors(self) -> list[Factor]:
        """Of the random effects."""
        return read_factors(self.layout, self.rows, self.problem.limits)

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
        return run_pilot(self.hierarchy, self.region, self.log_prior)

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
        if self.pilot is not None:
            return self.pilot.target
        if self.family.multinomial:
            return Multinomial(self.counts, self.frame.basis, self.frame.shift)
        return self.condensed.likelihood

    @cached_property
    def row_constants(self) -> Array:
        """What `likelihood` leaves out of one observation in each row."""
        rows = self.rows
        constants = self.family.log_constant(self.sample.y, rows.trials) + np.zeros_like(rows.x)
        return constants if rows.censored is None else np.where(rows.censored, 0.0, constants)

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

    def pointwise(self, points: Array, rows: slice) -> Array:
        """The log likelihood of one observation in each of these rows: (B, rows)."""
        return self.likelihood.pointwise(points, rows, len(self.rows)) + self.row_constants[:, rows]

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
            start = self.starts()[:1]
            constant = self.log_likelihood(start) - self.kernel.expand(start).value
        ordering = [Labelling(self)] if self.family.n_components > 1 else []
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
            guesses = (
                Labelling(self)
                .ordered(guesses.reshape(-1, self.layout.size))
                .reshape(guesses.shape)
            )
        return make_feasible(target, guesses, region)

    def starts(self) -> Array:
        """For one problem's posterior: (starts, k), best first; several if its modes may be."""
        return self._starts

    @cached_property
    def _starts(self) -> Array:
        return self.starts_for(Sum([self.kernel, self.log_prior_of_points]), self.region)[:, 0]

    def describe(self, problem: int = 0) -> dict[str, Any]:
        """The fields of `Result` that say what was fitted."""
        rows, data = self.rows, self.problem.data
        weights, censored = rows.frequencies[problem], None
        flags = (data.right_censored, data.left_censored, data.interval_upper)
        if any(column is not None for column in flags):
            censored = 0.0 if rows.censored is None else float(weights @ rows.censored[problem])
        return {
            "family": self.family.name,
            "n": float(weights.sum()),
            "n_censored": censored,
            "n_dropped": rows.n_dropped,
            "levels": dict(self.encoding.levels) or None if self.encoding else None,
            "categories": list(self.family.labels) or None,
        }


def build_model(problem: Problem, with_prior: bool = True) -> Model:
    model = Model(problem, *read_model(problem))
    return model.under(model.read_prior(problem.prior)) if with_prior else model
