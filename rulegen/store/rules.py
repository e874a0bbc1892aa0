"""The stored rules, with their current status and measurement."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from rulegen.errors import WorkspaceError
from rulegen.rules.condition import Condition, build_condition
from rulegen.rules.decay import RemovalCounts, RuleDecay
from rulegen.rules.history import RuleHistory
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.selection.results import MeasuredRule
from rulegen.store.database import Database
from rulegen.store.records import (
    Measurement,
    StoredRule,
    estimate_to_columns,
    get_utc_now,
    read_estimate,
)
from rulegen.store.schema import (
    decisions,
    measurements,
    publications,
    rule_pairs,
    rules,
    runs,
    scores,
)

CURRENT_RUN = sa.select(publications.c.run_id).order_by(publications.c.id.desc()).limit(1)
IS_LIVE_RULE = rules.c.author.is_not(None) | sa.exists().where(
    measurements.alias().c.rule_id == rules.c.id
)
"""False for the old id of a renamed scene's rule, which stays only for its append-only logs."""


def find_rules(connection: sa.Connection, ids: Sequence[str]) -> list[StoredRule]:
    """Return the rules with `ids`, in that order, or raise `WorkspaceError` for an unknown id."""
    stored_rules = load_rules(
        connection, rules.c.id.in_(ids) & IS_LIVE_RULE, connection.scalar(CURRENT_RUN)
    )
    rules_by_id = {stored.id: stored for stored in stored_rules}
    if missing_ids := [rule_id for rule_id in ids if rule_id not in rules_by_id]:
        raise WorkspaceError(
            f"No rule has the id {', '.join(missing_ids)}. `rulegen rules` lists the ids."
        )
    return [rules_by_id[rule_id] for rule_id in dict.fromkeys(ids)]


def load_current_rules(connection: sa.Connection) -> list[StoredRule]:
    """Return the current run's candidates, and the rules that people wrote or decided on."""
    run_id = connection.scalar(CURRENT_RUN)
    selected_ids = sa.select(measurements.c.rule_id).where(
        measurements.c.run_id == run_id, measurements.c.role != "held"
    )
    decided_ids = sa.select(decisions.c.rule_id).where(
        is_last_decision(), decisions.c.status != "candidate"
    )
    is_current = (
        rules.c.id.in_(selected_ids) | rules.c.id.in_(decided_ids) | rules.c.author.is_not(None)
    )
    return load_rules(connection, is_current, run_id)


def is_last_decision() -> sa.ColumnElement[bool]:
    """Return the SQL condition that a `decisions` row has the highest revision of its rule."""
    later = decisions.alias()
    return ~sa.exists().where(
        later.c.rule_id == decisions.c.rule_id, later.c.revision > decisions.c.revision
    )


def load_rules(
    connection: sa.Connection, condition: sa.ColumnElement[bool], run_id: str | None
) -> list[StoredRule]:
    """Return the rules that satisfy `condition`, ordered by scene and descending hits.

    Each has its measurement in the run `run_id`, or else its latest one.
    """
    ids = sa.select(rules.c.id).where(condition)

    def select_rows(table: sa.Table, *conditions: Any, order: Any = None) -> sa.CursorResult:
        query = sa.select(table).where(table.c.rule_id.in_(ids), *conditions)
        return connection.execute(query.order_by(order))

    bodies = _read_bodies(select_rows(rule_pairs))
    last_decisions = {row.rule_id: row for row in select_rows(decisions, is_last_decision())}
    last_scores: dict[str, dict[str, int | None]] = defaultdict(dict)
    for row in select_rows(scores, order=scores.c.id):
        last_scores[row.rule_id][row.reviewer] = row.score

    is_baseline = sa.tuple_(measurements.c.run_id, measurements.c.rule_id).in_(
        sa.select(decisions.c.seen_run_id, decisions.c.rule_id).where(is_last_decision())
    )
    baselines = {
        row.rule_id: read_measurement(row) for row in select_rows(measurements, is_baseline)
    }
    is_in_run = measurements.c.run_id == run_id
    measurements_by_id = {
        row.rule_id: read_measurement(row) for row in select_rows(measurements, is_in_run)
    }
    rule_rows = connection.execute(sa.select(rules).where(condition)).all()
    if unmeasured_ids := [row.id for row in rule_rows if row.id not in measurements_by_id]:
        previous_query = (
            sa.select(measurements).join(runs).where(measurements.c.rule_id.in_(unmeasured_ids))
        )
        for row in connection.execute(previous_query.order_by(runs.c.started_at)):
            measurements_by_id[row.rule_id] = read_measurement(row)

    stored_rules = []
    for row in rule_rows:
        decision = last_decisions.get(row.id)
        reviewer_scores = [score for score in last_scores[row.id].values() if score is not None]
        stored_rules.append(
            StoredRule(
                id=row.id,
                rule=Rule(row.scene, tuple(bodies[row.id]), row.shown_scene),
                status=decision.status if decision else "candidate",
                revision=decision.revision if decision else 0,
                measurement=measurements_by_id.get(row.id),
                baseline=baselines.get(row.id),
                author=row.author,
                score=sum(reviewer_scores) / len(reviewer_scores) if reviewer_scores else None,
                decided_at=decision.made_at if decision else None,
            )
        )
    return sorted(
        stored_rules, key=lambda stored: (stored.rule.scene, -stored.counts.hits, stored.id)
    )


def _read_bodies(pair_rows: Iterable[sa.Row]) -> dict[str, list[Condition]]:
    """Return the conditions in the `rule_pairs` rows `pair_rows`, by rule id."""
    pairs_by_condition = defaultdict(list)
    for rule_id, _position, *fields, condition_index, min_count, is_negated in pair_rows:
        pairs_by_condition[rule_id, condition_index, min_count, is_negated].append(Pair(*fields))
    bodies = defaultdict(list)
    for (rule_id, _, min_count, is_negated), pairs in pairs_by_condition.items():
        bodies[rule_id].append(build_condition(pairs, min_count, is_negated))
    return bodies


def _build_pair_rows(rule: Rule) -> list[dict[str, Any]]:
    """Return the `rule_pairs` rows of `rule`: one for each pair of each condition."""
    rows = [
        {
            **asdict(pair),
            "condition_index": condition_index,
            "min_count": condition.min_count,
            "is_negated": condition.is_negated,
        }
        for condition_index, condition in enumerate(rule.body)
        for pair in condition.pairs
    ]
    rule_id = rule.id
    return [{"rule_id": rule_id, "position": position, **row} for position, row in enumerate(rows)]


def read_measurement(row: sa.Row) -> Measurement:
    return Measurement(
        run_id=row.run_id,
        role=row.role,
        counts=RuleCounts(row.matches, row.hits, row.scene_links, row.unlabelled_matches),
        expected_confidence=read_estimate("expected_confidence", row._mapping),
        unlike_share=row.unlike_share,
        held_reason=row.held_reason,
        decay=RuleDecay(row.decay_kind, row.decay_reason) if row.decay_kind else None,
        removals=RemovalCounts(row.returned_links, row.removed_links),
        mapping=row.mapping,
    )


class RuleRepository:
    def __init__(self, database: Database) -> None:
        self.database = database

    def list_current(self, statuses: Collection[str] | None = None) -> list[StoredRule]:
        """Return the rules of `load_current_rules`, optionally only those in `statuses`."""
        with self.database.begin_read() as connection:
            stored_rules = load_current_rules(connection)
        return [stored for stored in stored_rules if statuses is None or stored.status in statuses]

    def get(self, ids: Sequence[str]) -> list[StoredRule]:
        """Return the rules with `ids`, current or not, in that order."""
        with self.database.begin_read() as connection:
            return find_rules(connection, ids)

    def list_by_run(self, run_id: str) -> list[StoredRule]:
        """Return the rules that `run_id` measured or held back, with their current status."""
        measured_ids = sa.select(measurements.c.rule_id).where(measurements.c.run_id == run_id)
        with self.database.begin_read() as connection:
            return load_rules(connection, rules.c.id.in_(measured_ids), run_id)

    def list_measurements(self, rule_id: str) -> list[Measurement]:
        """Return the measurements of `rule_id` in all runs, oldest first."""
        query = sa.select(measurements).join(runs).where(measurements.c.rule_id == rule_id)
        with self.database.begin_read() as connection:
            return [
                read_measurement(row)
                for row in connection.execute(query.order_by(runs.c.started_at))
            ]

    def list_rule_sets(self, scene: str) -> list[set[Rule]]:
        """Return the rules of `scene` that each run measured, for the runs in start order."""
        rule_ids = sa.select(rules.c.id).where(rules.c.scene == scene)
        measurement_query = (
            sa.select(measurements.c.run_id, measurements.c.rule_id)
            .join(runs)
            .where(measurements.c.rule_id.in_(rule_ids))
            .order_by(runs.c.started_at)
        )
        with self.database.begin_read() as connection:
            measurement_rows = connection.execute(measurement_query).all()
            bodies = _read_bodies(
                connection.execute(rule_pairs.select().where(rule_pairs.c.rule_id.in_(rule_ids)))
            )
        rules_by_id = {rule_id: Rule(scene, tuple(body)) for rule_id, body in bodies.items()}
        rules_by_run = defaultdict(set)
        for run_id, rule_id in measurement_rows:
            rules_by_run[run_id].add(rules_by_id[rule_id])
        return list(rules_by_run.values())

    def add(self, rule: Rule, author: str, counts: RuleCounts | None = None) -> StoredRule:
        return self.add_all([(rule, counts)], author)[0]

    def add_all(
        self, rules_with_counts: Sequence[tuple[Rule, RuleCounts | None]], author: str
    ) -> list[StoredRule]:
        """Store the rules that `author` wrote as candidates, with counts for the current run."""
        ids = [rule.id for rule, _ in rules_with_counts]
        with self.database.begin_write() as connection:
            insert_rules(self.database, connection, [rule for rule, _ in rules_with_counts])
            has_no_author = rules.c.id.in_(ids) & rules.c.author.is_(None)
            connection.execute(rules.update().where(has_no_author).values(author=author))
            run_id = connection.scalar(CURRENT_RUN)
            measured_rules = [
                MeasuredRule(rule=rule, counts=counts)
                for rule, counts in rules_with_counts
                if counts
            ]
            if run_id and measured_rules:
                rows = [
                    build_measurement_row(run_id, "tracked", measured_rule)
                    for measured_rule in measured_rules
                ]
                connection.execute(
                    self.database.build_upsert(measurements, ["matches", "hits"]), rows
                )
            return find_rules(connection, ids)

    def list_active(self, include_candidates: bool = False) -> list[StoredRule]:
        """Return the rules that predict links. A link is attributed to its first matching rule."""
        stored_rules = self.list_current(
            ("approved", "candidate") if include_candidates else ("approved",)
        )
        return sort_by_confidence(stored_rules)

    def load_history(self) -> RuleHistory:
        """Return the current rules, decisions and scores, as the input of the next run."""
        with self.database.begin_read() as connection:
            run_id = connection.scalar(CURRENT_RUN)
            current_rules = load_current_rules(connection)
            scored_rules = load_rules(
                connection, rules.c.id.in_(sa.select(scores.c.rule_id)), run_id
            )
        return build_rule_history(run_id, current_rules, scored_rules)


def build_rule_history(
    run_id: str | None, current_rules: Iterable[StoredRule], scored_rules: Iterable[StoredRule] = ()
) -> RuleHistory:
    """Return the history after the run `run_id`, with its rules ordered by id."""
    sorted_rules = sorted(current_rules, key=lambda stored: stored.id)

    def filter_by_status(*statuses: str) -> list[Rule]:
        return [stored.rule for stored in sorted_rules if stored.status in statuses]

    return RuleHistory(
        previous_run=run_id,
        candidates=filter_by_status("candidate"),
        approved=filter_by_status("approved"),
        refused=filter_by_status("rejected", "retired"),
        written=[
            stored.rule for stored in sorted_rules if stored.author and stored.status == "candidate"
        ],
        scores=[(stored.rule, stored.score) for stored in scored_rules if stored.score is not None],
    )


def sort_by_confidence(stored_rules: Iterable[StoredRule]) -> list[StoredRule]:
    """Return `stored_rules` by descending confidence, then by descending hits, then by id."""
    return sorted(
        stored_rules, key=lambda stored: (-stored.counts.confidence, -stored.counts.hits, stored.id)
    )


def insert_rules(database: Database, connection: sa.Connection, new_rules: Iterable[Rule]) -> None:
    """Insert `new_rules`. For an existing rule, update only the display names."""
    rule_rows, pair_rows = [], []
    for rule in set(new_rules):
        rule_id, body = rule.id, " AND ".join(map(str, rule.body))
        names = {"scene": rule.scene, "shown_scene": rule.shown_scene, "shown_body": body}
        rule_rows.append({"id": rule_id, "created_at": get_utc_now(), **names})
        pair_rows += _build_pair_rows(rule)
    if rule_rows:
        connection.execute(database.build_upsert(rules, ["shown_scene", "shown_body"]), rule_rows)
        connection.execute(
            database.build_upsert(rule_pairs, ["shown_property", "shown_value"]), pair_rows
        )


def build_measurement_row(
    run_id: str, role: str, measured: MeasuredRule, decay: RuleDecay | None = None
) -> dict[str, Any]:
    """Return the `measurements` row of the rule `measured` in the run `run_id`."""
    return {
        "run_id": run_id,
        "rule_id": measured.rule.id,
        "role": role,
        **asdict(measured.counts),
        **estimate_to_columns("expected_confidence", measured.expected_confidence),
        "unlike_share": measured.unlike_share,
        "mapping": measured.mapping,
        "held_reason": getattr(measured, "reason", None),
        "decay_kind": decay and decay.kind,
        "decay_reason": decay and decay.reason,
    }
