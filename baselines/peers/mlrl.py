"""Runs the MLRL learners. They need an older scikit-learn, and so a separate environment."""

import json
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import save_npz

from baselines.environments import ensure_virtual_environment
from rulegen.catalogue.sample import Sample

WORKER_PATH = Path(__file__).with_name("mlrl_worker.py")
FIT_FRACTION = 0.85
"""The fraction of the budget for one fit. With less time, a fit has proportionally fewer rules."""
SINGLE_THREAD_OPTIONS = {"parallel_rule_refinement": "false", "parallel_statistic_update": "false"}


class MlrlRule(NamedTuple):
    scene: int
    required_pairs: list[int]
    negated_pairs: list[int]
    head_value: float
    """1 or 0 in a decision list, and a term of the log-odds in a boosted ensemble."""


class MlrlFit(NamedTuple):
    rules: list[MlrlRule]
    wall_seconds: float
    """The duration of the fit, without start-up and file transfer."""


def ensure_environment() -> Path:
    """Install mlrl-boomer and mlrl-seco if necessary, and return their interpreter."""
    return ensure_virtual_environment("mlrl", "mlrl-boomer==0.15.6", "mlrl-seco==0.15.6")


def fit_classifier(
    classifier: str, sample: Sample, options: dict[str, Any], timeout: float | None, directory: Path
) -> MlrlFit:
    """Fit the `module:class` `classifier` with `options` on `sample`, with files in `directory`.

    `timeout`, in CPU seconds, determines the number of rules, up to `options["max_rules"]`.
    """
    save_npz(directory / "features.npz", sample.pair_matrix, compressed=False)
    np.save(directory / "labels.npy", sample.links.toarray())
    request = json.dumps({"classifier": classifier, "options": options, "timeout": timeout})
    (directory / "request.json").write_text(request, encoding="utf-8")
    subprocess.run([ensure_environment(), "-I", WORKER_PATH, directory], check=True)
    response = json.loads((directory / "response.json").read_bytes())
    return MlrlFit([MlrlRule(*rule) for rule in response["rules"]], response["wall_seconds"])
