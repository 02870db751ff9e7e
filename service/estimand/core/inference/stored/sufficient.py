"""A maximum that is stored by sufficient statistics, and so loses nothing."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from estimand.core.data.rows import Rows
from estimand.core.inference.maximum.fit import Fit, fit_model
from estimand.core.inference.stored.chart import BELIEF
from estimand.core.inference.stored.document import Part, damaged, vector, without_blanks
from estimand.core.inference.stored.resumed import Resumed, stored_prior
from estimand.core.model.model import Model
from estimand.core.model.regressions import RawColumns


def write_sufficient(fit: Fit) -> dict[str, Any] | None:
    """None where the model has no such statistics, or its intervals need the rows themselves."""
    choice = fit.model.problem.interval_method
    if fit.robust or choice == "bootstrap" or (statistics := _statistics(fit.model)) is None:
        return None
    return {"kind": "sufficient", "interval_method": choice, **without_blanks(statistics)}


def _statistics(model: Model) -> dict[str, Any] | None:
    """A few made-up values with the rows' likelihood. Least squares needs only the `moments`."""
    rows = model.rows
    if not rows.complete or rows.std_errors is not None or not len(rows):
        return None
    if model.encoding is not None:
        is_plain = model.is_least_squares and len(model.layout.coefficient_blocks) == 1
        return {} if is_plain else None
    if model.family.multinomial:
        seen = np.flatnonzero(model.counts[0])
        return {"values": seen.tolist(), "weights": model.counts[0, seen].tolist()}
    if (few := model.family.condense(model.sample)) is None:
        return None
    values = model.family.transform.to_value(few.y)
    if not np.allclose(model.family.transform.to_coordinate(values), few.y, 1e-10, 1e-10):
        return None
    columns = {"values": values, "weights": few.weights, "trials": few.trials, "offset": few.offset}
    kept = few.weights[0] > 0
    return {name: own[0, kept].tolist() for name, own in columns.items() if own is not None}


@dataclass(frozen=True)
class _Summarised(Model):
    """Its rows are made up, and have the sufficient statistics of the real ones."""

    given: list[RawColumns] = field(kw_only=True)

    @cached_property
    def columns(self) -> list[RawColumns]:
        return self.given


def sufficient_model(fit: Part, empty: Resumed) -> Model:
    belief, given = fit["belief"], []
    if empty.encoding is None:
        count = max(len(belief.get("values", ())), 1)
        names = {"values", "weights"} | (belief.keys() & {"trials", "offset"})
        names |= {"trials"} if empty.family.column == "trials" else set()
        columns: dict[str, Any] = {n: vector(belief, n, count, BELIEF)[None] for n in sorted(names)}
        rows = Rows(x=columns.pop("values"), categories=empty.rows.categories, **columns)
    elif empty.earlier and empty.is_least_squares:
        given = [empty.earlier[0].as_rows(empty.encoding)]
        rows = replace(given[0].rows, x=empty.family.transform.to_value(given[0].rows.x))
    else:
        raise damaged(("fit", "moments"), "are needed, and of a model that is least squares")
    problem = replace(empty.problem, interval_method=belief["interval_method"])
    model: Model = _Summarised(problem, empty.specification, rows, given=[*given])
    return stored_prior(model, fit.get("prior", {})) if fit["method"] == "map" else model


def open_sufficient(model: Model) -> Fit:
    """The ordinary fit, to rows with the same likelihood."""
    found = fit_model(model)
    for refusal in found.refusals.values():
        raise refusal
    return found
