"""Explanations of a product's scenes, from the command and the product page."""

import json

import pytest

from rulegen.cli import main
from rulegen.store import PredictedLink
from rulegen.store.links import StateChange


@pytest.fixture
def explain_scene(shop, capsys):
    def run_explain(product_id, scene):
        options = ["--workspace", shop.workspace.location, "--format", "json"]
        assert main(["explain", product_id, "--scene", scene, *options]) == 0
        (row,) = json.loads(capsys.readouterr().out)
        return row

    return run_explain


def test_reason_follows_the_link_lifecycle(shop, explain_scene):
    def post_verdict(verdict, revision):
        link = {"product": "p204", "scene": "office", "verdict": verdict, "revision": revision}
        return shop.create_client().post("/api/link", json=link)

    assert explain_scene("p204", "office")["reason"] == "candidate"
    shop.approve_rules("wool")
    assert explain_scene("p204", "OFFICE")["reason"] == "due"
    shop.store.links.record([PredictedLink("p204", "office", shop.rule_ids["wool"])])
    explanation = explain_scene("p204", "Office")
    assert (explanation["reason"], explanation["rule"]) == ("given", "Fabric=Wool => Office")
    assert 'data-verdict="confirmed"' in shop.create_client().get("/product?id=p204").text

    post_verdict("confirmed", 0)
    assert explain_scene("p204", "Office")["reason"] == "confirmed"
    assert list(shop.store.links.list_unconfirmed()) == []
    assert post_verdict("exempt", 0).status_code == 409
    path, body = post_verdict("exempt", 1).json()["undo"]
    assert explain_scene("p204", "Office")["reason"] == "exempt"
    shop.create_client().post(path, json=body)
    assert explain_scene("p204", "Office")["reason"] == "confirmed"


def test_exempt_link_is_listed_until_the_shop_removes_it(shop, explain_scene):
    shop.store.links.record([PredictedLink("p204", "office", shop.rule_ids["wool"])])
    shop.store.links.decide([("p204", "office")], "exempt", "ana")
    assert "the shop may have it" in explain_scene("p204", "Office")["explanation"]
    shop.store.links.change_states([StateChange("p204", "office", "written", "returned")])
    explanation = explain_scene("p204", "Office")
    assert (explanation["reason"], explanation["has_scene"]) == ("exempt", True)
    assert "until it takes it back" in shop.create_client().get("/product?id=p204").text
    shop.store.links.change_states([StateChange("p204", "office", "returned", "withdrawn")])
    assert not explain_scene("p204", "Office")["has_scene"]


def test_missing_pair_is_reported_with_actual_value(shop, explain_scene, capsys):
    assert explain_scene("p202", "Beach")["lacks"] == ["Fit=Loose"]
    assert (explain_scene("p4", "Office")["reason"], explain_scene("p4", "Casual")["reason"]) == (
        "linked",
        "no_rule",
    )
    assert main(["explain", "p202", "--workspace", shop.workspace.location]) == 0
    assert "Lacks: Fit=Loose (it has Slim)" in capsys.readouterr().out
    assert "Lacks “Fit=Loose”. It has Slim." in shop.create_client().get("/product?id=p202").text


def test_product_outside_the_run_is_explained_from_its_links(shop, explain_scene):
    shop.store.links.record([PredictedLink("new/1", "office", shop.rule_ids["wool"])])
    assert explain_scene("new/1", "Office")["rule_id"] == shop.rule_ids["wool"]
    assert (
        "its pairs are unknown" in shop.create_client().get("/product", params={"id": "new/1"}).text
    )


def test_unknown_product_or_scene_is_an_error(shop, capsys):
    options = ["--workspace", shop.workspace.location]
    assert main(["explain", "p999", *options]) == 1
    assert "no product p999" in capsys.readouterr().err
    assert main(["explain", "p1", "--scene", "Ofice", *options]) == 1
    assert "Office" in capsys.readouterr().err
