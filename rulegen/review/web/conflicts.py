"""Refuses an action on rules that are not as its reviewer saw them, and says what has changed."""

from collections.abc import Mapping, Sequence

from rulegen.i18n.messages import STATUS_LABELS, LocalisedMessage, ReviewConflictError
from rulegen.review.seen_metrics import SeenMetrics, get_seen_metrics
from rulegen.review.web.context import RequestContext
from rulegen.review.web.rendering import format_percentage
from rulegen.store import StoredRule


def check_rules_unchanged(
    context: RequestContext,
    rules: Sequence[StoredRule],
    revisions: Mapping[str, int],
    metrics: Mapping[str, SeenMetrics],
) -> None:
    """Raise `ReviewConflictError` if `rules` differ from the seen `revisions` or `metrics`."""
    changes_by_rule = [
        changes
        for stored in rules
        if (changes := _list_changes(context, stored, revisions, metrics))
    ]
    if not changes_by_rule:
        return
    sentences = [change.render(context.language) for change in changes_by_rule[0]]
    if other_count := len(changes_by_rule) - 1:
        sentences.append(
            context.translate_plural(
                "{count} other rule has changed too.",
                "{count} other rules have changed too.",
                other_count,
            )
        )
    raise ReviewConflictError("{changes} Nothing was changed.", changes=" ".join(sentences))


def _list_changes(
    context: RequestContext,
    stored: StoredRule,
    revisions: Mapping[str, int],
    metrics: Mapping[str, SeenMetrics],
) -> list[LocalisedMessage]:
    """Return a sentence for each difference of `stored` from its `revisions` and `metrics`."""
    changes = []
    if stored.revision and stored.revision != revisions.get(stored.id, stored.revision):
        changes.append(
            LocalisedMessage(
                "{reviewer} has just set “{rule}” to {status}.",
                reviewer=context.store.reviews.list_decisions(stored.id)[-1].reviewer,
                rule=stored.rule,
                status=STATUS_LABELS[stored.status],
            )
        )
    seen = metrics.get(stored.id)
    if seen and (current := get_seen_metrics(context.snapshot, stored)).differs_from(seen):
        changes.append(
            LocalisedMessage(
                "A new run has measured “{rule}”: its confidence is {confidence} and it matches "
                "{count} products, where you saw {seen_confidence} and {seen_count}.",
                rule=stored.rule,
                confidence=format_percentage(current.confidence),
                count=current.match_count,
                seen_confidence=format_percentage(seen.confidence),
                seen_count=seen.match_count,
            )
        )
        if current.flag == "decayed":
            changes.append(LocalisedMessage("It has decayed."))
        elif current.flag == "dropped":
            changes.append(LocalisedMessage("The current run no longer proposes this rule."))
    return changes
