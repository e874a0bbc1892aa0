"""Random rules of every kind, exported to each target and compared with the oracle."""

import json
import random

import pyarrow as pa
import pytest
import yaml

from rulegen.export.alternatives import UnsupportedRuleError, expand_threshold
from rulegen.export.pair_table import PAIR_TABLE_SCHEMA
from rulegen.export.sql import build_link_query
from rulegen.rules.condition import Negation, ValueSet
from tests import oracle
from tests.export.target_evaluators import (
    matches_akeneo_condition,
    matches_elasticsearch_query,
    matches_shopify_collection,
)
from tests.export.workspace_factory import (
    ExportWorkspace,
    make_has_pair,
    make_range_pair,
    make_rule,
    make_value_pair,
    make_word_pair,
    read_issues,
    write_products,
)

VALUES = {
    "Tags": [f"tag{letter}" for letter in "abcdefghijkl"],
    "Type": ["Hat", "Coat", "Boot"],
    "Vendor": ["North Co", "South Co", "East Co"],
    "Fabric": ["wool", "silk", "linen", "hemp"],
}
WORDS = ["tent", "stove", "battery", "lamp"]
FIELDS = """
currency = "EUR"
properties.Fabric = { field = "gid://shopify/MetafieldDefinition/1", type = "list" }
"""


def generate_attributes(rng):
    """Return lists of values. Tags, Type, Fabric and Weight can be empty, and Price is not."""
    return {
        "Tags": rng.sample(VALUES["Tags"], rng.randrange(7)),
        "Type": rng.sample(VALUES["Type"], rng.choice([0, 1, 1, 1])),
        "Vendor": rng.sample(VALUES["Vendor"], 1),
        "Fabric": rng.sample(VALUES["Fabric"], rng.randrange(4)),
        "Price": [rng.choice([5, 9.99, 10, 49.99, 50, 80])],
        "Weight": rng.sample([5, 10, 30, 50, 80], rng.randrange(3)),
    }


def generate_condition(rng, is_negated):
    name = rng.choice([*VALUES, "Tags", "title", "title", "number", "number", "has"])
    if name == "number":
        low, high = rng.choice([(None, 10.0), (10.0, 50.0), (50.0, None)])
        pairs = [make_range_pair(rng.choice(["Price", "Price", "Weight"]), low, high)]
    elif name == "has":
        pairs = [make_has_pair("Type")]
    elif name == "title":
        pairs = [make_word_pair(word) for word in WORDS]
    else:
        pairs = [make_value_pair(name, value) for value in VALUES[name]]
    pairs = rng.sample(pairs, rng.randint(1, len(pairs)))
    if is_negated or len(pairs) == 1:
        return Negation(pairs[0]) if is_negated else pairs[0]
    return ValueSet(tuple(pairs), min(rng.choice([1, 1, 2, 2, 3]), len(pairs)))


def generate_rules(rng):
    """Yield rules with a scene each, and then rules that share a scene."""
    for index in range(240):
        body = [generate_condition(rng, False) for _ in range(rng.randint(1, 2))]
        body += [generate_condition(rng, True) for _ in range(rng.choice([0, 1, 1, 2]))]
        yield make_rule(f"scene{index if index < 160 else 160 + index % 16}", *body)
    # Each pair of tags: more rules than one collection holds.
    tags = [make_value_pair("Tags", tag) for tag in VALUES["Tags"]]
    for index, tag in enumerate(tags):
        for other_tag in tags[:index]:
            yield make_rule("packed", tag, other_tag, make_value_pair("Type", "Hat"))


RNG = random.Random(0)
ATTRIBUTES = {f"p{index}": generate_attributes(RNG) for index in range(150)}
TITLE_WORDS = {product_id: RNG.sample(WORDS, RNG.randint(1, 3)) for product_id in ATTRIBUTES}
TITLES = {
    product_id: " ".join(words).replace("battery", RNG.choice(["battery", "Batteries"]))
    for product_id, words in TITLE_WORDS.items()
}
RULES = list(dict.fromkeys(generate_rules(RNG)))
PRODUCTS = {
    product_id: oracle.PlainProduct(
        pairs={make_value_pair(name, value) for name in VALUES for value in attributes[name]}
        | {make_has_pair(name) for name in VALUES if attributes[name]}
        | {make_word_pair(word) for word in TITLE_WORDS[product_id]},
        numbers=[(name.lower(), item) for name in ("Price", "Weight") for item in attributes[name]],
        scenes=set(),
    )
    for product_id, attributes in ATTRIBUTES.items()
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    products = [
        {"id": product_id, "title": TITLES[product_id], "attributes": attributes, "scenes": ["x"]}
        for product_id, attributes in ATTRIBUTES.items()
    ]
    directory = tmp_path_factory.mktemp("differential")
    return ExportWorkspace(write_products(directory / "shop.jsonl", products), RULES)


def list_exported_rules(output):
    issues = read_issues(output)
    return [rule for rule in RULES if not issues.get(rule.id, "").startswith("left out")]


def list_expected_links(rules):
    product_ids = list(PRODUCTS)
    return {(product_ids[index], scene) for index, scene in oracle.links(PRODUCTS.values(), rules)}


def list_condition_kinds(rules):
    """Return the (kind, property) of the sets, thresholds and exceptions of `rules`."""
    return {
        ("threshold" if condition.min_count > 1 else condition.kind, condition.property or "title")
        for rule in rules
        for condition in rule.body
        if condition.kind in ("set", "not")
    }


def test_sql_matches_the_oracle(run_sql):
    rows = []
    for product_id, product in PRODUCTS.items():
        rows += [
            (product_id, pair.kind, pair.property or None, pair.value or None, None)
            for pair in product.pairs
        ]
        rows += [(product_id, "number", name, None, number) for name, number in product.numbers]
    pairs = pa.table(list(zip(*rows, strict=True)), schema=PAIR_TABLE_SCHEMA)
    rules, product_ids = RULES[120:240], list(PRODUCTS)
    assert run_sql(build_link_query(rules, []), pairs) == sorted(
        (product_ids[product_index], scene, rules[rule_index].id)
        for (product_index, scene), rule_index in oracle.links(PRODUCTS.values(), rules).items()
    )


def test_elasticsearch_matches_the_oracle(shop):
    output = shop.run_export("elasticsearch", "searches.json")
    assert list_exported_rules(output) == RULES
    documents = {
        product_id: {"title": [TITLES[product_id]]}
        | {
            f"attributes.{name}{'.keyword' if name in VALUES else ''}": items
            for name, items in attributes.items()
        }
        for product_id, attributes in ATTRIBUTES.items()
    }
    assert list_expected_links(RULES) == {
        (product_id, search["scene"])
        for search in json.loads(output.read_bytes())["searches"]
        for product_id, document in documents.items()
        if matches_elasticsearch_query(search["body"]["query"], document)
    }


def test_akeneo_matches_the_oracle(shop):
    output = shop.run_export("akeneo", "rules.yml")
    rules = list_exported_rules(output)
    assert list_condition_kinds(RULES) - list_condition_kinds(rules) == {("not", "weight")}
    products = {key: {"name": [TITLES[key]], **items} for key, items in ATTRIBUTES.items()}
    assert list_expected_links(rules) == {
        (product_id, definition["actions"][0]["items"][0])
        for definition in yaml.load(output.read_bytes(), yaml.CSafeLoader)["rules"].values()
        for product_id, product in products.items()
        if all(matches_akeneo_condition(item, product) for item in definition["conditions"])
    }


def test_shopify_matches_the_oracle_within_its_limits(shop):
    output = shop.run_export("shopify", "collections.json", fields=FIELDS)
    rules = list_exported_rules(output)
    unsupported_kinds = list_condition_kinds(RULES) - list_condition_kinds(rules)
    assert unsupported_kinds == {("not", "weight"), ("not", "fabric")}
    packed_rules = [rule for rule in RULES if rule.scene == "packed"]
    left_out_rules = [rule for rule in packed_rules if rule not in rules]
    assert 0 < len(left_out_rules) < len(packed_rules) / 4
    assert "does not fit" in read_issues(output)[left_out_rules[0].id]
    assert packed_rules[-1] in rules, "The rule with most hits is placed first."
    products = {
        product_id: {
            "id": product_id,
            "productTitle": [TITLES[product_id]],
            "productTag": attributes["Tags"],
            "productType": attributes["Type"],
            "productVendor": attributes["Vendor"],
            "variantPrice": attributes["Price"],
            "metafieldStringList": attributes["Fabric"],
        }
        for product_id, attributes in ATTRIBUTES.items()
    }
    collections = [item["variables"]["collection"] for item in json.loads(output.read_bytes())]
    assert list_expected_links(rules) == {
        (product_id, collection["title"])
        for collection in collections
        for product_id, product in products.items()
        if matches_shopify_collection(collection["sources"], product)
    }


@pytest.mark.parametrize("min_count", [1, 2, 100])
def test_a_threshold_that_needs_many_plain_rules_is_unsupported(min_count):
    members = [[[index]] for index in range(200)]
    with pytest.raises(UnsupportedRuleError, match="more than 24 plain rules"):
        expand_threshold(members, min_count, lambda items: [item[0] for item in items], 150)
