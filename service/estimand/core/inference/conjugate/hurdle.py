"""Amounts with zeros: a beta for p_zero and, independently, the amounts' own conjugate pair."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from estimand.core.errors import NoEstimate
from estimand.core.inference.conjugate.law import Law
from estimand.core.inference.conjugate.laws import BetaLaw
from estimand.core.inference.conjugate.one_parameter import has_unseen_event, specs_of
from estimand.core.inference.conjugate.posterior import (
    ExactPosterior,
    MarginalBlock,
    Spec,
    finite,
    improper,
)
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Mask
from estimand.core.parameters.layout import EDGE
from estimand.core.results.common import Covariance


@dataclass(frozen=True, slots=True)
class HurdlePrior:
    zeros: BetaLaw
    amounts: Any
    """The hyperparameters of the amounts' pair."""


def join(model: Model, prior: BetaLaw, amounts: ExactPosterior) -> ExactPosterior:
    """alpha + zeros, beta + the other rows; the evidences multiply."""
    law = prior.updated(np.vecdot(model.rows.weights, model.rows.at_zero), amounts.model.rows.n)
    log_evidence = finite(law.log_normaliser() - prior.log_normaliser()) + amounts.log_evidence
    return HurdlePosterior(model, law.proper & amounts.proper, log_evidence, amounts, law, prior)


@dataclass(frozen=True)
class HurdlePosterior(ExactPosterior):
    """The chance of a zero is the last parameter."""

    amounts: ExactPosterior
    zeros: BetaLaw
    prior: BetaLaw

    @property
    def _name(self) -> str:
        return self.model.layout.parameters[-1].name

    def blocks(self) -> list[MarginalBlock]:
        return [*self.amounts.blocks(), MarginalBlock([self._name], self.zeros)]

    def specs(self) -> list[Spec]:
        each = zip(self.amounts.specs(), specs_of(self._name, self.zeros), strict=True)
        return [amounts | zeros for amounts, zeros in each]

    def covariances(self) -> list[Covariance]:
        return [
            Covariance([*own.names, self._name], linalg.block_diag(own.matrix, sd * sd).tolist())
            for own, sd in zip(self.amounts.covariances(), self.zeros.sd().tolist(), strict=True)
        ]

    def prior_shares(self) -> Array:
        share = self.prior.strength() / self.zeros.strength()
        return np.column_stack([self.amounts.prior_shares(), share])

    def points(self, rng: np.random.Generator, count: int, problem: int = 0) -> Array:
        log_odds = self.zeros.take(problem).coordinates(rng, count)
        return np.hstack([self.amounts.points(rng, count, problem), log_odds])

    def points_from(self, values_of: Callable[[Law], Array], problem: int = 0) -> Array | None:
        if (amounts := self.amounts.points_from(values_of, problem)) is None:
            return None
        log_odds = self.zeros.link.to_coordinate(values_of(self.zeros.take([problem])))
        return np.hstack([amounts, log_odds.clip(-EDGE, EDGE)])

    def rests_on_prior(self) -> Mask:
        at_edge = has_unseen_event(self.prior, self.zeros)
        return np.column_stack([self.amounts.rests_on_prior(), at_edge])

    def refusal(self, problem: int) -> NoEstimate:
        if not self.zeros.proper[problem]:
            cause = "every row is 0" if self.zeros.alpha[problem] else "no row is 0"
            return improper(cause, f"give {self._name} a beta prior with no 0 in it")
        count = self.amounts.model.rows.n[problem]
        names = " and ".join(self.amounts.covariances()[problem].names)
        cause = "the rows above 0 are too few, or all alike" if count else "no row is above 0"
        return improper(cause, f"give {names} a proper prior")
