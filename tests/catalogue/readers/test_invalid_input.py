"""Invalid input raises an error that names the file, the location and the fix."""

import gzip
import json

import pandas as pd
import pytest

from rulegen.config import limits
from rulegen.errors import CatalogueError
from tests.catalogue.shop_files import json_lines, parquet, workbook

VALID_LINE = '{"id": "1", "title": "Coat"}\n'


def build_product_line(**attributes):
    return json.dumps({"id": "p", "attributes": attributes})


def add_second_sheet(book):
    book.create_sheet("Autumn").append(["id", "title"])


def add_distant_cell(book):
    book.active["XFD1000000"] = "stray"


INVALID_FILES = {
    "empty": ("", "is empty"),
    "blank": ("\n \n", "is empty"),
    "header only": ("id,title\n", "has no products"),
    "image": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "is not CSV"),
    "invalid JSON line": (VALID_LINE + '{"id": "2", "tit\n', "line 2: this is not valid JSON"),
    "no object": (VALID_LINE + "7\n", "line 2: A product must be a JSON object"),
    "no id": (VALID_LINE + '{"id": null, "title": "B"}\n', "line 2: This product has no id"),
    "no id column": ("colour,size\nred,S\n", "among 'colour', 'size'. Name it with --id-column"),
    "duplicate id": (
        VALID_LINE + VALID_LINE.replace("Coat", "Cap"),
        "'1' is on two .*'Cap' and 'Coat'",
    ),
    "duplicate id, untitled": ("id,size\n1,S\n1,M\n", "'1' is on two different"),
    "two titles": ("id,property,value\n1,title,Coat\n1,title,Cap\n", "'1' is on two different"),
    "rounded id": ("id,title\n4.00638E+12,Coat\n", "rounded by a spreadsheet"),
    "long row": ("id,title\n1,Coat\n2,Cap,red\n3,Hat\n", "line 3: it has 3 cells"),
    "very long row": ("id,title\n1,Cap,red,S,wool\n2,Coat\n3,Hat\n", "line 2: it has 5 cells"),
    "value ending in id": (
        "Pattern,Name\nDots,Cap\nPlaid,Hat\nCheck,Bag\n",
        "among 'Pattern', 'Name'",
    ),
    "two tables": ("id,Fabric\n1,Wool\n\nID,Colour\n2,Red\n", "line 4: a second header"),
    "unclosed quote": ('id,title\n1,"Coat\n2,Cap\n3,"Hat"\n', "line 2: a quote is not closed"),
    "ambiguous decimal mark": ("id;price\n1;1,299\n2;45\n", "'1,299' in 'price'.*--decimal"),
    "truncated gzip": (gzip.compress(VALID_LINE.encode() * 99)[:-20], "cannot be read"),
    "truncated Parquet": (parquet([{"id": "1"}])[:-20], "cannot be read as Parquet"),
    "truncated workbook": (workbook([["id"]])[:-200], "cannot be read"),
    "two sheets": (workbook([["id", "title"]], add_second_sheet), "'Sheet', 'Autumn'.*--sheet"),
    "sheet size": (workbook([["id"]], add_distant_cell), "spans more than"),
    "huge cell": ("id,title\n1," + "x" * (limits.MAX_CELL_LENGTH + 1), "line 2: a cell has more"),
    "huge value": (
        build_product_line(a="x" * (limits.MAX_CELL_LENGTH + 1)),
        "more than 1,000,000 char",
    ),
    "columns": (
        "id," + ",".join(f"c{index}" for index in range(limits.MAX_COLUMN_COUNT)),
        "10,001 columns",
    ),
    "properties": (
        build_product_line(**{f"c{index}": 1 for index in range(10_001)}),
        "more than 10,000 properties",
    ),
    "pairs": (
        build_product_line(a=[f"v{index}" for index in range(limits.MAX_PAIRS_PER_PRODUCT)]),
        "'p' has 30,001 pairs",
    ),
    "nesting": (
        build_product_line(a=json.loads("[" * 12 + "1" + "]" * 12)),
        "line 1: 'a' is nested",
    ),
    "compression ratio": (gzip.compress(b"\n" * 70 * 2**20), "decompresses to more than 500 times"),
}


@pytest.mark.parametrize("case", INVALID_FILES)
def test_invalid_file_error_names_the_file_and_the_cause(read, case):
    content, expected_message = INVALID_FILES[case]
    with pytest.raises(CatalogueError, match=expected_message) as error_info:
        read(content, "spring.dat")
    assert "spring.dat" in str(error_info.value)


def test_missing_file_empty_directory_and_unknown_table_raise(read, tmp_path):
    with pytest.raises(CatalogueError, match=r"spring\.csv does not exist"):
        read(tmp_path / "spring.csv")
    with pytest.raises(CatalogueError, match="holds no files"):
        read(tmp_path)
    with pytest.raises(CatalogueError, match="Spark cannot read table:nowhere"):
        read("table:nowhere")


def test_invalid_line_in_a_directory_is_reported_with_file_and_line(read, tmp_path):
    (tmp_path / "a.jsonl").write_text(VALID_LINE)
    (tmp_path / "b.jsonl").write_text(json_lines([{"id": "2"}, {"id": "3"}]) + "{oops\n")
    with pytest.raises(CatalogueError, match=r"b\.jsonl, line 3"):
        read(tmp_path)


def test_categorical_column_in_a_directory_raises(read, tmp_path):
    pd.DataFrame({"id": ["1"], "Fit": pd.Categorical(["Slim"])}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(CatalogueError, match="saved as categories"):
        read(tmp_path)


def test_decoding_error_names_the_line(read):
    with pytest.raises(CatalogueError, match="line 3: this is not utf-8"):
        read("id,title\n1,Cap\n2,Café\n".encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize("setting", ["scenes", "id_column", "title_column"])
def test_a_mistyped_column_gets_a_suggestion(read, setting):
    with pytest.raises(CatalogueError, match="Did you mean 'Occasion'"):
        read("id,Occasion\n1,Office\n", **{setting: "Ocasion"})


def test_missing_byte_order_mark_raises(read):
    with pytest.raises(CatalogueError, match="lacks the byte-order mark"):
        read("id,title\n1,Cap\n", encoding="utf-16")


def test_title_as_scene_column_raises_and_unmatched_prefix_warns(read):
    content = "id,Name,Tags\n1,Cap,Office\n"
    with pytest.raises(CatalogueError, match="'name' is read as the title"):
        read(content, scenes="name")
    assert (
        "'scene:*', which no product has"
        in read(content, scenes="Tags=scene:*").summary.warnings[0]
    )


def test_inexact_float_id_and_unsupported_source_type_raise(read):
    with pytest.raises(CatalogueError, match="has lost digits"):
        read(pd.DataFrame({"id": [9007199254740993, None], "Fit": "Slim"}))
    with pytest.raises(CatalogueError, match="data frame, not list"):
        read([{"id": "1"}])
