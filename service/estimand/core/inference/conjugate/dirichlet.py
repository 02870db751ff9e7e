"""A dirichlet prior on the shares of a categorical outcome."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from estimand.core.errors import NoEstimate
from estimand.core.families.base.distribution import Distribution
from estimand.core.families.gamma import draw_log_gamma
from estimand.core.inference.conjugate.confined import Certain, Share
from estimand.core.inference.conjugate.posterior import (
    ExactPosterior,
    MarginalBlock,
    Spec,
    WithPredictive,
    finite,
    improper,
    unseen,
)
from estimand.core.inference.conjugate.predictives import Conditions
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Mask
from estimand.core.results.common import Covariance


@dataclass(frozen=True, slots=True)
class Dirichlet:
    alpha: Array
    """(problems, free labels)."""

    def log_normaliser(self) -> Array:
        return special.gammaln(self.alpha).sum(axis=1) - special.gammaln(self.alpha.sum(axis=1))


def update_dirichlet(model: Model, prior: Dirichlet) -> ExactPosterior:
    """alpha + counts. Fixed shares stand aside, and the free labels divide what they leave."""
    free, shares = list(model.layout.free), model.layout.fixed_coordinates()
    left = shares[free] = 1 - shares.sum()
    law = Dirichlet(prior.alpha + model.counts[:, free])
    constant = special.xlogy(model.counts, shares).sum(axis=1)
    log_evidence = law.log_normaliser() - prior.log_normaliser() + constant
    proper = law.alpha.min(axis=1) > 0
    return DirichletPosterior(model, proper, finite(log_evidence), law.alpha, float(left), prior)


@dataclass(frozen=True)
class DirichletPosterior(WithPredictive):
    alpha: Array
    left: float
    """The share that the free labels divide."""
    prior: Dirichlet

    @property
    def _labels(self) -> list[str]:
        return [self.model.rows.categories[place] for place in self.model.layout.free]

    @property
    def _others(self) -> Array:
        """For each label the sum of the rest, added up and not subtracted."""
        others = np.zeros_like(self.alpha)
        others[:, 1:] += self.alpha[:, :-1].cumsum(axis=1)
        others[:, :-1] += self.alpha[:, :0:-1].cumsum(axis=1)[:, ::-1]
        return others

    def blocks(self) -> list[MarginalBlock]:
        names = list(self.model.layout.reported)
        if len(names) == 1:
            return [MarginalBlock(names, Certain(np.full(len(self.alpha), self.left)))]
        return [
            MarginalBlock(names, Share(self.alpha.T.ravel(), self._others.T.ravel(), self.left))
        ]

    def specs(self) -> list[Spec]:
        labels = self._labels
        return [
            {"p": {"family": "dirichlet", "alpha": dict(zip(labels, alpha, strict=True))}}
            for alpha in self.alpha.tolist()
        ]

    def covariances(self) -> list[Covariance]:
        total, names = self.alpha.sum(axis=1, keepdims=True), list(self.model.layout.reported)
        mean, each = self.alpha / total, range(len(names))
        matrix = -mean[:, :, None] * mean[:, None]
        matrix[:, each, each] = mean * self._others / total
        matrix *= self.left**2 / (total[:, None] + 1)
        return [Covariance(names, rows) for rows in matrix.tolist()]

    def prior_shares(self) -> Array:
        share = self.prior.alpha.sum(axis=1) / self.alpha.sum(axis=1)
        return np.broadcast_to(share[:, None], self.alpha.shape)

    def rests_on_prior(self) -> Mask:
        return unseen(self.prior.alpha, self.alpha)

    def points(self, rng: np.random.Generator, count: int, problem: int = 0) -> Array:
        alpha = self.alpha[problem]
        shares = special.softmax(draw_log_gamma(rng, (count, len(alpha)), alpha), axis=1)
        own = self.model.frame.basis[list(self.model.layout.free)].argmax(axis=0)
        return self.left * shares[:, own]

    def predictive(self, new: Conditions) -> Distribution:
        """The family at the posterior's mean shares."""
        layout = self.model.layout
        shares = np.tile(layout.fixed_coordinates(), (len(self.alpha), 1))
        shares[:, layout.free] = self.left * self.alpha / self.alpha.sum(axis=1, keepdims=True)
        return Distribution(self.model.family, list(shares.T))

    def refusal(self, problem: int) -> NoEstimate:
        label = self._labels[int(self.alpha[problem].argmin())]
        return improper(f"the label {label!r} is never seen", "give p a prior with alpha above 0")
