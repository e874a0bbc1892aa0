"""The report and `runs compare` list the same changes, also after later decisions."""

import json
import shutil

import rulegen
from rulegen.cli import main
from rulegen.report.phrases import describe_changes
from rulegen.rules.condition import Negation, ValueSet
from rulegen.rules.lineage import RuleChange
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule
from rulegen.workspace import artifacts


def read_published_changes(shop):
    return shop.workspace.open_run("night2").load(artifacts.CHANGES)


def add_approved_rule(shop, scene, fabric):
    rule = Rule(scene.lower(), (Pair("value", "fabric", fabric),), scene)
    shop.store.rules.add(rule, "ana")
    shop.store.reviews.decide([rule.id], "approved", "ana")
    return rule.id


def test_rejected_and_retired_rules_are_gone_with_their_links(shop, capsys):
    retired_id = add_approved_rule(shop, "Casual", "cotton")
    new_id = add_approved_rule(shop, "Summer", "linen")
    shop.store.reviews.decide([shop.rule_ids["linen"], retired_id], "rejected", "ana")
    shop.publish_second_run()

    changes = read_published_changes(shop)
    assert changes.gone_statuses == {shop.rule_ids["linen"]: "rejected", retired_id: "retired"}
    assert [rule.id for rule in changes.new] == [new_id]
    # Of 280 products, 70 have each fabric, and half of those are loose.
    assert describe_changes(changes) == (
        "Rules since run night1: 1 new, 2 gone, 3 kept. Links: 70 gained, 105 lost. "
        "Of the rules that are gone, reviewers rejected 1 and retired 1."
    )

    shop.store.reviews.decide([shop.rule_ids["wool"], new_id], "rejected", "ana")
    shop.approve_rules("linen")
    shutil.rmtree(shop.workspace.get_run_directory("night1"))
    assert rulegen.Project(shop.workspace.location).compare("night1", "night2") == changes
    command = ["runs", "compare", "night1", "--workspace", shop.workspace.location]
    assert main([*command, "--format", "json"]) == 0
    output = capsys.readouterr()
    assert describe_changes(changes) in " ".join(output.err.split())
    reasons = {row["id"]: row.get("reason") for row in json.loads(output.out)["rules"]}
    assert reasons == {new_id: None, **changes.gone_statuses}
    assert main(command) == 0
    assert "retired" in capsys.readouterr().out


def test_a_run_is_compared_after_the_earlier_directory_is_deleted(shop):
    shop.store.reviews.decide([shop.rule_ids["linen"]], "rejected", "ana")
    shutil.rmtree(shop.workspace.get_run_directory("night1"))
    shop.publish_second_run()
    assert read_published_changes(shop).lost_link_count == 35


def test_a_changed_set_is_a_change_that_keeps_its_history_and_needs_approval(
    shop, monkeypatch, capsys
):
    wool, linen = shop.rules["wool"], shop.rules["linen"]
    cotton = Pair("value", "fabric", "cotton", shown_property="Fabric", shown_value="Cotton")
    wider = Rule("office", (ValueSet((*wool.body, cotton)),), "Office")
    narrower = Rule("beach", (*linen.body, Negation(cotton)), "Beach")
    shop.store.reviews.set_score(wool.id, 4, "bo", "Check the knitwear.")
    shop.approve_rules("linen")
    draft = {"scene": "Office", "pairs": ["Wool but not Slim"], "approve": False}
    draft_url = shop.create_client().post("/api/save", json=draft).json()["redirect_url"]
    monkeypatch.setitem(shop.rules, "wool", wider)
    monkeypatch.setitem(shop.rules, "narrower", narrower)
    shop.publish_second_run()

    changes = read_published_changes(shop)
    assert changes.changed == [RuleChange(wool, wider), RuleChange(linen, narrower)]
    assert "0 new, 0 gone, 3 kept, 2 changed" in describe_changes(changes)
    command = ["runs", "compare", "night1", "--workspace", shop.workspace.location]
    assert main([*command, "--format", "json"]) == 0
    assert [
        (row["change"], row["id"], row["previous_id"], row["added"])
        for row in json.loads(capsys.readouterr().out)["rules"]
    ] == [
        ("changed", wider.id, wool.id, ["Fabric=Cotton"]),
        ("changed", narrower.id, linen.id, ["NOT Fabric=Cotton"]),
    ]
    assert [stored.rule for stored in shop.store.rules.list_active()] == [linen]

    client = shop.create_client()
    page = client.get(f"/rules/{wider.id}").text
    for text in (
        "Adds: Fabric=Cotton.",
        "Check the knitwear.",
        "needs its own approval",
        draft_url,
    ):
        assert text in page
    assert "That version stays approved" in client.get(f"/rules/{narrower.id}").text
    assert f'href="/rules/{wider.id}"' in client.get(f"/rules/{wool.id}").text
