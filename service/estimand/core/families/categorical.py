"""The categorical family: P(label k) = p[k] = exp(zₖ) / Σ exp(zⱼ), with z₀ = 0.

y is the label's index. With predictors, the arguments are the other labels' log odds against the
first. Without, they are the shares themselves, which can then be fixed, or be exactly 0.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np
from scipy import special

from estimand.core.families.base.family import Start
from estimand.core.families.base.labelled import Labelled
from estimand.core.families.base.parameter import Parameter
from estimand.core.families.base.sample import Sample
from estimand.core.numerics.arrays import Array, Index, Numeric
from estimand.core.numerics.differences import Derivatives, SparsePlusRankOne
from estimand.core.numerics.links import LOGIT, SHARE
from estimand.core.numerics.special import log_sum_exp

_P = Parameter("p", LOGIT, {"family": "dirichlet", "alpha": 1.0}, attains=(True, True))


class Categorical(Labelled):
    name = "categorical"
    density = "p[x]"
    scipy = "multinomial(n=1, p=p)"
    r = "dmultinom(x, size = 1, prob = p)"
    parameters: tuple[Parameter, ...] = (_P,)
    regressed = "p"
    regression_link = "logit"

    def __init__(self, labels: Sequence[str] = ("0", "1")) -> None:
        super().__init__(labels)
        self.predicted = labels[1:]

    @cached_property
    def loadings(self) -> Array:
        return np.ones((len(self.predicted), 1))

    def with_labels(self, labels: Sequence[str], is_regression: bool) -> Labelled:
        return Categorical(labels) if is_regression else Shares(labels)

    def log_density(self, y: Array, *log_odds: Array) -> Array:
        return _softmax(y, log_odds)[0]

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives:
        value, terms, total = _softmax(y, arguments)
        chances = [term / total for term in terms]
        first = [(y == label) - chance for label, chance in enumerate(chances, 1)]
        if order < 2:
            return Derivatives(value, first)
        diagonal = {(k, k): -chance for k, chance in enumerate(chances)}
        return Derivatives(value, first, SparsePlusRankOne(len(first), diagonal, chances))

    def probabilities(self, *log_odds: Array) -> Array:
        return special.softmax(_stacked(log_odds), axis=-1)

    def label_inputs(self, arguments: Array, labels: Index) -> Array:
        """The label's log odds against each other label."""
        log_odds = np.concatenate([np.zeros_like(arguments[:, :1]), arguments], axis=1)
        others = (labels[:, None] + np.arange(1, len(self.labels))) % len(self.labels)
        rows = np.arange(len(labels))
        return log_odds[rows, labels][:, None] - log_odds[rows[:, None], others]

    def label_log_odds(self, *against: Array) -> Array:
        return -log_sum_exp(-np.stack(np.broadcast_arrays(*against)), axis=0)

    def _log_probabilities(self, *log_odds: Array) -> Array:
        return special.log_softmax(_stacked(log_odds), axis=-1)

    def log_tail(self, y: Array, upper: bool, *log_odds: Array) -> Array:
        log_chances = self._log_probabilities(*log_odds)
        counted = (np.arange(len(self.labels)) > np.expand_dims(y, -1)) == upper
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
        return [list(sample.tally(len(self.labels)).T / sample.n)]


class Shares(Categorical):
    multinomial = True

    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__(labels)
        self.parameters = tuple(
            replace(_P, name=f"p[{label}]", link=SHARE, role="share", prior_key="p", label=label)
            for label in labels
        )

    @cached_property
    def loadings(self) -> Array:
        return np.eye(len(self.labels))

    def log_density(self, y: Array, *shares: Array) -> Array:
        table = self.probabilities(*shares)
        starts = len(shares) * np.arange(table[..., 0].size).reshape(table.shape[:-1])
        return np.log(table.take(starts + np.asarray(y, dtype=np.intp)))

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives:
        first = [np.where(y == label, 1 / p, 0.0) for label, p in enumerate(arguments)]
        diagonal = {(k, k): -score * score for k, score in enumerate(first) if order > 1}
        second = SparsePlusRankOne(len(diagonal), diagonal)
        return Derivatives(self.log_density(y, *arguments), first, second)

    def probabilities(self, *shares: Array) -> Array:
        return np.stack(np.broadcast_arrays(*shares), axis=-1)

    def _log_probabilities(self, *shares: Array) -> Array:
        return np.log(self.probabilities(*shares))


def _stacked(log_odds: Sequence[Array]) -> Array:
    return np.stack(np.broadcast_arrays(0.0, *log_odds), axis=-1)


def _softmax(y: Array, log_odds: Sequence[Array]) -> tuple[Array, list[Array], Array]:
    """The log probability of y; exp(zₖ) for k ≥ 1; and Σ exp(zⱼ), both on a common scale."""
    top: Numeric = 0.0
    # Below this a sum of exponentials is finite, in single precision too.
    if not all(np.max(z, initial=0) < 60 for z in log_odds):
        top = np.maximum(reduce(np.maximum, log_odds), 0)
    terms = [np.exp(z if isinstance(top, float) and not top else z - top) for z in log_odds]
    total = sum(terms, np.exp(-top) if np.any(top) else 1.0)
    chosen = sum(z * (y == label) for label, z in enumerate(log_odds, 1))
    return chosen - top - np.log(total), terms, np.asarray(total)
