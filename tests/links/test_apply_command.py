"""The commands that predict, exempt, revoke and evaluate links."""

import pandas as pd
import pytest

from tests.sample_catalogue import (
    BEACH,
    FLEECE,
    OFFICE,
    WOOL,
    make_products,
    make_unlabelled_products,
    predict_scenes,
    read_links,
    write_jsonl,
)

NEW_INDICES = range(1000, 1100)


@pytest.fixture
def apply_rules(trained_cli, tmp_path):
    def apply_to_products(products, *options):
        catalogue, output_path = (
            write_jsonl(tmp_path / "new.jsonl", products),
            tmp_path / "links.csv",
        )
        apply_to_products.stderr = trained_cli(
            "apply", catalogue, "--output", output_path, *options
        ).err
        return read_links(output_path)

    return apply_to_products


def predict_links(rules, products):
    return {
        (product["id"], scene) for product in products for scene in predict_scenes(rules, product)
    }


def test_only_approved_rules_predict_links_and_existing_links_are_omitted(trained_cli, apply_rules):
    assert apply_rules(make_unlabelled_products(NEW_INDICES)) == {}
    assert "No rule is approved" in apply_rules.stderr
    trained_cli("approve", *trained_cli.get_rule_ids(WOOL, BEACH))
    assert set(
        apply_rules(make_unlabelled_products(NEW_INDICES) + make_products(range(2000, 2050)))
    ) == predict_links([WOOL, BEACH], make_unlabelled_products(NEW_INDICES))


def test_each_link_names_its_most_confident_rule(trained_cli, apply_rules):
    trained_cli("reject", *trained_cli.get_rule_ids(OFFICE))
    rules = trained_cli.rules("--status=candidate")
    ranked_texts = sorted(rules, key=lambda text: (rules[text]["confidence"], rules[text]["hits"]))
    expected_rule_ids = {
        link: rules[text]["id"]
        for text in ranked_texts
        for link in predict_links([text], make_unlabelled_products(NEW_INDICES))
    }
    assert (
        apply_rules(make_unlabelled_products(NEW_INDICES), "--include-candidates", "--trial")
        == expected_rule_ids
    )
    assert trained_cli.get_json("links") == []


def test_a_single_row_without_a_scene_column_uses_the_run_schema(trained_cli, tmp_path):
    trained_cli("approve", *trained_cli.get_rule_ids(WOOL, OFFICE))
    input_path, output_path = tmp_path / "one.csv", tmp_path / "links.parquet"
    input_path.write_text("id;title;FABRIC;Fit\n007;Coat; wool ;Slim\n", encoding="utf-16")
    message = trained_cli("apply", input_path, "--output", output_path).err
    assert pd.read_parquet(output_path).values.tolist() == [
        ["007", "Winter", *trained_cli.get_rule_ids(WOOL)]
    ]
    assert "1 of the 2 rules can give no link" in message
    assert "Collar" in message


def test_list_separators_unseen_by_the_run_are_split(trained_cli, apply_rules):
    trained_cli("approve", *trained_cli.get_rule_ids(WOOL))
    for separator in ("|", ", "):
        cells = [f"Wool{separator}Silk", "Silk", "Wool"]
        links = apply_rules(
            [{"id": str(index), "Fabric": cell} for index, cell in enumerate(cells)], "--trial"
        )
        assert ("0", "Winter") in links


def test_an_exempt_link_is_not_predicted(trained_cli, apply_rules):
    trained_cli("approve", *trained_cli.get_rule_ids(WOOL, OFFICE))
    products = make_unlabelled_products(NEW_INDICES)
    shared_product_id = next(
        product["id"] for product in products if len(predict_scenes([WOOL, OFFICE], product)) == 2
    )
    apply_rules(products)
    assert "nearest is Winter" in trained_cli.expect_error("exempt", shared_product_id, "Wintr")
    trained_cli("exempt", shared_product_id, "WINTER")
    assert predict_links([WOOL, OFFICE], products) - set(apply_rules(products)) == {
        (shared_product_id, "Winter")
    }
    trained_cli("exempt", shared_product_id, "Winter", "--undo")
    assert (shared_product_id, "Winter") in apply_rules(products)


def test_retire_revokes_only_links_that_no_other_rule_predicts(trained_cli, apply_rules, tmp_path):
    wool_id, fleece_id = trained_cli.get_rule_ids(WOOL, FLEECE)
    trained_cli("approve", wool_id)
    # The first products were linked by people, which a file with no scenes does not show.
    predicted_links = apply_rules(make_unlabelled_products([*range(50), *NEW_INDICES]))
    trained_cli("approve", fleece_id)
    reimported_products = [
        product | {"scenes": ["Winter"] if (product["id"], "Winter") in predicted_links else []}
        for product in make_unlabelled_products(NEW_INDICES)
    ]
    apply_rules(reimported_products)
    wool_only_links = predict_links([WOOL], reimported_products) - predict_links(
        [FLEECE], reimported_products
    )
    trained_cli("confirm", "--product", wool_only_links.pop()[0])

    trained_cli("retire", wool_id, "--output", tmp_path / "revoked.csv")
    assert read_links(tmp_path / "revoked.csv") == dict.fromkeys(wool_only_links, wool_id)
    assert set(apply_rules(make_unlabelled_products(NEW_INDICES)).values()) == {fleece_id}


def test_a_failed_apply_leaves_the_old_file_and_the_catalogue(trained_cli, tmp_path):
    broken_path, output_path = tmp_path / "broken.jsonl", tmp_path / "links.csv"
    broken_path.write_text("{")
    output_path.write_text("previous")
    trained_cli.expect_error("apply", broken_path, "--output", output_path)
    assert "is being read" in trained_cli.expect_error(
        "apply", output_path, "--output", output_path
    )
    assert output_path.read_text() == "previous"
    assert not list(tmp_path.glob(".*"))


def test_formula_cells_are_escaped_in_the_output(trained_cli, apply_rules, tmp_path):
    trained_cli("approve", *trained_cli.get_rule_ids(WOOL))
    ids = ["=SUM(A1)", "-2+3", "'=1", "'a", "-12", 'a,"b"']
    links = apply_rules([{"id": name, "attributes": {"Fabric": "Wool"}} for name in ids])
    assert {name for name, _ in links} == {"'=SUM(A1)", "'-2+3", "''=1", *ids[3:]}
    assert {link["product_id"] for link in trained_cli.get_json("links")} == set(ids)
    trained_cli("confirm", tmp_path / "links.csv")
    assert trained_cli.get_json("links") == []


@pytest.mark.parametrize("setting", ["min_confidence=0.9", "catalogue.property.Fit.keep=false"])
def test_a_setting_that_apply_would_ignore_is_refused(
    trained_cli, sample_catalogue_path, tmp_path, setting
):
    message = trained_cli.expect_error(
        "apply", sample_catalogue_path, "--output", tmp_path / "a", "--set", setting
    )
    assert "`rulegen run`" in message


def test_evaluate_counts_links_of_labelled_products(trained_cli, apply_rules, tmp_path):
    trained_cli("approve", *trained_cli.get_rule_ids(WOOL, OFFICE))
    products = make_products(NEW_INDICES, rules=[FLEECE, OFFICE, BEACH])
    path = write_jsonl(
        tmp_path / "test.jsonl", products + make_unlabelled_products(range(2000, 2030))
    )
    predicted_links = predict_links([WOOL, OFFICE], products)
    actual_links = {(product["id"], scene) for product in products for scene in product["scenes"]}
    metrics = trained_cli.get_json("evaluate", path, "--approved-only")
    assert metrics["precision"] == len(predicted_links & actual_links) / len(predicted_links) < 1
    assert metrics["coverage"] == len(predicted_links & actual_links) / len(actual_links)
    assert metrics["without_own_links"] is None

    apply_rules(make_unlabelled_products(NEW_INDICES))
    censored = trained_cli.get_json("evaluate", path, "--approved-only")
    assert censored["links_given"] == censored["without_own_links"]["links_given"] == 0
    assert censored["with_own_links"]["precision"] == metrics["precision"]
    assert "labelled catalogue" in trained_cli.expect_error("evaluate", tmp_path / "new.jsonl")
