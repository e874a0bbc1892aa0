"""Measures the rules of new scenes on a run, in which unanswered products are unknown."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rulegen.errors import ConflictError
from rulegen.io.parquet import read_parquet_batches
from rulegen.links.label_queue.context import QueueContext
from rulegen.links.label_queue.new_scenes.learning import SceneLearner
from rulegen.links.label_queue.new_scenes.model import find_keyword_columns
from rulegen.links.label_queue.new_scenes.pool import (
    ProductPool,
    extend_pool,
    get_sample_pool,
    load_sample_pool,
)
from rulegen.rules.history import NewScene, RuleHistory
from rulegen.rules.matching import RuleMatcher
from rulegen.rules.reasons import CodedReason, ReasonCode
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.selection.results import MeasuredRule, SceneResult, SelectionResult
from rulegen.store.rules import build_rule_history
from rulegen.workspace import Run, artifacts

_MAX_KEYWORD_PAIR_COUNT = 200


def create_learner(
    run: Run, sample_pool: ProductPool, scene: NewScene, history: RuleHistory
) -> SceneLearner:
    """Return the learner of `scene` on the products of `run`, whose sample is `sample_pool`."""
    keyword_columns = {
        column
        for keyword in (scene.name, *scene.keywords)
        for columns in find_keyword_columns(sample_pool, keyword)
        for column in columns[:_MAX_KEYWORD_PAIR_COUNT].tolist()
    }
    seed_rules = [Rule(scene.key, (sample_pool.pairs[column],)) for column in keyword_columns]
    seed_rules += [rule for rule in history.written if rule.scene == scene.key]
    pool = extend_pool(sample_pool, run, scene.key, seed_rules, list(scene.answers))
    return SceneLearner(pool, scene, history, run.settings)


def create_current_learner(context: QueueContext, scene: NewScene) -> SceneLearner:
    """Return the learner of `scene` on the current run and rules of `context`."""
    run = context.run
    rules = [stored for stored in context.current_rules if stored.rule.scene == scene.key]
    return create_learner(run, get_sample_pool(run), scene, build_rule_history(run.id, rules))


def refresh_rule_counts(context: QueueContext, key: str) -> None:
    """Store the random answers so far as the counts of the rules of the new scene `key`."""
    stored_rules = [
        stored
        for stored in context.current_rules
        if stored.rule.scene == key
        and stored.measurement
        and stored.measurement.run_id == context.run.id
    ]
    for scene in context.store.new_scenes.load_scenes(key) if stored_rules else ():
        learner = create_current_learner(context, scene)
        measured_rules = _count_random_answers(
            learner,
            [stored.rule for stored in stored_rules],
            [stored.counts.matches + stored.counts.unlabelled_matches for stored in stored_rules],
        )
        changed_rules = [
            measured
            for measured, stored in zip(measured_rules, stored_rules, strict=True)
            if measured.counts != stored.counts
        ]
        if changed_rules:
            with suppress(ConflictError):  # The later run has measured them.
                context.store.new_scenes.replace_candidates(
                    key, context.run.id, None, changed_rules
                )


def measure_rules(run: Run, learner: SceneLearner, rules: Sequence[Rule]) -> list[MeasuredRule]:
    """Return `rules` with their counts in `run`.

    Matches and hits are those among random answers, or 0 while these are too few. Every other
    matching product is unlabelled.
    """
    if not rules:
        return []
    matcher = RuleMatcher(rules)
    batches = read_parquet_batches(run.get_path(artifacts.PRODUCTS), ["id", "pairs", "numbers"])
    match_counts = np.sum([matcher.match_products(batch).sum(axis=1) for batch in batches], axis=0)
    return _count_random_answers(learner, rules, match_counts.tolist())


def _count_random_answers(
    learner: SceneLearner, rules: Sequence[Rule], match_counts: Sequence[int]
) -> list[MeasuredRule]:
    """Return `rules` with their counts. `match_counts` are their matches in the catalogue."""
    masks, measured_rules = learner.pool.match_rules(rules), []
    for rule, mask, match_count in zip(rules, masks, match_counts, strict=True):
        sample = learner.count_random_answers(mask)
        matches, hits = (sample.checked_count, sample.yes_count) if sample.precision else (0, 0)
        counts = RuleCounts(matches, hits, 0, match_count - matches)
        measured_rules.append(
            MeasuredRule(rule=rule, counts=counts, expected_confidence=sample.precision)
        )
    return measured_rules


def measure_scene(run: Run, learner: SceneLearner) -> tuple[list[MeasuredRule], list[MeasuredRule]]:
    """Return the measured candidates of the scene of `learner`, and its tracked rules."""
    candidates = [rule for rule in learner.learned_rules if rule not in learner.approved]
    tracked = [*learner.approved, *learner.refused, *learner.written]
    measured_rules = measure_rules(run, learner, [*candidates, *tracked])
    return measured_rules[: len(candidates)], measured_rules[len(candidates) :]


def add_new_scenes(run: Run, history: RuleHistory, selection: SelectionResult) -> SelectionResult:
    """Return `selection` with the rules of the new scenes. Its precision and coverage omit them."""
    keys, sample_pool = {scene.key for scene in history.new_scenes}, load_sample_pool(run)
    link_counts = {scene.key: scene.links for scene in run.load(artifacts.SUMMARY).scenes}
    selection = selection.model_copy(deep=True)
    selection.tracked = [item for item in selection.tracked if item.rule.scene not in keys]
    for scene in history.new_scenes:
        learner = create_learner(run, sample_pool, scene, history)
        candidates, tracked = measure_scene(run, learner)
        selection.candidates += candidates
        selection.tracked += tracked
        result = SceneResult(
            scene=scene.key,
            shown_scene=scene.name,
            links=link_counts.get(scene.key, 0),
            rules=len(learner.rules),
            precision=learner.count_random_answers(learner.match_mask).precision,
        )
        if not learner.rules:
            result.coded_reason = CodedReason(ReasonCode.TOO_FEW_ANSWERS)
            result.reason = result.coded_reason.format_text()
        selection.scenes.append(result)
    return selection
