"""Starts that lead to every mode worth sampling: a proposal cannot see one that it never visits."""

import numpy as np

from estimand.core.engines.target import Sum, Target
from estimand.core.inference.maximum.mixtures import regular_modes
from estimand.core.model.likelihood import ROUGH_ROWS
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import LOG

# In log density: the prior prefers its centre twentyfold to the data's, so each may hold a mode.
_CONFLICT = 3.0
# Scales to try at the prior's centre: five decades each way, in steps that miss no broad peak.
_LOG_FACTORS = np.arange(-12, 12.1, 0.5)
# Evenly spaced in rank, so that any cluster with a few per cent of the rows is visited.
_SCANNED_ROWS = 64
# Each is a start for a climb; the highest are kept.
_MAX_PEAKS = 24
# A peak this far below the highest log density has no mass, however wide it is.
_NEGLIGIBLE = 25.0


def mode_starts(model: Model, target: Target) -> Array:
    """The model's own starts, of which the last may be at the prior's centre, and any others."""
    if model.family.n_components > 1:
        return regular_modes(model) if len(model.rows) else model.starts()
    starts = model.starts()
    unimodal, conflict = model.family.unimodal, False
    if len(starts) > 1:
        at_data, at_centre = model.log_prior_of_points.expand(starts[[0, -1]]).value
        conflict = at_centre > at_data + _CONFLICT
    found = [starts[:1] if unimodal and not conflict else starts]
    if conflict:
        found.append(_across_the_gap(model, target, starts[-1]))
    if not unimodal and model.encoding is None and len(model.rows):
        thinned = model.condensed.likelihood.thinned
        scanned = target if thinned is None else Sum([thinned, model.log_prior_of_points])
        found += [_at_clusters(model, scanned, start) for start in (starts[0], starts[-1])]
    return np.concatenate(found)


def _across_the_gap(model: Model, target: Target, centre: Array) -> Array:
    """A prior at odds with the data has a mode of its own where some scale covers the gap.

    A Newton step from the prior's centre can leap over that, so the scale is set first.
    """
    is_scale = [model.layout.parameters[place].link is LOG for place in model.layout.free]
    if not any(is_scale):
        return np.empty((0, len(centre)))
    moves = _LOG_FACTORS[:, None, None] * np.eye(len(centre))[is_scale]
    trials = model.region.clip(centre + moves.reshape(-1, len(centre)))
    return trials[[target.expand(trials).value.argmax()]]


def _at_clusters(model: Model, target: Target, start: Array) -> Array:
    """Under heavy tails each cluster of rows is a mode of the location: the peaks of a scan."""
    location, y = np.flatnonzero(model.arguments.matrix[0]), np.sort(model.sample.y[0])
    places = np.unique(y[:: -(-len(y) // _SCANNED_ROWS)])
    trials = np.tile(start, (2 * len(places) - 1, 1))
    # Midpoints show the valley between two lone rows.
    trials[::2, location] = places[:, None]
    trials[1::2, location] = (places[1:, None] + places[:-1, None]) / 2
    trials = model.region.clip(trials)
    values = np.pad(target.expand(trials).value, 1, constant_values=-np.inf)
    peaks = np.flatnonzero((values[1:-1] > values[:-2]) & (values[1:-1] >= values[2:]))
    if len(peaks) < 2:
        return trials[:0]
    # With many rows the scan is too coarse, and thinning too rough, to rule a peak out.
    slack = _NEGLIGIBLE * max(1, len(y) / ROUGH_ROWS)
    peaks = peaks[values[peaks + 1] > values.max() - slack]
    return trials[peaks[values[peaks + 1].argsort()[-_MAX_PEAKS:]]]
