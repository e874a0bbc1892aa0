"""Lists and changes the keys, product id and scene, of predicted links, decisions and questions."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from itertools import batched
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from rulegen.store.database import Database
from rulegen.store.links import LABELS_BY_VERDICT, format_link_id, select_by_verdict
from rulegen.store.records import build_audit_columns
from rulegen.store.schema import comments, label_questions, link_decisions, links_given

type LinkKey = tuple[str, str]

LINK_KEY_SCHEMA = pa.schema([("product_id", pa.string()), ("scene", pa.string())])
BATCH_SIZE = 5_000


def read_predicted_links(database: Database) -> pa.Table:
    """Return the `product_id` and `scene` of every predicted link."""
    return _read_link_keys(database, sa.select(links_given.c.product_id, links_given.c.scene))


def read_decided_links(database: Database) -> pa.Table:
    """Return the `product_id` and `scene` of every link that is confirmed or exempt."""
    return _read_link_keys(database, select_by_verdict("confirmed", "exempt"))


def change_product_ids(database: Database, new_ids: Mapping[str, str], reviewer: str) -> None:
    """Move predicted links, link decisions and questions from each key of `new_ids` to its value.

    Where both ids have a row for one scene, that of the old id is kept, since it is the earlier.
    """
    with database.begin_write() as connection:
        for old_ids in batched(new_ids, BATCH_SIZE, strict=False):
            _move_rows(connection, links_given, {old_id: new_ids[old_id] for old_id in old_ids})
            move_link_decisions(
                connection,
                link_decisions.c.product_id.in_([*old_ids, *(new_ids[key] for key in old_ids)]),
                lambda product_id, scene: (new_ids.get(product_id, product_id), scene),
                build_audit_columns(reviewer, "The product's id changed."),
            )
        move_questions(connection, lambda key, scene: (new_ids.get(key, key), scene))


def list_linked_product_ids(database: Database) -> set[str]:
    """Return the ids that have a predicted link, a link decision or a question."""
    tables = (links_given, link_decisions, label_questions)
    with database.begin_read() as connection:
        return set(
            connection.scalars(sa.union(*(sa.select(table.c.product_id) for table in tables)))
        )


def merge_product_ids(
    database: Database,
    new_ids: Mapping[str, str],
    manual_links: Collection[LinkKey],
    reviewer: str,
    keep_old_ids: bool,
) -> None:
    """Merge the rows of each key of `new_ids` into those of its value, which keys may share.

    A predicted link is omitted if the new id has one for that scene, or if it is in
    `manual_links`. Of several decisions, the latest wins. `keep_old_ids` copies instead of moving.
    """
    stored_ids = sorted(list_linked_product_ids(database) & new_ids.keys())
    audit_columns = build_audit_columns(reviewer, "The product's id changed.")
    with database.begin_write() as connection:
        for old_ids in batched(stored_ids, BATCH_SIZE, strict=False):
            target_ids = sorted({new_ids[old_id] for old_id in old_ids})
            columns = links_given.c
            query = sa.select(columns.product_id, columns.scene)
            query = query.where(columns.product_id.in_(target_ids))
            existing_keys = set(map(tuple, connection.execute(query)))
            has_old_id, new_rows = columns.product_id.in_(old_ids), []
            query = links_given.select().where(has_old_id).order_by(columns.product_id)
            for row in connection.execute(query):
                key = new_ids[row.product_id], row.scene
                if key not in existing_keys and key not in manual_links:
                    existing_keys.add(key)
                    new_rows.append(row._asdict() | {"product_id": key[0]})
            insert_rows(connection, links_given, new_rows)
            if not keep_old_ids:
                connection.execute(links_given.delete().where(has_old_id))
            move_link_decisions(
                connection,
                link_decisions.c.product_id.in_([*old_ids, *target_ids]),
                lambda product_id, scene: (new_ids.get(product_id, product_id), scene),
                None if keep_old_ids else audit_columns,
            )
        if not keep_old_ids:
            # Questions are not copied, since an answer would then enter an estimate twice.
            move_questions(connection, lambda key, scene: (new_ids.get(key, key), scene))


def move_questions(connection: sa.Connection, get_new_key: Callable[[str, str], LinkKey]) -> None:
    """Give each question the key `get_new_key(product_id, scene)`, after `move_link_decisions`.

    Of the chosen questions of one kind that then share a key, one is kept, with the verdict on
    that key as its answer. Moved answers can no longer be undone. Comments move too.
    """
    _move_link_comments(connection, get_new_key)
    columns = label_questions.c
    query = sa.select(columns.id, columns.product_id, columns.scene, columns.kind, columns.draw_id)
    rows = connection.execute(query.order_by(columns.id)).all()
    new_keys = {row.id: get_new_key(row.product_id, row.scene) for row in rows}
    target_keys = {
        new_keys[row.id] for row in rows if new_keys[row.id] != (row.product_id, row.scene)
    }
    if not target_keys:
        return
    decision_query = link_decisions.select().order_by(link_decisions.c.revision)
    verdicts = {
        (row.product_id, row.scene): row.verdict for row in connection.execute(decision_query)
    }
    chosen_questions = set()
    for row in rows:
        if (key := new_keys[row.id]) not in target_keys:
            continue
        values: dict[str, Any] = {"product_id": key[0], "scene": key[1], "action": None}
        if row.draw_id is None:
            if (key, row.kind) in chosen_questions:
                connection.execute(label_questions.delete().filter_by(id=row.id))
                continue
            chosen_questions.add((key, row.kind))
            values["answer"] = LABELS_BY_VERDICT[verdicts.get(key, "open")]
        connection.execute(label_questions.update().filter_by(id=row.id).values(values))


def move_link_decisions(
    connection: sa.Connection,
    condition: sa.ColumnElement[bool],
    get_new_key: Callable[[str, str], LinkKey],
    closing_audit_columns: Mapping[str, Any] | None,
) -> None:
    """Append each link's last decision under `get_new_key(product_id, scene)`, and reopen the old.

    `condition` selects the rows of both the old and the new keys. If both have a decision in
    force, the later one wins. The rows that reopen the old keys get `closing_audit_columns`. If
    that is None, the old keys keep their decisions.
    """
    query = link_decisions.select().where(condition).order_by(link_decisions.c.revision)
    last_rows = {(row.product_id, row.scene): row._asdict() for row in connection.execute(query)}
    new_rows = []
    for key, row in list(last_rows.items()):
        new_key = get_new_key(*key)
        if new_key == key or row["verdict"] == "open":
            continue
        if closing_audit_columns is not None:
            closing_values = {"revision": row["revision"] + 1, "verdict": "open"}
            new_rows.append({**row, **closing_values, **closing_audit_columns})
        target = last_rows.get(new_key)
        if target is None or target["verdict"] == "open" or target["made_at"] < row["made_at"]:
            revision = target["revision"] + 1 if target else 1
            new_values = {"product_id": new_key[0], "scene": new_key[1], "revision": revision}
            last_rows[new_key] = row | new_values
            new_rows.append(last_rows[new_key])
    insert_rows(connection, link_decisions, new_rows)


def insert_rows(connection: sa.Connection, table: sa.Table, rows: Iterable[dict]) -> None:
    """Insert `rows`, which may be empty, into `table`."""
    for batch in batched(rows, BATCH_SIZE, strict=False):
        connection.execute(table.insert(), list(batch))


def _move_link_comments(
    connection: sa.Connection, get_new_key: Callable[[str, str], LinkKey]
) -> None:
    """Give each comment whose item is a link the id of `get_new_key(product_id, scene)`."""
    query = sa.select(comments.c.item_id).distinct().where(comments.c.item_id.startswith("["))
    for item_id in connection.scalars(query).all():
        with suppress(ValueError, TypeError, RecursionError):  # Clients choose item ids.
            new_id = format_link_id(get_new_key(*json.loads(item_id)))
            if new_id != item_id:
                statement = comments.update().filter_by(item_id=item_id)
                connection.execute(statement.values(item_id=new_id))


def _move_rows(connection: sa.Connection, table: sa.Table, new_ids: Mapping[str, str]) -> None:
    """Change each `product_id` in `table` by `new_ids`, replacing rows that have the new key."""
    has_old_id = table.c.product_id.in_(list(new_ids))
    rows = [
        row._asdict() | {"product_id": new_ids[row.product_id]}
        for row in connection.execute(table.select().where(has_old_id))
    ]
    if not rows:
        return
    connection.execute(table.delete().where(has_old_id))
    has_new_key = sa.and_(
        table.c.product_id == sa.bindparam("new_id"), table.c.scene == sa.bindparam("new_scene")
    )
    new_keys = [{"new_id": row["product_id"], "new_scene": row["scene"]} for row in rows]
    connection.execute(table.delete().where(has_new_key), new_keys)
    insert_rows(connection, table, rows)


def _read_link_keys(database: Database, query: sa.Select) -> pa.Table:
    tables = [LINK_KEY_SCHEMA.empty_table()]
    with database.begin_read() as connection:
        for rows in connection.execute(query.execution_options(yield_per=BATCH_SIZE)).partitions():
            tables.append(pa.table(list(zip(*rows, strict=True)), schema=LINK_KEY_SCHEMA))
    return pa.concat_tables(tables)
