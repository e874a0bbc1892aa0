"""The predicted links that spot checks are drawn from, and the sample that was drawn so far."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.io.parquet import read_parquet_batches
from rulegen.links.finder import ANSWER_RULE_IDS
from rulegen.links.keys import KeyIndex
from rulegen.links.label_queue import sampling
from rulegen.links.predictions import PredictedLinks
from rulegen.selection.results import IntervalEstimate
from rulegen.store import Store, StoredRule
from rulegen.store.questions import Question, QuestionKind
from rulegen.store.records import LinkState
from rulegen.workspace import Run, artifacts

type FrameKey = tuple[int, str | None]
"""A draw's `end_time`, and its scene if it has one. Draws with one key continue each other."""


class RowGroups(dict[str, np.ndarray]):
    """The rows of links by scene or by rule. No group is empty, and groups may overlap."""

    @cached_property
    def rows(self) -> np.ndarray:
        """The rows of all groups, concatenated."""
        return np.concatenate([np.zeros(0, int), *self.values()])

    @cached_property
    def indices(self) -> np.ndarray:
        """The index of the group of each of `rows`."""
        return np.repeat(np.arange(len(self)), np.array(list(map(len, self.values())), int))

    def count_rows(self, mask: np.ndarray) -> list[int]:
        """Return, for each group, the number of its rows that are in `mask`."""
        return np.bincount(self.indices[mask[self.rows]], minlength=len(self)).tolist()


class LinkPopulation:
    """The links of the rules that are not retired or rejected, whether staff kept or removed them.

    It lacks the links of discontinued products, and those withdrawn as stale.
    """

    def __init__(
        self, store: Store, run: Run, predicted: PredictedLinks, rules: Iterable[StoredRule]
    ) -> None:
        """`rules` are the current rules."""
        is_included = _is_in_population(store, run, predicted)
        rows, rule_ids = predicted.list_rule_ids(is_included)
        self._predicting_ids = set(rule_ids.unique().to_pylist())
        self._stopped_ids = self._list_stopped_ids(rules)
        excluded_ids = pa.array([*self._stopped_ids, *ANSWER_RULE_IDS])
        is_in_use = ~pc.is_in(rule_ids, excluded_ids).to_numpy()
        population_rows, rule_rows = np.unique(rows[is_in_use], return_inverse=True)
        self.links = PredictedLinks(predicted.table.take(population_rows))
        self.rows_by_rule = _group_rows(rule_ids.filter(is_in_use), rule_rows)
        self.rows_by_scene = _group_rows(self.links.table["scene"], np.arange(len(self.links)))

    def has_same_rules(self, rules: Iterable[StoredRule]) -> bool:
        """Return whether the statuses of `rules` exclude the links that it excludes."""
        return self._list_stopped_ids(rules) == self._stopped_ids

    def _list_stopped_ids(self, rules: Iterable[StoredRule]) -> set[str]:
        stopped_ids = {stored.id for stored in rules if stored.status in ("retired", "rejected")}
        return stopped_ids & self._predicting_ids


class PopulationCache:
    """Keeps the last population, since a hash of the links is much faster to read than they are.

    The links' `state` column may be outdated, except for whether they are withdrawn.
    """

    def __init__(self) -> None:
        self._entry: tuple[object, LinkPopulation] | None = None

    def load_population(self, store: Store, run: Run, rules: list[StoredRule]) -> LinkPopulation:
        """Return the population of `store` and `run`, whose current rules are `rules`."""
        version = (
            (run.id, run.manifest.started_at),
            store.links.hash_predictions(),
            store.links.list_exempt(LinkState.WITHDRAWN),
            store.titles.count_products(),
        )
        entry = self._entry
        if entry is None or entry[0] != version or not entry[1].has_same_rules(rules):
            population = LinkPopulation(store, run, PredictedLinks.load(store), rules)
            entry = self._entry = version, population
        return entry[1]


class SpotCheckSample:
    """A population of links, with the spot checks on them. Arrays have one element a link."""

    def __init__(self, store: Store, population: LinkPopulation) -> None:
        self.population, self.links = population, population.links
        self.rows_by_rule, self.rows_by_scene = population.rows_by_rule, population.rows_by_scene
        self.times = self.links.get_column("given_at").astype(np.int64)
        self.is_censored = self.links.get_column("is_censored")
        """The other links are a rule's known misses, so their errors are no sign of a change."""

        self.questions = store.questions.list_questions(QuestionKind.SPOT_CHECK, is_random=True)
        """Every spot check, in the order of selection."""
        self.question_rows = self._find_rows(self.questions)
        """The row of each question's link, or `NO_ROW`."""
        self.is_reached = _flag_reached_questions(self.questions)
        """For each question, whether it or a later one of its frame was answered."""
        self.answers = np.full(len(self.links), np.nan)
        """1 for yes, 0 for no and NaN for no answer."""
        self._answer_times: dict[int, datetime] = {}
        for question, row in zip(self.questions, self.question_rows.tolist(), strict=True):
            if question.answered_at and row != sampling.NO_ROW:
                self.answers[row] = question.answer == "yes"
                self._answer_times[row] = question.answered_at

    def get_scene_index(self, scene: str | None) -> int:
        """Return the index of `scene` for `sampling`. A scene with no link gets an unused one."""
        scenes = [*self.rows_by_scene, scene]
        return sampling.ANY_SCENE if scene is None else scenes.index(scene)

    @cached_property
    def draws(self) -> list[sampling.Draw]:
        """The draws, without the questions that the reviewers have not reached."""
        draws = []
        reached_indices = np.flatnonzero(self.is_reached).tolist()
        for _, group in groupby(reached_indices, lambda index: self.questions[index].draw_id):
            indices = list(group)
            questions = [self.questions[index] for index in indices]
            parameters = [question.draw_parameters or {} for question in questions]
            end_time, scene = get_frame_key(questions[0])
            design = sampling.DrawDesign(
                end_time,
                parameters[0]["recent_time"],
                parameters[0]["recent_weight"],
                self.get_scene_index(scene),
            )
            probabilities = np.array([question.inclusion_probability for question in questions])
            base_totals = np.array([values["base_total"] for values in parameters])
            draws.append(
                sampling.Draw(design, self.question_rows[indices], probabilities, base_totals)
            )
        return draws

    @cached_property
    def _weights_and_probabilities(self) -> tuple[np.ndarray, np.ndarray]:
        scenes = np.zeros(len(self.links), np.int64)
        for scene_index, rows in enumerate(self.rows_by_scene.values()):
            scenes[rows] = scene_index
        return sampling.compute_weights(self.draws, self.times, scenes)

    @cached_property
    def is_selected(self) -> np.ndarray:
        """Flags the links whose question was answered or skipped."""
        return self._weights_and_probabilities[0] > 0

    @cached_property
    def is_sampled(self) -> np.ndarray:
        """Flags the links that an answered draw could have selected."""
        return self._weights_and_probabilities[1] > 0

    def estimate_precision(
        self, rows: np.ndarray, tail_probability: float = 0.025
    ) -> IntervalEstimate | None:
        """Return the precision of the links in `rows`, or None if none of them was checked."""
        weights, probabilities = self._weights_and_probabilities
        return sampling.estimate_precision(
            weights[rows], probabilities[rows], self.answers[rows], tail_probability
        )

    def estimate_group_precisions(self, groups: RowGroups) -> list[IntervalEstimate | None]:
        """Return `estimate_precision` for each of `groups`."""
        weights, probabilities = self._weights_and_probabilities
        rows = groups.rows
        return sampling.estimate_group_precisions(
            weights[rows], probabilities[rows], self.answers[rows], groups.indices
        )

    def list_checked_rows(self, rule_id: str, start_time: datetime | None) -> np.ndarray:
        """Return the selected, censored rows of `rule_id`, oldest link first.

        Those that were answered before `start_time` are omitted.
        """
        rows = self.rows_by_rule.get(rule_id, np.zeros(0, int))
        rows = rows[self.is_selected[rows] & self.is_censored[rows]]
        if start_time:
            answer_times = (self._answer_times.get(row, start_time) for row in rows.tolist())
            rows = rows[np.array([time >= start_time for time in answer_times], bool)]
        return rows[np.argsort(self.times[rows], kind="stable")]

    def _find_rows(self, questions: Sequence[Question]) -> np.ndarray:
        if not questions:
            return np.zeros(0, int)
        product_ids, scenes = zip(*(question.link for question in questions), strict=True)
        return self.links.index.find_rows(pa.array(product_ids), pa.array(scenes))


def get_frame_key(question: Question) -> FrameKey:
    """Return the key of the set of links that the spot check `question` was drawn from."""
    parameters = question.draw_parameters or {}
    return parameters["end_time"], question.scene if parameters["has_scene"] else None


def delete_known_titles(run: Run, store: Store) -> None:
    """Delete the stored titles of the products of `run`. From now on, runs show if they exist."""
    if titled_ids := store.titles.list_product_ids():
        product_ids = pa.array(titled_ids)
        store.titles.delete(
            product_ids.filter(_index_products(run).contains(product_ids)).to_pylist()
        )


def _index_products(run: Run) -> KeyIndex:
    batches = read_parquet_batches(run.get_path(artifacts.PRODUCTS), ["id"])
    return KeyIndex(batch.columns for batch in batches)


def _is_in_population(store: Store, run: Run, predicted: PredictedLinks) -> np.ndarray:
    """Flag the `predicted` links, except the stale withdrawn and those of discontinued products."""
    if not len(predicted):
        return np.zeros(0, bool)
    product_ids = predicted.table["product_id"]
    run_time = np.datetime64(run.manifest.started_at.replace(tzinfo=None))
    has_product = _index_products(run).contains(product_ids)
    has_product |= predicted.get_column("given_at") > run_time
    titled_ids = pa.array(store.titles.list_product_ids(), pa.string())
    has_product |= pc.is_in(product_ids, titled_ids).to_numpy()
    # A link that was withdrawn after a no must stay, or the sample would lose only its errors.
    withdrawn_rows = np.flatnonzero(predicted.has_state(LinkState.WITHDRAWN))
    withdrawn = predicted.table.take(withdrawn_rows)
    exempt_links = KeyIndex.from_tuples(store.links.list_exempt(LinkState.WITHDRAWN))
    has_product[withdrawn_rows] &= exempt_links.contains(*withdrawn.columns[:2])
    return has_product


def _group_rows(keys: pa.ChunkedArray, rows: np.ndarray) -> RowGroups:
    """Return the `rows` of each of `keys`, sorted by key."""
    grouped = pa.table({"key": keys, "row": rows}).group_by("key").aggregate([("row", "list")])
    grouped = grouped.sort_by("key")
    return RowGroups(
        (key.as_py(), key_rows.values.to_numpy())
        for key, key_rows in zip(grouped["key"], grouped["row_list"], strict=True)
    )


def _flag_reached_questions(questions: Sequence[Question]) -> np.ndarray:
    is_frame_answered: dict[FrameKey, bool] = defaultdict(bool)
    is_reached = np.zeros(len(questions), bool)
    for index, question in reversed(list(enumerate(questions))):
        is_frame_answered[get_frame_key(question)] |= question.answer is not None
        is_reached[index] = is_frame_answered[get_frame_key(question)]
    return is_reached
