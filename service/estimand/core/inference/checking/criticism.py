"""Warnings about a model at its maximum."""

import numpy as np
from scipy import special

from estimand.core.inference.maximum.fit import Fit
from estimand.core.results.common import ModelWarning

_ALTERNATIVES = {"poisson": "negative_binomial", "binomial": "beta_binomial"}
_SMALL_WEIGHTS = ModelWarning(
    "small_weights",
    "The weights add up to one observation or less, and the errors and intervals are those of so "
    "little data. `weights` are frequencies: scale them to the sample size, or use `robust`.",
)


def criticise(fit: Fit) -> dict[int, list[ModelWarning]]:
    """By problem, for those that have any."""
    found: dict[int, list[ModelWarning]] = {}
    for warnings in (_boundary(fit), _overdispersion(fit), _small_weights(fit)):
        for problem, warning in warnings.items():
            found.setdefault(problem, []).append(warning)
    return found


def boundary_warning(names: list[str]) -> ModelWarning:
    shown = ", ".join(names[:12]) + (" and others" if len(names) > 12 else "")
    return ModelWarning(
        "boundary",
        f"The maximum is on the edge of the range of {shown}: there is no standard error, and "
        "the interval is one-sided.",
    )


def _boundary(fit: Fit) -> dict[int, ModelWarning]:
    if not fit.on_edge.any():
        return {}
    layout = fit.model.layout
    owners = [layout.parameters[place] for place in (fit.model.frame.basis > 0).argmax(axis=0)]
    if not layout.is_simplex:
        owners = [layout.parameters[place] for place in layout.free]
    # An edge of the support is always at an extreme of the data: that is no criticism.
    at_edge = fit.on_bound & [not parameter.edge_of_support for parameter in owners]
    return {
        problem: boundary_warning([owners[j].name for j in np.flatnonzero(at_edge[problem])])
        for problem in np.flatnonzero(at_edge.any(axis=1)).tolist()
    }


def _overdispersion(fit: Fit) -> dict[int, ModelWarning]:
    """Pearson's statistic is both a fifth above its degrees of freedom and past the 0.1% point."""
    model, family = fit.model, fit.model.family
    if family.name not in _ALTERNATIVES or not model.rows.complete or fit.robust:
        return {}
    arguments = model.likelihood.row_arguments(fit.optimum.point)
    sd = family.sd(*arguments)
    squares = np.where(sd > 1e-30, ((model.rows.x - family.mean(*arguments)) / sd) ** 2, 0.0)
    statistic, dof = np.vecdot(model.rows.weights, squares), model.rows.n - model.layout.size
    high = (dof >= 1) & (statistic > 1.2 * dof) & (special.chdtrc(dof, statistic) < 1e-3)
    if model.rows.trials is not None:
        high &= model.rows.trials.max(axis=1, initial=0) > 1
    return {
        problem: ModelWarning(
            "overdispersion",
            f"The counts vary {statistic[problem] / dof[problem]:.3g} times as much as "
            f"{family.name} allows, so the errors are too small. "
            f"Consider {_ALTERNATIVES[family.name]}, or `robust`.",
        )
        for problem in np.flatnonzero(high).tolist()
    }


def _small_weights(fit: Fit) -> dict[int, ModelWarning]:
    """Weights that were normalised to add up to 1."""
    rows = fit.model.rows
    if fit.robust or fit.model.problem.data.weights is None:
        return {}
    small = (rows.n <= 1 + 1e-9) & (np.count_nonzero(rows.weights, axis=1) > 1)
    return dict.fromkeys(np.flatnonzero(small).tolist(), _SMALL_WEIGHTS)
