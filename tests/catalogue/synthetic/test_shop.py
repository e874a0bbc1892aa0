"""The synthetic shop's products and links have the distributions that its arguments specify."""

import gzip
import json
from collections import Counter
from itertools import combinations

import numpy as np
import pyarrow.parquet as pq
import pytest

from rulegen.catalogue.synthetic import (
    PlantedNegation,
    PlantedRule,
    PlantedSet,
    Shop,
    write_catalogue,
    write_planted_rules,
)
from rulegen.catalogue.synthetic import shop as shop_module
from rulegen.errors import RulegenError


def generate_products(shop, output_directory, product_count, batch=0):
    path = output_directory / "shop.jsonl"
    write_catalogue(shop, path, product_count, batch)
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def get_true_scenes(rules, product):
    return {
        rule.scene
        for rule in rules
        if all(satisfies_condition(product, name, value) for name, value in rule.body)
    }


def satisfies_condition(product, name, value):
    cell = product["attributes"].get(name)
    if isinstance(value, PlantedSet):
        items = cell if isinstance(cell, list) else [cell]
        return len(set(items) & set(value.values)) >= value.min_count
    return cell != value.value if isinstance(value, PlantedNegation) else cell == value


def count_pairs(product):
    values = product["attributes"].values()
    value_count = sum(len(value) if isinstance(value, list) else 1 for value in values)
    return len(product["title"].split()) + len(values) + value_count


@pytest.fixture(scope="module")
def products(tmp_path_factory):
    return generate_products(Shop(), tmp_path_factory.mktemp("synthetic"), 20_000)


@pytest.mark.parametrize("options", [{}, {"language": "zh"}, {"scenes": 1000, "seed": 3}])
def test_links_without_noise_equal_the_rule_predictions(tmp_path, options):
    shop = Shop(noise=0, unlabelled=0, **options)
    assert len({rule.scene for rule in shop.rules}) == options.get("scenes", 15)
    assert {len(rule.body) for rule in shop.rules} == {1, 2, 3, 4, 5}
    for product in generate_products(shop, tmp_path, 200):
        assert sorted(product["scenes"]) == sorted(get_true_scenes(shop.rules, product))


def test_noise_is_both_the_missing_and_the_false_fraction_of_links(tmp_path):
    shop = Shop(noise=0.1, unlabelled=0)
    true_links, observed_links = set(), set()
    for product in generate_products(shop, tmp_path, 5000):
        true_links.update((product["id"], scene) for scene in get_true_scenes(shop.rules, product))
        observed_links.update((product["id"], scene) for scene in product["scenes"])
    missing_fraction = len(true_links - observed_links) / len(true_links)
    false_fraction = len(observed_links - true_links) / len(observed_links)
    assert missing_fraction == pytest.approx(0.1, abs=0.015)
    assert false_fraction == missing_fraction


def test_planted_rules_are_minimal_and_some_have_only_uninformative_pairs(products):
    labelled_products = [product for product in products if product["scenes"]]
    rules_with_uninformative_pairs = []
    for rule in Shop(scenes=12).rules:
        labels = np.array([rule.scene in product["scenes"] for product in labelled_products])
        pair_masks = np.array(
            [
                [satisfies_condition(product, *pair) for product in labelled_products]
                for pair in rule.body
            ]
        )
        assert labels[pair_masks.all(axis=0)].mean() > 0.8, rule
        assert labels[pair_masks.all(axis=0)].sum() >= 50, rule
        for pair_index in range(len(pair_masks)):
            assert labels[np.delete(pair_masks, pair_index, axis=0).all(axis=0)].mean() < 0.7, rule
        if max(labels[mask].mean() for mask in pair_masks) < 1.2 * labels.mean():
            rules_with_uninformative_pairs.append(rule)
    assert {len(rule.body) for rule in rules_with_uninformative_pairs} == {2, 3, 4}


def test_each_value_and_exception_of_a_planted_rule_changes_its_matches(products):
    def count_matches(body):
        return sum(
            all(satisfies_condition(product, *condition) for condition in body)
            for product in products
        )

    kind_counts = Counter()
    for rule in Shop().rules[len(Shop(scenes=12).rules) :]:
        match_count = count_matches(rule.body)
        assert match_count >= 100, rule
        for name, value in rule.body:
            others = [condition for condition in rule.body if condition[0] != name]
            if isinstance(value, PlantedNegation):
                kind_counts["exception"] += 1
                assert match_count < 0.95 * count_matches(others), rule
            elif isinstance(value, PlantedSet):
                kind_counts["threshold" if value.min_count > 1 else "set"] += 1
                for subset in combinations(value.values, len(value.values) - 1):
                    narrowed = (name, PlantedSet(subset, value.min_count))
                    assert count_matches([narrowed, *others]) < 0.95 * match_count, rule
    assert kind_counts == {"set": 3, "threshold": 3, "exception": 4}


def test_sets_and_exceptions_have_the_documented_text_and_json(tmp_path):
    shop = Shop()
    features = PlantedSet(("Durable", "Handmade", "Imported"), 2)
    shop.rules = [
        PlantedRule("Gift", (("Features", features), ("Audience", PlantedNegation("Kids"))))
    ]
    assert str(shop.rules[0].to_rule()) == (
        "AT LEAST 2 OF Features IN (Durable, Handmade, Imported) AND NOT Audience=Kids => Gift"
    )
    write_planted_rules(shop, tmp_path / "rules.json")
    assert json.loads((tmp_path / "rules.json").read_text())[0]["body"] == {
        "Features": {"in": ["Durable", "Handmade", "Imported"], "at_least": 2},
        "Audience": {"not": "Kids"},
    }


def test_values_are_skewed_correlated_and_in_a_fraction_of_titles(products):
    assert all(20 <= count_pairs(product) <= 50 for product in products)
    brand_counts = Counter(product["attributes"].get("Brand") for product in products).most_common()
    assert brand_counts[0][1] > 10 * brand_counts[len(brand_counts) // 2][1]
    wool_products = [
        product for product in products if product["attributes"].get("Material") == "Wool"
    ]
    assert {product["attributes"]["Category"] for product in wool_products} == {
        "Jackets",
        "Shirts",
        "Trousers",
    }
    assert 0.3 < np.mean(["Wool" in product["title"] for product in wool_products]) < 0.5


@pytest.mark.parametrize("mean_pair_count", [20, 30, 200])
def test_mean_pair_count_is_close_to_the_requested_one(tmp_path, mean_pair_count):
    pair_counts = [
        count_pairs(product)
        for product in generate_products(Shop(pairs=mean_pair_count), tmp_path, 300)
    ]
    assert np.mean(pair_counts) == pytest.approx(mean_pair_count, abs=1.5)


def test_all_formats_hold_the_same_products_across_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(shop_module, "CHUNK_SIZE", 40)
    expected = generate_products(Shop("zh"), tmp_path, 100)
    assert len({product["id"] for product in expected}) == 100
    write_catalogue(Shop("zh"), tmp_path / "shop.jsonl.gz", 100)
    write_catalogue(Shop("zh"), tmp_path / "shop.parquet", 100)
    decompressed = gzip.decompress((tmp_path / "shop.jsonl.gz").read_bytes())
    assert decompressed == (tmp_path / "shop.jsonl").read_bytes()
    rows = pq.read_table(tmp_path / "shop.parquet").to_pylist()
    for row in rows:
        row["attributes"] = {
            name: value for name, value in row["attributes"].items() if value is not None
        }
    assert rows == expected


def test_batches_have_disjoint_ids_and_titles(tmp_path):
    first, second = (generate_products(Shop(), tmp_path, 100, batch) for batch in (0, 1))
    assert not {product["id"] for product in first} & {product["id"] for product in second}
    assert not {product["title"] for product in first} & {product["title"] for product in second}


def test_changing_a_rule_changes_links_and_not_products(tmp_path):
    shop = Shop(noise=0, unlabelled=0)
    before = generate_products(shop, tmp_path, 300)
    shop.rules = [PlantedRule('The "red" look', (("Colour", "Red"),))]
    after = generate_products(shop, tmp_path, 300)
    assert [product | {"scenes": []} for product in before] == [
        product | {"scenes": []} for product in after
    ]
    assert {
        (product["attributes"].get("Colour") == "Red", *product["scenes"]) for product in after
    } == {
        (True, 'The "red" look'),
        (False,),
    }
    write_planted_rules(shop, tmp_path / "rules.json")
    written_rules = json.loads((tmp_path / "rules.json").read_text())
    assert written_rules == [{"scene": 'The "red" look', "body": {"Colour": "Red"}}]


def test_unlabelled_fraction_of_one_hides_all_links(tmp_path):
    assert not any(
        product["scenes"] for product in generate_products(Shop(unlabelled=1), tmp_path, 50)
    )


def test_failure_names_its_cause_and_preserves_the_existing_file(tmp_path):
    path = tmp_path / "shop.jsonl"
    path.write_text("old")
    shop = Shop()
    shop.rules.append(PlantedRule("Camping", (("Colour", "Plaid"),)))
    with pytest.raises(RulegenError, match="Colour=Plaid"):
        write_catalogue(shop, path, 10)
    with pytest.raises(RulegenError, match=r"\.parquet"):
        write_catalogue(Shop(), tmp_path / "shop.csv", 10)
    with pytest.raises(RulegenError, match="Cannot write"):
        write_catalogue(Shop(), path / "under-a-file.jsonl", 10)
    with pytest.raises(RulegenError, match="scenes must be from 1 to 1,000"):
        Shop(scenes=1001)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("shop.jsonl", "old")]
