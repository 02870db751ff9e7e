"""Starting points, so that callers never have to give any."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from estimand.core.data.rows import Rows
from estimand.core.design.conditioning import Regression
from estimand.core.design.least_squares import least_squares
from estimand.core.design.matrix import Design
from estimand.core.families.base.family import Family
from estimand.core.families.base.sample import Sample
from estimand.core.model.condensing import Condensed
from estimand.core.model.elemental_starts import (
    MOST_COEFFICIENTS,
    SCORED_ROWS,
    elemental_steps,
    likeliest,
)
from estimand.core.model.likelihood import ROUGH_ROWS, Likelihood, thin
from estimand.core.model.specification import Parameterised
from estimand.core.model.terms import Term
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.links import IDENTITY
from estimand.core.parameters.layout import EDGE


def family_guesses(model: Parameterised, rows: Rows, sample: Sample, condensed: Condensed) -> Array:
    """Without predictors, the family's own starts: (starts, problems, k)."""
    layout = model.layout
    coordinates: Array = np.zeros((1, model.n_problems, len(layout.parameters)))
    if len(rows) or model.family.ordered:
        sample = _rows_for_starts(model.family, rows, sample, condensed.likelihood)
        coordinates = _family_coordinates(model, sample, rows.complete and not model.with_prior)
    if shares := layout.free_among(layout.shares):
        # Half a row for each keeps a posterior's start off the edges of the simplex.
        counts = coordinates[..., shares] * rows.n[:, None] + (0.5 if model.with_prior else 0.0)
        even = np.nan_to_num(counts / counts.sum(axis=-1, keepdims=True), nan=1 / len(shares))
        coordinates[..., shares] = layout.room * even
    return model.frame.points(coordinates)


def regression_guesses(
    model: Parameterised, sample: Sample, regressions: Sequence[Regression], condensed: Condensed
) -> Array:
    """Least squares where the predictor shifts y; then the family's own start on what is left."""
    family, regression, count = model.family, regressions[0], sample.weights.shape[1]
    design = regression.design
    if family.ordered:
        return _level_cuts(model, sample)
    if not count or family.labels:
        return np.zeros((1, model.n_problems, model.layout.size))
    offset = np.zeros_like(sample.y)
    for part in (sample.offset, regression.offset):
        offset = offset if part is None else offset + part
    sample, solution = replace(sample, offset=offset), condensed.least_squares
    if solution is not None:
        log_sd = np.log(sample.mean(solution.residuals**2)) / 2
        if condensed.fits_exactly:
            log_sd = np.log(condensed.likelihood.terms[0].y[:, -1])
        return np.column_stack([solution.coefficients, log_sd])[None, :, : model.layout.size]

    has_intercept = design.width > 0 and design.is_constant(0)
    fits_y = family.additive or family.tolerates_far_rows
    if count > 2 * ROUGH_ROWS and not design.is_sparse:
        rows, shares = thin(sample.y, sample.weights, ROUGH_ROWS)
        sample, offset = _take(sample, rows, shares), offset[:, rows]
        needs_rows = fits_y or family.n_components > 1 or not has_intercept
        design = design.take(rows) if needs_rows else design

    slopes: Array = np.zeros((model.n_problems, design.width))
    weights, further = sample.weights, None
    constant = _predicting_one(design, weights)
    if fits_y and design.width:
        own = family.for_first_argument(sample)
        slopes = least_squares(design, own.y - offset, own.weights).coefficients
        sample = replace(sample, offset=offset + design.predict(slopes))
        if family.tolerates_far_rows and design.width <= MOST_COEFFICIENTS:
            further = _elemental(model, design, sample)
        sample = _as_residuals(family, sample)
    elif family.n_components > 1 and family.column == "exposure" and design.width:
        # Components differ in what the predictors leave, so those must be taken out first.
        slopes = least_squares(design, np.log(sample.y + 0.5) - offset, weights).coefficients
        sample = replace(sample, offset=offset + design.predict(slopes))
    elif family.column != "exposure":
        slopes, sample = -sample.mean(offset)[:, None] * constant, replace(sample, offset=None)

    coordinates = _family_coordinates(model, sample, may_be_at_edge=False)
    if further is not None:
        slopes = slopes + np.concatenate([np.zeros((len(coordinates), *slopes.shape)), further[0]])
        coordinates = np.concatenate([coordinates, further[1]])
    first_argument = coordinates @ family.loadings[0]
    if family.regression_link in family.other_links:
        # The family starts from a logit, which is about twice a probit.
        first_argument /= 2
    main = slopes + first_argument[..., None] * constant
    return _with_other_blocks(model, main, coordinates, regressions, count)


def _as_residuals(family: Family, sample: Sample) -> Sample:
    """Where the first argument shifts y, the offset is taken out of it."""
    if not family.additive or sample.offset is None:
        return sample
    return Sample(sample.y - sample.offset, sample.weights)


def _elemental(model: Parameterised, design: Design, sample: Sample) -> tuple[Array, Array]:
    """The likeliest changes to the fit in the sample's offset, and the family's start at each."""
    if (count := sample.y.shape[1]) > SCORED_ROWS:
        rows, shares = thin(sample.y, sample.weights, SCORED_ROWS)
        sample, design = _take(sample, rows, shares), design.take(rows)
    assert sample.offset is not None
    own = model.family.for_first_argument(sample)
    steps = elemental_steps(design, (own.y - sample.offset) * (own.weights > 0), sample.weights)
    changes = design.predict(steps if model.n_problems > 1 else steps[:, 0])
    predicted = sample.offset + changes.reshape(len(steps), *sample.y.shape)
    y, weights, offset = (
        part.reshape(-1, part.shape[2])
        for part in np.broadcast_arrays(sample.y, sample.weights, predicted)
    )
    each = Sample(y, weights, None, offset)
    coordinates = _family_coordinates(model, _as_residuals(model.family, each), False)[0]
    first, *others = (model.family.loadings @ coordinates.T)[:, :, None]
    heights = each.total(model.family.log_density(y, first + offset, *others))
    best = likeliest(heights.reshape(steps.shape[:2]), count), np.arange(model.n_problems)
    return steps[best], coordinates.reshape(*steps.shape[:2], -1)[best]


def _level_cuts(model: Parameterised, sample: Sample) -> Array:
    """The cuts of the rows taken together, with every free slope at 0."""
    placed = np.zeros((len(sample.weights), len(model.layout.parameters)))
    placed[:, model.layout.cuts] = _family_coordinates(model, sample, may_be_at_edge=False)[0]
    if sample.offset is not None and sample.y.size:
        placed[:, model.layout.cuts] += sample.mean(sample.offset)[:, None]
    # Where there are rows, the effects' own starts come from the pilot fit.
    blocks = model.layout.effect_blocks if sample.y.size else ()
    effects = sum(len(model.layout.free_among(at)) for _, at in blocks)
    return model.frame.points(placed)[None, :, : model.layout.size - effects]


def _with_other_blocks(
    model: Parameterised,
    main: Array,
    coordinates: Array,
    regressions: Sequence[Regression],
    rows: int,
) -> Array:
    """Points that begin with the `main` coefficients, and give the family's other `coordinates`.

    A further equation starts level, at the coordinate of the parameter that it replaces. Random
    effects, which come last, have starts of their own and are left off.
    """
    layout = model.layout
    names = (parameter.name for parameter in model.family.parameters)
    by_name = dict(zip(names, np.moveaxis(coordinates, 2, 0), strict=True))
    placed = np.zeros((*main.shape[:2], len(layout.parameters)))
    for place, parameter in enumerate(layout.parameters):
        placed[..., place] = by_name.get(parameter.name, 0.0)
    if shares := layout.free_among(layout.shares):
        placed[..., shares] *= layout.room / placed[..., shares].sum(axis=2, keepdims=True)
    if further := layout.further_intercepts:
        # The family's starts keep their distances from the first intercept, wherever that now is.
        width = len(layout.blocks[0].parameters)
        raw = main @ model.frame.basis[:width, : main.shape[2]].T + model.frame.shift[:width]
        placed[..., further] += raw[..., :1] - placed[..., :1]
        placed[..., :width] = raw
    parts = [main]
    for (block, _), own in zip(layout.coefficient_blocks, regressions, strict=True):
        if block.replaces is not None:
            constant = _predicting_one(own.design, np.ones((model.n_problems, rows)))
            known = 0.0 if own.offset is None else own.offset.mean(axis=1)
            parts.append((by_name[block.replaces.name] - known)[..., None] * constant)
    effects = sum(len(layout.free_among(places)) for _, places in layout.effect_blocks)
    others = slice(sum(part.shape[2] for part in parts), layout.size - effects)
    return np.concatenate([*parts, model.frame.points(placed)[..., others]], axis=2)


def _predicting_one(design: Design, weights: Array) -> Array:
    """The coefficients that come nearest to predicting 1 in every row: (problems or 1, c)."""
    if not design.width:
        return np.zeros((1, 0))
    if design.is_constant(0):
        return np.eye(1, design.width) / design.take(slice(1)).dense().flat[0]
    return least_squares(design, np.ones(weights.shape), weights).coefficients


def with_prior_centres(model: Parameterised, guesses: Array, has_rows: bool) -> Array:
    """Add the first guess moved to the prior's centre: a prior at odds with data makes a mode."""
    layout, prior = model.layout, model.prior
    centres = {
        place: layout.parameters[place].link.to_coordinate(np.array(p.prior.centre)) / p.power
        for place, p in prior.scalars.items()
        if not (p.is_default and has_rows)
    }
    if prior.joint is not None:
        centres |= dict(zip(prior.joint.places, prior.joint.mean, strict=True))
    centres = {place: centre for place, centre in centres.items() if np.isfinite(centre)}
    if not centres or (has_rows and _is_log_concave(model)):
        return guesses

    coordinates = guesses[0] @ model.frame.basis.T
    coordinates[:, list(centres)] = list(centres.values())
    centred = model.frame.points(coordinates)[None]
    return np.concatenate([guesses, centred]) if has_rows else centred


def _rows_for_starts(family: Family, rows: Rows, sample: Sample, likelihood: Likelihood) -> Sample:
    """As few as will do. A mixture takes bins, since a sample could miss a small component."""
    if family.n_components > 1:
        if rows.complete:
            return _as_sample(*(likelihood.thinned or likelihood).terms)
        return _spread_over_ranges(family, rows, sample)
    if rows.complete:
        sample = _as_sample(*likelihood.terms)
    # A family with corners needs every row, since its start is its maximum.
    if family.smooth and len(sample.y[0]) > 2 * ROUGH_ROWS:
        return _take(sample, *thin(sample.y, sample.weights, ROUGH_ROWS))
    return sample


def _as_sample(*terms: Term) -> Sample:
    """Their rows together. There are two terms where zeros have been set apart."""

    def joined(*parts: Any) -> Any:
        return parts[0] if len(parts) == 1 or parts[0] is None else np.hstack(parts)

    return Sample(*map(joined, *((t.y, t.weights, t.trials, t.offset) for t in terms)))


def _spread_over_ranges(family: Family, rows: Rows, sample: Sample) -> Sample:
    """A row that is known only to lie in a range becomes four across it, lest it make a hump."""
    if rows.low is None or rows.high is None or family.support.integer:
        return sample
    low, high = (family.transform.to_coordinate(end) for end in (rows.low, rows.high))
    is_range = np.isfinite(high - low) & rows.censored
    if not is_range.any():
        return sample
    across = np.linspace(low, high, 9, axis=-1)[..., 1::2]
    y = np.where(is_range[..., None], across, sample.y[..., None])
    return Sample(y.reshape(len(y), -1), sample.weights.repeat(4, axis=1) / 4)


def _take(sample: Sample, rows: Index, weights: Array) -> Sample:
    parts = (sample.trials, sample.offset)
    trials, offset = (None if part is None else part[:, rows] for part in parts)
    return Sample(sample.y[:, rows], weights, trials, offset)


def _family_coordinates(model: Parameterised, sample: Sample, may_be_at_edge: bool) -> Array:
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


def _is_log_concave(model: Parameterised) -> bool:
    """Only coefficients are free, and neither the family nor the priors have heavy tails."""
    only_coefficients = model.arguments.n_coefficients == model.layout.size
    priors = (placed.prior for placed in model.prior.scalars.values())
    light = all(p.family is None or (p.family.unimodal and p.transform is IDENTITY) for p in priors)
    return only_coefficients and light and model.family.unimodal
