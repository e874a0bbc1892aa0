"""Schema inference, and the reuse of a schema for later files and single products."""

import pytest

from rulegen.catalogue.product import ProductPreparer
from rulegen.catalogue.source_metadata import SkipReason
from rulegen.catalogue.summary import SkippedRowCount
from rulegen.rules.pair import Pair
from tests.catalogue.shop_files import csv_text, json_lines, make_products, wide_rows

PRODUCTS = make_products()


@pytest.fixture(scope="module")
def shop(read):
    return read(csv_text(wide_rows(PRODUCTS)))


def test_uninformative_and_leaking_properties_are_dropped(read):
    rows = [["id", "Fit", "Front", "About", "Qty", "MakerID", "Added", "Use", "Again", "Use code"]]
    for index in range(12):
        scene = ["Office", "Camping", "Gym"][index % 3]
        rows.append(
            [
                index,
                "Slim",
                f"a/{index}.jpg",
                "Warm. " * 30,
                index,
                index % 4,
                "2024-03-01",
                scene,
                scene.upper(),
                scene[:2],
            ]
        )
    shop = read(csv_text(rows), scenes="Use")
    assert shop.pairs("0") == {"fit=slim", "has fit"}
    assert {
        entry.shown: entry.notes[0].removeprefix("dropped: ") for entry in shop.summary.properties
    } == {
        "Fit": "the same on every product",
        "Front": "images or addresses",
        "About": "descriptions",
        "Qty": "stock levels",
        "MakerID": "codes",
        "Added": "dates",
        "Again": "a copy of the scenes",
        "Use code": "a copy of the scenes",
    }


def test_multiple_scene_sources_support_value_filters(read):
    text = 'id,Tags,Season\n1,"Camping, Sale, 50cm",Winter\n2,Sale,\n'
    shop = read(text, scenes=["tags=camping, 50cm", "Season"])
    assert shop.scenes("1") == {"camping", "50cm", "winter"}
    assert shop.pairs("1") == shop.pairs("2") == {"tags=sale"}
    assert shop.summary.labelled == 2


def test_unknown_scene_or_property_in_settings_gives_warning(read):
    shop = read("id,Tags\n1,Camping\n", scenes="Tags=Camping,Ofice", property={"Fitt": {}})
    assert "'ofice'" in shop.summary.warnings[0]
    assert "'Fitt'" in shop.summary.warnings[1]


def test_settings_override_inference(read):
    property_settings = {
        "size": {"separators": ["+"]},
        "Qty": {"keep": True, "cuts": [5]},
        "Fit": {"keep": False},
    }
    shop = read("id,Size,Qty,Fit\n1,S+M,3,Slim\n", property=property_settings)
    assert shop.values("1") == {"size=s", "size=m", "qty=3"}
    assert list(map(str, shop.recipe.build_range_pairs("qty", "Qty"))) == [
        "Qty under 5",
        "Qty 5 or more",
    ]


def test_decimal_mark_is_inferred_from_file(read):
    assert read("id;price\n1;1.299\n2;4,50\n").values("1") == {"price=1299"}
    assert read("id;price\n1;1,299\n", decimal=",").values("1") == {"price=1.299"}
    ambiguous_shop = read('id,price\n1,"1,299"\n')
    assert ambiguous_shop.values("1") == {"price=1299"}
    assert "--decimal" in ambiguous_shop.summary.warnings[0]


def test_display_name_is_most_common_spelling(read):
    shop = read("id,Fabric,Scene\n1,WOOL,辦公\n2,Wool,辦公\n3,Wool,办公\n")
    assert [(scene.shown, scene.links) for scene in shop.summary.scenes] == [("辦公", 3)]
    assert shop.summary.properties[0].examples == ["Wool"]


def test_unlabelled_product_is_prepared_with_run_schema(read, shop):
    text = "ID;FABRIC;Price\n007;Wool, Hemp;12,5\n".encode("utf-16")
    later_shop = read(text, recipe=shop.recipe)
    assert later_shop.values("007") == {"fabric=wool", "fabric=hemp", "price=12.5"}
    pairs = [Pair("has", "fabric"), Pair("has", "sleeve"), Pair("word", value="coat")]
    pairs += [Pair("range", "price", low=1), Pair("range", "price ($)", low=1)]
    assert later_shop.prepared.find_missing_properties(pairs) == ["price ($)", "sleeve", "title"]


def test_single_valued_scene_column_accepts_lists_later(read):
    schema = read("id,Use\n1,Office\n", scenes="Use").recipe
    assert ProductPreparer(schema).prepare_product({"Use": "Office, Gym"}).scenes == {
        "office",
        "gym",
    }


def test_product_preparer_matches_spark_preparation(shop):
    preparer = ProductPreparer(shop.recipe)
    for product in map(preparer.prepare_product, PRODUCTS):
        row = shop.products[product.id]
        assert (product.pair_ids, product.scenes) == (set(row["pairs"]), set(row["scenes"]))
        assert product.numbers == {tuple(number.values()) for number in row["numbers"]}


def test_range_is_half_open_and_specific_to_its_unit(shop):
    product = ProductPreparer(shop.recipe).prepare_product({"Price": 50, "Weight": "2 kg"})
    assert product.has_pair(Pair("range", "price", low=50, high=100))
    assert not product.has_pair(Pair("range", "price", high=50))
    assert not product.has_pair(Pair("range", "weight (g)", high=50))


def test_variants_share_a_group_and_sparse_products_do_not(read):
    def make_coat(product_id, colour, name="Ridge alpine winter coat"):
        return {
            "id": product_id,
            "title": f"{name} {colour}",
            "Colour": colour,
            "Brand": "Acme",
            "Fit": "Slim",
        }

    coats = [
        make_coat("1", "Navy blue"),
        make_coat("2", "Red"),
        make_coat("3", "Red", "Delta city rain coat"),
    ]
    sparse_products = [{"id": "4", "Fit": "Slim"}, {"id": "5", "Fit": "Slim"}]
    products = read(json_lines(coats + sparse_products)).products
    first_group, *other_groups = (products[product_id]["group"] for product_id in "12345")
    assert other_groups[0] == first_group
    assert len(set(other_groups)) == 4


def test_only_skip_reasons_with_data_loss_give_warnings(read, tmp_path):
    links_path = tmp_path / "links.csv"
    links_path.write_text("product_id,scene\n1,Office\n,Gym\n9,Gym\n")
    shop = read("id,Fit\n1,Slim\n1,Slim\n,Loose\n", links=str(links_path))
    expected_losses = [
        SkipReason.MISSING_ID,
        f"of {links_path} {SkipReason.MISSING_ID}",
        SkipReason.UNKNOWN_PRODUCT,
    ]
    assert shop.rows == dict.fromkeys([*expected_losses, SkipReason.DUPLICATE], 1)
    assert shop.summary.warnings == [
        f"{SkippedRowCount(reason=reason, rows=1)}." for reason in expected_losses
    ]
