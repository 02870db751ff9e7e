"""What a model asks of the samplers, and what one evaluation of its density costs them."""

from collections.abc import Sequence

import numpy as np

from estimand.core.engines.draws import Goal, capacity
from estimand.core.engines.quantity import Quantity
from estimand.core.errors import InvalidRequest
from estimand.core.model.labelling import Labelling
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Mask

# One row's density costs about as much as this many columns of its linear predictor.
_COLUMNS_A_ROW = 40


def goal_of(model: Model, derived: Sequence[Quantity]) -> Goal:
    problem, quantities = model.problem, [model.parameters, *derived]
    room = room_for_draws(model, quantities)
    return Goal(
        values=lambda points: values_of(quantities, points),
        # Resampling from too few weighted draws would return the same ones many times.
        min_ess=max(problem.min_ess, min(2 * problem.draws, room // 4)),
        level=problem.level,
        quantiles=problem.quantiles,
        bounded=np.concatenate((_bounded_parameters(model), bounded(derived))),
        evidence=has_evidence(model),
        has_wall=model.family.n_components > 1,
    )


def room_for_draws(model: Model, quantities: Sequence[Quantity]) -> int:
    """How many draws fit in memory. Refuses a `min_ess` that so many could not reach."""
    room = capacity(model.layout.size + sum(map(len, quantities)))
    if 2 * model.problem.min_ess > room:
        message = f"needs more draws than fit in memory for this model; use at most {room // 2}"
        raise InvalidRequest(("min_ess",), message)
    return room


def has_evidence(model: Model) -> bool:
    """Priors that differ by component have an unknown share of their mass in the right order."""
    is_normalised = model.family.n_components == 1 or Labelling(model).is_exchangeable
    return model.prior.proper and not model.prior.data_scaled and is_normalised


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


def cost_of(model: Model) -> float:
    """The work of one evaluation, in rows."""
    if model.family.multinomial:
        return 1.0
    arguments = model.arguments
    work = max(len(arguments.regressions), 1) + arguments.n_coefficients / _COLUMNS_A_ROW
    return model.condensed.likelihood.rows * work * model.family.n_components
