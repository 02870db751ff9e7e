"""The parts of a multipart/form-data body."""

from pydantic import ValidationError
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from estimand.api.problems import Malformed
from estimand.api.tables.options import TableOptions


def read_form(
    body: bytes, content_type: str, required: tuple[str, ...]
) -> tuple[dict[str, memoryview], TableOptions]:
    """The `required` parts, and the options that the others state."""
    usage = f"send {' and '.join(f'`{name}`' for name in required)} in a form, as curl -F does"
    reader = _PartReader((*required, *TableOptions.model_fields), usage)
    try:
        parts = reader.read(body, parse_options_header(content_type)[1][b"boundary"])
    except (FormParserError, KeyError, ValueError):
        raise Malformed(f"the form cannot be read; {usage}") from None
    for name in required:
        if name not in parts:
            raise Malformed(f"the form has no complete part `{name}`; {usage}")
    stated = {n: str(v, "utf-8", "replace") for n, v in parts.items() if v and n not in required}
    try:
        return parts, TableOptions.model_validate(stated)
    except ValidationError as error:
        first = error.errors()[0]
        wanted = first["msg"].partition(" should ")[2]
        raise Malformed(f"the part `{first['loc'][0]}` must {wanted}") from None


class _PartReader:
    """Gives each part as a view of the body. Copying a large table takes as long as fitting it."""

    def __init__(self, names: tuple[str, ...], usage: str) -> None:
        self._names, self._usage = names, usage
        self._parts: dict[str, memoryview] = {}
        self._pieces: list[memoryview] = []
        self._name = ""

    def read(self, body: bytes, boundary: bytes) -> dict[str, memoryview]:
        parser = MultipartParser(
            boundary,
            {
                "on_header_value": self._on_header_value,
                "on_part_data": self._on_data,
                "on_part_end": self._on_end,
            },
        )
        parser.write(body)
        parser.finalize()
        return self._parts

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        disposition, options = parse_options_header(bytes(data[start:end]))
        if disposition.lower() == b"form-data":
            self._name = options.get(b"name", b"")[:80].decode(errors="replace")

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        self._pieces.append(memoryview(data)[start:end])

    def _on_end(self) -> None:
        name, pieces = self._name, self._pieces
        if name in self._parts or name not in self._names:
            raise Malformed(f"the part {name!r} is unknown or comes twice; {self._usage}")
        self._parts[name] = pieces[0] if len(pieces) == 1 else memoryview(b"".join(pieces))
        self._name, self._pieces = "", []
