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
# So many of a run's rows are tried first, which shows most misfits at little cost.
_FIRST_ROWS = 64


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

    def polynomials_if_matching(scaled: Array, exact: Array, series: Array) -> Array | None:
        for rows in np.linspace(0, len(scaled) - 1, _FIRST_ROWS, dtype=np.intp), slice(None):
            polynomials = chebvander(scaled[rows], _NODES - 1)
            if not np.abs(series @ polynomials.T - exact[:, rows]).max() < tolerance:
                return None
        return polynomials

    order, (nodes, to_series) = term.y[0].argsort(), chebyshev_nodes(_NODES)
    y, weights = term.y[0, order], term.weights.take(order, axis=1)
    exact, tolerance = log_probabilities(y), _TOLERANCE / np.abs(weights[0]).sum()
    # A corner may lie anywhere between the probes' locations, and no polynomial follows one.
    corners = likelihood.arguments.scalars(probes)[0]
    runs, kept = [slice(0, len(y))], []
    while runs:
        own = y[run := runs.pop()]
        low, high = own[0], own[-1]
        centre, reach = (high + low) / 2, (high - low) / 2
        if len(own) <= _NODES or centre >= high:
            kept.append((own, weights[:, run]))
            continue
        if likelihood.family.smooth or high < corners.min() or low > corners.max():
            series = log_probabilities(centre + reach * nodes) @ to_series.T
            polynomials = polynomials_if_matching((own - centre) / reach, exact[:, run], series)
            if polynomials is not None:
                kept.append((centre + reach * nodes, weights[:, run] @ polynomials @ to_series))
                continue
        middle = run.start + own.searchsorted(centre, "right")
        runs += [slice(run.start, middle), slice(middle, run.stop)]
    values, totals = zip(*kept, strict=True)
    return Term(term.kind, np.concatenate(values)[None], np.hstack(totals))
