"""From a model's prior to the hyperparameters of a conjugate one, or None where it is not one."""

import numpy as np

from estimand.core.errors import InvalidRequest
from estimand.core.inference.conjugate.dirichlet import Dirichlet
from estimand.core.inference.conjugate.laws import BetaLaw, GammaLaw, ParetoLaw
from estimand.core.inference.conjugate.linear import LinearPrior
from estimand.core.inference.conjugate.normal import NormalInverseGamma
from estimand.core.model.model import Model
from estimand.core.priors.placement import Placed, Prior

_ZERO, _ONE = np.zeros(1), np.ones(1)
# The family's sigma over the prior's: the square of anything larger overflows.
_NARROWEST = 1e150


def as_beta(model: Model, prior: Prior) -> BetaLaw | None:
    return beta_of(_only(model, prior, "p"))


def beta_of(placed: Placed | None) -> BetaLaw | None:
    family = _family(placed)
    if placed is None or family != "beta":
        return BetaLaw(_ONE, _ONE) if family == "flat" else None
    return BetaLaw(
        np.array([placed.prior.values["alpha"]]), np.array([placed.prior.values["beta"]])
    )


def as_dirichlet(model: Model, prior: Prior) -> Dirichlet | None:
    return None if prior.dirichlet is None else Dirichlet(prior.dirichlet.alpha[None])


def as_gamma(model: Model, prior: Prior) -> GammaLaw | None:
    return _gamma(_only(model, prior, "shape" if model.family.name == "pareto" else "rate"), 1)


def as_pareto(model: Model, prior: Prior) -> ParetoLaw | None:
    placed = _only(model, prior, "upper")
    if placed is None or model.layout.fixed["lower"] != 0:
        return None
    if _is_reciprocal(placed):
        return ParetoLaw(_ZERO, _ZERO)
    if _family(placed) != "pareto":
        return None
    return ParetoLaw(*(np.array([placed.prior.values[key]]) for key in ("shape", "scale")))


def as_normal_inverse_gamma(model: Model, prior: Prior) -> NormalInverseGamma | None:
    found = as_linear(model, prior)
    if found is None:
        return None
    mu, precision = found.mean.sum(keepdims=True), (found.root**2).sum().reshape(1)
    variance = found.precision or GammaLaw(_ZERO, _ZERO)
    return NormalInverseGamma(mu, precision, variance.shape, variance.rate)


def as_linear(model: Model, prior: Prior) -> LinearPrior | None:
    layout, joint = model.layout, prior.joint
    sigma = layout.fixed.get("sigma")
    if prior.slopes:
        return None
    if joint is not None:
        if joint.variance_place is not None:
            precision = GammaLaw(np.array([joint.shape], float), np.array([joint.scale], float))
            return LinearPrior(joint.mean, joint.root, joint.log_determinant, precision)
        if sigma is None:
            return None
        log_determinant = joint.log_determinant + len(joint.mean) * np.log(sigma)
        return LinearPrior(joint.mean, joint.root * sigma, log_determinant, None)

    placed = [prior.scalars[place] for place in layout.free]
    if sigma is None:
        variance, width = _gamma(placed.pop(), -2), len(placed)
        if variance is None or any(_family(each) != "flat" for each in placed):
            return None
        return LinearPrior(np.zeros(width), np.zeros((0, width)), 0.0, variance)
    if any(_family(each) not in ("flat", "normal") for each in placed):
        return None
    mean = np.array([each.prior.values.get("mu", 0.0) for each in placed])
    weight = np.array([sigma / each.prior.values.get("sigma", np.inf) for each in placed])
    for place in np.flatnonzero(weight > _NARROWEST):
        path = ("prior", placed[place].name) if placed[place].name in prior.spec else ("prior",)
        raise InvalidRequest(path, "is too narrow to compute with; put the value in `fixed`")
    held = weight > 0
    return LinearPrior(mean, np.diag(weight)[held], float(np.log(weight[held]).sum()), None)


def _only(model: Model, prior: Prior, name: str) -> Placed | None:
    """The prior on `name`, if nothing else is free."""
    layout = model.layout
    if len(layout.free) != 1 or layout.free_parameters[0].name != name:
        return None
    return prior.scalars.get(layout.free[0])


def _family(placed: Placed | None) -> str | None:
    return None if placed is None or placed.prior.has_own_bounds else placed.prior.spec["family"]


def _is_reciprocal(placed: Placed) -> bool:
    """Density 1/θ, which is the same prior on any power of θ."""
    limits = ("gamma", "inverse_gamma", "pareto")
    return _family(placed) in limits and not any(placed.prior.values.values())


def _gamma(placed: Placed | None, power: float) -> GammaLaw | None:
    """The prior as a gamma on the parameter raised to `power`."""
    if placed is None:
        return None
    family, values = _family(placed), placed.prior.values
    if family == "gamma" and placed.power == power:
        return GammaLaw(np.array([values["shape"]]), np.array([values["rate"]]))
    if family == "inverse_gamma" and placed.power == -power:
        return GammaLaw(np.array([values["shape"]]), np.array([values["scale"]]))
    return GammaLaw(_ZERO, _ZERO) if _is_reciprocal(placed) else None
