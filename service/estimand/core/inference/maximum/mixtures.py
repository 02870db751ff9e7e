"""The highest regular maximum of a mixture's likelihood.

The likelihood has no bound where a component closes in on one value, and it has a local maximum
at any few rows that happen to lie close together. Neither says anything of the population.
"""

import numpy as np

from estimand.core.engines.optimise.newton import PRECISION, Optimum, Status
from estimand.core.engines.target import Region, Sum, Target
from estimand.core.errors import NoEstimate
from estimand.core.inference.maximum.climbs import best_first, climb, settle_on_edges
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
# A component that is narrower than this share of the widest must show that it is no accident.
_NARROW = 0.1
# One this much narrower than the whole sits on values that differ only by their rounding.
_POINT = 1e-8
# Any two rows fit a component exactly, so it takes a third to speak for one. It takes six to speak
# for one that is ten times narrower still, since fewer are more likely one value, measured again.
_FEWEST_ROWS, _FEWEST_IF_NARROWER = 2.5, 5.5
# Times log n. The tightest pair of n rows gains about this much, and larger clumps gain less.
_CHANCE_GAIN = 2.0
# A weight with a larger variance is on a ridge, where only rounding has given it any curvature.
_UNKNOWN_WEIGHT = 100.0
# In rows. Nothing can be told of a component with less weight than this.
_EMPTY = 1e-6
# In log likelihood. A ridge that is no higher than this is the same maximum, not yet reached.
_HIGHER = 0.01


def best_mixture(model: Model, target: Target, region: Region) -> Optimum:
    """Every start climbs a rough likelihood. The best of their ends then climbs the whole."""
    kernel, rough, count = model.kernel, _rough_kernel(model), model.n_problems
    height = target if rough is kernel else Sum([rough, model.log_prior])
    ends, owners = _rough_ends(model, height, region)

    def finish(places: Index) -> Optimum:
        points, own = Labelling(model).ordered(ends.point[places]), owners[places]
        precision = PRECISION if rough is kernel else _PRECISION_WITH_MANY_ROWS
        found = climb(model, target, region, points, own, precision, _FINAL_STEPS)
        found = settle_on_edges(target, region, found, own)
        _mark_irregular(model, rough, found, own)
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
    ends, _ = _rough_ends(model, height, model.region)
    if not (regular := np.flatnonzero(ends.converged)).size:
        raise too_many_components(model)
    distinct = np.unique(np.round(-ends.value[regular] / _HIGHER), return_index=True)[1]
    return Labelling(model).ordered(ends.point[regular[distinct]])


def _rough_kernel(model: Model) -> Target:
    kernel = model.kernel
    return (kernel.thinned if isinstance(kernel, Likelihood) else None) or kernel


def _rough_ends(model: Model, height: Target, region: Region) -> tuple[Optimum, Index]:
    """Where each start ends, and the problem that it belongs to."""
    starts = model.starts_for(height, region)
    owners = np.tile(np.arange(model.n_problems), len(starts))
    points = starts.reshape(len(owners), -1)
    ends = climb(model, height, region, points, owners, _ROUGH_PRECISION, _ROUGH_STEPS)
    ends = settle_on_edges(height, region, ends, owners)
    _mark_irregular(model, _rough_kernel(model), ends, owners)
    return ends, owners


def too_many_components(model: Model) -> NoEstimate:
    count = model.family.n_components
    cause = "two of them merge, or one is left with no rows"
    if _has_densities(model):
        cause += ", or one collapses onto a few values"
    elif not model.family.support.integer:
        cause += ", or one fits inside a range or two, which cannot show its shape"
    if not Labelling(model).is_exchangeable:
        cause += ", or their medians leave the order that `fixed` or the priors number them in"
    return NoEstimate(
        f"The rows do not support {count} components of {model.family.name}: from every start "
        f"{cause}. Ask for fewer `components`, give them `shared` parameters, or look for a stray "
        "value."
    )


def _mark_irregular(model: Model, likelihood: Target, found: Optimum, owners: Index) -> None:
    """Call a runaway each end that is a ridge or a spike, or that has an empty component."""
    if not len(model.rows):
        return
    labelling, shares = Labelling(model), model.frame.basis[model.layout.shares]
    irregular = ~(np.vecdot(shares @ found.covariance, shares) < _UNKNOWN_WEIGHT).all(axis=1)
    weights = labelling.coordinates(found.point)[:, model.layout.shares]
    irregular |= weights.min(axis=1) * model.rows.n[owners] < _EMPTY
    if _has_densities(model) and model.layout.size:
        irregular |= _is_spike(labelling, likelihood, found, owners, model.rows.n[owners])
    found.status[irregular] = Status.RUNAWAY


def _has_densities(model: Model) -> bool:
    """Some row is an exact value of a continuous family."""
    censored = model.rows.censored
    return not model.family.support.integer and (censored is None or not censored.all())


def _is_spike(
    labelling: Labelling, likelihood: Target, found: Optimum, owners: Index, n: Array
) -> Mask:
    widths, medians = labelling.widths(found.point), labelling.keys(found.point)
    ratios = widths / widths.max(axis=0)
    # All components may collapse at once, each onto a value of its own.
    spiked = ~(widths > _POINT * np.fmax(np.ptp(medians, axis=0), widths.max(axis=0))).all(axis=0)
    components, ends = np.nonzero((ratios < _NARROW) & ~spiked)
    if not len(ends):
        return spiked
    layout, frame = labelling.model.layout, labelling.model.frame
    coordinates = labelling.coordinates(found.point[ends])
    own = np.arange(len(ends)), layout.shares.start + components
    weights = coordinates[own]
    # Without the component, and with its weight spread over the rest. The trace keeps a weight that
    # takes what the others leave from rounding to below 0.
    coordinates[own] = 1e-14
    coordinates[:, layout.shares] /= coordinates[:, layout.shares].sum(axis=1, keepdims=True)
    with_it, without = (
        likelihood.expand(points, 0, owners[ends]).value
        for points in (found.point[ends], frame.points(coordinates))
    )
    rows = n[ends]
    by_chance = with_it - without < _CHANCE_GAIN * np.log(rows)
    by_chance &= bool(layout.free_among(layout.shares))
    fewest = np.where(ratios[components, ends] < _NARROW**2, _FEWEST_IF_NARROWER, _FEWEST_ROWS)
    spiked[ends[by_chance | (weights * rows < fewest)]] = True
    return spiked
