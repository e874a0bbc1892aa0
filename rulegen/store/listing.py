"""Lists rules and runs as the rows of command output and of data frames."""

from collections.abc import Collection
from typing import Any

from rulegen.errors import RulegenError
from rulegen.rules.condition import condition_to_dict
from rulegen.rules.decay import RemovalCounts
from rulegen.store import Store
from rulegen.store.records import (
    RunRecord,
    Status,
    StoredRule,
    estimate_to_columns,
    removals_to_columns,
)
from rulegen.text.formatting import format_name_list
from rulegen.text.normalisation import normalise_text
from rulegen.text.similarity import find_similar_names

RULE_COLUMNS = [
    *("id", "scene", "body", "status", "hits", "matches", "confidence", "head_coverage"),
    *("expected_confidence", "expected_confidence_low", "expected_confidence_high"),
    *("unlabelled_matches", "unlike_share", "score", "decay", "held_back"),
    *("returned_links", "removed_links", "removal_rate", "mapping"),
]


def list_rules(
    store: Store,
    statuses: Collection[str] | None = None,
    scene: str | None = None,
    held_back: bool = False,
    run_id: str | None = None,
) -> list[StoredRule]:
    """Return the current rules, or those of the run `run_id`, filtered by `statuses` and `scene`.

    With `held_back`, return the run's held-back rules instead.
    """
    record = store.runs.get(run_id) if run_id else store.runs.get_current()
    if record and (run_id or held_back):
        return filter_rules(store, store.rules.list_by_run(record.id), statuses, scene, held_back)
    return filter_rules(store, store.rules.list_current(), statuses, scene)


def filter_rules(
    store: Store,
    stored_rules: list[StoredRule],
    statuses: Collection[str] | None,
    scene: str | None,
    held_back: bool | None = None,
) -> list[StoredRule]:
    """Return the `stored_rules` that have one of `statuses`, `scene` and `held_back`, if given."""
    scene_key = scene and find_scene(store, scene)
    return [
        stored
        for stored in stored_rules
        if (not statuses or stored.status in statuses)
        and held_back in (None, _is_held_back(stored))
        and (not scene_key or stored.rule.scene == scene_key)
    ]


def find_mapping_rule_ids(store: Store, name: str, status: Status) -> list[str]:
    """Return the ids of the rules of the mapping `name` that a decision `status` applies to.

    Approving a whole mapping neither reverses a rejection nor clears a decay flag.
    """
    mapped_rules = [stored for stored in store.rules.list_current() if stored.mapping]
    rules = [
        stored
        for stored in mapped_rules
        if normalise_text(stored.mapping or "") == normalise_text(name)
    ]
    if not rules:
        names = sorted({stored.mapping or "" for stored in mapped_rules})
        hint = f"There are {format_name_list(names)}." if names else "No current rule is in one."
        raise RulegenError(f"There is no mapping {name}. {hint}")
    ids = [
        stored.id
        for stored in rules
        if stored.status in ("candidate", "approved")
        and not (status == "approved" and stored.decay)
    ]
    if not ids:
        raise RulegenError(
            f"The mapping {name} has no candidates. To change a decision, give the rules' ids."
        )
    return ids


def find_scene(store: Store, name: str) -> str:
    """Return the key of the scene `name`, or raise if `get_scene_names` does not have it."""
    display_names = get_scene_names(store)
    if normalise_text(name) in display_names:
        return normalise_text(name)
    raise build_unknown_scene_error(name, display_names)


def get_scene_names(store: Store, current_rules: list[StoredRule] | None = None) -> dict[str, str]:
    """Return the display name, by key, of each new scene, and those of the current run or rules.

    Without `current_rules`, they are read from `store`.
    """
    record = store.runs.get_current()
    if current_rules is None:
        current_rules = store.rules.list_current()
    display_names = {stored.rule.scene: stored.rule.shown_scene for stored in current_rules}
    display_names |= store.new_scenes.get_names()
    return display_names | {
        result.scene: result.shown_scene
        for result in store.runs.list_scenes(record.id if record else "")
    }


def build_unknown_scene_error(name: str, display_names: dict[str, str]) -> RulegenError:
    """Return the error for the unknown scene `name`, with the nearest of `display_names`."""
    nearest = find_similar_names(name, display_names.values(), min_similarity=0)
    hint = f" The nearest is {nearest[0]}." if nearest else ""
    return RulegenError(f"There is no scene {name}.{hint}")


def rule_to_dict(stored: StoredRule) -> dict[str, Any]:
    """Return `stored` as a row of `RULE_COLUMNS`."""
    counts, measurement = stored.counts, stored.measurement
    expected_confidence = measurement.expected_confidence if measurement else None
    return {
        "id": stored.id,
        "scene": stored.rule.shown_scene,
        "body": list(map(str, stored.rule.body)),
        "status": stored.status,
        "hits": counts.hits,
        "matches": counts.matches,
        "confidence": counts.confidence if counts.matches else None,
        "head_coverage": counts.head_coverage,
        **estimate_to_columns("expected_confidence", expected_confidence),
        "unlabelled_matches": counts.unlabelled_matches,
        "unlike_share": measurement and measurement.unlike_share,
        "score": stored.score,
        "decay": stored.decay and stored.decay.reason,
        "held_back": measurement.held_reason if measurement and _is_held_back(stored) else None,
        **removals_to_columns(measurement.removals if measurement else RemovalCounts()),
        "mapping": stored.mapping,
    }


def rule_to_structured_dict(stored: StoredRule) -> dict[str, Any]:
    """Return `rule_to_dict` with the nested field `conditions`, for JSON and data frames."""
    return rule_to_dict(stored) | {"conditions": list(map(condition_to_dict, stored.rule.body))}


def run_to_dict(record: RunRecord, state: str) -> dict[str, Any]:
    """Return `record` as a row of `rulegen runs`, with the given `state`."""
    return {
        "id": record.id,
        "state": state,
        "started_at": record.started_at,
        "products": record.products,
        "labelled": record.labelled,
        "candidates": record.candidates,
        **estimate_to_columns("precision", record.precision),
        "coverage": record.coverage,
        "catalogue": record.catalogue,
    }


def _is_held_back(stored: StoredRule) -> bool:
    measurement = stored.measurement
    return stored.status == "candidate" and measurement is not None and measurement.role == "held"
