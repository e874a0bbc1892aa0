"""A small, noise-free catalogue whose planted rules a run must learn."""

import csv
import json
import random

FAST_SETTINGS = {
    "miner.max_rounds": 2,
    "miner.steps_per_round": 4,
    "miner.links_per_step": 48,
    "classifier.epochs": 3,
}
FAST_OPTIONS = [f"--set={key}={value}" for key, value in FAST_SETTINGS.items()]

WOOL = "Fabric=Wool => Winter"
FLEECE = "Lining=Fleece => Winter"
OFFICE = "Collar=Shirt AND Fit=Slim => Office"
BEACH = "Fabric=Linen => 海滩"

VALUES = {
    "Fabric": ["Wool", "Linen", "Cotton", "Silk"],
    "Lining": ["Fleece", "Mesh", "Satin", "Jersey", "Quilt"],
    "Fit": ["Slim", "Loose"],
    "Collar": ["Shirt", "Round"],
    "Colour": ["Red", "Blue", "Green", "Black", "White", "Sand"],
    "Brand": ["Alder", "Birch", "Cedar", "Damson", "Elm", "Fir", "Gorse"],
}


def make_product(number, rules=(WOOL, FLEECE, OFFICE, BEACH)):
    """Return the product seeded by `number`. Its scene is Everyday if none of `rules` matches."""
    rng = random.Random(number)
    attributes = {name: rng.choice(values) for name, values in VALUES.items()}
    product = {"id": f"p{number:04}", "title": "Jacket", "attributes": attributes}
    return product | {"scenes": sorted(predict_scenes(rules, product)) or ["Everyday"]}


def predict_scenes(rules, product):
    """Return the scenes that the rule texts `rules` predict for `product`."""
    split_rules = (rule.split(" => ") for rule in rules)
    return {
        scene
        for body, scene in split_rules
        if all(satisfies(product["attributes"], condition) for condition in body.split(" AND "))
    }


def satisfies(attributes, condition):
    """Return whether `attributes` satisfy the text of a pair, a value set or an exception."""
    if condition.startswith("NOT "):
        return not satisfies(attributes, condition.removeprefix("NOT "))
    name, _, values = condition.removesuffix(")").replace(" IN (", "=").partition("=")
    return attributes.get(name) in values.split(", ")


def make_products(numbers=range(400), **options):
    return [make_product(number, **options) for number in numbers]


def make_unlabelled_products(numbers):
    return [make_product(number) | {"scenes": []} for number in numbers]


def write_jsonl(path, products):
    path.write_text("".join(json.dumps(product) + "\n" for product in products))
    return path


def read_links(path):
    """Return the rule ids in the CSV file `path`, by (product_id, scene)."""
    with path.open(newline="", encoding="utf-8") as file:
        return {(row["product_id"], row["scene"]): row["rule_id"] for row in csv.DictReader(file)}
