"""Later input is read with the run's schema, or rejected with both spellings in the error."""

import json

import pandas as pd
import pytest
from upath import UPath

from rulegen.catalogue.preparation import prepare_catalogue
from rulegen.catalogue.product import ProductPreparer
from rulegen.catalogue.schema_drift import add_reference_profiles, is_similar_name
from rulegen.config.catalogue import CatalogueSettings
from rulegen.errors import CatalogueError
from rulegen.io.dataframes import materialise_frame
from rulegen.rules.pair import Pair

PAIRS = [
    Pair("value", "material", "wool"),
    Pair("value", "features", "padded"),
    Pair("value", "waterproof", "true"),
    Pair("range", "price", high=100),
    Pair("range", "weight (g)", high=600),
    Pair("word", value="tent"),
]
CATALOGUE = pd.DataFrame(
    {
        "sku": f"{index:05}",
        "title": f"{('Urban', 'Alpine')[index % 2]} {('tent', 'lamp', 'chair')[index % 3]}",
        "Material": ("Wool", "Steel", "Oak, oiled")[index % 3],
        "Price": str(20 + 61 * index),
        "Weight": f"{100 + 50 * index} g",
        "Features": ("Padded|Foldable", "Dimmable", "Washable|Padded|Dimmable")[index % 3],
        "Waterproof": ("true", "false")[index % 2],
        "Occasion": ("Camping|Office", "Home", "Gifts|Home", "")[index % 4],
    }
    for index in range(40)
)


def rewrite_column(column, rewrite):
    return CATALOGUE.assign(**{column: CATALOGUE[column].map(rewrite)})


def convert_to_kilograms(cell):
    return f"{int(cell.split()[0]) / 1000} kg"


def group_thousands(cell):
    return f"{int(cell):,}".replace(",", ".")


@pytest.fixture(scope="module")
def prepare_input(spark, tmp_path_factory):
    def prepare_source(source, schema=None, **settings):
        directory = tmp_path_factory.mktemp("later")
        return prepare_catalogue(spark, source, CatalogueSettings(**settings), directory, schema)

    return prepare_source


@pytest.fixture(scope="module")
def initial_catalogue(prepare_input):
    return prepare_input(CATALOGUE, scenes="Occasion")


@pytest.fixture(scope="module")
def schema(initial_catalogue, tmp_path_factory):
    vocabulary = UPath(tmp_path_factory.mktemp("vocabulary"))
    materialise_frame(initial_catalogue.vocabulary, vocabulary)
    return add_reference_profiles(
        initial_catalogue.schema, initial_catalogue.summary, vocabulary, PAIRS
    )


def get_products(prepared):
    return prepared.products.drop("group").toArrow().sort_by("id").to_pylist()


CONVERTIBLE = {
    "unchanged": CATALOGUE,
    "scenes with commas": rewrite_column("Occasion", lambda cell: cell.replace("|", ", ")),
    "list with semicolons": rewrite_column("Features", lambda cell: cell.replace("|", ";")),
    "list with slashes": rewrite_column("Features", lambda cell: cell.replace("|", " / ")),
    "yes and no": rewrite_column("Waterproof", {"true": "Yes", "false": "No"}),
    "one and zero": rewrite_column("Waterproof", {"true": "1", "false": "0"}),
    "currency mark": rewrite_column("Price", "${}".format),
    "decimal comma": rewrite_column("Price", "{},00 €".format),
    "thousands separator": rewrite_column("Price", group_thousands),
    "kilograms": rewrite_column("Weight", convert_to_kilograms),
    "usual title name": CATALOGUE.rename(columns={"title": "Product name"}),
}
INCOMPATIBLE = {
    "'Weight' .* '100', .* '100 g'": rewrite_column("Weight", lambda cell: cell[:-2]),
    "'Weight' .* '100 ml', .* '100 g'": rewrite_column("Weight", lambda cell: cell[:-1] + "ml"),
    "'Occasion'.* 'Occasions'": CATALOGUE.rename(columns={"Occasion": "Occasions"}),
    "'Material'.* 'Materail'": CATALOGUE.rename(columns={"Material": "Materail"}),
    r"'Weight'.* 'Weight \(g\)'": CATALOGUE.rename(columns={"Weight": "Weight (g)"}),
    "'title'.* 'Headline'": CATALOGUE.rename(columns={"title": "Headline"}),
    "'sku' is missing, and 'handle'": CATALOGUE.rename(columns={"sku": "handle"}),
}
INCOMPATIBLE_FILES = {
    "'Occasion'.* 'Anlass'": CATALOGUE.rename(columns={"Occasion": "Anlass"}),
    "'Material'.* 'Fabric'": CATALOGUE.rename(columns={"Material": "Fabric"}),
    "'Price'.* 'Cost'": CATALOGUE.rename(columns={"Price": "Cost"}),
    "'Price' .* 'CHF 20'": rewrite_column("Price", "CHF {}".format),
    r"'Price' .* '\$20' and '€30'": CATALOGUE[:2].assign(Price=["$20", "€30"]),
    "'Waterproof' .* 'x'": rewrite_column("Waterproof", {"true": "x", "false": ""}),
    "'sku' is missing, and 'id'": CATALOGUE.rename(columns={"sku": "Article"}).assign(id=range(40)),
}


@pytest.mark.parametrize("name", CONVERTIBLE)
def test_a_convertible_format_gives_the_products_of_the_run(
    prepare_input, initial_catalogue, schema, name
):
    prepared = prepare_input(CONVERTIBLE[name], schema)
    assert get_products(prepared) == get_products(initial_catalogue)
    assert prepared.summary.warnings == []
    expected = map(
        ProductPreparer(initial_catalogue.schema).prepare_product, CATALOGUE.to_dict("records")
    )
    actual = map(ProductPreparer(schema).prepare_product, CONVERTIBLE[name].to_dict("records"))
    assert list(actual) == list(expected)


@pytest.mark.parametrize("message", INCOMPATIBLE | INCOMPATIBLE_FILES)
def test_an_incompatible_file_is_refused_with_both_spellings(prepare_input, schema, message):
    with pytest.raises(CatalogueError, match=message):
        prepare_input((INCOMPATIBLE | INCOMPATIBLE_FILES)[message], schema)


@pytest.mark.parametrize("message", INCOMPATIBLE)
def test_an_incompatible_product_is_refused_with_both_spellings(schema, message):
    with pytest.raises(CatalogueError, match=message):
        ProductPreparer(schema).prepare_product(INCOMPATIBLE[message].iloc[0].to_dict())


def test_new_values_and_missing_columns_are_accepted(prepare_input, schema):
    new_products = CATALOGUE.drop(columns=["Occasion", "Weight"]).assign(
        Material="Steel, brushed", Height="3 cm"
    )
    new_products.loc[0, "Price"] = "on request"
    prepared = prepare_input(new_products, schema)
    assert prepared.summary.warnings == []
    assert prepared.find_missing_properties(PAIRS) == ["weight (g)"]
    assert Pair("value", "material", "steel, brushed").id() in get_products(prepared)[0]["pairs"]


def test_a_single_unparsable_value_is_a_warning(prepare_input, schema):
    prepared = prepare_input(CATALOGUE.replace({"100 g": "100"}), schema)
    assert "miss 1 of its 40 values" in prepared.summary.warnings[0]


def test_an_explicit_decimal_mark_overrides_the_schema(prepare_input, schema):
    prepared = prepare_input(CATALOGUE[:1].assign(Price="2.604"), schema, decimal=".")
    assert {"property": "price", "value": 2.604} in get_products(prepared)[0]["numbers"]


def test_the_native_form_keeps_its_id_after_a_run_on_a_table(prepare_input, schema, tmp_path):
    product = {"id": "p1", "title": "Tent", "attributes": {"Material": "Wool"}}
    (tmp_path / "new.jsonl").write_text(json.dumps(product))
    assert get_products(prepare_input(tmp_path / "new.jsonl", schema))[0]["id"] == "p1"
    assert ProductPreparer(schema).prepare_product(product).id == "p1"
    assert ProductPreparer(schema).prepare_product({"Material": "Wool"}).has_pair(PAIRS[0])


def test_a_renamed_id_column_can_be_named(prepare_input, schema):
    prepared = prepare_input(
        CATALOGUE.rename(columns={"sku": "Article"}), schema, id_column="Article"
    )
    assert get_products(prepared)[0]["id"] == "00000"


@pytest.mark.parametrize(
    ("name", "other_name", "expected"),
    [
        ("color", "colour", True),
        ("category", "product_categories", True),
        ("item height", "item weight", False),
        ("option1 value", "option12 value", False),
        ("material", "frame material", False),
    ],
)
def test_is_similar_name_accepts_only_spelling_variants(name, other_name, expected):
    assert is_similar_name(name, other_name) == expected
