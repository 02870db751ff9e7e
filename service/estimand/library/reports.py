"""What is printed of each kind of result: the answer, and every warning or refusal beside it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from estimand.api.operations import Estimates
from estimand.core.errors import Refusal
from estimand.core.results.common import ModelWarning, Prediction, Result
from estimand.core.results.groups import BayesGroups, Groups
from estimand.core.results.scores import PredictResult
from estimand.core.results.selection import Selection
from estimand.library.printing import MOST_ROWS, Printed, PrintedTable, shown

Row = dict[str, Any]

_FACTS = ("n", "n_censored", "n_dropped", "log_likelihood", "aic", "bic", "log_evidence")
_SUMMARIES = (
    *("estimate", "mean", "std_error", "sd", "median", "interval", "interval_method"),
    *("p_value", "ratio", "quantiles"),
)
_PREDICTED = ("mean", "mean_interval", "interval", "quantiles", "density", "cdf")
_RANKED = ("log_likelihood", "aic", "aicc", "bic", "weight")
_COMPARED = ("probability_best", "expected_loss", "probability_beats_baseline")


def report(result: object) -> Iterator[Printed]:
    match result:
        case Result() | PredictResult():
            yield from _of_fit(result)
        case Groups():
            yield from _of_groups(result)
        case Selection():
            yield from _of_selection(result)
        case Estimates():
            for name in ("mle", "map", "bayes"):
                if isinstance(part := getattr(result, name), Refusal):
                    yield f"{name} was refused ({part.code}): {part}"
                else:
                    yield from _of_fit(part)


def _of_fit(result: Result | PredictResult) -> Iterator[Printed]:
    facts = _picked(result, _FACTS)
    stated = (f"{name} = {shown(v)}" for name, v in facts.items() if v is not None and v == v)
    names = _picked(result, ("family", "method")).values()
    if heading := ", ".join([*filter(None, names), *stated]):
        yield heading
    yield from _table(_quantity_rows(result))
    yield from _table(_effect_rows(getattr(result, "random_effects", None) or {}))
    yield from _table(_prediction_rows(result.predictions or ()))
    if loo := getattr(result, "loo", None):
        yield PrintedTable([_picked(loo, ("elpd", "std_error", "p_loo", "max_pareto_k"))])
    yield from _warnings(getattr(result, "warnings", None))


def _of_groups(result: Groups[Any]) -> Iterator[Printed]:
    fits = {label: each for label, each in result.groups.items() if isinstance(each, Result)}
    refused = {label: each for label, each in result.groups.items() if isinstance(each, Refusal)}
    names = _picked(next(iter(fits.values()), None), ("family", "method")).values()
    yield ", ".join([*filter(None, names), f"groups = {len(result.groups)}"])
    yield from _table(
        {"group": label, "n": fit.n} | row
        for label, fit in fits.items()
        for row in _quantity_rows(fit)
    )
    yield from _table(
        {"group": label} | row
        for label, fit in fits.items()
        for row in _prediction_rows(fit.predictions or ())
    )
    if isinstance(result, BayesGroups):
        yield from _table(_summary_rows("population", result.population))
        yield from _table(
            {"group": label}
            | _picked(each, _COMPARED)
            | {"difference": each.difference and each.difference.median}
            | {"interval": each.difference and each.difference.interval}
            for label, each in (result.comparison or {}).items()
        )
        yield from _warnings(result.warnings)
    counts = Counter(warning.code for fit in fits.values() for warning in fit.warnings)
    for code, count in counts.items():
        label = next(k for k, fit in fits.items() if any(w.code == code for w in fit.warnings))
        yield f"Warning ({code}) in {count} of the groups: see groups[{label!r}], the first."
    yield from _table(
        {"refused": label, "code": each.code, "reason": str(each)}
        for label, each in refused.items()
    )


def _of_selection(result: Selection) -> Iterator[Printed]:
    lists = {"continuous": result.continuous, "discrete": result.discrete}
    heading = f"Families, ranked by {result.criterion}"
    if all(lists.values()):
        heading += f". The two lists do not compare; read the {result.preferred} one"
    yield heading
    for kind in sorted(lists, key=lambda kind: kind != result.preferred):
        yield from _table(
            {kind: fit.family}
            | _picked(fit, ("components", "zeros", *_RANKED))
            | {"warnings": ", ".join(warning.code for warning in fit.warnings) or None}
            for fit in lists[kind]
        )
    yield from _table(
        {"skipped": each.family, "zeros": each.zeros, "reason": each.reason}
        for each in result.skipped
    )


def _quantity_rows(result: object) -> Iterator[Row]:
    for field in ("parameters", "derived"):
        yield from _summary_rows("", getattr(result, field, None))
    for name, effect in (getattr(result, "marginal_effects", None) or {}).items():
        parts = {f"difference[{name}]": effect.difference, f"ratio[{name}]": effect.ratio}
        yield from _summary_rows("", {name: part for name, part in parts.items() if part})


def _effect_rows(factors: Mapping[str, Any]) -> Iterator[Row]:
    for factor, levels in factors.items():
        for label, effects in levels.items():
            for row in _summary_rows("effect", effects):
                yield {"factor": factor, "level": label} | row


def _summary_rows(heading: str, summaries: Mapping[str, Any] | None) -> Iterator[Row]:
    for name, summary in (summaries or {}).items():
        yield {heading: name} | _picked(summary, _SUMMARIES)


def _prediction_rows(predictions: Sequence[Prediction]) -> Iterator[Row]:
    for place, each in enumerate(predictions):
        chances = {f"p[{label}]": p for label, p in (each.probabilities or {}).items()}
        yield {"prediction": place} | _picked(each, _PREDICTED) | chances


def _warnings(warnings: Iterable[ModelWarning] | None) -> Iterator[str]:
    return (f"Warning ({warning.code}): {warning.message}" for warning in warnings or ())


def _table(rows: Iterable[Row]) -> Iterator[Printed]:
    """Nothing where there are no rows, and only the first of very many."""
    if first := list(islice(rows, MOST_ROWS + 1)):
        yield PrintedTable(first[:MOST_ROWS])
    if len(first) > MOST_ROWS:
        yield f"These are the first {MOST_ROWS} rows; to_dict() has them all."


def _picked(holder: object, names: Iterable[str]) -> Row:
    return {name: getattr(holder, name, None) for name in names}
