"""Logistics fields, exact prices and size options are extracted, but not learned from."""

import pytest
from upath import UPath

from rulegen.catalogue.sampling import draw_sample
from rulegen.io.dataframes import materialise_frame
from tests.catalogue.shop_files import csv_text

PRODUCT_COUNT = 36
NUMBERS = [str(10 * (number + 1)) for number in range(6)]
WORDS = ["Alpha", "Beta", "Gamma"]


def build_table(columns):
    """Return a CSV text in which each of `columns` repeats its list of cells."""
    columns = {
        "id": [str(index) for index in range(PRODUCT_COUNT)],
        "scenes": ["Camping", "Office"],
        **columns,
    }
    rows = [
        [cells[index % len(cells)] for cells in columns.values()] for index in range(PRODUCT_COUNT)
    ]
    return csv_text([list(columns), *rows])


def draw(shop, directory):
    materialise_frame(shop.prepared.vocabulary, UPath(directory / "vocabulary"))
    return draw_sample(shop.prepared, UPath(directory / "vocabulary"), 1000, 1, [])[0]


def get_kinds(sample, name):
    """Return the kinds of the pairs of `sample` whose display name begins with `name`."""
    return {pair.kind for pair in sample.pairs if pair.shown_property.startswith(name)}


def get_filters(shop):
    return {
        entry.shown: shop.recipe.properties[entry.key].learning_filter
        for entry in shop.summary.properties
    }


EXPECTED_FILTERS = {
    "logistics": dict.fromkeys(
        [
            "Shipping Weight",
            "shipping_weight_g",
            "packageLength",
            "Gross weight",
            "Versandgewicht",
            "Lagerbestand",
            "Poids du colis",
            "Peso del paquete",
            "毛重",
            "运费",
            "Shipping cost",
            "VAT rate",
        ],
        NUMBERS,
    )
    | dict.fromkeys(["Tax class", "Fulfilment", "Steuerklasse", "Delivery", "Almacén"], WORDS),
    "prices": dict.fromkeys(["Price (tax incl.)", "Verkaufspreis", "Prix", "售价"], NUMBERS)
    | {"MRP": ["Rs. 499", "Rs. 999"]},
    "sale_prices": {"Sale price": NUMBERS},
    "weights": {"Weight (g)": NUMBERS},
    "sizes": {
        "Size": ["50 cm|54 cm", "58 cm"],
        "Größe": ["S", "XL"],
        "Shoe size": NUMBERS,
        "尺码": NUMBERS,
        "Waist": ["30|32", "34|36"],
    },
    None: dict.fromkeys(
        [
            "Fabric weight",
            "Volume",
            "Screen size",
            "Length",
            "Package quantity",
            "Price tier",
            "净含量",
        ],
        NUMBERS,
    )
    | dict.fromkeys(
        [
            "Packaging",
            "Taxonomy",
            "Delivery system",
            "Steuerung",
            "Lagerung",
            "Bestandteile",
            "Taille",
        ],
        WORDS,
    )
    | {
        "Weight": ["Lightweight", "Heavyweight"],
        "Gewicht": [f"{number} gsm" for number in NUMBERS],
        "Price": ["Under $50", "$50 to $100"],
        "Bottle size": ["50 ml", "100 ml"],
        "Supported paper sizes": ["A4|A5", "A3|A4"],
    },
}


def test_names_and_values_decide_the_filter(read):
    columns = {name: cells for table in EXPECTED_FILTERS.values() for name, cells in table.items()}
    expected = {name: kind for kind, table in EXPECTED_FILTERS.items() for name in table}
    assert get_filters(read(build_table(columns))) == expected


@pytest.mark.parametrize(
    ("signature", "shipping_columns"),
    [
        ({"Handle": NUMBERS, "Title": ["Tent"], "Variant Price": ["1"]}, ["Variant Grams"]),
        (
            {"Typ": ["simple"], "Name": ["Zelt"], "Sichtbarkeit im Katalog": ["visible"]},
            ["Gewicht (kg)", "Länge (cm)"],
        ),
        ({"sku": NUMBERS, "attribute_set_code": ["Gear"], "product_type": ["simple"]}, ["weight"]),
        ({"Item": ["Product"], "Name": ["Tent"]}, ["Weight", "Depth"]),
        ({"Name *": ["Tent"], "Active (0/1)": ["1"]}, ["Width", "Weight"]),
    ],
)
def test_shipping_columns_of_a_platform_are_logistics(read, signature, shipping_columns):
    columns = dict.fromkeys([*shipping_columns, "Capacity"], NUMBERS)
    filters = get_filters(read(build_table(signature | columns)))
    assert [name for name in columns if filters[name] == "logistics"] == shipping_columns


SHOP = build_table(
    {
        "Shipping weight": [f"{number} g" for number in NUMBERS],
        "Price": [f"${number}" for number in NUMBERS] + [""],
        "Sale price": [*NUMBERS, "", ""],
        "Size": ["S|M", "M|L", ""],
    }
)


def test_filtered_pairs_are_extracted_and_reported_but_not_sampled(read, tmp_path):
    shop = read(SHOP)
    sample = draw(shop, tmp_path)

    assert {"shipping weight=10 g", "price=10 $", "size=s"} <= shop.values("0")
    assert get_kinds(sample, "Shipping weight") == get_kinds(sample, "Size") == set()
    assert get_kinds(sample, "Price") == {"range"}
    assert get_kinds(sample, "Sale price") == {"range", "has"}
    notes = {entry.shown: entry.notes[-1] for entry in shop.summary.properties}
    assert notes["Size"] == "not learned from unless catalogue.learn_from has sizes"
    assert notes["Price"].startswith("exact values not learned from")


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"learn_from": ["logistics"]}, "Shipping weight"),
        ({"learn_from": ["exact_prices"]}, "Price"),
        ({"learn_from": "sizes"}, "Size"),
        ({"property": {"Size": {"keep": True}}}, "Size"),
    ],
)
def test_a_setting_restores_only_its_pairs(read, tmp_path, settings, name):
    sample = draw(read(SHOP, **settings), tmp_path)
    names = ["Shipping weight", "Price", "Size"]
    assert [other for other in names if "value" in get_kinds(sample, other)] == [name]


def test_has_pair_is_omitted_where_values_of_another_property_replace_it(read, tmp_path):
    columns = {
        "Family": ["Camera", "Scanner", "Printer", "Shirt"],
        "Flash": ["no", "", "", ""],
        "Resolution": ["", "High", "Low", ""],
        "Warranty": ["Gold", "Silver", ""],
    }
    shop = read(build_table(columns))
    sample = draw(shop, tmp_path)

    assert "has flash" in shop.pairs("0")
    assert get_kinds(sample, "Flash") == set()
    assert get_kinds(sample, "Resolution") == {"value"}
    assert get_kinds(sample, "Warranty") == {"value", "has"}


def test_approved_rules_keep_matching_and_candidates_go_when_a_filter_starts(cli, tmp_path):
    rows = [[index, f"Scene {index % 3}", f"Class {index % 3}", index % 7] for index in range(90)]
    path = tmp_path / "shop.csv"
    path.write_text(csv_text([["id", "scenes", "Shipping class", "Fit"], *rows]))
    cli.run(path, "--set=catalogue.learn_from=logistics")
    approved_text, *candidate_texts = cli.rules()
    assert len(candidate_texts) == 2
    cli("approve", *cli.get_rule_ids(approved_text))

    cli.run(path)

    assert {text: row["matches"] for text, row in cli.rules().items()} == {approved_text: 30}
