"""Explains why a product has each of its scenes, and which conditions it fails for the others.

`rulegen explain` imports this module, so it must not import SciPy.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
import pyarrow.compute as pc

from rulegen.catalogue.product import PreparedProduct
from rulegen.i18n.messages import LocalisedMessage, ResourceNotFoundError
from rulegen.links.feedback import DEFAULT_STATES
from rulegen.links.finder import ANSWER_RULE_IDS
from rulegen.review.vocabulary import RunVocabulary, read_run_table
from rulegen.rules.condition import Condition, is_satisfied
from rulegen.rules.pair import Pair
from rulegen.store import Store, StoredRule
from rulegen.store.current_run import open_current_run
from rulegen.store.listing import build_unknown_scene_error
from rulegen.store.records import LinkState
from rulegen.text.normalisation import normalise_text
from rulegen.workspace import Workspace, artifacts

ExplanationReason = Literal[
    "confirmed", "linked", "given", "due", "exempt", "removed", "candidate", "lacks", "no_rule"
]
"""The values of the `reason` output column, in display order."""

_REASON_MESSAGES: dict[ExplanationReason, LocalisedMessage] = {
    "confirmed": LocalisedMessage("A person confirmed this link."),
    "linked": LocalisedMessage("The catalogue links it."),
    "given": LocalisedMessage("A rule gave this link, and nobody has confirmed it."),
    "due": LocalisedMessage("An approved rule matches, so the next apply gives this link."),
    "exempt": LocalisedMessage("It is exempt, so no rule gives it this scene."),
    "removed": LocalisedMessage("Staff removed this link, so no rule gives it again."),
    "candidate": LocalisedMessage("A candidate matches, but is not approved."),
    "lacks": LocalisedMessage("No rule matches."),
    "no_rule": LocalisedMessage("This scene has no rule."),
}
_EXEMPT_IN_SHOP_MESSAGE = LocalisedMessage(
    "It is exempt, but the shop has this link until it takes it back. "
    "The removals file of the next apply lists it."
)
_EXEMPT_WRITTEN_MESSAGE = LocalisedMessage(
    "It is exempt, but an earlier apply wrote this link, so the shop may have it."
)


@dataclass(frozen=True)
class SceneExplanation:
    scene: str
    shown_scene: str
    reason: ExplanationReason
    rule: StoredRule | None
    """The rule that predicted the link, or else the rule that is nearest to matching."""
    unmet_conditions: list[Condition]
    """The conditions of that rule that the product does not satisfy."""
    matched_set_pairs: list[Pair]
    """The pairs of that rule's value sets that the product has."""
    link_decisions: list[Any]
    """The rows of reviewers' verdicts on this link, oldest first."""
    link_state: LinkState | None
    """The delivery state, if the link was predicted and is not confirmed."""

    @property
    def has_scene(self) -> bool:
        if self.reason == "exempt":
            return self.link_state in (LinkState.RETURNED, LinkState.STALE)
        return self.reason in ("confirmed", "linked", "given")

    @property
    def message(self) -> LocalisedMessage:
        if self.reason == "exempt" and self.has_scene:
            return _EXEMPT_IN_SHOP_MESSAGE
        if self.reason == "exempt" and self.link_state == LinkState.WRITTEN:
            return _EXEMPT_WRITTEN_MESSAGE
        return _REASON_MESSAGES[self.reason]

    def to_dict(self) -> dict[str, Any]:
        """Return the output row of `rulegen explain` and `Project.explain`."""
        return {
            "scene": self.shown_scene,
            "has_scene": self.has_scene,
            "reason": self.reason,
            "explanation": self.message.render(),
            "rule_id": self.rule and self.rule.id,
            "rule": self.rule and str(self.rule.rule),
            "status": self.rule and self.rule.status,
            "lacks": list(map(str, self.unmet_conditions)),
            "blocked_by": [str(item.pairs[0]) for item in self.unmet_conditions if item.is_negated],
            "set_values": list(map(str, self.matched_set_pairs)),
        }


@dataclass(frozen=True)
class ProductExplanation:
    product: PreparedProduct
    is_in_run: bool
    """False for a product that only `apply` has read, whose pairs are unknown."""
    pairs: list[Pair]
    scenes: list[SceneExplanation]
    """The scenes that the product has, then the others by rule distance."""

    def get_actual_values(self, condition: Condition) -> list[str]:
        """Return the product's values for the property of `condition`, or its words in a set."""
        if condition.pairs[0].kind == "word":
            return [pair.shown_value for pair in self.pairs if pair in condition.pairs]
        if condition.pairs[0].kind == "range":
            return [
                f"{number:.15g}"
                for name, number in self.product.numbers
                if name == condition.property
            ]
        value_pairs = (pair for pair in self.pairs if pair.kind == "value")
        return [pair.shown_value for pair in value_pairs if pair.property == condition.property]


def explain_product(
    workspace: Workspace, store: Store, product_id: str, scene: str | None = None
) -> ProductExplanation:
    """Explain `product_id` for all scenes, or only for `scene`, from the current run's files."""
    run = open_current_run(workspace, store)
    rows = read_run_table(
        run, artifacts.PRODUCTS, row_filter=pc.field("id") == product_id
    ).to_pylist()
    vocabulary = RunVocabulary(run)
    explanation = build_explanation(
        product_id, next(iter(rows), None), vocabulary, store.rules.list_current(), store
    )
    if scene is None:
        return explanation
    scene_names = vocabulary.scene_names | {
        scene_explanation.scene: scene_explanation.shown_scene
        for scene_explanation in explanation.scenes
    }
    if normalise_text(scene) not in scene_names:
        raise build_unknown_scene_error(scene, scene_names)
    return replace(
        explanation,
        scenes=[
            scene_explanation
            for scene_explanation in explanation.scenes
            if scene_explanation.scene == normalise_text(scene)
        ],
    )


def build_explanation(
    product_id: str,
    prepared: Mapping[str, Any] | None,
    vocabulary: RunVocabulary,
    rules: Iterable[StoredRule],
    store: Store,
) -> ProductExplanation:
    """Explain `product_id` with the current `rules` and its link history in `store`.

    `prepared` is its row in the run's products, or None if the run does not have it.
    """
    history = _read_link_history(store, product_id)
    if prepared is None and not history.predicting_rules and not history.verdicts:
        raise ResourceNotFoundError(
            "The current run has no product {id}, and no rule has linked one.", id=product_id
        )
    product = _build_product(product_id, prepared or {})
    scene_names = dict(vocabulary.scene_names)
    active_rules = defaultdict(list)
    for stored in rules:
        scene_names.setdefault(stored.rule.scene, stored.rule.shown_scene)
        if prepared and stored.status in ("candidate", "approved"):
            active_rules[stored.rule.scene].append(stored)

    def find_unmet_conditions(stored: StoredRule) -> list[Condition]:
        body = stored.rule.body if prepared else ()
        return [condition for condition in body if not is_satisfied(condition, product.has_pair)]

    def compute_distance(stored: StoredRule) -> tuple:
        """Order by the number of pairs that the product must gain or lose to match `stored`."""
        unmet_conditions = find_unmet_conditions(stored)
        missing_count = sum(
            1 if item.is_negated else item.min_count - sum(map(product.has_pair, item.pairs))
            for item in unmet_conditions
        )
        met_conditions = set(stored.rule.body).difference(unmet_conditions)
        satisfied_count = (
            sum(not item.is_negated for item in met_conditions) if missing_count else 0
        )
        is_unapproved = stored.status != "approved"
        return missing_count, is_unapproved, -satisfied_count, -stored.counts.confidence

    def explain_scene(scene: str) -> SceneExplanation:
        rule = history.predicting_rules.get(scene) or min(
            active_rules[scene], key=compute_distance, default=None
        )
        unmet_conditions = find_unmet_conditions(rule) if rule else []
        verdicts = history.verdicts.get(scene, [])
        reason = _select_reason(
            is_linked=scene in product.scenes,
            is_predicted=scene in history.predicting_rules,
            verdict=verdicts[-1].verdict if verdicts else "open",
            rule=rule,
            unmet_conditions=unmet_conditions,
        )
        link_state = history.link_states.get(scene)
        if link_state == LinkState.REMOVED and reason != "exempt":
            reason = "removed"
        display_name = scene_names.get(scene, scene)
        set_pairs = [
            pair
            for condition in (rule.rule.body if rule else ())
            for pair in condition.pairs
            if condition.kind == "set" and product.has_pair(pair)
        ]
        return SceneExplanation(
            scene, display_name, reason, rule, unmet_conditions, set_pairs, verdicts, link_state
        )

    scenes = [*(scene_names if prepared else []), *history.predicting_rules, *history.verdicts]
    explanations = sorted(
        map(explain_scene, dict.fromkeys(scenes)),
        key=lambda explanation: (
            get_args(ExplanationReason).index(explanation.reason),
            compute_distance(explanation.rule) if explanation.rule else (),
        ),
    )
    pairs = vocabulary.get_pairs(np.searchsorted(vocabulary.pair_ids, list(product.pair_ids)))
    pairs.sort(key=Pair.key)
    return ProductExplanation(product, prepared is not None, pairs, explanations)


@dataclass(frozen=True)
class _LinkHistory:
    """What the store records about the links of one product, by scene."""

    predicting_rules: dict[str, StoredRule]
    link_states: dict[str, LinkState]
    verdicts: dict[str, list[Any]]


def _read_link_history(store: Store, product_id: str) -> _LinkHistory:
    batches = store.links.list_unconfirmed(product_ids=[product_id], states=DEFAULT_STATES)
    links = [link for batch in batches for link in batch]
    rule_ids = {link.scene: link.rule_id for link in links if link.rule_id not in ANSWER_RULE_IDS}
    rules = store.rules.get(list(rule_ids.values())) if rule_ids else []
    rules_by_id = {stored.id: stored for stored in rules}
    verdicts = defaultdict(list)
    for row in store.links.list_verdicts(product_id):
        verdicts[row.scene].append(row)
    return _LinkHistory(
        predicting_rules={scene: rules_by_id[rule_id] for scene, rule_id in rule_ids.items()},
        link_states={link.scene: link.state for link in links},
        verdicts=verdicts,
    )


def _select_reason(
    is_linked: bool,
    is_predicted: bool,
    verdict: str,
    rule: StoredRule | None,
    unmet_conditions: list[Condition],
) -> ExplanationReason:
    """Return the reason of highest precedence for one product and scene."""
    if verdict == "confirmed":
        return "confirmed"
    if is_linked:
        return "linked"
    if verdict == "exempt":
        return "exempt"
    if is_predicted:
        return "given"
    if rule is None:
        return "no_rule"
    if unmet_conditions:
        return "lacks"
    return "due" if rule.status == "approved" else "candidate"


def _build_product(product_id: str, prepared: Mapping[str, Any]) -> PreparedProduct:
    return PreparedProduct(
        id=product_id,
        title=prepared.get("title", ""),
        scenes=frozenset(prepared.get("scenes", [])),
        pair_ids=frozenset(prepared.get("pairs", [])),
        numbers=frozenset(
            (number["property"], number["value"]) for number in prepared.get("numbers", [])
        ),
    )
