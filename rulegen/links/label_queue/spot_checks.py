"""Draws spot checks, and finds the approved rules that their answers speak against."""

import uuid
from collections.abc import Mapping

import numpy as np

from rulegen.config.settings import Settings
from rulegen.links.label_queue import sampling
from rulegen.links.label_queue.context import QueueContext
from rulegen.links.label_queue.population import FrameKey, SpotCheckSample, get_frame_key
from rulegen.links.outputs import recover_outputs
from rulegen.rules.decay import RuleDecay
from rulegen.rules.reasons import CodedReason, ReasonCode
from rulegen.selection.thresholds import get_scene_thresholds
from rulegen.store import StoredRule
from rulegen.store.questions import Question, QuestionKind
from rulegen.store.records import LinkState

MAX_SKIPPED_FRACTION = 0.25
"""Of one batch, for questions skipped in earlier frames, which may have no answer at all."""


def load_sample(context: QueueContext) -> SpotCheckSample:
    """Return the population and the spot checks as they are in the store."""
    recover_outputs(context.workspace, context.store)
    store, cache = context.store, context.population_cache
    return SpotCheckSample(store, cache.load_population(store, context.run, context.current_rules))


def list_spot_checks(context: QueueContext, scene: str | None, limit: int) -> list[Question]:
    """Return `limit` open spot checks of `scene`, and draw new ones if there are too few.

    While no link is added, open questions are returned again, so a reviewer cannot choose among
    draws. After that, only skipped ones are, and the others can be drawn again.
    """
    sample = load_sample(context)
    if not len(sample.links):
        return []
    frame_key = int(sample.times.max()), scene
    current: list[Question] = []
    skipped: list[Question] = []
    is_available = np.ones(len(sample.links), bool)
    unreached_ids = {}
    for question, row, is_reached in zip(
        sample.questions, sample.question_rows.tolist(), sample.is_reached, strict=True
    ):
        if row == sampling.NO_ROW:
            continue
        is_current = get_frame_key(question) == frame_key
        if not is_reached and not is_current:
            unreached_ids[question.link] = question.id
            continue
        is_available[row] = False
        if question.answer is None and scene in (None, question.scene):
            (current if is_current else skipped).append(question)
    skipped.reverse()
    questions = [*skipped[: int(limit * MAX_SKIPPED_FRACTION)], *current]
    if len(questions) < limit:
        drawn = _draw_questions(context, sample, frame_key, is_available, limit - len(questions))
        replaced_ids = [unreached_ids[item.link] for item in drawn if item.link in unreached_ids]
        questions += context.store.questions.add_draw(drawn, replaced_ids)
    return [*questions, *skipped[int(limit * MAX_SKIPPED_FRACTION) :]][:limit]


def find_spot_check_decay(
    sample: SpotCheckSample, stored: StoredRule, settings: Settings
) -> RuleDecay | None:
    """Test whether the answers since its approval put the recent links of `stored` below its floor.

    A skipped question counts as a yes, since a reviewer may answer only the wrong links.
    """
    floor = get_confidence_floor(stored, settings)
    rows = sample.list_checked_rows(stored.id, stored.decided_at)
    is_wrong = sample.answers[rows] == 0
    window = sampling.find_failing_window(sample.times[rows], is_wrong, floor)
    if window is None:
        return None
    counts = {"no_count": int(is_wrong[window].sum()), "checked_count": int(window.sum())}
    reason = CodedReason(ReasonCode.SPOT_CHECKS_FAILED, {**counts, "min_confidence": floor})
    return RuleDecay("spot_checks", reason.format_text(), reason)


def get_confidence_floor(stored: StoredRule, settings: Settings) -> float:
    """Return `min_confidence`, or the confidence of `stored` at its approval if that was lower."""
    floor = get_scene_thresholds(stored.rule.scene, settings).min_confidence
    if stored.baseline and stored.baseline.counts.matches:
        return min(floor, stored.baseline.counts.confidence)
    return floor


def _draw_questions(
    context: QueueContext,
    sample: SpotCheckSample,
    frame_key: FrameKey,
    is_available: np.ndarray,
    count: int,
) -> list[Question]:
    """Return at most `count` new questions about the frame's links in `is_available`."""
    end_time, scene = frame_key
    rows = np.flatnonzero(is_available)
    if scene is not None:
        rows = np.intersect1d(rows, sample.rows_by_scene.get(scene, rows[:0]))
    if not len(rows):
        return []
    scene_index = sample.get_scene_index(scene)
    earlier_end_times = [
        draw.design.end_time
        for draw in sample.draws
        if draw.design.end_time < end_time
        and draw.design.scene in (scene_index, sampling.ANY_SCENE)
    ]
    times = sample.times[rows]
    design = sampling.DrawDesign.create(
        times, end_time, max(earlier_end_times, default=end_time), scene_index
    )
    rules = {stored.id: stored for stored in context.current_rules}
    factors = _compute_link_factors(sample, rules, context.run.settings)
    # The same store gives the same draw, and each draw has its own random stream.
    last_id = max((question.id for question in sample.questions), default=0)
    rng = np.random.default_rng([context.run.settings.seed, last_id, len(rows)])
    draw = sampling.draw_links(design, times, factors[rows], count, rng)

    links = sample.links.table.take(rows[draw.rows]).to_pylist()
    product_ids = {link["product_id"] for link in links}
    products, titles = context.read_products(product_ids), context.store.titles.get(product_ids)
    states = context.store.links.get_states(product_ids)
    titles |= {product_id: product.title for product_id, product in products.items()}
    draw_id = uuid.uuid4().hex
    return [
        Question(
            QuestionKind.SPOT_CHECK,
            link["product_id"],
            link["scene"],
            context.scene_names.get(link["scene"], link["scene"]),
            titles.get(link["product_id"], ""),
            CodedReason(ReasonCode.RANDOM_PREDICTED_LINK),
            is_linked=states.get((link["product_id"], link["scene"]))
            in (LinkState.RETURNED, LinkState.STALE),
            probability=_get_expected_confidence(rules.get(link["rule_id"])),
            draw_id=draw_id,
            inclusion_probability=probability,
            draw_parameters={
                "end_time": end_time,
                "has_scene": scene is not None,
                "recent_time": design.recent_time,
                "recent_weight": design.recent_weight,
                "base_total": base_total,
            },
        )
        for link, probability, base_total in zip(
            links, draw.probabilities.tolist(), draw.base_totals.tolist(), strict=True
        )
    ]


def _compute_link_factors(
    sample: SpotCheckSample, rules: Mapping[str, StoredRule], settings: Settings
) -> np.ndarray:
    """Return each link's weight factor, which is the highest of its rules'."""
    groups = sample.rows_by_rule
    checked_counts = groups.count_rows(~np.isnan(sample.answers))
    rule_factors = np.ones(len(groups))
    for index, (rule_id, checked_count) in enumerate(zip(groups, checked_counts, strict=True)):
        if (stored := rules.get(rule_id)) is None:
            continue
        answers = sample.answers[:0]
        if checked_count:
            answers = sample.answers[sample.list_checked_rows(rule_id, stored.decided_at)]
            answers = answers[~np.isnan(answers)]
        removal_rate = stored.measurement and stored.measurement.removals.removal_rate
        error_rate = max(1 - (_get_expected_confidence(stored) or 0.5), removal_rate or 0)
        # A doubtful rule gets up to twice the weight, and so does one that has few answers yet.
        rule_factors[index] = (1 + error_rate) * (1 + 1 / (1 + len(answers)))
        if 0 in answers.tolist() and not find_spot_check_decay(sample, stored, settings):
            rule_factors[index] *= sampling.compute_suspicion_factor(answers == 1)
    factors = np.ones(len(sample.links))
    np.maximum.at(factors, groups.rows, rule_factors[groups.indices])
    return factors


def _get_expected_confidence(stored: StoredRule | None) -> float | None:
    if not stored or not stored.measurement:
        return None
    if estimate := stored.measurement.expected_confidence:
        return estimate.value
    return stored.counts.confidence if stored.counts.matches else None
