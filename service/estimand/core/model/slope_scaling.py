"""What the rows tell the default priors on an equation's slopes, and on random effects."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from estimand.core.data.rows import Rows
from estimand.core.design.factors import Factor
from estimand.core.design.matrix import Design
from estimand.core.design.whitening import Whitening, whiten
from estimand.core.families.base.family import Family
from estimand.core.model.regressions import RawColumns
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.links import IDENTITY, LOG
from estimand.core.priors.effects import EffectScales
from estimand.core.priors.slopes import Scaling
from estimand.core.problem import PriorSpec


def slope_scaling(family: Family, columns: RawColumns, is_main: bool, flat: bool) -> Scaling | None:
    """None where nothing was observed. With `flat`, only a caller's own prior is whitened."""
    weights = observed(family, columns.rows)
    if not weights.sum() > 0:
        return None
    unit = _outcome_unit(family, columns.rows) if is_main and not flat else 1.0
    whitening = partial(_whiten, columns, weights)
    return Scaling(whitening, None if flat or not unit else unit, lambda: columns.moments.mean)


def effect_scales(family: Family, rows: Rows, factors: Sequence[Factor]) -> EffectScales:
    """No pilot fit widens these, so a logarithm's unit grows to the spread of the rows."""
    unit = _outcome_unit(family, rows)
    if family.transform is LOG:
        unit = np.fmax(unit, rows.sample(family).moments()[1].item())
    return EffectScales([factor.root for factor in factors], float(unit) or 1.0)


def evenness(family: Family, rows: Rows, design: Design, coefficients: Sequence[Array]) -> Array:
    """How evenly the rows share a linear predictor's variance: (E |η − E η|)² / var η.

    It is relative to a normal predictor's 2 / π, and at most 1. Softmax has several sets of
    `coefficients` (problems, c), and a row's distance is then over all labels, the first too.
    """
    weights = _observed_by_problem(family, rows)
    shares = weights / weights.sum(axis=1, keepdims=True)
    predicted = np.array([design.predict(own) for own in coefficients])
    centred = predicted - np.vecdot(predicted, shares)[..., None]
    squares = (centred**2).sum(axis=0) - centred.sum(axis=0) ** 2 / (len(centred) + 1)
    ratio = np.pi / 2 * np.vecdot(np.sqrt(squares), shares) ** 2 / np.vecdot(squares, shares)
    return np.fmin(ratio, 1.0)


def at_origin(at_average: PriorSpec, columns: RawColumns) -> PriorSpec:
    """A normal prior for the average row's linear predictor, as one for an intercept.

    It widens with the distance of the origin from that row, so that it says nothing of the slopes.
    """
    moments = columns.moments
    distances = np.nan_to_num(moments.mean / moments.sd, posinf=0, neginf=0)
    return {**at_average, "sigma": at_average["sigma"] * float(np.sqrt(1 + distances @ distances))}


def _whiten(raw: RawColumns, weights: Array, columns: Index, has_intercept: bool) -> Whitening:
    return whiten(raw.terms, weights, columns, has_intercept)


def observed(family: Family, rows: Rows) -> Array:
    """How much each row stands for, so that adding rows up into one changes nothing."""
    return _observed_by_problem(family, rows)[0]


def _observed_by_problem(family: Family, rows: Rows) -> Array:
    if rows.trials is not None:
        return rows.weights * rows.trials
    if family.column == "exposure" and rows.offset is not None and len(rows):
        return rows.weights * np.exp(rows.offset - rows.offset.max(axis=1, keepdims=True))
    return rows.weights


def _outcome_unit(family: Family, rows: Rows) -> float:
    """sd(y) where the linear predictor is in the outcome's units; a log or a logit has none."""
    if family.additive and family.transform is IDENTITY:
        return rows.sample(family).moments()[1].item()
    return 1.0
