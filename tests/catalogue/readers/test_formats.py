"""Every input format of one catalogue gives the same pairs, folds and bin edges."""

import bz2
import gzip
import io
import json
import lzma
import random
import re
import zipfile

import pandas as pd
import pyarrow as pa
import pytest

from tests.catalogue.shop_files import (
    csv_text,
    json_lines,
    long_rows,
    make_products,
    parquet,
    wide_rows,
    workbook,
)

PRODUCTS = make_products()
WIDE_ROWS, LONG_ROWS = wide_rows(PRODUCTS), long_rows(PRODUCTS)
CSV_TEXT = csv_text(WIDE_ROWS)
PRODUCTS_WITH_JSON_ATTRIBUTES = [
    product | {"attributes": json.dumps(product["attributes"])} for product in PRODUCTS
]


def map_cells(transform, rows=WIDE_ROWS):
    return [[transform(str(cell)) for cell in row] for row in rows]


def shuffle_rows(rows):
    return rows[:1] + random.Random(0).sample(rows[1:], len(rows) - 1)


def build_zip(text):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("shop.csv", text)
        archive.writestr("__MACOSX/._shop.csv", "left by the archiver")
    return content.getvalue()


def build_map_table(products):
    table = pa.Table.from_pylist(products).drop_columns("attributes")
    cells = [
        [(name, list(map(str, values))) for name, values in product["attributes"].items()]
        for product in products
    ]
    return table.append_column(
        "attributes", pa.array(cells, pa.map_(pa.string(), pa.list_(pa.string())))
    )


CONTENT_BY_FORMAT = {
    "wide": CSV_TEXT,
    "wide with pipes": csv_text(wide_rows(PRODUCTS, "|")),
    "tabs": csv_text(WIDE_ROWS, "\t"),
    "long": csv_text(LONG_ROWS),
    "long and unsorted": csv_text(shuffle_rows(LONG_ROWS)),
    "workbook": workbook([["Spring range"], [], *WIDE_ROWS]),
    "Parquet": parquet(PRODUCTS),
    "Parquet with a map": parquet(build_map_table(PRODUCTS)),
    "JSON list": json.dumps(PRODUCTS, indent=2),
    "JSON list in an object": json.dumps({"products": PRODUCTS, "page": 1}),
    "JSON Lines in reverse": gzip.compress(json_lines(PRODUCTS[::-1]).encode()),
    "zip": build_zip(CSV_TEXT),
    "bzip2": bz2.compress(CSV_TEXT.encode()),
    "xz": lzma.compress(CSV_TEXT.encode()),
    "zstd": pa.compress(CSV_TEXT.encode(), "zstd", asbytes=True),
    "decimal commas": csv_text(map_cells(lambda cell: re.sub(r"(\d)\.", r"\1,", cell)), ";"),
    "byte-order mark": csv_text(WIDE_ROWS, end="\r\n").encode("utf-8-sig"),
    "UTF-16": csv_text(WIDE_ROWS, "\t", "\r\n").encode("utf-16"),
    "GB18030": CSV_TEXT.encode("gb18030"),
    "Windows-1252": csv_text(WIDE_ROWS, end="\r").encode("cp1252"),
    "title and gaps": csv_text(
        [["Export, spring"], [], *WIDE_ROWS[:9], [""] * 8, *WIDE_ROWS[9:], ["Total"]]
    ),
    "upper case": csv_text(map_cells(str.upper)),
    "stray spaces": csv_text(map_cells(lambda cell: f" {cell}\xa0")).replace('",', '" , '),
    "repeated rows": csv_text(WIDE_ROWS + map_cells(str.upper)[:1] + WIDE_ROWS[:20]),
    "Markdown": f"```csv\n{csv_text([WIDE_ROWS[0], ['---'] * 8, *WIDE_ROWS[1:]])}```\n",
    "header in two languages": csv_text(
        [WIDE_ROWS[0], ["商品编号", "标题", *"一二三四五六"], *WIDE_ROWS[1:]]
    ),
    "ids as formulas": re.sub(r"(?m)^(\d+)", r'="\1"', CSV_TEXT),
    "attributes as JSON": pd.DataFrame(PRODUCTS_WITH_JSON_ATTRIBUTES).to_csv(index=False),
    "Parquet with JSON": parquet(PRODUCTS_WITH_JSON_ATTRIBUTES),
}


@pytest.fixture(scope="module")
def reference(read):
    return read(json_lines(PRODUCTS), "shop.jsonl")


def test_reference_catalogue_has_the_expected_pairs_and_counts(reference):
    assert PRODUCTS[0]["attributes"]["Fabric"] == ["Silk", "Wool"]
    assert reference.pairs("0000") >= {"fabric=silk", "fabric=wool", "has fabric"}
    assert reference.summary.products == 60
    assert reference.summary.links == sum(len(product["scenes"]) for product in PRODUCTS)
    assert reference.recipe.properties["price"].cuts


@pytest.mark.parametrize("format_name", CONTENT_BY_FORMAT)
def test_each_file_format_equals_the_reference(read, reference, format_name):
    assert read(CONTENT_BY_FORMAT[format_name]).learned_from() == reference.learned_from()


def test_data_frames_and_spark_tables_equal_the_reference(read, reference, spark):
    wide = pd.DataFrame(WIDE_ROWS[1:], columns=WIDE_ROWS[0]).replace("", None)
    spark.createDataFrame(wide).createOrReplaceTempView("spring")
    for source in (pd.DataFrame(PRODUCTS), wide.set_index(["id", "title"]), "table:spring"):
        assert read(source).learned_from() == reference.learned_from()


def test_directories_equal_the_reference(read, reference, tmp_path):
    json_directory, parquet_directory = tmp_path / "my lines [1]", tmp_path / "my columns [1]"
    json_directory.mkdir()
    (json_directory / "a.jsonl").write_text(json_lines(PRODUCTS[:30]), "utf-8-sig")
    (json_directory / "b.jsonl.gz").write_bytes(gzip.compress(json_lines(PRODUCTS[30:]).encode()))
    (json_directory / "notes.txt").write_text("Spring range")
    parquet_directory.mkdir()
    (parquet_directory / "a.parquet").write_bytes(parquet(build_map_table(PRODUCTS[:30])))
    (parquet_directory / "b.parquet").write_bytes(parquet(build_map_table(PRODUCTS[30:])))
    (parquet_directory / "_SUCCESS").touch()
    assert read(parquet_directory).learned_from() == reference.learned_from()
    assert read(json_directory).learned_from() == reference.learned_from()
    assert "notes.txt" in read(json_directory).summary.warnings[0]


def test_partition_directories_become_a_property(read, tmp_path):
    for brand in ("Acme", "Birch"):
        (tmp_path / f"brand={brand}").mkdir()
        frame = pd.DataFrame({"id": [brand], "Fit": ["Slim"]})
        frame.to_parquet(tmp_path / f"brand={brand}" / "0.parquet")
    assert read(tmp_path).values("Birch") == {"brand=birch", "fit=slim"}


def test_links_are_read_from_a_link_file(read, reference, tmp_path):
    links = [[product["id"], scene] for product in PRODUCTS for scene in product["scenes"]] + [
        ["gone", "Office"]
    ]
    rows = [["id", "Product ID", "Occasion"], *([index, *link] for index, link in enumerate(links))]
    (tmp_path / "links.csv").write_text(csv_text(rows, ";"), "utf-16")
    catalogue = read(csv_text(row[:-1] for row in WIDE_ROWS), links=str(tmp_path / "links.csv"))
    assert catalogue.learned_from() == reference.learned_from()
    assert catalogue.summary.warnings == ["1 row of the links named no product of the catalogue."]


def test_every_skipped_row_is_counted(read):
    rows = [
        ["Spring"],
        *WIDE_ROWS,
        [],
        WIDE_ROWS[0],
        WIDE_ROWS[1],
        ["", "No id", *[""] * 6],
        ["Total", *[""] * 7],
    ]
    catalogue = read(csv_text(rows))
    assert catalogue.summary.products + sum(catalogue.rows.values()) == len(rows) - 1
    assert catalogue.summary.warnings == ["1 row had no id, and was left out."]


def test_chinese_column_names_are_detected_in_gb18030(read):
    shop = read("商品编号,商品名称,材质,场景\n01,纯棉連衣裙,棉、麻,通勤\n".encode("gb18030"))
    assert shop.pairs("01") == {
        "材质=棉",
        "材质=麻",
        "has 材质",
        "title has 纯棉",
        "title has 连衣裙",
    }
    assert shop.scenes("01") == {"通勤"}


def test_detected_legacy_encoding_warns_and_can_be_overridden(read):
    content = "id,title\n1,Платье\n".encode("cp1251")
    assert "--encoding" in read(content).summary.warnings[0]
    assert read(content, encoding="cp1251").pairs("1") == {"title has платье"}


def test_workbook_number_formats_and_merged_cells_are_applied(read):
    def format_workbook(book):
        sheet = book.active
        sheet["B2"].number_format = sheet["B3"].number_format = "00000"
        sheet["C2"].number_format = "0%"
        sheet.merge_cells("D2:D3")
        book.create_sheet("Notes").append(["Ask the buyer"])

    rows = [[None, "SKU", "Wool", "Scene"], [None, 12, 0.55, "Office"], [None, 13, 1]]
    shop = read(workbook(rows, format_workbook), "shop.xlsx")
    assert shop.values("00012") == {"wool=55 %"}
    assert shop.scenes("00013") == {"office"}
