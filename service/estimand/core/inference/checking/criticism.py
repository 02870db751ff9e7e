"""Warnings about a model at its maximum."""

from collections import defaultdict

import numpy as np

from estimand.core.errors import listed
from estimand.core.inference.checking import prior_influence
from estimand.core.inference.checking.misfit import misfit_warnings
from estimand.core.inference.checking.spare_component import spare_component
from estimand.core.inference.maximum.fit import Fit
from estimand.core.results.common import ModelWarning

_SMALL_WEIGHTS = ModelWarning(
    "small_weights",
    "The weights add up to one observation or less, and the errors and intervals are those of so "
    "little data. `weights` are frequencies: send shares or survey weights as "
    "`sampling_weights`.",
)
_FRACTIONAL_COUNTS = ModelWarning(
    "fractional_counts",
    "The counts are not whole numbers. If they are rates, as from rate(), the estimates are right, "
    "but the errors, intervals and tests are those of only `n` observations: multiply the counts "
    "by the length of the window, or use increase().",
)


def criticise(fit: Fit) -> dict[int, list[ModelWarning]]:
    """By problem, for those that have any."""
    found: defaultdict[int, list[ModelWarning]] = defaultdict(list)
    at_edge = spare_component(fit) | _boundary(fit)
    for kind in (at_edge, _no_residuals(fit), _small_weights(fit), _fractions(fit)):
        for problem, warning in kind.items():
            found[problem].append(warning)
    for kinds in (prior_influence.of_mode(fit), _misfits(fit)):
        for problem, warnings in kinds.items():
            found[problem] += warnings
    return dict(found)


def _misfits(fit: Fit) -> dict[int, list[ModelWarning]]:
    """A sandwich assumes neither the family nor independent rows, and these tests need both."""
    if fit.robust:
        return {}
    return misfit_warnings(fit.model, fit.optimum.point, at_maximum=not fit.model.with_prior)


def boundary_warning(names: list[str]) -> ModelWarning:
    return ModelWarning(
        "boundary",
        f"The maximum is on the edge of the range of {listed(names)}: there is no standard error, "
        "and the interval is one-sided.",
    )


def _boundary(fit: Fit) -> dict[int, ModelWarning]:
    if not fit.on_edge.any():
        return {}
    owners = fit.model.owners
    # An edge of the support is always at an extreme of the data: that is no criticism.
    at_edge = fit.on_bound & [not parameter.edge_of_support for parameter in owners]
    return {
        problem: boundary_warning([owners[j].name for j in np.flatnonzero(at_edge[problem])])
        for problem in np.flatnonzero(at_edge.any(axis=1)).tolist()
    }


def _no_residuals(fit: Fit) -> dict[int, ModelWarning]:
    if fit.sandwich is None:
        return {}
    layout = fit.model.layout
    lacking = fit.sandwich.lacks_residuals(fit.model.frame.basis[list(layout.free)])
    if not lacking.any():
        return {}
    names = [layout.free_parameters[j].name for j in np.flatnonzero(lacking)]
    unit = "row" if fit.model.rows.clusters is None else "cluster"
    message = (
        f"No residuals are left to measure the error of {listed(names)}, so it is null: a single "
        f"{unit} decides the estimate, or all {unit}s agree exactly. Send more {unit}s for each "
        "level, or merge levels; or ask for no sandwich, and rely on the family."
    )
    return {0: ModelWarning("no_residuals", message)}


def _small_weights(fit: Fit) -> dict[int, ModelWarning]:
    """Weights that were normalised to add up to 1."""
    rows = fit.model.rows
    if fit.model.problem.data.weights is None:
        return {}
    small = (rows.n <= 1 + 1e-9) & (np.count_nonzero(rows.weights, axis=1) > 1)
    return dict.fromkeys(np.flatnonzero(small).tolist(), _SMALL_WEIGHTS)


def _fractions(fit: Fit) -> dict[int, ModelWarning]:
    if fit.model.problem.data.histogram is None:
        return {}
    fractional = (fit.model.rows.weights % 1 != 0).any(axis=1)
    return dict.fromkeys(np.flatnonzero(fractional).tolist(), _FRACTIONAL_COUNTS)
