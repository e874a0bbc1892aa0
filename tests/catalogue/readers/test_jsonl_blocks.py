"""The block reader of JSON Lines gives the rows and the errors of the line parser."""

import json
import random

import pytest

from rulegen.catalogue.layouts import LayoutDetector
from rulegen.catalogue.raw_rows import to_raw_batches
from rulegen.catalogue.readers import jsonl_blocks
from rulegen.catalogue.readers.jsonl import parse_json_lines
from rulegen.catalogue.readers.jsonl_blocks import JsonLinesReader
from rulegen.errors import CatalogueError

BLOCK_LINE_COUNT = 4
VALUES_BY_PROPERTY = {
    "Colour": ["Red", "", " ", "蓝色", None],
    "Price": [12, 12.0, 1.299, 1e-7, None],
    "Stock": [0, -3, 2**62],
    "Launch": ["2024-01-02", "2024-01-02T03:04:05"],
    "Sizes": [["S", "M"], [], ["", None, "L"], None],
    "Organic": [True, False],
    "Status": ["active", "Archived"],
    "SKU": ["a, b"],
    "Image": ["https://example.com/a.jpg"],
}
IRREGULAR_LINES = [
    "",
    " \t",
    "\u3000",
    "{}",
    "null",
    "[]",
    '{"id": null, "title": null}',
    '{"id": " ", "title": "No id"}',
    '{"id": "1.2E+11", "title": "Rounded"}',
    '{"id": 7, "title": "Number"}',
    '{"id": "x"}',
    '{"id": "x", "name": "Another title column"}',
    '{"id": "x", "title": null, "name": "Not the title"}',
    '{"sku": "x", "title": "Another id column"}',
    '{"id": "x", "title": {"en": "Cup", "de": "Tasse"}}',
    '{"id": "x", "title": "a", "title": "b"}',
    '{"id": "x", "title": "a"} {"id": "y", "title": "b"}',
    '{"id": "x",\n"title": "a"}',
    '{"id": "x", "title": "a",}',
    r'{"id": "x", "title": "\udc00"}',
    r'{"id": "x", "title": "a\u0000b"}',
    '{"id": "x", "property": "Colour", "value": "Red"}',
    '{"id": "x", "title": "a", "scenes": ["Work, rest", 1.5]}',
    '{"id": "x", "title": "a", "scenes": "Work, rest"}',
    r'{"id": "x", "title": "a", "attributes": "{\"Colour\": \"Red\"}"}',
    *(
        f'{{"id": "x", "title": "a", "attributes": {attributes}}}'
        for attributes in (
            '{"Price": 12345678901234567890}',
            '{"Price": 9007199254740993}',
            '{"Price": Inf}',
            '{"Price": NaN}',
            '{"Price": "12"}',
            '{"Colour": 1.50}',
            '{"Colour": true}',
            '{"Colour": ["Red"]}',
            '{"Stock": 1.5}',
            '{"Organic": 1}',
            '{"": "No name"}',
            '{"name": "Fit", "value": "Slim"}',
            '[{"name": "Fit", "value": "Slim"}]',
            '{"Box": {"Width": 3}}',
            f'{{"{"n" * 1001}": "a"}}',
        )
    ),
]


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr(jsonl_blocks, "_MAX_BLOCK_LINE_COUNT", BLOCK_LINE_COUNT)


def generate_lines(seed, line_count):
    rng = random.Random(seed)
    lines = []
    for index in range(line_count):
        names = rng.sample(list(VALUES_BY_PROPERTY), rng.randrange(len(VALUES_BY_PROPERTY)))
        attributes = {name: rng.choice(VALUES_BY_PROPERTY[name]) for name in names}
        product = {"id": f" p{index}", "title": rng.choice(["Cup", ""]), "attributes": attributes}
        if rng.random() < 0.8:
            product["scenes"] = rng.sample(["Work", "Rest, play", "[new]"], rng.randrange(3))
        lines.append(json.dumps(product))
    return lines


def collect_rows(batches):
    """Return the rows of `batches` with their cells sorted, or the message of their error."""
    try:
        rows = [row for batch in batches for row in batch.to_pylist()]
    except CatalogueError as error:
        return str(error)
    return [row | {"cells": sorted(tuple(cell.values()) for cell in row["cells"])} for row in rows]


def read_blocks(lines):
    return collect_rows(JsonLinesReader("a.jsonl", LayoutDetector()).read_batches(lines))


def read_line_by_line(lines):
    return collect_rows(to_raw_batches(parse_json_lines("a.jsonl", lines, LayoutDetector())))


def test_regular_lines_after_the_first_block_are_read_in_arrow(monkeypatch):
    lines, python_block_sizes = generate_lines(0, 100), []

    def count_rows(rows):
        rows = list(rows)
        python_block_sizes.append(len(rows))
        return to_raw_batches(rows)

    monkeypatch.setattr(jsonl_blocks, "to_raw_batches", count_rows)
    assert read_blocks(lines) == read_line_by_line(lines)
    assert python_block_sizes == [BLOCK_LINE_COUNT]


@pytest.mark.parametrize("irregular_line", IRREGULAR_LINES, ids=lambda line: line[-40:])
@pytest.mark.parametrize(("line_index", "repeat_count"), [(14, 1), (4, 8)])
def test_irregular_lines_give_the_same_rows_or_error(irregular_line, line_index, repeat_count):
    lines = generate_lines(line_index, 20)
    lines[line_index:line_index] = irregular_line.split("\n") * repeat_count
    assert read_blocks(lines) == read_line_by_line(lines)


def test_no_lines_give_an_empty_batch():
    [batch] = JsonLinesReader("a.jsonl", LayoutDetector()).read_batches([])
    assert batch.num_rows == 0
