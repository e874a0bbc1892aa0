"""rulegen as a method of the suite, and its ablations."""

import shutil
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from upath import UPath

from baselines.beam_search import mine_with_beam_search
from baselines.task import Method, Prediction, RuleSizes, Task
from rulegen.benchmark.budget import get_cpu_seconds
from rulegen.benchmark.scoring import compute_max_scores
from rulegen.benchmark.service import LEARNING_STAGES
from rulegen.config import Settings
from rulegen.selection.encoding import RuleEncoder, get_body_lengths
from rulegen.workspace import Run, artifacts


def build_method(
    overrides: Mapping[str, Any], **replaced_stages: Callable[[Run], object]
) -> Method:
    """Return a method that runs rulegen's learning stages.

    `overrides` is nested as in the settings file. Each keyword replaces the stage of that name.
    """

    def learn_rules(task: Task) -> Prediction:
        run_directory = task.temporary_directory / "run"
        shutil.copytree(task.run_directory, run_directory)
        values = task.settings.model_dump(exclude_unset=True) | dict(overrides)
        settings = Settings.model_validate(values)
        run = Run("suite", UPath(run_directory), str(task.run_directory), settings)
        stage_seconds = {}
        for name, run_stage in (LEARNING_STAGES | replaced_stages).items():
            start_time = get_cpu_seconds()
            run_stage(run)
            stage_seconds[name] = get_cpu_seconds() - start_time
        selection = run.load(artifacts.SELECTION)
        rules = [candidate.rule for candidate in selection.candidates]
        rows = RuleEncoder(task.sample)(rules)
        condition_counts = np.array([len(rule.body) for rule in rules])
        scores = np.array([candidate.counts.confidence for candidate in selection.candidates])
        return Prediction(
            scores=compute_max_scores(task.test_pair_matrix, rows, scores, len(task.sample.scenes)),
            threshold=0,
            rule_sizes=RuleSizes(condition_counts, get_body_lengths(rows), scores),
            stated_precision=selection.precision,
            stage_seconds=stage_seconds,
        )

    return learn_rules


DEFAULT_METHOD = build_method({})
ABLATIONS: dict[str, Method] = {
    "conjunctive": build_method({"rule_language": "conjunctive"}),
    "no-edits": build_method({"miner": {"edits": False}}),
    "untrained": build_method({"miner": {"learning_rate": 0}}),
    "no-fasttext": build_method({"miner": {"classifier_weight": 0}}),
    "beam": build_method({}, mine=mine_with_beam_search),
    "paper": build_method({"preset": "paper"}),
}
