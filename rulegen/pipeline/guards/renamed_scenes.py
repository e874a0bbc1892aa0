"""Finds scenes whose products a new catalogue lists under another scene name."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.pipeline.guards.product_snapshot import ProductSnapshot, is_member
from rulegen.store.link_keys import LINK_KEY_SCHEMA

MAX_RETAINED_FRACTION = 0.2
MIN_RENAMED_FRACTION = 0.5
MIN_MERGED_FRACTION = 0.8
# With fewer products, a rename is indistinguishable from an edit of those products.
MIN_PRODUCT_COUNT = 3


@dataclass(frozen=True)
class RenamedScene:
    old_scene: str
    new_scene: str
    product_count: int
    """The products that had `old_scene` and now have `new_scene`."""


def find_renamed_scenes(
    previous: ProductSnapshot | None,
    snapshot: ProductSnapshot,
    predicted_links: pa.Table,
    previous_scenes: Collection[str],
    reviewed_scenes: Collection[str],
) -> list[RenamedScene]:
    """Return the scenes that lost nearly all their products in `snapshot` to one other scene.

    A scene's products are those that people linked in `previous`, or else its `predicted_links`.
    `previous_scenes` had links in the current run. A scene in `reviewed_scenes` has decisions or
    predicted links, and is reported however few products it has.
    """
    previous_links = previous.links if previous else LINK_KEY_SCHEMA.empty_table()
    previous_links = previous_links.filter(is_member(previous_links["product_id"], snapshot.ids))
    manual_scenes = _count_by_scene(previous_links).keys()
    predicted_only = predicted_links.filter(~_has_scene(predicted_links, manual_scenes))
    predicted_only = predicted_only.filter(is_member(predicted_only["product_id"], snapshot.ids))
    old_links = pa.concat_tables([previous_links, predicted_only])
    manual_counts = _count_by_scene(snapshot.links)
    # Only these scenes are joined, because a join of all links takes several times their memory.
    shrunken_counts = {
        scene: count
        for scene, count in _count_by_scene(old_links).items()
        if manual_counts[scene] <= MIN_RENAMED_FRACTION * count
    }
    old_links, links = (
        table.filter(_has_scene(table, shrunken_counts))
        for table in (old_links, snapshot.read_all_links())
    )
    retained_counts = _count_by_scene(
        old_links.join(links, LINK_KEY_SCHEMA.names, join_type="left semi")
    )

    renamed_scenes = []
    for old_scene, old_count in sorted(shrunken_counts.items()):
        if retained_counts[old_scene] > MAX_RETAINED_FRACTION * old_count:
            continue
        product_ids = _get_product_ids(old_links, old_scene)
        min_count = 1 if old_scene in reviewed_scenes else MIN_PRODUCT_COUNT
        new_links = snapshot.links.filter(is_member(snapshot.links["product_id"], product_ids))
        matches = []
        for new_scene, count in _count_by_scene(new_links).items():
            if new_scene == old_scene or count < max(MIN_RENAMED_FRACTION * old_count, min_count):
                continue
            if new_scene in previous_scenes:
                is_match = old_scene in manual_scenes and _is_merged(
                    product_ids, new_scene, previous_links, new_links
                )
            else:
                is_match = previous is None or _is_specific(
                    [product_ids, _get_product_ids(predicted_links, old_scene)],
                    _get_product_ids(snapshot.links, new_scene),
                    previous.ids,
                )
            if is_match:
                matches.append((new_scene not in previous_scenes, count, new_scene))
        if matches:
            _, count, new_scene = max(matches)
            renamed_scenes.append(RenamedScene(old_scene, new_scene, count))
    return renamed_scenes


def _is_specific(old_ids: list[pa.Array], new_ids: pa.Array, previous_ids: pa.Array) -> bool:
    """Return whether most known products of the new scene, `new_ids`, are among `old_ids`."""
    had_old_scene = is_member(new_ids, pa.concat_arrays(old_ids))
    is_known = had_old_scene | is_member(new_ids, previous_ids)
    return bool(had_old_scene.sum() >= MIN_RENAMED_FRACTION * is_known.sum())


def _is_merged(
    product_ids: pa.Array, scene: str, previous_links: pa.Table, links: pa.Table
) -> bool:
    """Return whether nearly all `product_ids` that lacked the existing `scene` have gained it."""
    lacked_scene = ~is_member(product_ids, _get_product_ids(previous_links, scene))
    gained_count = (lacked_scene & is_member(product_ids, _get_product_ids(links, scene))).sum()
    return bool(gained_count >= max(MIN_MERGED_FRACTION * lacked_scene.sum(), MIN_PRODUCT_COUNT))


def _has_scene(links: pa.Table, scenes: Collection[str]) -> np.ndarray:
    return is_member(links["scene"], pa.array(list(scenes), pa.string()))


def _get_product_ids(links: pa.Table, scene: str) -> pa.Array:
    return pc.unique(links.filter(pc.field("scene") == scene)["product_id"])


def _count_by_scene(links: pa.Table) -> Counter[str]:
    rows = pc.value_counts(links["scene"]).to_pylist()
    return Counter({row["values"]: row["counts"] for row in rows})
