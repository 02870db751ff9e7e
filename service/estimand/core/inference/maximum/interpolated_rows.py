"""Tables that share many rows, as tables that share a few.

Without predictors a row's log probability is a smooth function f of its value y. Where a polynomial
through some nodes matches it, Σᵢ wᵢ f(yᵢ) = Σⱼ (Σᵢ wᵢ Lⱼ(yᵢ)) f(nodeⱼ), for Lagrange's basis Lⱼ.
So the nodes stand for those rows in every table, each with weights of its own.
"""

from dataclasses import replace

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from estimand.core.model.likelihood import Likelihood
from estimand.core.model.terms import Term
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.interpolation import chebyshev_nodes

# For each run of rows. Three or four such runs cover a bell-shaped sample.
_NODES = 12
# In log likelihood, if every row erred the same way. It could move a maximum by about this many
# standard errors; but the errors alternate in sign, and add up to far less.
_TOLERANCE = 1e-3


def interpolate_rows(likelihood: Likelihood, probes: Array) -> Likelihood:
    """The same function of the points around `probes`; itself, where that saves no rows."""
    long = [
        likelihood.can_bin(term) and len(term.y) == 1 and len(term) > 4 * _NODES
        for term in likelihood.terms
    ]
    if not any(long):
        return likelihood
    pairs = zip(likelihood.terms, long, strict=True)
    terms = [_at_nodes(likelihood, term, probes) if is_long else term for term, is_long in pairs]
    return replace(likelihood, terms=terms)


def _at_nodes(likelihood: Likelihood, term: Term, probes: Array) -> Term:
    """A run of rows is halved until its nodes match it at every probe, or are no fewer than it."""

    def log_probabilities(y: Array) -> Array:
        return likelihood.by_row(Term(term.kind, y[None], np.ones((1, len(y)))), probes, 0).value

    (y,), (nodes, to_series) = term.y, chebyshev_nodes(_NODES)
    exact, tolerance = log_probabilities(y), _TOLERANCE / np.abs(term.weights[0]).sum()
    # A corner may lie anywhere between the probes' locations, and no polynomial follows one.
    corners = likelihood.arguments.scalars(probes)[0]
    runs, values, weights = [y.argsort()], [], []
    while runs:
        rows = runs.pop()
        low, high = y[rows[[0, -1]]]
        centre, reach = (high + low) / 2, (high - low) / 2
        if len(rows) <= _NODES or centre >= high:
            values.append(y[rows])
            weights.append(term.weights[:, rows])
            continue
        if likelihood.family.smooth or high < corners.min() or low > corners.max():
            basis = chebvander((y[rows] - centre) / reach, _NODES - 1) @ to_series
            fitted = log_probabilities(centre + reach * nodes) @ basis.T
            if np.abs(fitted - exact[:, rows]).max() < tolerance:
                values.append(centre + reach * nodes)
                weights.append(term.weights[:, rows] @ basis)
                continue
        runs += [rows[y[rows] <= centre], rows[y[rows] > centre]]
    return Term(term.kind, np.concatenate(values)[None], np.hstack(weights))
