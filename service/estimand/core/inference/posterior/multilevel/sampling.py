"""The routes to a multilevel posterior, and the order in which a model tries them.

Each gives the posterior itself: by an exact or a settled integral, by weights that hold an unbiased
estimate of it, or by chains over the effects too. Laplace's approximation only shapes coordinates.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from estimand.core.engines.draws import Goal, Posterior, capacity
from estimand.core.errors import InvalidRequest, NotConverged
from estimand.core.inference.posterior.multilevel import integrated
from estimand.core.inference.posterior.multilevel.effects import (
    check_effects,
    field_needing_effects,
)
from estimand.core.inference.posterior.multilevel.hmc import sample_joint
from estimand.core.inference.posterior.multilevel.pseudo_marginal import sample_pseudo_marginal
from estimand.core.inference.posterior.multilevel.whitened import Whitened
from estimand.core.model.model import Model
from estimand.core.model.multilevel.hierarchy import Hierarchy
from estimand.core.model.multilevel.integrals.rules import NODE_COUNTS
from estimand.core.numerics.arrays import Array

Route = Callable[[Whitened, Goal, np.random.Generator], Posterior | None]
"""None where its checks fail."""

# HMC takes some ten passes over the rows for each draw, where the exact integral takes about as
# many over its dense block: past this ratio of their sizes, HMC is the cheaper.
_DENSE_CELLS_A_ROW = 8
# Below this many effects, a dense block costs less than HMC's calls do.
_SMALL_DENSE = 50
# From so many, times the square of the parameters, a polynomial stands in for a quadrature.
_MANY_LEVELS = 100
# With more coefficients and effects outside the largest factor, one draw of them all is too noisy.
_MOST_DENSE = 120
# Its largest arrays, which take 160 MB each at this size. Rows are held with 32 levels at a time.
_MOST_HELD, _HELD_FOR_A_ROW = 20_000_000, 64
# For each effective draw, at best.
_LEAST_DRAWS = 1.5


def check_room(model: Model) -> None:
    """Refuse, before any fitting, a request whose effects could not be drawn."""
    if (hierarchy := model.hierarchy) is None:
        return
    min_ess = model.problem.min_ess
    check_effects(model, round(_LEAST_DRAWS * min_ess))
    if not _routes(hierarchy, min_ess, with_effects=False):
        count = sum(factor.size for factor in hierarchy.factors)
        message = (
            f"needs draws of all {count} effects, which do not fit in memory; use at most "
            f"{_joint_room(hierarchy) // 2}, or use /v1/map"
        )
        raise InvalidRequest(("min_ess",), message)


@np.errstate(all="ignore")
def sample_multilevel(
    model: Model, starts: Array, goal: Goal, rng: np.random.Generator
) -> Posterior:
    """Its `latent` holds each factor's effects, if the request needs them."""
    check_room(model)
    view, with_effects = Whitened.of(model, starts), field_needing_effects(model) is not None
    goal = goal.through(view.to_points)
    found = _first_to_pass(_routes(view.hierarchy, goal.min_ess, with_effects), view, goal, rng)
    if with_effects and not found.latent:
        check_effects(model, len(found.points))
        found = replace(found, latent=integrated.effects_given(view.marginal, found.points, rng))
    return replace(found, points=view.to_points(found.points))


def _first_to_pass(
    routes: list[Route], view: Whitened, goal: Goal, rng: np.random.Generator
) -> Posterior:
    for route in routes[:-1]:
        with suppress(NotConverged, np.linalg.LinAlgError):
            if found := route(view, goal, rng):
                return found
    if routes and (found := routes[-1](view, goal, rng)):
        return found
    raise NotConverged(
        "the integral over the effects does not settle, and they are too many to hold a draw of "
        f"each; lower min_ess to {_joint_room(view.hierarchy) // 2}, or use /v1/map"
    )


def _routes(hierarchy: Hierarchy, min_ess: float, with_effects: bool) -> list[Route]:
    """Those that the model's size allows, the cheapest first."""
    effects, can_join = hierarchy.effects, _joint_room(hierarchy) >= 2 * min_ess
    largest, rows = effects.largest, len(effects.largest.codes)
    joint: tuple[Route, bool] = partial(sample_joint, with_effects=with_effects), can_join
    suited: list[tuple[Route, bool]]
    if hierarchy.is_gaussian:
        is_cheap = effects.rest <= _SMALL_DENSE or effects.rest**2 <= _DENSE_CELLS_A_ROW * rows
        suited = [
            (integrated.sample_standardised, is_cheap and can_approximate(hierarchy)),
            (integrated.sample_exact, is_cheap or not can_join),
            joint,
        ]
    else:
        many = _MANY_LEVELS * hierarchy.model.layout.size**2
        has_nodes = not effects.rest and largest.width in NODE_COUNTS
        is_first = has_nodes and largest.width == 1 and largest.levels >= many
        # An effect's draw comes free with random nodes, and takes nine steps after a quadrature.
        is_first &= not (with_effects and can_approximate(hierarchy))
        suited = [
            (integrated.sample_by_quadrature, is_first),
            (
                partial(sample_pseudo_marginal, with_effects=with_effects),
                can_approximate(hierarchy),
            ),
            (integrated.sample_by_quadrature, has_nodes and not is_first and not can_join),
            joint,
        ]
    return [route for route, suits in suited if suits]


def can_approximate(hierarchy: Hierarchy) -> bool:
    """Whether the dense arrays of a `NormalApproximation` are small enough."""
    largest = hierarchy.effects.largest
    dense = hierarchy.effects.rest + hierarchy.regression.design.width
    by_row = len(largest.codes) * max(dense, _HELD_FOR_A_ROW * (not hierarchy.is_gaussian))
    return (
        dense <= _MOST_DENSE and max(by_row, largest.size * largest.width * dense**2) <= _MOST_HELD
    )


def _joint_room(hierarchy: Hierarchy) -> int:
    """How many draws of the parameters and effects fit in memory."""
    return capacity(hierarchy.model.layout.size + sum(each.size for each in hierarchy.factors))
