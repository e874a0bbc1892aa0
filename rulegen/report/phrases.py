"""The sentences that the report and the terminal share."""

from collections import Counter
from typing import TYPE_CHECKING

from rulegen.i18n.messages import STATUS_LABELS, Language, LocalisedMessage, format_condition

if TYPE_CHECKING:
    from rulegen.rules.changes import RuleSetChanges
    from rulegen.rules.lineage import RuleChange
    from rulegen.selection.results import IntervalEstimate, SelectionResult


def describe_estimate(estimate: IntervalEstimate) -> str:
    """Return `estimate` as a percentage with its 95% interval."""
    return f"{estimate.value:.1%} (95% interval {estimate.low:.1%} to {estimate.high:.1%})"


def describe_expected_metrics(selection: SelectionResult) -> str:
    """Return a sentence with the precision and coverage that `selection` expects."""
    if selection.precision is None:
        return "No link was given to a held-out product, so precision cannot be estimated."
    return (
        f"Expected on unseen products: precision {describe_estimate(selection.precision)}, "
        f"coverage {selection.coverage:.1%}."
    )


def describe_changes(changes: RuleSetChanges, language: Language = "en") -> str:
    """Return a paragraph that counts the rules and links in `changes`."""
    rule_counts = [
        LocalisedMessage("{count} new", count=len(changes.new)),
        LocalisedMessage("{count} gone", count=len(changes.gone)),
        LocalisedMessage("{count} kept", count=changes.kept),
    ]
    if changes.changed:
        rule_counts.append(LocalisedMessage("{count} changed", count=len(changes.changed)))
    if changes.decayed:
        rule_counts.append(LocalisedMessage("{count} decayed", count=len(changes.decayed)))
    counts = _join_messages(rule_counts, LocalisedMessage(", "), language)
    sentences = [
        LocalisedMessage("Rules since run {id}: {counts}.", id=changes.earlier_run, counts=counts)
    ]
    if changes.links is not None:
        sentences.append(
            LocalisedMessage(
                "Links: {gained} gained, {lost} lost.",
                gained=changes.gained_link_count,
                lost=changes.lost_link_count,
            )
        )
    if decisions := [
        LocalisedMessage("{status} {count}", status=STATUS_LABELS[status], count=count)
        for status, count in sorted(Counter(changes.gone_statuses.values()).items())
    ]:
        text = _join_messages(decisions, LocalisedMessage(" and "), language)
        sentences.append(
            LocalisedMessage("Of the rules that are gone, reviewers {decisions}.", decisions=text)
        )
    return " ".join(sentence.render(language) for sentence in sentences)


def describe_rule_change(change: RuleChange, language: Language = "en") -> str:
    """Return the terms and thresholds in which the two versions of `change` differ."""
    separator = LocalisedMessage(", ").render(language)
    added, removed = (
        separator.join(format_condition(term, language) for term in terms)
        for terms in (change.added, change.removed)
    )
    parts = [LocalisedMessage("gains {terms}", terms=added)] if added else []
    if removed:
        parts.append(LocalisedMessage("loses {terms}", terms=removed))
    parts += [
        LocalisedMessage("needs {after} values, not {before}", after=after, before=before)
        for before, after in change.min_count_changes
    ]
    return _join_messages(parts, LocalisedMessage("; "), language)


def _join_messages(
    messages: list[LocalisedMessage], separator: LocalisedMessage, language: Language
) -> str:
    return separator.render(language).join(message.render(language) for message in messages)
