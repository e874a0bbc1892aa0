"""Finds the products, links and properties that a catalogue has lost since its baseline runs."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from rulegen.catalogue.quality.engine import Expectation, evaluate_expectations
from rulegen.catalogue.summary import CatalogueSummary, DataCheck, PropertySummary, SceneSummary
from rulegen.config.catalogue import GuardSettings
from rulegen.errors import WorkspaceError
from rulegen.store import RunRecord, Store
from rulegen.store.runs import list_runs_since_restore
from rulegen.text.formatting import format_count
from rulegen.workspace import Workspace, artifacts
from rulegen.workspace.artifacts import Artifact
from rulegen.workspace.run import load_artifact

# Smaller scenes and rarer properties appear and disappear in any shop.
MIN_SCENE_LINKS = 20
MIN_PROPERTY_FRACTION = 0.2


@dataclass(frozen=True)
class CatalogueCounts:
    """The counts of one run's catalogue. `properties` is None if its summary is unreadable."""

    run_id: str
    product_count: int
    labelled_count: int
    scenes: Sequence[SceneSummary]
    properties: Sequence[PropertySummary] | None

    @classmethod
    def from_summary(cls, run_id: str, summary: CatalogueSummary) -> Self:
        return cls(run_id, summary.products, summary.labelled, summary.scenes, summary.properties)


@dataclass(frozen=True)
class _CountLimit:
    """The lowest acceptable value, `min_count`, of one count, according to one baseline run."""

    check_name: str
    key: tuple[str, str]
    """The scene or property, and the unit of the count."""
    count: int
    min_count: float
    message: str


def check_losses(
    baseline: Sequence[CatalogueCounts],
    counts: CatalogueCounts,
    required_properties: Collection[str],
    settings: GuardSettings,
) -> list[DataCheck]:
    """Return a failed check for each count in `counts` that is too far below that of `baseline`.

    `baseline` is ordered oldest first, and a loss is described against the latest run that shows
    it. `required_properties` are those of approved rules, which are checked however rare they are.
    A kind of count with no loss gets one passed check.
    """
    limits = list(_list_limits(baseline, counts, required_properties, settings))
    frame = pd.DataFrame(
        [(limit.count, limit.min_count) for limit in limits], columns=["count", "min_count"]
    )
    expectation = Expectation(
        "expect_column_pair_values_a_to_be_greater_than_b",
        {"column_A": "count", "column_B": "min_count", "or_equal": True},
    )
    [result] = evaluate_expectations(frame, [expectation], "COMPLETE")
    losses: dict[tuple[str, str], _CountLimit] = {}
    for index in sorted(result.observations["unexpected_index_list"]):
        losses.setdefault(limits[index].key, limits[index])
    checks = [
        DataCheck(name=loss.check_name, passed=False, detail=loss.message)
        for loss in losses.values()
    ]
    failed_names = {check.name for check in checks}
    detail = f"Compared with the last {format_count(len(baseline), 'run')}."
    return checks + [
        DataCheck(name=name, passed=True, detail=detail)
        for name in dict.fromkeys(limit.check_name for limit in limits)
        if name not in failed_names
    ]


def _list_limits(
    baseline: Sequence[CatalogueCounts],
    counts: CatalogueCounts,
    required_properties: Collection[str],
    settings: GuardSettings,
) -> Iterator[_CountLimit]:
    """Yield the limits on `counts` from each run in `baseline`, the latest run first."""
    link_counts = {scene.key: scene.links for scene in counts.scenes}
    product_counts = {entry.key: entry.products for entry in counts.properties or ()}
    for previous in reversed(baseline):
        origin = "" if previous is baseline[-1] else f" in run {previous.run_id}"
        for unit, previous_count, count in (
            ("products", previous.product_count, counts.product_count),
            ("labelled products", previous.labelled_count, counts.labelled_count),
        ):
            yield _CountLimit(
                "The catalogue has kept its products",
                ("", unit),
                count,
                _compute_min_count(previous_count, settings.max_product_loss),
                f"The catalogue had {previous_count:,} {unit}{origin} and now has {count:,}.",
            )
        for scene in previous.scenes:
            if scene.links >= MIN_SCENE_LINKS:
                count = link_counts.get(scene.key, 0)
                yield _CountLimit(
                    "Scenes have kept their links",
                    (scene.key, "links"),
                    count,
                    _compute_min_count(scene.links, settings.max_scene_loss),
                    f"The scene {scene.shown} had {scene.links:,} links{origin} "
                    f"and now has {count:,}.",
                )
        if previous.properties is None or counts.properties is None:
            continue
        for entry in previous.properties:
            is_common = entry.products >= MIN_PROPERTY_FRACTION * previous.product_count
            if (is_common and not entry.dropped) or entry.key in required_properties:
                count = product_counts.get(entry.key, 0)
                yield _CountLimit(
                    "Properties have kept their products",
                    (entry.key, "products"),
                    count,
                    _compute_min_count(entry.products, settings.max_property_loss),
                    f"The property {entry.shown} had {entry.products:,} products{origin} "
                    f"and now has {count:,}.",
                )


def _compute_min_count(previous_count: int, max_loss: float) -> float:
    return previous_count - max_loss * previous_count


# Whether a run had a loss depends on its own baseline, so more runs than one window are replayed.
REPLAYED_WINDOWS = 3


def load_baseline(
    workspace: Workspace,
    store: Store,
    required_properties: Collection[str],
    settings: GuardSettings,
) -> list[CatalogueCounts]:
    """Return the counts of the last `settings.baseline_runs` runs, ending with the current run.

    The baseline starts again at a restored run and at a run whose loss was accepted. A run that
    was published despite a loss counts as accepted, so pruning its files does not undo the reset.
    """
    baseline: list[CatalogueCounts] = []
    run_ids = list_runs_since_restore(store.database, REPLAYED_WINDOWS * settings.baseline_runs)
    for run_id in run_ids:
        counts = _load_counts(workspace, store, store.runs.get(run_id))
        changes = _load_optional_artifact(workspace, run_id, artifacts.CHANGES)
        is_accepted = changes is not None and bool(changes.accepted_losses)
        limits = _list_limits(baseline, counts, required_properties, settings)
        if is_accepted or any(limit.count < limit.min_count for limit in limits):
            baseline = []
        baseline = [*baseline, counts][-settings.baseline_runs :]
    return baseline


def _load_counts(workspace: Workspace, store: Store, record: RunRecord) -> CatalogueCounts:
    """Read the run's summary, or else the store, which has all counts but those of properties."""
    if summary := _load_optional_artifact(workspace, record.id, artifacts.SUMMARY):
        return CatalogueCounts.from_summary(record.id, summary)
    scenes = [
        SceneSummary(key=scene.scene, shown=scene.shown_scene, links=scene.links)
        for scene in store.runs.list_scenes(record.id)
    ]
    return CatalogueCounts(record.id, record.products, record.labelled, scenes, None)


def _load_optional_artifact[Value](
    workspace: Workspace, run_id: str, artifact: Artifact[Value]
) -> Value | None:
    """Return `artifact` of the run `run_id`, or None if unreadable. It needs no manifest."""
    try:
        return load_artifact(workspace.get_run_directory(run_id), artifact)
    except WorkspaceError, OSError:
        return None
