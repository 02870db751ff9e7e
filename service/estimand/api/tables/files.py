"""An uploaded file as a source of columns. Each format's library is imported when it is needed."""

from estimand.api.decoding import inflate
from estimand.api.problems import Malformed
from estimand.api.tables.delimited import DelimitedText
from estimand.api.tables.options import TableOptions
from estimand.api.tables.pasted import as_column
from estimand.api.tables.source import ColumnSource
from estimand.api.tables.text_grid import GridSource
from estimand.core.limits import Limits

_GZIP, _ZIP, _PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"PAR1"
_ARROW_FILE, _ARROW_STREAM = b"ARROW1\0\0", b"\xff\xff\xff\xff"
_OLD_OR_LOCKED_WORKBOOK = b"\xd0\xcf\x11\xe0"
# A table has too few letters to tell the older encodings apart: given the choice, chardet takes
# `año` for Baltic and `£` for Thai. So the caller names any but Excel's Western one. Latin-1
# takes any bytes, so that other scripts do no harm in columns that are not used.
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_ENCODINGS = (*_UNICODE, "cp1252", "latin-1")


def open_table(file: bytes | memoryview, options: TableOptions, limits: Limits) -> ColumnSource:
    if file[: len(_GZIP)] == _GZIP:
        file = inflate(bytes(file), limits)
    start = bytes(file[: len(_ARROW_FILE)])
    if start.startswith((_ARROW_FILE, _ARROW_STREAM, _PARQUET)):
        from estimand.api.tables import arrow

        if start.startswith(_PARQUET):
            return arrow.from_parquet(file, limits)
        # Arrow's buffers must be aligned in memory, and a part of a form starts anywhere.
        return arrow.from_ipc(bytes(file), start.startswith(_ARROW_STREAM), limits)
    content = bytes(file)
    if content.startswith(_ZIP):
        from estimand.api.tables.workbook import Workbook

        return GridSource(Workbook(content, options, limits), options, limits)
    if content.startswith(_OLD_OR_LOCKED_WORKBOOK):
        raise Malformed("the workbook is an .xls file or has a password; save it as plain .xlsx")
    text, encoding = _decode(content, options.encoding)
    if options.delimiter is None and (column := as_column(text)):
        delimiter = "tab" if "\t" in text else "none"  # which bears on the decimal mark
        text = column
        options = options.model_copy(update={"delimiter": delimiter, "totals": "keep"})
    return GridSource(DelimitedText(text, encoding, options), options, limits)


def _decode(content: bytes, stated: str | None) -> tuple[str, str]:
    """The text, less its byte-order mark and any padding of NULs, and its encoding."""
    import chardet

    encoding = (
        stated
        or chardet.detect(
            content,
            include_encodings=_ENCODINGS,
            max_bytes=max(1, len(content)),
            prefer_superset=True,
        )["encoding"]
    )
    try:
        text = content.decode(encoding or "utf-8")
        text.encode()  # some codecs let through what is no character
    except (LookupError, ValueError):
        raise Malformed(
            f"the table is not text in {encoding or 'any known encoding'}; "
            'save it as "CSV UTF-8", or name its encoding, as -F encoding=windows-1250 does'
        ) from None
    return text.removeprefix("\ufeff").replace("\0", ""), (encoding or "utf-8").lower()
