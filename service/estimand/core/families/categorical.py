"""The categorical family: P(label k) = p[k] = exp(zₖ) / Σ exp(zⱼ), with z₀ = 0.

y is the label's index, and the arguments are the other labels' log odds against the first.
"""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
from scipy import special

from estimand.core.families.base.discrete import Discrete
from estimand.core.families.base.family import Parameter, Sample, Start, Support
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.differences import Derivatives, Term
from estimand.core.numerics.links import LOGIT


class Categorical(Discrete):
    name = "categorical"
    density = "p[x]"
    scipy = "multinomial(n=1, p=p)"
    r = "dmultinom(x, size = 1, prob = p)"
    parameters = (
        Parameter("p", LOGIT, {"family": "dirichlet", "alpha": 1.0}, attains=(True, True)),
    )
    takes_censoring = False
    regressed = "p"
    regression_link = "logit"

    def __init__(self, labels: int = 2) -> None:
        self.labels = labels
        self.support = Support("a label", lower=0.0, upper=labels - 1.0, integer=True)

    def log_density(self, y: Array, *log_odds: Array) -> Array:
        return _softmax(y, log_odds)[0]

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives:
        value, terms, total = _softmax(y, arguments)
        chances = [term / total for term in terms]
        first = [(y == label) - chance for label, chance in enumerate(chances, 1)]
        if order < 2:
            return Derivatives(value, first)
        second = [[p * q for q in chances[:i]] + [p * (p - 1)] for i, p in enumerate(chances)]
        return Derivatives(value, first, second)

    def probabilities(self, *log_odds: Array) -> Array:
        """Each label's probability, along a new last axis."""
        return special.softmax(_stacked(log_odds), axis=-1)

    def largest(self, *log_odds: Array) -> Term:
        return self.labels - 1.0

    def log_tail(self, y: Array, upper: bool, *log_odds: Array) -> Array:
        log_chances = special.log_softmax(_stacked(log_odds), axis=-1)
        counted = (np.arange(self.labels) > np.expand_dims(y, -1)) == upper
        return special.logsumexp(np.where(counted, log_chances, -np.inf), axis=-1)

    def quantile(self, q: Array, *log_odds: Array) -> Array:
        reached = self.probabilities(*log_odds).cumsum(axis=-1)[..., :-1]
        return (reached < np.expand_dims(q, -1)).sum(axis=-1, dtype=float)

    def mean(self, *log_odds: Array) -> Array:
        """Labels are not numbers."""
        return np.full(np.broadcast_shapes(*map(np.shape, log_odds)), np.nan)

    def sd(self, *log_odds: Array) -> Array:
        return self.mean(*log_odds)

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        """Every label's share, the first's too."""
        return [[sample.mean(sample.y == label) for label in range(self.labels)]]


def _stacked(log_odds: Sequence[Array]) -> Array:
    return np.stack(np.broadcast_arrays(0.0, *log_odds), axis=-1)


def _softmax(y: Array, log_odds: Sequence[Array]) -> tuple[Array, list[Array], Array]:
    """The log probability of y; exp(zₖ) for k ≥ 1; and Σ exp(zⱼ), both on a common scale."""
    top: Term = 0.0
    if not all(np.max(z, initial=0) < 60 for z in log_odds):
        top = np.maximum(reduce(np.maximum, log_odds), 0)
    terms = [np.exp(z if isinstance(top, float) and not top else z - top) for z in log_odds]
    total = sum(terms, np.exp(-top) if np.any(top) else 1.0)
    chosen = sum(z * (y == label) for label, z in enumerate(log_odds, 1))
    return chosen - top - np.log(total), terms, np.asarray(total)
