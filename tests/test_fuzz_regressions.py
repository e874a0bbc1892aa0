"""Inputs that raised a traceback, or took quadratic time or memory, under `baselines.fuzzing`.

The tests are not timed. Each input is long enough that a regression stalls the suite.
"""

import json

import pyarrow as pa
import pytest

from baselines import fuzz_targets
from rulegen.catalogue.layouts import LayoutDetector
from rulegen.catalogue.raw_rows import to_raw_batches
from rulegen.catalogue.readers.arrow import convert_arrow_batches
from rulegen.catalogue.schema import SceneSource
from rulegen.catalogue.structures.formats import JsonFormat
from rulegen.catalogue.structures.json_cells import expand_json_cell
from rulegen.config import limits
from rulegen.errors import CatalogueError, SettingsError
from rulegen.io.tables import deduplicate_column_names
from rulegen.text.prose import split_sentences

LENGTH = limits.MAX_CELL_LENGTH // 2
LONG_NAME = "k" * (limits.MAX_PROPERTY_NAME_LENGTH + 1)
SHOPIFY_HEADER = "Handle,Title,Option1 Name,Option1 Value,Variant SKU"

VALID_CATALOGUES = {
    "repeated column": "id,title" + ",tag" * 1_500 + "\n1,a" + ",b" * 1_500,
    "dotted word": "id,title,x\n1,a,b,\n2," + "a." * 10_000,
    "spaces in a Shopify header": f"{SHOPIFY_HEADER},a{' ' * LENGTH}b\na,b,c,d,e,\n",
    "metafield prefixes": f"{SHOPIFY_HEADER},{'(product.metafields.' * 40_000}\na,b,c,d,e,\n",
}
INVALID_CATALOGUES = {
    "repeated column": ("id," + "a," * 20_000 + "b\n1,2\n", "line 1: there are 20,002 columns"),
    "repeated products key": ('{"products": [], "products": 5}', '"products" twice'),
    "long column name": (f"id,title,{LONG_NAME}\n1,a,b\n", "more than 1,000 characters"),
    "long JSON key": (json.dumps({"id": 1, LONG_NAME: {"a": 1}}), "more than 1,000 characters"),
}


@pytest.mark.parametrize("name", VALID_CATALOGUES)
def test_repetitive_catalogue_is_read(name):
    fuzz_targets.parse_catalogue(VALID_CATALOGUES[name].encode())


@pytest.mark.parametrize("name", INVALID_CATALOGUES)
def test_catalogue_above_a_limit_is_refused(name):
    content, expected_message = INVALID_CATALOGUES[name]
    with pytest.raises(CatalogueError, match=expected_message):
        fuzz_targets.parse_catalogue(content.encode())


@pytest.mark.parametrize(
    ("name", "expected_property"), [({"en": "Fit"}, "specs.name.en"), (["Fit"], "specs.name")]
)
def test_entry_with_a_nested_name_is_read_as_an_object(name, expected_property):
    record = {"id": "1", "specs": {"name": name, "value": "Slim"}}
    [json_batch] = to_raw_batches([LayoutDetector(None, None).parse_record(record)])
    [arrow_batch] = convert_arrow_batches(
        [pa.RecordBatch.from_pylist([record])], LayoutDetector(None, None)
    )
    expected_cells = [
        {"property": expected_property, "value": "Fit"},
        {"property": "specs.value", "value": "Slim"},
    ]
    assert json_batch["cells"].to_pylist() == arrow_batch["cells"].to_pylist() == [expected_cells]


def test_a_byte_order_mark_inside_a_file_is_refused():
    with pytest.raises(CatalogueError, match="not in a known encoding"):
        fuzz_targets.parse_catalogue(b"id,title\n1,\xff\xfeid\n")


def test_repeated_column_names_are_unique_and_short():
    names = deduplicate_column_names(["tag"] * limits.MAX_COLUMN_COUNT)
    assert len(set(names)) == limits.MAX_COLUMN_COUNT
    assert {name.strip() for name in names} == {"tag"}
    assert max(map(len, names)) < 20


def test_json_cell_omits_the_values_of_an_overlong_key():
    cell = json.dumps({"Fit": "Slim", LONG_NAME: {"a": 1, "b": 2}})
    assert expand_json_cell("specs", cell, JsonFormat()) == [("Fit", "Slim")]


def test_overlong_character_reference_is_removed():
    assert split_sentences(f"<p>Warm&#{'9' * 5_000};coat</p>") == ("Warm coat",)


def test_overlong_timestamp_is_refused():
    with pytest.raises(CatalogueError, match="is not a date"):
        fuzz_targets.parse_timestamps(f"2024-01-02\n2024{' ' * LENGTH}1")


def test_timestamp_before_year_one_in_utc_is_refused():
    with pytest.raises(CatalogueError, match="is not a date"):
        fuzz_targets.parse_timestamps("Jan 1 0001 00:00 +1400")


def test_overlong_scene_pattern_is_refused():
    with pytest.raises(SettingsError, match="--scenes"):
        SceneSource.parse("Tags=" + "a" * (limits.MAX_CELL_LENGTH + 1))


def test_rule_table_with_a_long_number_in_its_header_is_read():
    fuzz_targets.parse_rule_table(f"scene,body,{'1' * LENGTH}x\na,b,\n".encode())


def test_rule_with_many_arrows_is_read():
    fuzz_targets.parse_rule_text("a;Price=>" * (LENGTH // 9))
