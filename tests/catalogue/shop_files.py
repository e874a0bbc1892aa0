"""A small catalogue, and serialisers for the file formats that a shop may export."""

import csv
import io
import json
import random

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

SCENES_BY_FABRIC = {"Wool": "Office", "Crêpe": "Café"}


def make_products(count=60):
    """Return `count` deterministic products in the native form."""
    rng = random.Random(0)
    products = []
    for index in range(count):
        fabrics = rng.sample(["Wool", "Linen", "Crêpe", "Silk"], rng.choice([1, 2]))
        attributes = {
            "Fabric": fabrics,
            "Sleeve": [rng.choice(["3/4 sleeve", "Long"])],
            "Price": [rng.choice([7.25, 12.5, 45, 99.9, 120, 1299.5])],
            "Weight": [rng.choice(["1.5 kg", "2 kg"])],
            "Lined": [rng.random() < 0.5],
        }
        scenes = [scene for fabric, scene in SCENES_BY_FABRIC.items() if fabric in fabrics]
        title = rng.choice(["Men’s coat", "Größe shirt, light", "Summer dress"])
        products.append(
            {"id": f"{index:04}", "title": title, "attributes": attributes, "scenes": scenes}
        )
    return products


def wide_rows(products, separator=", "):
    """Return a header and one row per product, with lists joined by `separator`."""

    def format_cell(items):
        return items[0] if len(items) == 1 else separator.join(items)

    rows = [["id", "title", *products[0]["attributes"], "scenes"]]
    for product in products:
        rows.append(
            [
                product["id"],
                product["title"],
                *map(format_cell, product["attributes"].values()),
                format_cell(product["scenes"]),
            ]
        )
    return rows


def long_rows(products):
    """Return a header and one row per value of `products`."""
    rows = [["product_id", "property", "value"]]
    for product in products:
        cells = {"title": [product["title"]], **product["attributes"], "scenes": product["scenes"]}
        rows += [[product["id"], name, item] for name, items in cells.items() for item in items]
    return rows


def csv_text(rows, delimiter=",", end="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=end).writerows(rows)
    return text.getvalue()


def json_lines(products):
    return "".join(json.dumps(product, ensure_ascii=False) + "\n" for product in products)


def workbook(rows, adjust=lambda book: None):
    """Return the bytes of an .xlsx file with `rows`, after calling `adjust` on the workbook."""
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    adjust(book)
    book.save(content)
    return content.getvalue()


def parquet(table):
    """Return the bytes of a Parquet file with `table`, an Arrow table or a list of records."""
    content = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(table) if isinstance(table, list) else table, content)
    return content.getvalue()
