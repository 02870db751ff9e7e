"""A request that names a table's columns, filled in with them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from estimand.api import columns
from estimand.api.decoding import decode_json
from estimand.api.fields import Context
from estimand.api.packed import Packed
from estimand.api.tables.cells import Cells
from estimand.api.tables.form import read_form
from estimand.api.tables.header import find_column, find_header
from estimand.api.tables.numbers import BadCell
from estimand.api.tables.table import read_table
from estimand.core.errors import Fault, InvalidRequest, Path, Refusal
from estimand.core.limits import Limits
from estimand.core.numerics.arrays import Index
from estimand.core.problem import Labels

_FLAG_FIELDS = ("right_censored", "left_censored")
_LABEL_FIELDS = ("groups", "clusters")
_NUMBER_FIELDS = ("weights", "trials", "exposure", "std_errors", "interval_upper", "offset")
_COLUMN_FIELDS = ("observations", *_FLAG_FIELDS, *_LABEL_FIELDS, *_NUMBER_FIELDS)
_OBJECTS_OF_COLUMNS = ("predictors", "summary", "truncation")


@dataclass(frozen=True, slots=True)
class Reference:
    """A field's request for a column."""

    path: Path
    column: str
    equals: str | None = None


@dataclass(frozen=True, slots=True)
class Upload:
    document: dict[str, Any]
    sources: Mapping[Path, str]
    """The column behind each field."""
    lines: Index

    def locate(self, refusal: Refusal) -> Refusal:
        """Add the column and the file's line to each fault that points at a row."""
        if not isinstance(refusal, InvalidRequest):
            return refusal
        return columns.refusal_of(map(self._locate, refusal.faults))

    def _locate(self, fault: Fault) -> Fault:
        field, row = fault.path[:-1], fault.path[-1] if fault.path else None
        if field in self.sources and isinstance(row, int) and row < len(self.lines):
            place = f"column {self.sources[field]!r}, line {self.lines[row]}"
        elif fault.path in self.sources:
            place = f"column {self.sources[fault.path]!r}"
        else:
            return fault
        return Fault(fault.path, f"{place}: {fault.message}")


def read_upload(body: bytes, content_type: str, limits: Limits) -> Upload:
    form = read_form(body, content_type)
    document = decode_json(form.request, limits)
    references = list(_references(document, limits)) if type(document) is dict else []
    if not references:
        example = '{"family": "weibull", "observations": "hours"}'
        raise InvalidRequest((), f"the request must name columns of the table, as in {example}")
    header = find_header(form.table, {each.column: each.path for each in references})
    places = [find_column(header, each.column, each.path) for each in references]
    table = read_table(form.table, header, set(places))
    limits.check("max_design_cells", len(table.lines) * len(places), "rows × columns in use")
    upload = Upload(document, {each.path: each.column for each in references}, table.lines)
    for reference, place in zip(references, places, strict=True):
        *parents, key = path = reference.path
        holder = document[parents[0]] if parents else document
        cells = Cells(table, place, form.decimal, limits)
        try:
            holder[key] = _read(cells, reference, Context(document, limits))
        except BadCell as bad:
            raise upload.locate(InvalidRequest((*path, bad.row), str(bad))) from None
        except InvalidRequest as refusal:
            raise InvalidRequest((*path, *refusal.faults[0].path), str(refusal)) from None
    return upload


def _references(document: dict[str, Any], limits: Limits) -> Iterator[Reference]:
    """The fields that name a column. A list of predictors becomes an object on the way."""
    names = document.get("predictors")
    names = [names] if type(names) is str else names
    if type(names) is list and all(type(name) is str for name in names):
        if len(set(names)) < len(names):
            raise InvalidRequest(("predictors",), "names a column twice; name each once")
        document["predictors"] = {name: name for name in names} or None
    given: dict[Path, Any] = {(field,): document.get(field) for field in _COLUMN_FIELDS}
    for field in _OBJECTS_OF_COLUMNS:
        if type(document.get(field)) is dict:
            limits.check("max_parameters", len(document[field]), f"columns under {field}")
            given |= {(field, key): value for key, value in document[field].items()}
    for path, value in given.items():
        if type(value) is str:
            yield Reference(path, columns.label(value, limits))
        elif type(value) is dict:
            if value.keys() != {"column", "equals"} or type(value["column"]) is not str:
                forms = 'a column\'s name, or {"column": NAME, "equals": LABEL}'
                raise InvalidRequest(path, f"must be {forms}")
            equals = columns.label(value["equals"], limits, (*path, "equals"))
            yield Reference(path, columns.label(value["column"], limits), equals)


def _read(cells: Cells, reference: Reference, context: Context) -> Packed | Labels:
    field, key, request = reference.path[0], reference.path[-1], context.request
    if reference.equals is not None:
        return cells.equal_to(reference.equals)
    if field in _FLAG_FIELDS:
        return cells.flags()
    if field in _LABEL_FIELDS:
        compare = request.get("compare")
        baseline = [compare.get("baseline")] if type(compare) is dict else []
        return cells.labels(_declared(context, request.get("group_priors"), baseline))
    if field == "observations" and context.labels_outcome():
        return cells.labels(_declared(context, request.get("categories"), [request.get("success")]))
    if field == "predictors" and key in (levels := context.categorical_predictors()):
        return cells.labels(_declared(context, levels[str(key)]))
    return cells.numbers_or_labels() if field in ("observations", "predictors") else cells.numbers()


def _declared(context: Context, *lists: Any) -> dict[str, None]:
    """The labels that the request spells out, in order. Validation refuses what is not one."""
    items = (item for each in lists if type(each) in (list, dict) for item in each)
    scalars = (item for item in items if type(item) in (str, int, float, bool))
    return dict.fromkeys(columns.label(item, context.limits) for item in scalars)
