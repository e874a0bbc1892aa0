"""Wrong and missing links: their ranking, their reasons, and their way out through `apply`."""

import random

import numpy as np
import pytest
from scipy.sparse import csr_array

from rulegen.links.label_queue.issue_ranking import LabelMatrices, find_evidence, rank_label_issues
from rulegen.rules.pair import Pair
from rulegen.workspace import artifacts
from tests.fixtures.commands import CliRunner
from tests.sample_catalogue import VALUES, read_links, write_jsonl

SCENES_BY_TYPE = {"Dress": "Dresses", "Boot": "Shoes", "Sandal": "Shoes", "Coat": "Outerwear"}
WRONG_LINKS = {(f"p{number}", "Shoes") for number in (0, 4, 8, 12, 16)}
MISSING_LINK = "p3", "Winter"


def build_product(number):
    rng, product_type = random.Random(number), list(SCENES_BY_TYPE)[number % 4]
    product_id, scenes = f"p{number}", {SCENES_BY_TYPE[product_type]}
    if product_type == "Coat" and product_id != MISSING_LINK[0]:
        scenes.add("Winter")
    scenes |= {scene for wrong_id, scene in WRONG_LINKS if wrong_id == product_id}
    attributes = {name: rng.choice(values) for name, values in VALUES.items()}
    attributes["Type"] = product_type
    return {"id": product_id, "title": "Item", "attributes": attributes, "scenes": sorted(scenes)}


def list_issues(cli, *arguments):
    rows = cli.get_json("label", "next", "--kind=label-issue", *arguments)
    return {(row["product_id"], row["scene"]): row for row in rows}


def test_five_dresses_tagged_as_shoes_come_first_and_leave_only_by_an_answer(tmp_path):
    cli = CliRunner(tmp_path / "workspace")
    catalogue = write_jsonl(tmp_path / "shop.jsonl", map(build_product, range(600)))
    cli.run(catalogue, "--run-id=first")
    cache_directory = cli.workspace / "runs" / "first" / artifacts.LABEL_QUEUE_CACHE
    assert not cache_directory.exists()

    issues = list_issues(cli, "--limit=6")
    assert issues.keys() == WRONG_LINKS | {MISSING_LINK}
    assert issues["p0", "Shoes"]["linked"] and issues["p0", "Shoes"]["probability"] < 0.2
    assert issues["p0", "Shoes"]["reason"] == (
        "4 of 149 other products with Type=Dress have this scene."
    )
    assert not issues[MISSING_LINK]["linked"]
    assert issues[MISSING_LINK]["reason"].startswith("149 of 149 other products with Type=Coat")
    assert list(list_issues(cli, "--scene=winter", "--limit=1")) == [MISSING_LINK]

    (cache_path,) = cache_directory.iterdir()
    cache_path.write_bytes(b"damaged")
    assert list(list_issues(cli, "--limit=6")) == list(issues)

    answers = tmp_path / "answers.csv"
    answers.write_text("product_id,scene,label\np0,Shoes,no\np4,Shoes,yes\np3,Winter,yes\n")
    cli("label", "submit", answers)
    assert list_issues(cli, "--limit=3").keys() == WRONG_LINKS - {("p0", "Shoes"), ("p4", "Shoes")}
    output, removals = tmp_path / "add.csv", tmp_path / "remove.csv"
    cli("apply", catalogue, "--output", output, "--removals", removals)
    assert list(read_links(output)) == [MISSING_LINK]
    assert list(read_links(removals)) == [("p0", "Shoes")]


def build_labels(links, unknown=None, folds=None):
    """Return 200 products that have the pair 0 if their row is even, and else the pair 1."""
    pair_matrix = csr_array(np.eye(2, dtype=bool)[np.arange(200) % 2])
    unknown = csr_array(np.zeros_like(links) if unknown is None else unknown)
    folds = np.arange(200) % 5 if folds is None else folds
    return LabelMatrices(pair_matrix, csr_array(links), unknown, unknown, folds)


def test_predicted_links_are_neither_issues_nor_evidence():
    links = np.eye(2, dtype=bool)[np.arange(200) % 2]
    unknown = np.zeros_like(links)
    unknown[40::2, 0] = True
    links[unknown] = links[0, 0] = False
    labels = build_labels(links, unknown)
    issues = rank_label_issues(labels)
    assert issues.loc[0, ["row", "scene"]].tolist() == [0, 0]
    assert issues.loc[0, "probability"] > 0.8
    assert not unknown[issues["row"], issues["scene"]].any()
    evidence = find_evidence(labels, issues, [Pair("value", "type", value) for value in "ab"])
    assert evidence.loc[0].tolist() == [0, 19, 19]


def test_a_group_is_no_evidence_for_itself():
    links = np.zeros((200, 1), bool)
    links[:60:2] = True
    folds = np.where(links[:, 0], 0, 1 + np.arange(200) // 2 % 4)
    issues = rank_label_issues(build_labels(links, folds=folds))
    assert set(issues["row"][:30]) == set(range(0, 60, 2))
    assert issues["probability"][:30].max() < 0.02


@pytest.mark.parametrize(("has_links", "fold_count"), [(False, 5), (True, 1)])
def test_no_evidence_gives_no_issue(has_links, fold_count):
    labels = build_labels(np.full((200, 1), has_links), folds=np.arange(200) % fold_count)
    issues = rank_label_issues(labels)
    assert issues.empty
    assert find_evidence(labels, issues, [Pair("has", "a"), Pair("has", "b")]).empty
