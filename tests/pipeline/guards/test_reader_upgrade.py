"""A workspace whose last run read each variant of a feed as a product."""

import json

import pandas as pd

from tests.sample_catalogue import FAST_OPTIONS, make_products


def write_feed(path, has_groups):
    """Write the sample catalogue as a table with two variants of each product."""
    rows = [
        {"id": f"{product['id']}-{size}", "title": product["title"], **product["attributes"]}
        | {"scenes": "|".join(product["scenes"])}
        | ({"item_group_id": product["id"]} if has_groups else {})
        for product in make_products()
        for size in "SL"
    ]
    pd.DataFrame(rows).to_csv(path, index=False)
    return path


def test_decisions_of_variants_move_to_their_product(cli, tmp_path):
    cli.run(write_feed(tmp_path / "variants.csv", has_groups=False), "--run-id=first")
    schema_path = cli.workspace / "runs" / "first" / "recipe.json"
    schema_text = schema_path.read_text()
    assert json.loads(schema_text)["reader_version"] == 2
    schema_path.write_text(schema_text.replace('"reader_version": 2', '"reader_version": 1'))
    for variant_id in ("p0001-S", "p0001-L"):
        cli("exempt", variant_id, "Winter")
    command = ["run", write_feed(tmp_path / "feed.csv", has_groups=True), *FAST_OPTIONS]

    assert "merges variants" in cli.expect_error(*command)
    cli(*command, "--accept-changes")
    verdicts = cli.get_json("sql", "SELECT product_id, verdict FROM link_verdicts")
    assert verdicts == [{"product_id": "p0001", "verdict": "exempt"}]
