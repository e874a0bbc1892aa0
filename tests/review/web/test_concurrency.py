"""Concurrent reviewers, through the real server, on SQLite and PostgreSQL."""

import ssl
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import httpx
import pytest

from rulegen.review.web.access import build_access_policy
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule

REVIEWER_COUNT = 20
RULES_PER_REVIEWER = 3


@pytest.fixture(autouse=True)
def use_each_database(store_url, monkeypatch):
    monkeypatch.setenv("RULEGEN_STORE_URL", str(store_url))


def create_direct_transport():
    """Return a transport that ignores proxy variables and loads no certificates."""
    return httpx.HTTPTransport(verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))


def test_concurrent_decisions_are_not_lost_while_a_run_publishes(shop, start_server):
    rules = [
        Rule("casual", (Pair("word", value=f"no{number}"),))
        for number in range(REVIEWER_COUNT * RULES_PER_REVIEWER)
    ]
    shop.store.rules.add_all([(rule, None) for rule in rules], "ana")
    base_url = start_server(
        shop.snapshot_cache, build_access_policy("127.0.0.1", "", False, proxy_header="x-user")
    )
    start_barrier, contested_id = Barrier(REVIEWER_COUNT + 1), shop.rule_ids["wool"]

    def review_rules(number):
        headers = {"x-user": f"person{number}"}
        with httpx.Client(
            base_url=base_url, headers=headers, timeout=60, transport=create_direct_transport()
        ) as client:
            start_barrier.wait()
            choice = ["approve", "reject"][number % 2]
            race_response = client.post(
                "/api/decide", json={"choice": choice, "revisions": {contested_id: 0}}
            )
            client.post("/api/score", json={"rules": [contested_id], "score": 1 + number % 5})
            for rule in rules[number::REVIEWER_COUNT]:
                client.get(f"/rules/{rule.id}").raise_for_status()
                decision = {"choice": choice, "revisions": {rule.id: 0}}
                client.post("/api/decide", json=decision).raise_for_status()
            return race_response.status_code

    with ThreadPoolExecutor(REVIEWER_COUNT) as pool:
        results = pool.map(review_rules, range(REVIEWER_COUNT))
        start_barrier.wait(60)
        shop.publish_second_run()
        race_status_codes = list(results)

    assert sorted(race_status_codes) == [200] + [409] * (REVIEWER_COUNT - 1)
    (winner,) = shop.store.reviews.list_decisions(contested_id)
    assert winner.reviewer == f"person{race_status_codes.index(200)}"
    assert len(shop.store.reviews.list_scores(contested_id)) == REVIEWER_COUNT
    assert shop.get_rule("wool").score == 3
    for number, rule in enumerate(rules):
        (decision,) = shop.store.reviews.list_decisions(rule.id)
        assert decision.reviewer == f"person{number % REVIEWER_COUNT}"
        assert decision.status == ["approved", "rejected"][number % 2]
    snapshot = shop.snapshot_cache.get_snapshot()
    assert snapshot.run.id == "night2"
    assert snapshot.rules == {stored.id: stored for stored in shop.store.rules.list_current()}
