"""Errors that hold where the family is wrong, or rows are correlated within clusters."""

import numpy as np
from scipy import sparse

from estimand.core.engines.optimise.newton import Optimum
from estimand.core.errors import InvalidRequest
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array
from estimand.core.problem import Problem


def check_robust(problem: Problem, model: Model) -> None:
    if not problem.robust and model.rows.clusters is None:
        return
    path = ("robust",) if problem.robust else ("clusters",)
    if problem.interval_method in ("profile", "bootstrap"):
        raise InvalidRequest(("interval_method",), f"must be wald or auto with `{path[0]}`")
    if model.rows.summarised:
        raise InvalidRequest(path, "needs the observations themselves, not a `summary`")
    if any(model.layout.parameters[place].edge_of_support for place in model.layout.free):
        raise InvalidRequest(path, f"{model.family.name} has no Wald errors to correct; remove it")
    clusters = model.rows.clusters
    if clusters is not None and len(clusters) and clusters.min() == clusters.max():
        raise InvalidRequest(("clusters",), "needs at least two clusters, and is best with dozens")


def sandwich(model: Model, optimum: Optimum) -> Array:
    """HC0 for one problem: Σ (Σ_c u_c u_cᵀ) Σ, where u_c adds weight × score over cluster c."""
    rows, (point,) = model.rows, optimum.point
    count = len(rows)
    clusters = np.arange(count) if rows.clusters is None else rows.clusters

    def add_up(row_scores: Array) -> sparse.csr_array:
        return sparse.csr_array((rows.weights[0] * row_scores, (clusters, np.arange(count))))

    if model.layout.is_simplex:
        labels, shares = rows.x[0].astype(np.intp), model.frame.basis @ point + model.frame.shift
        chosen = sparse.eye_array(len(shares), format="csr")[labels]
        parts, jacobian = [add_up(1 / shares[labels]) @ chosen], model.frame.basis
    else:
        scores, jacobian = model.likelihood.scores(point, count), model.arguments.jacobian
        design = None if model.regression is None else model.regression.design.columns.T
        parts = [
            add_up(scores[i]) @ (design if isinstance(span, slice) else np.ones((count, 1)))
            for i, span in model.arguments.spans
        ]
    if not parts:
        return optimum.covariance
    products = [[a.T @ b for b in parts] for a in parts]
    meat = np.block([[p.toarray() if sparse.issparse(p) else p for p in row] for row in products])
    bread = optimum.covariance[0] @ jacobian.T
    return (bread @ meat @ bread.T)[None]
