"""What people do about single links: list, confirm, exempt or reinstate them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

import pyarrow as pa

from rulegen.errors import RulegenError
from rulegen.io.parquet import read_parquet_batches
from rulegen.links.link_files import LINK_SCHEMA, build_link_table
from rulegen.links.outputs import recover_outputs
from rulegen.store import Store
from rulegen.store.current_run import open_current_run
from rulegen.store.links import Link
from rulegen.store.listing import build_unknown_scene_error, get_scene_names
from rulegen.store.records import LinkState
from rulegen.text.normalisation import normalise_text
from rulegen.workspace import Workspace, artifacts

LISTING_SCHEMA = LINK_SCHEMA.append(pa.field("state", pa.string()))
DEFAULT_STATES = (LinkState.WRITTEN, LinkState.RETURNED, LinkState.STALE, LinkState.REMOVED)
_SPREADSHEET_NUMBER = re.compile(r"0*(\d+?)(?:\.0+)?")


def list_unconfirmed_links(
    workspace: Workspace,
    store: Store,
    rule_ids: Collection[str] | None = None,
    product_ids: Collection[str] | None = None,
    states: Collection[str] | None = None,
) -> pa.Table:
    """Return the predicted links with no confirmation, and the removed ones, by product."""
    recover_outputs(workspace, store)
    store.rules.get(list(rule_ids or []))  # Raises for an unknown id.
    if unknown_states := set(states or ()) - set(LinkState):
        raise RulegenError(f"There is no state {min(unknown_states)}. Use {', '.join(LinkState)}.")
    scene_names, tables = get_scene_names(store), [LISTING_SCHEMA.empty_table()]
    selected_states = [LinkState(state) for state in states or DEFAULT_STATES]
    for batch in store.links.list_unconfirmed(rule_ids, product_ids, selected_states):
        rows = [
            (link.product_id, scene_names.get(link.scene, link.scene), link.rule_id, link.state)
            for link in batch
        ]
        tables.append(build_link_table(rows, LISTING_SCHEMA))
    return pa.concat_tables(tables)


def confirm_links(
    workspace: Workspace, store: Store, links: Iterable[Link], reviewer: str, comment: str = ""
) -> tuple[int, int]:
    """Confirm the predicted links among `links`. Return the numbers confirmed and skipped.

    A list that was made earlier must not overrule an exemption or a removal, so those are skipped.
    """
    recover_outputs(workspace, store)
    requested = _resolve_product_ids(_resolve_scenes(store, links), store)
    batches = store.links.list_unconfirmed(states=set(LinkState) - {LinkState.REMOVED})
    confirmable = {(link.product_id, link.scene) for batch in batches for link in batch}
    confirmed = (requested & confirmable) - store.links.list_exempt()
    store.links.decide(sorted(confirmed), "confirmed", reviewer, comment)
    return len(confirmed), len(requested) - len(confirmed)


def reinstate_links(store: Store, links: Iterable[Link]) -> int:
    """Let `apply` write the removed links among `links` again. Return their number."""
    return store.links.reinstate(_resolve_product_ids(_resolve_scenes(store, links), store))


def set_exemption(
    workspace: Workspace, store: Store, link: Link, is_exempt: bool, reviewer: str, comment: str
) -> None:
    """Exempt `link` from prediction if `is_exempt`, or else allow it to be predicted again.

    `link` is a product id and a scene name. Allowing it clears an exemption and reinstates a link
    that staff removed; a confirmation stays. Raise `RulegenError` for an unknown product or scene.
    """
    (link,) = _resolve_scenes(store, [link])
    if not is_exempt and link in store.links.list_exempt():
        store.links.decide([link], "open", reviewer, comment)
    else:
        _require_known_product(workspace, store, link[0])
    if is_exempt:
        store.links.decide([link], "exempt", reviewer, comment)
    else:
        store.links.reinstate([link])


def _resolve_scenes(store: Store, links: Iterable[Link]) -> set[Link]:
    scene_names, resolved = get_scene_names(store), set()
    for product_id, scene in links:
        if (key := normalise_text(scene)) not in scene_names:
            raise build_unknown_scene_error(scene, scene_names)
        resolved.add((product_id.strip(), key))
    return resolved


def _resolve_product_ids(links: set[Link], store: Store) -> set[Link]:
    """Restore the ids that a spreadsheet read as numbers, where only one recorded id fits."""
    recorded_ids = store.links.list_product_ids()
    ids_by_number = defaultdict(list)
    for product_id in recorded_ids:
        ids_by_number[normalise_numeric_id(product_id)].append(product_id)

    def resolve_id(product_id: str) -> str:
        candidates = ids_by_number[normalise_numeric_id(product_id)]
        return candidates[0] if len(candidates) == 1 else product_id

    return {(resolve_id(product_id), scene) for product_id, scene in links}


def normalise_numeric_id(product_id: str) -> str:
    """Return `product_id` without the zeros that a spreadsheet adds to or strips from a number."""
    match = _SPREADSHEET_NUMBER.fullmatch(product_id)
    return match[1] if match else product_id


def _require_known_product(workspace: Workspace, store: Store, product_id: str) -> None:
    if store.links.has_product(product_id):
        return
    run = open_current_run(workspace, store)
    similar_id = None
    for batch in read_parquet_batches(run.get_path(artifacts.PRODUCTS), ["id"]):
        product_ids = batch["id"].to_pylist()
        if product_id in product_ids:
            return
        similar_id = similar_id or next(
            (
                other
                for other in product_ids
                if normalise_numeric_id(other) == normalise_numeric_id(product_id)
            ),
            None,
        )
    hint = f"Did you mean {similar_id!r}?" if similar_id else "Check the id, or run on its export."
    raise RulegenError(
        f"No product has the id {product_id!r}, in run {run.id} or among the predicted links. "
        + hint
    )
