"""A model that has seen earlier rows, of which only a `fit` is left."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from estimand.core.design.conditioning import Regression
from estimand.core.errors import InvalidRequest
from estimand.core.inference.stored.document import Part, damaged
from estimand.core.inference.stored.model_fields import with_no_rows
from estimand.core.inference.stored.row_moments import RowMoments
from estimand.core.model.building import read_model
from estimand.core.model.model import Model
from estimand.core.model.multilevel.hierarchy import Hierarchy
from estimand.core.model.regressions import RawColumns, condition
from estimand.core.model.slope_scaling import observed, slope_scaling
from estimand.core.numerics.arrays import Array, Index
from estimand.core.parameters.layout import Layout
from estimand.core.priors.slopes import Scaling
from estimand.core.problem import Priors, Problem

AnyModel = TypeVar("AnyModel", bound=Model)


@dataclass(frozen=True)
class Resumed(Model):
    """Its own `rows` are the new ones, and there may be none."""

    earlier: Sequence[RowMoments] = field(default=(), kw_only=True)
    """For each equation."""

    @cached_property
    def columns(self) -> list[RawColumns]:
        """Rows that stand for the earlier ones, and then the new ones."""
        own = [RawColumns(b.encoding, self.rows) for b, _ in self.layout.coefficient_blocks]
        if not self.earlier:
            return own
        outcome, weights = self.sample.y[0], _absolute_weights(self)
        pairs = zip(self.earlier, own, strict=True)
        return [moments.followed_by(columns, outcome, weights) for moments, columns in pairs]

    @cached_property
    def regressions(self) -> list[Regression]:
        found = []
        for equation, columns in enumerate(self.columns):
            whole = condition(self.specification, equation, columns)
            new: Index = np.arange(len(columns.rows) - len(self.rows), len(columns.rows))
            offset = None if whole.offset is None else whole.offset[:, new]
            found.append(replace(whole, design=whole.design.take(new), offset=offset))
        return found

    def _scaling(self, equation: int) -> Scaling | None:
        """Slopes that were flat by default say so in the stored prior."""
        return slope_scaling(self.family, self.columns[equation], equation == 0, flat=False)

    @cached_property
    def hierarchy(self) -> Hierarchy | None:
        """No rows are ever added to a model with random effects."""
        return None


def reopen(fit: Part, asked: Problem) -> Resumed:
    """The stored model with no rows, and as yet no prior."""
    try:
        problem = with_no_rows(fit["model"], asked)
        specification, rows = read_model(problem)
    except InvalidRequest as refusal:
        raise refusal.under("fit", "model") from None
    if specification.std_error is not None:
        specification = replace(specification, std_error=fit["model"].get("std_error", np.nan))
    return Resumed(problem, specification, rows, earlier=read_moments(fit, specification.layout))


def stored_prior(model: AnyModel, given: Priors) -> AnyModel:
    """`model` under a prior that came from a `fit`."""
    try:
        return cast(AnyModel, model.under(model.read_prior(given)))
    except InvalidRequest as refusal:
        # Reading a prior may be what first reads the new rows, whose faults are their own.
        raise (refusal.under("fit") if refusal.faults[0].path[0] == "prior" else refusal) from None


def write_moments(model: Model, whole: bool = True) -> dict[str, Any]:
    """By the name of each equation's first coefficient. For least squares, less any offset."""
    written = {}
    for name, columns in zip(equation_names(model.layout), model.columns, strict=True):
        if columns.rows is not model.rows:
            outcome, weights = columns.rows.x[0], columns.rows.weights[0]
        else:
            outcome, weights = model.sample.y[0], _absolute_weights(model)
            if model.is_least_squares and model.rows.offset is not None:
                outcome = outcome - model.rows.offset[0]
        if weights.sum() > 0:
            written[name] = RowMoments.of(columns, outcome, weights).written(whole)
    return written


def read_moments(fit: Part, layout: Layout) -> list[RowMoments]:
    stored: Mapping[str, Part] = fit.get("moments", {})
    if not stored:
        return []
    if stored.keys() != set(names := equation_names(layout)):
        raise damaged(("fit", "moments"), f"must have the entries {', '.join(names) or 'of none'}")
    return [
        RowMoments.read(stored[name], block.encoding, ("fit", "moments", name))
        for name, (block, _) in zip(names, layout.coefficient_blocks, strict=True)
    ]


def equation_names(layout: Layout) -> list[str]:
    return [block.parameters[0].name for block, _ in layout.coefficient_blocks]


def _absolute_weights(model: Model) -> Array:
    """In units that do not depend on the batch, so that batches can be added up."""
    rows, weights = model.rows, observed(model.family, model.rows)
    if model.family.column == "exposure" and rows.offset is not None and len(rows):
        return weights * np.exp(rows.offset.max())
    return weights
