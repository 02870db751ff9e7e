"""Default priors on slopes that are settled by a pilot fit: their width, and Jeffreys's factor."""

from dataclasses import replace
from functools import partial

import numpy as np

from estimand.core.engines.target import Region, Target
from estimand.core.errors import InvalidRequest
from estimand.core.model.jeffreys import jeffreys_tilt
from estimand.core.model.model import Model
from estimand.core.model.multilevel.hierarchy import Hierarchy
from estimand.core.model.multilevel.pilot import run_pilot
from estimand.core.model.slope_scaling import evenness
from estimand.core.numerics.arrays import Array
from estimand.core.priors.widening import Widening


class RowMeasures:
    """What a pilot fit measures on the rows. A stored fit, whose rows are gone, has its own."""

    def information(self, model: Model) -> tuple[Target, Array]:
        """The likelihood that Jeffreys's factor measures, and a first guess at its tilt."""
        return model.likelihood, np.zeros(model.layout.size)

    def evenness(self, model: Model, equation: int, points: Array) -> Array:
        """At one point for each problem."""
        sets = [points[:, p.inputs] for p in model.arguments.regressions if p.design == equation]
        return evenness(model.family, model.rows, model.regressions[equation].design, sets)


OWN_ROWS = RowMeasures()


def widened(model: Model, measures: RowMeasures = OWN_ROWS) -> Model:
    """With default priors on slopes as wide as the rows need them."""
    if any(part.jeffreys and part.tilt is None for part in model.prior.slopes):
        return tilted(model, model.guesses[0], measures)
    if not len(model.rows) or not any(part.is_default for part in model.prior.slopes):
        return model
    if model.hierarchy is not None:
        return _widened_beside(model, model.hierarchy, measures)
    smooth = model.rounded()
    likelihood = smooth.likelihood.thinned or smooth.kernel
    widening = _widening(model, measures, likelihood, model.guesses[0], model.region)
    if not (pilot := widening.fit(smooth.kernel, model.region)).converged.any():
        return model
    guesses = model.guesses.copy()
    guesses[0, pilot.converged] = pilot.point[pilot.converged]
    return model.under_same_bounds(widening.prior_at(pilot.point, pilot.converged), guesses=guesses)


def takes_jeffreys(model: Model) -> bool:
    """Independent counts whose one linear predictor is all that is free."""
    family, arguments = model.family, model.arguments
    only_coefficients = arguments.n_coefficients == model.layout.size
    is_count = family.support.integer and not family.labels and model.rows.complete
    is_plain = len(arguments.regressions) == 1 and not model.layout.effect_blocks
    return is_count and is_plain and only_coefficients


def tilted(model: Model, start: Array, measures: RowMeasures = OWN_ROWS) -> Model:
    """With the Jeffreys factor of the slopes' prior worked out, from a mode near `start`."""
    part = model.prior.slopes[0]
    if not takes_jeffreys(model):
        message = "needs uncensored counts, and no free parameter but coefficients; remove it"
        raise InvalidRequest(("prior", part.key, "jeffreys"), message)
    likelihood, guess = measures.information(model)
    gradient = jeffreys_tilt(likelihood, model.log_prior, start, model.region, part.jeffreys, guess)
    tilts = model.frame.in_coordinates(gradient)
    slopes = [replace(part, tilt=tilts[0] if len(tilts) == 1 else tilts)]
    prior = replace(model.prior, slopes=slopes, data_scaled=True)
    return model.under_same_bounds(prior, guesses=start[None])


def _widened_beside(model: Model, hierarchy: Hierarchy, measures: RowMeasures) -> Model:
    """The climb that checks the integral over the effects serves as the pilot fit too."""
    region, likelihood = model.region, model.likelihood
    start = region.clip(hierarchy.guess)
    held = np.isin(model.frame.owners, model.layout.with_role("effect_sd", "effect_correlation"))
    lower, upper = (np.where(held, start, end) for end in (region.lower, region.upper))
    pooled = replace(region, lower=lower, upper=upper)
    widening = _widening(model, measures, likelihood.thinned or likelihood, start, pooled)
    pilot = run_pilot(hierarchy, region, widening.log_prior, model.is_sampled)
    return model.under_same_bounds(widening.prior_at(pilot.start), hierarchy=hierarchy, pilot=pilot)


def _widening(
    model: Model, measures: RowMeasures, likelihood: Target, start: Array, region: Region
) -> Widening:
    search = (likelihood, start, region, partial(measures.evenness, model))
    return Widening.of(model.prior, model.layout, model.frame, *search)
