"""The highest regular maximum of a mixture's likelihood: one that is no spike and no ridge."""

from dataclasses import replace

import numpy as np

from estimand.core.engines.optimise.newton import PRECISION, Optimum, Status
from estimand.core.engines.target import Region, Sum, Target
from estimand.core.errors import NoEstimate
from estimand.core.inference.maximum.climbs import best_first, climb, settle_on_edges
from estimand.core.inference.maximum.mixture_spikes import Spikes
from estimand.core.model.labelling import Labelling
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, Mask

# Enough to tell one peak's height from another's. A climb to a regular one takes about ten steps.
_ROUGH_PRECISION, _ROUGH_STEPS = 1e-3, 36
# From a rough end a regular peak takes a few. Only a ridge takes more than this.
_FINAL_STEPS = 50
# Binned rows leave a last step about this long, and errors taken from there are good to 3 digits.
_PRECISION_WITH_MANY_ROWS = 1e-3
# Further starts of a regression: so many, but no more than so many climbs × rows.
_MOST_SCATTERED, _CLIMBED_VALUES = 24, 10_000
# The sds of their steps, in units: from a slight tilt to one that reorders most rows.
_LEAST_STEP, _GREATEST_STEP = 0.2, 2.0
# A weight with a larger variance is on a ridge, where only rounding has given it any curvature.
_UNKNOWN_WEIGHT = 100.0
# In rows. Nothing can be told of a component with less weight than this.
_EMPTY = 1e-6
# In log likelihood. A ridge that is no higher than this is the same maximum, not yet reached.
_HIGHER = 0.01
# In units. A climb that stops this far from a bound is still a good start for a sampler.
_INSET = 1e-3


def best_mixture(model: Model, target: Target, region: Region) -> Optimum:
    """Every start climbs a rough likelihood. The best of their ends then climbs the whole."""
    kernel, rough, count = model.kernel, _rough_kernel(model), model.n_problems
    height = target if rough is kernel else Sum([rough, model.log_prior])
    ends, owners = _rough_ends(model, height, region)

    def finish(places: Index) -> Optimum:
        points, own = Labelling(model).ordered(ends.point[places]), owners[places]
        precision = PRECISION if rough is kernel else _PRECISION_WITH_MANY_ROWS
        found = _climb(model, target, region, points, own, precision, _FINAL_STEPS)
        found.status[~Labelling(model).is_ordered(found.point)] = Status.RUNAWAY
        return found

    if not _has_densities(model):
        # Counts and ranges have no spikes, so a ridge that is higher than any peak is the top.
        heights = ends.value.reshape(-1, count)
        ends.status[(heights < heights.max(axis=0) - _HIGHER).ravel()] = Status.RUNAWAY
    first, *others = best_first(ends, count)
    best = finish(first)
    for places in others:
        if not (left := np.flatnonzero(~best.converged & ends.converged[places])).size:
            break
        best.put(left, finish(places[left]))
    return best


def regular_modes(model: Model) -> Array:
    """Of one problem's posterior, highest first. No sampler is then led to a spike on tied rows."""
    height = Sum([_rough_kernel(model), model.log_prior_of_points])
    ends, _ = _rough_ends(model, height, _off_bounds(model))
    if not (regular := np.flatnonzero(ends.converged)).size:
        raise too_many_components(model)
    distinct = np.unique(np.round(-ends.value[regular] / _HIGHER), return_index=True)[1]
    return Labelling(model).ordered(ends.point[regular[distinct]])


def _off_bounds(model: Model) -> Region:
    """A prior's density may be infinite at a bound, as at a dispersion of 0, with no mass there."""
    region, inset = model.region, _INSET * model.region.unit
    inset = np.minimum(inset, (region.upper - region.lower) / 4)
    inset[:, [owner.role == "share" for owner in model.owners]] = 0
    return replace(region, lower=region.lower + inset, upper=region.upper - inset)


def _rough_kernel(model: Model) -> Target:
    kernel = model.kernel
    return (kernel.thinned if isinstance(kernel, Likelihood) else None) or kernel


def _rough_ends(model: Model, height: Target, region: Region) -> tuple[Optimum, Index]:
    """Where each start ends, and the problem that it belongs to."""
    starts = model.starts_for(height, region)
    if model.arguments.n_coefficients > 1 and len(model.rows):
        starts = np.concatenate([starts, _scattered(model, starts, region)])
    owners = np.tile(np.arange(model.n_problems), len(starts))
    points = starts.reshape(len(owners), -1)
    return _climb(model, height, region, points, owners, _ROUGH_PRECISION, _ROUGH_STEPS), owners


def _scattered(model: Model, starts: Array, region: Region) -> Array:
    """Every split of the rows was made under one guess at the slopes, so these stray at random."""
    count = int(np.clip(_CLIMBED_VALUES // len(model.rows), 0, _MOST_SCATTERED))
    steps = np.random.default_rng(0).standard_normal((count, 1, starts.shape[2]))
    steps *= np.geomspace(_LEAST_STEP, _GREATEST_STEP, count)[:, None, None]
    is_unbounded = np.isinf(region.lower) & np.isinf(region.upper)
    return starts[np.arange(count) % len(starts)] + steps * (region.unit * is_unbounded)


def _climb(
    model: Model,
    target: Target,
    region: Region,
    starts: Array,
    owners: Index,
    precision: float,
    steps: int,
) -> Optimum:
    """Only those that end at a regular maximum have converged."""
    spikes = (
        Spikes(model, _rough_kernel(model)) if _has_densities(model) and len(model.rows) else None
    )
    is_on_spike = spikes.is_collapsing if spikes else None
    found = climb(model, target, region, starts, owners, precision, steps, is_on_spike)
    found = settle_on_edges(target, region, found, owners)
    if len(model.rows):
        found.status[found.converged & _is_on_ridge(model, found, owners)] = Status.RUNAWAY
    if spikes and model.layout.size:
        found.status[spikes.is_spike(found.point, owners)] = Status.SPIKE
    return found


def too_many_components(model: Model) -> NoEstimate:
    count = model.family.n_components
    cause = "two of them merge, or one is left with no rows"
    if _has_densities(model):
        cause += ", or one collapses onto a few values"
    elif model.family.support.integer:
        cause += ", or one piles up on the least or the greatest possible count"
    else:
        cause += ", or one fits inside a range or two, which cannot show its shape"
    if not Labelling(model).is_exchangeable:
        cause += ", or their medians leave the order that `fixed` or the priors number them in"
    return NoEstimate(
        f"The rows do not support {count} components of {model.family.name}: from every start "
        f"{cause}. Ask for fewer `components`, give them `shared` parameters, or look for a stray "
        "value."
    )


def _is_on_ridge(model: Model, found: Optimum, owners: Index) -> Mask:
    """Ends at which the rows do not settle a weight, or leave a component empty."""
    shares = model.frame.basis[model.layout.shares]
    is_settled = (np.vecdot(shares @ found.covariance, shares) < _UNKNOWN_WEIGHT).all(axis=1)
    weights = Labelling(model).coordinates(found.point)[:, model.layout.shares]
    return ~is_settled | (weights.min(axis=1) * model.rows.n[owners] < _EMPTY)


def _has_densities(model: Model) -> bool:
    """Some row is an exact value of a continuous family."""
    censored = model.rows.censored
    return not model.family.support.integer and (censored is None or not censored.all())
