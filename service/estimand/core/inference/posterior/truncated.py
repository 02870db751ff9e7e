"""Proper defaults for truncated rows.

Far from the rows, a truncated family tends to a fixed shape: a normal to an exponential, a
lognormal to a Pareto. A few dozen rows cannot rule that limit out, so a flat prior on the location
leaves infinite mass there. The improper defaults then give way to weak proper ones, centred on the
family as it would be fitted without the truncation.
"""

from dataclasses import replace

import numpy as np

from estimand.core.families.base.parameter import FLAT
from estimand.core.inference.maximum.existence import has_no_spread
from estimand.core.inference.posterior.propriety.verdict import flat_locations, free_scale
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import IDENTITY, LOG
from estimand.core.priors.catalogue import MULTIVARIATE_NORMAL
from estimand.core.problem import PriorSpec

# In units of the rows' spread. A normal cut at its mean has that mean 1.3 of them below the rows',
# and one cut a sd above it has it 3.4 below.
_LOCATION_SCALE = 3.0
# The posterior has the prior's tail, so this is the least that leaves it a mean and an sd.
_LOCATION_DF = 3.0
# A normal prior must be twice as wide as that Student t to reach as far.
_NORMAL_REACH = 2 * _LOCATION_SCALE
# Of the log scale. A normal cut two sds above its mean leaves rows with a third of its sd.
_LOG_SCALE_SD = 1.0
# For any other positive parameter: a factor of 50 either way is within two sds.
_LOG_SD = 2.0


def needs_proper_defaults(model: Model) -> bool:
    """Truncated rows and a location that is flat by default, which is never proper.

    Other improper defaults may be: a Weibull's is, under late entry. They are tried first, but not
    beside random effects, whose integral is too rough far along a ridge to show that it falls, nor
    beside further equations, which give the ridge more ways to go.
    """
    layout = model.layout
    if model.rows.floor is not None and (layout.effect_blocks or layout.coefficient_blocks[1:]):
        return True
    if model.rows.floor is None or not any(
        p.default_prior == FLAT for p in model.family.parameters
    ):
        return False
    has_default = any(
        model.prior.scalars[p].is_default for p in flat_locations(model) if p in model.prior.scalars
    )
    return has_default or any(part.is_default and part.n_flat for part in model.prior.slopes)


def with_proper_defaults(model: Model) -> Model | None:
    """None unless the rows are truncated, show a spread, and have improper defaults."""
    rows, layout = model.rows, model.layout
    if rows.floor is None or has_no_spread(model)[0]:
        return None
    bounded_both_ways = np.isfinite(rows.extents()).all(axis=0)
    if (rows.weights * bounded_both_ways).sum() <= layout.size:
        return None
    guess = model.guesses[0, 0]
    centres = model.frame.basis @ guess + model.frame.shift
    arguments = model.arguments.matrix @ guess + model.arguments.shift
    for equation, (block, places) in enumerate(layout.coefficient_blocks[1:], 1):
        arguments[block.arguments[0]] += model.columns[equation].moments.mean @ centres[places]
    unit = float(np.asarray(model.family.units(*arguments)[0]))

    improper = {p: own for p, own in model.prior.scalars.items() if not own.prior.proper}
    found = _coefficient_priors(model, centres, unit) | _centred_intercept_priors(model, centres)
    for place, placed in improper.items():
        if placed.is_default and (spec := _scalar_prior(model, place, centres[place], unit)):
            found[layout.parameters[place].name] = spec
    if not found:
        return None
    prior = model.read_prior({**model.problem.prior, **found})
    slopes = [part for part in model.prior.slopes if part.equation or "joint" not in found]
    intercepts = [
        replace(part, is_default=part.is_default or part.parameter.name in found)
        for part in prior.intercepts
    ]
    scalars = {
        p: replace(own, is_default=own.is_default or own.name in found)
        for p, own in prior.scalars.items()
    }
    spec = prior.spec | {part.key: part.spec for part in slopes}
    return model.under_same_bounds(
        replace(
            prior,
            spec=spec,
            scalars=scalars,
            slopes=slopes,
            intercepts=intercepts,
            data_scaled=True,
        )
    )


def _scalar_prior(model: Model, place: int, centre: float, unit: float) -> PriorSpec | None:
    """`centre` is the parameter's coordinate, and `unit` the spread of y."""
    parameter, loadings = model.layout.parameters[place], model.layout.loadings[0]
    is_lone = parameter.role == "intercept" and len(model.layout.with_role("slope")) == 0
    if (
        (parameter.is_coefficient and not is_lone)
        or parameter.edge_of_support
        or not np.isfinite(centre)
    ):
        return None
    if parameter.link is IDENTITY:
        scale = _LOCATION_SCALE * unit
        return {"family": "student_t", "df": _LOCATION_DF, "loc": float(centre), "scale": scale}
    if parameter.link is not LOG:
        return None
    # A Weibull's scale is the location of log x, and so has the unit of that.
    is_location = np.flatnonzero(loadings).tolist() == [place]
    sd = min(_NORMAL_REACH * unit, _LOG_SD) if is_location else _LOG_SD
    sd = _LOG_SCALE_SD if place == free_scale(model) else sd
    return {"family": "lognormal", "mu": float(centre), "sigma": sd, "over": "log"}


def _centred_intercept_priors(model: Model, centres: Array) -> dict[str, PriorSpec]:
    """For each further equation whose intercept is flat by default: a scale's or a tail's shape."""
    found: dict[str, PriorSpec] = {}
    for equation, (block, places) in enumerate(model.layout.coefficient_blocks):
        placed = model.prior.scalars.get(places[0])
        if block.replaces is None or placed is None or placed.prior.proper or not placed.is_default:
            continue
        centre = float(model.columns[equation].moments.mean @ centres[places])
        family = "lognormal" if block.replaces.link is LOG else "normal"
        found[block.replaces.name] = {"family": family, "mu": centre, "sigma": _LOG_SCALE_SD}
    return found


def _coefficient_priors(model: Model, centres: Array, unit: float) -> dict[str, PriorSpec]:
    """Zellner's prior on the main slopes with a normal one on their linear predictor, as one."""
    layout, prior = model.layout, model.prior
    if not prior.slopes or (slopes := prior.slopes[0]).equation:
        return {}
    _, block = layout.coefficient_blocks[0]
    places = [place for place in layout.with_role("intercept", "slope") if place in block]
    all_default = all(prior.scalars[p].is_default for p in places if p not in slopes.places)
    if not (slopes.is_default and all_default and len(slopes.root) == len(places) - 1):
        return {}
    means = model.columns[0].moments.mean[np.subtract(places, block.start)]
    root = np.zeros((len(places), len(places)))
    root[0] = means / (_NORMAL_REACH * unit)
    root[1:, np.isin(places, slopes.places)] = slopes.root / slopes.scale
    factor = np.linalg.inv(root)
    spec = {
        "family": MULTIVARIATE_NORMAL.name,
        "mu": (factor[:, 0] * (root[0] @ centres[places])).tolist(),
        "covariance": (factor @ factor.T).tolist(),
        "root": root.tolist(),
    }
    return {"joint": spec}
