"""A maximum, stored: by sufficient statistics where there are any, and else as a normal law."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from estimand.core.data.rows import Rows
from estimand.core.engines.optimise.newton import Optimum
from estimand.core.engines.target import Expansion, Region
from estimand.core.errors import InvalidRequest, unknown_name
from estimand.core.inference.intervals.calibration import cut_on_root
from estimand.core.inference.intervals.profile import region_corners
from estimand.core.inference.maximum.fit import Fit, fit_model
from estimand.core.inference.maximum.sandwich import Sandwich
from estimand.core.inference.stored.chart import BELIEF, NamedChart
from estimand.core.inference.stored.document import Part, damaged, vector, without_blanks
from estimand.core.inference.stored.level_effects import (
    FitWithModes,
    parameter_dof,
    read_modes,
    write_modes,
)
from estimand.core.inference.stored.resumed import Resumed, stored_prior
from estimand.core.model.model import Model
from estimand.core.model.regressions import RawColumns
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.numerics.roots import scaled_root
from estimand.core.priors.density import Gaussian

# Where a parameter on a bound has its limit matched: a 95% interval is then the rows' own.
_TAIL = np.array([0.025])
_ERRORS_TO_LIMIT = 1.959963984540054
# Of the widest direction. One that has no variance, as a lasso's zero has none, gets this much.
_NARROWEST = 1e-6


def write_maximum(fit: Fit) -> dict[str, Any]:
    model = fit.model
    statistics = _sufficient_statistics(model)
    if statistics is None or fit.robust or model.problem.interval_method == "bootstrap":
        return _write_normal(fit)
    choice = model.problem.interval_method
    return {"kind": "sufficient", "interval_method": choice, **without_blanks(statistics)}


def _sufficient_statistics(model: Model) -> dict[str, Any] | None:
    """A few made-up values with the rows' likelihood. Least squares needs only the `moments`."""
    rows = model.rows
    if not rows.complete or rows.std_errors is not None or not len(rows):
        return None
    if model.encoding is not None:
        is_plain = model.is_least_squares and len(model.layout.coefficient_blocks) == 1
        return {} if is_plain else None
    if model.family.multinomial:
        seen = np.flatnonzero(model.counts[0])
        return {"values": seen.tolist(), "weights": model.counts[0, seen].tolist()}
    if (few := model.family.condense(model.sample)) is None:
        return None
    values = model.family.transform.to_value(few.y)
    if not np.allclose(model.family.transform.to_coordinate(values), few.y, 1e-10, 1e-10):
        return None
    columns = {"values": values, "weights": few.weights, "trials": few.trials, "offset": few.offset}
    kept = few.weights[0] > 0
    return {name: own[0, kept].tolist() for name, own in columns.items() if own is not None}


@dataclass(frozen=True)
class _Summarised(Model):
    """Its rows are made up, and have the sufficient statistics of the real ones."""

    given: list[RawColumns] = field(kw_only=True)

    @cached_property
    def columns(self) -> list[RawColumns]:
        return self.given


def sufficient_model(fit: Part, empty: Resumed) -> Model:
    belief, given = fit["belief"], []
    if empty.encoding is None:
        count = max(len(belief.get("values", ())), 1)
        names = {"values", "weights"} | (belief.keys() & {"trials", "offset"})
        names |= {"trials"} if empty.family.column == "trials" else set()
        columns: dict[str, Any] = {n: vector(belief, n, count, BELIEF)[None] for n in sorted(names)}
        rows = Rows(x=columns.pop("values"), categories=empty.rows.categories, **columns)
    elif empty.earlier and empty.is_least_squares:
        given = [empty.earlier[0].as_rows(empty.encoding)]
        rows = replace(given[0].rows, x=empty.family.transform.to_value(given[0].rows.x))
    else:
        raise damaged(("fit", "moments"), "are needed, and of a model that is least squares")
    problem = replace(empty.problem, interval_method=belief["interval_method"])
    model: Model = _Summarised(problem, empty.specification, rows, given=[*given])
    return stored_prior(model, fit.get("prior", {})) if fit["method"] == "map" else model


def open_sufficient(model: Model) -> Fit:
    """The ordinary fit, to rows with the same likelihood."""
    found = fit_model(model)
    for refusal in found.refusals.values():
        raise refusal
    return found


def _write_normal(fit: Fit) -> dict[str, Any]:
    """A parameter on a bound has no variance; it is stored with the way to its limit."""
    model, point = fit.model, fit.optimum.point[0]
    owners = list(model.frame.owners)
    names = [model.layout.parameters[place].name for place in owners]
    for j in np.flatnonzero(fit.far_out(point)):
        reason = f"{names[j]} is estimated at the edge of its range, where it has no error to keep"
        raise InvalidRequest(("store",), f"{reason}; store the fit of /v1/bayes")
    belief = NamedChart.at(model, point, scaled_root(fit.optimum.covariance[0])).written()
    held = np.flatnonzero(fit.on_bound[0])
    if held.size:
        plain = replace(fit, sandwich=None)
        corners = region_corners(plain, np.zeros(1, np.intp), cut_on_root(plain, _TAIL))[0] - point
        for j in held:
            way = max(corners[2 * j : 2 * j + 2], key=lambda move: abs(move[j]))
            belief.setdefault("held", {})[names[j]] = (model.frame.basis[owners] @ way).tolist()
    if fit.sandwich is not None and owners:
        belief["dof"] = _dof_of_parameters(fit.sandwich, model.frame.basis[owners], names)
    if model.layout.effect_blocks:
        belief |= {"effects": write_modes(model, fit.effects), "dof": parameter_dof(fit)}
    return {"kind": "normal", **without_blanks(belief)}


def _dof_of_parameters(sandwich: Sandwich, gradients: Array, names: list[str]) -> list[float]:
    for j in np.flatnonzero(sandwich.lacks_residuals(gradients)):
        reason = f"{names[j]} has no robust error to keep, since one row or cluster settles it"
        raise InvalidRequest(("store",), f"{reason}; remove that predictor or level")
    return sandwich.dof(gradients).tolist()


@dataclass(frozen=True)
class StatedErrors(Sandwich):
    """As with a sandwich, the covariance is all that is known, so intervals are Wald's."""

    chart: NamedChart
    parameter_dof: Array | None

    def lacks_residuals(self, gradients: Array) -> Mask:
        return np.zeros(len(gradients), dtype=bool)

    def dof(self, gradients: Array) -> Array:
        """A function's own would need the rows: this is the harmonic mean of its parameters'."""
        if self.parameter_dof is None:
            return np.full(len(gradients), np.inf)
        sds = np.linalg.norm(self.chart.root, axis=1)
        variances = (gradients @ self.chart.steps(np.diag(sds)).T) ** 2
        found = variances.sum(axis=1) / (variances @ (1 / self.parameter_dof))
        return np.fmax(found, self.parameter_dof.min())


@dataclass(frozen=True)
class _NormalLikelihood:
    """What a profile follows, for a function that has no gradient or that rests on a bound."""

    point: Array
    spread: Array

    @cached_property
    def _density(self) -> Gaussian:
        scale = np.linalg.norm(self.spread, axis=1)
        scale = np.where(scale > 0, scale, 1.0)
        axes, widths, _ = np.linalg.svd(self.spread / scale[:, None], full_matrices=False)
        matrix = axes.T / scale / np.maximum(widths, _NARROWEST)[:, None]
        return Gaussian(matrix, -matrix @ self.point, 0.0)

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        return self._density.expand(points, order)


@dataclass(frozen=True)
class _Unobserved(Resumed):
    """It has no likelihood of its own, so no formula that needs whole rows applies."""

    def __post_init__(self) -> None:
        blank = self.rows.x
        incomplete = replace(self.rows, censored=blank > 0, low=blank, high=blank)
        object.__setattr__(self, "rows", incomplete)


def open_normal(fit: Part, empty: Resumed) -> Fit:
    parts: dict[str, Any] = {own.name: getattr(empty, own.name) for own in fields(empty)}
    # The textbook profile is the one that takes no correction from the number of rows.
    parts["problem"] = replace(empty.problem, interval_method="profile")
    model = _Unobserved(**parts)
    belief = fit["belief"]
    chart = NamedChart.read(belief, model)
    point, spread = chart.to_points(np.zeros((1, len(chart.centre)))), chart.steps(chart.root.T).T
    optimum, covariance = Optimum.at(point, np.zeros(1)), spread @ spread.T
    dof = vector(belief, "dof", point.size, BELIEF) if "dof" in belief else None
    ways = _ways_to_limits(belief, chart)
    everywhere = np.full_like(point, np.inf)
    lower, upper, held = -everywhere, everywhere, np.zeros(point.shape, dtype=bool)
    for j, way in ways.items():
        (lower if way[j] > 0 else upper)[0, j], held[0, j] = point[0, j], True
        covariance[j] = covariance[:, j] = 0
    spread = np.column_stack([spread, *(way / _ERRORS_TO_LIMIT for way in ways.values())])
    widths = np.linalg.norm(spread, axis=1)[None]
    found = Fit(
        model,
        _NormalLikelihood(point[0], spread),
        Region(lower, upper, np.where(widths > 0, widths, 1.0)),
        replace(optimum, covariance=covariance[None], held=held),
        refusals={},
        sandwich=StatedErrors(model, covariance, covariance, [], 0, chart, dof),
    )
    if not model.layout.effect_blocks:
        return found
    return FitWithModes(**vars(found), stored=read_modes(belief, model, point[0]))


def _ways_to_limits(belief: Part, chart: NamedChart) -> dict[int, Array]:
    """By the coordinate of a point that is held."""
    model, path, ways = chart.model, (*BELIEF, "held"), {}
    axes = {model.layout.parameters[place].name: j for j, place in enumerate(model.frame.owners)}
    for name in belief.get("held", {}):
        if name not in axes:
            raise unknown_name((*path, name), "free parameter", name, axes)
        ways[axes[name]] = chart.steps(vector(belief["held"], name, len(axes), path)[None])[0]
    return ways
