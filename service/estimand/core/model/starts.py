"""Starting points from a family's own formulas and from the prior, so that callers give none."""

from typing import Any

import numpy as np

from estimand.core.data.rows import Rows
from estimand.core.families.base.family import Family
from estimand.core.families.base.sample import Sample
from estimand.core.model.condensing import Condensed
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
        coordinates = family_coordinates(model, sample, rows.complete and not model.with_prior)
    if shares := layout.free_among(layout.shares):
        # Half a row for each keeps a posterior's start off the edges of the simplex.
        counts = coordinates[..., shares] * rows.n[:, None] + (0.5 if model.with_prior else 0.0)
        even = np.nan_to_num(counts / counts.sum(axis=-1, keepdims=True), nan=1 / len(shares))
        coordinates[..., shares] = layout.room * even
    return model.frame.points(coordinates)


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
        return thin_sample(sample, ROUGH_ROWS)[0]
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


def thin_sample(sample: Sample, wanted: int) -> tuple[Sample, Index]:
    """About so many rows, weighted to stand for all, and which they are."""
    rows, weights = thin(sample.y, sample.weights, wanted)
    parts = (sample.trials, sample.offset)
    trials, offset = (None if part is None else part[:, rows] for part in parts)
    return Sample(sample.y[:, rows], weights, trials, offset), rows


def family_coordinates(model: Parameterised, sample: Sample, may_be_at_edge: bool) -> Array:
    """The family's starts as (starts, problems, its parameters), all finite.

    An infinite one becomes 0 or, if it `may_be_at_edge`, the number that stands for that edge.
    """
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
