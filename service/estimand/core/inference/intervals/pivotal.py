"""Intervals that are known exactly, and what they give for functions of one parameter."""

import numpy as np

from estimand.core.families.base.pivots import chance_limits, gamma_limits
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array, Index, Mask, extremes
from estimand.core.numerics.links import IDENTITY
from estimand.core.parameters.layout import EDGE

# A function may turn within the interval. This many points find its extreme to 0.1% of its range.
_GRID = 65
# From one edge to the other, this many leave ten digits.
_BISECTIONS = 42


def exact_ends(linearised: Linearised, cases: Index, tail: Array) -> Array:
    """A function of one parameter has the range that it takes over that parameter's interval.

    NaN for the other cases.
    """
    fit, level, ends = linearised.fit, 1 - 2 * tail, np.full((len(cases), 2), np.nan)
    for place, limits in (_exact_limits(fit, level) | _zero_limits(fit, level)).items():
        # Weights that add up to too little leave no degrees of freedom.
        known = ~np.isnan(np.add(*limits))[linearised.problems[cases]]
        is_own = _depends_only_on(linearised, place)[linearised.which[cases]]
        chosen = is_own & known & np.isnan(ends[:, 0])
        if chosen.any():
            ends[chosen] = range_over(linearised, cases[chosen], place, limits)
    return ends


def _depends_only_on(linearised: Linearised, place: int) -> Mask:
    """For each function. The share that the others leave depends on all of them alike."""
    row, matrix = linearised.fit.model.frame.basis[place], linearised.quantity.matrix
    chosen = linearised.involves.sum(axis=1) == np.count_nonzero(row)
    chosen &= linearised.involves[:, np.abs(row).argmax()]
    if np.count_nonzero(row) > 1:
        chosen &= (matrix == matrix[:, :, :1]).all(axis=(1, 2))
    return chosen


def range_over(
    linearised: Linearised, cases: Index, place: int, limits: tuple[Array, Array]
) -> Array:
    """The least and greatest of each case, as the parameter at `place` runs between `limits`."""
    fit, problems = linearised.fit, linearised.problems[cases]
    frame, parameter = fit.model.frame, fit.model.layout.parameters[place]
    low, high = (parameter.link.to_coordinate(np.asarray(end))[problems] for end in limits)
    if parameter.link.range != IDENTITY.range and any(parameter.attains):
        low, high = np.maximum(low, -EDGE), np.minimum(high, EDGE)
    shares = np.linspace(0, 1, 2 if linearised.quantity.function is None else _GRID)
    grid = np.outer(low, 1 - shares) + np.outer(high, shares)
    grid[:, 0], grid[:, -1] = low, high

    row, tops = frame.basis[place], fit.optimum.point[problems]
    along = row / (row @ row)
    others = tops - np.outer(tops @ row, along)
    moves = np.where(along != 0, (grid - frame.shift[place])[:, :, None] * along, 0.0)
    values = linearised.values_at(cases, others[:, None] + moves)
    return extremes(np.c_[values, linearised.centre[cases]])


def _exact_limits(fit: Fit, level: Array) -> dict[int, tuple[Array, Array]]:
    """By the parameter's place: the low and high value for each problem."""
    model = fit.model
    layout, rows = model.layout, model.rows
    if rows.censored is not None and layout.size == 1 and fit.far_out(fit.optimum.point).any():
        return _limits_without_failures(fit, level)
    if not rows.complete or rows.std_errors is not None:
        return {}
    if model.family.multinomial:
        return _label_limits(fit, level)
    if fit.dof is not None:
        return _sd_limits(fit, fit.dof, level)
    if model.encoding is not None:
        return {}
    found = model.family.exact_intervals(model.sample, layout.fixed, level)
    return {layout.names[name].place: limits for name, limits in found.items()}


def _zero_limits(fit: Fit, level: Array) -> dict[int, tuple[Array, Array]]:
    """A hurdle's zeros are binomial, whatever the model of the other rows.

    So are those of an inflation, where there are none for the family to share.
    """
    layout, rows = fit.model.layout, fit.model.rows
    if not (places := layout.with_role("atom", "inflation")) or rows.floor is not None:
        return {}
    zeros = np.vecdot(rows.weights, rows.at_zero)
    known = (rows.extents()[1] >= 0).all(axis=1) & ((zeros == 0) | bool(layout.with_role("atom")))
    low, high = np.where(known, chance_limits(zeros, rows.n - zeros, level), np.nan)
    return {places[0]: (low, high)}


def _sd_limits(fit: Fit, dof: Array, level: Array) -> dict[int, tuple[Array, Array]]:
    """n σ̂² / σ² is chi-squared on n − k degrees of freedom."""
    model = fit.model
    (place,) = model.layout.with_role("sd")
    root = np.exp(fit.optimum.point @ model.frame.basis[place]) * np.sqrt(model.rows.n / 2)
    low, high = gamma_limits(dof / 2, level)
    return {place: (root / np.sqrt(high), root / np.sqrt(low))}


def _limits_without_failures(fit: Fit, level: Array) -> dict[int, tuple[Array, Array]]:
    """Where every row is censored on one side, the likelihood is the chance of just that.

    So the limit is where it falls to (1 − level) / 2: for an exponential, Garwood's for no events.
    """
    model, edge = fit.model, fit.optimum.point[:, 0]
    goal, (place,) = np.log((1 - level) / 2), model.frame.owners
    inside, outside = edge, -edge
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        likely = model.likelihood.expand(middle[:, None]).value > goal
        inside, outside = np.where(likely, middle, inside), np.where(likely, outside, middle)
    one_sided = np.isinf(model.rows.extents()).all(axis=2).any(axis=0)
    found = one_sided & fit.far_out(fit.optimum.point)[:, 0] & (inside != edge)
    ends = np.sort(np.where(found, [inside, edge], np.nan), axis=0)
    return {place: model.layout.parameters[place].link.to_values(*ends)}


def _label_limits(fit: Fit, level: Array) -> dict[int, tuple[Array, Array]]:
    """Each label's count, against those of the other free labels, is binomial."""
    layout = fit.model.layout
    counts = fit.model.counts[:, layout.free]
    low, high = chance_limits(counts, counts.sum(axis=1, keepdims=True) - counts, level[:, None])
    pairs = zip(layout.room * low.T, layout.room * high.T, strict=True)
    return dict(zip(layout.free, pairs, strict=True))
