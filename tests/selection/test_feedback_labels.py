"""Confirmations and exemptions are labels for training, and stay out of every stated metric."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array, vstack

from rulegen.catalogue.sample import FOLD_COUNT, Sample, Scene
from rulegen.config import Settings
from rulegen.mining.classifier import train_classifier
from rulegen.rules.history import RuleHistory
from rulegen.selection.encoding import RuleEncoder
from rulegen.selection.fold_data import FULL_DATA, count_rows
from rulegen.selection.folds import build_folds
from rulegen.selection.proposals import RuleProposals
from rulegen.selection.selector import RuleSelector
from tests.toy_shop import ToyShop, learn, rule

OFFICE, CAMPING = rule("office", kind=0), rule("camping", kind=1)
SIZES = {"kind": 5, "fit": 4, "colour": 10}


@pytest.fixture(scope="module")
def shop():
    return ToyShop.draw(1500, **SIZES).plant({OFFICE: 0.9, CAMPING: 0.9})


def add_feedback_rows(sample, rules, confirmed_count, exempted_count):
    """Append feedback-only copies of the matches of each of `rules`, with the given feedback."""
    sources, scenes = [], []
    for scene, pair, *_ in RuleEncoder(sample)(rules):
        matches = np.flatnonzero(sample.pair_matrix.toarray()[:, pair])
        sources += list(np.resize(matches, confirmed_count + exempted_count))
        scenes += [scene] * (confirmed_count + exempted_count)
    cells = np.eye(len(sample.scenes), dtype=bool)[scenes]
    is_confirmed = np.resize(np.arange(confirmed_count + exempted_count), len(cells))
    is_confirmed = is_confirmed[:, None] < confirmed_count
    old_rows = csr_array(sample.links.shape, dtype=bool)
    new_rows = csr_array(cells.shape, dtype=bool)
    row_indices = np.arange(len(sample.group) + len(cells))
    return replace(
        sample,
        pair_matrix=vstack([sample.pair_matrix, sample.pair_matrix[sources]], format="csr"),
        links=vstack([sample.links, new_rows], format="csr"),
        censored=vstack([sample.censored, new_rows], format="csr"),
        group=row_indices,
        weight=np.ones(len(row_indices), np.int64),
        confirmed=vstack([old_rows, csr_array(cells & is_confirmed)], format="csr"),
        exempted=vstack([old_rows, csr_array(cells & ~is_confirmed)], format="csr"),
        feedback_only_mask=row_indices >= len(sample.group),
    )


def select_fixed_rules(shop, sample):
    """Run selection with `OFFICE` as the only proposal, and `CAMPING` approved."""
    rows = [RuleEncoder(sample)([OFFICE])] * (FOLD_COUNT + 1)
    proposals = RuleProposals(rows, np.full(len(rows), 0.6), False, "")
    counts = {fixed: shop.counts(fixed) for fixed in (OFFICE, CAMPING)}
    return RuleSelector(
        sample, proposals, counts, RuleHistory(approved=[CAMPING]), Settings()
    ).select_rules()


@pytest.mark.parametrize(("confirmed_count", "exempted_count"), [(500, 0), (0, 30)])
def test_feedback_leaves_stated_metrics_unchanged(shop, confirmed_count, exempted_count):
    expected = select_fixed_rules(shop, shop.sample())
    sample = add_feedback_rows(shop.sample(), [OFFICE, CAMPING], confirmed_count, exempted_count)

    actual = select_fixed_rules(shop, Sample.from_bytes(sample.to_bytes()))

    assert [candidate.rule for candidate in actual.candidates] == [OFFICE]
    assert actual.precision.model_dump() == pytest.approx(expected.precision.model_dump())
    assert actual.coverage == pytest.approx(expected.coverage)
    assert actual.candidates == expected.candidates


def test_confirming_every_miss_leaves_stated_precision_unchanged(shop):
    sample = shop.sample()
    matched = {fixed.scene: shop.matched(fixed) for fixed in (OFFICE, CAMPING)}
    columns = [matched.get(scene.key, np.zeros(len(shop), bool)) for scene in sample.scenes]

    actual = select_fixed_rules(shop, replace(sample, confirmed=csr_array(np.transpose(columns))))

    assert actual.precision == select_fixed_rules(shop, sample).precision


def test_training_counts_feedback_only_for_its_product_and_scene(shop):
    sample = add_feedback_rows(shop.sample(), [OFFICE], 7, 3)
    censored = replace(sample, censored=sample.feedback_cells)
    fold = build_folds(censored, Settings(), RuleHistory(), keep_candidates=False)[FULL_DATA]

    for counted, added in ((OFFICE, (10, 7)), (rule("camping", kind=0), (0, 0))):
        rows, counts = RuleEncoder(sample)([counted]), shop.counts(counted)
        training, evaluation = (
            count_rows(data, rows, data.train_mask)[0].tolist()
            for data in (fold.data, fold.evaluation_data)
        )
        assert training == [counts.matches + added[0], counts.hits + added[1]]
        assert evaluation == [counts.matches, counts.hits]


def test_exemptions_keep_a_rule_from_being_learned(shop):
    sample = add_feedback_rows(shop.sample(), [OFFICE], 0, 600)

    assert learn(shop, sample=sample).rules == {CAMPING}


def test_a_single_scene_is_learned_from_rows_with_no_links(shop):
    linked = shop.links["office"]
    sample = replace(
        shop.sample(),
        scenes=[Scene("office", "office", int(linked.sum()))],
        links=csr_array(linked[:, None]),
        censored=csr_array((len(shop), 1), dtype=bool),
    )

    assert learn(shop, sample=sample).rules == {OFFICE}
    assert train_classifier(sample, Settings())[1].precision > 0.8
