"""One named column, read as the field that names it calls for."""

from math import inf
from typing import Any

import numpy as np

from estimand.api import columns
from estimand.api.fields import Context
from estimand.api.tables import spelling
from estimand.api.tables.readings import ColumnKind, ColumnReading
from estimand.api.tables.references import ColumnReference, ColumnRole
from estimand.api.tables.source import NumberHints, SourceColumn
from estimand.api.tables.summaries import reading_of_labels, reading_of_numbers
from estimand.core.errors import InvalidRequest, unknown_name
from estimand.core.limits import Limits
from estimand.core.numerics.arrays import Array
from estimand.core.problem import Column, Labels


def read_column(
    column: SourceColumn,
    reference: ColumnReference,
    context: Context,
    other_marks: frozenset[str] | None,
) -> tuple[Column, ColumnReading]:
    name, blank = reference.column, reference.blank
    column = column.blanking(reference.missing) if reference.missing else column
    kind = _kind(column, reference, context)
    if kind == "text":
        found = _labels(column, reference, context)
        reading = reading_of_labels(name, found)
        return found if blank is None else _blanks_as(found, blank, context.limits), reading
    if kind == "boolean":
        declared = dict.fromkeys((*reference.levels, *reference.equals))
        found = spelling.respelt(column.labels(declared), declared)
        values = _equal_to(found, reference) if reference.equals else spelling.as_flags(found)
        reading = reading_of_labels(name, found, kind)
    else:
        hints = NumberHints(
            whole=_is_whole(reference, context),
            insisted=bool(reference.read_as),
            open_ended=reference.role is ColumnRole.UPPER_BOUNDS,
            other_marks=other_marks,
        )
        read = column.numbers(hints)
        values, reading = read.values, reading_of_numbers(name, read)
    return values if blank is None else np.where(np.isnan(values), blank, values), reading


def _kind(column: SourceColumn, reference: ColumnReference, context: Context) -> ColumnKind:
    """What the field calls for; or, where it takes any column, what this one holds."""
    role = reference.role
    if reference.equals or role is ColumnRole.FLAGS:
        return "boolean"
    if role is ColumnRole.LABELS or reference.read_as == "text":
        return "text"
    if reference.read_as == "number" or role not in (ColumnRole.OUTCOME, ColumnRole.PREDICTOR):
        return "number"
    if role is ColumnRole.OUTCOME:
        is_labelled = context.labels_outcome()
    else:
        is_labelled = reference.path[-1] in context.categorical_predictors()
    return "text" if is_labelled or reference.levels else column.kind()


def _is_whole(reference: ColumnReference, context: Context) -> bool:
    counts = (family := context.family()) is not None and family.support.integer
    return reference.role is ColumnRole.COUNTS or (reference.role is ColumnRole.OUTCOME and counts)


def _labels(column: SourceColumn, reference: ColumnReference, context: Context) -> Labels:
    success, is_outcome = context.of_model("success"), reference.role is ColumnRole.OUTCOME
    declared = dict.fromkeys((*reference.levels, *_declared(reference, context)))
    found = column.labels(declared)
    if not column.is_typed:
        found = spelling.respelt(found, declared)
        if is_outcome and success is not None:
            found = spelling.twins_merged(found, declared)
            spelling.refuse_slips(found, _scalars(context, [success]), declared)
        spelling.refuse_twins(found, declared)
    order = reference.levels or column.order or ()
    if (seen := set(found.names)) <= set(order):
        _state_order([label for label in dict.fromkeys(order) if label in seen], reference, context)
    elif reference.role is ColumnRole.PREDICTOR and (reference.read_as or not column.is_typed):
        in_order = sorted(found.names, key=_numbers_first)
        if _numbers_first(in_order[0])[0] < inf:  # such labels are refused unless they are listed
            _state_order(in_order, reference, context)
    return found


def _declared(reference: ColumnReference, context: Context) -> list[str]:
    """The labels of this column that other fields spell out."""
    request = context.request
    if reference.role is ColumnRole.OUTCOME:
        pair = [context.of_model("success"), context.of_model("failure")]
        return _scalars(context, context.of_model("categories"), pair)
    if reference.role is ColumnRole.PREDICTOR:
        return _scalars(context, context.categorical_predictors().get(str(reference.path[-1])))
    compare = request.get("compare")
    baseline = [compare.get("baseline")] if type(compare) is dict else []
    return _scalars(context, request.get("group_priors"), baseline)


def _scalars(context: Context, *lists: Any) -> list[str]:
    """The items that are labels; validation refuses the others."""
    items = (item for each in lists if type(each) in (list, dict) for item in each)
    scalars = (item for item in items if type(item) in (str, int, float, bool))
    return [columns.label(item, context.limits) for item in scalars]


def _state_order(order: list[str], reference: ColumnReference, context: Context) -> None:
    """The order of a column's labels becomes `levels` or `categories`, unless those are given."""
    request, levels = context.request, context.request.get("levels") or {}
    if request.get("fit") is not None:
        return
    is_labelled = reference.role is ColumnRole.OUTCOME and context.labels_outcome()
    if reference.path[0] == "predictors" and order and type(levels) is dict:
        request["levels"] = {reference.path[-1]: order} | levels
    elif is_labelled and request.get("success") is None:
        request["categories"] = request.get("categories") or order


def _numbers_first(label: str) -> tuple[float, str]:
    """Sorts labels that are numbers by their value, and the rest after them."""
    try:
        return float(label), label
    except ValueError:
        return inf, label


def _equal_to(found: Labels, reference: ColumnReference) -> Array:
    if not set(reference.equals) & set(found.names):
        refusal = unknown_name((), "label", reference.equals[0], found.names)
        message = f"no row has it: {refusal}, or leave the field out"
        raise InvalidRequest((*reference.path, "equals"), message)
    spelling.refuse_slips(found, reference.equals, {*reference.equals, *reference.levels})
    return spelling.by_label(found, [float(name in reference.equals) for name in found.names])


def _blanks_as(found: Labels, value: float, limits: Limits) -> Labels:
    if not (found.codes < 0).any():
        return found
    label = columns.label(value, limits)
    names = tuple(dict.fromkeys((*found.names, label)))
    return Labels(np.where(found.codes < 0, names.index(label), found.codes), names)
