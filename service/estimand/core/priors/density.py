"""The log prior as a `Target`."""

import math
from collections.abc import Mapping

import numpy as np
from scipy import special

from estimand.core.engines.target import Sum, Target
from estimand.core.errors import InvalidRequest
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import IDENTITY, LOG, Link
from estimand.core.parameters.frame import Frame
from estimand.core.parameters.layout import Layout
from estimand.core.parameters.multinomial import Multinomial
from estimand.core.priors.cuts import CentredCuts, log_chance_of_order
from estimand.core.priors.intercepts import CentredIntercept
from estimand.core.priors.joint import JointPrior
from estimand.core.priors.placement import Placed, Prior
from estimand.core.priors.scalar import ScalarPrior, read_scalar_prior
from estimand.core.priors.slopes import SlopePrior
from estimand.core.priors.targets import Gaussian, IndependentPriors, Tilt, Widened


def log_prior(prior: Prior, layout: Layout, frame: Frame, jacobian: bool) -> Sum:
    """A density over the quantities that the prior names or, with `jacobian`, over points."""
    parts: list[Target] = [_slope_density(part, frame) for part in prior.slopes]
    parts += [Tilt(part.tilt @ frame.basis) for part in prior.slopes if part.tilt is not None]
    parts += [_centred_intercept_density(part, frame) for part in prior.intercepts]
    parts += [part.density(frame, jacobian) for part in prior.effects]
    scalars, constant = dict(prior.scalars), 0.0
    if (joint := prior.joint) is not None:
        parts.append(gaussian_density(joint, frame))
        if joint.variance_place is not None:
            scalars[joint.variance_place] = _on_variance(joint)
    if prior.dirichlet is not None and len(prior.dirichlet.places) > 1:
        alpha, free = prior.dirichlet.alpha, list(prior.dirichlet.places)
        parts.append(Multinomial(alpha[None] - 1, frame.basis[free], frame.shift[free]))
        constant -= _log_dirichlet_integral(alpha, layout.room) if prior.dirichlet.proper else 0.0
    on_cuts = {place: scalars[place].prior for place in layout.cuts if place in scalars}
    if prior.cuts is not None:
        parts.append(_centred_cuts_density(prior.cuts, frame))
        on_cuts = dict.fromkeys(layout.cuts, prior.cuts.prior)
    if on_cuts:
        constant -= log_chance_of_order(on_cuts, layout.cuts)
    if jacobian and layout.size:
        constant += np.linalg.slogdet(frame.square)[1]
        constant += sum(math.log(abs(placed.power)) for placed in scalars.values())
    of_scalars = _scalar_densities(scalars, layout, frame, jacobian)
    return Sum([*parts, *of_scalars.parts], float(constant + of_scalars.constant))


def _on_variance(joint: JointPrior) -> Placed:
    spec = {"family": "inverse_gamma", "shape": joint.shape, "scale": joint.scale}
    return Placed(read_scalar_prior(spec, ("prior", "joint"), LOG.range), "variance", 2, False)


def _log_dirichlet_integral(alpha: Array, room: float) -> float:
    """Of Π pⱼ^(αⱼ − 1), over shares that add up to `room`."""
    log_beta = special.gammaln(alpha).sum() - special.gammaln(alpha.sum())
    return log_beta + (alpha.sum() - 1) * math.log(room)


def _scalar_densities(
    scalars: Mapping[int, Placed], layout: Layout, frame: Frame, jacobian: bool
) -> Sum:
    """Priors that can be evaluated together are one part, and flat ones only a constant."""
    parts: list[Target] = []
    constant = 0.0
    normals: dict[int, Placed] = {}
    alike: dict[object, list[int]] = {}
    for place, placed in scalars.items():
        own, link = placed.prior, layout.parameters[place].link
        if not math.isfinite(own.log_normaliser):
            message = "has next to no mass within the parameter's range; move or widen it"
            raise InvalidRequest(("prior", placed.name), message)
        if own.family is None and (link is IDENTITY or not jacobian):
            constant -= own.log_normaliser if jacobian else 0.0
        elif _is_whole_normal(own, link) and (jacobian or link is IDENTITY):
            normals[place] = placed
        else:
            batched = own.family is not None and own.family.smooth and not own.is_limit
            batched = batched and link is IDENTITY is own.transform
            alike.setdefault((own.family if batched else id(own), id(link)), []).append(place)
    if normals:
        parts.append(gaussian_density(_as_joint(normals), frame))
    for places in alike.values():
        parts.append(_independent([scalars[p] for p in places], places, layout, frame, jacobian))
    return Sum(parts, float(constant))


def _independent(
    members: list[Placed], places: list[int], layout: Layout, frame: Frame, jacobian: bool
) -> IndependentPriors:
    first, powers = members[0].prior, np.array([member.power for member in members])
    arguments = [] if first.is_limit else first.arguments
    if any(member.prior is not first for member in members):
        arguments = list(np.array([member.prior.arguments for member in members]).T)
    return IndependentPriors(
        first=first,
        arguments=arguments,
        link=layout.parameters[places[0]].link,
        matrix=frame.basis[places] * powers[:, None],
        shift=frame.shift[places] * powers,
        jacobian=jacobian,
        constant=-sum(member.prior.log_normaliser for member in members),
    )


def _slope_density(slopes: SlopePrior, frame: Frame) -> Target:
    normal = gaussian_density(slopes.as_joint(), frame)
    return normal if slopes.widenings is None else Widened(normal, slopes.widenings)


def _centred_intercept_density(intercept: CentredIntercept, frame: Frame) -> IndependentPriors:
    """It stands for a prior on the intercept, so it is a density over that under MAP too."""
    places, prior = list(intercept.places), intercept.prior
    return IndependentPriors(
        first=prior,
        arguments=[] if prior.is_limit else prior.arguments,
        link=intercept.parameter.link,
        matrix=intercept.means[None] @ frame.basis[places],
        shift=intercept.means[None] @ frame.shift[places],
        jacobian=True,
        constant=-prior.log_normaliser,
    )


def _centred_cuts_density(cuts: CentredCuts, frame: Frame) -> IndependentPriors:
    matrix, shift = cuts.matrix @ frame.basis, cuts.matrix @ frame.shift
    return IndependentPriors(cuts.prior, cuts.prior.arguments, IDENTITY, matrix, shift, True, 0.0)


def _is_whole_normal(prior: ScalarPrior, link: Link) -> bool:
    """Over the coordinate: a normal prior on a location, or a lognormal one on a scale."""
    return prior.kind.traits.is_gaussian and prior.transform is link and not prior.has_own_bounds


def _as_joint(normals: dict[int, Placed]) -> JointPrior:
    """Independent normals are one multivariate normal, which takes far fewer operations."""
    mean, sigma, power = np.array(
        [[own.prior.values["mu"], own.prior.values["sigma"], own.power] for own in normals.values()]
    ).T
    return JointPrior({}, [*normals], mean / power, np.diag(power / sigma), -np.log(sigma).sum())


def gaussian_density(joint: JointPrior, frame: Frame) -> Gaussian:
    places, log_variance = list(joint.places), None
    if joint.variance_place is not None:
        log_variance = 2 * frame.basis[joint.variance_place]
    return Gaussian(
        matrix=joint.root @ frame.basis[places],
        shift=joint.root @ (frame.shift[places] - joint.mean),
        log_variance=log_variance,
        constant=joint.log_determinant - len(joint.root) / 2 * math.log(2 * math.pi),
    )
