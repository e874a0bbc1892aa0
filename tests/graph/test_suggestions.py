"""`graph suggest`, from a catalogue to a reviewed link. Only the rule for wool is approved."""

import shutil

import pytest
from fastapi.testclient import TestClient

from rulegen.review.snapshot import SnapshotCache
from rulegen.review.web.access import AccessPolicy
from rulegen.review.web.app import create_app
from rulegen.store import Store
from rulegen.workspace import Workspace
from tests import sample_catalogue
from tests.fixtures.commands import CliRunner
from tests.graph import toy_graph

UNLABELLED_INDICES = range(1000, 1080)
SUGGEST_COMMAND = ["graph", "suggest", *toy_graph.QUICK, "--set=graph.suggestions.effort=1"]


@pytest.fixture(scope="module")
def cli_and_suggestions(tmp_path_factory):
    directory = tmp_path_factory.mktemp("suggestions")
    cli = CliRunner(directory / "workspace")
    cli.run(
        sample_catalogue.write_jsonl(
            directory / "shop.jsonl",
            sample_catalogue.make_products()
            + sample_catalogue.make_unlabelled_products(UNLABELLED_INDICES),
        )
    )
    cli("approve", *cli.get_rule_ids(sample_catalogue.WOOL))
    return cli, cli.get_json(*SUGGEST_COMMAND)


def test_suggestions_target_uncovered_products_with_high_precision_and_valid_paths(
    cli_and_suggestions,
):
    cli, rows = cli_and_suggestions
    products = {
        product["id"]: product
        for product in sample_catalogue.make_products([*range(400), *UNLABELLED_INDICES])
    }
    assert len(rows) > 40
    correct_count = sum(row["scene"] in products[row["product_id"]]["scenes"] for row in rows)
    assert correct_count > 0.85 * len(rows)
    for row in rows:
        product = products[row["product_id"]]
        pair_text, other, scene = row["path"].split(", ")
        name, value = pair_text.removeprefix("It has ").split("=")
        other = products[other.split()[2]]
        assert product["id"] >= "p1000"
        assert product["attributes"]["Fabric"] != "Wool"
        assert product["attributes"][name] == other["attributes"][name] == value
        assert scene.removeprefix("which is in ") == row["scene"]
        assert row["scene"] in other["scenes"]
    assert cli.get_json("graph", "ask", rows[0]["product_id"], "scene")[0]["answer"].startswith(
        "scene="
    )


def test_only_confirmed_suggestions_are_applied_and_decisions_persist(
    cli_and_suggestions, cli, tmp_path
):
    shutil.copytree(cli_and_suggestions[0].workspace, cli.workspace)
    confirmed_link, exempt_link = (
        (row["product_id"], row["scene"]) for row in cli_and_suggestions[1][:2]
    )
    unlabelled_path = sample_catalogue.write_jsonl(
        tmp_path / "new.jsonl", sample_catalogue.make_unlabelled_products(UNLABELLED_INDICES)
    )

    def apply_suggestions():
        cli("apply", unlabelled_path, "--trial", "--output", tmp_path / "links.csv")
        links = sample_catalogue.read_links(tmp_path / "links.csv")
        return {link for link, source in links.items() if source == "suggestion"}

    assert apply_suggestions() == set()
    workspace = Workspace(cli.workspace)
    with Store.open(workspace) as store:
        app = create_app(SnapshotCache(workspace, store), AccessPolicy(local_reviewer="ana"))
        client = TestClient(app, base_url="http://localhost", client=("127.0.0.1", 50000))
        for (product, scene), label, expected_status in (
            (confirmed_link, "yes", 200),
            (exempt_link, "no", 200),
            (confirmed_link, "no", 409),
        ):
            seen = {"product": product, "scene": scene.lower(), "revision": 0, "kind": "suggestion"}
            response = client.post("/api/answers", json={"label": label, "questions": [seen]})
            assert response.status_code == expected_status
    resuggested_links = {
        (row["product_id"], row["scene"]) for row in cli.get_json(*SUGGEST_COMMAND)
    }
    assert resuggested_links
    assert not resuggested_links & {confirmed_link, exempt_link}
    assert apply_suggestions() == {confirmed_link}
    cli("retire", *cli.get_rule_ids(sample_catalogue.WOOL))
    assert apply_suggestions() == {confirmed_link}
