"""The table of conjugate pairs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from estimand.core.inference.conjugate import recognition
from estimand.core.inference.conjugate.dirichlet import update_dirichlet
from estimand.core.inference.conjugate.hurdle import HurdlePrior, join
from estimand.core.inference.conjugate.linear import update_linear
from estimand.core.inference.conjugate.normal import update_normal
from estimand.core.inference.conjugate.one_parameter import update_beta, update_gamma, update_pareto
from estimand.core.inference.conjugate.posterior import ExactPosterior
from estimand.core.model.model import Model
from estimand.core.priors.placement import Prior

Hyperparameters = TypeVar("Hyperparameters")


@dataclass(frozen=True, slots=True)
class Pair(Generic[Hyperparameters]):
    recognise: Callable[[Model, Prior], Hyperparameters | None]
    update: Callable[[Model, Hyperparameters], ExactPosterior]
    descriptions: Sequence[str] = ()


def _gamma(*descriptions: str) -> Pair[Any]:
    return Pair(recognition.as_gamma, update_gamma, descriptions)


_BETA = Pair(recognition.as_beta, update_beta, ["beta on p"])
_LINEAR = Pair(recognition.as_linear, update_linear)
_NORMAL = Pair(
    recognition.as_normal_inverse_gamma,
    update_normal,
    [
        "normal_inverse_gamma under joint",
        "normal on mu or each coefficient, or multivariate_normal under joint, with sigma fixed",
        "inverse_gamma on variance, with mu or the coefficients fixed or flat",
    ],
)
_PAIRS: dict[str, Pair[Any]] = {
    "bernoulli": _BETA,
    "binomial": _BETA,
    "geometric": _BETA,
    "categorical": Pair(recognition.as_dirichlet, update_dirichlet, ["dirichlet on p"]),
    "poisson": _gamma("gamma on rate"),
    "exponential": _gamma("gamma on rate, or inverse_gamma on scale; rows may be right-censored"),
    "gamma": _gamma("gamma on rate, or inverse_gamma on scale, with shape fixed"),
    "pareto": _gamma("gamma on shape, with scale fixed"),
    "uniform": Pair(
        recognition.as_pareto, update_pareto, ["pareto on upper, with lower fixed at 0"]
    ),
    "normal": _NORMAL,
    "lognormal": _NORMAL,
}


def describe(family_name: str) -> list[str]:
    """The family's conjugate priors, in words."""
    return list(_PAIRS[family_name].descriptions) if family_name in _PAIRS else []


def applies(model: Model) -> bool:
    pair = _pair(model)
    return pair is not None and pair.recognise(model, model.prior) is not None


def match(model: Model) -> ExactPosterior | None:
    """The posterior of one problem, or None where its prior is not conjugate."""
    posterior = match_stack(model)
    if posterior is not None and not posterior.proper[0]:
        raise posterior.refusal(0)
    return posterior


def match_stack(model: Model, priors: Sequence[Prior] | None = None) -> ExactPosterior | None:
    """The posteriors of stacked problems, under the model's prior or each under its own."""
    pair = _pair(model)
    if pair is None:
        return None
    if priors is None or len(priors) == 1:
        prior = pair.recognise(model, model.prior if priors is None else priors[0])
        return None if prior is None else pair.update(model, prior)
    distinct = {id(prior): prior for prior in priors}
    read = {key: pair.recognise(model, prior) for key, prior in distinct.items()}
    if any(prior is None for prior in read.values()):
        return None
    return pair.update(model, _stacked([read[id(prior)] for prior in priors]))


def _pair(model: Model) -> Pair[Any] | None:
    rows, pair = model.rows, _PAIRS.get(model.family.name)
    if model.family.n_components > 1 or model.layout.effect_blocks or model.problem.shift:
        return None
    if model.family.support.atom:
        return _with_hurdle(model)
    if len(model.layout.coefficient_blocks) > 1:
        return None
    if not model.layout.free or rows.floor is not None:
        return None
    if rows.high is not None and rows.censored is not None:
        to_the_right = np.isinf(rows.high[rows.censored]).all()
        if not (model.family.name == "exponential" and to_the_right):
            return None
    if model.encoding is None:
        return pair
    return _LINEAR if pair is _NORMAL else None


def _with_hurdle(model: Model) -> Pair[HurdlePrior] | None:
    """The pair of the amounts above 0, beside a beta for the chance of a zero."""
    amounts, atoms = model.off_atom, model.layout.with_role("atom")
    if amounts is None or not atoms or (pair := _pair(amounts)) is None:
        return None

    def recognise(_: Model, prior: Prior) -> HurdlePrior | None:
        zeros, own = recognition.beta_of(prior.scalars[atoms[0]]), pair.recognise(amounts, prior)
        return None if zeros is None or own is None else HurdlePrior(zeros, own)

    def update(_: Model, prior: HurdlePrior) -> ExactPosterior:
        return join(model, prior.zeros, pair.update(amounts, prior.amounts))

    return Pair(recognise, update)


def _stacked(priors: Sequence[Any]) -> Any:
    if isinstance(priors[0], np.ndarray):
        return np.concatenate(priors)
    if not is_dataclass(priors[0]):
        return priors[0]
    first: Any = priors[0]
    parts = {f.name: _stacked([getattr(prior, f.name) for prior in priors]) for f in fields(first)}
    return replace(first, **parts)
