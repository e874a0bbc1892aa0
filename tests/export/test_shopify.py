import json
import re

import openpyxl
import pytest

from rulegen import Project
from rulegen.store import Store
from tests.export.workspace_factory import (
    ExportWorkspace,
    make_has_pair,
    make_range_pair,
    make_rule,
    make_value_pair,
    make_word_pair,
    read_csv,
    read_issues,
)

CATALOGUE = """\
Handle,Title,Vendor,Type,Tags,Option1 Name,Option1 Value,Variant Price,\
Fabric (product.metafields.custom.fabric)
tent,Dome Tent,Acme,Shelter,"Outdoor, scene:camping",Size,S,10.00,Wool|Silk
tent,,,,,,L,90.00,
cap,Rain Cap,ACME,Hat,"outdoor, red_new",Size,S,20.00,Wool
capri,Capri XL,Ａｃｍｅ,Trousers,"red-new, scene:office",Size,L,49.99,Silk
stove,Camp Stove,Other,Stove,Outdoor,Size,S,50.00,Steel
"""
EXACT_RULES = {
    "tag": make_rule(
        "Camping", make_value_pair("Tags", "Outdoor"), make_value_pair("Vendor", "Acme")
    ),
    "price": make_rule(
        "Camping", make_range_pair("Variant Price", 50.0, None), make_value_pair("Type", "Stove")
    ),
    "word": make_rule("Camping", make_word_pair("Tent")),
    "list": make_rule("Camping", make_value_pair("Fabric", "Wool")),
}
INEXACT_RULES = {
    "'Capri XL'": make_rule("Camping", make_word_pair("Cap")),
    "'red-new'": make_rule("Camping", make_value_pair("Tags", "red_new")),
    "'tent'": make_rule("Camping", make_range_pair("Variant Price", 15.0, 50.0)),
}
UNSUPPORTED_RULES = {
    "as short as 'XL'": make_rule("Camping", make_word_pair("XL")),
    "no condition for 'has Fabric'": make_rule("Camping", make_has_pair("Fabric")),
    "no field for Size": make_rule("Camping", make_value_pair("Size", "S")),
    "no property Colour": make_rule("Camping", make_value_pair("Colour", "Red")),
}
RULE_WITH_EXEMPTION = make_rule("Gift, small", make_value_pair("Type", "Hat"))
METAFIELD = "gid://shopify/MetafieldDefinition/1"
FIELDS = f"""
currency = "EUR"
properties.fabric = {{ field = "{METAFIELD}", type = "list" }}
products.stove = "gid://shopify/Product/2"
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    catalogue = tmp_path_factory.mktemp("shopify") / "shop.csv"
    catalogue.write_text(CATALOGUE, encoding="utf-8")
    rules = [
        *EXACT_RULES.values(),
        *INEXACT_RULES.values(),
        *UNSUPPORTED_RULES.values(),
        RULE_WITH_EXEMPTION,
    ]
    assignments = ["catalogue.scenes=Tags=scene:*"]
    return ExportWorkspace(catalogue, rules, [("stove", "gift, small")], assignments)


def read_sources(output):
    """Return the source of each rule that the export `output` holds, by rule id."""
    collections = [
        request["variables"]["collection"] for request in json.loads(output.read_bytes())
    ]
    sources = [entry["source"] for collection in collections for entry in collection["sources"]]
    return {
        rule_id: source
        for source in sources
        for rule_id in re.findall(r"r[0-9a-f]{12}", f"{source['title']} {source['description']}")
    }


def make_any_condition(field, relation, *values, **extra_fields):
    return {
        field: {"relation": relation, "values": list(values), "matchType": "ANY", **extra_fields}
    }


def test_a_rule_is_exported_only_if_shopify_matches_the_same_products(shop):
    output = shop.run_export("shopify", "collections.json", fields=FIELDS)
    sources, reasons = read_sources(output), read_issues(output)
    assert sources.keys() == {rule.id for rule in [*EXACT_RULES.values(), RULE_WITH_EXEMPTION]}
    match_types = [sources[rule.id]["inclusion"]["matchType"] for rule in EXACT_RULES.values()]
    assert match_types == ["ALL", "ALL", "ANY", "ANY"]
    shared_conditions = [
        make_any_condition("metafieldStringList", "INCLUDES", "Wool", definitionId=METAFIELD),
        make_any_condition("productTitle", "CONTAINS", "Tent"),
    ]
    price_condition = {
        "relation": "GREATER_THAN",
        "value": {"amount": "49.99", "currencyCode": "EUR"},
    }
    assert {
        name: sources[rule.id]["inclusion"]["conditions"] for name, rule in EXACT_RULES.items()
    } == {
        "tag": [
            make_any_condition("productTag", "TAGGED_WITH", "Outdoor"),
            make_any_condition("productVendor", "EQUALS", "ACME", "Ａｃｍｅ"),
        ],
        "price": [
            {"variantPrice": price_condition},
            make_any_condition("productType", "EQUALS", "Stove"),
        ],
        "word": shared_conditions,
        "list": shared_conditions,
    }
    exclusion = {"selections": [{"productId": "gid://shopify/Product/2"}]}
    assert sources[RULE_WITH_EXEMPTION.id]["exclusion"] == exclusion
    assert reasons.pop(EXACT_RULES["word"].id).startswith("same today")
    for fragment, rule in (INEXACT_RULES | UNSUPPORTED_RULES).items():
        assert reasons[rule.id].startswith("left out") and fragment in reasons.pop(rule.id)
    assert not reasons


def test_approximate_rules_are_exported_on_request_and_still_listed(shop):
    fields, output = shop.directory / "text.toml", shop.directory / "loose.json"
    fields.write_text(f'properties.Fabric.field = "{METAFIELD}"\nscenes.Campng = "Camp"')
    with pytest.warns(UserWarning) as caught_warnings:
        frame = Project(shop.workspace.location).export(
            "shopify", output, fields=fields, approximate=True
        )
    assert "no rule uses: campng" in str(caught_warnings[0].message)
    approximated = frame[frame.outcome == "approximated"].set_index("rule_id").reason
    assert "'Wool|Silk'" in approximated[EXACT_RULES["list"].id]
    assert "'stove'" in approximated[RULE_WITH_EXEMPTION.id]
    assert len(approximated) == 4 and set(approximated.index) <= read_sources(output).keys()
    assert "currency" in read_issues(output)[EXACT_RULES["price"].id]


def test_matrixify_merges_the_links_of_apply_as_tags(shop):
    def list_recorded_links():
        with Store.open(shop.workspace) as store:
            return {link[:2] for batch in store.links.list_unconfirmed() for link in batch}

    fields = """scenes = { Camping = "=露营", "Gift, small" = "gift" }"""
    workbook = openpyxl.load_workbook(
        shop.run_export("matrixify", "tags.xlsx", "--trial", fields=fields)
    )
    assert ("cap", "UPDATE", "gift, =露营", "MERGE") in list(workbook["Products"].values)
    assert list_recorded_links() == set()

    fields = """scenes = { Camping = "Camping", "Gift, small" = "Gift, small" }"""
    output = shop.run_export("matrixify", "products.csv", fields=fields)
    assert read_csv(output) == [
        ["Handle", "Command", "Tags", "Tags Command"],
        *([handle, "UPDATE", "Camping", "MERGE"] for handle in ("cap", "capri", "stove", "tent")),
    ]
    assert "no comma" in read_issues(output)[RULE_WITH_EXEMPTION.id]
    assert list_recorded_links() == {
        (handle, "camping") for handle in ("cap", "capri", "stove", "tent")
    }
