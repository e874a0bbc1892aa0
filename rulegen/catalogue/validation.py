"""Checks that rules can be learned from a catalogue. `quality` has the other data checks."""

from dataclasses import dataclass

import pandas as pd

from rulegen.catalogue.quality.engine import Expectation, evaluate_expectations
from rulegen.catalogue.summary import CatalogueSummary, DataCheck, DataCheckResults
from rulegen.text.formatting import format_name_list

MIN_LABELLED_COUNT = 20


@dataclass(frozen=True)
class DataExpectation:
    """A check that passes if `observed_value` is at least `min_value`."""

    name: str
    observed_value: float
    min_value: float
    detail: str
    fix_hint: str
    blocking: bool = True


def validate_catalogue(
    summary: CatalogueSummary, shared_pair_count: int, min_hits: int
) -> DataCheckResults:
    """Return the results of the data checks of `summary`, the most fundamental first.

    `shared_pair_count` is the number of pairs that learning can use. A scene needs `min_hits`
    links to get a rule.
    """
    expectations = _build_expectations(summary, shared_pair_count, min_hits)
    checks = [
        DataCheck(
            name=expectation.name,
            passed=passed,
            detail=expectation.detail if passed else f"{expectation.detail} {expectation.fix_hint}",
            blocking=expectation.blocking,
        )
        for expectation, passed in zip(
            expectations, _evaluate_expectations(expectations), strict=True
        )
    ]
    return DataCheckResults(checks=checks)


def get_missing_links_hint(summary: CatalogueSummary) -> str:
    """Return how to fix the catalogue of `summary`, which has no links."""
    if summary.unconfirmed_links:
        return "All its links were given by rulegen itself. Confirm some, or add links by hand."
    suggestions = summary.likely_scene_columns
    hint = f" Likely ones: {format_name_list(suggestions)}." if suggestions else ""
    if summary.scene_columns:
        return f"Fill in {format_name_list(summary.scene_columns)}, or check --scenes.{hint}"
    return f"Name the column of scenes with --scenes COLUMN, or give a file with --links.{hint}"


def _build_expectations(
    summary: CatalogueSummary, shared_pair_count: int, min_hits: int
) -> list[DataExpectation]:
    """Return the expectations that `validate_catalogue` evaluates."""
    product_count, labelled_count = summary.products, summary.labelled
    linked_count = labelled_count - summary.labelled_without_scenes
    large_scenes = [scene for scene in summary.scenes if scene.links >= min_hits]
    large_scene_link_count = sum(scene.links for scene in large_scenes)
    discriminative_count = sum(scene.links < labelled_count for scene in summary.scenes)
    return [
        DataExpectation(
            "Some products have scenes",
            linked_count,
            1,
            f"{linked_count:,} of {product_count:,} products have a scene.",
            get_missing_links_hint(summary),
        ),
        DataExpectation(
            "There are enough labelled products",
            labelled_count,
            MIN_LABELLED_COUNT,
            f"Rules are learned from {labelled_count:,} labelled products.",
            f"That is too few: it takes at least {MIN_LABELLED_COUNT}, and a few hundred for good "
            "rules. Attach more products to their scenes.",
        ),
        DataExpectation(
            "Some scene is large enough for a rule",
            len(large_scenes),
            1,
            f"{len(large_scenes):,} of {len(summary.scenes):,} scenes have {min_hits} products "
            "or more.",
            "Check that --scenes names the right column, or attach more products to each scene.",
        ),
        DataExpectation(
            "Scenes tell products apart",
            discriminative_count,
            1,
            f"{discriminative_count:,} scenes are on some labelled products and not on others.",
            "A product with no scene counts as unknown, so rules need products of other scenes "
            "to compare with. Add a second scene, or list the scenes among a column's other tags, "
            "as --scenes Tags=Camping.",
        ),
        DataExpectation(
            "Products have something in common",
            shared_pair_count,
            1,
            f"{shared_pair_count:,} pairs are shared by some labelled products.",
            "Rules are made of properties and title words: export those too. "
            "`rulegen inspect` shows what was dropped.",
        ),
        DataExpectation(
            "Nine in ten products have a title or a property",
            1 - summary.without_pairs / product_count,
            0.9,
            f"{summary.without_pairs:,} products have neither.",
            "No rule can match them. Fill them in, or check --title-column.",
            blocking=False,
        ),
        DataExpectation(
            "Most links are in scenes large enough for a rule",
            large_scene_link_count / max(summary.links, 1),
            0.5,
            f"{summary.links - large_scene_link_count:,} of {summary.links:,} links "
            f"are in scenes with fewer than {min_hits} products.",
            "If not every value is a scene, narrow it, as --scenes 'Tags=Camping,Office'.",
            blocking=False,
        ),
        DataExpectation(
            "The whole file was understood",
            -len(summary.warnings),
            0,
            " ".join(summary.warnings) or "No row was lost, and nothing had to be guessed.",
            "`rulegen inspect` shows what was read.",
            blocking=False,
        ),
    ]


def _evaluate_expectations(expectations: list[DataExpectation]) -> list[bool]:
    """Return whether each of `expectations` passes."""
    observations = pd.DataFrame(
        [{expectation.name: float(expectation.observed_value) for expectation in expectations}]
    )
    suite = [
        Expectation(
            "expect_column_min_to_be_between",
            {"column": expectation.name, "min_value": expectation.min_value},
        )
        for expectation in expectations
    ]
    return [result.passed for result in evaluate_expectations(observations, suite)]
