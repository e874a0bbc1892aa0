"""Compares a warm-started second run with a cold one, after 2% of the products are replaced."""

from collections import Counter
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from baselines.catalogues import TEST_FILE, TRAIN_FILE
from baselines.page import format_table
from baselines.quality.experiment import Products, open_experiment, read_products

REPLACED_FRACTION = 0.02
PLANTED_PROPERTY, PLANTED_VALUE, CONTROL_VALUE = "Campaign", "Spring launch", "Clearance"


class _Comparison(NamedTuple):
    retained_fraction: float
    planted_rule_recall: float
    warm_precision: float
    warm_coverage: float
    cold_precision: float
    cold_coverage: float


def measure_warm_start(catalogues: list[Path], seed_count: int) -> str:
    """Return a table of the mean comparison over `seed_count` seeds, for each of `catalogues`."""
    rows = []
    for catalogue in catalogues:
        comparisons = [_compare_runs(catalogue, seed) for seed in range(seed_count)]
        mean = _Comparison(*np.mean(comparisons, axis=0))
        rows.append(
            [
                catalogue.name,
                f"{mean.retained_fraction:.1%}",
                f"{mean.warm_precision:.3f} / {mean.warm_coverage:.3f}",
                f"{mean.cold_precision:.3f} / {mean.cold_coverage:.3f}",
                f"{mean.planted_rule_recall:.0%}",
            ]
        )
    header = ["Catalogue", "Candidates kept"]
    header += ["Warm precision / coverage", "Cold precision / coverage", "Planted rule found"]
    return format_table(header, rows)


def _compare_runs(catalogue: Path, seed: int) -> _Comparison:
    """Run on the second version of `catalogue`, with and without a run on the first before it."""
    products = read_products(catalogue / TRAIN_FILE)
    Random(seed).shuffle(products)
    replaced_count = round(REPLACED_FRACTION * len(products))
    first_products, second_products = products[replaced_count:], products[:-replaced_count]
    scene = _plant_rule(second_products[: replaced_count // 3], products)
    with open_experiment() as experiment:
        first_run = experiment.run_pipeline(first_products, seed=seed)
        warm_run = experiment.run_pipeline(second_products, seed=seed)
        warm_metrics = experiment.evaluate_rules(catalogue / TEST_FILE).total
    with open_experiment() as experiment:
        experiment.run_pipeline(second_products, seed=seed)
        cold_metrics = experiment.evaluate_rules(catalogue / TEST_FILE).total
    planted_rule = f"{PLANTED_PROPERTY}={PLANTED_VALUE} => {scene}"
    return _Comparison(
        retained_fraction=len(first_run.rules & warm_run.rules) / len(first_run.rules),
        planted_rule_recall=planted_rule in map(str, warm_run.rules),
        warm_precision=warm_metrics.precision or 0,
        warm_coverage=warm_metrics.coverage or 0,
        cold_precision=cold_metrics.precision or 0,
        cold_coverage=cold_metrics.coverage or 0,
    )


def _plant_rule(new_products: Products, all_products: Products) -> str:
    """Give half of `new_products` the planted pair and the tenth largest scene. Return it."""
    link_counts = Counter(scene for product in all_products for scene in product["scenes"])
    scene, _ = link_counts.most_common(10)[-1]
    for product in new_products[::2]:
        product["attributes"][PLANTED_PROPERTY] = PLANTED_VALUE
        product["scenes"] = sorted({*product["scenes"], scene})
    # With a second value, the presence of the property does not predict the scene too.
    for product in new_products[1::2]:
        product["attributes"][PLANTED_PROPERTY] = CONTROL_VALUE
    return scene
