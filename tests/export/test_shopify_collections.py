"""Shopify's ids for categories and metaobjects, its limits, and the update of collections."""

import json

import pytest

from rulegen.errors import SettingsError
from rulegen.export.alternatives import UnsupportedRuleError
from rulegen.export.shopify_collections import (
    ShopifyCondition,
    load_existing_collections,
    pack_rule,
)
from rulegen.rules.condition import Negation
from tests.export.target_evaluators import matches_shopify_collection
from tests.export.workspace_factory import (
    ExportWorkspace,
    make_range_pair,
    make_rule,
    make_value_pair,
    read_issues,
)

CATALOGUE = """\
Handle,Title,Product Category,Tags,Variant Price,Fabric (product.metafields.shopify.fabric)
tent,Dome Tent,Sporting Goods > Outdoor > Tents,scene:camping,10.00,nylon; cotton
tent,,,,90.00,
stove,Camp Stove,Sporting Goods > Outdoor > Stoves,scene:camping,20.00,
cap,Rain Cap,Apparel > Hats,scene:office,20.00,nylon
"""
CATEGORY = "gid://shopify/TaxonomyCategory/"
METAFIELD = "gid://shopify/MetafieldDefinition/1"
FIELDS = f"""
currency = "EUR"
[properties.Fabric]
field = "{METAFIELD}"
ids.Nylon = "gid://shopify/Metaobject/7"
[properties."Product Category".ids]
"Sporting Goods > Outdoor" = "{CATEGORY}sg-4"
"Sporting Goods > Outdoor > Tents" = "{CATEGORY}sg-4-2"
"""
IS_NYLON = make_value_pair("Fabric", "nylon")
CATEGORY_RULE = make_rule(
    "Camping",
    make_value_pair("Product Category level 2", "Outdoor"),
    Negation(make_value_pair("Product Category", "Sporting Goods > Outdoor > Tents")),
)
METAOBJECT_RULE = make_rule("Office", IS_NYLON)
LEFT_OUT_RULES = {
    "id of 'cotton'": make_rule("Office", make_value_pair("Fabric", "cotton")),
    "id of 'Apparel'": make_rule("Office", make_value_pair("Product Category level 1", "Apparel")),
    "inside and outside the range, such as 'tent'": make_rule(
        "Office", IS_NYLON, Negation(make_range_pair("Variant Price", 50.0, None))
    ),
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    catalogue = tmp_path_factory.mktemp("collections") / "shop.csv"
    catalogue.write_text(CATALOGUE)
    rules = [CATEGORY_RULE, METAOBJECT_RULE, *LEFT_OUT_RULES.values()]
    return ExportWorkspace(catalogue, rules, (), ["catalogue.scenes=Tags=scene:*"])


def write_collections(path, *collections, has_next_page=False):
    """Write a query response with `collections`, each a title followed by its sources' titles."""
    nodes = [
        {
            "id": f"collection{index}",
            "title": title,
            "sources": [{"id": f"id of {source}", "title": source} for source in sources],
        }
        for index, (title, *sources) in enumerate(collections)
    ]
    page = {"nodes": nodes, "pageInfo": {"hasNextPage": has_next_page}}
    path.write_text(json.dumps({"data": {"collections": page}}))
    return path


def test_categories_and_category_metafields_are_exported_as_ids(shop):
    output = shop.run_export("shopify", "create.json", fields=FIELDS)
    camping, office = (
        request["variables"]["collection"]["sources"][0]["source"]
        for request in json.loads(output.read_bytes())
    )
    assert [
        camping[part]["conditions"][0]["productCategory"]["values"]
        for part in ("inclusion", "exclusion")
    ] == [
        [{"categoryId": f"{CATEGORY}sg-4", "includeDescendants": True}],
        [{"categoryId": f"{CATEGORY}sg-4-2", "includeDescendants": False}],
    ]
    assert office["inclusion"]["conditions"][0]["metafieldMetaobjectList"] == {
        "definitionId": METAFIELD,
        "relation": "INCLUDES",
        "values": ["gid://shopify/Metaobject/7"],
        "matchType": "ANY",
    }
    issues = read_issues(output)
    assert len(issues) == len(LEFT_OUT_RULES)
    for fragment, rule in LEFT_OUT_RULES.items():
        assert issues[rule.id].startswith("left out") and fragment in issues[rule.id]


def test_a_category_metafield_is_never_exported_as_text(shop):
    fields = FIELDS.replace('ids.Nylon = "gid://shopify/Metaobject/7"', 'type = "list"')
    output = shop.run_export("shopify", "text.json", "--approximate", fields=fields)
    assert "left out: Shopify takes the id of 'nylon'" in read_issues(output)[METAOBJECT_RULE.id]


def test_a_second_export_replaces_only_its_own_sources(shop, capsys):
    old_sources = ["r0123456789ab", "r0123456789ac and 2 more"]
    path = write_collections(
        shop.directory / "current.json",
        ("Camping", "Picked by hand", *old_sources),
        ("Office", *map(str, range(10))),
        ("Retired", "r0123456789ad"),
    )
    output = shop.run_export("shopify", "update.json", "--collections", path, fields=FIELDS)
    [request] = json.loads(output.read_bytes())
    collection = request["variables"]["collection"]
    assert "CollectionUpdateInput!) { collectionUpdate(collection:" in request["query"]
    assert collection["id"] == "collection0"
    assert collection["sourcesToDelete"] == [f"id of {title}" for title in old_sources]
    assert [item["source"]["title"] for item in collection["sourcesToCreate"]] == [CATEGORY_RULE.id]
    assert "does not fit" in read_issues(output)[METAOBJECT_RULE.id]
    assert "no rule for them: 'Retired'" in capsys.readouterr().err


def test_an_incomplete_or_ambiguous_list_of_collections_is_refused(tmp_path):
    path, exported = tmp_path / "current.json", ("Camping", "r0123456789ab")
    with pytest.raises(SettingsError, match="lacks the last page"):
        load_existing_collections(str(write_collections(path, exported, has_next_page=True)))
    with pytest.raises(SettingsError, match="collection0 and collection1"):
        load_existing_collections(str(write_collections(path, exported, exported)))
    write_collections(path, ("Camping",), exported)
    assert load_existing_collections(str(path))["Camping"].id == "collection1"


def test_a_large_set_is_split_between_sources():
    tags = [f"tag{index}" for index in range(200)]
    is_hat = ShopifyCondition("productType", "EQUALS", ("Hat",))
    is_on_sale = ShopifyCondition("productTag", "TAGGED_WITH", ("sale",), is_exclusion=True)
    conditions = [ShopifyCondition("productTag", "TAGGED_WITH", tuple(tags)), is_hat, is_on_sale]
    packed = pack_rule([], METAOBJECT_RULE, [conditions], (), 10)
    sources = [{"source": source.to_dict()} for source in packed]
    assert len(sources) == 4
    for tag in tags:
        product = {"id": "", "productType": ["Hat"], "productTag": [tag]}
        assert matches_shopify_collection(sources, product)
        assert not matches_shopify_collection(sources, product | {"productTag": [tag, "sale"]})
        assert not matches_shopify_collection(sources, product | {"productType": []})
    with pytest.raises(UnsupportedRuleError, match="more than the 60"):
        pack_rule([], METAOBJECT_RULE, [[is_hat, is_on_sale._replace(values=tuple(tags))]], (), 10)
