"""Predicts the links of one product at a time, without Spark."""

import logging
import threading
import uuid
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rulegen.catalogue.product import PreparedProduct, ProductPreparer
from rulegen.catalogue.schema import SCENES_PROPERTY
from rulegen.catalogue.schema_drift import get_property_name
from rulegen.errors import CatalogueError, WorkspaceError
from rulegen.links.demo_guard import DemoGuard
from rulegen.links.outputs import recover_outputs
from rulegen.links.predictions import PredictedLinks
from rulegen.links.recording import LinkHistory, SceneData, validate_product_ids
from rulegen.links.run_schema import load_run_schema
from rulegen.rules.rule import Rule
from rulegen.store import Store, StoredRule
from rulegen.store.current_run import open_current_run
from rulegen.store.links import Link, PredictedLink
from rulegen.text.normalisation import normalise_text
from rulegen.workspace import Workspace

FLUSH_DELAY_SECONDS = 0.5

logger = logging.getLogger(__name__)


class NewLink(NamedTuple):
    """A predicted scene, and the id of the first rule that predicts it."""

    scene: str
    rule_id: str


class ProductMatcher:
    """A thread-safe matcher over a snapshot of the rules and exemptions at its creation."""

    def __init__(self, workspace: Workspace, include_candidates: bool, dry_run: bool) -> None:
        with Store.open(workspace, create=False) as store:
            recover_outputs(workspace, store)
            run = open_current_run(workspace, store)
            self._rules = store.rules.list_active(include_candidates)
            self._history = LinkHistory(store, run, PredictedLinks.load(store))
        self._store = None if dry_run else store
        schema = load_run_schema(run, [stored.rule for stored in self._rules])
        self._schema = schema
        self._reported_properties: set[str] = set()
        self._demo_guard = DemoGuard(run)
        self._preparer = ProductPreparer(schema)
        self._scene_properties = {SCENES_PROPERTY, *(source.property for source in schema.scenes)}
        self._rule_indices_by_pair = _build_inverted_index([stored.rule for stored in self._rules])
        self._pending_links: dict[Link, PredictedLink] = {}
        self._is_flush_scheduled = False
        self._lock = threading.Lock()

    def match(self, product: Mapping[str, Any]) -> list[NewLink]:
        """Return the links that `apply` would predict for `product`, in native or flat form."""
        column_names = []
        if hasattr(product, "dropna"):  # A row of a pandas frame.
            column_names = [normalise_text(str(key)) for key in product.keys()]  # noqa: SIM118
            product = product.dropna().to_dict()
        self._demo_guard.check_product(product)
        prepared = self._preparer.prepare_product(product)
        rules_by_scene = defaultdict(list)
        for rule_index in self._find_matching_rule_indices(prepared):
            stored = self._rules[rule_index]
            if stored.rule.scene not in prepared.scenes:
                rules_by_scene[stored.rule.scene].append(stored)
        if not rules_by_scene:
            return []
        matching_rules = [stored for rules in rules_by_scene.values() for stored in rules]
        if any(stored.rule.exceptions for stored in matching_rules):
            names = self._preparer.list_property_names(product).union(column_names)
            self._check_exception_properties(matching_rules, names)
        validate_product_ids([prepared.id], "match()")
        has_scene_column = any(
            normalise_text(str(key)) in self._scene_properties for key in product
        )
        scene_data = SceneData.detect(has_scene_column, bool(prepared.scenes))
        links = []
        for scene, (first_rule, *other_rules) in rules_by_scene.items():
            link = prepared.id, scene
            if self._history.is_blocked(link, scene_data):
                continue
            links.append(NewLink(first_rule.rule.shown_scene, first_rule.id))
            if self._store and prepared.id and not self._history.is_positive(link):
                other_rule_ids = " ".join(other.id for other in other_rules)
                is_labelled = self._history.is_product_labelled(prepared)
                self._enqueue_link(
                    PredictedLink(*link, first_rule.id, other_rule_ids, not is_labelled)
                )
        return links

    def flush(self) -> None:
        """Record the pending links in the store. A timer also calls this within a second."""
        with self._lock:
            links, self._pending_links = self._pending_links, {}
            self._is_flush_scheduled = False
        if links and self._store:
            try:
                self._store.links.record(links.values(), uuid.uuid4().hex)
            except WorkspaceError:
                with self._lock:
                    self._pending_links |= links  # The next flush retries them.
                raise

    def _find_matching_rule_indices(self, product: PreparedProduct) -> list[int]:
        """Return the indices of the rules whose body `product` satisfies, in ascending order."""
        candidate_indices = {
            rule_index
            for pair_id in (None, *product.pair_ids)
            for rule_index in self._rule_indices_by_pair.get(pair_id, ())
        }
        return [
            rule_index
            for rule_index in sorted(candidate_indices)
            if self._rules[rule_index].rule.is_satisfied(product.has_pair)
        ]

    def _check_exception_properties(self, rules: list[StoredRule], names: set[str]) -> None:
        """Report each exception of `rules` whose property is not among a product's `names`.

        If every product of the run has the property, the caller has left it out, so this raises
        `CatalogueError`. Otherwise the product may really lack it, and a warning is logged once.
        """
        for stored in rules:
            for exception in stored.rule.exceptions:
                name = get_property_name(exception.pair, self._schema)
                if name in names or name in self._reported_properties:
                    continue
                profile = self._schema.profiles.get(name)
                message = (
                    f"The product has no key '{profile.display_name if profile else name}', so the "
                    f"exception {exception} of rule {stored.id} excludes nothing. Pass the "
                    "property, as None if the product has no value for it."
                )
                if profile and profile.product_fraction == 1:
                    raise CatalogueError(message)
                self._reported_properties.add(name)
                logger.warning("%s", message)

    def _enqueue_link(self, link: PredictedLink) -> None:
        """Add `link` to the pending links, and schedule a flush unless one is scheduled."""
        with self._lock:
            if not self._is_flush_scheduled:
                self._is_flush_scheduled = True
                timer = threading.Timer(FLUSH_DELAY_SECONDS, self.flush)
                timer.daemon = False  # The interpreter joins the thread before it exits.
                timer.start()
            self._pending_links.setdefault((link.product_id, link.scene), link)


def _build_inverted_index(rules: Sequence[Rule]) -> dict[int | None, list[int]]:
    """Return indices into `rules` by pair id. A product that matches a rule has one of its keys.

    A rule's keys are the pairs of the condition that the fewest rules share. A rule with only
    ranges and exceptions has the key None.
    """
    rule_counts = Counter(pair for rule in rules for pair in rule.pairs)
    rule_indices_by_pair: dict[int | None, list[int]] = defaultdict(list)
    for rule_index, rule in enumerate(rules):
        rarest_pairs = min(
            (condition.pairs for condition in rule.body if condition.kind not in ("range", "not")),
            key=lambda pairs: sum(rule_counts[pair] for pair in pairs),
            default=(),
        )
        pair_ids: list[int | None] = [pair.id() for pair in rarest_pairs]
        for pair_id in pair_ids or [None]:
            rule_indices_by_pair[pair_id].append(rule_index)
    return rule_indices_by_pair
