"""The state of the label queue for the app: live precision, and the questions that wait."""

import threading
from collections.abc import Iterable

import pyarrow as pa

from rulegen.links.label_queue.context import QueueContext
from rulegen.links.label_queue.population import LinkPopulation, PopulationCache, get_frame_key
from rulegen.links.label_queue.service import DEFAULT_LIMIT, refresh_live_precision
from rulegen.review.product_directory import get_linked_products_version
from rulegen.review.snapshot import ReviewSnapshot, SnapshotCache
from rulegen.selection.live_precision import LiveEstimate
from rulegen.store import Store
from rulegen.store.questions import QuestionKind

_MAX_FRAME_QUESTION_COUNT = 100


class _SnapshotQueueContext(QueueContext):
    """Takes the run, its products and the rules from a snapshot, which has them in memory."""

    def __init__(
        self, cache: SnapshotCache, snapshot: ReviewSnapshot, population_cache: PopulationCache
    ) -> None:
        super().__init__(cache.workspace, cache.store, population_cache)
        self.run, self.current_rules = snapshot.index.run, list(snapshot.rules.values())
        self._products = snapshot.index.products

    def read_product_batches(self, column_names: list[str]) -> Iterable[pa.RecordBatch]:
        return self._products.select(column_names).to_batches()


class LabelQueueCache:
    """What the app's requests share of the label queue."""

    def __init__(self, snapshot_cache: SnapshotCache) -> None:
        self._snapshot_cache = snapshot_cache
        self._population_cache = PopulationCache()
        self._lock = threading.Lock()
        self._links_version: object = None
        self._population: LinkPopulation | None = None

    def create_context(self, snapshot: ReviewSnapshot) -> QueueContext:
        cache = self._snapshot_cache
        if snapshot.is_outdated:
            return QueueContext(cache.workspace, cache.store)
        return _SnapshotQueueContext(cache, snapshot, self._population_cache)

    def refresh_estimates(self, snapshot: ReviewSnapshot) -> None:
        """Store live precision again if `apply` added links, or a rule with links was stopped.

        Answers and runs update it themselves.
        """
        if snapshot.is_outdated:
            return
        links_version = snapshot.run.id, get_linked_products_version(snapshot.index)
        with self._lock:
            is_current = self._population and self._population.has_same_rules(
                snapshot.rules.values()
            )
            if links_version != self._links_version or not is_current:
                self._population = refresh_live_precision(self.create_context(snapshot))
                self._links_version = links_version


def count_waiting_questions(store: Store, overall: LiveEstimate) -> dict[QuestionKind, int]:
    """Return the number of open questions of each kind.

    Spot checks are drawn on request, so one batch waits while `overall` has unsampled links.
    """
    counts = {
        kind: sum(count for _, count in store.questions.count_by_scene(kind).values())
        for kind in (QuestionKind.LABEL_ISSUE, QuestionKind.NEW_SCENE, QuestionKind.SUGGESTION)
    }
    due_count = min(overall.unsampled_count, DEFAULT_LIMIT)
    return {QuestionKind.SPOT_CHECK: due_count or _count_open_spot_checks(store), **counts}


def _count_open_spot_checks(store: Store) -> int:
    """Count the open questions of the latest frame. Most earlier ones are not asked again."""
    questions = store.questions.list_latest(QuestionKind.SPOT_CHECK, _MAX_FRAME_QUESTION_COUNT)
    return sum(
        question.answer is None and get_frame_key(question) == get_frame_key(questions[0])
        for question in questions
    )
