"""The rows' log probabilities as functions of what random effects add to their first argument."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from estimand.core import work
from estimand.core.engines.target import of
from estimand.core.model.chain_rule import add_gradient, add_hessian
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.terms import Term
from estimand.core.numerics.arrays import Array, Index, Mask, Numeric
from estimand.core.numerics.differences import Derivatives


@dataclass(frozen=True)
class ShiftedRows:
    """The rows, which the likelihood's terms share out, at B points."""

    likelihood: Likelihood
    arguments: Sequence[list[Array]]
    """Of each term, with no effects."""

    @staticmethod
    def at(likelihood: Likelihood, points: Array) -> "ShiftedRows":
        own = (replace(likelihood, terms=[term]) for term in likelihood.terms)
        return ShiftedRows(likelihood, [each.row_arguments(points) for each in own])

    def take(self, kept: Mask) -> "ShiftedRows":
        """At some of the points."""
        taken = [[of(each, np.flatnonzero(kept)) for each in own] for own in self.arguments]
        return replace(self, arguments=taken)

    def evaluate(self, shift: Array, order: int) -> "RowValues":
        """`shift` is (…, B, rows); its leading axes run over nodes."""
        return self._evaluate(shift, order, self.likelihood.arguments.varies[1:])

    def in_shift(self, shift: Array) -> tuple[Array, Array, Array]:
        """Each row's log probability, score and information, with the other arguments held."""
        found = self._evaluate(shift, 2, [False] * len(self.likelihood.arguments.varies[1:]))
        return found.value(), found.score(), found.information()

    def _evaluate(self, shift: Array, order: int, others_vary: Sequence[bool]) -> "RowValues":
        work.SHIFTED_ROWS.charge(shift.size * (1 + order))
        likelihood, found = self.likelihood, []
        varies, floors = [True, *others_vary], likelihood.arguments.floors
        for term, (first, *others) in zip(likelihood.terms, self.arguments, strict=True):
            arguments = [first + _own(term, shift), *others]
            found.append(term.evaluate(likelihood.family, arguments, order, varies, floors))
        return RowValues(likelihood, shift.shape, found)


@dataclass(frozen=True)
class RowValues:
    """Arrays are (…, B, rows), and are weighted."""

    likelihood: Likelihood
    shape: tuple[int, ...]
    by_term: Sequence[Derivatives]

    def total(self, entry: Callable[[Derivatives], Numeric]) -> Array:
        """Each row's sum over its terms: a truncated row has two."""
        terms = self.likelihood.terms
        if len(terms) == 1 and terms[0].places is None:
            return np.broadcast_to(entry(self.by_term[0]) * terms[0].weights, self.shape)
        total = np.zeros(self.shape)
        for term, found in zip(terms, self.by_term, strict=True):
            total[..., slice(None) if term.places is None else term.places] += (
                entry(found) * term.weights
            )
        return total

    def value(self) -> Array:
        return self.total(lambda found: found.value)

    def score(self, argument: int = 0) -> Array:
        return self.total(lambda found: found.first[argument])

    def information(self) -> Array:
        """Minus the second derivative in the shift."""
        return -self.mixed(0)

    def mixed(self, argument: int) -> Array:
        """The second derivative in the shift and this argument."""
        return self.total(lambda found: found.second[argument][0])

    def mean_gradient(self, weights: Array) -> Array:
        """(B, k), after averaging each row over the nodes with `weights` (nodes, B, rows)."""
        arguments = self.likelihood.arguments
        total = np.zeros((self.shape[-2], len(arguments.jacobian)))
        for term, found, average in self._averaging(weights):
            pairs = zip(found.first, arguments.varies, strict=False)
            first = [average(entry) if varies else 0.0 for entry, varies in pairs]
            add_gradient(total, term, arguments.predictors, first)
        return total @ arguments.jacobian

    def mean_hessian(self, weights: Array) -> Array:
        """Likewise (B, k, k)."""
        arguments = self.likelihood.arguments
        total = np.zeros((self.shape[-2], len(arguments.jacobian), len(arguments.jacobian)))
        for term, found, average in self._averaging(weights):
            second = [[average(entry) for entry in row] for row in found.second]
            add_hessian(total, term, arguments.predictors, second)
        return arguments.jacobian.T @ total @ arguments.jacobian

    def _averaging(
        self, weights: Array
    ) -> Iterator[tuple[Term, Derivatives, Callable[[Numeric], Array]]]:
        for term, found in zip(self.likelihood.terms, self.by_term, strict=True):
            yield term, found, partial(_node_mean, _own(term, weights))


def _node_mean(weights: Array, values: Numeric) -> Array:
    """Σ weight × value over the first axis. A node of no weight may hold anything."""
    mean = np.einsum("k...,k...->...", weights, np.broadcast_to(values, weights.shape))
    if np.isfinite(mean).all():
        return mean
    return (weights * np.where(weights == 0, 0.0, values)).sum(axis=0)


def runs_of_rows(likelihood: Likelihood, order: Index, ends: Index) -> Iterator[Likelihood]:
    """The likelihood of each run of rows between `ends`, with the rows put in `order`."""
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    sorted_terms = []
    for term in likelihood.terms:
        if term.places is None:
            sorted_terms.append((term, order, np.arange(len(order))))
        else:
            own = rank[term.places].argsort()
            sorted_terms.append((term, own, rank[term.places[own]]))
    for start, stop in zip(ends[:-1].tolist(), ends[1:].tolist(), strict=True):
        terms = []
        for term, own, ranks in sorted_terms:
            run = slice(*ranks.searchsorted([start, stop]))
            if count := run.stop - run.start:
                places = None if count == stop - start else ranks[run] - start
                terms.append(replace(term.take(own[run]), places=places))
        yield replace(likelihood, terms=terms)


def _own(term: Term, values: Array) -> Array:
    return values if term.places is None else values.take(term.places, axis=-1)
