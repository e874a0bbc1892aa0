"""Finds what changes for rules, links and decisions when the same export is read differently.

That happens in the first run of a newer reader, and when settings change how a file is read. The
check needs no knowledge of formats: it compares the products that both runs have.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from upath import UPath

from rulegen.io.parquet import read_parquet_batches
from rulegen.pipeline.guards.product_snapshot import ProductSnapshot, is_member
from rulegen.pipeline.guards.renamed_scenes import RenamedScene
from rulegen.rules.matching import RuleMatcher
from rulegen.rules.rule import Rule
from rulegen.text.formatting import format_count
from rulegen.workspace import artifacts

logger = logging.getLogger(__name__)

MAX_EDITED_FRACTION = 0.1
"""Unless both runs read the same file, staff may have edited this fraction of the products."""


@dataclass
class ReadingChanges:
    is_upgrade: bool = False
    """Whether the previous run had an older reader."""
    renamed_scenes: list[RenamedScene] = field(default_factory=list)
    """Scenes whose products now all have another key, which `scene rename` migrates."""
    compared_scenes: set[str] = field(default_factory=set)
    """The scenes that were compared, so that no other check needs to."""
    messages: list[str] = field(default_factory=list)
    """The changes that have no migration."""
    affected_rules: list[Rule] = field(default_factory=list)


def find_reading_changes(
    previous: ProductSnapshot,
    snapshot: ProductSnapshot,
    new_ids: Mapping[str, str],
    approved_rules: Sequence[Rule],
    reviewed_scenes: Collection[str],
    scene_names: Mapping[str, str],
    is_same_file: bool,
) -> ReadingChanges:
    """Compare the scenes and the matches of `approved_rules` in `previous` and in `snapshot`.

    The ids of `previous` have been replaced by `new_ids`. `reviewed_scenes` have decisions or
    predicted links, and `scene_names` has their display names. With `is_same_file`, any difference
    counts.
    """
    common_ids = set(snapshot.ids.filter(is_member(snapshot.ids, previous.ids)).to_pylist())
    tolerance = 0 if is_same_file else MAX_EDITED_FRACTION
    changes = ReadingChanges()

    new_scenes_by_id = _group_links(snapshot.read_all_links(), "product_id", "scene")
    old_ids_by_scene = _group_links(previous.links, "scene", "product_id")
    changed_scenes = set()
    for scene, product_ids in sorted(old_ids_by_scene.items()):
        if not (product_ids := product_ids & common_ids):
            continue
        changes.compared_scenes.add(scene)
        counts = Counter(key for product_id in product_ids for key in new_scenes_by_id[product_id])
        min_count = (1 - tolerance) * len(product_ids)
        if scene not in reviewed_scenes or counts[scene] >= min_count:
            continue
        # A successor is a scene that these products did not have already.
        successors = [
            key
            for key, count in counts.items()
            if count >= min_count and not product_ids <= old_ids_by_scene.get(key, set())
        ]
        if successors and counts[scene] <= tolerance * len(product_ids):
            successor = min(successors, key=lambda key: (key in old_ids_by_scene, key))
            changes.renamed_scenes.append(RenamedScene(scene, successor, counts[successor]))
        else:
            changed_scenes.add(scene)
            changes.messages.append(
                f"The scene {scene_names.get(scene, scene)} keeps {counts[scene]:,} of its "
                f"{format_count(len(product_ids), 'product')}, and no single scene has them all. "
                "Its rules, predicted links and exemptions keep this name, so repeat any "
                "`rulegen exempt` with the new one."
            )

    old_matches = _match_rules(previous.directory, approved_rules, new_ids)
    new_matches = _match_rules(snapshot.directory, approved_rules, {})
    for rule, before, after in zip(approved_rules, old_matches, new_matches, strict=True):
        before, after = before & common_ids, after & common_ids
        is_changed = len(before ^ after) > tolerance * len(before | after)
        if before != after:
            message = (
                f"The approved rule {rule.id} ({rule}) matched "
                f"{format_count(len(before), 'product')}. It loses {len(before - after):,} and "
                f"gains {len(after - before):,}, such as {min(before ^ after)!r}."
            )
            if is_changed:
                changes.messages.append(message)
            else:
                logger.warning("%s", message)
        if is_changed or rule.scene in changed_scenes:
            changes.affected_rules.append(rule)
    return changes


def describe_unmatched_ids(snapshot: ProductSnapshot, expected_ids: pa.ChunkedArray) -> list[str]:
    """Return a message if `snapshot` lacks some of `expected_ids`, which have stored links."""
    unmatched_ids = set(expected_ids.filter(~is_member(expected_ids, snapshot.ids)).to_pylist())
    if not unmatched_ids:
        return []
    return [
        "Products with predicted links or decisions that are archived or are not in this export: "
        f"{len(unmatched_ids):,}, such as {min(unmatched_ids)!r}. These keep their id. If they are "
        "still sold, run on an export that includes them."
    ]


def _group_links(links: pa.Table, key_column: str, value_column: str) -> dict[str, set[str]]:
    groups = defaultdict(set)
    for key, value in zip(
        links[key_column].to_pylist(), links[value_column].to_pylist(), strict=True
    ):
        groups[key].add(value)
    return groups


def _match_rules(
    directory: UPath, rules: Sequence[Rule], new_ids: Mapping[str, str]
) -> list[set[str]]:
    """Return the ids that each of `rules` matches in `directory`, replaced by `new_ids`."""
    matches: list[set[str]] = [set() for _ in rules]
    if not rules:
        return matches
    matcher = RuleMatcher(rules)
    for batch in read_parquet_batches(directory / artifacts.PRODUCTS, ["id", "pairs", "numbers"]):
        ids = np.array([new_ids.get(key, key) for key in batch["id"].to_pylist()], object)
        matrix = matcher.match_products(batch)
        for product_ids, indices in zip(
            matches, np.split(matrix.indices, matrix.indptr[1:-1]), strict=True
        ):
            product_ids.update(ids[indices])
    return matches
