"""Lists the links that a shop should remove: the stale ones, and those of retired rules."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.io.parquet import read_parquet_batches
from rulegen.links.finder import LinkFinder
from rulegen.links.keys import KeyIndex
from rulegen.links.link_files import build_link_table
from rulegen.links.outputs import recover_outputs
from rulegen.links.predictions import PredictedLinks, load_verdicts
from rulegen.store import Store, StoredRule
from rulegen.store.current_run import open_current_run
from rulegen.store.records import LinkState
from rulegen.text.normalisation import normalise_text
from rulegen.workspace import Workspace, artifacts


def find_links_to_revoke(workspace: Workspace, store: Store, rule_ids: Collection[str]) -> pa.Table:
    """Return the links of `rule_ids` that nobody confirmed and that no approved rule predicts."""
    recover_outputs(workspace, store)
    retired = {stored.id: stored.rule for stored in store.rules.get(list(rule_ids))}
    scenes = {rule.scene for rule in retired.values()}
    remaining = [
        stored
        for stored in store.rules.list_active()
        if stored.rule.scene in scenes and stored.id not in retired
    ]
    remaining_ids, exempt = {stored.id for stored in remaining}, store.links.list_exempt()
    matched = _index_matches(workspace, store, remaining)
    states = [LinkState.WRITTEN, LinkState.RETURNED, LinkState.STALE]
    links = []
    for batch in store.links.list_unconfirmed(rule_ids, states=states):
        product_ids, scene_keys, *_ = zip(*batch, strict=True)
        is_matched = matched.contains(pa.array(product_ids), pa.array(scene_keys))
        for link, is_still_matched in zip(batch, is_matched, strict=True):
            link_rule_ids = [link.rule_id, *link.other_rule_ids.split()]
            is_supported = is_still_matched or not remaining_ids.isdisjoint(link_rule_ids)
            if (link.product_id, link.scene) in exempt or not is_supported:
                rule_id = next(rule_id for rule_id in link_rule_ids if rule_id in retired)
                links.append((link.product_id, retired[rule_id].shown_scene, rule_id))
    return build_link_table(links)


def mark_listed(store: Store, links: pa.Table) -> None:
    """Record that `links` were listed for removal, so that their removal counts against no rule."""
    scenes = map(normalise_text, links["scene"].to_pylist())
    store.links.mark_listed(zip(links["product_id"].to_pylist(), scenes, strict=True))


def _index_matches(workspace: Workspace, store: Store, rules: list[StoredRule]) -> KeyIndex:
    """A rule approved after a link was written, as an edited rule is, is not recorded with it."""
    if not rules:
        return KeyIndex([])
    finder = LinkFinder(rules)
    batches = read_parquet_batches(open_current_run(workspace, store).get_path(artifacts.PRODUCTS))
    return KeyIndex(finder.find_links(products).columns[:2] for products in batches)


def find_stale_links(
    store: Store,
    links: PredictedLinks,
    is_in_shop: np.ndarray,
    is_matched: np.ndarray,
    testable_rule_ids: Collection[str],
) -> np.ndarray:
    """Return the mask of the stale links among those that `is_in_shop` flags.

    A link is stale if a person exempted it. Otherwise no rule may match it (`is_matched`), nobody
    may have confirmed it, and it must come from a rule in `testable_rule_ids`: one that was
    approved, and that is retired or whose properties the file has.
    """
    verdicts = load_verdicts(store)
    is_confirmed, is_exempt = (
        links.build_mask([verdicts.filter(pc.field("verdict") == verdict).columns[:2]])
        for verdict in ("confirmed", "exempt")
    )
    rows, rule_ids = links.list_rule_ids(is_in_shop & ~is_matched & ~is_confirmed)
    approved_ids = {stored.id for stored in store.rules.list_active()}
    is_testable, is_untestable = (
        np.bincount(rows, pc.is_in(rule_ids, pa.array(ids, pa.string())).to_numpy(), len(links)) > 0
        for ids in (set(testable_rule_ids), approved_ids - set(testable_rule_ids))
    )
    return (is_testable & ~is_untestable) | (is_in_shop & is_exempt)
