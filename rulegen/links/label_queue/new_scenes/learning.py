"""One round of active learning: a new scene's next questions, its rules and their precision.

Precision uses permanent random numbers. The pool is in a fixed random order, and each random
question is the first match of the rules that has not been asked. For any rules, the matches before
the first unasked one are then a simple random sample, however the rules have changed meanwhile.
Answers to random questions never train the rules, which would bias that sample in their favour.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulegen.config.learning import LearningSettings
from rulegen.links.label_queue.new_scenes.model import (
    KEYWORD_WEIGHT,
    RULE_WEIGHT,
    SceneClassifier,
    score_keyword,
)
from rulegen.links.label_queue.new_scenes.pool import ProductPool
from rulegen.mining.scene_rules import PRECISION_THRESHOLD, build_scene_sample, search_scene_rules
from rulegen.rules.history import NewScene, RandomDraw, RuleHistory
from rulegen.rules.matching import RuleMatcher
from rulegen.rules.products import encode_links
from rulegen.rules.rule import Rule
from rulegen.selection.estimates import compute_wilson_interval
from rulegen.selection.results import IntervalEstimate

MIN_YES_COUNT = 3
"""No rule is learned from fewer."""
MIN_CHECKED_COUNT = 10
"""The random answers that a precision needs."""
TARGET_CHECKED_COUNT = 30
MAX_SKIPPED_FRACTION = 0.1
"""Of the random questions of a sample. Otherwise, answering only the yeses would measure 100%."""
WARM_UP_ANSWER_COUNT = 30
"""Before this many answers the rules change too fast to be worth measuring."""
RANDOM_FRACTION = 0.2
STABILITY_WINDOW = 20
MIN_STABILITY = 0.9
POSITIVE_LOGIT = -0.9
"""Rules are learned from the products above it. It is below 0 because the weak negatives, some of
which belong to the scene, lower every score."""
QUESTION_LOGIT = -0.5
_MAX_MANUAL_LINK_COUNT = 500
_KERNEL_SAMPLE_SIZE = 2_000


@dataclass(frozen=True)
class RandomSampleCounts:
    checked_count: int
    yes_count: int
    skipped_count: int = 0

    @property
    def precision(self) -> IntervalEstimate | None:
        """The 95% interval, or None with fewer than `MIN_CHECKED_COUNT` answers.

        Its lower bound counts each skipped question as a no, and its upper bound as a yes.
        """
        if self.checked_count < MIN_CHECKED_COUNT:
            return None
        count = self.checked_count + self.skipped_count
        return IntervalEstimate(
            value=self.yes_count / self.checked_count,
            low=compute_wilson_interval(self.yes_count / count, count).low,
            high=compute_wilson_interval((self.yes_count + self.skipped_count) / count, count).high,
        )


class SceneLearner:
    """Rows and masks refer to the products of `pool`."""

    def __init__(
        self, pool: ProductPool, scene: NewScene, history: RuleHistory, settings: LearningSettings
    ) -> None:
        self.pool, self.scene, self.settings = pool, scene, settings
        self.approved, self.written, self.refused = (
            [rule for rule in rules if rule.scene == scene.key]
            for rules in (history.approved, history.written, history.refused)
        )
        self.has_candidates = any(rule.scene == scene.key for rule in history.candidates)
        self.linked_mask = encode_links(pool.products, [scene.key]).toarray()[:, 0]
        """The products that people linked to the scene in the shop. They count as examples."""
        random_rows = pool.find_rows(list(scene.random_answers))
        self._random_answers = dict(
            zip(random_rows.tolist(), scene.random_answers.values(), strict=True)
        )
        self._random_answers.pop(-1, None)
        self._drawn_mask = self._build_mask(random_rows[random_rows >= 0])
        answer_rows = pool.find_rows(list(scene.answers))
        labels = np.array(list(scene.answers.values()), bool)[answer_rows >= 0]
        answer_rows = answer_rows[answer_rows >= 0]
        is_example = self.linked_mask & ~self._drawn_mask & ~self._build_mask(answer_rows)
        example_rows = np.flatnonzero(is_example)[:_MAX_MANUAL_LINK_COUNT]
        self.rows = np.concatenate([example_rows, answer_rows])
        self.labels = np.concatenate([np.ones(len(example_rows), bool), labels])
        self._unlabelled_mask = ~self._build_mask(answer_rows) & ~is_example

    @cached_property
    def classifier(self) -> SceneClassifier:
        seeds = [
            (score_keyword(self.pool, keyword), KEYWORD_WEIGHT)
            for keyword in dict.fromkeys([self.scene.name, *self.scene.keywords])
        ]
        if self.written:
            seeds.append((self.pool.match_rules(self.written).any(axis=0) * 1.0, RULE_WEIGHT))
        return SceneClassifier(self.pool, seeds)

    @cached_property
    def logits(self) -> np.ndarray:
        return self.classifier.predict_logits(self.rows, self.labels)

    @cached_property
    def learned_rules(self) -> list[Rule]:
        """The rules that the answers support, by descending hits, without refused ones.

        They add to the approved rules, and to those hand-written ones that the answers support.
        """
        if self.labels.sum() < MIN_YES_COUNT:
            return []
        labels = self.logits > POSITIVE_LOGIT
        labels[self.rows] = self.labels
        pool = self.pool
        is_uncovered = ~pool.match_rules(self.approved).any(axis=0)
        for mask in pool.match_rules(self.written):
            if labels[mask].sum() >= PRECISION_THRESHOLD * mask.sum():
                is_uncovered &= ~mask
        sample = build_scene_sample(
            pool.pair_matrix, pool.pairs, labels, is_uncovered, self.scene.name
        )
        rules = search_scene_rules(sample, self.settings)
        hit_counts = {
            rule: (mask & labels & is_uncovered).sum()
            for rule, mask in zip(rules, pool.match_rules(rules), strict=True)
            if mask[self.rows[self.labels]].any() and rule not in self.refused
        }
        return sorted(hit_counts, key=lambda rule: -hit_counts[rule])

    @property
    def rules(self) -> list[Rule]:
        """The approved, hand-written and learned rules."""
        return list(dict.fromkeys([*self.approved, *self.written, *self.learned_rules]))

    @cached_property
    def stability(self) -> float | None:
        """The Dice overlap of the predicted products, now and `STABILITY_WINDOW` answers ago.

        This is the stopping criterion of Bloodgood and Vijay-Shanker (2009). It is None until the
        earlier model has enough answers.
        """
        rows, labels = self.rows[:-STABILITY_WINDOW], self.labels[:-STABILITY_WINDOW]
        if len(rows) < STABILITY_WINDOW or labels.sum() < MIN_YES_COUNT:
            return None
        previous = self.classifier.predict_logits(rows, labels) > POSITIVE_LOGIT
        current = self.logits > POSITIVE_LOGIT
        return 2 * int((previous & current).sum()) / max(int(previous.sum() + current.sum()), 1)

    @property
    def has_converged(self) -> bool:
        return self.stability is not None and self.stability >= MIN_STABILITY

    def plan_batch(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the chosen questions and of the new random ones, for `size` questions.

        Random questions that are still open count towards `size`.
        """
        open_count = list(self._random_answers.values()).count(None)
        random_count = self._count_random_questions(size, open_count)
        random_rows = self._list_unasked_matches()[:random_count] if random_count else self.rows[:0]
        is_eligible = self._unlabelled_mask & ~self._drawn_mask & ~self._build_mask(random_rows)
        chosen_count = max(size - open_count - len(random_rows), 0)
        return self._choose_rows(is_eligible, chosen_count), random_rows

    def describe_draw(self, random_rows: np.ndarray) -> RandomDraw:
        """Return the record of the draw of `random_rows`, a result of `plan_batch`."""
        max_key = self.pool.products["random_key"][random_rows[-1]].as_py()
        return RandomDraw(rules=self.rules, max_random_key=max_key)

    def count_unasked_matches(self) -> int:
        """Return the estimated size of the population of the next random question."""
        scale = self.pool.catalogue_size / self.pool.sample_size
        return round(len(self._list_unasked_matches()) * scale)

    def count_random_answers(self, match_mask: np.ndarray) -> RandomSampleCounts:
        """Return the answers that are a random sample of `match_mask`, without labelled rows.

        The sample is the longest prefix of its questions within `MAX_SKIPPED_FRACTION`.
        """
        counts, yes_count, skipped_count = RandomSampleCounts(0, 0), 0, 0
        rows = self._list_population(match_mask & ~self._later_mask).tolist()
        for count, row in enumerate(rows, 1):
            if row not in self._random_answers:
                break
            if (answer := self._random_answers[row]) is None:
                skipped_count += 1
                continue
            yes_count += answer
            if skipped_count <= MAX_SKIPPED_FRACTION * count:
                counts = RandomSampleCounts(count - skipped_count, yes_count, skipped_count)
        return counts

    @cached_property
    def match_mask(self) -> np.ndarray:
        """The products that match one of `rules`."""
        return self.pool.match_rules(self.rules).any(axis=0)

    @cached_property
    def _later_mask(self) -> np.ndarray:
        """The products that a draw would have selected, had the catalogue then had them."""
        keys, mask = self.pool.products["random_key"].to_numpy(), self._build_mask(self.rows[:0])
        rules = list({rule for draw in self.scene.draws for rule in draw.rules})
        match_masks = dict(zip(rules, self.pool.match_rules(rules), strict=True))
        for draw in self.scene.draws:
            for rule in draw.rules:
                mask |= match_masks[rule] & (keys <= draw.max_random_key)
        return mask & ~self._drawn_mask

    def _count_random_questions(self, size: int, open_count: int) -> int:
        """Return how many to draw. Stable or proposed rules get more, until they are measured."""
        answer_count = len(self.scene.answers) + len(self._random_answers) - open_count
        count = 0
        if answer_count >= WARM_UP_ANSWER_COUNT:
            total_count = int(RANDOM_FRACTION * (answer_count + size - WARM_UP_ANSWER_COUNT))
            count = total_count - len(self._random_answers)
        if self.approved or self.has_candidates or self.has_converged:
            checked_count = self.count_random_answers(self.match_mask).checked_count
            count = max(count, TARGET_CHECKED_COUNT - checked_count - open_count)
        return max(min(count, (size + 1) // 2 - open_count), 0)

    def _choose_rows(self, is_eligible: np.ndarray, count: int) -> np.ndarray:
        """Return the `count` most uncertain rows, with one of each group before any second."""
        rows = self.pool.shuffled_rows[is_eligible[self.pool.shuffled_rows]]
        rows = rows[np.argsort(np.abs(self.logits[rows] - QUESTION_LOGIT), kind="stable")]
        rows = rows[: 10 * count]
        _, first_indices = np.unique(
            self.pool.products["group"].to_numpy()[rows], return_index=True
        )
        is_repeated = ~np.isin(np.arange(len(rows)), first_indices)
        return rows[np.argsort(is_repeated, kind="stable")][:count]

    def _list_population(self, match_mask: np.ndarray) -> np.ndarray:
        return np.flatnonzero((match_mask & self._unlabelled_mask)[: self.pool.sample_size])

    def _list_unasked_matches(self) -> np.ndarray:
        return self._list_population(self.match_mask & ~self._drawn_mask)

    def _build_mask(self, rows: np.ndarray) -> np.ndarray:
        mask = np.zeros(self.pool.products.num_rows, bool)
        mask[rows] = True
        return mask


def load_learning_kernels(pool: ProductPool, settings: LearningSettings) -> None:
    """Compile the kernels that `SceneLearner` calls, or load them from numba's cache."""
    if not pool.pairs:
        return
    # The scene is the most frequent pair, so that every stage of the search has a rule.
    rule = Rule("scene", (pool.pairs[np.diff(pool.pair_postings.indptr).argmax()],))
    RuleMatcher([rule]).match_products(pool.products.slice(0, 1))
    (labels,) = pool.match_rules([rule])
    known_mask = np.arange(len(labels)) < _KERNEL_SAMPLE_SIZE
    sample = build_scene_sample(pool.pair_matrix, pool.pairs, labels, known_mask, rule.scene)
    search_scene_rules(sample, settings)
