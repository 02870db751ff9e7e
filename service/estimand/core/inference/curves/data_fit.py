"""The data's distribution against the fitted one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from estimand.core.data.rows import Rows
from estimand.core.expressions.features import Feature, cdf_feature
from estimand.core.families.base.distribution import Distribution
from estimand.core.families.base.family import Family
from estimand.core.families.composed.truncation import Truncated
from estimand.core.inference.curves.empirical import empirical_cdf
from estimand.core.inference.prediction.at_maximum import AtMaximum
from estimand.core.inference.prediction.forecaster import Band, Forecaster
from estimand.core.inference.prediction.sampled import Sampled
from estimand.core.model.model import Model
from estimand.core.model.new_rows import NewRows, has_unknown_sigma, plain_rows
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import LOGIT
from estimand.core.results.curves import FitCurve

# Enough for a smooth line across a plot.
_POINTS = 121
# Quantiles of the rows, which get points of their own where a long tail stretches the axis.
_BULK = np.linspace(0.02, 0.98, 25)
# Past this ratio of its ends, an even grid's first step is too long to draw on a log axis.
_WIDE_RATIO = 50


def fit_curve(model: Model, forecaster_of: Callable[[NewRows], Forecaster]) -> FitCurve | None:
    """None where rows do not share one distribution over numbers."""
    row = _typical_row(model)
    if row is None:
        return None
    forecaster, rows = forecaster_of(row), model.rows
    x = _grid(model, forecaster)
    if len(x) == 0:
        return None
    edges = _bucket_edges(rows)
    edges = edges[(x[0] <= edges) & (edges <= x[-1])]
    x = np.union1d(x, edges)
    if isinstance(forecaster, AtMaximum | Sampled):
        band, density = _within_truncation(forecaster, rows, x)
    else:
        band, density = forecaster.cdf(x), forecaster.density(x)
    empirical = empirical_cdf(rows, x)
    return FitCurve(
        x=x.tolist(),
        empirical_cdf=None if empirical is None else empirical.tolist(),
        edges=edges.tolist() or None,
        cdf=band.value.ravel().tolist(),
        cdf_low=band.interval[..., 0].ravel().tolist(),
        cdf_high=band.interval[..., 1].ravel().tolist(),
        density=density.ravel().tolist(),
    )


def _within_truncation(forecaster: AtMaximum | Sampled, rows: Rows, x: Array) -> tuple[Band, Array]:
    """The distribution function and density, given the widest `truncation` if there is one."""
    family = forecaster.family
    if rows.floor is None or rows.ceiling is None:
        feature, density = cdf_feature(family), forecaster.density(x)
    else:
        window = rows.floor.min(), rows.ceiling.max()
        feature = Feature(LOGIT, partial(_log_odds_within, family, window))
        density = forecaster.average(partial(_density_within, family, window), x)
    # With several maxima a profile at every x is slow and ragged. As a step function, the band is
    # the envelope of the curves on the edge of the confidence region.
    return forecaster.band(replace(feature, stepped=not family.unimodal), x), density


def _typical_row(model: Model) -> NewRows | None:
    rows, row = model.rows, plain_rows(model)
    if model.encoding is not None or rows.categories or has_unknown_sigma(model):
        return None
    shared = {"trials": rows.trials, "offset": rows.offset}
    columns = {name: np.unique(c) for name, c in shared.items() if c is not None and c.size}
    if any(len(column) > 1 for column in columns.values()):
        return None
    trials, offset = columns.get("trials", row.trials), columns.get("offset", row.offset)
    return replace(row, trials=trials, offset=offset)


def _grid(model: Model, forecaster: Forecaster) -> Array:
    """Even over the data's range; with more points in a bulk that a long tail hides."""
    rows, support = model.rows, model.family.support
    seen = _values_seen(rows)
    if len(seen) < 2 or seen[0] == seen[-1] or rows.summarised:
        ends = forecaster.quantiles(np.array([0.005, 0.995])).value.ravel()
        seen = np.sort(np.append(seen, ends[np.isfinite(ends)]))
        if not len(seen):
            return seen
    low, high, margin = seen[0], seen[-1], (seen[-1] - seen[0]) / 25
    if support.integer:
        largest = forecaster.rows.trials[0] if model.family.column == "trials" else support.upper
        low, high = max(np.floor(low - margin), 0), min(np.ceil(high + margin), largest)
    else:
        # Halfway to an edge of the support at most, since a density may be infinite there.
        low = max(low - margin, (low + support.lower) / 2)
        high = min(high + margin, (high + support.upper) / 2)
        if support.atom:
            # The atom has no density. It shows as the height at which the CDF begins.
            seen = seen[seen > 0] if seen[-1] > 0 else seen
            low = max(low, min(seen[0] / 2, high / _POINTS))
    if rows.floor is not None and rows.ceiling is not None:
        low, high = max(low, rows.floor.min() + support.integer), min(high, rows.ceiling.max())
    x, bulk = np.linspace(low, high, _POINTS), seen[(_BULK * len(seen)).astype(np.intp)]
    if np.ptp(bulk[6:-6]) < (high - low) / 12:
        x = np.append(x, np.clip(bulk, low, high))
    if 0 < _WIDE_RATIO * low < high and not support.integer:
        x = np.append(x, np.geomspace(low, high, _POINTS // 2))
    return np.unique(np.round(x) if support.integer else x)


def _bucket_edges(rows: Rows) -> Array:
    """Empty unless every row is known only to lie in a range, and those have few ends."""
    if rows.censored is None or np.equal(*rows.extents()).any():
        return np.empty(0)
    edges = np.unique(_values_seen(rows))
    return edges if len(edges) <= _POINTS else np.empty(0)


def _values_seen(rows: Rows) -> Array:
    values = np.concatenate(rows.extents(), axis=None) if rows.censored is not None else rows.x[0]
    return np.sort(values[np.isfinite(values)])


def _log_odds_within(
    family: Family, window: tuple[Array, Array], x: Array, *arguments: Array
) -> Array:
    return Truncated(Distribution(family, arguments), window).log_odds(x)


def _density_within(
    family: Family, window: tuple[Array, Array], x: Array, *arguments: Array
) -> Array:
    return np.exp(Truncated(Distribution(family, arguments), window).log_density(x))
