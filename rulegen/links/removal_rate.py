"""Counts the predicted links that staff removed, and tests a rule's recent ones."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.links.finder import ANSWER_RULE_IDS
from rulegen.links.label_queue.sampling import find_failing_window
from rulegen.links.predictions import PredictedLinks
from rulegen.rules.decay import RemovalCounts, RemovalStatistics, RuleDecay
from rulegen.rules.reasons import CodedReason, ReasonCode
from rulegen.store.records import LinkState


@dataclass(frozen=True)
class LinkOutcomes:
    """The returned and removed links of one rule, as arrays with one element a link."""

    given_at: np.ndarray
    is_removed: np.ndarray
    never_returned: np.ndarray


def count_removals(links: PredictedLinks) -> RemovalStatistics:
    """Return the removal counts of `links`: in total, by scene and by rule."""
    is_counted, is_removed = _is_counted(links), links.has_state(LinkState.REMOVED)
    rows, rule_ids = links.list_rule_ids(is_counted)
    removed_count = int((is_counted & is_removed).sum())
    return RemovalStatistics(
        total=RemovalCounts(int(is_counted.sum()) - removed_count, removed_count),
        by_scene=_count_by_key(links.table["scene"].filter(is_counted), is_removed[is_counted]),
        by_rule=_count_by_key(rule_ids, is_removed[rows]),
    )


def group_outcomes_by_rule(links: PredictedLinks) -> dict[str, LinkOutcomes]:
    """Return the outcomes of each rule's links, by rule id."""
    rows, rule_ids = links.list_rule_ids(_is_counted(links))
    columns = (
        links.get_column("given_at"),
        links.has_state(LinkState.REMOVED),
        ~links.is_set("returned_at") & links.has_state(LinkState.REMOVED),
    )
    grouped = (
        pa.table({"rule": rule_ids, "row": rows}).group_by("rule").aggregate([("row", "list")])
    )
    return {
        rule_id.as_py(): LinkOutcomes(*(column[rule_rows.values] for column in columns))
        for rule_id, rule_rows in zip(grouped["rule"], grouped["row_list"], strict=True)
    }


def find_removal_decay(
    outcomes: LinkOutcomes, approved_at: datetime, min_confidence: float
) -> RuleDecay | None:
    """Test whether removals alone put a rule's recent links below `min_confidence`.

    Only links that were predicted after `approved_at` count.
    """
    is_after_approval = outcomes.given_at > np.datetime64(approved_at.replace(tzinfo=None))
    times, is_removed = outcomes.given_at[is_after_approval], outcomes.is_removed[is_after_approval]
    window = find_failing_window(times, is_removed, min_confidence)
    if window is None:
        return None
    link_count, removed_count = int(window.sum()), int(is_removed[window].sum())
    never_returned_count = int(outcomes.never_returned[is_after_approval][window].sum())
    reason = CodedReason(
        ReasonCode.LINKS_REMOVED_OR_SKIPPED if never_returned_count else ReasonCode.LINKS_REMOVED,
        {
            "removed_count": removed_count,
            "link_count": link_count,
            "max_precision": 1 - removed_count / link_count,
            "min_confidence": min_confidence,
            "never_returned_count": never_returned_count,
        },
    )
    return RuleDecay("removed_links", reason.format_text(), reason)


def _is_counted(links: PredictedLinks) -> np.ndarray:
    """Flag the `links` that enter the removal rate: a rule's, returned or removed."""
    is_from_rule = ~pc.is_in(links.table["rule_id"], pa.array(ANSWER_RULE_IDS)).to_numpy()
    return links.has_state(LinkState.RETURNED, LinkState.REMOVED) & is_from_rule


def _count_by_key(keys: pa.ChunkedArray, is_removed: np.ndarray) -> dict[str, RemovalCounts]:
    table = pa.table({"key": keys, "removed": is_removed})
    grouped = table.group_by("key").aggregate([("removed", "count"), ("removed", "sum")])
    return {
        row["key"]: RemovalCounts(row["removed_count"] - row["removed_sum"], row["removed_sum"])
        for row in grouped.to_pylist()
    }
