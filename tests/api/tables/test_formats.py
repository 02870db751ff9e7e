import gzip
import io
import subprocess
import sys

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from estimand.api.tables.arrow import ArrowSource
from estimand.api.tables.files import open_table
from estimand.api.tables.filling import fill
from estimand.api.tables.options import TableOptions
from estimand.core.errors import TooLarge
from estimand.core.limits import Limits
from tests.support import ok

MEAN = {"family": "normal", "observations": "x"}
COLUMNS = {
    "x": [3.125, 4.734, 2.201, 6.302, 4.117, 5.226, 3.333, 3.918, 4.404],
    "area": [81, 102, 64, 140, None, 118, 90, 95, 99],
    "garden": [True, False, False, True, True, True, None, False, False],
    "side": ["s", "n", "n", "s", "s", "n", "n", "s", None],
}


def as_xlsx(columns):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Data")
    for row in (["Title"], [], list(columns), *zip(*columns.values(), strict=True)):
        sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def as_gzip(columns):
    rows = (columns, *zip(*columns.values(), strict=True))
    lines = (",".join("" if cell is None else str(cell) for cell in row) for row in rows)
    return gzip.compress("\n".join(lines).encode())


def as_parquet(columns):
    stream = io.BytesIO()
    parquet.write_table(pa.table(columns), stream, row_group_size=max(4, len(columns["x"]) // 3))
    return stream.getvalue()


def as_arrow_file(columns, writer=pa.ipc.new_file):
    table, stream = pa.table(columns), io.BytesIO()
    with writer(stream, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as file:
        file.write_table(table, max(4, len(table) // 3))
    return stream.getvalue()


def as_arrow_stream(columns):
    return as_arrow_file(columns, pa.ipc.new_stream)


TYPED = [as_parquet, as_arrow_file, as_arrow_stream]
FORMATS = [as_xlsx, as_gzip, *TYPED]


@pytest.mark.parametrize("write", FORMATS)
def test_each_format_gives_the_json_answer(upload, write):
    names, request = ["side", "garden", "area"], MEAN | {"drop_missing": True}
    given = {"observations": COLUMNS["x"], "predictors": {name: COLUMNS[name] for name in names}}
    reply = upload(write(COLUMNS), request | {"predictors": names})[1]
    kinds = [column["kind"] for column in reply.pop("table")["columns"]]
    assert kinds == ["number", "text", "boolean", "number"]
    assert reply == ok("/v1/mle", request | given)


@pytest.mark.parametrize("write", FORMATS)
def test_a_file_that_is_cut_short_is_malformed(upload, write):
    content = write(COLUMNS)
    assert upload(content[: len(content) // 2], MEAN)[0] == 400


@pytest.mark.parametrize("write", FORMATS)
def test_limits_hold_for_what_a_file_inflates_to(write):
    content = write({"x": [1.5] * (5_000 if write is as_xlsx else 50_000)})
    limits = Limits(max_body_bytes=50_000, max_design_cells=10_000)
    assert len(content) < limits.max_body_bytes
    with pytest.raises(TooLarge):
        open_table(content, TableOptions(), limits).read({"x": ()})


@pytest.mark.parametrize("write", TYPED)
def test_ordered_categories_give_the_reference_level(upload, write):
    codes = pa.array([1, 2, 1, 2], pa.int8())
    dose = pa.DictionaryArray.from_arrays(codes, ["none", "low", "high"], ordered=True)
    content = write({"unused": [[1]] * 4, "x": [1.0, 5, 3, 9], "dose": dose})
    reply = upload(content, MEAN | {"predictors": ["dose"]})[1]
    assert reply["parameters"]["coef[dose=high]"]["estimate"] == pytest.approx(5)
    assert "column 'unused', row 1" in upload(content, MEAN | {"weights": "unused"})[1]["detail"]


def test_long_integers_stay_distinct_as_labels():
    table = pa.table({"id": [2**60 + 1, None, 2**60]})
    source = ArrowSource(table.column_names, table.select, "arrow", Limits())
    request = {"groups": "id"}
    groups = fill(request, source, Limits()).document["groups"]
    assert groups.names == (str(2**60 + 1), str(2**60))
    np.testing.assert_array_equal(groups.codes, [0, -1, 1])
    assert request == {"groups": "id"}


@pytest.mark.parametrize(
    ("labels", "encoding"),
    [
        (["Zürich", "Genève"], "cp1252"),
        (["São Paulo", "Brasília"], "cp1252"),
        (["Москва", "Казань"], "cp1251"),
        (["Łódź", "Gdańsk"], "cp1250"),
        (["東京", "大阪"], "cp932"),
    ],
)
def test_a_named_encoding(describe, labels, encoding):
    content = f"g;x\r\n{labels[0]};1\r\n{labels[1]};2\r\n".encode(encoding)
    assert list(describe(content, encoding=encoding)["columns"][0]["labels"]) == labels


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
@pytest.mark.parametrize("name", ["año", "Größe", "coût", "Città", "£", "¥", "°C", "Nº", "Œuvre"])
def test_one_accented_letter_is_enough(describe, name, encoding):
    content = f"id,{name}\r\n1,12.5\r\n2,13.1\r\n".encode(encoding)
    assert describe(content)["columns"][1]["name"] == name


def test_another_encoding_matters_only_where_it_is_used(upload):
    content = "状態、名,x\r\n故障,1\r\n稼働中,4\r\n".encode("cp932")
    request = {"family": "normal", "observations": "x"}
    assert upload(content, request)[1]["n"] == 2
    assert "name its encoding" in upload(content, request | {"clusters": "状態、名"})[1]["detail"]


@pytest.mark.parametrize(
    "table",
    [
        '"g" "x"\n"1" "a b" 1.5\n"2" NA 4.5\n',
        '"g","x"\n"Fiat","a",1.5\n"Volvo","b",4.5\n',
        "g\tx\n1\ta\t1.5\n2\tb\t4.5\n",
        "g x\n1 a 1.5\n2 b 4.5\n",
        '"g" "x"\n"1" "a" 1,5\n"2" "b" 4,5\n',
        '"x"\n"1" 1.5\n"2" 4.5\n',
        "x\n1 1.5\n2 4.5\n",
        "x\n3 1\n17 5\n",
        "g x\n3 a 1.5\n17 b 4.5\n",
        "g x\nFiat a 1.5\nVolvo b 4.5\n",
        "  g    x\n  a  1.5\n bb  4.5\n",
        f'g,x\n"{"long, " * 300_000}",1.5\nb,4.5\n',
    ],
    ids=lambda table: table[:20],
)
def test_row_names_spaces_and_long_cells(upload, table):
    assert upload(table, MEAN)[1]["parameters"]["mu"]["estimate"] == 3


def test_a_row_name_that_may_be_thousands_is_asked_about(upload):
    def mean(table, **options):
        return upload(table, MEAN, **options)[1]["parameters"]["mu"]["estimate"]

    table = "x\n1 150\n2 170\n"
    assert "a row's name" in upload(table, MEAN)[1]["detail"]
    assert (mean(table, delimiter="space"), mean(table, delimiter="none")) == (160, 1660)
    assert (mean("x\n1 000\n2 500\n"), mean("x\n4 150\n2 170\n")) == (1750, 3160)


@pytest.mark.parametrize(
    "table", ["g x\na 1 200\nb 2 340", "x y\n3 5 kg\n4 7 kg", "x y g\n3 5 Ann Lee\n4 7 Bo Wu"]
)
def test_a_space_within_a_cell_is_not_taken_for_row_names(upload, table):
    assert "put quotes around" in upload(table, MEAN)[1]["detail"]


def test_a_decimal_comma_in_every_row_is_not_taken_for_row_names(upload):
    assert "has 3 cells" in upload("id,x\n1,12,5\n2,13,5\n", MEAN)[1]["detail"]


def test_no_reader_is_loaded_until_a_file_needs_it():
    code = "import sys, estimand.app; print({'pyarrow', 'openpyxl', 'chardet'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
