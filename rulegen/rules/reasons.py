"""Reasons that a run stores as a code with numbers, so that the review app can translate them."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any


class ReasonCode(StrEnum):
    """The values are stored in run files and in the label queue."""

    # Why a scene has no rules
    RULES_REFUSED = auto()
    TOO_FEW_LINKS = auto()
    BASE_RATE_TOO_HIGH = auto()
    RULES_HELD_BACK = auto()
    NO_PROPOSALS = auto()
    NO_VALIDATION_MATCHES = auto()
    BELOW_TARGET_PRECISION = auto()
    INSUFFICIENT_EVIDENCE = auto()
    TOO_FEW_ANSWERS = auto()
    # Why an approved rule has decayed
    LINKS_REMOVED = auto()
    LINKS_REMOVED_OR_SKIPPED = auto()
    SPOT_CHECKS_FAILED = auto()
    # Why the label queue has a question
    RANDOM_PREDICTED_LINK = auto()
    GRAPH_PATH = auto()
    NOT_ASKED = auto()
    SIMILAR_PRODUCTS = auto()
    NO_SHARED_PAIR = auto()
    UNCERTAIN_PRODUCT = auto()
    RANDOM_RULE_MATCH = auto()


_LINKS_REMOVED_TEMPLATE = (
    "Staff removed {removed_count:,} of its last {link_count:,} links, so at most "
    "{max_precision:.0%} were right, below the floor of {min_confidence:.0%}."
)

REASON_TEMPLATES = {
    ReasonCode.RULES_REFUSED: (
        "Reviewers rejected or retired {refused_count:,} of its rules, and no other rule "
        "qualifies. Close copies of those rules are not proposed again."
    ),
    ReasonCode.TOO_FEW_LINKS: "A rule needs {min_hits} hits, and its products number {link_count}.",
    ReasonCode.BASE_RATE_TOO_HIGH: (
        "Nearly every labelled product has this scene, so no rule can beat its base rate. "
        "Label products that belong to other scenes."
    ),
    ReasonCode.RULES_HELD_BACK: (
        "Its rules are held back: they would mostly link products unlike their evidence."
    ),
    ReasonCode.NO_PROPOSALS: (
        "No body was found that reaches a confidence of {min_confidence:.0%} with enough hits, "
        "and beats the scene's base rate by more than chance explains."
    ),
    ReasonCode.NO_VALIDATION_MATCHES: (
        "Its rules match too few products to be tested on ones that did not propose them."
    ),
    ReasonCode.BELOW_TARGET_PRECISION: (
        "At best its rules were right on {hits:,} of {matches:,} held-out products, "
        "short of the target of {target_precision:.0%}."
    ),
    ReasonCode.INSUFFICIENT_EVIDENCE: (
        "Its rules were right on {hits:,} of {matches:,} held-out products, which is too little "
        "evidence, or too little gain, to publish one."
    ),
    ReasonCode.LINKS_REMOVED: _LINKS_REMOVED_TEMPLATE,
    ReasonCode.LINKS_REMOVED_OR_SKIPPED: (
        f"{_LINKS_REMOVED_TEMPLATE} {{never_returned_count:,}} of them never appeared in an "
        "export, and may have been skipped at import."
    ),
    ReasonCode.SPOT_CHECKS_FAILED: (
        "Spot checks found {no_count:,} of its last {checked_count:,} checked links wrong, so it "
        "is below the floor of {min_confidence:.0%}."
    ),
    ReasonCode.RANDOM_PREDICTED_LINK: "Drawn at random from the predicted links.",
    ReasonCode.GRAPH_PATH: "A path in the catalogue's graph leads to this scene.",
    ReasonCode.NOT_ASKED: "Labelled without a question.",
    ReasonCode.SIMILAR_PRODUCTS: (
        "{link_count:,} of {product_count:,} other products with {condition} have this scene."
    ),
    ReasonCode.NO_SHARED_PAIR: ("It has nothing in common with the other labelled products."),
    ReasonCode.UNCERTAIN_PRODUCT: ("The answers so far do not settle products like this one."),
    ReasonCode.RANDOM_RULE_MATCH: ("Drawn at random from the rules' matches, to measure them."),
    ReasonCode.TOO_FEW_ANSWERS: ("This new scene needs more answers in the label queue."),
}
"""English `str.format` templates. Each is also a message id in the review app's translations."""


@dataclass(frozen=True)
class CodedReason:
    code: ReasonCode
    parameters: dict[str, Any] = field(default_factory=dict)
    """JSON values."""

    def format_text(self) -> str:
        """Return the English sentence, which the `reason` and `decay_reason` columns store."""
        return REASON_TEMPLATES[self.code].format_map(self.parameters)
