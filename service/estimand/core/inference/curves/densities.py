"""The marginal prior of one parameter, and the density of its draws."""

import numpy as np

from estimand.core.engines.diagnostics.ranking import RankedDraws
from estimand.core.families.base.distribution import Distribution
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import Link, unbounded
from estimand.core.priors.joint import JointPrior
from estimand.core.priors.scalar import ScalarPrior, read_scalar_prior

# These stand in for the draws, so that a curve's cost does not grow with their number.
_LEVELS = (np.arange(1000) + 0.5) / 1000
_NORMAL_QUARTER = 0.637
"""The width of a standard normal's densest quarter."""
# In sds, times n^(−1/9). 1.08 has the least error for normal draws; a little more looks smoother.
_BANDWIDTH = 1.3


def prior_density(model: Model, place: int, x: Array, power: float) -> Array | None:
    """Of the parameter to this `power`, at its values x. An improper prior gets unit area."""
    found = _marginal_prior(model, place)
    if found is None:
        return None
    prior, own_power, stretch = found
    ratio = own_power / power
    at = x**ratio / stretch
    if prior.family is None:
        log_density = np.zeros_like(x)
    elif prior.is_limit:
        y = prior.transform.to_coordinate(at)
        log_density = prior.limit_kernel(y)[0] - prior.transform.log_jacobian(y)[0]
    else:
        log_density = Distribution(prior.family, prior.arguments).log_density(at)
    if ratio != 1:
        log_density = log_density + np.log(abs(ratio) * at / x)
    log_density = np.where((at >= prior.bounds[0]) & (at <= prior.bounds[1]), log_density, -np.inf)
    if not prior.proper:
        return unit_area(x, log_density)
    return np.exp(log_density - prior.log_normaliser) / stretch


def _marginal_prior(model: Model, place: int) -> tuple[ScalarPrior, float, float] | None:
    """A prior on (the parameter to a power) / a stretch, with that power and stretch."""
    prior, layout, power, stretch = model.prior, model.layout, 1.0, 1.0
    if place in prior.scalars:
        return prior.scalars[place].prior, prior.scalars[place].power, stretch
    spec: dict[str, object] | None = None
    if (slopes := next((part for part in prior.slopes if place in part.places), None)) is not None:
        spec = _coefficient_prior(slopes.as_joint(), list(slopes.places).index(place))
    elif prior.dirichlet is not None and place in prior.dirichlet.places:
        alpha = prior.dirichlet.alpha
        own, stretch = float(alpha[prior.dirichlet.places.index(place)]), layout.room
        spec = {"family": "beta", "alpha": own, "beta": float(alpha.sum()) - own}
    elif (joint := prior.joint) is not None and place == joint.variance_place:
        spec, power = {"family": "inverse_gamma", "shape": joint.shape, "scale": joint.scale}, 2.0
    elif joint is not None and place in joint.places:
        spec = _coefficient_prior(joint, list(joint.places).index(place))
    if spec is None:
        return None
    return read_scalar_prior(spec, ("prior",), layout.parameters[place].link.range), power, stretch


def _coefficient_prior(joint: JointPrior, column: int) -> dict[str, object] | None:
    if not len(joint.root):
        return {"family": "flat"}
    if len(joint.root) < len(joint.places):
        return None
    centre, sd = float(joint.mean[column]), float(np.linalg.norm(np.linalg.inv(joint.root)[column]))
    if joint.variance_place is None:
        return {"family": "normal", "mu": centre, "sigma": sd}
    if not (joint.shape and joint.scale):
        return None
    scale = sd * (joint.scale / joint.shape) ** 0.5
    return {"family": "student_t", "df": 2 * joint.shape, "loc": centre, "scale": scale}


def unit_area(x: Array, log_density: Array) -> Array | None:
    height = np.exp(log_density - np.nanmax(log_density))
    height = np.nan_to_num(height, nan=0.0)
    area = np.trapezoid(height, x)
    return height / area if area > 0 else None


def even_draws(values: Array, weights: Array) -> Array:
    """1,000 evenly spaced quantiles of each row of `values`."""
    return RankedDraws.of(values, weights).quantiles(_LEVELS)


def kernel_density(draws: Array, size: float, link: Link, x: Array) -> Array:
    """At x, from `even_draws` that stand for `size` independent ones.

    The kernel (3 − z²) φ(z) / 2 does not flatten peaks. It is laid on the scale without bounds,
    sized by the densest quarter of the draws, and reflected at their ends in case of a cliff.
    """
    link = unbounded(link)
    centres, at = np.clip(link.to_coordinate(draws), -700, 700), link.to_coordinate(x)
    quarter = len(centres) // 4
    sd = (centres[quarter:] - centres[:-quarter]).min() / _NORMAL_QUARTER
    width = _BANDWIDTH * sd * size ** (-1 / 9)
    low, high = 1.5 * centres[0] - 0.5 * centres[1], 1.5 * centres[-1] - 0.5 * centres[-2]
    squares = ((np.stack([at, 2 * low - at, 2 * high - at])[:, :, None] - centres) / width) ** 2
    kernels = (3 - squares) * np.exp(-squares / 2) / (2 * np.sqrt(2 * np.pi) * width)
    density = np.maximum(kernels.sum(axis=0).mean(axis=1), 0) / link.slope(at)
    return np.where((at >= low - width / 4) & (at <= high + width / 4), density, 0.0)
