"""A model-based test: random keys, latency, a second reviewer and a publish, on PostgreSQL.

The model reads only what a person can see. From that screen and a sequence of keys, it predicts the
rules that each key means.
"""

import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import pytest

from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule
from rulegen.store import schema
from tests.review.web.browser_input import press_keys, type_ahead, wait_until_idle

SEED = 1
STEP_COUNT = 70
# The letters of the comment would be shortcuts outside the field.
COMMENT_KEYS = ("c", *"rau", "Enter")
COMMANDS = [*"jjkxaar24", "comment"]
ACTION_KINDS = {"a": "approve", "r": "stop", "2": "score 2", "4": "score 4", "comment": "comment"}

READ_SCREEN_SCRIPT = """() => {
  const isList = !document.querySelector("article");
  const rules = [...document.querySelectorAll(".queue tbody tr, article")];
  const getText = (rule, selector) => rule.querySelector(selector).textContent;
  const getId = (rule) =>
    isList ? rule.querySelector("a").pathname.split("/").at(-1) : getText(rule, "code");
  const mapRules = (callback) => Object.fromEntries(rules.map((r) => [getId(r), callback(r)]));
  const confidenceSelector = isList ? "[data-label=Confidence]" : ".metric-value";
  return {
    is_list: isList,
    ids: rules.map(getId),
    cursor_id: rules.filter((rule) => !isList || rule.ariaCurrent).map(getId)[0] ?? null,
    selected_ids: rules.filter((rule) => rule.querySelector(":checked")).map(getId),
    statuses: mapRules((rule) => getText(rule, ".status")),
    confidences: mapRules((rule) => parseFloat(getText(rule, confidenceSelector)) / 100),
  };
}"""


class Action(NamedTuple):
    kind: str
    rule_ids: frozenset[str]


@dataclass
class Screen:
    is_list: bool
    ids: list[str]
    cursor_id: str | None
    selected_ids: list[str]
    statuses: dict[str, str]
    confidences: dict[str, float]

    def predict_actions(self, commands):
        """Return the actions that `commands` mean, if all are typed while this is displayed."""
        predict = self._predict_list_actions if self.is_list else self._predict_rule_page_actions
        return list(predict(commands))

    def _predict_rule_page_actions(self, commands):
        unavailable_statuses = {"a": ["approved"], "r": ["rejected", "retired"]}
        for command in commands:
            if self.statuses[self.cursor_id] in unavailable_statuses.get(command, []):
                continue
            if command in ACTION_KINDS:
                yield Action(ACTION_KINDS[command], frozenset(self.ids))
            if command in "jkar":
                return  # The next rule was not on screen.

    def _predict_list_actions(self, commands):
        ids, cursor_id, selected_ids = list(self.ids), self.cursor_id, set(self.selected_ids)
        for command in commands:
            if not ids:
                return
            index, target_ids = ids.index(cursor_id), frozenset(selected_ids or [cursor_id])
            is_decision = command in "ar"
            if command in "jk":
                cursor_id = ids[min(max(index + {"j": 1, "k": -1}[command], 0), len(ids) - 1)]
            elif command == "x":
                selected_ids ^= {cursor_id}
            elif (
                is_decision
                and len(target_ids) > 1
                and "decayed" in map(self.statuses.get, target_ids)
            ):
                return  # The page asks, and the test cancels.
            else:
                yield Action(ACTION_KINDS[command], target_ids)
            if is_decision:
                following_ids = [rule_id for rule_id in ids[index:] if rule_id not in target_ids]
                ids = [rule_id for rule_id in ids if rule_id not in target_ids]
                cursor_id, selected_ids = next(iter(following_ids + ids[-1:]), None), set()


@dataclass
class ActionLog:
    """Reads the rows that ana has added to the store."""

    database: object
    known_action_ids: set[str] = field(default_factory=set)

    def read_new_actions(self):
        """Return the rows of each action since the last call, oldest first."""
        with self.database.begin_read() as connection:
            rows = [
                row._asdict()
                for table in (schema.decisions, schema.scores, schema.comments)
                for row in connection.execute(table.select().filter_by(reviewer="ana"))
                if row.action not in self.known_action_ids
            ]
        self.known_action_ids |= {row["action"] for row in rows}
        rows.sort(key=lambda row: row["made_at"])
        return [list(group) for _, group in groupby(rows, key=lambda row: row["action"])]


def build_action(rows):
    if "status" in rows[0]:
        kind = "approve" if rows[0]["status"] == "approved" else "stop"
    else:
        kind = f"score {rows[0]['score']}" if "score" in rows[0] else "comment"
    return Action(kind, frozenset(row.get("rule_id") or row["item_id"] for row in rows))


def assert_decision_was_informed(shop, screen, row):
    """Assert that `screen` displayed the last decision and the metrics before `row`."""
    stored = shop.get_rule(row["rule_id"])
    previous_rows = shop.store.reviews.list_decisions(stored.id)[: row["revision"] - 1]
    if previous_rows and previous_rows[-1].reviewer == "bo":
        assert screen.statuses[stored.id].replace("decayed", "approved") == previous_rows[-1].status
    counts = shop.snapshot_cache.get_snapshot().get_rule_effect(stored).counts
    assert counts.confidence == pytest.approx(screen.confidences[stored.id], abs=0.025)


def add_rules(shop):
    scenes_by_fabric = {"wool": "office", "linen": "beach", "cotton": "casual"}
    rules = [
        Rule(scene, (Pair("value", "fabric", fabric), Pair("value", "brand", f"maker {number}")))
        for fabric, scene in scenes_by_fabric.items()
        for number in range(5)
    ]
    shop.store.rules.add_all([(rule, None) for rule in rules], "cy")


def test_every_stored_action_names_a_rule_that_was_on_screen(use_postgres, shop, base_url, page):
    rng, log, outcomes = random.Random(SEED), ActionLog(shop.store.database), Counter()
    add_rules(shop)
    press_keys(page, "q")
    undoable_action_ids, is_disturbed = [], False
    for step in range(STEP_COUNT):
        screen = Screen(**page.evaluate(READ_SCREEN_SCRIPT))
        if not screen.ids:
            all_ids = [stored.id for stored in shop.store.rules.list_current()]
            shop.store.reviews.decide(all_ids, "candidate", "bo")
            page.goto(f"{base_url}/?status=candidate")
            wait_until_idle(page)
            continue
        if step == STEP_COUNT // 2:
            shop.publish_second_run()
            is_disturbed = True
        elif rng.random() < 0.2:
            rule_id = rng.choice([screen.cursor_id, rng.choice(screen.ids)])
            shop.store.reviews.decide([rule_id], rng.choice(["approved", "rejected"]), "bo")
            is_disturbed = True

        commands = rng.choices(COMMANDS, k=rng.randint(1, 5))
        keys = [key for name in commands for key in (COMMENT_KEYS if name == "comment" else name)]
        type_ahead(page, *keys)
        if page.locator("#confirmation").is_visible():
            press_keys(page, "Escape")
        expected_actions, action_rows = screen.predict_actions(commands), log.read_new_actions()
        actions = [build_action(rows) for rows in action_rows]
        if is_disturbed:
            # Actions may be refused, or change only some of their rules, but never other rules.
            remaining_actions = iter(expected_actions)
            for action in actions:
                assert any(
                    action.kind in (expected.kind, "comment")
                    and action.rule_ids <= expected.rule_ids
                    for expected in remaining_actions
                ), (step, commands, screen)
        else:
            assert actions == expected_actions, (step, commands, screen)
        for row in (row for rows in action_rows for row in rows if "status" in row):
            assert_decision_was_informed(shop, screen, row)
        undoable_action_ids += [rows[0]["action"] for rows in action_rows]
        outcomes.update(stored=len(actions), refused=len(expected_actions) - len(actions))

        key = rng.choice(["u", "q", "Enter" if screen.is_list else "Escape", "Shift"])
        press_keys(page, key)
        if key == "q":
            is_disturbed = False
        elif key == "u" and (undo_rows := log.read_new_actions()):
            assert undo_rows[0][0]["undoes"] == undoable_action_ids.pop()
            outcomes["undone"] += 1
        elif key == "u" and "changed since" in page.inner_text("#toast"):
            undoable_action_ids.pop()
    assert outcomes["stored"] > 30 and outcomes["refused"] > 3 and outcomes["undone"] > 3, outcomes
