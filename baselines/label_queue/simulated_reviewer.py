"""Starts each of a catalogue's scenes anew, and answers its questions from the hidden labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from upath import UPath

from baselines.catalogues import PreparedCatalogue
from baselines.page import format_number, format_table
from rulegen.catalogue.sample import FOLD_COUNT, Scene
from rulegen.config import Settings
from rulegen.console import print_status
from rulegen.links.label_queue.new_scenes.learning import SceneLearner
from rulegen.links.label_queue.new_scenes.pool import ProductPool, load_sample_pool
from rulegen.mining.scene_rules import learn_scene_rules
from rulegen.rules.history import NewScene, RuleHistory
from rulegen.rules.matching import RuleMatcher
from rulegen.rules.products import encode_links
from rulegen.rules.rule import Rule
from rulegen.workspace import Run

MAX_SCENE_COUNT = 12
MIN_LINK_COUNT = 100
MAX_SCENE_FRACTION = 0.25
ANSWER_COUNT = 100
BATCH_SIZE = 10
SETTINGS = Settings()


class Method(NamedTuple):
    example_count: int
    is_active: bool = True


METHODS = {
    "5 examples and the name": Method(5),
    "The name alone": Method(0),
    "5 examples and the name, random questions": Method(5, is_active=False),
}


class Score(NamedTuple):
    f1: float
    precision: float
    """NaN if the rules match nothing."""
    rule_count: int


@dataclass(frozen=True)
class SceneTask:
    """One scene. `pool` has no links, and `labels` are the reviewer's answers for its rows."""

    scene: Scene
    pool: ProductPool
    labels: np.ndarray
    test_products: pa.Table

    def score_rules(self, rules: Sequence[Rule]) -> Score:
        actual = encode_links(self.test_products, [self.scene.key]).toarray()[:, 0]
        predicted = np.zeros_like(actual)
        if rules:
            predicted = RuleMatcher(rules).match_products(self.test_products).sum(axis=0) > 0
        hit_count, predicted_count = (predicted & actual).sum(), predicted.sum()
        f1 = 2 * hit_count / max(predicted_count + actual.sum(), 1)
        return Score(f1, hit_count / predicted_count if predicted_count else np.nan, len(rules))


def list_tasks(catalogue: PreparedCatalogue, seed: int, is_validation: bool) -> list[SceneTask]:
    """Return the largest scenes of `catalogue`. `is_validation` scores on a fold of `train`."""
    pool = load_sample_pool(Run("suite", UPath(catalogue.run_directory), "", SETTINGS))
    is_included = np.diff(pool.products["scenes"].combine_chunks().offsets) > 0
    max_link_count = MAX_SCENE_FRACTION * len(catalogue.sample.group)
    scenes = [s for s in catalogue.sample.scenes if MIN_LINK_COUNT <= s.links <= max_link_count]
    if is_validation:
        is_held_out = pool.products["group"].to_numpy() % FOLD_COUNT == 0
        test_products = pool.products.filter(is_included & is_held_out)
        is_included &= ~is_held_out
    else:
        test_products = catalogue.read_test_products()
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(is_included))
    products = pool.products.take(rows)
    hidden_columns = {
        "scenes": pa.repeat(pa.scalar([], products["scenes"].type), len(rows)),
        "random_key": pa.array(np.arange(len(rows), dtype=np.uint64)),
    }
    hidden_products = pa.table(
        dict(zip(products.column_names, products.columns, strict=True)) | hidden_columns
    )
    pool = replace(
        pool,
        products=hidden_products,
        pair_matrix=pool.pair_matrix[rows],
        sample_size=len(rows),
        catalogue_size=len(rows),
    )
    return [
        SceneTask(scene, pool, encode_links(products, [scene.key]).toarray()[:, 0], test_products)
        for scene in sorted(scenes, key=lambda scene: -scene.links)[:MAX_SCENE_COUNT]
    ]


def simulate_review(
    task: SceneTask, method: Method, seed: int, answer_count: int = ANSWER_COUNT
) -> SceneLearner:
    """Return the learner after `answer_count` answers, those to its random questions included."""
    rng = np.random.default_rng([seed, task.scene.links])
    scene = NewScene(key=task.scene.key, name=task.scene.shown)

    def get_answers(rows: np.ndarray) -> dict[str, bool]:
        return dict(zip(task.pool.product_ids[rows], task.labels[rows].tolist(), strict=True))

    example_rows = rng.choice(np.flatnonzero(task.labels), method.example_count, replace=False)
    scene.answers |= get_answers(example_rows)
    if method.is_active:
        for _ in range(answer_count // BATCH_SIZE):
            learner = SceneLearner(task.pool, scene, RuleHistory(), SETTINGS)
            chosen_rows, random_rows = learner.plan_batch(BATCH_SIZE)
            scene.answers |= get_answers(chosen_rows)
            scene.random_answers |= get_answers(random_rows)
    else:
        other_rows = np.setdiff1d(np.arange(len(task.labels)), example_rows)
        scene.answers |= get_answers(rng.choice(other_rows, answer_count, replace=False))
    return SceneLearner(task.pool, scene, RuleHistory(), SETTINGS)


def learn_from_all_labels(task: SceneTask) -> list[Rule]:
    pool, known_mask = task.pool, np.ones_like(task.labels)
    counted_rules = learn_scene_rules(
        pool.pair_matrix, pool.pairs, task.labels, known_mask, task.scene.shown, SETTINGS
    )
    return [rule for rule, _ in counted_rules]


def measure_new_scenes(
    catalogues: Sequence[PreparedCatalogue], seeds: Sequence[int], is_validation: bool
) -> str:
    """Return a table of the mean F1, precision and rule count of each method on `catalogues`."""
    rows = {name: [name] for name in ("All labels", *METHODS)}
    for catalogue in catalogues:
        tasks = {seed: list_tasks(catalogue, seed, is_validation) for seed in seeds}
        scores = [task.score_rules(learn_from_all_labels(task)) for task in tasks[seeds[0]]]
        rows["All labels"].append(_format_scores(scores))
        for name, method in METHODS.items():
            scores = [
                task.score_rules(simulate_review(task, method, seed).learned_rules)
                for seed in seeds
                for task in tasks[seed]
            ]
            rows[name].append(_format_scores(scores))
            print_status(f"{catalogue.directory.name}, {name}: {rows[name][-1]}")
    header = ["F1 / precision / rules", *(catalogue.directory.name for catalogue in catalogues)]
    return format_table(header, rows.values())


def _format_scores(scores: Sequence[Score]) -> str:
    f1, precision, rule_count = np.ma.masked_invalid(scores).mean(axis=0).tolist()
    return f"{format_number(f1)} / {format_number(precision, 2)} / {rule_count:.1f}"
