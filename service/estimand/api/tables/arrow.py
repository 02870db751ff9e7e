"""Parquet files, Arrow IPC files and Arrow tables, as sources of typed columns."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from estimand.api import columns
from estimand.api.problems import Malformed
from estimand.api.tables.header import find_column, places_by_name
from estimand.api.tables.readings import ColumnKind, TableLayout
from estimand.api.tables.source import BadCell, NumberHints, ReadNumbers, SourceTable, Wanted
from estimand.api.tables.typed import StoredLabels, StoredNumbers
from estimand.core.errors import InvalidRequest
from estimand.core.limits import Limits
from estimand.core.problem import Labels

# A float64, so that inflated bytes count against the limit on cells.
_BYTES_A_CELL = 8


@dataclass(frozen=True, slots=True)
class ArrowSource:
    names: Sequence[str]
    load: Callable[[list[int]], pa.Table]
    """Gives the columns at these places, which are in increasing order."""
    format: Literal["parquet", "arrow"]
    limits: Limits

    def read(self, wanted: Wanted | None) -> SourceTable:
        if wanted is None:
            self.limits.check("max_parameters", len(self.names), "columns in the table")
            places = places_by_name(self.names)
        else:
            places = {name: find_column(self.names, name, path) for name, path in wanted.items()}
        loaded = sorted(set(places.values()))
        with _reading():
            table = self.load(loaded)
        found = {
            name: ArrowColumn(table.column(loaded.index(place)), self.limits)
            for name, place in places.items()
        }
        return SourceTable(found, TableLayout(format=self.format, rows=table.num_rows))


def from_parquet(content: bytes | memoryview, limits: Limits) -> ArrowSource:
    with _reading():
        schema = parquet.read_schema(pa.BufferReader(content))
        # As a dictionary, a long label takes its room once, and not once a row.
        texts = [field.name for field in schema if _is_text(field.type)]
        file = parquet.ParquetFile(pa.BufferReader(content), read_dictionary=texts)

    def load(places: list[int]) -> pa.Table:
        names = [schema.names[place] for place in places]
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
        chunks = [chunk for chunk in chunks if _top_name(chunk.path_in_schema, schema) in names]
        cells = sum(chunk.num_values for chunk in chunks)
        _check_size(cells, sum(chunk.total_uncompressed_size for chunk in chunks), limits)
        return file.read(names, use_threads=False).select(names)

    return ArrowSource(schema.names, load, "parquet", limits)


def from_ipc(content: bytes, is_stream: bool, limits: Limits) -> ArrowSource:
    open_reader = pa.ipc.open_stream if is_stream else pa.ipc.open_file
    with _reading():
        names = open_reader(content).schema.names

    def load(places: list[int]) -> pa.Table:
        cells = _count_rows(content, is_stream) * len(places)
        _check_size(cells, 0, limits)
        options = pa.ipc.IpcReadOptions(included_fields=places, use_threads=False)
        reader, batches, size = open_reader(content, options=options), [], 0
        for batch in (
            reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        ):
            size += batch.get_total_buffer_size()
            _check_size(cells, size, limits)
            batch.validate(full=True)  # offsets and indices come from outside
            batches.append(batch)
        return pa.Table.from_batches(batches, reader.schema)

    return ArrowSource(names, load, "arrow", limits)


@dataclass(frozen=True)
class ArrowColumn:
    """Converted when it is first read, so that a fault is laid to the field that names it."""

    array: pa.ChunkedArray
    limits: Limits

    is_typed = True

    @property
    def order(self) -> tuple[str, ...] | None:
        return self._stored.order

    def kind(self) -> ColumnKind:
        if pa.types.is_temporal(self.array.type):
            way_out = 'store a number, or name the column as {"column": NAME, "as": "text"}'
            raise BadCell(0, f"holds dates or times ({self.array.type}); {way_out}")
        return self._stored.kind()

    def numbers(self, hints: NumberHints) -> ReadNumbers:
        return self._stored.numbers(hints)

    def labels(self, declared: Collection[str]) -> Labels:
        return self._stored.labels(declared)

    def blanking(self, spellings: Collection[str]) -> StoredNumbers | StoredLabels:
        return self._stored.blanking(spellings)

    @cached_property
    def _stored(self) -> StoredNumbers | StoredLabels:
        array, kind = self.array, self.array.type
        try:
            if pa.types.is_floating(kind):
                return StoredNumbers(array.to_numpy(), self.limits)
            if pa.types.is_decimal(kind) or pa.types.is_null(kind):
                return StoredNumbers(array.cast(pa.float64()).to_numpy(), self.limits)
            if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
                nulls = array.is_null().to_numpy() if array.null_count else None
                array = array.fill_null(pa.scalar(0).cast(kind)) if array.null_count else array
                return StoredNumbers(array.to_numpy(), self.limits, nulls)
            if not pa.types.is_dictionary(kind):
                array = array.cast(pa.large_string()).dictionary_encode()
            return self._categories(array.unify_dictionaries().combine_chunks())
        except (pa.ArrowException, UnicodeError, InvalidRequest):
            raise BadCell(0, f"holds {kind}; store numbers, booleans or text") from None

    def _categories(self, array: pa.DictionaryArray) -> StoredLabels:
        """The labels that some row has, in the order in which they first appear."""
        seen = array.indices.dictionary_encode()
        values = array.dictionary
        values = values.cast(pa.string()) if pa.types.is_temporal(values.type) else values
        items = values.to_pylist()
        used = seen.dictionary.to_pylist()
        named = columns.labels([items[code] for code in used], self.limits)
        codes = np.append(named.codes, -1)[seen.indices.fill_null(-1).to_numpy()]
        in_order = (named.codes[place] for place in np.argsort(used))
        order = tuple(named.names[code] for code in in_order if code >= 0)
        return StoredLabels(Labels(codes, named.names), order if array.type.ordered else None)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise Malformed(f"the table is damaged or cut short ({cause}); write it again") from None


def _is_text(kind: pa.DataType) -> bool:
    texts = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())
    return kind in texts


def _top_name(path: str, schema: pa.Schema) -> str:
    """The column that a leaf such as `address.city` belongs to; a name may hold dots itself."""
    return path if schema.get_all_field_indices(path) else path.partition(".")[0]


def _check_size(cells: int, size: int, limits: Limits) -> None:
    limits.check("max_design_cells", cells, "rows × columns in use")
    limits.check("max_design_cells", size / _BYTES_A_CELL, "inflated columns, in cells of 8 bytes")


def _count_rows(content: bytes, is_stream: bool) -> int:
    """From the batches' headers, so that nothing inflates."""
    if not is_stream:
        from pyarrow import dataset

        return dataset.IpcFileFormat().make_fragment(pa.py_buffer(content)).count_rows()
    messages: Any = pa.ipc.MessageReader.open_stream(content)
    batches = (message for message in messages if message.type == "record batch")
    return sum(pa.ipc.read_record_batch(batch, pa.schema([])).num_rows for batch in batches)
