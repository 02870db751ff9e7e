"""HMC over the parameters and the standardised effects together: the route that takes any design.

Over its logarithm, an sd that may be near 0 has a long tail in which chains linger. So an sd is

    u sinh(c g(y)),    g(y) = φ(y) + y Φ(y),

where u² is the noise with which a level's rows measure its effect. asinh(sd / u) has about the same
error c everywhere, and g, a ramp with a rounded corner, gives y a normal tail towards an sd of 0.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from estimand.core.engines.draws import Goal, Posterior
from estimand.core.engines.sampling.ladder import sample_with_latents
from estimand.core.engines.target import Expansion, Region, Target
from estimand.core.inference.posterior.multilevel.joint_density import JointDensity
from estimand.core.inference.posterior.multilevel.whitened import Whitened
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.special import LOG_ROOT_TWO_PI

# Of c. A corner that is too sharp is a wall to chains; one that is too round costs little.
_ROUNDER = 1.5


@dataclass(frozen=True, slots=True)
class _Ramps:
    """The map from y, at the `places` of sds that have no upper bound."""

    places: Index
    noise: Array
    error: Array

    @staticmethod
    def of(view: Whitened) -> "_Ramps":
        region, size = view.region, view.starts.shape[1]
        noise, levels, is_sd = np.ones(size), np.ones(size), np.zeros(size, dtype=bool)
        parts = zip(view.forms, view.hierarchy.factors, view.marginal.noise, strict=True)
        for form, factor, variance in parts:
            own, at = form.basis[: factor.width], form.coordinates
            is_sd[at], levels[at] = form.is_sd, factor.levels
            noise[at] = np.sqrt(variance) / np.linalg.norm(form.root, axis=0) @ own
        places = np.flatnonzero(is_sd & (region.lower[0] == 0) & (region.upper[0] == np.inf))
        sds, noise, levels = view.starts[0, places], noise[places], levels[places]
        # At an sd of 0 the information is 0, and the likelihood falls as its fourth power.
        information = 2 * levels * sds**2 / (sds**2 + noise**2) + np.sqrt(levels)
        return _Ramps(places, noise, _ROUNDER * information**-0.5)

    def region(self, region: Region) -> Region:
        lower, unit = region.lower.copy(), region.unit.copy()
        lower[:, self.places], unit[:, self.places] = -np.inf, 1.0
        return replace(region, lower=lower, unit=unit)

    def near(self, points: Array) -> Array:
        """The inverse, but for the rounding of the corner."""
        found = points.copy()
        found[:, self.places] = np.arcsinh(points[:, self.places] / self.noise) / self.error
        return found

    def at(self, points: Array) -> tuple[Array, Array, Array]:
        """The points with their sds; and each sd's derivative in y, with that of its logarithm."""
        y, found = points[:, self.places].astype(float), points.copy()
        height, share = np.exp(-(y**2) / 2 - LOG_ROOT_TWO_PI), special.ndtr(y)
        t, slope = self.error * (height + y * share), self.error * share
        found[:, self.places] = self.noise * np.sinh(t)
        return found, self.noise * np.cosh(t) * slope, np.tanh(t) * slope + height / share


@dataclass(frozen=True, slots=True)
class _OverRamps:
    target: Target
    ramps: _Ramps
    with_jacobian: bool

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        inside, slopes, growth = self.ramps.at(points)
        found = self.target.expand(inside, order)
        if order:
            found.gradient[:, self.ramps.places] *= slopes
            found.gradient[:, self.ramps.places] += growth * self.with_jacobian
        if self.with_jacobian:
            found.value[:] += np.log(slopes).sum(axis=1)
        return found


def sample_joint(
    view: Whitened, goal: Goal, rng: np.random.Generator, with_effects: bool
) -> Posterior:
    design, ramps = view.hierarchy.effects, _Ramps.of(view)
    joint = JointDensity.near(view.starts[:1], view.hierarchy.laplace(), view.forms)
    found = sample_with_latents(
        _OverRamps(joint, ramps, with_jacobian=False),
        _OverRamps(view.log_prior, ramps, with_jacobian=True),
        ramps.near(view.starts),
        ramps.region(view.region),
        (design.rest, design.largest.size),
        goal.through(lambda points: ramps.at(points[:, : -joint.size])[0]),
        rng,
        cost=design.transposed.shape[1] + 2 * joint.size,
    )
    points = ramps.at(found.points)[0]
    return replace(found, points=points, latent=joint.effects_at(points) if with_effects else ())
