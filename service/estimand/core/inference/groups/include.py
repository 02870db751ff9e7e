"""The size of an answer: what `include` keeps, and the limit on the whole."""

from collections.abc import Collection, Mapping
from dataclasses import fields

import numpy as np

from estimand.core.expressions.effects.named_effects import read_effects
from estimand.core.model.model import Model
from estimand.core.problem import GroupsProblem
from estimand.core.results.common import MarginalEffect
from estimand.core.results.posterior import Marginal

_SUMMARIES = len(fields(Marginal))
_BESIDE_PARAMETERS = 8  # n, the likelihood or evidence, and the diagnostics
_CURVE_VALUES = 800  # a few series of about 200 points


def trimmed(marginal: Marginal, include: Collection[str] | None) -> Marginal:
    """`precise` stays, since `max_sd` has asked for it."""
    if include is None:
        return marginal
    return Marginal(**{name: getattr(marginal, name) for name in (*include, "precise")})


def all_trimmed(
    found: Mapping[str, Marginal], include: Collection[str] | None
) -> dict[str, Marginal]:
    return {name: trimmed(marginal, include) for name, marginal in found.items()}


def effects_trimmed(
    found: dict[str, MarginalEffect[Marginal]] | None, include: Collection[str] | None
) -> dict[str, MarginalEffect[Marginal]] | None:
    return found and {
        name: MarginalEffect(
            trimmed(effect.difference, include), effect.ratio and trimmed(effect.ratio, include)
        )
        for name, effect in found.items()
    }


def checked_answer_size(request: GroupsProblem, model: Model, groups: int) -> tuple[int, int]:
    """The answer's summaries, and the entries of its lists. Past the limit it is refused."""
    problem, include = request.problem, request.include
    problem.limits.check("max_groups", groups, "groups")
    names = len(model.layout.reported) + len(problem.derived)
    names += sum(len(effect.names) for effect in read_effects(model))
    each = (_SUMMARIES if include is None else len(set(include)) + 1) + len(problem.quantiles)
    values, entries = _BESIDE_PARAMETERS + names * each, names * problem.draws
    entries += len(model.rows.categories)
    if include is None:
        entries += len(model.layout.free) ** 2
    if problem.curves:
        entries += _CURVE_VALUES * (names + 1)
    if predict := problem.predict:
        columns = predict.predictors.columns.values() if predict.predictors else ()
        extras = (np.size(c) for c in (predict.trials, predict.exposure) if c is not None)
        rows = max([1, *map(len, columns), *extras])
        values += rows * (5 + 4 * len(predict.at) + 3 * len(predict.quantiles))
    if request.compare:
        values += 6 + 2 * each * (request.compare.baseline is not None)
    what = "values in the answer (`include` keeps fewer)"
    problem.limits.check("max_answer_values", groups * (values + entries), what)
    return groups * values, groups * entries
