"""Starting points, so that callers never have to give any."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from estimand.core.design.conditioning import least_squares
from estimand.core.engines.optimise.search import make_feasible
from estimand.core.engines.target import Region, Target
from estimand.core.families.base.family import Sample
from estimand.core.model.likelihood import ROUGH_ROWS, thin
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.links import IDENTITY
from estimand.core.parameters.layout import EDGE, family_matrix

if TYPE_CHECKING:
    from estimand.core.model.model import Model


def first_guesses(model: "Model") -> Array:
    layout, count = model.layout, len(model.rows.weights)
    if layout.is_simplex:
        counts = model.counts[:, list(layout.free)] + (0.5 if model.with_prior else 0.0)
        shares = (1 - sum(layout.fixed.values())) * counts / counts.sum(axis=1, keepdims=True)
        own = model.frame.basis[list(layout.free)].sum(axis=1) > 0
        return np.nan_to_num(shares[:, own], nan=1 / max(len(own), 1))[None]
    if not len(model.rows) or layout.equations > 1 or model.rows.categories:
        return np.zeros((1, count, layout.size))
    if model.regression is not None:
        return _regression_guesses(model)
    sample = model.sample
    if model.rows.complete:
        (term,) = model.condensed.likelihood.terms
        sample = Sample(term.y, term.weights, term.trials, term.offset)
    if model.family.smooth and len(sample.y[0]) > 2 * ROUGH_ROWS:
        sample = _take(sample, *thin(sample.y, sample.weights, ROUGH_ROWS))
    may_be_at_edge = model.rows.complete and not model.with_prior
    return _family_coordinates(model, sample, may_be_at_edge)[:, :, list(layout.free)]


def _take(sample: Sample, rows: Index, weights: Array) -> Sample:
    parts = (sample.trials, sample.offset)
    trials, offset = (None if part is None else part[:, rows] for part in parts)
    return Sample(sample.y[:, rows], weights, trials, offset)


def _family_coordinates(model: "Model", sample: Sample, may_be_at_edge: bool) -> Array:
    """The family's starts as (starts, problems, its parameters), all finite."""
    parameters, fixed = model.family.parameters, model.layout.fixed
    starts = model.family.starts(sample, fixed)
    found = np.empty((len(starts), len(sample.weights), len(parameters)))
    for i, start in enumerate(starts):
        for j, (parameter, value) in enumerate(zip(parameters, start, strict=True)):
            given = np.asarray(fixed.get(parameter.name, value), dtype=float)
            found[i, :, j] = parameter.link.to_coordinate(given)
    if np.isfinite(found).all():
        return found
    edges = np.array([EDGE * (may_be_at_edge and any(p.attains)) for p in parameters])
    return np.where(np.isfinite(found), found, np.nan_to_num(np.sign(found)) * edges)


def _regression_guesses(model: "Model") -> Array:
    """Least squares where the predictor shifts y; then the family's own start on what is left."""
    assert model.regression is not None
    family, design, sample = model.family, model.regression.design, model.sample
    offset = np.zeros_like(sample.y)
    for part in (sample.offset, model.regression.offset):
        offset = offset if part is None else offset + part
    sample, solution = replace(sample, offset=offset), model.condensed.least_squares
    if solution is not None:
        others = np.log(sample.mean(solution.residuals**2)) / 2
        if model.condensed.fits_exactly:
            others = np.log(model.condensed.likelihood.terms[0].y[:, -1])
        return np.hstack([solution.coefficients, others])[None, None, : model.layout.size]

    has_intercept = design.width > 0 and design.is_constant(0)
    if len(model.rows) > 2 * ROUGH_ROWS and not design.is_sparse:
        rows, shares = thin(sample.y, sample.weights, ROUGH_ROWS)
        sample, offset = _take(sample, rows, shares), offset[:, rows]
        design = design.take(rows) if family.additive or not has_intercept else design
    slopes: Array = np.zeros(design.width)
    level: Array = np.zeros(design.width)
    weights = sample.weights[0]
    if has_intercept:
        level[0] = 1 / design.take(slice(1)).dense()[0, 0]
    elif design.width:
        level = least_squares(design, np.ones(len(weights)), weights).coefficients
    if family.additive and design.width:
        solution = least_squares(design, (sample.y - offset)[0], weights)
        slopes, sample = solution.coefficients, Sample(solution.residuals[None], sample.weights)
    elif family.column != "exposure":
        slopes, sample = -sample.mean(offset) * level, replace(sample, offset=None)
    coordinates = _family_coordinates(model, sample, may_be_at_edge=False)[:, 0]
    first_argument = coordinates @ family_matrix(family)[0]
    if model.problem.link in ("probit", "cloglog"):
        first_argument /= 2
    own = [p.name not in (family.regressed, *model.layout.fixed) for p in family.parameters]
    return np.hstack([slopes + np.outer(first_argument, level), coordinates[:, own]])[:, None]


def find_starts(model: "Model", target: Target, region: Region) -> Array:
    """Points (starts, problems, k) where `target` is finite, if any can be found."""
    guesses = model.guesses if not model.family.unimodal else model.guesses[:1]
    if model.with_prior and (centred := _at_prior_centres(model)) is not None:
        guesses = np.concatenate([guesses, centred] if len(model.rows) else [centred])
    return make_feasible(target, guesses, region)


def _at_prior_centres(model: "Model") -> Array | None:
    """The first guess, moved to the prior's centre: a prior at odds with the data makes a mode."""
    layout, prior, frame = model.layout, model.prior, model.frame
    centres = {
        place: layout.parameters[place].link.to_coordinate(np.array(p.prior.centre)) / p.power
        for place, p in prior.scalars.items()
        if not p.is_default or not len(model.rows)
    }
    if prior.joint is not None:
        centres |= dict(zip(prior.joint.places, prior.joint.mean, strict=True))
    centres = {place: centre for place, centre in centres.items() if np.isfinite(centre)}
    if not centres or (len(model.rows) and _is_log_concave(model)):
        return None
    free = list(layout.free)
    coordinates = model.guesses[0] @ frame.basis.T
    for place, centre in centres.items():
        coordinates[:, place] = centre
    return np.linalg.solve(frame.basis[free], coordinates[:, free].T).T[None]


def _is_log_concave(model: "Model") -> bool:
    """Only coefficients are free, and neither the family nor the priors have heavy tails."""
    only_lines = all(place < model.layout.n_coefficients for place in model.layout.free)
    priors = (placed.prior for placed in model.prior.scalars.values())
    light = all(p.family is None or (p.family.unimodal and p.transform is IDENTITY) for p in priors)
    return only_lines and light and model.family.unimodal
