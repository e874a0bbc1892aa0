"""Immutable snapshots of the current run and its rules, refreshed when the store changes."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rulegen.errors import RulegenError
from rulegen.i18n.messages import Language, ResourceNotFoundError, format_reason
from rulegen.review.metrics import (
    LabelArrivals,
    RuleEffect,
    RuleSetMetrics,
    SceneRuleCoverage,
    compute_measured_metrics,
    compute_prospective_metrics,
    estimate_expected_metrics,
)
from rulegen.review.product_directory import ProductDirectory, get_linked_products_version
from rulegen.review.product_index import EMPTY_ROW_INDICES, ProductIndex, RowIndices
from rulegen.rules.reasons import CodedReason
from rulegen.store import RunRecord, Store, StoredRule
from rulegen.store.change_feed import ChangeFeed, StoreVersion
from rulegen.store.current_run import open_current_run
from rulegen.workspace import Workspace, artifacts

RELOAD_RETRY_SECONDS = 30

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PublishedRunData:
    """The data that is constant until another run is published."""

    run: RunRecord
    index: ProductIndex
    label_arrivals: LabelArrivals
    _directories: dict[object, ProductDirectory] = field(default_factory=dict)
    """The latest directory, by the version of the linked products' file."""

    def get_product_directory(self) -> ProductDirectory:
        """Return the run's products, with those that `apply` has linked up to now."""
        version = get_linked_products_version(self.index)
        if (directory := self._directories.get(version)) is None:
            self._directories.clear()
            directory = self._directories[version] = ProductDirectory(self.index)
        return directory

    def translate_reason(self, stored_text: str, language: Language) -> str:
        """Return `stored_text`, a scene's `reason` or a rule's `decay_reason`, in `language`.

        It stays in English if the run's files have no code for it, as in older releases.
        """
        if language == "en" or stored_text not in self._coded_reasons:
            return stored_text
        return format_reason(self._coded_reasons[stored_text], language)

    @cached_property
    def _coded_reasons(self) -> dict[str, CodedReason]:
        """The coded reasons in the run's files, by the text that the store has for them."""
        reasons: dict[str, CodedReason | None] = {}
        if selection := self.index.run.load_optional(artifacts.SELECTION):
            reasons |= {
                scene.reason: scene.coded_reason for scene in selection.scenes if scene.reason
            }
        if changes := self.index.run.load_optional(artifacts.CHANGES):
            reasons |= {decay.reason: decay.coded_reason for _, decay in changes.decayed}
        return {text: reason for text, reason in reasons.items() if reason}


class SceneSnapshot:
    """The rules of one scene with their metrics. It is rebuilt when any of the rules changes."""

    def __init__(
        self,
        run_data: PublishedRunData,
        scene: str,
        rules: list[StoredRule],
        exempt_rows: RowIndices,
    ) -> None:
        self.rules = rules
        self.exempt_rows = exempt_rows
        self._index = run_data.index
        self._scene = scene
        coverage = self.build_coverage()
        approved = [stored for stored in rules if stored.status == "approved"]
        candidates = [stored for stored in rules if stored.status == "candidate"]
        self.effects = {stored.id: coverage.compute_effect(stored.rule) for stored in rules}
        self.expected_metrics = estimate_expected_metrics(coverage, approved)
        self.potential_metrics = estimate_expected_metrics(coverage, approved + candidates)
        self.measured_metrics = compute_measured_metrics(
            coverage, approved, run_data.index.labelled_mask
        )
        self.prospective_metrics = compute_prospective_metrics(
            coverage, approved, run_data.label_arrivals
        )

    def estimate_metrics(self, rules: list[StoredRule]) -> RuleSetMetrics:
        """Return what `expected_metrics` would be if exactly `rules` were approved."""
        return estimate_expected_metrics(self.build_coverage(), rules)

    def build_coverage(self, excluded_rule_id: str | None = None) -> SceneRuleCoverage:
        """Return the coverage of the scene's rules other than `excluded_rule_id`.

        It is not cached, because it takes several bytes per product.
        """
        rules = [stored for stored in self.rules if stored.id != excluded_rule_id]
        return SceneRuleCoverage(self._index, self._scene, rules, self.exempt_rows)


class ReviewSnapshot:
    """The review state at one `store_version`. A request reads a single snapshot."""

    def __init__(
        self,
        store_version: StoreVersion,
        run_data: PublishedRunData,
        rules: dict[str, StoredRule],
        exempt_rows_by_scene: dict[str, RowIndices],
        previous_scenes: Mapping[str, SceneSnapshot],
    ) -> None:
        """Reuse each of `previous_scenes` whose rules and exemptions are unchanged."""
        self.store_version = store_version
        self.run_data = run_data
        self.run = run_data.run
        self.index = run_data.index
        self.rules = rules
        self.exempt_rows_by_scene = exempt_rows_by_scene
        rules_by_scene: dict[str, list[StoredRule]] = {
            key: [] for key in self.index.vocabulary.scene_names
        }
        for stored in rules.values():
            rules_by_scene.setdefault(stored.rule.scene, []).append(stored)
        self.scenes: dict[str, SceneSnapshot] = {}
        for key, scene_rules in rules_by_scene.items():
            scene = previous_scenes.get(key)
            exempt_rows = exempt_rows_by_scene.get(key, EMPTY_ROW_INDICES)
            if (
                scene is None
                or scene.rules != scene_rules
                or not np.array_equal(scene.exempt_rows, exempt_rows)
            ):
                scene = SceneSnapshot(run_data, key, scene_rules, exempt_rows)
            self.scenes[key] = scene

    @property
    def is_outdated(self) -> bool:
        """Return whether the store's current run is another one, which could not be loaded."""
        return self.run.id != self.store_version.run_id

    def get_scene(self, key: str) -> SceneSnapshot:
        """Return the scene `key`, which is empty if it has no link and no rule."""
        return self.scenes.get(key) or SceneSnapshot(self.run_data, key, [], EMPTY_ROW_INDICES)

    def get_scene_display_name(self, key: str) -> str:
        """Return the catalogue's spelling of the scene `key`, or else that of one of its rules."""
        rule_spellings = (stored.rule.shown_scene for stored in self.get_scene(key).rules)
        return self.index.vocabulary.scene_names.get(key) or next(rule_spellings, key)

    def list_rule_effects(self, rules: list[StoredRule]) -> list[RuleEffect]:
        return [self.get_rule_effect(stored) for stored in rules]

    def get_rule_effect(self, stored: StoredRule) -> RuleEffect:
        """Return the effect of `stored`, which is computed on demand if it is not current."""
        scene = self.get_scene(stored.rule.scene)
        return scene.effects.get(stored.id) or scene.build_coverage().compute_effect(stored.rule)


class SnapshotCache:
    """A thread-safe cache of the latest snapshot.

    Requests wait while a newly published run loads, so that none displays the previous one.
    """

    def __init__(self, workspace: Workspace, store: Store) -> None:
        self.workspace = workspace
        self.store = store
        self.changes = ChangeFeed(store.database)
        self._lock = threading.Lock()
        self._snapshot: ReviewSnapshot | None = None
        self._next_load_time = 0.0

    def get_snapshot(self) -> ReviewSnapshot:
        """Return a snapshot with every change in the store, except a run that cannot be loaded."""
        with self._lock:
            version = self.changes.get_version()
            snapshot = self._snapshot
            if snapshot is None or snapshot.store_version.scene_rename != version.scene_rename:
                snapshot = self._load_snapshot(version)
            run = snapshot.run
            if (run.id, run.published_at) != (version.run_id, version.published_at):
                snapshot = self._try_load_snapshot(version) or snapshot
            if snapshot.store_version != version:
                snapshot = self._update_snapshot(snapshot, version)
            self._snapshot = snapshot
            return snapshot

    def _load_snapshot(self, version: StoreVersion) -> ReviewSnapshot:
        """Build a snapshot at `version` from the files of the current run."""
        if not version.run_id:
            raise ResourceNotFoundError(
                "No run is published yet. Start one with `rulegen run CATALOGUE`."
            )
        index = ProductIndex(open_current_run(self.workspace, self.store))
        label_arrivals = LabelArrivals(self.workspace, index, self.store.runs.list_published())
        run_data = PublishedRunData(self.store.runs.get(index.run.id), index, label_arrivals)
        return ReviewSnapshot(
            version, run_data, self._read_current_rules(), self._read_exempt_rows(index), {}
        )

    def _try_load_snapshot(self, version: StoreVersion) -> ReviewSnapshot | None:
        """Return the snapshot at `version`. After a failure, return None and delay the retry."""
        if time.monotonic() < self._next_load_time:
            return None
        try:
            return self._load_snapshot(version)
        except (RulegenError, OSError) as error:
            logger.warning(
                "Run %s could not be loaded, so the previous run is still served: %s",
                version.run_id,
                error,
            )
            self._next_load_time = time.monotonic() + RELOAD_RETRY_SECONDS
            return None

    def _update_snapshot(self, snapshot: ReviewSnapshot, version: StoreVersion) -> ReviewSnapshot:
        """Return a copy of `snapshot` with the rules and exemptions of `version`."""
        previous_version = snapshot.store_version
        changed_rules = self.store.rules.get(self.changes.list_changed_rule_ids(previous_version))
        # Only the store can tell whether a rule that the run did not measure is current.
        if version.written_rule_count != previous_version.written_rule_count or not all(
            is_measured_in_run(stored, snapshot.run.id) for stored in changed_rules
        ):
            rules = self._read_current_rules()
        else:
            rules = snapshot.rules | {stored.id: stored for stored in changed_rules}
        if version.link_decision_count == previous_version.link_decision_count:
            exempt_rows = snapshot.exempt_rows_by_scene
        else:
            exempt_rows = self._read_exempt_rows(snapshot.index)
        return ReviewSnapshot(version, snapshot.run_data, rules, exempt_rows, snapshot.scenes)

    def _read_current_rules(self) -> dict[str, StoredRule]:
        return {stored.id: stored for stored in self.store.rules.list_current()}

    def _read_exempt_rows(self, index: ProductIndex) -> dict[str, RowIndices]:
        """Return, by scene, the rows of `index` whose products are exempt from it."""
        product_ids_by_scene = defaultdict(list)
        for product_id, scene in self.store.links.list_exempt():
            product_ids_by_scene[scene].append(product_id)
        return {scene: index.find_rows_by_id(ids) for scene, ids in product_ids_by_scene.items()}


def is_measured_in_run(stored: StoredRule, run_id: str) -> bool:
    """Return whether the run `run_id` measured `stored`, and did not hold it back."""
    measurement = stored.measurement
    return measurement is not None and measurement.run_id == run_id and measurement.role != "held"
