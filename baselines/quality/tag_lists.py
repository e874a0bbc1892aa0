"""Measures precision on all test products when a third of the scenes are listed as tags.

Run as `python -m baselines.quality.tag_lists CATALOGUE_DIRECTORY [--seeds N]`.
"""

import argparse
import csv
import io
from pathlib import Path
from random import Random

from baselines.catalogues import TEST_FILE, TRAIN_FILE
from baselines.page import format_table
from baselines.quality.experiment import Products, open_experiment, read_products
from rulegen.catalogue.product import ProductPreparer
from rulegen.catalogue.schema import CatalogueSchema
from rulegen.rules.rule import Rule
from rulegen.text.normalisation import normalise_text
from rulegen.workspace import artifacts

TAG_COLUMN = "Tags"


def move_scenes_to_tags(products: Products) -> Products:
    """Return `products` with their scenes in `TAG_COLUMN`."""
    return [
        {TAG_COLUMN if key == "scenes" else key: value for key, value in product.items()}
        for product in products
    ]


def format_tag_list(scenes: list[str]) -> str:
    """Return the value of `--scenes` that lists `scenes`."""
    buffer = io.StringIO()
    csv.writer(buffer).writerow(scenes)
    return f"{TAG_COLUMN}={buffer.getvalue().strip()}"


def count_links(rules: set[Rule], schema: CatalogueSchema, products: Products) -> tuple[int, int]:
    """Return the numbers of correct and of all links that `rules` predict for `products`.

    Each product is matched without its tags, as a new product would be.
    """
    preparer = ProductPreparer(schema)
    correct_count = predicted_count = 0
    for product in products:
        prepared = preparer.prepare_product(product | {"scenes": []})
        predicted = {rule.scene for rule in rules if rule.is_satisfied(prepared.has_pair)}
        correct_count += len(predicted & set(map(normalise_text, product["scenes"])))
        predicted_count += len(predicted)
    return correct_count, predicted_count


def measure_tag_list(catalogue: Path, seed: int) -> list[str]:
    """Return a table row for the third of the scenes of `catalogue` that `seed` selects."""
    train, test = read_products(catalogue / TRAIN_FILE), read_products(catalogue / TEST_FILE)
    scenes = sorted({scene for product in train for scene in product["scenes"]})
    listed = Random(seed).sample(scenes, len(scenes) // 3)
    with open_experiment() as experiment:
        settings = {"scenes": [format_tag_list(listed)]}
        result = experiment.run_pipeline(move_scenes_to_tags(train), seed=seed, catalogue=settings)
        schema = result.run.load(artifacts.SCHEMA)
    correct_count, predicted_count = count_links(result.rules, schema, test)
    stated = result.selection.precision
    return [
        str(seed),
        f"{len(listed)} of {len(scenes)}",
        str(len(result.rules)),
        f"{stated.value:.3f}" if stated else "",
        f"{correct_count / predicted_count:.3f}" if predicted_count else "",
        str(predicted_count),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalogue", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    rows = [measure_tag_list(arguments.catalogue, seed) for seed in range(arguments.seeds)]
    print(format_table(["Seed", "Scenes", "Rules", "Stated", "Precision", "Links"], rows))


if __name__ == "__main__":
    main()
