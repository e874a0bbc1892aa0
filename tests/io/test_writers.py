"""The table writers preserve values, and no output holds a formula."""

import codecs
import csv
import io
import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rulegen.errors import RulegenError
from rulegen.io import writers
from rulegen.io.writers import ArrowCsvWriter, TableRows, save_table, write_csv_text

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1+1", "-size"]
TEXTS = ["露營 帐篷", "007", "-5", 'a,"b"\nc', "{=1+1}", "mailto:a", "<r><t>x</t></r>", "_x0041_"]


def write_sample_table(tmp_path, extension):
    path = tmp_path / f"table.{extension}"
    save_table(TableRows(["=text", "n"], ((text, -1.5) for text in FORMULAS + TEXTS)), str(path))
    return path


def test_csv_has_a_byte_order_mark_and_escapes_formulas(tmp_path):
    path = write_sample_table(tmp_path, "csv")
    assert path.read_bytes().startswith(codecs.BOM_UTF8)
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=text", "n"]
    assert rows == [[text, "-1.5"] for text in [*(f"'{formula}" for formula in FORMULAS), *TEXTS]]


def test_arrow_csv_writer_equals_the_row_writer():
    values = (FORMULAS + TEXTS) * 2
    expected = io.StringIO()
    write_csv_text(TableRows(["text"], zip(values)), expected, "\n")
    output = io.BytesIO()
    writer = ArrowCsvWriter(output, ["text"])
    writer.write_table(pa.table({"text": values[:3]}))
    writer.write_table(pa.table({"text": values[3:]}))
    assert output.getvalue().decode() == expected.getvalue()
    assert writer.escaped_cell_count == 2 * len(FORMULAS)


@pytest.mark.parametrize("value", [*FORMULAS, *TEXTS, "", "a\tb", "a\rb", 'a"b', " a ", "a\0b"])
def test_arrow_csv_writer_quotes_like_the_row_writer(value):
    expected = io.StringIO()
    write_csv_text(TableRows(["id", "text"], [("p1", value), ("p2", "plain")]), expected, "\n")
    output = io.BytesIO()
    table = pa.table({"id": ["p1", "p2"], "text": [value, "plain"]})
    ArrowCsvWriter(output, table.column_names).write_table(table)
    assert output.getvalue().decode() == expected.getvalue()


@pytest.mark.filterwarnings("ignore:The default load_merged_cells")
def test_xlsx_stores_strings_literally(tmp_path):
    path = write_sample_table(tmp_path, "xlsx")
    rows = pd.read_excel(path, header=None, dtype=object, engine="calamine").to_numpy().tolist()
    assert rows == [["=text", "n"], *([text, -1.5] for text in FORMULAS + TEXTS)]
    assert {cell.data_type for cell in openpyxl.load_workbook(path).active["A"]} == {"s"}


def test_json_and_parquet_preserve_values(tmp_path):
    expected = [{"=text": text, "n": -1.5} for text in FORMULAS + TEXTS]
    assert json.loads(write_sample_table(tmp_path, "json").read_bytes()) == expected
    assert pq.read_table(write_sample_table(tmp_path, "parquet")).to_pylist() == expected


def test_parquet_infers_column_types_from_all_chunks(tmp_path):
    rows = [(None, 1)] * 50_000 + [("late", 0.5)]
    save_table(TableRows(["a", "b"], rows), str(tmp_path / "t.parquet"))
    assert pq.read_table(tmp_path / "t.parquet").slice(49_999).to_pydict() == {
        "a": [None, "late"],
        "b": [1, 0.5],
    }


@pytest.mark.parametrize(
    ("name", "cells", "message"),
    [
        ("t.xlsx", ["a", "b", "c"], "holds 3 rows"),
        ("t.xlsx", ["a" * 40_000], "would truncate"),
        ("t.parquet", ["a", 1], "mixes several"),
        ("t.xls", ["a"], r"End it in \.csv"),
    ],
)
def test_unsupported_content_raises_and_leaves_no_file(tmp_path, monkeypatch, name, cells, message):
    monkeypatch.setattr(writers, "XLSX_MAX_ROWS", 3)
    with pytest.raises(RulegenError, match=message):
        save_table(TableRows(["a"], zip(cells)), str(tmp_path / name))
    assert not list(tmp_path.iterdir())
