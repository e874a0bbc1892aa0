"""The `rulegen recommend` commands and their Python API."""

import random
import shutil

import pandas as pd
import pytest

import rulegen
from tests import sample_catalogue
from tests.fixtures.commands import CliRunner
from tests.recommend import toy_events

ID_NOT_IN_CATALOGUE = "p0039"


@pytest.fixture(scope="module")
def trained_cli(first_run, tmp_path_factory):
    """The catalogue has no scenes, so Winter comes only from the approved rule."""
    directory = tmp_path_factory.mktemp("recommend")
    cli = CliRunner(shutil.copytree(first_run.workspace, directory / "workspace"))
    cli("approve", *cli.get_rule_ids(sample_catalogue.WOOL))
    toy_events.log().to_csv(directory / "log.csv", index=False)
    catalogue = sample_catalogue.write_jsonl(
        directory / "shop.jsonl", sample_catalogue.make_unlabelled_products(range(39))
    )
    summary = cli.get_json(
        "recommend", "train", directory / "log.csv", "--catalogue", catalogue, *toy_events.QUICK
    )
    assert (summary["events"], summary["products_not_in_catalogue"], summary["repeats"]) == (
        900,
        1,
        False,
    )
    return cli


def test_policy_learns_the_sequence_and_beats_popularity(trained_cli):
    result = trained_cli.get_json("recommend", "evaluate")
    assert (result["users"], result["past_masked"]) == (150, True)
    assert result["ndcg_at_10"] > 0.75 > 0.3 > result["beside"][0]["ndcg_at_10"]


def test_product_list_yields_the_next_product_with_its_attribution(trained_cli):
    rows = trained_cli.get_json(
        "recommend", "next", "--product=p0010", "--product=p0011", "--top=40"
    )
    assert (rows[0]["product_id"], rows[0]["because"][0]) == ("p0012", "p0011")
    assert len(rows) == 37
    assert not {"p0010", "p0011", ID_NOT_IN_CATALOGUE} & {row["product_id"] for row in rows}


def test_scene_filter_uses_links_predicted_by_approved_rules(trained_cli):
    wool_ids = {
        product["id"]
        for product in sample_catalogue.make_products(range(39))
        if product["attributes"]["Fabric"] == "Wool"
    }
    rows = trained_cli.get_json("recommend", "next", "--user=nobody", "--scene=winter", "--top=40")
    assert {(row["product_id"], row["basis"]) for row in rows} == {
        (product_id, "popular") for product_id in wool_ids
    }
    assert "The nearest is Winter" in trained_cli.expect_error(
        "recommend", "next", "--user=007", "--scene=Wintre"
    )


def test_refresh_replaces_the_table_and_matches_single_queries(trained_cli, store_url, monkeypatch):
    monkeypatch.setenv("RULEGEN_STORE_URL", store_url)
    project = rulegen.Project(
        shutil.copytree(trained_cli.workspace, f"{trained_cli.workspace}-{store_url[:4]}")
    )
    for options in ({"top": 5}, {"top": 2, "scene": "Winter"}, {"top": 3}):
        assert project.recommend.refresh(**options) == 150
    table = project.sql("SELECT * FROM next_products WHERE scene IS NULL ORDER BY rank")
    user_rows, single_query = table[table["user_id"] == "007"], project.recommend.next("007", top=3)
    assert user_rows["product_id"].tolist() == single_query["product_id"].tolist()
    assert user_rows["because_1"].iloc[0] == single_query["because"][0][0]
    assert table["basis"].value_counts().to_dict() == {"history": 450, "popular": 3}
    assert len(project.sql("SELECT * FROM next_products WHERE scene = 'Winter'")) > 290


def test_repeat_purchases_are_recommended_without_a_catalogue(cli, tmp_path):
    rng, rows = random.Random(0), []
    for user in range(60):
        favourites = rng.sample(range(200), 4)
        for order in range(6):
            for product in [*rng.sample(favourites, 3), rng.randrange(200)]:
                rows.append((user, product, f"Tea no{product % 20}", f"{user}-{order}", order))
    pd.DataFrame(rows, columns=["Who", "What", "Description", "Bill", "When"]).to_parquet(
        tmp_path / "log"
    )
    columns = (
        "--user-column=who",
        "--product-column=What",
        "--time-column=When",
        "--order-column=Bill",
    )
    cli("recommend", "train", tmp_path / "log", *columns, *toy_events.QUICK)
    result = cli.get_json("recommend", "evaluate")
    assert result["ndcg_at_10"] > 0.6
    assert [baseline["method"] for baseline in result["beside"]] == [
        "popularity",
        "own most bought",
    ]
    top_row = cli.get_json("recommend", "next", "--user=0")[0]
    assert top_row["because"][0] == top_row["product_id"]
    assert top_row["title"].startswith("Tea")


def test_inferred_catalogue_works_with_rules_from_a_different_id_column(cli, tmp_path):
    rows = [
        {
            "Code": product["id"],
            "Name": "Coat",
            **product["attributes"],
            "scenes": "|".join(product["scenes"]),
        }
        for product in sample_catalogue.make_products()
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "shop.csv", index=False)
    cli.run(tmp_path / "shop.csv", "--id-column=Code")
    cli("approve", *cli.get_rule_ids(sample_catalogue.WOOL))
    log = toy_events.log()
    fabrics = {product["Code"]: product["Fabric"] for product in rows}
    log.assign(Fabric=log["sku"].map(fabrics)).to_csv(tmp_path / "log.csv", index=False)
    cli("recommend", "train", tmp_path / "log.csv", *toy_events.QUICK)
    result = cli.get_json("recommend", "next", "--user=007", "--scene=Winter")
    assert {fabrics[row["product_id"]] for row in result} == {"Wool"}


def test_missing_model_short_log_and_unrelated_catalogue_raise_errors(cli, tmp_path):
    assert "rulegen recommend train" in cli.expect_error("recommend", "evaluate")
    toy_events.log(5).to_csv(tmp_path / "few.csv", index=False)
    assert "too few" in cli.expect_error("recommend", "train", tmp_path / "few.csv")
    toy_events.log().to_csv(tmp_path / "log.csv", index=False)
    other_catalogue = sample_catalogue.write_jsonl(
        tmp_path / "other.jsonl", sample_catalogue.make_products(range(500, 530))
    )
    message = cli.expect_error(
        "recommend", "train", tmp_path / "log.csv", "--catalogue", other_catalogue
    )
    assert "none of the log's products" in message
