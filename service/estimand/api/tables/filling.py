"""A request that names a table's columns, filled in with them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from math import inf
from typing import Any

import numpy as np

from estimand.api import columns
from estimand.api.fields import Context
from estimand.api.tables import spelling
from estimand.api.tables.readings import ColumnKind, ColumnReading, TableReading
from estimand.api.tables.references import (
    COLUMN_FIELDS,
    ColumnFields,
    ColumnReference,
    ColumnRole,
    copy_objects,
    find_references,
    holder,
)
from estimand.api.tables.source import (
    BadCell,
    ColumnSource,
    MarkInDoubt,
    NumberHints,
    ReadNumbers,
    SourceColumn,
    SourceTable,
)
from estimand.core.errors import Fault, InvalidRequest, Path, Refusal, unknown_name
from estimand.core.families import FAMILIES
from estimand.core.limits import Limits
from estimand.core.numerics.arrays import Array
from estimand.core.problem import Column, Labels

# Enough to find a misspelt label among, without listing a column of identifiers.
_LABELS_SHOWN = 50


@dataclass(frozen=True, slots=True)
class FilledRequest:
    document: dict[str, Any]
    reading: TableReading
    sources: Mapping[Path, str]
    """The column behind each field."""
    table: SourceTable

    def locate(self, refusal: Refusal) -> Refusal:
        """Add the column and the file's line to each fault that points at a row."""
        if not isinstance(refusal, InvalidRequest):
            return refusal
        return columns.refusal_of(_located(f, self.sources, self.table) for f in refusal.faults)


def fill(
    request: Any, source: ColumnSource, limits: Limits, fields: ColumnFields = COLUMN_FIELDS
) -> FilledRequest:
    """The request with each column in place of its name. `request` is left as it was."""
    document = copy_objects(request)
    optional = _name_columns_of_fit(document, limits)
    while True:
        references = list(find_references(document, limits, fields))
        if not references:
            raise _nothing_named(document)
        try:
            table = source.read({each.column: each.path for each in references})
            break
        except InvalidRequest as refusal:
            if (absent := refusal.faults[0].path) not in optional:
                raise
            del holder(document, absent)[absent[-1]]
    limits.check("max_design_cells", table.layout.rows * len(references), "rows × columns in use")
    sources = {each.path: each.column for each in references}
    context = Context(document, limits)
    readings: dict[Path, ColumnReading] = {}

    def put(reference: ColumnReference, other_marks: frozenset[str] | None) -> None:
        path, column = reference.path, table.columns[reference.column]
        try:
            values, readings[path] = _read(column, reference, context, other_marks)
        except BadCell as bad:
            if other_marks is None and isinstance(bad, MarkInDoubt):
                return
            fault = _located(Fault((*path, bad.row), str(bad)), sources, table)
            raise InvalidRequest(fault.path, fault.message) from None
        holder(document, path)[path[-1]] = values

    # Columns that show their own decimal mark go first, and may settle it for the rest.
    for reference in references:
        put(reference, None)
    marks = frozenset(each.decimal for each in readings.values() if each.decimal)
    for reference in references:
        if reference.path not in readings:
            put(reference, marks)
    reading = TableReading(**asdict(table.layout), columns=[readings[path] for path in sources])
    return FilledRequest(document, reading, sources, SourceTable({}, table.layout, table.lines))


def _nothing_named(document: Any) -> InvalidRequest:
    if type(document) is dict and document.get("fit") is not None:
        message = "names no column of the table; send the whole object that `store` returned"
        return InvalidRequest(("fit",), f"{message}, and no table if it has no predictors")
    example = '{"family": "weibull", "observations": "hours"}'
    return InvalidRequest((), f"the request must name columns of the table, as in {example}")


def _name_columns_of_fit(document: Any, limits: Limits) -> list[Path]:
    """Beside a `fit`, its predictors and factors are the columns of their names, unless named.

    Returns the factors' paths: where the table lacks one, its rows are of new levels.
    """
    if type(document) is not dict or document.get("fit") is None:
        return []
    of_model = Context({"fit": document["fit"]}, limits).of_model
    rows = document
    if document.get("observations") is None:
        rows = document["predict"] = document.get("predict") or {}
    if type(rows) is not dict:
        return []
    if rows.get("predictors") is None:
        rows["predictors"] = of_model("predictors")
    factors = of_model("random")
    if rows is document or rows.get("random") is not None or type(factors) is not dict:
        return []
    rows["random"] = {name: name for name in factors}
    return [("predict", "random", name) for name in factors]


def reading_of_labels(name: str, found: Labels, kind: ColumnKind = "text") -> ColumnReading:
    counts = spelling.label_counts(found)
    shown = spelling.commonest_first(found)[:_LABELS_SHOWN]
    return ColumnReading(
        name=name,
        kind=kind,
        blanks=len(found) - int(counts.sum()),
        n_labels=len(found.names),
        labels={found.names[code]: int(counts[code]) for code in shown},
    )


def reading_of_numbers(name: str, read: ReadNumbers) -> ColumnReading:
    values = read.values
    if np.isnan(least := values.min(initial=inf)):
        values = values[~np.isnan(values)]
        least = values.min(initial=inf)
    # The first rows nearly always hold a fraction if any do, which spares a pass over the rest.
    whole = all(np.array_equal(part, np.rint(part)) for part in (values[:100], values))
    return ColumnReading(
        name=name,
        kind="number",
        blanks=len(read.values) - len(values),
        decimal=read.decimal,
        unit=read.unit,
        minimum=float(least) if len(values) else None,
        maximum=float(values.max()) if len(values) else None,
        whole=whole,
    )


def _located(fault: Fault, sources: Mapping[Path, str], table: SourceTable) -> Fault:
    field, row = fault.path[:-1], fault.path[-1] if fault.path else None
    if field in sources and isinstance(row, int) and row < table.layout.rows:
        place = f"column {sources[field]!r}, {table.place(row)}"
    elif fault.path in sources:
        place = f"column {sources[fault.path]!r}"
    else:
        return fault
    return Fault(fault.path, f"{place}: {fault.message}")


def _read(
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
        is_whole, open_ended = (
            _is_whole(reference, context),
            reference.role is ColumnRole.UPPER_BOUNDS,
        )
        read = column.numbers(
            NumberHints(is_whole, bool(reference.read_as), open_ended, other_marks)
        )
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
    name = context.of_model("family")
    counts = type(name) is str and name in FAMILIES and FAMILIES[name].support.integer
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
