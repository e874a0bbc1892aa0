"""Rows that are not products: archived ones, further headers, nulls and repeats; and lost text."""

import pandas as pd
import pytest

from rulegen.catalogue.product import ProductPreparer
from rulegen.catalogue.readers.header_rows import count_extra_header_rows
from rulegen.catalogue.schema import CatalogueSchema
from rulegen.catalogue.source_metadata import SkipReason
from rulegen.errors import CatalogueError

SHOPIFY = (
    "Handle,Title,Variant SKU,Status\n"
    "old,,O-2,\nold,Old cap,O-1,archived\ncap,Cap,C,active\nnew,New cap,N,draft\n"
)
ARCHIVED_SOURCES = {
    "Shopify": SHOPIFY,
    "table": "id,title,Status\nold,Old cap,Archived\ncap,Cap,Active\nnew,New cap,Draft\n",
    "native": '{"id": "old", "archived": true}\n{"id": "cap"}\n{"id": "new", "archived": false}\n',
    "Odoo": "id,name,list_price,tag_ids/name,active\n"
    "old,Old cap,1,A,False\n,,,B,\ncap,Cap,1,A,True\nnew,New cap,1,A,True\n",
}


@pytest.mark.parametrize("kind", ARCHIVED_SOURCES)
def test_archived_products_are_counted_and_left_out(read, kind):
    shop = read(ARCHIVED_SOURCES[kind])
    assert shop.products.keys() == {"cap", "new"}
    assert shop.rows[SkipReason.ARCHIVED] == 1


def test_released_schema_keeps_archived_products(read):
    schema = read(SHOPIFY).recipe.model_copy(update={"reader_version": 1})
    assert read(SHOPIFY, recipe=schema).summary.products == 3


@pytest.mark.parametrize(
    ("cells", "reader_version", "has_pairs"),
    [
        ({"Status": "Archived"}, 2, False),
        ({"attributes": {"archived": True}}, 2, False),
        ({"Status": "draft"}, 2, True),
        ({"Status": "Archived"}, 1, True),
    ],
)
def test_single_archived_product_has_no_pairs(cells, reader_version, has_pairs):
    preparer = ProductPreparer(CatalogueSchema(reader_version=reader_version))
    product = preparer.prepare_product({"id": "p", "title": "Coat", "Price": 5} | cells)
    assert bool(product.pair_ids) == bool(product.numbers) == has_pairs


def test_file_of_archived_products_is_refused(read):
    with pytest.raises(CatalogueError, match="no products that are not archived"):
        read("id,status\n1,archived\n")


@pytest.mark.parametrize(
    ("row", "expected_count"),
    [
        ("商品编号,商品名称,价格,品牌", 1),
        ("item_sku,item_name,standard_price,brand_name", 1),
        ("Required,Required,Optional,Optional", 1),
        ("ID,Nom,Prix,Marque", 1),
        ("cap,Cap,on request,Alder", 0),
        ("name,Name tag,4,Alder", 0),
        ("product-name-tag,Name tag,on request,Birch", 0),
        ("item-sku-1,Brand,n/a,Birch", 0),
    ],
)
def test_extra_header_row_is_recognised(row, expected_count):
    header = ["id", "title", "price", "brand"]
    lines = [row, "1,Mug,5,Alder", "2,Pan,7,Cove"]
    sample = [dict(zip(header, line.split(","), strict=True)) for line in lines]
    assert count_extra_header_rows(sample) == expected_count


def test_second_header_row_is_skipped(read):
    shop = read("id,title,tags\nID,商品名称,标签\n1,Mug,Tea\n2,Pan,Camp\n", scenes="tags")
    assert [scene.key for scene in shop.summary.scenes] == ["camp", "tea"]
    assert shop.rows == {SkipReason.EXTRA_HEADER: 1}


@pytest.mark.parametrize("column", ["", "#", "Row No", "序号"])
def test_row_numbers_do_not_distinguish_products(read, column):
    shop = read(f"{column},sku,prod_name,scenes\n1,a,Mug,Tea\n2,b,Pan,Camp\n3,a,Mug,Gift\n")
    assert (shop.scenes("a"), shop.values("a")) == ({"tea", "gift"}, set())
    assert shop.summary.title_column == "prod_name"


@pytest.mark.parametrize(
    "source",
    [
        '{"id": null, "title": NaN, "scenes": []}\n{"id": 1, "title": "Mug"}\n',
        pd.DataFrame({"id": [None, "1"], "title": [None, "Mug"]}),
    ],
)
def test_record_of_nulls_is_an_empty_row(read, source):
    assert read(source).rows == {SkipReason.EMPTY: 1}


@pytest.mark.parametrize(
    "source",
    [
        "id,title,size\n1,Alder ????,S\n2,??? 500ml,M\n",
        "id,title,scenes\n1,Mug,??\n2,Pan,??\n",
        "id,????,??\n1,Mug,S\n",
    ],
)
def test_question_marks_are_refused(read, source):
    with pytest.raises(CatalogueError, match="replaced by question marks"):
        read(source)


def test_punctuation_and_placeholders_are_not_lost_text(read):
    assert read("id,title,vintage\n1,Really??,????\n2,Why???,????\n").summary.products == 2
