"""Defaults under which a posterior's intervals cover, where a mode's defaults would not.

A posterior's median lies further along a skewed likelihood than its mode does. Two kinds of rows
skew it enough to matter: few events beside several coefficients, and censoring at a fixed limit.
"""

from dataclasses import replace

import numpy as np

from estimand.core.inference.posterior.propriety.verdict import LOG_SCALE
from estimand.core.model.model import Model
from estimand.core.model.pilot_priors import OWN_ROWS, RowMeasures, takes_jeffreys, tilted
from estimand.core.numerics.arrays import Array
from estimand.core.priors.placement import Placed
from estimand.core.priors.scalar import read_scalar_prior

# ½ would put the posterior's median at the maximum likelihood estimate, and 1 would rid its mean of
# bias. Between them, logistic intervals cover with ten events, and stay within half an error of it.
_JEFFREYS_POWER = 0.7
# The tilt takes over most of what the normal on the slopes did against their outward bias.
_WIDER = 4.0
# The scale's power, where all but a few rows are censored. A test that stops at a fixed time shows
# one more spacing than one that stops at a failure, and most of that evens out the two sides.
_CENSORED_POWER = 0.7
# Each slope costs the scale a degree of freedom. More than this would narrow the slopes too much.
_POWER_A_SLOPE = 0.2
# Late entry hides the early rows, so that a wide scale and a far location can fit nearly as well.
_LATE_ENTRY_POWER = 0.7
# Where no row is bounded on both sides, beyond the 1 for each location that leaves it proper.
_INSPECTED_POWER = 0.4


def with_matching_defaults(model: Model) -> Model:
    """The model itself where its rows call for none. A stack has equal `censored_powers`."""
    if not len(model.rows) or model.layout.effect_blocks:
        return model
    return with_jeffreys(model) if model.rows.complete else _with_censored_scale(model)


def with_jeffreys(model: Model, measures: RowMeasures = OWN_ROWS) -> Model:
    prior = model.prior
    if prior.has_given or not (prior.slopes and takes_jeffreys(model)):
        return model
    part = replace(prior.slopes[0], scale=_WIDER * prior.slopes[0].scale, jeffreys=_JEFFREYS_POWER)
    wider = replace(prior, slopes=[part], spec=prior.spec | {part.key: part.spec})
    return tilted(model.under_same_bounds(wider), model.guesses[0], measures)


def censored_powers(model: Model) -> Array:
    """c of each problem's density scale^−c over the log scale; 0 where it keeps the usual one.

    It grows with the share of rows that are censored.
    """
    rows, layout = model.rows, model.layout
    if rows.complete or not model.family.scale_sign or _default_scale(model) is None:
        return np.zeros(model.n_problems)
    is_open, locations = np.isinf(rows.extents()), layout.size - 1
    share = np.vecdot(rows.weights, np.not_equal(*rows.extents())) / rows.n
    powers = share * (_CENSORED_POWER + _POWER_A_SLOPE * max(locations - 1, 0))
    applies = rows.has_fixed_limits()
    if rows.floor is not None:
        powers += _LATE_ENTRY_POWER * np.vecdot(rows.weights, np.isfinite(rows.floor)) / rows.n
        applies |= np.isfinite(rows.floor).any(axis=1)
    # Such rows are a binary regression, whose coefficients are location / scale.
    powers[(is_open[0] | is_open[1]).all(axis=1)] = locations + _INSPECTED_POWER
    # With fewer rows than parameters to bound one side, c alone would decide the tail.
    return powers * (applies & (np.vecdot(rows.weights, ~is_open).min(axis=0) >= layout.size))


def _default_scale(model: Model) -> int | None:
    """The place of the free scale, if its prior is a default."""
    place = next((p for p in model.layout.free if model.layout.loadings[LOG_SCALE, p]), -1)
    placed = model.prior.scalars.get(place)
    return place if placed is not None and placed.is_default else None


def _with_censored_scale(model: Model) -> Model:
    power = float(censored_powers(model)[0])
    if not power or (place := _default_scale(model)) is None:
        return model
    layout, prior, sign = model.layout, model.prior, model.family.scale_sign
    placed = prior.scalars[place]
    power /= sign * placed.power * float(layout.loadings[LOG_SCALE, place])
    spec = {"family": "gamma", "shape": abs(power), "rate": 0.0, "over": "log"}
    if power > 0:
        spec = {"family": "inverse_gamma", "shape": power, "scale": 0.0, "over": "log"}
    scalar = read_scalar_prior(spec, ("prior", placed.name), layout.parameters[place].link.range)
    scalars = {**prior.scalars, place: Placed(scalar, placed.name, placed.power, True)}
    return model.under_same_bounds(
        replace(prior, scalars=scalars, spec=prior.spec | {placed.name: spec})
    )
