"""The routes of the app, through the ASGI test client."""

import re
from html import unescape

import pytest
from fastapi.testclient import TestClient

from rulegen.review.snapshot import SnapshotCache
from rulegen.review.web.access import AccessPolicy
from rulegen.review.web.app import create_app
from rulegen.store import Store


@pytest.mark.parametrize(
    ("language", "expected_word"), [("en-GB", "Overview"), ("zh-CN,zh;q=0.9", "概览")]
)
def test_every_link_pattern_resolves(shop, language, expected_word):
    shop.approve_rules("slim wool")
    shop.publish_second_run()
    client, pending_paths, visited_patterns = (
        shop.create_client(),
        ["/", "/?status=held", "/?page=9"],
        {"/report"},  # The fixture's runs have no report files.
    )
    while pending_paths:
        response = client.get(path := pending_paths.pop(), headers={"accept-language": language})
        assert response.status_code == 200, path
        if "text/html" in response.headers["content-type"]:
            assert expected_word in response.text
            assert "<script>alert" not in response.text
            assert shop.markup not in response.text
            for target in map(unescape, re.findall(r'(?:href|src)="([^"]*)"', response.text)):
                assert target.startswith("/"), "nothing comes from the internet"
                if (url_pattern := re.sub(r"=p\d+", "", target)) not in visited_patterns:
                    visited_patterns.add(url_pattern)
                    pending_paths.append(target)
    assert len(visited_patterns) > 30


def test_invalid_requests_return_client_errors(shop):
    client = shop.create_client()
    for path in ("/nowhere", "/rules/r000000000000", "/rules/x", "/product?id=x", "/?status=x"):
        response = client.get(path)
        assert (response.status_code, "<main>" in response.text) == (404, True), path
    wool_id = shop.rule_ids["wool"]
    for path, body, status_code in (
        ("score", {"rules": [wool_id], "score": 6}, 422),
        ("score", {"rules": ["r000000000000"], "score": 3}, 400),
        ("comment", {"items": [wool_id], "comment": " "}, 400),
        ("comment", {"items": [wool_id], "comment": "x" * 3000}, 422),
        ("undo", {"action": "0" * 32}, 400),
        ("save", {"pairs": ["Fit=Slim"], "approve": True}, 400),
    ):
        response = client.post(f"/api/{path}", json=body)
        assert (response.status_code, list(response.json())) == (status_code, ["message"]), path
    upload = client.post("/api/import", files={"file": ("old.xlsx", b"PK\x03\x04 cut short")})
    assert upload.status_code == 400
    assert upload.json()["message"].count("old.xlsx") >= 1


def test_scores_are_averaged_and_dequeue_only_for_their_reviewer(shop):
    wool_id = shop.rule_ids["wool"]
    for reviewer, score in (("ana", 1), ("bo", 5), ("ana", 2)):
        shop.create_client(reviewer).post("/api/score", json={"rules": [wool_id], "score": score})
    assert "mean score 3.5" in shop.create_client().get(f"/rules/{wool_id}").text
    assert wool_id not in shop.create_client("ana").get("/").text
    assert wool_id in shop.create_client("cy").get("/").text


def test_a_bulk_decision_with_one_stale_rule_changes_none(shop):
    shop.store.reviews.decide([shop.rule_ids["linen"]], "rejected", "bo")
    decision = {"choice": "approve", "revisions": dict.fromkeys(shop.rule_ids.values(), 0)}
    response = shop.create_client().post("/api/decide", json=decision)
    assert (response.status_code, response.json()["message"][:15]) == (409, "bo has just set")
    assert shop.store.rules.list_current(["approved"]) == []


@pytest.mark.parametrize(("seen_confidence", "expected_status"), [(0.9, 409), (0.76, 200)])
def test_run_published_during_a_decision_is_compared_with_the_seen_metrics(
    shop, monkeypatch, seen_confidence, expected_status
):
    stale_snapshots, wool_id = [shop.snapshot_cache.get_snapshot()], shop.rule_ids["wool"]
    shop.publish_second_run()
    get_snapshot = shop.snapshot_cache.get_snapshot
    monkeypatch.setattr(
        shop.snapshot_cache,
        "get_snapshot",
        lambda: stale_snapshots.pop() if stale_snapshots else get_snapshot(),
    )
    # Wool falls from 0.9 to 0.75, and both are within this tolerance of 0.76.
    monkeypatch.setattr("rulegen.review.seen_metrics.CONFIDENCE_TOLERANCE", 0.145)
    metrics = {wool_id: {"confidence": seen_confidence, "match_count": 60}}
    decision = {"choice": "approve", "revisions": {wool_id: 0}, "metrics": metrics}
    assert shop.create_client().post("/api/decide", json=decision).status_code == expected_status


def test_undo_conflicts_with_a_later_decision(shop):
    wool_id = shop.rule_ids["wool"]
    response = shop.create_client().post(
        "/api/decide", json={"choice": "approve", "revisions": {wool_id: 0}}
    )
    shop.create_client("bo").post(
        "/api/decide", json={"choice": "reject", "revisions": {wool_id: 1}}
    )
    path, body = response.json()["undo"]
    assert shop.create_client().post(path, json=body).status_code == 409
    assert shop.get_rule("wool").status == "retired"


def test_app_reports_that_no_run_is_published(shop, tmp_path):
    with Store(f"sqlite:///{tmp_path}/empty.sqlite") as store:
        app = create_app(SnapshotCache(shop.workspace, store), AccessPolicy(local_reviewer="ana"))
        assert "No run is published yet" in TestClient(app, "http://localhost").get("/").text
