"""The size of the groups' answer, which is known before any of them is fitted."""

from dataclasses import fields

import numpy as np

from estimand.core.expressions.effects.named_effects import read_effects
from estimand.core.model.model import Model
from estimand.core.problem import GroupsProblem
from estimand.core.results.posterior import Marginal

_SUMMARIES = len(fields(Marginal))
_BESIDE_PARAMETERS = 8  # n, the likelihood or evidence, and the diagnostics
_CURVE_VALUES = 800  # a few series of about 200 points
# Of a new row's prediction: in any case, for each of `at`, and for each of `quantiles`.
_OF_A_ROW, _OF_AN_AT, _OF_A_QUANTILE = 5, 4, 3
_OF_A_COMPARISON = 6  # three figures, each with its error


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
        values += rows * (
            _OF_A_ROW + _OF_AN_AT * len(predict.at) + _OF_A_QUANTILE * len(predict.quantiles)
        )
    if request.compare:
        values += _OF_A_COMPARISON + 2 * each * (request.compare.baseline is not None)
    what = "values in the answer (`include` keeps fewer)"
    problem.limits.check("max_answer_values", groups * (values + entries), what)
    return groups * values, groups * entries
