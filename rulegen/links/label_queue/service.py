"""Lists the next questions, and records and undoes answers, for the CLI, the API and the app."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

from rulegen.errors import RulegenError
from rulegen.links.feedback import normalise_numeric_id
from rulegen.links.label_queue.context import QueueContext
from rulegen.links.label_queue.monitoring import estimate_live_precision
from rulegen.links.label_queue.population import LinkPopulation
from rulegen.links.label_queue.spot_checks import list_spot_checks, load_sample
from rulegen.rules.reasons import CodedReason, ReasonCode
from rulegen.store.links import Link
from rulegen.store.questions import Answer, AnswerResult, Question, QuestionKind
from rulegen.store.records import LinkState
from rulegen.text.normalisation import normalise_text

DEFAULT_LIMIT = 20
MAX_LIMIT = 100_000
QUESTION_COLUMNS = ["product_id", "scene", "title", "kind", "probability", "linked", "reason"]

type QuestionSource = Callable[[QueueContext, str | None, int], list[Question]]
"""Takes a context, a scene key or None, and a limit. Returns open questions that it has stored."""


def list_stored_questions(
    kind: QuestionKind, context: QueueContext, scene: str | None, limit: int
) -> list[Question]:
    """Return the first `limit` open questions of `kind` and `scene` that are already stored."""
    return context.store.questions.list_questions(
        kind, scene, is_answered=False, row_range=slice(0, limit)
    )


def _list_label_issues(context: QueueContext, scene: str | None, limit: int) -> list[Question]:
    from rulegen.links.label_queue.label_issues import list_label_issues  # It loads numba.

    return list_label_issues(context, scene, limit)


def _list_new_scene_questions(
    context: QueueContext, scene: str | None, limit: int
) -> list[Question]:
    if not context.store.new_scenes.get_names():
        return []
    from rulegen.links.label_queue.new_scenes.service import list_scene_questions

    return list_scene_questions(context, scene, limit)


QUESTION_SOURCES: dict[QuestionKind, QuestionSource] = {
    QuestionKind.SPOT_CHECK: list_spot_checks,
    QuestionKind.LABEL_ISSUE: _list_label_issues,
    QuestionKind.NEW_SCENE: _list_new_scene_questions,
    QuestionKind.SUGGESTION: partial(list_stored_questions, QuestionKind.SUGGESTION),
}


def list_next_questions(
    context: QueueContext,
    kind: str | None = None,
    scene: str | None = None,
    limit: int = DEFAULT_LIMIT,
    skipped_links: Collection[Link] = (),
) -> list[Question]:
    """Return at most `limit` open questions of `kind` about the scene with the name `scene`.

    Without `kind`, the kinds alternate. `skipped_links` are omitted, and stay open.
    """
    if kind is not None and kind not in QUESTION_SOURCES:
        raise RulegenError(f"There is no kind {kind!r}. Use {', '.join(QUESTION_SOURCES)}.")
    if not 1 <= limit <= MAX_LIMIT:
        raise RulegenError(f"The limit is {limit}. It must be from 1 to {MAX_LIMIT:,}.")
    context.run  # noqa: B018  It raises the error for a workspace with no published run.
    scene_key = None if scene is None else context.resolve_scene(scene)
    excluded_links = set(skipped_links)
    question_lists = [
        list_questions(context, scene_key, limit + len(excluded_links))
        for source_kind, list_questions in QUESTION_SOURCES.items()
        if kind in (None, source_kind)
    ]
    questions = []
    for alternatives in zip_longest(*question_lists):
        for question in alternatives:
            if question and question.link not in excluded_links:
                excluded_links.add(question.link)
                questions.append(question)
    return questions[:limit]


def question_to_dict(question: Question) -> dict[str, Any]:
    """Return `question` as a row of `QUESTION_COLUMNS`, with its `inclusion_probability`."""
    return {
        "product_id": question.product_id,
        "scene": question.shown_scene,
        "title": question.title,
        "kind": question.kind.value,
        "probability": question.probability,
        "linked": question.is_linked,
        "reason": question.reason.format_text(),
        "inclusion_probability": question.inclusion_probability,
    }


def submit_answers(
    context: QueueContext,
    answers: Sequence[Answer],
    reviewer: str,
    comment: str = "",
    locations: Sequence[str] = (),
) -> AnswerResult:
    """Record `answers`, whose scenes are names or keys, as one action of `reviewer`.

    An answer applies to every question about its link. Raise `RulegenError`, and record nothing,
    for an unknown product, scene or label, two labels for one link, or an outdated revision. The
    message begins with the answer's entry in `locations`, if there is one.
    """
    resolver = _AnswerResolver(context, {answer.product_id for answer in answers})
    resolved: dict[Link, tuple[Answer, Question]] = {}
    for answer, location in zip_longest(answers, locations):
        try:
            question = resolver.build_question(answer)
            if resolved.setdefault(question.link, (answer, question))[0].label != answer.label:
                raise RulegenError(
                    f"Product {question.product_id} has both yes and no for {answer.scene}. "
                    "Keep one."
                )
        except RulegenError as error:
            prefix = f"{location}: " if location else ""
            raise RulegenError(f"{prefix}{error} No answer was recorded.") from None
    result = context.store.questions.record_answers(list(resolved.values()), reviewer, comment)
    if result.action_id:
        _refresh_estimates(context, resolved)
    return result


def undo_answers(context: QueueContext, action_id: str, reviewer: str) -> int:
    """Undo the answers of `action_id` as `reviewer`, and return their number."""
    links = context.store.questions.undo(action_id, reviewer)
    _refresh_estimates(context, set(links))
    return len(links)


def refresh_live_precision(context: QueueContext) -> LinkPopulation:
    """Recompute the stored estimates, and return the links that they are about."""
    sample = load_sample(context)
    context.store.live_precision.save(estimate_live_precision(sample, context.scene_names))
    return sample.population


def _refresh_estimates(context: QueueContext, links: Collection[Link]) -> None:
    """Update the stored estimates that the answers about `links` enter."""
    questions = context.store.questions.list_by_products([product_id for product_id, _ in links])
    random_questions = [item for item in questions if item.draw_id and item.link in links]
    if any(question.kind == QuestionKind.SPOT_CHECK for question in random_questions):
        refresh_live_precision(context)
    if scenes := {item.scene for item in random_questions if item.kind == QuestionKind.NEW_SCENE}:
        from rulegen.links.label_queue.new_scenes.publishing import refresh_rule_counts

        for scene in scenes & context.store.new_scenes.get_names().keys():
            refresh_rule_counts(context, scene)


class _AnswerResolver:
    """Looks up the products of `product_ids`: in the current run, and among links and questions."""

    def __init__(self, context: QueueContext, product_ids: Collection[str]) -> None:
        self._context = context
        self._restored_ids: dict[str, str] = {}
        product_ids = {product_id for product_id in product_ids if "\0" not in product_id}
        self._load_products(product_ids)
        if unknown_ids := product_ids - self._known_ids:
            self._restored_ids = self._restore_ids(unknown_ids)
            self._load_products({*product_ids, *self._restored_ids.values()})

    def build_question(self, answer: Answer) -> Question:
        """Validate `answer`, and return the question to store if its link has none."""
        context = self._context
        product_id = self._restored_ids.get(answer.product_id, answer.product_id)
        if product_id not in self._known_ids:
            raise RulegenError(
                f"No product has the id {product_id[:80]!r}, in run {context.run.id} or among the "
                "predicted links. Check the id, or run on its export."
            )
        if answer.label not in ("yes", "no"):
            raise RulegenError(f"The label of {product_id} is {answer.label!r}. Use yes or no.")
        scene = normalise_text(answer.scene)
        scene_name = self._asked_scene_names.get((product_id, scene))
        scene_name = scene_name or context.scene_names[context.resolve_scene(answer.scene)]
        product, state = self._products.get(product_id), self._states.get((product_id, scene))
        return Question(
            QuestionKind.UNASKED,
            product_id,
            scene,
            scene_name,
            product.title if product else "",
            CodedReason(ReasonCode.NOT_ASKED),
            is_linked=bool(product and scene in product.scenes)
            or state in (LinkState.RETURNED, LinkState.STALE),
        )

    def _load_products(self, product_ids: Collection[str]) -> None:
        store = self._context.store
        self._products = self._context.read_products(product_ids)
        self._states = store.links.get_states(product_ids)
        self._asked_scene_names = {
            question.link: question.shown_scene
            for question in store.questions.list_by_products(product_ids)
        }
        links = [*self._states, *self._asked_scene_names]
        self._known_ids = {*self._products, *(product_id for product_id, _ in links)}

    def _restore_ids(self, unknown_ids: Collection[str]) -> dict[str, str]:
        """Return the real id for each of `unknown_ids` that a spreadsheet read as a number."""
        numbers, ids_by_number = set(map(normalise_numeric_id, unknown_ids)), defaultdict(set)
        for product_id in self._context.iter_product_ids():
            if (number := normalise_numeric_id(product_id)) in numbers:
                ids_by_number[number].add(product_id)
        return {
            unknown_id: min(matching_ids)
            for unknown_id in unknown_ids
            if len(matching_ids := ids_by_number[normalise_numeric_id(unknown_id)]) == 1
        }
