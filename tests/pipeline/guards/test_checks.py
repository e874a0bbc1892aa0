"""Runs whose catalogue has other ids, other products, or fewer products than earlier ones."""

import shutil

import pytest

from tests.sample_catalogue import (
    FAST_OPTIONS,
    WOOL,
    make_product,
    make_products,
    make_unlabelled_products,
    read_links,
    write_jsonl,
)


def apply_wool_rule(cli, directory):
    """Return products that only `apply` has read, with their predicted links."""
    cli("approve", *cli.get_rule_ids(WOOL))
    new_products, output_path = make_unlabelled_products(range(1000, 1060)), directory / "links.csv"
    cli("apply", write_jsonl(directory / "new.jsonl", new_products), "--output", output_path)
    links = read_links(output_path)
    return [
        product | {"scenes": ["Winter"] if (product["id"], "Winter") in links else []}
        for product in new_products
    ]


def test_changed_ids_of_applied_products_never_become_evidence(trained_cli, tmp_path):
    new_products = apply_wool_rule(trained_cli, tmp_path)
    linked_ids = [product["id"] for product in new_products if product["scenes"]]
    trained_cli("exempt", linked_ids[-1], "Winter")
    changed_products = [product | {"id": product["id"].upper()} for product in new_products]
    path = write_jsonl(tmp_path / "export.jsonl", make_products() + changed_products)
    command = ["run", path, *FAST_OPTIONS, "--run-id=second"]

    assert f"'{linked_ids[0]}' is now '{linked_ids[0].upper()}'" in trained_cli.expect_error(
        *command
    )
    assert "Start the run again" in trained_cli.expect_error(*command, "--accept-changes")
    assert trained_cli.get_json(*command, "--accept-changes")["labelled"] == 400
    verdicts = trained_cli.get_json("sql", "SELECT product_id, verdict FROM link_verdicts")
    assert verdicts == [{"product_id": linked_ids[-1].upper(), "verdict": "exempt"}]


def test_ids_that_name_other_products_stop_the_run(trained_cli, tmp_path):
    other_products = [
        make_product(number + 5000) | {"id": f"p{number:04}"} for number in range(400)
    ]
    path = write_jsonl(tmp_path / "other.jsonl", other_products)
    assert "now name other products" in trained_cli.expect_error("run", path, *FAST_OPTIONS)


def test_gradual_losses_stop_the_run_after_the_baseline_run_is_pruned(trained_cli, tmp_path):
    trained_cli.run(write_jsonl(tmp_path / "second.jsonl", make_products(range(330))))
    trained_cli("runs", "prune", "--keep=0")
    path = write_jsonl(tmp_path / "third.jsonl", make_products(range(275)))
    assert "400 products in run first and now has 275" in trained_cli.expect_error(
        "run", path, *FAST_OPTIONS
    )
    trained_cli.run(path, "--accept-changes")
    assert (
        trained_cli.run(write_jsonl(tmp_path / "fourth.jsonl", make_products(range(260))))[
            "products"
        ]
        == 260
    )


@pytest.mark.parametrize("damaged_name", ["", "summary.json"])
def test_losses_are_found_without_the_files_of_the_current_run(trained_cli, tmp_path, damaged_name):
    directory = trained_cli.workspace / "runs" / "first"
    if damaged_name:
        (directory / damaged_name).write_text("{")
    else:
        shutil.rmtree(directory)
    path = write_jsonl(tmp_path / "cut.jsonl", make_products(range(100)))
    assert "had 400 products and now has 100." in trained_cli.expect_error(
        "run", path, *FAST_OPTIONS
    )
