"""Moves everything that the store holds for one scene key to another key.

Rule ids are hashed from the scene key, so each rule gets a new id. Decisions and scores are
append-only: they are copied to the new id, and closed by one more row on the old id.
"""

import uuid
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from rulegen.rules.rule import Rule
from rulegen.store.database import Database
from rulegen.store.link_keys import insert_rows, move_link_decisions, move_questions
from rulegen.store.records import build_audit_columns
from rulegen.store.rules import CURRENT_RUN, IS_LIVE_RULE, insert_rules, load_rules
from rulegen.store.schema import (
    comments,
    decisions,
    exported_rules,
    label_questions,
    link_decisions,
    links_given,
    measurements,
    new_scenes,
    rules,
    scene_aliases,
    scene_renames,
    scenes,
    scores,
)


@dataclass(frozen=True)
class SceneRename:
    old_key: str
    new_key: str
    old_name: str
    new_name: str


@dataclass(frozen=True)
class RenameResult:
    rule_ids: dict[str, str]
    """The new id of each of the scene's rules, by its old id."""
    predicted_link_count: int
    exported_rule_count: int


def list_rule_scenes(database: Database) -> dict[str, str]:
    """Return the display name, by key, of the scene of every stored rule, current or not."""
    query = sa.select(rules.c.scene, rules.c.shown_scene).where(IS_LIVE_RULE)
    with database.begin_read() as connection:
        return {row.scene: row.shown_scene for row in connection.execute(query)}


def has_rename_since(database: Database, start_time: datetime) -> bool:
    """Return whether a scene was renamed after `start_time`."""
    query = sa.select(sa.exists().where(scene_renames.c.made_at > start_time))
    with database.begin_read() as connection:
        return bool(connection.scalar(query))


def write_scene_rename(
    database: Database,
    connection: sa.Connection,
    rename: SceneRename,
    reviewer: str,
    manual_product_ids: Collection[str] = (),
) -> RenameResult:
    """Apply `rename` in the transaction of `connection`.

    Where both keys have a row, that of the new key is kept. The predicted links of
    `manual_product_ids`, which people linked to either scene, are deleted.
    """
    closing_audit_columns = build_audit_columns(
        reviewer, f"The scene was renamed to {rename.new_name}."
    )
    result = RenameResult({}, 0, 0)
    if rename.old_key != rename.new_key:
        new_ids = _copy_rules(database, connection, rename)
        _move_decisions(connection, new_ids, closing_audit_columns)
        _move_scores(connection, new_ids, closing_audit_columns)
        exported_count = 0
        for old_id, new_id in new_ids.items():
            _change_key(connection, measurements.c.rule_id, old_id, new_id)
            exported_count += _change_key(connection, exported_rules.c.rule_id, old_id, new_id)
            connection.execute(comments.update().filter_by(item_id=old_id).values(item_id=new_id))
        _rename_new_scene(connection, rename)
        connection.execute(scene_aliases.delete().filter_by(alias=rename.new_key))
        connection.execute(
            scene_aliases.update().filter_by(scene=rename.old_key).values(scene=rename.new_key)
        )
        _change_key(connection, scenes.c.scene, rename.old_key, rename.new_key)
        move_link_decisions(
            connection,
            link_decisions.c.scene.in_([rename.old_key, rename.new_key]),
            lambda product_id, _: (product_id, rename.new_key),
            closing_audit_columns,
        )
        new_keys = {rename.old_key: rename.new_key}
        move_questions(connection, lambda key, scene: (key, new_keys.get(scene, scene)))
        link_count = _move_predicted_links(connection, rename, new_ids, manual_product_ids)
        result = RenameResult(new_ids, link_count, exported_count)
    for table in (rules, scenes, new_scenes, label_questions, scene_aliases):
        statement = table.update().filter_by(scene=rename.new_key)
        connection.execute(statement.values(shown_scene=rename.new_name))
    log_row = {"old_scene": rename.old_name, "new_scene": rename.new_name, "reviewer": reviewer}
    connection.execute(
        scene_renames.insert(), log_row | {"made_at": closing_audit_columns["made_at"]}
    )
    return result


def _rename_new_scene(connection: sa.Connection, rename: SceneRename) -> None:
    """Move the `new_scenes` row of `rename`. A merge with a scene of the catalogue deletes it."""
    keys = [rename.old_key, rename.new_key]
    is_in_catalogue = sa.exists().where(
        scenes.c.run_id == CURRENT_RUN.scalar_subquery(),
        scenes.c.scene.in_(keys),
        scenes.c.scene.not_in(sa.select(new_scenes.c.scene)),
    )
    if connection.scalar(sa.select(is_in_catalogue)):
        connection.execute(new_scenes.delete().where(new_scenes.c.scene.in_(keys)))
    _change_key(connection, new_scenes.c.scene, rename.old_key, rename.new_key)


def _copy_rules(
    database: Database, connection: sa.Connection, rename: SceneRename
) -> dict[str, str]:
    """Store each rule of the old scene under the new one. Return the new ids by the old ids."""
    is_selected = (rules.c.scene == rename.old_key) & IS_LIVE_RULE
    new_rules = {
        stored.id: Rule(rename.new_key, stored.rule.body, rename.new_name)
        for stored in load_rules(connection, is_selected, None)
    }
    insert_rules(database, connection, new_rules.values())
    for row in connection.execute(rules.select().where(is_selected)).all():
        target = rules.update().filter_by(id=new_rules[row.id].id)
        author = sa.func.coalesce(rules.c.author, row.author)
        connection.execute(target.values(author=author, created_at=row.created_at))
    connection.execute(rules.update().filter_by(scene=rename.old_key).values(author=None))
    return {old_id: rule.id for old_id, rule in new_rules.items()}


def _move_decisions(
    connection: sa.Connection, new_ids: Mapping[str, str], closing_audit_columns: Mapping[str, Any]
) -> None:
    """Copy each decision log to its id in `new_ids`, and reset the old id to a candidate."""
    logs, namespace = _read_logs(connection, decisions, new_ids), uuid.uuid4()
    rows = []
    for old_id, new_id in new_ids.items():
        if not (log := logs[old_id]):
            continue
        target_log = logs[new_id]
        if not target_log or target_log[-1].status == "candidate":
            first_revision = target_log[-1].revision + 1 if target_log else 1
            copies = _copy_log(log, target_log, new_id, namespace)
            rows += [
                row | {"revision": revision} for revision, row in enumerate(copies, first_revision)
            ]
        closing_values = {"revision": log[-1].revision + 1, "status": "candidate"}
        rows.append(_build_closing_row(log[-1], closing_audit_columns) | closing_values)
    insert_rows(connection, decisions, rows)


def _move_scores(
    connection: sa.Connection, new_ids: Mapping[str, str], closing_audit_columns: Mapping[str, Any]
) -> None:
    """Copy each reviewer's scores to the ids in `new_ids`, and withdraw them from the old ids."""
    logs, namespace = _read_logs(connection, scores, new_ids), uuid.uuid4()
    rows = []
    for old_id, new_id in new_ids.items():
        for reviewer in dict.fromkeys(row.reviewer for row in logs[old_id]):
            log, target_log = (
                [row for row in logs[rule_id] if row.reviewer == reviewer]
                for rule_id in (old_id, new_id)
            )
            if not target_log or target_log[-1].score is None:
                rows += _copy_log(log, target_log, new_id, namespace)
            # Only a row of the same reviewer withdraws a score.
            closing_values = {"score": None, "reviewer": reviewer}
            rows.append(_build_closing_row(log[-1], closing_audit_columns) | closing_values)
    insert_rows(connection, scores, rows)


def _read_logs(
    connection: sa.Connection, table: sa.Table, new_ids: Mapping[str, str]
) -> dict[str, list[sa.Row]]:
    """Return the rows of `table`, oldest first, for each old and new rule id."""
    query = table.select().where(table.c.rule_id.in_([*new_ids, *new_ids.values()]))
    logs = defaultdict(list)
    for row in connection.execute(query.order_by(table.c.id)):
        logs[row.rule_id].append(row)
    return logs


def _copy_log(
    log: Sequence[sa.Row], target_log: Sequence[sa.Row], new_id: str, namespace: uuid.UUID
) -> list[dict[str, Any]]:
    """Return copies, for `new_id`, of the last row of `log` and of those that `target_log` lacks.

    A scene that is renamed back already has its earlier rows. Action ids are hashed with
    `namespace`, so that undoing an action affects one rule id only.
    """
    existing_rows = {(row.made_at, row.reviewer) for row in target_log}
    rows = [row for row in log[:-1] if (row.made_at, row.reviewer) not in existing_rows]
    copies = []
    for row in [*rows, log[-1]]:
        values = {name: value for name, value in row._asdict().items() if name != "id"}
        values |= {"rule_id": new_id, "action": uuid.uuid5(namespace, row.action).hex}
        copies.append(values | {"undoes": row.undoes and uuid.uuid5(namespace, row.undoes).hex})
    return copies


def _build_closing_row(
    last_row: sa.Row, closing_audit_columns: Mapping[str, Any]
) -> dict[str, Any]:
    values = {name: value for name, value in last_row._asdict().items() if name != "id"}
    return values | {"action": uuid.uuid4().hex, "undoes": None, **closing_audit_columns}


def _move_predicted_links(
    connection: sa.Connection,
    rename: SceneRename,
    new_ids: Mapping[str, str],
    manual_product_ids: Collection[str],
) -> int:
    """Change the scene and the rule ids of the old scene's links. Return their number."""
    columns = links_given.c
    query = sa.select(columns.product_id, columns.rule_id, columns.other_rule_ids)
    changes = [
        {
            "product": row.product_id,
            "rule_id": new_ids.get(row.rule_id, row.rule_id),
            "other_rule_ids": " ".join(new_ids.get(key, key) for key in row.other_rule_ids.split()),
        }
        for row in connection.execute(query.filter_by(scene=rename.old_key))
    ]
    has_product = columns.product_id == sa.bindparam("product")
    if changes:
        statement = links_given.update().where(has_product, columns.scene == rename.old_key)
        connection.execute(statement, changes)
        _change_key(connection, columns.scene, rename.old_key, rename.new_key)
    if manual_product_ids:
        deletion = links_given.delete().where(has_product, columns.scene == rename.new_key)
        connection.execute(deletion, [{"product": key} for key in manual_product_ids])
    return len(changes)


def _change_key(
    connection: sa.Connection, column: sa.Column, old_value: str, new_value: str
) -> int:
    """Update `column`, a part of its table's primary key, and return the number of updated rows.

    A row whose new key already exists is deleted.
    """
    table, target = column.table, column.table.alias()
    other_keys = [key == target.c[key.name] for key in table.primary_key if key is not column]
    has_target = sa.exists().where(target.c[column.name] == new_value, *other_keys)
    connection.execute(table.delete().where(column == old_value, has_target))
    statement = table.update().where(column == old_value).values({column.name: new_value})
    return connection.execute(statement).rowcount
