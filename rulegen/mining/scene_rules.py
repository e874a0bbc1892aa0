"""Learns one scene's rules from labels in memory, with no agent and no calibration."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from rulegen.catalogue.sample import Sample, Scene
from rulegen.config.learning import LearningSettings
from rulegen.mining.fold_search import COLD_START_PLANS, FoldSearch
from rulegen.rules.history import RuleHistory
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.selection.encoding import decode_rules
from rulegen.selection.fold_data import FULL_DATA
from rulegen.selection.folds import build_folds
from rulegen.selection.pair_counts import ANY_PROPERTY, count_pairs
from rulegen.selection.sample_counts import count_rules_in_sample
from rulegen.text.normalisation import normalise_text

_SEED_COUNT = 12
PRECISION_THRESHOLD = 0.6
"""The marginal precision of a rule. The rules together are more precise."""


def learn_scene_rules(
    pair_matrix: csr_array,
    pairs: Sequence[Pair],
    labels: np.ndarray,
    known_mask: np.ndarray,
    scene: str,
    settings: LearningSettings | None = None,
) -> list[tuple[Rule, RuleCounts]]:
    """Return rules for the scene with the display name `scene`, by descending hits.

    `pair_matrix` is (product_count, len(pairs)). `labels` and `known_mask` are (product_count,)
    booleans. Only the known rows are learned from. The others count as unlabelled matches, and
    hold no rule back. Counts are on the training rows, so they overstate confidence.
    """
    settings = settings or LearningSettings()
    sample = build_scene_sample(pair_matrix, pairs, labels, known_mask, scene)
    if not (rules := search_scene_rules(sample, settings)):
        return []
    counts = count_rules_in_sample(
        rules, replace(sample, unlabelled=pair_matrix[~known_mask]), settings
    )
    return sorted(counts.items(), key=lambda item: -item[1].hits)


def build_scene_sample(
    pair_matrix: csr_array,
    pairs: Sequence[Pair],
    labels: np.ndarray,
    known_mask: np.ndarray,
    scene: str,
) -> Sample:
    """Return the rows of `known_mask` as a sample. The parameters are as in `learn_scene_rules`."""
    labels = labels[known_mask].astype(bool)
    return Sample(
        pairs=list(pairs),
        scenes=[Scene(normalise_text(scene), scene, int(labels.sum()))],
        pair_matrix=pair_matrix[known_mask],
        links=csr_array(labels[:, None]),
        group=np.arange(len(labels)),
        weight=np.ones(len(labels), np.int64),
        unlabelled=csr_array((0, len(pairs)), dtype=bool),
        unlabelled_weight=1.0,
        censored=csr_array((len(labels), 1), dtype=bool),
    )


def search_scene_rules(sample: Sample, settings: LearningSettings) -> list[Rule]:
    """Return rules for the only scene of `sample`."""
    if not sample.links.nnz or not sample.pairs:
        return []
    fold = build_folds(sample, settings, RuleHistory(), keep_candidates=False)[FULL_DATA]
    search = FoldSearch(FULL_DATA, fold, settings)
    for plan in COLD_START_PLANS:
        search.run_local_search(
            PRECISION_THRESHOLD, plan._replace(includes_empty_scenes=True), _find_seed_rows(search)
        )
        search.select_rules(PRECISION_THRESHOLD)
    return decode_rules(search.selected_rows, sample)


def _find_seed_rows(search: FoldSearch) -> np.ndarray:
    """Return one-pair rows of the pairs most associated with the scene among uncovered products."""
    data = search.fold_data
    (uncovered,) = data.train_mask & ~search.fold.compute_covered_products(search.selected_rows)
    pairs, matches, hits = count_pairs(
        data.pair_index, uncovered, data.scene_bits[0], ANY_PROPERTY, 2.0
    )
    base_rate = hits.sum() / max(matches.sum(), 1)
    z_scores = (hits - base_rate * matches) / np.sqrt(matches + 2)
    best_pairs = pairs[np.argsort(-z_scores, kind="stable")[:_SEED_COUNT]]
    return np.column_stack([np.zeros_like(best_pairs), best_pairs])
