"""An ablation: beam search replaces the agent, with the same local search and set cover."""

import numpy as np

from rulegen.config import Settings
from rulegen.mining.fold_search import FoldSearch, get_search_plan
from rulegen.rules.bitsets import NO_PAIR
from rulegen.rules.history import RuleHistory
from rulegen.selection.encoding import EMPTY_CONJUNCTION_ROWS, deduplicate_rows
from rulegen.selection.fold_data import FoldData, count_rows, get_scene_parameters, match_rows
from rulegen.selection.folds import Fold, build_folds
from rulegen.selection.pair_counts import ANY_PROPERTY, count_pairs
from rulegen.selection.proposals import RuleProposals
from rulegen.workspace import Run, artifacts

BEAM_WIDTH = 16
ROUND_COUNT = 4
PRECISION_THRESHOLD = 0.55
CANDIDATE_THRESHOLDS = (PRECISION_THRESHOLD, 0.75)


def mine_with_beam_search(run: Run) -> None:
    """Save the proposals of `run`, as the mine stage does."""
    sample = run.load(artifacts.SAMPLE)
    folds = build_folds(sample, run.settings, RuleHistory(), keep_candidates=False)
    rows_by_fold = [_search_fold(index, fold, run.settings) for index, fold in enumerate(folds)]
    thresholds = np.full(len(folds), PRECISION_THRESHOLD)
    proposals = RuleProposals(rows_by_fold, thresholds, is_warm_start=False, settings_json="beam")
    run.write_bytes(artifacts.PROPOSALS, proposals.to_bytes(sample))


def _search_fold(fold_index: int, fold: Fold, settings: Settings) -> np.ndarray:
    """Return rule rows for `fold`. Each round searches the products that are still uncovered."""
    search = FoldSearch(fold_index, fold, settings)
    for round_index in range(ROUND_COUNT):
        uncovered = fold.data.train_mask & ~fold.compute_covered_products(search.selected_rows)
        rows = [
            _search_scene(fold.data, scene, bits, settings.max_body)
            for scene, bits in enumerate(uncovered)
        ]
        fold.pool.add_rows(np.vstack(rows))
        if settings.miner.edits:
            plan = get_search_plan(round_index, is_warm_start=False)
            search.run_local_search(PRECISION_THRESHOLD, plan, EMPTY_CONJUNCTION_ROWS)
        search.select_rules(PRECISION_THRESHOLD)
    return search.build_shortlist()


def _search_scene(data: FoldData, scene: int, uncovered: np.ndarray, max_length: int) -> np.ndarray:
    """Return rule rows of every body length for `scene`. `uncovered` is a (word_count,) bitset."""
    # A lower threshold ranks the beam, so that general bodies survive to be specialised.
    base_rate = get_scene_parameters(data).base_rate[scene]
    ranking_threshold = (PRECISION_THRESHOLD + base_rate) / 2
    beam = np.full((1, EMPTY_CONJUNCTION_ROWS.shape[1]), NO_PAIR, np.int32)
    beam[0, 0] = scene
    candidates = [EMPTY_CONJUNCTION_ROWS]

    def extend_beam(length: int, threshold: float) -> np.ndarray:
        extensions, count = [EMPTY_CONJUNCTION_ROWS], BEAM_WIDTH // len(beam) + 4
        for row, matched in zip(beam, match_rows(data, beam), strict=True):
            pairs, matches, hits = count_pairs(
                data.pair_index, matched & uncovered, data.scene_bits[scene], ANY_PROPERTY, 2.0
            )
            pairs = pairs[np.argsort(threshold * matches - hits, kind="stable")]
            pairs = pairs[~np.isin(pairs, row[1:])][:count]
            extensions.append(np.tile(row, (len(pairs), 1)))
            extensions[-1][:, length] = pairs
        return deduplicate_rows(*extensions)

    for length in range(1, max_length + 1):
        rows = extend_beam(length, ranking_threshold)
        candidates += [rows, *(extend_beam(length, limit) for limit in CANDIDATE_THRESHOLDS)]
        matches, hits = count_rows(data, rows, uncovered).T
        beam = rows[np.argsort(ranking_threshold * matches - hits, kind="stable")[:BEAM_WIDTH]]
        if not len(beam):
            break
    return np.vstack(candidates)
