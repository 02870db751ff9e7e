"""The pairs with one free parameter, but for a normal mean: beta, gamma and pareto priors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np

from estimand.core.errors import NoEstimate
from estimand.core.inference.conjugate import statistics
from estimand.core.inference.conjugate.law import Law, member
from estimand.core.inference.conjugate.laws import BetaLaw, GammaLaw, ParetoLaw, ScalarLaw
from estimand.core.inference.conjugate.posterior import (
    ExactPosterior,
    MarginalBlock,
    Spec,
    WithPredictive,
    finite,
    improper,
    unseen,
)
from estimand.core.inference.conjugate.predictives import (
    BetaGeometric,
    BetaPrime,
    Conditions,
    Exponentiated,
    Predictive,
    UniformPareto,
)
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, Mask, Numeric
from estimand.core.results.common import Covariance


def update_beta(model: Model, prior: BetaLaw) -> ExactPosterior:
    """alpha + successes, beta + failures."""
    seen = statistics.trials(model)
    return _posterior(model, prior, prior.updated(seen.successes, seen.failures), seen.log_constant)


def update_gamma(model: Model, prior: GammaLaw) -> ExactPosterior:
    """shape + events, rate + exposure."""
    seen = statistics.events(model)
    return _posterior(model, prior, prior.updated(seen.events, seen.exposure), seen.log_constant)


def update_pareto(model: Model, prior: ParetoLaw) -> ExactPosterior:
    """shape + n, and the greater of the scale and every observation."""
    rows = model.rows
    greatest = rows.x.max(axis=1, initial=0.0, where=rows.weights > 0)
    return _posterior(model, prior, prior.updated(rows.n, greatest), 0.0)


def _posterior(model: Model, prior: ScalarLaw, law: ScalarLaw, constant: Numeric) -> ExactPosterior:
    log_evidence = law.log_normaliser() - prior.log_normaliser() + constant
    return ScalarPosterior(model, law.proper, finite(log_evidence), law, prior)


@dataclass(frozen=True)
class ScalarPosterior(WithPredictive):
    main: ScalarLaw
    """The law of the free parameter under its main name."""
    prior: ScalarLaw

    @property
    def name(self) -> str:
        return self.model.layout.free_parameters[0].name

    def blocks(self) -> list[MarginalBlock]:
        if not isinstance(self.main, GammaLaw):
            return [MarginalBlock([self.name], self.main)]
        reported = self.model.layout.reported
        return [MarginalBlock([name], self.main.raised(at.power)) for name, at in reported.items()]

    def specs(self) -> list[Spec]:
        return specs_of(self.name, self.main)

    def covariances(self) -> list[Covariance]:
        name = self.name
        return [Covariance([name], [[sd * sd]]) for sd in self.main.sd().tolist()]

    def prior_shares(self) -> Array:
        return (self.prior.strength() / self.main.strength())[:, None]

    def rests_on_prior(self) -> Mask:
        return has_unseen_event(self.prior, self.main)[:, None]

    def points(self, rng: np.random.Generator, count: int, problem: int = 0) -> Array:
        drawn = self.main.take(problem).coordinates(rng, count)
        link = self.model.layout.free_parameters[0].link
        return drawn if link is self.main.link else self._to_points(self.main.link.to_value(drawn))

    def quantile_points(self, q: Array, problem: int | Index = 0) -> Array:
        return self._to_points(self.main.take(problem).quantile(q)[:, None])

    def points_from(self, values_of: Callable[[Law], Array], problem: int = 0) -> Array:
        return self._to_points(values_of(self.main.take([problem])))

    def _to_points(self, values: Array) -> Array:
        link = self.model.layout.free_parameters[0].link
        # A value that rounds onto an edge of the range gets a finite coordinate that rounds back.
        return np.nan_to_num(link.to_coordinate(values), nan=np.nan, posinf=750.0, neginf=-750.0)

    def predictive(self, new: Conditions) -> Predictive:
        law, family, fixed = self.main, self.model.family.name, self.model.layout.fixed
        trials = 1.0 if new.trials is None else new.trials
        offset = 0.0 if new.offset is None else new.offset
        if (count := len(self.proper)) > 1:
            trials, offset = (part.repeat(count) for part in np.broadcast_arrays(trials, offset))
            law = law.take(np.arange(np.size(trials)) % count)
        if isinstance(law, ParetoLaw):
            return UniformPareto(law)
        if isinstance(law, BetaLaw):
            if family == "geometric":
                return BetaGeometric(law)
            return member("beta_binomial", trials=trials, alpha=law.alpha, beta=law.beta)
        if family == "poisson":
            mean = law.mean() * np.exp(offset)
            return member("negative_binomial", mu=mean, dispersion=1 / law.shape)
        if family == "gamma":
            return BetaPrime(BetaLaw(np.full_like(law.shape, fixed["shape"]), law.shape), law.rate)
        lomax = member("generalized_pareto", scale=law.rate / law.shape, shape=1 / law.shape)
        return lomax if family == "exponential" else Exponentiated(lomax, fixed["scale"])

    def refusal(self, problem: int) -> NoEstimate:
        law = self.main.take(problem)
        if not self.model.rows.n[problem]:
            cause = "there are no observations"
        elif isinstance(law, BetaLaw):
            cause = f"there are no {'failures' if law.alpha else 'successes'}"
        elif not law.shape:
            censored = self.model.rows.censored is not None
            cause = "every row is right-censored" if censored else "there are no events"
        else:
            cause = "every observation is at the lower end of the support"
        way_out = f"give {self.name} a proper prior, such as a {law.family} with no 0 in it"
        return improper(cause, way_out)


def specs_of(name: str, law: ScalarLaw) -> list[Spec]:
    """Each problem's law, written as the prior of the parameter `name`."""
    family, (first, second) = law.family, law.__match_args__[:2]
    pairs = zip(getattr(law, first).tolist(), getattr(law, second).tolist(), strict=True)
    return [{name: {"family": family, first: a, second: b}} for a, b in pairs]


def has_unseen_event(prior: ScalarLaw, law: ScalarLaw) -> Mask:
    return reduce(or_, map(unseen, prior.events(), law.events()))
