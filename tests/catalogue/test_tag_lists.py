"""Which products a list of tags labels, and what becomes of the other tags."""

import pyarrow as pa
import pytest
from upath import UPath

from rulegen.catalogue.product import ProductPreparer
from rulegen.catalogue.sampling import draw_sample
from rulegen.catalogue.schema import CatalogueSchema
from rulegen.catalogue.validation import validate_catalogue
from rulegen.io.dataframes import materialise_frame
from rulegen.rules.matching import count_rules
from rulegen.rules.pair import Pair
from rulegen.rules.products import get_labelled_mask, to_product_table
from rulegen.rules.rule import Rule

SHOP_CSV = "id,Kind,Tags\n1,Tent,Camping|Sale\n2,Tent,Sale\n3,Tent,\n4,Tent,Camping\n5,Mug,n/a\n"
SALE_PAIR = Pair("value", "tags", "sale")


def get_labelled_ids(shop):
    products = shop.prepared.products.toArrow()
    return set(products["id"].filter(get_labelled_mask(products)).to_pylist())


def draw_shop_sample(shop, directory, size):
    materialise_frame(shop.prepared.vocabulary, UPath(directory))
    sample, _ = draw_sample(shop.prepared, UPath(directory), size, 1, [])
    return sample


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"scenes": "Tags=Camping"}, {"1", "2", "4"}),
        ({"scenes": "Tags=Camping", "labelled_by": "scenes"}, {"1", "4"}),
        ({"scenes": "Tags=Camp*"}, {"1", "4"}),
        ({"scenes": "Tags=Camp*", "labelled_by": "tags"}, {"1", "2", "4"}),
    ],
)
def test_labelled_products_follow_the_selection_and_the_setting(read, settings, expected):
    shop = read(SHOP_CSV, **settings)
    assert get_labelled_ids(shop) == expected
    assert shop.summary.labelled == len(expected)
    product = ProductPreparer(shop.recipe).prepare_product({"id": "2", "Tags": "Sale"})
    assert product.has_other_tags == ("2" in expected)


@pytest.mark.parametrize(
    ("scenes", "keep", "is_condition"),
    [
        ("Tags=Camping", None, False),
        ("Tags=Camping", True, True),
        ("Tags=Camp*", None, True),
        ("Tags=Camp*", False, False),
    ],
)
def test_other_tags_stay_pairs_whether_or_not_they_are_learned(
    read, tmp_path, scenes, keep, is_condition
):
    shop = read(SHOP_CSV, scenes=scenes, property={"Tags": {"keep": keep}})
    assert (SALE_PAIR in draw_shop_sample(shop, tmp_path, 100).pairs) == is_condition
    assert "tags=sale" in shop.pairs("2")


def test_a_product_with_other_tags_only_counts_as_a_miss(read):
    rule = Rule(body=(Pair("value", "kind", "tent"),), scene="camping")
    products = read(SHOP_CSV, scenes="Tags=Camping").prepared.products
    counts = count_rules(products, [rule], {"camping": 2})[rule]
    assert (counts.matches, counts.hits) == (3, 2)


def test_released_schema_and_products_keep_their_labelling(read):
    schema = CatalogueSchema.model_validate(
        {"scenes": [{"property": "tags", "values": ["camping"]}]}
    )
    assert get_labelled_ids(read(SHOP_CSV, scenes="Tags=Camping", recipe=schema)) == {"1", "4"}
    products = read(SHOP_CSV, scenes="Tags=Camping").prepared.products.toArrow()
    released = products.drop_columns("has_other_tags")
    assert (
        get_labelled_mask(released).sum()
        == get_labelled_mask(to_product_table(released)).sum()
        == 2
    )
    assert not get_labelled_mask(pa.table({"scenes": pa.array([[]], pa.list_(pa.string()))})).any()


def test_sampled_negatives_are_bounded_and_weighted(read, tmp_path):
    rows = [f"{index},Tent,{'Camping' if index < 30 else 'Sale'}" for index in range(3000)]
    shop = read("\n".join(["id,Kind,Tags", *rows]), scenes="Tags=Camping")
    sample = draw_shop_sample(shop, tmp_path, 400)
    assert sample.links.sum() == 30
    assert 130 < sample.pair_matrix.shape[0] <= 400
    assert sample.weight.sum() == pytest.approx(3000, rel=0.2)


def test_a_list_that_selects_no_tag_fails_the_first_check(read):
    summary = read(SHOP_CSV, scenes="Tags=Office").summary
    assert validate_catalogue(summary, 1, 1).failures[0].name == "Some products have scenes"
