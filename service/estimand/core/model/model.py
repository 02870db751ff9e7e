"""A family, its rows and its priors. Each part is built when a method first asks for it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from estimand.core.data.columns import refuse_rows
from estimand.core.data.reading import read_rows
from estimand.core.data.rows import Rows
from estimand.core.design.conditioning import Regression, build_regression
from estimand.core.design.encoding import Block, Encoding, read_encoding
from estimand.core.design.matrix import Moments, column_moments
from estimand.core.engines.quantity import Quantity
from estimand.core.engines.target import Region, Sum, Target
from estimand.core.errors import InvalidRequest, unknown_name
from estimand.core.families import FAMILIES
from estimand.core.families.base.family import Family, Sample
from estimand.core.families.binomial import with_link
from estimand.core.families.categorical import Categorical
from estimand.core.model.condensing import Condensed, condense
from estimand.core.model.likelihood import Arguments, Likelihood, Multinomial
from estimand.core.model.regions import build_region
from estimand.core.model.starts import find_starts, first_guesses
from estimand.core.model.terms import split
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import IDENTITY
from estimand.core.parameters.layout import Frame, Parameterisation, read_parameterisation
from estimand.core.priors.density import log_prior
from estimand.core.priors.placement import NO_PRIOR, Prior, read_prior
from estimand.core.problem import Problem

_SLOPE_SDS = 2.5


@dataclass(frozen=True)
class Model:
    """With stacked `rows`, many problems that share a family, a prior and their coordinates."""

    problem: Problem
    rows: Rows
    layout: Parameterisation
    encoding: Encoding | None
    with_prior: bool

    @property
    def family(self) -> Family:
        return self.layout.family

    @property
    def is_least_squares(self) -> bool:
        return "variance" in self.layout.names and self.rows.complete

    @cached_property
    def prior(self) -> Prior:
        if not self.with_prior:
            return NO_PRIOR
        return read_prior(self.problem.prior, self.layout, self._slope_scale)

    @cached_property
    def sample(self) -> Sample:
        return self.rows.sample(self.family)

    @cached_property
    def blocks(self) -> list[Block]:
        """The raw columns of a regression."""
        assert self.encoding is not None
        return self.encoding.blocks(self.rows.predictors, ("predictors",), self.rows.source)

    @cached_property
    def moments(self) -> Moments:
        return column_moments(self.blocks, self.rows.weights[0])

    def _slope_scale(self, place: int) -> float | None:
        """2.5 × the link's scale / sd(x). Least squares keeps the flat limit of its conjugate."""
        if self.is_least_squares:
            return None
        column = place % len(self.moments.sd)
        sd, size = float(self.moments.sd[column]), float(self.moments.size[column])
        scale = 1.0
        if self.family.additive and self.family.transform is IDENTITY and len(self.rows):
            scale = self.sample.moments()[1].item()
        return _SLOPE_SDS * scale / sd if sd > 1e-13 * size and scale > 0 else None

    @cached_property
    def regression(self) -> Regression | None:
        if self.encoding is None:
            return None
        layout, prior = self.layout, self.prior
        width = layout.n_coefficients // layout.equations
        fixed = np.array([layout.fixed.get(p.name, np.nan) for p in layout.parameters[:width]])
        free = [place for place in layout.free if place < layout.n_coefficients]
        placed = [prior.scalars.get(place) for place in free]
        flat = [prior.is_flat(place) for place in free]
        default = [p is not None and p.is_default for p in placed]
        simple = [
            p is None or (np.isinf(p.prior.bounds).all() and p.prior.spec["family"] != "laplace")
            for p in placed
        ]
        flat_in_all, default_in_all, simple_in_all = (
            np.array(mask, dtype=bool).reshape(layout.equations, -1).min(axis=0)
            for mask in (flat, default, simple)
        )
        return build_regression(
            self.blocks,
            self.moments,
            self.rows.weights[0],
            fixed=fixed,
            centred=self.encoding.intercept and bool(np.isnan(fixed[0]) and simple_in_all[0]),
            flat=flat_in_all,
            diffuse=flat_in_all | default_in_all,
        )

    @cached_property
    def counts(self) -> Array:
        """The weight on each label of a categorical outcome: (problems, labels)."""
        problems, labels = len(self.rows.weights), len(self.rows.categories)
        cells = self.rows.x.astype(np.intp) + labels * np.arange(problems)[:, None]
        totals = np.bincount(cells.ravel(), self.rows.weights.ravel(), problems * labels)
        return totals.reshape(problems, labels).astype(float)

    @cached_property
    def frame(self) -> Frame:
        layout = self.layout
        free, shift = list(layout.free), layout.fixed_coordinates()
        basis = np.zeros((len(layout.parameters), layout.size))
        if layout.is_simplex and free:
            # The commonest label takes what the others leave, so it is never on a bound.
            remainder = free.pop(int(self.counts[0, free].argmax()))
            basis[remainder], shift[remainder] = -1.0, 1 - shift.sum()
        basis[free, range(layout.size)] = 1.0
        if self.regression is not None:
            own = np.kron(np.eye(layout.equations), self.regression.basis)
            basis[free[: len(own)], : len(own)] = own
        return Frame(basis, shift)

    @cached_property
    def arguments(self) -> Arguments:
        layout, matrix = self.layout, self.layout.argument_matrix()
        least = np.array([p.link.bounds[0] for p in layout.parameters])
        floors = [0.0 if (least[row != 0] == 0).any() else -np.inf for row in matrix]
        width = 0 if self.regression is None else self.regression.design.width
        return Arguments(
            matrix @ self.frame.basis, matrix @ self.frame.shift, layout.equations, width, floors
        )

    @cached_property
    def likelihood(self) -> Likelihood:
        """Row by row. A categorical without predictors has only its `kernel`."""
        rows, design = self.rows, None
        if self.regression is not None:
            design, extra = self.regression.design, self.regression.offset
            if extra is not None:
                rows = replace(rows, offset=extra if rows.offset is None else rows.offset + extra)
        return Likelihood(self.family, split(rows, self.family, design), self.arguments)

    @cached_property
    def condensed(self) -> Condensed:
        return condense(self)

    @cached_property
    def kernel(self) -> Target:
        """The log likelihood up to a constant, from as few rows as give it."""
        if self.layout.is_simplex:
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
        shortfall = 0.0 if self.layout.is_simplex else self.condensed.shortfall
        return None if shortfall is None else self._total_of_constants + shortfall

    def pointwise(self, points: Array, rows: slice) -> Array:
        """The log likelihood of one observation in each of these rows: (B, rows)."""
        if self.layout.is_simplex:
            shares = points @ self.frame.basis.T + self.frame.shift
            return np.log(shares)[:, self.rows.x[0, rows].astype(np.intp)]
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
        return Sum([self.kernel, *prior.parts], prior.constant + constant.item())

    @cached_property
    def guesses(self) -> Array:
        """The family's own starts: (starts, problems, k), not yet within any bound."""
        return first_guesses(self)

    @cached_property
    def region(self) -> Region:
        """range ∩ prior ∩ data."""
        return build_region(self)

    def starts(self) -> Array:
        """Feasible points (starts, k) for one problem, best first; several if modes may be."""
        return self._starts

    @cached_property
    def _starts(self) -> Array:
        return find_starts(self, Sum([self.kernel, self.log_prior_of_points]), self.region)[:, 0]

    @cached_property
    def parameters(self) -> Quantity:
        """Every free parameter, under each of its names."""
        return self.frame.quantity(self.layout, self.layout.reported)

    def describe(self, problem: int = 0) -> dict[str, Any]:
        """The fields of `Result` that say what was fitted."""
        rows, data = self.rows, self.problem.data
        weights, censored = rows.weights[problem], None
        if any(
            c is not None for c in (data.right_censored, data.left_censored, data.interval_upper)
        ):
            censored = 0.0 if rows.censored is None else float(weights @ rows.censored[problem])
        return {
            "family": self.family.name,
            "n": float(weights.sum()),
            "n_censored": censored,
            "n_dropped": rows.n_dropped,
            "levels": dict(self.encoding.levels) or None if self.encoding else None,
            "categories": list(rows.categories) or None,
        }


def build_model(problem: Problem, with_prior: bool = True) -> Model:
    if problem.family not in FAMILIES:
        raise unknown_name(("family",), "family", problem.family, FAMILIES)
    family = FAMILIES[problem.family]
    rows = read_rows(problem, family)
    encoding = None if problem.data.predictors is None else read_encoding(problem, rows)
    if problem.link is not None:
        if encoding is None or family.name not in ("bernoulli", "binomial"):
            raise InvalidRequest(("link",), "only applies to bernoulli or binomial with predictors")
        family = family if problem.link == "logit" else with_link(family, problem.link)
    if rows.categories:
        if encoding is not None and (len(rows.categories) < 2 or rows.offset is not None):
            field = "observations" if rows.offset is None else "offset"
            raise InvalidRequest((field,), "softmax needs two labels or more, and takes no offset")
        family = Categorical(len(rows.categories))
    layout = read_parameterisation(family, rows, encoding, problem.fixed)
    if layout.fixed and not family.smooth:
        _refuse_rows_past_a_fixed_edge(rows, layout)
    return Model(problem, rows, layout, encoding, with_prior)


def _refuse_rows_past_a_fixed_edge(rows: Rows, layout: Parameterisation) -> None:
    for name, (low, high) in layout.family.data_bounds(*rows.extents()).items():
        if name in layout.fixed:
            value = layout.fixed[name]
            message = f"is outside the support that the fixed {name} gives; correct one of them"
            bad = np.asarray((value < low) | (value > high))
            refuse_rows(bad, ("observations",), message, rows.source)
