from datetime import UTC, datetime

import pytest

from rulegen.query import run_query
from rulegen.rules.decay import RuleDecay
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.selection.results import (
    HeldBackRule,
    IntervalEstimate,
    MeasuredRule,
    SceneResult,
    SelectionResult,
)
from rulegen.store import PredictedLink, RunRecord
from rulegen.workspace import Workspace


def make_value_pair(name, text):
    return Pair("value", name.lower(), text.lower(), None, None, name, text)


PRICE = Pair("range", "price", low=49.9, shown_property="Price")
RULES = {
    "wool": Rule("office", (make_value_pair("Fabric", "Wool"), PRICE), "Office"),
    "tent": Rule("露营", (Pair("word", value="帐篷", shown_value="帳篷"),), "露營"),
    "slim": Rule("office", (make_value_pair("Fit", "Slim"),), "Office"),
    "new": Rule("office", (Pair("has", "collar", shown_property="Collar"),), "Office"),
    "dropped": Rule("office", (make_value_pair("Brand", "Gone"),), "Office"),
    "held": Rule("office", (make_value_pair("Brand", "Held"),), "Office"),
    "written": Rule("gift", (make_value_pair("Fabric", "Silk"),), "Gift"),
}


def make_measured_rule(name, hits, matches=40):
    return MeasuredRule(rule=RULES[name], counts=RuleCounts(matches, hits, 100, 7))


def publish_run(store, day, coverage, decayed=None, **rules):
    timestamp = datetime(2026, 3, day, 2, 30, 15, 999_999, tzinfo=UTC)
    precision = IntervalEstimate(value=0.812, low=0.75, high=1.0)
    scenes = [
        SceneResult(scene="office", shown_scene="Office", links=100, rules=2, precision=precision),
        SceneResult(scene="gift", shown_scene="Gift", links=3, rules=0, reason="Too few links."),
    ]
    record = RunRecord(
        f"night-{day}", timestamp, timestamp, "shop.csv", "hash", 0, "1", False, 500, 400 + day, 3,
        precision, coverage,
    )  # fmt: skip
    selection = SelectionResult(scenes=scenes, precision=precision, coverage=coverage, **rules)
    store.runs.publish(record, selection, decayed)


@pytest.fixture
def rule_ids(store):
    """Fill the store with two runs and two reviewers' decisions, and return rule ids by name."""
    rule_ids = {name: rule.id for name, rule in RULES.items()}
    first_candidates = [
        make_measured_rule("wool", 36),
        make_measured_rule("tent", 30),
        make_measured_rule("slim", 28),
    ]
    publish_run(store, 1, 0.5, candidates=[*first_candidates, make_measured_rule("dropped", 29)])
    store.reviews.decide([rule_ids["wool"], rule_ids["tent"]], "approved", "ann", "Checked.")
    store.reviews.decide([rule_ids["slim"]], "rejected", "bo")
    store.reviews.undo(store.reviews.decide([rule_ids["dropped"]], "approved", "bo"), "bo")
    for name, score, reviewer in [
        ("wool", 1, "ann"),
        ("wool", 5, "ann"),
        ("wool", 2, "bo"),
        ("tent", 4, "ann"),
        ("tent", 1, "bo"),
        ("tent", None, "bo"),
    ]:
        store.reviews.set_score(rule_ids[name], score, reviewer)
    store.rules.add(RULES["written"], "ann")
    publish_run(
        store,
        2,
        0.625001,
        {rule_ids["wool"]: RuleDecay("fallen", "It fell.")},
        candidates=[make_measured_rule("new", 32)],
        tracked=[make_measured_rule("wool", 24), make_measured_rule("tent", 30)],
        held_back=[HeldBackRule(rule=RULES["held"], counts=RuleCounts(0, 0, 0), reason="Unlike.")],
    )
    store.links.record(
        PredictedLink(product, "office", rule_ids["wool"]) for product in ("a", "b", "c")
    )
    store.links.record([PredictedLink("a", "露营", rule_ids["tent"])])
    store.links.decide([("a", "office"), ("b", "office")], "exempt", "ann")
    store.links.decide([("b", "office")], "open", "bo")
    store.links.decide([("a", "露营")], "confirmed", "bo")
    return rule_ids


@pytest.fixture
def fetch_records(store, store_url, tmp_path):
    def fetch(query, url=store_url):
        with run_query(Workspace(tmp_path), query, url) as rows:
            return [dict(zip(rows.columns, row, strict=True)) for row in rows.values]

    return fetch
