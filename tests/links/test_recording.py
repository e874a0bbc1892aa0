"""Recording links on both databases."""

import pytest

import rulegen
from tests.sample_catalogue import WOOL, write_jsonl


@pytest.fixture
def approved(cli, store_url, sample_catalogue_path, monkeypatch):
    monkeypatch.setenv("RULEGEN_STORE_URL", store_url)
    cli.run(sample_catalogue_path)
    cli("approve", *cli.get_rule_ids(WOOL))
    return cli


def test_repeated_products_and_ids_that_no_store_can_hold(approved, tmp_path):
    matcher = rulegen.Project(approved.workspace).matcher()
    product = {"id": "new", "attributes": {"Fabric": "Wool"}}
    assert matcher.match(product) == matcher.match(product) != []
    matcher.flush()
    assert [link["product_id"] for link in approved.get_json("links")] == ["new"]

    for product_id, cause in {"a\0b": "NUL character", "x" * 4000: "limit is 1,000"}.items():
        with pytest.raises(rulegen.RulegenError, match=cause):
            matcher.match(product | {"id": product_id})
        catalogue = write_jsonl(tmp_path / "new.jsonl", [product | {"id": product_id}])
        message = approved.expect_error("apply", catalogue, "--output", tmp_path / "links.csv")
        assert cause in message
        assert "new.jsonl" in message
    assert len(approved.get_json("links")) == 1
