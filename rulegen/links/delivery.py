"""Advances the delivery state of predicted links from what an export holds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.links.predictions import PredictedLinks
from rulegen.store.links import StateChange
from rulegen.store.records import LinkState

# Staff remove a minority of the links, or the links of one bad rule. A restored export lacks
# nearly every link that returned after it was made, whichever rule gave it.
MASS_LOSS_MIN_FRACTION = 2 / 3
MASS_LOSS_MIN_LINKS = 10
MASS_LOSS_MIN_RULES = 3


@dataclass(frozen=True)
class Observation:
    """What one export shows of the predicted links, as masks over them."""

    has_product: np.ndarray
    has_link: np.ndarray


@dataclass(frozen=True)
class MassLoss:
    """Returned links that vanished across many rules at once."""

    mask: np.ndarray
    rule_count: int

    def describe(self, source_name: str) -> str:
        return (
            f"{source_name} lacks {self.mask.sum():,} links of {self.rule_count:,} rules that an "
            "earlier export had, as a restored old export would."
        )


def advance_states(
    links: PredictedLinks, observation: Observation
) -> tuple[PredictedLinks, MassLoss | None]:
    """Return `links` with the states that `observation` implies, and the mass loss, if any.

    The links of a mass loss become `written`, not `removed`, since staff did not choose them.
    """
    is_absent = observation.has_product & ~observation.has_link
    is_listed = links.is_set("listed_at")
    was_in_shop = links.has_state(LinkState.RETURNED, LinkState.STALE)
    is_gone = is_absent & was_in_shop
    was_expected = observation.has_product & was_in_shop & ~is_listed
    mass_loss = _find_mass_loss(links, was_expected, is_gone)
    if mass_loss is None:
        is_imported = _is_output_imported(links, observation.has_product & ~is_listed, is_absent)
        is_gone |= is_absent & links.has_state(LinkState.WRITTEN) & is_imported
    updated = (
        links.with_state(observation.has_link & ~was_in_shop, LinkState.RETURNED)
        .with_state(is_gone & ~is_listed, LinkState.REMOVED)
        .with_state(is_gone & is_listed, LinkState.WITHDRAWN)
    )
    if mass_loss:
        updated = updated.with_state(mass_loss.mask, LinkState.WRITTEN)
    return updated, mass_loss


def list_state_changes(before: PredictedLinks, after: PredictedLinks) -> Iterator[StateChange]:
    """Yield the links whose state differs between two versions of the same table."""
    columns = [before.table[name] for name in ("product_id", "scene", "state")]
    changes = pa.table([*columns, after.table["state"]], StateChange._fields)
    changes = changes.filter(pc.not_equal(before.table["state"], after.table["state"]))
    for batch in changes.to_batches(max_chunksize=50_000):
        yield from map(StateChange, *(column.to_pylist() for column in batch.columns), strict=True)


def _is_output_imported(
    links: PredictedLinks, is_observed: np.ndarray, is_absent: np.ndarray
) -> np.ndarray:
    """Flag each link if the export has most of the observed links of its first output."""
    output_ids = links.table["output_id"].combine_chunks().dictionary_encode(null_encoding="encode")
    outputs = output_ids.indices.to_numpy()
    margins = np.bincount(outputs, np.where(is_absent, -1, 1) * is_observed)
    return (margins[outputs] > 0) & links.is_set("output_id")


def _find_mass_loss(
    links: PredictedLinks, was_expected: np.ndarray, is_gone: np.ndarray
) -> MassLoss | None:
    """Search for a time after which most of the links that returned are gone, in several rules."""
    rows = np.flatnonzero(was_expected)
    if is_gone[rows].sum() < MASS_LOSS_MIN_LINKS:
        return None
    times, time_indices = np.unique(links.get_column("returned_at")[rows], return_inverse=True)
    excess_by_time = np.bincount(time_indices, is_gone[rows] - MASS_LOSS_MIN_FRACTION)
    excess_since = np.cumsum(excess_by_time[::-1])[::-1]
    is_recent = was_expected & (links.get_column("returned_at") >= times[excess_since.argmax()])
    lost_mask = is_recent & is_gone
    if excess_since.max() <= 0 or lost_mask.sum() < MASS_LOSS_MIN_LINKS:
        return None
    rules = links.table["rule_id"].combine_chunks().dictionary_encode().indices.to_numpy()
    margins = np.bincount(rules, np.where(is_gone, 1, -1) * is_recent)
    affected_count, rule_count = int((margins > 0).sum()), len(np.unique(rules[rows]))
    if affected_count < max(2, min(MASS_LOSS_MIN_RULES, rule_count)):
        return None
    return MassLoss(lost_mask, affected_count)
