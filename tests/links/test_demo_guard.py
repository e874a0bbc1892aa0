"""The demo's rules apply to the demo's products only."""

import shutil

import pandas as pd
import pytest

from rulegen import Project
from rulegen.errors import WorkspaceError
from tests.fixtures.commands import CliRunner
from tests.recommend import toy_events
from tests.sample_catalogue import FAST_OPTIONS, read_links


@pytest.fixture(scope="module")
def demo_cli(tmp_path_factory):
    cli = CliRunner(tmp_path_factory.mktemp("demo"))
    cli("demo", "--products=600", *FAST_OPTIONS)
    return cli


def test_commands_refuse_another_catalogue(demo_cli, sample_catalogue_path, tmp_path):
    output_path = tmp_path / "output.parquet"
    for arguments in [
        ["apply", sample_catalogue_path, "--output", output_path],
        ["export", "pairs", sample_catalogue_path, "--output", output_path],
        ["export", "shopify", sample_catalogue_path],
        ["evaluate", sample_catalogue_path],
    ]:
        options = [] if arguments[0] == "evaluate" else ["--include-candidates"]
        assert "are the demo's" in demo_cli.expect_error(*arguments, *options)
    assert not output_path.exists()


def test_the_demos_products_are_linked_from_a_copy_and_from_a_frame(demo_cli, tmp_path):
    copy_path = shutil.copy(demo_cli.workspace / "demo/new-products.jsonl", tmp_path)
    demo_cli(
        "apply", copy_path, "--include-candidates", "--trial", "--output", tmp_path / "links.csv"
    )
    expected_count = len(read_links(tmp_path / "links.csv"))
    assert expected_count > 0

    project, products = Project(demo_cli.workspace), pd.read_json(copy_path, lines=True)
    assert len(project.apply(products, include_candidates=True, trial=True)) == expected_count
    with pytest.raises(WorkspaceError, match="are the demo's"):
        project.apply(products.assign(title="A real product"), include_candidates=True)


def test_the_matcher_accepts_only_the_demos_products(demo_cli):
    matcher = Project(demo_cli.workspace).matcher(include_candidates=True, trial=True)
    products = pd.read_json(demo_cli.workspace / "demo/new-products.jsonl", lines=True)
    linked_products = [product for product in products.to_dict("records") if matcher.match(product)]
    assert linked_products
    with pytest.raises(WorkspaceError, match="are the demo's"):
        matcher.match(linked_products[0] | {"id": "sku-1"})


def test_recommend_refuses_the_demos_rules_for_another_catalogue(
    demo_cli, sample_catalogue_path, tmp_path
):
    cli = CliRunner(shutil.copytree(demo_cli.workspace, tmp_path / "workspace"))
    cli("approve", cli.get_json("rules")[0]["id"])
    log = toy_events.log(20)
    log.assign(Description="Coat " + log["sku"]).to_csv(tmp_path / "log.csv", index=False)
    for options in ([], ["--catalogue", sample_catalogue_path]):
        message = cli.expect_error("recommend", "train", tmp_path / "log.csv", *options)
        assert "are the demo's" in message
