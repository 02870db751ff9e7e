"""The parts of a multipart/form-data body."""

import math
from dataclasses import dataclass

from python_multipart import FormParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, parse_options_header

from estimand.api.problems import Malformed

_PARTS = (b"table", b"request", b"decimal")
_USAGE = "send the parts `table` (a CSV file) and `request` (JSON), as curl -F does"


@dataclass(frozen=True, slots=True)
class Form:
    table: bytes
    request: bytes
    decimal: str | None
    """The table's decimal mark, where the caller states it."""


def read_form(body: bytes, content_type: str) -> Form:
    parts: dict[bytes | None, bytes] = {}

    def keep(name: bytes | None, content: bytes) -> None:
        if name not in _PARTS or name in parts:
            shown = (name or b"")[:80].decode(errors="replace")
            raise Malformed(f"the part {shown!r} is unknown or comes twice; {_USAGE}")
        parts[name] = content

    def on_field(field: Field) -> None:
        keep(field.field_name, field.value or b"")

    def on_file(file: File) -> None:
        with file.file_object as stream:
            stream.seek(0)
            keep(file.field_name, stream.read())

    try:
        boundary = parse_options_header(content_type)[1].get(b"boundary")
        config = {"MAX_MEMORY_FILE_SIZE": math.inf}
        parser = FormParser("multipart/form-data", on_field, on_file, None, boundary, config=config)
        parser.write(body)
        parser.finalize()
    except (FormParserError, ValueError):
        raise Malformed(f"the form cannot be read; {_USAGE}") from None
    for name in (b"table", b"request"):
        if name not in parts:
            raise Malformed(f"the form has no complete part `{name.decode()}`; {_USAGE}")
    decimal = parts.get(b"decimal") or None
    if decimal not in (None, b".", b","):
        raise Malformed("the part `decimal` must be a point or a comma")
    return Form(parts[b"table"], parts[b"request"], decimal.decode() if decimal else None)
