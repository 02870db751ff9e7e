"""Starting points for a regression: rough slopes, and the family's own start on what they leave."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from estimand.core.design.conditioning import Regression
from estimand.core.design.least_squares import LeastSquares, least_squares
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
from estimand.core.model.likelihood import ROUGH_ROWS
from estimand.core.model.specification import Parameterised
from estimand.core.model.starts import family_coordinates, thin_sample
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import LOG
from estimand.core.parameters.layout import Layout

# A residual this far out is all but impossible under a tail that has a variance.
_FAR_IN_SDS = 10.0
# The first weights come from y itself, and so flatten strong slopes. The later ones restore them.
_REWEIGHTINGS = 4


def regression_guesses(
    model: Parameterised, sample: Sample, regressions: Sequence[Regression], condensed: Condensed
) -> Array:
    """(starts, problems, k), less the parameters of any random effects."""
    family, count = model.family, sample.weights.shape[1]
    if family.ordered:
        return _without_slopes(model, sample)
    if not count or family.labels:
        return np.zeros((1, model.n_problems, model.layout.size))
    if (solution := condensed.least_squares) is not None:
        log_sd = np.log(sample.mean(solution.residuals**2)) / 2
        if condensed.fits_exactly:
            log_sd = np.log(condensed.likelihood.terms[0].y[:, -1])
        return np.column_stack([solution.coefficients, log_sd])[None, :, : model.layout.size]
    offsets = (part for part in (sample.offset, regressions[0].offset) if part is not None)
    sample = replace(sample, offset=sum(offsets, np.zeros_like(sample.y)))
    main, coordinates = _main_equation(model, regressions[0].design, sample)
    return _with_other_blocks(model, main, coordinates, regressions, count)


def _main_equation(model: Parameterised, design: Design, sample: Sample) -> tuple[Array, Array]:
    """For each start and problem, its coefficients and the coordinates of the family's start."""
    family = model.family
    if sample.weights.shape[1] > 2 * ROUGH_ROWS and not design.is_sparse:
        sample, rows = thin_sample(sample, ROUGH_ROWS)
        # Slopes that start at 0 beside an intercept need none of the design's rows.
        if _fits_y(family) or family.n_components > 1 or not _has_intercept(design):
            design = design.take(rows)
    constant = _predicting_one(design, sample.weights)
    slopes, sample = _rough_slopes(family, design, sample, constant)
    coordinates = family_coordinates(model, _as_residuals(family, sample), may_be_at_edge=False)
    if family.tolerates_far_rows and 0 < design.width <= MOST_COEFFICIENTS:
        steps, others = _elemental(model, design, sample)
        slopes = slopes + np.concatenate([np.zeros((len(coordinates), *steps.shape[1:])), steps])
        coordinates = np.concatenate([coordinates, others])
    first_argument = coordinates @ family.loadings[0]
    if family.regression_link in family.other_links:
        # The family starts from a logit, which is about twice a probit.
        first_argument /= 2
    return slopes + first_argument[..., None] * constant, coordinates


def _fits_y(family: Family) -> bool:
    """The linear predictor is a location of y, so least squares estimates its slopes."""
    return family.additive or family.tolerates_far_rows or family.transform is LOG


def _rough_slopes(
    family: Family, design: Design, sample: Sample, constant: Array
) -> tuple[Array, Sample]:
    """Coefficients (problems, c), and the sample with what they predict added to its offset."""
    offset = sample.offset
    assert offset is not None
    if _fits_y(family) and design.width:
        own = family.for_first_argument(sample)
        fit = least_squares(design, own.y - offset, own.weights)
        if not (family.unimodal or family.tolerates_far_rows) and _has_far_rows(fit, own):
            fit = _resistant_fit(design, own.y - offset, own.weights)
        slopes = fit.coefficients
    elif family.column != "exposure":
        # The start of such a family takes no offset, so the intercept cancels its mean.
        return -sample.mean(offset)[:, None] * constant, replace(sample, offset=None)
    elif family.n_components > 1 and design.width:
        # Components differ in what the predictors leave, so those must be taken out first.
        slopes = least_squares(design, np.log(sample.y + 0.5) - offset, sample.weights).coefficients
    else:
        return np.zeros((len(sample.weights), design.width)), sample
    return slopes, replace(sample, offset=offset + design.predict(slopes))


def _has_far_rows(fit: LeastSquares, sample: Sample) -> bool:
    squares = np.where(sample.weights > 0, fit.residuals**2, 0.0)
    return bool((squares.max(axis=1) > _FAR_IN_SDS**2 * sample.mean(squares)).any())


def _resistant_fit(design: Design, y: Array, weights: Array) -> LeastSquares:
    """Least squares under Cauchy weights, where one row would otherwise decide the slopes."""
    residuals = y
    for _ in range(_REWEIGHTINGS):
        low, middle, high = Sample(residuals, weights).quantiles(0.25, 0.5, 0.75)[..., None]
        z = (residuals - middle) / np.where(high > low, high - low, np.inf)
        fit = least_squares(design, y, weights / (1 + z * z))
        residuals = fit.residuals
    return fit


def _as_residuals(family: Family, sample: Sample) -> Sample:
    """Where the first argument shifts y, the offset is taken out of it."""
    if not family.additive or sample.offset is None:
        return sample
    return Sample(sample.y - sample.offset, sample.weights)


def _elemental(model: Parameterised, design: Design, sample: Sample) -> tuple[Array, Array]:
    """The likeliest changes to the fit in the sample's offset, and the family's start at each."""
    if (count := sample.y.shape[1]) > SCORED_ROWS:
        sample, rows = thin_sample(sample, SCORED_ROWS)
        design = design.take(rows)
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
    coordinates = family_coordinates(model, _as_residuals(model.family, each), False)[0]
    first, *others = (model.family.loadings @ coordinates.T)[:, :, None]
    heights = each.total(model.family.log_density(y, first + offset, *others))
    best = likeliest(heights.reshape(steps.shape[:2]), count), np.arange(model.n_problems)
    return steps[best], coordinates.reshape(*steps.shape[:2], -1)[best]


def _without_slopes(model: Parameterised, sample: Sample) -> Array:
    """The cuts of the rows taken together, with every free slope at 0."""
    placed = np.zeros((len(sample.weights), len(model.layout.parameters)))
    placed[:, model.layout.cuts] = family_coordinates(model, sample, may_be_at_edge=False)[0]
    if sample.offset is not None and sample.y.size:
        placed[:, model.layout.cuts] += sample.mean(sample.offset)[:, None]
    # Where there are rows, the effects' own starts come from the pilot fit.
    effects = _size_of_effects(model.layout) if sample.y.size else 0
    return model.frame.points(placed)[None, :, : model.layout.size - effects]


def _with_other_blocks(
    model: Parameterised,
    main: Array,
    coordinates: Array,
    regressions: Sequence[Regression],
    rows: int,
) -> Array:
    """Points that begin with the `main` coefficients, and give the family's other `coordinates`.

    A further equation starts with no slopes, at the coordinate of the parameter that it replaces.
    Random effects, which come last, have starts of their own and are left off.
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
    others = slice(sum(part.shape[2] for part in parts), layout.size - _size_of_effects(layout))
    return np.concatenate([*parts, model.frame.points(placed)[..., others]], axis=2)


def _predicting_one(design: Design, weights: Array) -> Array:
    """The coefficients that come nearest to predicting 1 in every row: (problems or 1, c)."""
    if not design.width:
        return np.zeros((1, 0))
    if _has_intercept(design):
        return np.eye(1, design.width) / design.take(slice(1)).dense().flat[0]
    return least_squares(design, np.ones(weights.shape), weights).coefficients


def _has_intercept(design: Design) -> bool:
    return design.width > 0 and design.is_constant(0)


def _size_of_effects(layout: Layout) -> int:
    return sum(len(layout.free_among(places)) for _, places in layout.effect_blocks)
