"""Copies the store's rule history and predicted links into a run, for its stages to read.

The store and `rulegen.links` are imported lazily, since most stage processes never need them.
"""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from rulegen.rules.history import RuleHistory, RuleIdList
from rulegen.workspace import Run, Workspace, artifacts

if TYPE_CHECKING:
    from rulegen.store import Store
    from rulegen.store.links import LinkColumns


def hash_history(history: RuleHistory, store: Store) -> str:
    """Return a hash that changes with `history`, and with the links and exports in `store`."""
    link_version, exported_ids = store.links.get_version(), store.exports.list_active_rule_ids()
    text = f"{history.model_dump_json()} {link_version} {exported_ids}"
    return hashlib.sha256(text.encode()).hexdigest()


def write_store_snapshot(run: Run, history: RuleHistory, store: Store) -> None:
    """Save `history` in `run`, with the links and exported rule ids if it has a previous run."""
    run.save(artifacts.HISTORY, history)
    if not history.previous_run:
        return
    from rulegen.links.predictions import write_snapshot

    write_snapshot(run, store)
    if exported_ids := store.exports.list_active_rule_ids():
        run.save(artifacts.EXPORTED, RuleIdList(exported_ids))


def refresh_link_snapshot(run: Run, history: RuleHistory) -> None:
    """Record the links that exported rules made in the catalogue of `run`, and copy them to it.

    Without a previous run in `history`, this needs neither a store nor a manifest.
    """
    has_exported_rules = run.get_path(artifacts.EXPORTED).exists()
    has_snapshot = run.get_path(artifacts.PREDICTED_LINKS).exists()
    if not history.previous_run or (has_snapshot and not has_exported_rules):
        return
    with edit_links(run, history):
        pass


@contextmanager
def edit_links(run: Run, history: RuleHistory) -> Iterator[Store]:
    """Yield the store with the links of exported rules recorded, then copy its links to `run`.

    The changes of a trial reach only that copy.
    """
    from rulegen.links.exported import find_exported_links
    from rulegen.links.predictions import write_snapshot
    from rulegen.store import Store

    workspace, manifest = Workspace.from_run(run), run.manifest
    with Store.open(workspace) as store:
        batches: Iterable[LinkColumns] = []
        if history.previous_run and run.get_path(artifacts.EXPORTED).exists():
            previous_run = workspace.open_run(history.previous_run)
            rule_ids = run.load(artifacts.EXPORTED).root
            batches = find_exported_links(run, previous_run, store, rule_ids)
        if manifest.is_trial:
            batches = list(batches)  # Reads the catalogue before the write lock is taken.
        with store.database.discard_writes() if manifest.is_trial else nullcontext():
            for links in batches:
                store.links.record_columns(links)
            yield store
            write_snapshot(run, store)
        # Otherwise the links that this run recorded would prevent it from being resumed.
        manifest.history_hash = hash_history(history, store)
    run.save(artifacts.MANIFEST, manifest)
