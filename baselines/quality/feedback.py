"""Measures whether a simulated reviewer's scores lead to more candidates that they accept."""

import shutil
from collections import Counter
from pathlib import Path
from random import Random

import numpy as np

from baselines.catalogues import TEST_FILE, TRAIN_FILE
from baselines.page import format_table
from baselines.quality.experiment import open_experiment, read_products
from rulegen.review.queue import sort_rules_by_uncertainty
from rulegen.rules.rule import Rule
from rulegen.store import Store

SCORE_COUNT = 50
FIRST_RUN_FRACTION = 0.7
"""The fraction of the products in the first run. The rest give the second run new candidates."""
REJECTED_FRACTION = 0.3
REVIEWER = "simulated"


def measure_feedback(catalogues: list[Path], seed_count: int) -> str:
    """Return a table of the accepted fraction of new candidates, for each way to queue rules."""
    rows = []
    for catalogue in catalogues:
        arms = np.mean([_measure_arms(catalogue, seed) for seed in range(seed_count)], axis=0)
        cells = [
            f"{accepted_fraction:.0%} of {new_count:.0f} ({precision:.2f} / {coverage:.2f})"
            for accepted_fraction, new_count, precision, coverage in arms
        ]
        rows.append([catalogue.name, *cells])
    header = ["Catalogue", "No scores", "Scores, random queue", "Scores, our queue"]
    return format_table(header, rows)


def _measure_arms(catalogue: Path, seed: int) -> list[list[float]]:
    """Return the accepted fraction, new rule count, precision and coverage of each arm.

    The arms share one first run, and then get no scores, random ones, or uncertainty sampling.
    """
    products = read_products(catalogue / TRAIN_FILE)
    Random(seed).shuffle(products)
    first_products = products[: round(FIRST_RUN_FRACTION * len(products))]
    arms = []
    with open_experiment() as first_experiment:
        first_run = first_experiment.run_pipeline(first_products, seed=seed)
        rejected_properties = _choose_rejected_properties(first_run.rules)
        candidates = first_run.selection.candidates
        random_queue = Random(seed).sample(candidates, len(candidates))
        for queue in ([], random_queue, sort_rules_by_uncertainty(candidates)):
            with open_experiment() as experiment:
                shutil.copytree(
                    first_experiment.directory, experiment.directory, dirs_exist_ok=True
                )
                with Store.open(experiment.workspace) as store:
                    for candidate in queue[:SCORE_COUNT]:
                        score = 5 if _is_accepted(candidate.rule, rejected_properties) else 1
                        store.reviews.set_score(candidate.rule.id, score, REVIEWER)
                new_rules = experiment.run_pipeline(products, seed=seed).rules - first_run.rules
                total = experiment.evaluate_rules(catalogue / TEST_FILE).total
            accepted = np.mean([_is_accepted(rule, rejected_properties) for rule in new_rules])
            arms.append(
                [float(accepted), len(new_rules), total.precision or 0, total.coverage or 0]
            )
    return arms


def _choose_rejected_properties(rules: set[Rule]) -> set[str]:
    """Return the most used properties, until they occur in `REJECTED_FRACTION` of `rules`."""
    rule_counts = Counter(name for rule in rules for name in {pair.property for pair in rule.pairs})
    rejected: set[str] = set()
    for name in sorted(rule_counts, key=lambda name: (-rule_counts[name], name)):
        if np.mean([not _is_accepted(rule, rejected) for rule in rules]) < REJECTED_FRACTION:
            rejected.add(name)
    return rejected


def _is_accepted(rule: Rule, rejected_properties: set[str]) -> bool:
    return not any(pair.property in rejected_properties for pair in rule.pairs)
