"""What the service does with an uploaded table."""

from estimand.api.decoding import decode_json
from estimand.api.tables.describing import describe
from estimand.api.tables.files import open_table
from estimand.api.tables.filling import FilledRequest, fill
from estimand.api.tables.form import read_form
from estimand.api.tables.readings import TableDescription
from estimand.core.limits import Limits


def read_upload(body: bytes, content_type: str, limits: Limits) -> FilledRequest:
    parts, options = read_form(body, content_type, ("table", "request"))
    document = decode_json(bytes(parts["request"]), limits)
    return fill(document, open_table(parts["table"], options, limits), limits)


def describe_upload(body: bytes, content_type: str, limits: Limits) -> TableDescription:
    """The columns of a table or a pasted list, and what it leaves in doubt. Nothing is fitted."""
    parts, options = read_form(body, content_type, ("table",))
    options = options.model_copy(update={"totals": options.totals or "skip"})
    return describe(open_table(parts["table"], options, limits))
