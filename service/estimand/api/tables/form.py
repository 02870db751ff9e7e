"""The parts of a multipart/form-data body."""

import math

from pydantic import ValidationError
from python_multipart import FormParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, parse_options_header

from estimand.api.problems import Malformed
from estimand.api.tables.options import TableOptions


def read_form(
    body: bytes, content_type: str, required: tuple[str, ...]
) -> tuple[dict[str, bytes], TableOptions]:
    """The `required` parts, and the options that the others state."""
    parts: dict[str, bytes] = {}
    usage = f"send {' and '.join(f'`{name}`' for name in required)} in a form, as curl -F does"

    def keep(field_name: bytes | None, content: bytes) -> None:
        name = (field_name or b"")[:80].decode(errors="replace")
        if name in parts or name not in (*required, *TableOptions.model_fields):
            raise Malformed(f"the part {name!r} is unknown or comes twice; {usage}")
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
        raise Malformed(f"the form cannot be read; {usage}") from None
    for name in required:
        if name not in parts:
            raise Malformed(f"the form has no complete part `{name}`; {usage}")
    stated = {n: v.decode(errors="replace") for n, v in parts.items() if v and n not in required}
    try:
        return parts, TableOptions.model_validate(stated)
    except ValidationError as error:
        first = error.errors()[0]
        wanted = first["msg"].partition(" should ")[2]
        raise Malformed(f"the part `{first['loc'][0]}` must {wanted}") from None
