"""Word pairs of descriptions and ingredient lists, plurals, units and booleans."""

import numpy as np
import pyarrow as pa
import pytest

from rulegen.catalogue.grouping import merge_groups_by_text
from rulegen.catalogue.product import ProductPreparer
from rulegen.errors import CatalogueError
from rulegen.graph.catalogue_graph import get_relation_name
from rulegen.rules.pair import Pair
from tests import text_catalogue
from tests.catalogue.shop_files import csv_text


@pytest.fixture(scope="module")
def catalogue_path(tmp_path_factory):
    return text_catalogue.write_catalogue(tmp_path_factory.mktemp("text") / "shop.jsonl")


@pytest.fixture(scope="module")
def shop(read, catalogue_path):
    return read(catalogue_path)


def get_words(shop, product_id, name="description"):
    prefix = f"{name} has "
    return {text.removeprefix(prefix) for text in shop.pairs(product_id) if text.startswith(prefix)}


def test_a_description_gives_words_without_markup_stop_words_or_boilerplate(shop):
    filler_words = set(text_catalogue.FILLER_WORDS)
    assert get_words(shop, "p0") - filler_words == {"waterproof", "seam", "防水", "面料"}
    # Most products have these words, but they mark the scene Office.
    assert get_words(shop, "p1") - filler_words == {"soft", "lining"}
    [summary] = [entry for entry in shop.summary.properties if entry.key == "description"]
    assert (summary.products, summary.dropped) == (120, False)
    assert summary.notes == ["read as words, without 1 sentence that most products share"]


def test_a_single_product_gets_the_pairs_and_numbers_of_the_run(shop):
    preparer = ProductPreparer(shop.recipe)
    for index in range(30):
        product = preparer.prepare_product(text_catalogue.build_product(index))
        expected = shop.products[product.id]
        assert product.pair_ids == set(expected["pairs"])
        assert product.numbers == {tuple(number.values()) for number in expected["numbers"]}


def test_plurals_units_and_booleans_are_merged(shop):
    assert get_words(shop, "p2", "title") == get_words(shop, "p3", "title") == {"battery"}
    assert shop.products["p8"]["numbers"] == [{"property": "weight (kg)", "value": 2.0}]
    assert all("vegan=yes" in shop.pairs(f"p{index}") for index in range(20))


def test_numbers_and_letters_that_resemble_booleans_stay_apart(read):
    rows = [["id", "Doors", "Gender"], [1, "1", "F"], [2, "2", "M"], [3, "yes", "N"]]
    shop = read(csv_text(rows))
    assert shop.values("1") == {"doors=1", "gender=f"}
    assert shop.values("3") == {"doors=yes", "gender=n"}


def test_a_platform_description_and_an_ingredient_list_give_words(read):
    rows = [
        ["Handle", "Title", "Body (HTML)", "Ingredients", "Image description"],
        ["serum", "Serum", "<p>For dry skin</p>", "Aqua, 0.5% Retinol", "https://a.example/b.png"],
        ["soap", "Soap", "<p>Mild</p>", "Aqua, Shea Butter", "https://a.example/c.png"],
    ]
    shop = read(csv_text(rows))
    assert get_words(shop, "serum", "body (html)") == {"dry", "skin"}
    assert get_words(shop, "serum", "ingredients") == {"aqua", "retinol"}
    assert shop.values("serum") == {"ingredients=aqua", "ingredients=0.5% retinol"}
    assert not get_words(shop, "serum", "image description")


def test_an_administrative_column_gives_words_on_request(read):
    text = "Handle,Title,Variant SKU,SEO Description\ntent,Tent,T1,Dry nights\n"
    assert not get_words(read(text), "tent", "seo description")
    shop = read(text, property={"SEO Description": {"words": True}})
    assert get_words(shop, "tent", "seo description") == {"dry", "night"}


def test_each_text_property_is_a_relation_of_the_graph():
    pairs = Pair("word", value="tent"), Pair("word", "description", "tent")
    assert list(map(get_relation_name, pairs)) == ["title word", "description word"]


def test_a_long_description_is_not_an_error(read):
    text = " ".join(f"w{index}" for index in range(12_000))
    shop = read(csv_text([["id", "Description"], [1, text], [2, "Warm"]]))
    assert len(shop.pairs("1")) == 12_000


def test_a_description_that_is_only_the_scene_is_dropped(read):
    rows = [
        ["id", "Description", "scene"],
        *([index, *[f"Use {index % 3}"] * 2] for index in range(9)),
    ]
    assert read(csv_text(rows)).pairs("0") == set()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"keep": False}, set()),
        ({"words": False}, set()),
        ({"words": False, "separators": ["+"]}, {"description=warm", "description=dry"}),
        ({"keep": True}, {"description=warm+dry", "description has warm", "description has dry"}),
    ],
)
def test_property_settings_are_never_ignored(read, settings, expected):
    shop = read("id,Description\n1,Warm+Dry\n2,Light\n", property={"Description": settings})
    assert shop.pairs("1") - {"has description"} == expected


@pytest.mark.parametrize(
    ("cell", "settings"),
    [
        ("https://a.example/coat", {"keep": True}),
        ("warm " * 50, {"keep": True, "words": False}),
        ("warm " * 50, {"separators": ["+"], "words": False}),
    ],
    ids=["URL", "kept long text", "split long text"],
)
def test_a_requested_property_that_cannot_become_pairs_is_refused(read, cell, settings):
    with pytest.raises(CatalogueError, match="keep 'Notes', but on 2 products"):
        read(f"id,Notes\n1,{cell}\n2,{cell}s\n3,Light\n", property={"Notes": settings})


def test_settings_of_a_copy_of_the_scenes_give_a_warning(read):
    shop = read("id,Use,scene\n1,Camp,Camp\n2,Gift,Gift\n", property={"Use": {"separators": ["+"]}})
    assert "'Use' were not applied" in shop.summary.warnings[0]


def test_group_hashes_do_not_depend_on_descriptions_or_on_merging_plurals(read):
    title = "Trail sandals sandal with cork soles, straps and buckles"
    text = csv_text([["id", "title", "Description"], [1, title, "Warm"], [2, title, "Light"]])
    shop = read(text)
    words = ["trail", "sandals", "sandal", "cork", "soles", "straps", "buckles"]
    expected = sum(Pair("word", value=word).id() for word in words) % 2**63
    assert [product["group"] for product in shop.products.values()] == [expected] * 2


def test_groups_with_one_description_are_merged_unless_it_is_a_template():
    def merge_groups(text_count):
        pairs = pa.array([[1, 2, 3, 10 + index % text_count] for index in range(100)])
        return merge_groups_by_text(np.arange(100), pairs, np.arange(100)).tolist()

    assert merge_groups(50) == [*range(50), *range(50)]
    assert merge_groups(10) == list(range(100))
