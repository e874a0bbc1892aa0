"""Builds rules and publishes synthetic runs for tests of the store."""

from datetime import UTC, datetime, timedelta

from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.selection.results import IntervalEstimate, MeasuredRule, SceneResult, SelectionResult
from rulegen.store import RunRecord

PRECISION = IntervalEstimate(value=0.8, low=0.75, high=0.85)


def make_rule(value):
    pair = Pair("value", "面料", value.lower(), shown_property="面料", shown_value=value)
    return Rule(
        "office", (pair, Pair("range", "price", low=49.5, shown_property="Price")), "Office"
    )


WOOL, SILK, ODD = map(make_rule, ["Wool", "Silk", "100% 'x'; --"])


def measured(rule, hits=9):
    return MeasuredRule(
        rule=rule, counts=RuleCounts(10, hits, 50, 3), expected_confidence=PRECISION
    )


def publish(store, day, rules, hits=9, decayed=None, **selection_fields):
    """Publish the run `run-{day}` with `rules` as its candidates, and return its record."""
    start_time = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day)
    record = RunRecord(
        f"run-{day}",
        start_time,
        start_time,
        "shop.csv",
        "abc",
        0,
        "1",
        False,
        100,
        90,
        len(rules),
        PRECISION,
        0.5,
        warnings=["小心"],
    )
    scene = SceneResult(scene="office", shown_scene="Office", links=50, rules=len(rules))
    candidates = [measured(rule, hits) for rule in rules]
    selection = SelectionResult(
        candidates=candidates, scenes=[scene], precision=PRECISION, coverage=0.5, **selection_fields
    )
    store.runs.publish(record, selection, decayed)
    return record


def get_statuses(store):
    return {stored.rule: stored.status for stored in store.rules.list_current()}
