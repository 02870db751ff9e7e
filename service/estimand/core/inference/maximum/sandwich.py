"""Errors that hold where the family is wrong, or rows are correlated within clusters.

The covariance is the one-step jackknife's, (G − 1) / G Σ δ_g δ_gᵀ, where δ_g is how far the
estimate moves without cluster g of G: (G − 1) / G times CR3, or HC3 where each row is a cluster.
Each function of the parameters has its own Satterthwaite degrees of freedom, as in Bell and
McCaffrey (2002). For the mean of equal clusters, the two give the t test on their means.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from estimand.core.design.matrix import Design
from estimand.core.engines.optimise.newton import Optimum
from estimand.core.errors import InvalidRequest
from estimand.core.inference.maximum.leverage import Clusters, Leverage
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Mask
from estimand.core.problem import Problem

# A variance below this share of the model's own is what rounding and the optimiser leave of 0.
_NO_VARIANCE = 1e-10


def sandwich_field(model: Model) -> str | None:
    """The field of the request that asks for a sandwich, if one does."""
    data = model.problem.data
    asked = {
        "robust": model.problem.robust,
        "clusters": data.clusters is not None,
        "sampling_weights": data.sampling_weights is not None,
    }
    return next((name for name, is_asked in asked.items() if is_asked), None)


def check_robust(problem: Problem, model: Model) -> None:
    if (field := sandwich_field(model)) is None:
        return
    if model.layout.effect_blocks:
        message = "cannot go with `random`: they are two ways to allow for rows that share a level"
        raise InvalidRequest((field,), f"{message}; keep one")
    if problem.interval_method in ("profile", "bootstrap"):
        raise InvalidRequest(("interval_method",), f"must be wald or auto with `{field}`")
    if model.rows.summarised:
        raise InvalidRequest((field,), "needs the observations themselves, not a `summary`")
    if any(parameter.edge_of_support for parameter in model.layout.free_parameters):
        message = f"{model.family.name} has no Wald errors to correct; remove it"
        raise InvalidRequest((field,), message)
    if model.has_corners_at_rows:
        message = f"needs a curvature, where {model.family.name} has corners; use logistic"
        raise InvalidRequest((field,), message)
    clusters = model.rows.clusters
    if clusters is not None and len(clusters) and clusters.min() == clusters.max():
        raise InvalidRequest(("clusters",), "needs at least two clusters, and is best with dozens")


@dataclass(frozen=True)
class Sandwich:
    """Of one problem. Methods take the `gradients` (m, k) of some functions of the point."""

    model: Model
    covariance: Array
    bread: Array
    """The covariance if the model were right."""
    leverages: list[Leverage]
    """One for each of the model's linear predictors."""
    n_clusters: float

    def lacks_residuals(self, gradients: Array) -> Mask:
        """Functions that one cluster alone settles in part, or about which no cluster varies."""
        least = _NO_VARIANCE * np.vecdot(gradients @ self.bread, gradients)
        lacks = np.vecdot(gradients @ self.covariance, gradients) < least
        for own, leverage in zip(self.model.arguments.regressions, self.leverages, strict=False):
            lacks |= leverage.unshared_variance(gradients[:, own.inputs]) > least
        return (lacks | self.model.condensed.fits_exactly) & (least > 0)

    def dof(self, gradients: Array) -> Array:
        """(tr B)² / tr B². Predictors' shares of B are taken to be alike, which errs low."""
        arguments = self.model.arguments
        directions = gradients @ self.bread
        # Their fourth powers would underflow in small units, and only ratios matter.
        directions /= np.sqrt(np.vecdot(directions, gradients))[:, None]
        directions = directions @ arguments.jacobian.T
        moments = np.zeros((2, len(gradients)))
        for own, leverage in zip(arguments.predictors, self.leverages, strict=True):
            moments += leverage.moments(directions[:, own.inputs])
        return np.fmin((moments[0] / moments[1]) ** 2, self.n_clusters - 1)


def sandwich(model: Model, optimum: Optimum) -> Sandwich:
    clusters, bread = _clusters(model), optimum.covariance[0]
    scores, curvatures = _row_derivatives(model, optimum.point)
    count, ones = len(model.rows), Design(np.ones((1, len(model.rows))))
    # A row of frequency w is w clusters, which add w squares; a fraction adds that much of one.
    roots = np.ones(count)
    if model.rows.clusters is None:
        roots = np.sqrt(clusters.copies / np.minimum(model.rows.frequencies[0], 1))
    leverages, parts = [], []
    for own, score, curvature in zip(model.arguments.predictors, scores, curvatures, strict=True):
        design = ones if own.design is None else model.regressions[own.design].design
        leverages.append(Leverage(design, curvature, clusters))
        entries = roots * leverages[-1].corrected(score), (clusters.codes, np.arange(count))
        parts.append(sparse.csr_array(entries) @ design.columns.T)

    meat = np.zeros((0, 0))
    if parts:
        is_sparse = any(map(sparse.issparse, parts))
        totals = sparse.hstack([*map(sparse.csr_array, parts)]) if is_sparse else np.hstack(parts)
        meat = totals.T @ totals
    n_clusters, outer = float(clusters.copies.sum()), bread @ model.arguments.jacobian.T
    covariance = (1 - 1 / max(n_clusters, 1)) * (outer @ meat @ outer.T)
    return Sandwich(model, covariance, bread, leverages, n_clusters)


def _clusters(model: Model) -> Clusters:
    (weights,), (frequencies,) = model.rows.weights, model.rows.frequencies
    if model.rows.clusters is None:
        copies = np.maximum(frequencies, 1)
        return Clusters(np.arange(len(weights)), copies, weights / copies, weights / frequencies)
    codes = np.unique(model.rows.clusters, return_inverse=True)[1]
    variances = np.bincount(codes, weights**2 / frequencies) / np.bincount(codes, weights)
    return Clusters(codes, np.ones(len(variances)), weights, variances)


def _row_derivatives(model: Model, point: Array) -> tuple[Array, Array]:
    """One observation's score and curvature in each predictor's argument: (predictors, rows).

    Curvatures only weigh rows against each other, so their sizes serve where some are negative.
    """
    likelihood, predictors = model.likelihood, model.arguments.predictors
    scores, curvatures = np.zeros((2, len(predictors), len(model.rows)))
    for term in likelihood.terms:
        found, signs = likelihood.by_row(term, point, 2), np.sign(term.weights)
        places = slice(None) if term.places is None else term.places
        for j, i in enumerate(predictor.argument for predictor in predictors):
            scores[j, places] += (found.first[i] * signs)[0]
            curvatures[j, places] += (found.second[i][i] * signs)[0]
    curvatures = np.abs(np.nan_to_num(curvatures, posinf=0, neginf=0))
    # Shares are tied by their sum, so every row says as much about each.
    curvatures[~curvatures.any(axis=1) | model.family.multinomial] = 1.0
    return np.nan_to_num(scores, posinf=0, neginf=0), curvatures
