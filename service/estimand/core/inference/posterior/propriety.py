"""Whether a posterior has finite mass. A sampler cannot tell: it only sees where it has been.

Each check follows the posterior far out in one direction, and asks whether the mass on each
further stretch, of equal length on a log scale, still falls.
"""

from dataclasses import replace

import numpy as np

from estimand.core.design.conditioning import least_squares
from estimand.core.engines.optimise.newton import Optimum, maximise
from estimand.core.engines.optimise.search import maximise_pinned
from estimand.core.engines.sampling.coordinates import Unconstrained
from estimand.core.engines.target import Target
from estimand.core.errors import NoEstimate
from estimand.core.families.base.location_scale import LocationScale
from estimand.core.inference.maximum.existence import (
    has_no_spread,
    refuse_if_collinear,
    refuse_if_no_maximum,
)
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import IDENTITY, LOG, LOGIT

_AXIS = np.array([16.0, 17.0])
_RIDGE = np.array([0.0, 3.0, 5.0, 7.0, 10.0, -3.0, -5.0, -7.0, -10.0])
_SHRINKING = -np.array([0.0, 1.0, 2.0, 3.0, 5.0, 8.0, 12.0])
_LEVEL = -0.01
# A ridge that lies this far below the peak would hold no mass under any reasonable proper prior.
_NEGLIGIBLE = 15.0
_SPARE_ROWS = 5


def refuse_if_improper(model: Model, target: Target) -> None:
    """Raise `NoEstimate` where the model's posterior, `target`, cannot be normalised."""
    prior, layout = model.prior, model.layout
    if not prior.proper and not len(model.rows):
        raise NoEstimate("There are no rows, and the prior is improper. Give a proper prior.")
    if prior.dirichlet is not None:
        unseen = prior.dirichlet.alpha + model.counts[0, list(layout.free)] == 0
        if unseen.any():
            raise _improper(model, layout.free[unseen.argmax()], "its label was never seen")
        return
    if not len(model.rows):
        return
    if not prior.proper:
        _check_flat_coefficients(model, target)
        _check_axes(model, target)
    spread = _spread_place(model)
    if spread is not None:
        _check_exact_fit(model, target, spread)
        if not model.family.unimodal and model.encoding is None:
            _check_ties(model, target, spread)
    if layout.size > 1 and _may_have_a_ridge(model):
        _check_ridges(model, target)


def _improper(model: Model, place: int, cause: str) -> NoEstimate:
    name = model.layout.parameters[place].name
    return NoEstimate(
        f"The posterior of {name} is improper: {cause}. Give {name} a proper prior, fix it, or "
        "add rows."
    )


def _flat_locations(model: Model) -> list[int]:
    """The coefficients, or the location, whose spread no prior limits as the scale grows."""
    layout, joint = model.layout, model.prior.joint
    if joint is not None and joint.variance_place is not None:
        return list(joint.places)
    shifts = np.flatnonzero(layout.argument_matrix()[0]).tolist()
    places = [*range(layout.n_coefficients), *shifts]
    scalars = model.prior.scalars
    return [place for place in places if place in scalars and not scalars[place].prior.proper]


def _spread_place(model: Model) -> int | None:
    """The free parameter that sets the scale of a location–scale family."""
    if not isinstance(model.family, LocationScale):
        return None
    sets_scale = np.flatnonzero(model.layout.argument_matrix()[1])
    return next((int(place) for place in sets_scale if place in model.layout.free), None)


def _check_flat_coefficients(model: Model, target: Target) -> None:
    """Collinearity and separation. A strict maximum rules out both, and costs less to find."""
    if model.regression is None:
        return
    refuse_if_collinear(model)
    flat = sum(model.prior.is_flat(p) for p in model.layout.free if p < model.layout.n_coefficients)
    if flat > 1 and not model.is_least_squares and not _peak(model, target).converged[0]:
        refuse_if_no_maximum(model)


def _peak(model: Model, target: Target) -> Optimum:
    return maximise(target, model.starts()[:1], model.region, max_iterations=60)


def _check_axes(model: Model, target: Target) -> None:
    """Follow each parameter alone towards every end at which its prior has infinite mass."""
    layout, spread = model.layout, _spread_place(model)
    several = sum(model.prior.is_flat(p) for p in layout.free if p < layout.n_coefficients) > 1
    ends: list[tuple[int, float]] = []
    for place, placed in model.prior.scalars.items():
        if place != spread and not (several and model.prior.is_flat(place) and layout.equations):
            rising = np.sign(placed.power) * layout.parameters[place].link.sign
            open_ends = zip((-rising, rising), placed.prior.open_ends, strict=True)
            ends += [(place, way) for way, is_open in open_ends if is_open]
    if spread is not None:
        widening = layout.argument_matrix()[1, spread]
        ends.append((spread, widening))
        if layout.size == 1 and model.rows.censored is not None and model.rows.censored.all():
            ends.append((spread, -widening))
    if not ends:
        return
    start = model.starts()[0]
    axes = dict(
        zip(layout.free, np.linalg.inv(model.frame.basis[list(layout.free)]).T, strict=True)
    )
    paths = [_path(model, start, place, way * axes[place]) for place, way in ends]
    values = target.expand(np.concatenate([points for points, _ in paths])).value.reshape(-1, 2)
    for (place, _), (points, stretch), (near, far) in zip(ends, paths, values, strict=True):
        if place == spread:
            # Each flat location spreads out in proportion to the scale.
            stretch += len(_flat_locations(model))
        if far - near + stretch > _LEVEL and (model.region.clip(points) == points).all():
            if model.rows.floor is not None and near < _peak(model, target).value[0] - _NEGLIGIBLE:
                continue
            if _is_far_shelf(model, target, place, points[:1]):
                continue
            raise _improper(model, place, "too few rows, or too few uncensored ones, limit it")


def _is_far_shelf(model: Model, target: Target, place: int, far: Array) -> bool:
    """Under its default, the posterior of an intercept levels off, but far below the peak.

    An inverse Gaussian's does, as its mean grows. No proper prior could stand in without making
    the fit depend on the predictors' origins.
    """
    if (
        model.layout.parameters[place].role != "intercept"
        or not model.prior.scalars[place].is_default
    ):
        return False
    pinned = np.equal(model.frame.owners, place)
    shelf = maximise_pinned(target, far, model.region, pinned, np.zeros(1, dtype=np.intp))
    return bool(shelf.value[0] < _peak(model, target).value[0] - _NEGLIGIBLE)


def _path(model: Model, start: Array, place: int, axis: Array) -> tuple[Array, float]:
    """Two far points along `axis`, and the log of how much more room the second stands for."""
    link, region = model.layout.parameters[place].link, model.region
    if link is LOG or link is LOGIT:
        return start + np.outer(_AXIS, axis), 0.0
    own = model.layout.free.index(place)
    if link is not IDENTITY and axis[own] < 0:
        points = np.tile(start, (2, 1))
        points[:, own] = np.exp(-_AXIS)
        return points, -1.0
    return start + np.outer(np.exp(_AXIS), axis / np.abs(axis / region.unit[0]).max()), 1.0


def _check_exact_fit(model: Model, target: Target, spread: int) -> None:
    """Where the uncensored rows can be fitted exactly, follow the scale towards 0."""
    term = next((term for term in model.likelihood.terms if term.kind == "exact"), None)
    if term is None:
        return
    y, point = (
        (term.y if term.offset is None else term.y - term.offset)[0],
        model.starts()[0].copy(),
    )
    if term.design is not None and term.design.width:
        solution = model.condensed.least_squares or least_squares(term.design, y, term.weights[0])
        if np.abs(solution.residuals).max() > 1e-14 * np.abs(y).max():
            return
        point[: term.design.width] = solution.coefficients
        rank = int(np.linalg.matrix_rank(solution.gram, hermitian=True))
    elif y.min() < y.max():
        return
    else:
        location = np.flatnonzero(model.arguments.matrix[0])
        point[location], rank = y[0], len(location)
    own, points = model.layout.free.index(spread), np.tile(point, (2, 1))
    log_scales = np.log(np.abs(y).max() or 1.0) - 6 - _AXIS
    points[:, own] = log_scales / model.arguments.matrix[1, own]
    near, far = target.expand(points).value
    if far - near - rank > _LEVEL and (model.region.clip(points) == points).all():
        cause = "the rows are constant or are fitted exactly, so its mass gathers without limit"
        name = model.layout.parameters[spread].name
        raise NoEstimate(
            f"The posterior of {name} is improper: {cause}. Give {name} a prior that keeps the "
            "spread away from 0, such as a lognormal one, or fix it."
        )


def _check_ties(model: Model, target: Target, spread: int) -> None:
    """Follow a heavy-tailed family as it shrinks onto a value that a quarter of the rows share.

    A spike behind a deep valley is ignored: it is an artefact of rounding, and no draw gets there.
    """
    marks = model.sample.quantiles(*np.linspace(0.01, 0.99, 9))[:, 0]
    ties, flat = marks[2:][marks[2:] == marks[:-2]], _flat_locations(model)
    if not (ties.size and flat):
        return
    peak, held = _peak(model, target), np.isin(model.layout.free, [spread, *flat])
    starts = model.starts()[:1].repeat(len(_SHRINKING), axis=0)
    starts[:, model.layout.free.index(flat[0])] = ties[0]
    starts[:, model.layout.free.index(spread)] += _SHRINKING
    region, shared = model.region, np.zeros(len(starts), dtype=np.intp)
    lower, upper = np.where(held, starts, region.lower), np.where(held, starts, region.upper)
    pinned = replace(region, lower=lower, upper=upper)
    found = maximise(target, starts, pinned, shared, precision=1e-2, max_iterations=30)
    # The location's own width shrinks with the scale.
    masses, top = found.value + _SHRINKING, peak.value[0] if peak.converged[0] else found.value[0]
    is_open = (region.clip(starts) == starts).all() and masses[1:].min() > top - _NEGLIGIBLE
    if is_open and masses[-1] - masses[-2] > _LEVEL:
        raise _improper(model, spread, "it can shrink without limit onto rows that are tied")


def _may_have_a_ridge(model: Model) -> bool:
    """Whether parameters might run off together. Otherwise the checks along axes suffice."""
    rows, parameters = model.rows, model.layout.parameters
    if not isinstance(model.family, LocationScale) and has_no_spread(model)[0]:
        return True
    if model.prior.proper or model.is_least_squares:
        return False
    uncensored = rows.weights if rows.censored is None else rows.weights * ~rows.censored
    unusual = any(
        not placed.prior.proper and not placed.is_default and parameters[place].link is not IDENTITY
        for place, placed in model.prior.scalars.items()
    )
    return unusual or rows.floor is not None or uncensored.sum() < model.layout.size + _SPARE_ROWS


def _check_ridges(model: Model, target: Target) -> None:
    """Hold each positive parameter far out, and integrate the rest by Laplace's approximation.

    Truncation lets a flat location run off too, since a far tail has a shape of its own.
    """
    free = Unconstrained(target, model.region, model.starts()[:1])
    peak = maximise(free, free.starts, free.region, precision=1e-3, max_iterations=40)
    centre = peak.point if peak.converged[0] else free.starts
    truncated = model.rows.floor is not None and model.encoding is None
    for own, place in enumerate(model.layout.free):
        parameter, starts = model.layout.parameters[place], centre.repeat(len(_RIDGE), axis=0)
        if parameter.link is not IDENTITY or parameter.edge_of_support:
            starts[:, own] += _RIDGE
        elif truncated and place in _flat_locations(model):
            starts[:, own] += np.sinh(_RIDGE) * free.region.unit[0, own]
        else:
            continue
        held = np.arange(model.layout.size) == own
        lower, upper = np.where(held, starts, -np.inf), np.where(held, starts, np.inf)
        region = replace(free.region, lower=lower, upper=upper)
        shared = np.zeros(len(starts), dtype=np.intp)
        found = maximise(free, starts, region, shared, precision=1e-3, max_iterations=30)
        volumes = np.linalg.slogdet(found.covariance[:, ~held][:, :, ~held])[1] / 2
        masses = np.where(found.converged, found.value + volumes, np.nan)
        # Where the search fails, a height this near the peak's, so far out, is proof enough.
        placed = model.prior.scalars.get(place)
        high = (found.value > found.value[0] - _NEGLIGIBLE) & ~found.converged
        high &= truncated and placed is not None and not placed.prior.proper
        for side, highs in zip(masses[1:].reshape(2, -1), high[1:].reshape(2, -1), strict=True):
            # Rounding can defeat the search far out; the furthest two that it reached then decide.
            *_, near, far = np.nan, np.nan, *side[~np.isnan(side)]
            if highs[-1] or (far - near > 2 * _LEVEL and far > masses[0] - _NEGLIGIBLE):
                raise _improper(model, place, "other parameters can make up for any value of it")
