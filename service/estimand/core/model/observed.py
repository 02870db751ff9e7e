"""Rows, as a specification sees them. Each part is built when it is first asked for."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from estimand.core.data.rows import Rows
from estimand.core.design.conditioning import Regression
from estimand.core.design.factors import Factor
from estimand.core.families.base.distribution import Distribution
from estimand.core.families.base.sample import Sample
from estimand.core.families.composed.truncation import Truncated
from estimand.core.model.condensing import Condensed, condense
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.multilevel.random_terms import read_factors
from estimand.core.model.plain import plain_parts
from estimand.core.model.regressions import RawColumns, condition
from estimand.core.model.slope_scaling import at_origin, effect_scales, slope_scaling
from estimand.core.model.specification import Parameterised
from estimand.core.model.terms import split
from estimand.core.numerics.arrays import Array, Index
from estimand.core.parameters.frame import Frame, build_frame
from estimand.core.priors.effects import EffectScales
from estimand.core.priors.placement import Prior
from estimand.core.priors.reading import read_prior
from estimand.core.priors.slopes import Scaling
from estimand.core.problem import Priors

# The sd of y at which the condition number of that Hessian, 4 / sd², has cost half the digits.
_NARROW = 2e-4


@dataclass(frozen=True)
class Observed(Parameterised):
    """With stacked `rows`, many problems that share a specification and their coordinates."""

    rows: Rows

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
    def factors(self) -> list[Factor]:
        """Of the random effects."""
        return read_factors(self.layout, self.rows, self.problem.limits)

    @cached_property
    def frame(self) -> Frame:
        if (plain := plain_parts(self.family)) and self.layout is plain.layout:
            frame = plain.frame
        else:
            bases = [regression.basis for regression in self.regressions]
            counts = self.counts[0] if self.family.multinomial else None
            frame = build_frame(self.layout, bases, counts)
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
        amounts = self.family.off_atom if self.encoding is None else None
        sample = self.sample if amounts is None else self.rows.off_zero().sample(amounts)
        return bool((sample.moments()[1] < _NARROW).any())

    # The likelihood of the rows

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
            known = {
                argument: np.take_along_axis(own, places, 1) for argument, own in known.items()
            }
            designs = [design.pick(places) for design in designs]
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
    def row_constants(self) -> Array:
        """What `likelihood` leaves out of one observation in each row."""
        rows = self.rows
        constants = self.family.log_constant(self.sample.y, rows.trials)
        if rows.censored is not None:
            return np.where(rows.censored, 0.0, constants)
        return np.broadcast_to(constants, rows.x.shape)

    def pointwise(self, points: Array, rows: Index) -> Array:
        """The log likelihood of one observation in each of these rows: (B, rows)."""
        return self.likelihood.pointwise(points, rows) + self.row_constants[:, rows]

    # What the rows tell a prior, and a result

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
