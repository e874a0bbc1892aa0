"""The metrics, result files and tables of the suite."""

import json

import numpy as np
import pytest

from baselines.page import fill_sections
from baselines.results import Result, SceneCounts, compute_metrics
from baselines.tables import format_scenes_below_floor, format_sections
from baselines.task import Prediction, RuleSizes
from rulegen.benchmark.budget import ResourceBudget
from rulegen.selection.results import IntervalEstimate

# The last scene does not occur in training.
LABELS = np.array([[1, 0, 0], [1, 1, 0], [1, 0, 1], [0, 0, 0]], bool)
SCORES = np.array([[0.9, -1], [0.9, 0.6], [0.6, -1], [-1, 0.5]])


def build_result(method, threshold, digest="same"):
    rule_sizes = RuleSizes(np.array([1, 2, 3]), np.array([4, 2, 3]), np.array([0.9, 0.6, 0.5]))
    prediction = Prediction(SCORES, threshold, rule_sizes)
    return Result(
        method=method,
        catalogue="shop",
        seed=0,
        budget=ResourceBudget(),
        score=compute_metrics(prediction, LABELS, ["a", "b", "c"], target_precision=0.9),
        pairs_digest=digest,
    )


def test_metrics_at_one_threshold():
    metrics = build_result("pyfim", threshold=0.5).score
    assert (metrics.precision, metrics.coverage) == (4 / 5, 4 / 5)
    assert (metrics.rules, metrics.conditions, metrics.values) == (3, 6, 9)
    assert metrics.scene_coverage == pytest.approx(2 / 3)
    assert build_result("pyfim", threshold=0.9).score.hindsight_coverage == 4 / 5


def test_result_file_keeps_its_scene_count_keys():
    result = build_result("pyfim", threshold=0.5)
    text = result.model_dump_json()
    assert json.loads(text)["score"]["scenes"]["b"] == {"given": 2, "right": 1, "links": 1}
    assert Result.model_validate_json(text) == result


def test_page_lists_peer_wins_and_keeps_the_text_outside_its_sections(tmp_path):
    path = tmp_path / "page.md"
    path.write_text("Before\n<!-- wins -->\nstale\n<!-- /wins -->\nAfter\n")
    fill_sections(path, format_sections([build_result("rulegen", 0.9), build_result("pyfim", 0.6)]))
    text = path.read_text()
    assert "| shop | PyFIM | PyFIM | - | - |\n\n<!-- /wins -->\nAfter" in text
    assert "| PyFIM | 1.000 / 0.800 / 2 |" in text
    assert "| PyFIM | 3 / 6 |" in text
    assert text.startswith("Before")
    assert "stale" not in text


def test_results_from_different_pairs_are_flagged():
    def format_summary(digest):
        results = [build_result("rulegen", 0.9), build_result("pyfim", 0.6, digest)]
        return format_sections(results)["summary"]

    assert "not all given the same pairs" in format_summary("other")
    assert "not all given the same pairs" not in format_summary("same")


def test_stated_precision_is_compared_with_the_measured_one():
    results = [build_result("rulegen", threshold) for threshold in (0.5, 0.9)]
    for result in results:
        result.stated_precision = IntervalEstimate(value=0.8, low=0.7, high=0.9)
    assert "| shop | 0.800 | +0.100 | 1 of 2 | 0 of 0 |" in format_sections(results)["stated"]


def test_only_scenes_with_enough_links_are_tested_against_the_floor():
    scenes = [
        SceneCounts(predicted_count=predicted, true_positive_count=correct, link_count=100)
        for predicted, correct in [(100, 50), (100, 68), (10, 0)]
    ]
    assert format_scenes_below_floor(scenes) == "1 of 2"


def test_ablations_are_compared_with_the_same_seeds_of_rulegen():
    other_seed = build_result("rulegen", 0.5).model_copy(update={"seed": 1})
    results = [build_result("rulegen", 0.9), other_seed, build_result("conjunctive", 0.6)]
    assert "| rulegen | 1.000 / 0.400 / 1 / 4 |" in format_sections(results)["ablations"]
