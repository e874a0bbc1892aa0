"""Moves predicted links and link decisions to the ids that a newer reader gives their products.

`prepare` copies them, so that the run treats them as it would have under the former ids, while
`apply` still reads files as the current run did. `publish` then removes the former ids.
"""

import logging
from collections.abc import Mapping
from contextlib import suppress

import pyarrow as pa

from rulegen.pipeline.guards.product_snapshot import read_snapshot
from rulegen.pipeline.store_snapshot import edit_links
from rulegen.rules.history import IdMigration, RuleHistory
from rulegen.store import Store
from rulegen.store.link_keys import list_linked_product_ids, merge_product_ids
from rulegen.store.reviews import resolve_reviewer_name
from rulegen.workspace import Run, artifacts

logger = logging.getLogger(__name__)


def copy_links_to_new_ids(run: Run, history: RuleHistory, new_ids: Mapping[str, str]) -> None:
    """Copy the stored links from each key of `new_ids` to its value, also in the files of `run`.

    A variant's predicted link is not copied if people had given its product that scene in
    `history.previous_run`, since their link would then count as predicted.
    """
    manual_links = set()
    with suppress(OSError, KeyError, pa.ArrowException):
        links = read_snapshot(run.directory.parent / str(history.previous_run)).links
        manual_links = {
            (new_ids.get(link["product_id"], link["product_id"]), link["scene"])
            for link in links.to_pylist()
        }
    with edit_links(run, history) as store:
        stored_ids = list_linked_product_ids(store.database) & new_ids.keys()
        target_ids = {new_ids[old_id] for old_id in stored_ids}
        migration = IdMigration(
            new_ids=dict(new_ids),
            manual_links=sorted(link for link in manual_links if link[0] in target_ids),
            product_count=len(stored_ids),
        )
        run.save(artifacts.ID_MIGRATION, migration)
        _merge_ids(store, migration, keep_old_ids=True)


def remove_former_ids(run: Run, store: Store) -> None:
    """Complete the migration of the published `run`, if it has one. This is idempotent."""
    if migration := run.load_optional(artifacts.ID_MIGRATION):
        _merge_ids(store, migration, keep_old_ids=False)
        if migration.product_count:
            logger.info(
                "Products whose predicted links and decisions moved to a new id: %s",
                f"{migration.product_count:,}",
            )


def _merge_ids(store: Store, migration: IdMigration, keep_old_ids: bool) -> None:
    merge_product_ids(
        store.database,
        migration.new_ids,
        set(migration.manual_links),
        resolve_reviewer_name(None),
        keep_old_ids,
    )
