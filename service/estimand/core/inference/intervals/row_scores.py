"""Covariances over the rows, of each row's score and log likelihood at two points."""

from collections.abc import Iterator

import numpy as np

from estimand.core.engines.optimise.profile import Profiles
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.model import Model
from estimand.core.model.terms import Term
from estimand.core.numerics.arrays import Array, blocks

# The scores of one run of rows hold this many values (8 MB).
_HELD_VALUES = 2**20


def score_covariances(
    model: Model, profiles: Profiles, points: Array
) -> tuple[Array, Array, Array]:
    """n × the covariances of s(θ̂) with s(θ̂), with s(θ), and with ℓ(θ) − ℓ(θ̂).

    A prior counts as further rows: normal ones, with its curvature at θ̂ as their information.
    """
    tops, (count, size) = profiles.tops, points.shape
    products, totals = np.zeros((count, size, 2 * size + 1)), np.zeros((count, 2 * size + 1))
    for whole in _terms(model):
        for rows in blocks(len(whole), count * size, _HELD_VALUES):
            term = whole.take(rows).for_problems(profiles.problems)
            top_values, top_scores = _by_row(model.likelihood, term, tops)
            values, scores = _by_row(model.likelihood, term, points)
            columns = np.hstack([top_scores, scores, values - top_values])
            products += (top_scores * term.weights[:, None]) @ columns.mT
            totals += np.matvec(columns, term.weights)
    means = totals / model.rows.n[profiles.problems, None]
    products -= totals[:, :size, None] * means[:, None]
    if model.with_prior:
        curvature = -model.log_prior_of_points.expand(tops, 2, profiles.problems).hessian
        change = np.matvec(curvature, points - tops)[:, :, None]
        products += np.concatenate([curvature, curvature, change], axis=2)
    return products[:, :, :size], products[:, :, size:-1], products[:, :, -1]


def _terms(model: Model) -> Iterator[Term]:
    """Repeated rows may be merged, but rows that stand for sufficient statistics would not do."""
    for own, condensed in zip(
        model.likelihood.terms, model.condensed.likelihood.terms, strict=True
    ):
        yield own if own.kind == "exact" else condensed


def _by_row(likelihood: Likelihood, term: Term, points: Array) -> tuple[Array, Array]:
    """Log likelihoods (B, 1, rows) and scores (B, k, rows); 0 for padding."""
    found, arguments, parts = likelihood.by_row(term, points, 1), likelihood.arguments, []
    for predictor in arguments.predictors:
        score = np.broadcast_to(found.first[predictor.argument], (len(points), len(term)))[:, None]
        design = 1.0 if predictor.design is None else term.designs[predictor.design].dense()
        parts.append(score * design)
    real, scores = term.weights[:, None] > 0, arguments.jacobian.T @ np.hstack(parts)
    return np.where(real, found.value[:, None], 0.0), np.where(real, scores, 0.0)
