"""Starts new scenes, asks their questions and proposes their rules, for the CLI, API and app."""

import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
from scipy.special import expit

from rulegen.config import limits
from rulegen.errors import ConflictError, RulegenError
from rulegen.links.label_queue.context import QueueContext
from rulegen.links.label_queue.new_scenes.learning import RandomSampleCounts, SceneLearner
from rulegen.links.label_queue.new_scenes.model import find_keyword_columns
from rulegen.links.label_queue.new_scenes.publishing import create_current_learner, measure_scene
from rulegen.links.label_queue.service import submit_answers
from rulegen.rules.history import NewScene
from rulegen.rules.reasons import CodedReason, ReasonCode
from rulegen.rules.rule import Rule
from rulegen.store import StoredRule
from rulegen.store.listing import build_unknown_scene_error
from rulegen.store.questions import Answer, Question, QuestionKind
from rulegen.store.records import estimate_to_columns
from rulegen.text.normalisation import clean_text, normalise_text
from rulegen.workspace import artifacts

MAX_KEYWORD_COUNT = 50
MAX_BATCH_SIZE = 1_000


@dataclass(frozen=True)
class SupportedRule:
    rule: Rule
    status: str
    """`approved`, `candidate`, or `unproposed` if it is not yet in the review queue."""
    match_count: int
    """In the catalogue. It is estimated from the sample if the catalogue is larger."""
    yes_count: int
    no_count: int
    """The chosen answers among its matches. They are no estimate of its precision."""
    sample: RandomSampleCounts


@dataclass(frozen=True)
class SceneProgress:
    key: str
    name: str
    keywords: list[str]
    unmatched_keywords: list[str]
    yes_count: int
    no_count: int
    rules: list[SupportedRule]
    match_count: int
    sample: RandomSampleCounts
    """The random answers that measure `rules` together."""
    stability: float | None
    has_converged: bool
    """Whether more chosen answers have stopped changing the scene."""

    @property
    def warnings(self) -> list[str]:
        return [f"No product has a word of the keyword {item}." for item in self.unmatched_keywords]

    def to_dict(self) -> dict[str, Any]:
        rules = [
            {
                "id": item.rule.id,
                "body": list(map(str, item.rule.body)),
                "status": item.status,
                "match_count": item.match_count,
                **_sample_to_dict(item.sample),
            }
            for item in self.rules
        ]
        names = ("keywords", "yes_count", "no_count", "match_count", "stability", "has_converged")
        fields = {name: getattr(self, name) for name in names}
        return {"scene": self.name, **fields, **_sample_to_dict(self.sample), "rules": rules}


def add_scene(
    context: QueueContext,
    name: str,
    reviewer: str,
    examples: Sequence[str] = (),
    keywords: Sequence[str] = (),
    rules: Sequence[Rule] = (),
) -> SceneProgress:
    """Start the scene `name`, or add to it if it is already started.

    `examples` are product ids, which are answered yes. `rules` become candidates that `reviewer`
    wrote. Raise `RulegenError`, and store nothing, if the catalogue has the scene or lacks an
    example.
    """
    key, name = normalise_text(name), clean_text(name)
    keywords = list(filter(None, map(clean_text, keywords)))
    _validate_scene(context, key, keywords)
    products = context.read_products(examples) if examples else {}
    if missing_ids := [product_id for product_id in examples if product_id not in products]:
        raise RulegenError(
            f"No product has the id {missing_ids[0]!r} in run {context.run.id}. "
            "Check the id, or run on its export."
        )
    store = context.store
    store.new_scenes.add(key, name, keywords, reviewer)
    context = QueueContext(context.workspace, store)  # The other has cached the scene names.
    if examples:
        submit_answers(context, [Answer(item, key, "yes") for item in examples], reviewer)
    if rules:
        name = context.scene_names[key]
        store.rules.add_all([(Rule(key, rule.body, name), None) for rule in rules], reviewer)
        context = QueueContext(context.workspace, store)  # The other has cached the rules.
        learner = _create_learner(context, key)
        _, tracked = measure_scene(context.run, learner)
        store.new_scenes.replace_candidates(key, context.run.id, None, tracked)
    return get_scene_progress(context, key)


def close_scene(context: QueueContext, name: str) -> None:
    """Stop treating `name` as a new scene, so that the catalogue's links are all its labels."""
    scene = _load_scene(context, name)
    is_in_catalogue = any(
        item.key == scene.key for item in context.run.load(artifacts.SUMMARY).scenes
    )
    active_rules = context.store.rules.list_active()
    if not is_in_catalogue and any(stored.rule.scene == scene.key for stored in active_rules):
        raise RulegenError(
            f"{scene.name} has approved rules, and people linked no product to it, so every "
            "match would count as wrong. Retire its rules first, or keep it as a new scene."
        )
    context.store.new_scenes.remove(scene.key)


def get_scene_progress(context: QueueContext, name: str) -> SceneProgress:
    """Return the rules that the answers for the new scene `name` support so far."""
    learner = _create_learner(context, name)
    pool, scene = learner.pool, learner.scene
    statuses = {stored.rule: stored.status for stored in context.current_rules}

    def estimate_count(mask: np.ndarray) -> int:
        estimate = mask[: pool.sample_size].sum() * pool.catalogue_size / pool.sample_size
        return max(round(estimate), int(mask.sum()))

    rules = [
        SupportedRule(
            rule,
            statuses.get(rule, "unproposed"),
            estimate_count(mask),
            int(mask[learner.rows[learner.labels]].sum()),
            int(mask[learner.rows[~learner.labels]].sum()),
            learner.count_random_answers(mask),
        )
        for rule, mask in zip(learner.rules, pool.match_rules(learner.rules), strict=True)
    ]
    answers = [*scene.answers.values(), *scene.random_answers.values()]
    return SceneProgress(
        scene.key,
        scene.name,
        scene.keywords,
        [keyword for keyword in scene.keywords if not find_keyword_columns(pool, keyword)],
        answers.count(True),
        answers.count(False),
        rules,
        estimate_count(learner.match_mask),
        learner.count_random_answers(learner.match_mask),
        learner.stability,
        learner.has_converged,
    )


def propose_rules(
    context: QueueContext, name: str, expected_ids: Collection[str] | None = None
) -> list[StoredRule]:
    """Put the supported rules of the new scene `name` in the review queue, and return them.

    They replace its earlier candidates that nobody has acted on, as the next run would. Raise
    `ConflictError` if `expected_ids` is given and differs from the ids in `SceneProgress.rules`.
    """
    learner = _create_learner(context, name)
    if expected_ids is not None and set(expected_ids) != {rule.id for rule in learner.rules}:
        raise ConflictError(f"Later answers have changed the rules of {name}. Nothing was changed.")
    candidates, tracked = measure_scene(context.run, learner)
    store = context.store
    store.new_scenes.replace_candidates(learner.scene.key, context.run.id, candidates, tracked)
    return store.rules.get([measured.rule.id for measured in candidates])


def list_scene_questions(context: QueueContext, scene: str | None, limit: int) -> list[Question]:
    """Store and return `limit` questions about the new scene `scene`, or about all in turn."""
    keys = [key for key in context.store.new_scenes.get_names() if scene in (None, key)]
    batch_size = min(-(-limit // max(len(keys), 1)), MAX_BATCH_SIZE)
    batches = [_ask_questions(context, key, batch_size) for key in keys]
    return [question for row in zip_longest(*batches) for question in row if question][:limit]


def _ask_questions(context: QueueContext, key: str, count: int) -> list[Question]:
    learner = _create_learner(context, key)
    chosen_rows, random_rows = learner.plan_batch(count)

    def build_question(row: int, code: ReasonCode, **fields: Any) -> Question:
        products = learner.pool.products
        return Question(
            QuestionKind.NEW_SCENE,
            products["id"][row].as_py(),
            key,
            learner.scene.name,
            products["title"][row].as_py() or "",
            CodedReason(code),
            probability=float(expit(learner.logits[row])),
            **fields,
        )

    questions = [build_question(row, ReasonCode.UNCERTAIN_PRODUCT) for row in chosen_rows.tolist()]
    if len(random_rows):
        draw = {
            "draw_id": uuid.uuid4().hex,
            "inclusion_probability": len(random_rows) / learner.count_unasked_matches(),
            "draw_parameters": learner.describe_draw(random_rows).model_dump(mode="json"),
            "priority": 1.0,
        }
        questions += [
            build_question(row, ReasonCode.RANDOM_RULE_MATCH, **draw)
            for row in random_rows.tolist()
        ]
    context.store.questions.replace_open(QuestionKind.NEW_SCENE, questions, key)
    return context.store.questions.list_questions(
        QuestionKind.NEW_SCENE, key, is_answered=False, row_range=slice(0, count)
    )


def _validate_scene(context: QueueContext, key: str, keywords: Sequence[str]) -> None:
    if not key:
        raise RulegenError("The scene's name is empty. Give the name that the shop will use.")
    if max(map(len, [key, *keywords])) > limits.MAX_SCENE_LENGTH:
        raise RulegenError(
            f"A scene's name or keyword has at most {limits.MAX_SCENE_LENGTH} characters."
        )
    if len(keywords) > MAX_KEYWORD_COUNT:
        raise RulegenError(f"Give at most {MAX_KEYWORD_COUNT} keywords, not {len(keywords):,}.")
    if key in context.store.new_scenes.get_names():
        return
    for scene in context.run.load(artifacts.SUMMARY).scenes:
        if scene.key == key:
            raise RulegenError(
                f"The catalogue already has the scene {scene.shown}, and `rulegen run` learns it "
                "from its links. Choose another name."
            )


def _load_scene(context: QueueContext, name: str) -> NewScene:
    if scenes := context.store.new_scenes.load_scenes(normalise_text(name)):
        return scenes[0]
    if normalise_text(name) in context.scene_names:
        raise RulegenError(f"{name} is not a new scene. `rulegen scene add` starts one.")
    raise build_unknown_scene_error(name, context.scene_names)


def _create_learner(context: QueueContext, name: str) -> SceneLearner:
    return create_current_learner(context, _load_scene(context, name))


def _sample_to_dict(sample: RandomSampleCounts) -> dict[str, Any]:
    columns = estimate_to_columns("precision", sample.precision)
    return {**columns, "checked_count": sample.checked_count}
