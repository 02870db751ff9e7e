"""A maximum that is stored as its normal approximation."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from estimand.core.engines.optimise.newton import Optimum
from estimand.core.engines.target import Expansion, Region
from estimand.core.errors import InvalidRequest, unknown_name
from estimand.core.inference.intervals.calibration import cut_on_root
from estimand.core.inference.intervals.end_points import coordinate_ends
from estimand.core.inference.intervals.unseen import exact_cut, unseen_coordinates
from estimand.core.inference.maximum.fit import Fit
from estimand.core.inference.maximum.sandwich import Sandwich
from estimand.core.inference.stored.chart import BELIEF, NamedChart
from estimand.core.inference.stored.document import Part, vector, without_blanks
from estimand.core.inference.stored.level_effects import (
    FitWithModes,
    parameter_dof,
    read_modes,
    write_modes,
)
from estimand.core.inference.stored.resumed import Resumed
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.numerics.roots import scaled_root
from estimand.core.priors.targets import Gaussian

# Where a parameter on a bound has its limit matched: a 95% interval is then the rows' own.
_TAIL = np.array([0.025])
_ERRORS_TO_LIMIT = -special.ndtri(_TAIL[0])
# Of the widest direction. One that has no variance, as a lasso's zero has none, gets this much.
_NARROWEST = 1e-6


def write_normal(fit: Fit) -> dict[str, Any]:
    """A parameter on a bound has no variance; it is stored with the way to its limit."""
    model, point = fit.model, fit.optimum.point[0]
    names = [parameter.name for parameter in model.owners]
    for j in np.flatnonzero(fit.far_out(point)):
        reason = f"{names[j]} is estimated at the edge of its range, where it has no error to keep"
        raise InvalidRequest(("store",), f"{reason}; store the fit of /v1/bayes")
    belief = NamedChart.at(model, point, scaled_root(fit.optimum.covariance[0])).written()
    belief["held"] = {
        names[j]: (model.frame.square @ _way_to_limit(fit, j)).tolist()
        for j in np.flatnonzero(fit.on_bound[0]).tolist()
    }
    if fit.sandwich is not None and names:
        belief["dof"] = _dof_of_parameters(fit.sandwich, model.frame.square, names)
    if model.layout.effect_blocks:
        belief |= {"effects": write_modes(model, fit.effects), "dof": parameter_dof(fit)}
    return {"kind": "normal", **without_blanks(belief)}


def _way_to_limit(fit: Fit, j: int) -> Array:
    """The move from the maximum to the far end of coordinate j's interval."""
    plain = replace(fit, sandwich=None)
    cut = exact_cut(_TAIL) if unseen_coordinates(fit)[0, j] else cut_on_root(plain, _TAIL)
    (ends,) = coordinate_ends(plain, np.zeros(1, np.intp), cut, coordinates=np.array([j]))
    moves = ends - fit.optimum.point
    return moves[np.abs(moves[:, j]).argmax()]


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
    axes = {parameter.name: j for j, parameter in enumerate(model.owners)}
    for name in belief.get("held", {}):
        if name not in axes:
            raise unknown_name((*path, name), "free parameter", name, axes)
        ways[axes[name]] = chart.steps(vector(belief["held"], name, len(axes), path)[None])[0]
    return ways
