"""Check a request's columns against its family, and gather them as `Rows`."""

from dataclasses import replace

import numpy as np

from estimand.core.data.censoring import with_censoring
from estimand.core.data.columns import as_labels
from estimand.core.data.histogram import as_censored_rows, faults_in_buckets
from estimand.core.data.outcomes import read_observations, read_successes
from estimand.core.data.rows import Rows
from estimand.core.data.table import Table
from estimand.core.errors import InvalidRequest, unknown_name
from estimand.core.families.base.family import Family
from estimand.core.numerics.arrays import Array
from estimand.core.problem import Problem

_CENSORING = ("right_censored", "left_censored", "interval_upper", "truncation")
_OWN_FIELDS = ("summary", "success", "categories")
_ZEROS_HINT = 'if the zeros are real, add "zeros": "hurdle"'


def read_rows(problem: Problem, family: Family) -> Rows:
    data = problem.data
    if data.histogram is not None:
        unpacked = as_censored_rows(data, family.support)
        with faults_in_buckets():
            return read_rows(replace(problem, data=unpacked), family)
    _refuse_unusable_fields(problem, family)
    table = Table(data)
    weights, trials = table.numbers("weights"), table.numbers("trials")
    if weights is None:
        weights = np.ones(table.length)
    else:
        table.refuse(weights < 0, ("weights",), "is negative; weights are frequencies")
    if trials is not None:
        bad = (trials < 0) | (trials != np.floor(trials))
        table.refuse(bad, ("trials",), "must be a whole number, 0 or more")
    exposure = _positive(table, "exposure", "must be greater than 0, or be 0 with a count of 0")
    std_errors = _positive(table, "std_errors", "must be greater than 0")
    if std_errors is not None:
        table.refuse(std_errors < 1e-100, ("std_errors",), "is below 1e-100; use smaller units")
    offset = table.numbers("offset")
    if exposure is not None:
        offset = np.log(exposure) + (0.0 if offset is None else offset)
    categories: tuple[str, ...] = ()
    failure = None
    if data.success is None:
        x, categories = read_observations(table, problem, family)
    else:
        x, failure = read_successes(table, data.success, data.failure)
    names = data.predictors.columns if data.predictors else ()
    rows = Rows(
        x=x[None],
        weights=weights[None],
        trials=None if trials is None else trials[None],
        offset=None if offset is None else offset[None],
        std_errors=None if std_errors is None else std_errors[None],
        predictors={name: table.column(("predictors", name)) for name in names},
        factors={n: as_labels(table.column(("random", n, "labels"))) for n in data.random},
        clusters=table.codes("clusters"),
        groups=table.codes("groups"),
        source=table.source,
        categories=categories,
        failure=failure,
        n_dropped=table.n_dropped,
    )
    if data.sampling_weights is not None:
        rows = _with_sampling_weights(rows, table)
    if any(getattr(data, name) is not None for name in _CENSORING):
        rows = with_censoring(rows, table, family)
    if family.binary_regression and data.is_regression and len(x) and np.isin(x, (0, 1)).all():
        message = f"{family.name} is for continuous values, and these are all 0 or 1"
        raise InvalidRequest(("family",), f"{message}; use {family.binary_regression}")
    outside = ~family.support.contains(rows.x, rows.trials)
    if not categories and outside.any():
        outside = outside if rows.censored is None else outside & ~rows.censored
        message = f"is outside the support of {family.name}, which needs {family.support.text}"
        only_zeros = family.takes_zeros and not rows.x[outside].any()
        hint = _ZEROS_HINT if only_zeros else family.support_hint
        table.refuse(outside[0], ("observations",), f"{message}; {hint}")
    return rows if data.summary is None else _spread_summaries(rows, table)


def _with_sampling_weights(rows: Rows, table: Table) -> Rows:
    """Only their ratios matter, so they are scaled to a mean of 1 in each group."""
    sampling, (frequencies,) = table.numbers("sampling_weights"), rows.weights
    assert sampling is not None
    table.refuse(sampling < 0, ("sampling_weights",), "is negative; give 0 or more")
    weights = frequencies * (sampling / sampling.max(initial=0))
    table.refuse(
        weights < 1e-100, ("sampling_weights",), "is negligible beside the rest; make it 0"
    )
    groups = np.zeros(len(rows), dtype=np.intp) if rows.groups is None else rows.groups
    weights *= (np.bincount(groups, frequencies) / np.bincount(groups, weights))[groups]
    return replace(rows, weights=weights[None], unweighted=rows.weights)


def _refuse_unusable_fields(problem: Problem, family: Family) -> None:
    data = problem.data
    unusable = [name for name in ("trials", "exposure", "std_errors") if name != family.column]
    unusable += [name for name in _OWN_FIELDS if name not in family.own_fields]
    if not family.takes_censoring:
        unusable += _CENSORING
    for name in unusable:
        if getattr(data, name) is not None:
            raise InvalidRequest((name,), f"the {family.name} family has no use for it; remove it")
    if family.column == "trials" and data.trials is None:
        raise InvalidRequest(("trials",), f"{family.name} needs trials: a number or a column")
    if data.summary is None and data.observations is None:
        raise InvalidRequest(("observations",), "is required; send [] where there are none")
    if data.summary is not None:
        for name in ("observations", "std_errors", *_CENSORING):
            if getattr(data, name) is not None:
                raise InvalidRequest((name,), "cannot go with `summary`; send one or the other")
    if not data.is_regression:
        given = [name for name in ("levels", "interactions") if getattr(data, name)]
        given += [name for name in ("intercept", "offset") if getattr(data, name) is not None]
        for name in given:
            raise InvalidRequest((name,), "only applies to regression; add `predictors`")
    elif family.regressed is None:
        message = f"the {family.name} family takes none; {family.regression_hint}"
        raise InvalidRequest(("random" if data.random else "predictors",), message)
    else:
        predictors = data.predictors.columns if data.predictors else {}
        for name in data.levels:
            if name not in predictors:
                raise unknown_name(("levels", name), "predictor", name, predictors)


def _positive(table: Table, name: str, message: str) -> Array | None:
    column = table.numbers(name)
    if column is not None:
        table.refuse(column <= 0, (name,), message)
    return column


def _spread_summaries(rows: Rows, table: Table) -> Rows:
    """Two rows at mean ± sd √((n − 1) / n), each of weight n / 2, have a summary's likelihood."""
    n, sd = table.numbers("summary", "n"), table.numbers("summary", "sd")
    assert n is not None
    assert sd is not None
    table.refuse((n < 1) & (n != 0), ("summary", "n"), "must be 0, or at least 1")
    table.refuse(sd < 0, ("summary", "sd"), "must be 0 or more")
    used = np.repeat(np.flatnonzero(n), 2)
    pairs = rows.take(used)
    reach = sd[used] * np.sqrt(1 - 1 / n[used]) * np.resize([-1.0, 1.0], len(used))
    weights = pairs.weights * n[used] / 2
    return replace(
        pairs, x=pairs.x + reach, weights=weights, summarised=True, n_dropped=rows.n_dropped
    )
