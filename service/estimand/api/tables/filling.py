"""A request that names a table's columns, filled in with them."""

from collections.abc import Container, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from estimand.api.fields import Context
from estimand.api.tables.named_column import read_column
from estimand.api.tables.readings import ColumnReading, TableReading
from estimand.api.tables.references import ColumnReference, copy_objects, find_references, holder
from estimand.api.tables.source import BadCell, ColumnSource, MarkInDoubt, SourceTable
from estimand.core.errors import Fault, InvalidRequest, Path, Refusal
from estimand.core.limits import Limits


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
        return InvalidRequest.of(_located(f, self.sources, self.table) for f in refusal.faults)


def fill(
    request: Any, source: ColumnSource, limits: Limits, made_up: Container[str] = ()
) -> FilledRequest:
    """The request with each column in place of its name. `request` is left as it was.

    Names that were `made_up` mean nothing to the caller, so no fault quotes them.
    """
    document = copy_objects(request)
    optional = _name_columns_of_fit(document, limits)
    while True:
        references = list(find_references(document, limits))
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
    sources = {each.path: each.column for each in references if each.column not in made_up}
    context = Context(document, limits)
    readings: dict[Path, ColumnReading] = {}

    def put(reference: ColumnReference, other_marks: frozenset[str] | None) -> None:
        path, column = reference.path, table.columns[reference.column]
        try:
            values, readings[path] = read_column(column, reference, context, other_marks)
        except BadCell as bad:
            if other_marks is None and isinstance(bad, MarkInDoubt):
                return
            fault = _located(Fault((*path, bad.row), str(bad)), sources, table)
            raise InvalidRequest.of([fault]) from None
        holder(document, path)[path[-1]] = values

    # Columns that show their own decimal mark go first, and may settle it for the rest.
    for reference in references:
        put(reference, None)
    marks = frozenset(each.decimal for each in readings.values() if each.decimal)
    for reference in references:
        if reference.path not in readings:
            put(reference, marks)
    in_order = [readings[each.path] for each in references]
    reading = TableReading(**asdict(table.layout), columns=in_order)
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


def _located(fault: Fault, sources: Mapping[Path, str], table: SourceTable) -> Fault:
    field, row = fault.path[:-1], fault.path[-1] if fault.path else None
    if field in sources and isinstance(row, int) and row < table.layout.rows:
        place = f"column {sources[field]!r}, {table.place(row)}"
    elif fault.path in sources:
        place = f"column {sources[fault.path]!r}"
    else:
        return fault
    return Fault(fault.path, f"{place}: {fault.message}")
