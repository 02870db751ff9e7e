"""A model's posterior by sampling: what the samplers need to know, and what their draws show."""

from collections.abc import Sequence

import numpy as np

from service.core.arrays import Array, Mask
from service.core.engines.quantity import Quantity
from service.core.engines.sampling.draws import Goal, Posterior, capacity
from service.core.engines.sampling.ladder import sample
from service.core.errors import InvalidRequest, NotConverged
from service.core.methods.propriety import refuse_if_improper
from service.core.model.model import Model

# One row's density costs about as much as this many columns of its linear predictor.
_COLUMNS_A_ROW = 40
_CONFLICT = 3.0


def sample_model(model: Model, derived: Sequence[Quantity], rng: np.random.Generator) -> Posterior:
    """Draws whose `values` are the model's parameters, followed by the `derived` quantities."""
    problem, quantities = model.problem, [model.parameters, *derived]
    room = room_for_draws(model, quantities)
    target = model.posterior()
    refuse_if_improper(model, target)
    goal = Goal(
        values=lambda points: values_of(quantities, points),
        # Resampling from too few weighted draws would return the same ones many times.
        min_ess=max(problem.min_ess, min(2 * problem.draws, room // 4)),
        level=problem.level,
        quantiles=problem.quantiles,
        bounded=np.concatenate((_bounded_parameters(model), bounded(derived))),
        evidence=has_evidence(model),
    )
    try:
        return sample(target, _starts(model), model.region, goal, rng, _cost(model))
    except NotConverged as failure:
        doubt = "" if model.prior.proper else " With improper priors the posterior may be improper."
        raise NotConverged(f"The posterior could not be sampled: {failure}.{doubt}") from None


def room_for_draws(model: Model, quantities: Sequence[Quantity]) -> int:
    """How many draws fit in memory. Refuses a `min_ess` that so many could not reach."""
    room = capacity(model.layout.size + sum(map(len, quantities)))
    if 2 * model.problem.min_ess > room:
        message = f"needs more draws than fit in memory for this model; use at most {room // 2}"
        raise InvalidRequest(("min_ess",), message)
    return room


def has_evidence(model: Model) -> bool:
    return model.prior.proper and not model.prior.data_scaled


def values_of(quantities: Sequence[Quantity], points: Array) -> Array:
    """(N, m), with each quantity's draws adjacent in memory."""
    return np.concatenate([quantity.values(points).T for quantity in quantities]).T


def bounded(derived: Sequence[Quantity]) -> Mask:
    """Which quantities have a finite range."""
    ranges = (link.range for quantity in derived for link in quantity.links)
    return np.array([high - low < np.inf for low, high in ranges], dtype=bool)


def _bounded_parameters(model: Model) -> Mask:
    """Which reported parameters have a finite range, or a prior that does."""
    layout, scalars = model.layout, model.prior.scalars
    marks = []
    for name in layout.reported.values():
        low, high = layout.parameters[name.place].link.range
        if name.place in scalars:
            low, high = scalars[name.place].prior.bounds
            if name.power * scalars[name.place].power < 0:
                high = 1 / low if low > 0 else np.inf
        marks.append(high - low < np.inf)
    return np.array(marks, dtype=bool)


def covariance_of(values: Array, weights: Array) -> Array:
    centred = values.T - values[weights.argmax()][:, None]
    centred -= (centred @ weights)[:, None]
    centred *= np.sqrt(weights)
    return centred @ centred.T


def prior_shares(model: Model, found: Posterior) -> Array:
    """For each free parameter, the prior's share of the posterior's precision.

    With Σ the posterior covariance and P the prior's curvature at the posterior mean, the share
    for a coordinate aᵀθ is aᵀ Σ P Σ a / aᵀ Σ a: under conjugacy, the prior's share of the rows.
    """
    centre, kinks = found.weights @ found.points, model.region.kinks
    curvature = -model.log_prior_of_points.expand(centre[None], 2).hessian[0]
    if kinks is not None:
        curvature += np.diag(kinks.slope**2 / 2)
    rows = model.frame.basis[list(model.layout.free)]
    spread = rows @ covariance_of(found.points, found.weights)
    return np.vecdot(spread @ curvature, spread) / np.vecdot(spread, rows)


def _starts(model: Model) -> Array:
    """Where the likelihood has one mode, only a prior at odds with it can make another."""
    starts = model.starts()
    if len(starts) == 1 or not model.family.unimodal:
        return starts
    log_prior = model.log_prior_of_points.expand(starts).value
    kept = ~(log_prior < log_prior[0] + _CONFLICT)
    kept[0] = True
    return starts[kept]


def _cost(model: Model) -> float:
    layout = model.layout
    if layout.is_simplex:
        return 1.0
    work = max(layout.equations, 1) + layout.n_coefficients / _COLUMNS_A_ROW
    return model.condensed.likelihood.rows * work
