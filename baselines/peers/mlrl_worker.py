"""A script for the MLRL environment: fits the arrays in a directory, and saves the rules."""

import json
import pkgutil
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import load_npz

PROBE_FRACTION = 0.03
"""The minimum fraction of the timeout that is spent on measuring the cost of a rule."""


def main(directory: Path) -> None:
    request = json.loads((directory / "request.json").read_bytes())
    features = load_npz(directory / "features.npz").astype(np.float32).tocsc()
    labels = np.load(directory / "labels.npy").astype(np.uint8)
    classifier_type = pkgutil.resolve_name(request["classifier"])
    options, timeout = request["options"], request["timeout"]

    def fit_model(**overrides: int) -> Any:
        return classifier_type(**options | overrides).fit(features, labels).model_

    # The library's own time limit uses the wall clock. Short fits convert the CPU timeout to a
    # number of rules instead.
    max_rules, rule_count = options.get("max_rules", sys.maxsize), 8
    while timeout and rule_count < max_rules:
        start_time = time.process_time()
        model = fit_model(max_rules=rule_count)
        seconds = time.process_time() - start_time
        if seconds > PROBE_FRACTION * timeout or len(list(model)) < rule_count:
            affordable_count = int((timeout - time.process_time()) / seconds * rule_count)
            options["max_rules"] = min(max(affordable_count, rule_count), max_rules)
            break
        rule_count *= 4
    start_time = time.monotonic()
    model = fit_model()
    response = {"wall_seconds": time.monotonic() - start_time, "rules": list_rules(model)}
    (directory / "response.json").write_text(json.dumps(response), encoding="utf-8")


def list_rules(model: Any) -> list[tuple[int, list[int], list[int], float]]:
    """Return the `MlrlRule` fields of each head of each rule of `model`, in order."""
    rules = []
    for rule in model:
        required_pairs: list[int] = []
        negated_pairs: list[int] = []
        for condition in rule.body:
            # Features are 0 or 1, so every condition is `> threshold` or `<= threshold`.
            is_required = condition.comparator.name == "GR"
            (required_pairs if is_required else negated_pairs).append(int(condition.feature_index))
        for head in rule.head:
            rules.append((int(head.output_index), required_pairs, negated_pairs, float(head.value)))
    return rules


if __name__ == "__main__":
    main(Path(sys.argv[1]))
