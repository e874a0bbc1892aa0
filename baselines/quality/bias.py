"""Measures the bias and the interval coverage of the stated precision, on small shops."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from baselines.catalogues import TEST_FILE, TRAIN_FILE, PreparedCatalogue, ensure_prepared
from baselines.page import format_table
from rulegen.benchmark.scoring import NO_SCORE, compute_max_scores
from rulegen.catalogue.synthetic import Shop, write_catalogue
from rulegen.config import Settings
from rulegen.mining.learner import mine_proposals
from rulegen.rules.history import RuleHistory
from rulegen.rules.matching import RuleMatcher
from rulegen.rules.products import PairEncoder, encode_links
from rulegen.rules.rule import RuleCounts
from rulegen.selection.encoding import RuleEncoder, decode_rules
from rulegen.selection.fold_data import FULL_DATA
from rulegen.selection.proposals import RuleProposals
from rulegen.selection.results import IntervalEstimate
from rulegen.selection.selector import RuleSelector
from rulegen.workspace import artifacts

MIN_PRODUCTS, MAX_PRODUCTS = 300, 3000
TEST_PRODUCT_COUNT = 4000
BATCH_FRACTION = 1 / 7
"""The batch that a run's interval is for, as a fraction of the labelled products."""


@dataclass(frozen=True)
class ShopResult:
    labelled_count: int
    stated: IntervalEstimate
    measured: float
    """The precision on all test products."""
    batch_precisions: np.ndarray
    """The precision on each disjoint test batch of `BATCH_FRACTION` that got a link."""

    def is_covered(self, precisions: np.ndarray | float) -> np.ndarray:
        return np.logical_and(self.stated.low <= precisions, precisions <= self.stated.high)


def prepare_shop(seed: int, directory: Path) -> PreparedCatalogue:
    """Draw the size, noise and scene count of a shop from `seed`, and prepare it in `directory`."""
    rng = np.random.default_rng(seed)
    product_count = round(np.exp(rng.uniform(np.log(MIN_PRODUCTS), np.log(MAX_PRODUCTS))))
    shop = Shop(seed=seed, noise=rng.uniform(0.05, 0.3), scenes=int(rng.integers(3, 21)))
    catalogue = directory / f"shop-{seed}"
    write_catalogue(shop, catalogue / TRAIN_FILE, product_count)
    write_catalogue(shop, catalogue / TEST_FILE, TEST_PRODUCT_COUNT, batch=1)
    prepared = ensure_prepared(catalogue, directory)
    shutil.rmtree(catalogue)
    return prepared


def build_selector(
    prepared: PreparedCatalogue, proposals: RuleProposals, settings: Settings
) -> RuleSelector:
    """Count `proposals` on the whole catalogue as the measure stage does, without Spark."""
    sample = prepared.sample
    rules = decode_rules(proposals.rows_by_fold[FULL_DATA], sample)
    products = pq.read_table(prepared.run_directory / artifacts.PRODUCTS).combine_chunks()
    scene_links = {scene.key: scene.links for scene in sample.scenes}
    totals = RuleMatcher(rules).count_matches(products).tolist() if rules else []
    counts = {
        rule: RuleCounts(matches, hits, scene_links[rule.scene], unlabelled_matches)
        for rule, (matches, hits, unlabelled_matches) in zip(rules, totals, strict=True)
    }
    return RuleSelector(sample, proposals, counts, RuleHistory(), settings)


def measure_shop(prepared: PreparedCatalogue, proposals: RuleProposals) -> ShopResult | None:
    """Select from `proposals` and score the rules on test products. None if there is no rule."""
    selection = build_selector(prepared, proposals, Settings()).select_rules()
    if not selection.candidates:
        return None
    sample, test_products = prepared.sample, prepared.read_test_products()
    rows = RuleEncoder(sample)(candidate.rule for candidate in selection.candidates)
    pair_matrix = PairEncoder(sample.pairs)(test_products)
    scenes = [scene.key for scene in sample.scenes]
    predicted = compute_max_scores(pair_matrix, rows, np.ones(len(rows)), len(scenes)) > NO_SCORE
    link_counts = predicted.sum(axis=1)
    true_positives = (predicted & encode_links(test_products, scenes).toarray()).sum(axis=1)
    batch_size = round(len(sample.group) * BATCH_FRACTION)
    batch_links, batch_true_positives = (
        counts[: len(counts) // batch_size * batch_size].reshape(-1, batch_size).sum(axis=1)
        for counts in (link_counts, true_positives)
    )
    assert selection.precision is not None
    return ShopResult(
        labelled_count=len(sample.group),
        stated=selection.precision,
        measured=true_positives.sum() / link_counts.sum(),
        batch_precisions=batch_true_positives[batch_links > 0] / batch_links[batch_links > 0],
    )


def format_results(results: list[ShopResult]) -> str:
    """Return a table of `results`: all of them, and each half by number of labelled products."""
    by_size = sorted(results, key=lambda result: result.labelled_count)
    middle = len(by_size) // 2
    groups = [group for group in (by_size, by_size[:middle], by_size[middle:]) if group]
    header = ["Labelled products", "Mean stated", "Mean measured", "Difference"]
    header += ["Covered, all fresh products", "Covered, first batch", "Covered, all batches"]
    return format_table(header, [*map(_format_row, groups)])


def _format_row(results: list[ShopResult]) -> list[str]:
    stated = np.array([result.stated.value for result in results])
    measured = np.array([result.measured for result in results])
    covered_batches = [result.is_covered(result.batch_precisions) for result in results]
    standard_error = np.std(stated - measured) / np.sqrt(len(results))
    return [
        f"{results[0].labelled_count:,} to {results[-1].labelled_count:,}",
        f"{stated.mean():.3f}",
        f"{measured.mean():.3f}",
        f"{np.mean(stated - measured):+.3f} ± {standard_error:.3f}",
        f"{sum(result.is_covered(result.measured) for result in results)} of {len(results)}",
        f"{sum(flags[0] for flags in covered_batches)} of {len(results)}",
        f"{np.mean([flags.mean() for flags in covered_batches]):.1%}",
    ]


def measure_bias(shop_count: int) -> str:
    """Run shops from seed 0 until `shop_count` of them have published rules."""
    results: list[ShopResult] = []
    seed = 0
    while len(results) < shop_count:
        with tempfile.TemporaryDirectory() as directory:
            prepared = prepare_shop(seed, Path(directory))
            if result := measure_shop(prepared, mine_proposals(prepared.sample, Settings())):
                results.append(result)
        seed += 1
    return f"{format_results(results)}\n\n{seed - shop_count} more shops published no rule."
