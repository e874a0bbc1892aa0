"""Measures whether the target precision and the stated precision hold on held-out products."""

import json
from pathlib import Path
from random import Random

import numpy as np

from baselines.catalogues import TEST_FILE, TRAIN_FILE, UNLABELLED_FILE
from baselines.page import format_table
from baselines.quality.experiment import Products, open_experiment, read_products
from baselines.tables import format_scenes_below_floor

TARGET_PRECISIONS = (0.9,)
"""The suite measures the default target."""
HELD_OUT_FRACTION = 0.25


def measure_targets(catalogues: list[Path], seed_count: int) -> str:
    """Return a table of the stated and measured precision at each of `TARGET_PRECISIONS`."""
    rows = [
        [catalogue.name, str(target), *_measure_target(catalogue, target, seed_count)]
        for target in TARGET_PRECISIONS
        for catalogue in catalogues
    ]
    header = ["Catalogue", "Target", "Stated", "Precision", "Coverage", "Rules"]
    return format_table([*header, "Scenes below the floor"], rows)


def _measure_target(catalogue: Path, target: float, seed_count: int) -> list[str]:
    """Return the cells for `target`: means over the seeds that publish rules."""
    products = read_products(catalogue / TRAIN_FILE, catalogue / UNLABELLED_FILE)
    metrics, scenes = [], []
    for seed in range(seed_count):
        with open_experiment() as experiment:
            result = experiment.run_pipeline(products, seed=seed, target_precision=target)
            if not result.rules or not result.selection.precision:
                continue
            evaluation = experiment.evaluate_rules(catalogue / TEST_FILE)
        stated, total = result.selection.precision.value, evaluation.total
        metrics.append([stated, total.precision or 0, total.coverage or 0, len(result.rules)])
        scenes += evaluation.scenes.values()
    if not metrics:
        return ["", "", "", "0", ""]
    *fractions, rule_count = np.mean(metrics, axis=0)
    rule_cell = f"{rule_count:.0f}"
    if len(metrics) < seed_count:
        rule_cell += f" (none with {seed_count - len(metrics)} of the seeds)"
    cells = [f"{fraction:.3f}" for fraction in fractions]
    return [*cells, rule_cell, format_scenes_below_floor(scenes)]


def measure_intervals(catalogues: list[Path], seed_count: int) -> str:
    """Return a table of how often the stated interval contains the held-out precision."""
    rows = []
    for catalogue in catalogues:
        products, metrics = read_products(catalogue / TRAIN_FILE), []
        for seed in range(seed_count):
            train_products, test_products = _split_products(products, seed)
            with open_experiment() as experiment:
                stated = experiment.run_pipeline(train_products, seed=seed).selection.precision
                if stated:
                    precision = experiment.evaluate_rules(test_products).total.precision
                    metrics.append([stated.low, stated.value, stated.high, precision])
        low, estimate, high, measured = np.array(metrics).T
        covered = f"{np.sum((low <= measured) & (measured <= high))} of {len(low)}"
        values = [(high - low).max(), estimate.mean(), measured.mean()]
        rows.append([catalogue.name, covered, *(f"{value:.3f}" for value in values)])
    return format_table(["Catalogue", "Covered", "Widest", "Mean stated", "Mean measured"], rows)


def _split_products(products: Products, seed: int) -> tuple[Products, Products]:
    """Return the training and the test `products`. Duplicates are in the same part."""
    train_products: Products = []
    test_products: Products = []
    for product in products:
        key = json.dumps([seed, product.get("title"), product["attributes"]], sort_keys=True)
        is_held_out = Random(key).random() < HELD_OUT_FRACTION
        (test_products if is_held_out else train_products).append(product)
    return train_products, test_products


def measure_shuffled_labels(catalogues: list[Path], seed_count: int) -> str:
    """Return a table of the rules published after the scenes are permuted among the products."""
    rows = []
    for catalogue in catalogues:
        products, rule_counts = read_products(catalogue / TRAIN_FILE), []
        for seed in range(seed_count):
            labels = Random(seed).sample([product["scenes"] for product in products], len(products))
            shuffled = [
                product | {"scenes": scenes}
                for product, scenes in zip(products, labels, strict=True)
            ]
            with open_experiment() as experiment:
                rule_counts.append(len(experiment.run_pipeline(shuffled, seed=seed).rules))
        rows.append([catalogue.name, ", ".join(map(str, rule_counts))])
    return format_table(["Catalogue", "Rules published, by seed"], rows)
