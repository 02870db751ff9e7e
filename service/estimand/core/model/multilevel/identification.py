"""Variances that no number of such rows could settle."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from estimand.core.data.rows import Rows
from estimand.core.design.factors import Factor
from estimand.core.design.matrix import Design
from estimand.core.errors import NoEstimate
from estimand.core.model.specification import Specification
from estimand.core.numerics.arrays import Index
from estimand.core.parameters.covariance import RandomEffects
from estimand.core.priors.placement import NO_PRIOR
from estimand.core.problem import Column, Labels

# What the normal equations leave of values near 1 that they fit exactly.
_ROUNDING = 1e-7


def refuse_if_unidentified(
    spec: Specification, rows: Rows, factors: Sequence[Factor], design: Design
) -> None:
    """A factor whose sds the caller has fixed, or given priors, needs nothing of the rows."""
    blocks = spec.layout.effect_blocks
    pairs = zip(blocks, factors, strict=True)
    unsettled = [(block, factor) for (block, at), factor in pairs if not _is_settled(spec, at)]
    for block, factor in unsettled:
        cause = _cause(spec, rows, block, factor)
        if cause is None and spec.prior is NO_PRIOR:
            cause = _cause_without_prior(spec, rows, block, factor, design)
        if cause:
            raise NoEstimate(f"{cause}, or fix {block.parameters[0].name} or give it a prior.")
    for (first, a), (second, b) in combinations(unsettled, 2):
        if set(first.effects) & set(second.effects) and _same_groups(a.codes, b.codes):
            raise NoEstimate(
                f"{first.name} and {second.name} group the rows in the same way, so only the sum "
                "of their variances can be estimated. Remove one of them from `random`."
            )


def _is_settled(spec: Specification, places: range) -> bool:
    layout, scalars = spec.layout, spec.prior.scalars
    sds = [place for place in layout.with_role("effect_sd") if place in places]
    return all(p in scalars and not scalars[p].is_default and scalars[p].prior.proper for p in sds)


def _cause(spec: Specification, rows: Rows, block: RandomEffects, factor: Factor) -> str | None:
    name, layout = block.name, spec.layout
    if factor.levels < 2:
        return f"{name} has one level, which shows no spread between levels. Remove it"
    # A normal's own variance, or a single trial, hides any spread between the rows of a level.
    most_trials = 1 if rows.trials is None else rows.trials.max()
    absorbed = layout.with_role("sd") or (spec.family.counts_successes and most_trials <= 1)
    if absorbed and np.bincount(factor.codes, rows.weights[0]).max() <= factor.width:
        each = "one row" if factor.width == 1 else f"at most {factor.width} rows, one an effect"
        return (
            f"Each level of {name} has {each}, so its variance cannot be told from that of the "
            "rows themselves. Send more rows for each level, remove it"
        )
    if not block.encoding.intercept:
        return None
    for slope in block.encoding.predictors:
        if _is_constant_within(rows.predictors[slope], factor.codes):
            return (
                f"{slope} never varies within a level of {name}, so no level has a slope of its "
                "own. Remove it from `slopes`"
            )
    assert layout.encoding is not None
    for predictor, levels in layout.encoding.levels.items():
        column = rows.predictors[predictor]
        if len(levels) == factor.levels and _is_constant_within(column, factor.codes):
            return (
                f"The predictor {predictor} has a coefficient for each level of {name}, which "
                "leaves that nothing to explain. Remove one of the two"
            )
    return None


def _cause_without_prior(
    spec: Specification, rows: Rows, block: RandomEffects, factor: Factor, design: Design
) -> str | None:
    name, has_intercept = block.name, block.encoding.intercept
    if has_intercept and factor.levels <= design.width and _spans_levels(design, factor):
        return (
            f"The predictors can fit a value of their own to each level of {name}, which leaves "
            "that nothing to explain. Remove some that never vary within a level, add levels"
        )
    if not (has_intercept and spec.family.counts_successes and rows.complete):
        return None
    shares = (rows.x / (1 if rows.trials is None else np.maximum(rows.trials, 1)))[0]
    if np.array_equal(np.unique(shares), [0, 1]) and _is_constant_within(shares, factor.codes):
        return (
            f"Each level of {name} has only successes or only failures, so the likelihood keeps "
            "rising with their spread (separation). Fit one row a level, without `random`"
        )
    return None


def _spans_levels(design: Design, factor: Factor) -> bool:
    """Least squares on the design leaves nothing of a vector that has no pattern but its levels."""
    values = np.random.default_rng(0).normal(size=(1, factor.levels))[:, factor.codes]
    gram, crossed = design.gram(np.ones(values.shape))[0], design.transposed_times(values)[0]
    left = values - design.predict(np.linalg.lstsq(gram, crossed)[0][None])
    return bool(np.abs(left).max() < _ROUNDING)


def _is_constant_within(column: Column | Index, codes: Index) -> bool:
    values = column.codes if isinstance(column, Labels) else column
    example = np.empty(codes.max() + 1, dtype=values.dtype)
    example[codes] = values
    return bool((example[codes] == values).all())


def _same_groups(first: Index, second: Index) -> bool:
    return first.max() == second.max() and _is_constant_within(first, second)
