"""Live counts, marginal matches, queue ordering and the overview's metrics."""

from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rulegen.io.parquet import read_parquet_batches
from rulegen.review.metrics import RuleSetMetrics
from rulegen.review.queue import QueueFilters, build_queue, sort_rules_by_uncertainty
from rulegen.rules.matching import RuleMatcher
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.workspace import artifacts


def list_queue_names(shop, scored_ids=(), **filters):
    names_by_id = {rule_id: name for name, rule_id in shop.rule_ids.items()}
    return [
        names_by_id[stored.id]
        for stored in build_queue(
            shop.snapshot_cache.get_snapshot(), QueueFilters(**filters), scored_ids
        )
    ]


def test_index_counts_equal_pipeline_counts(shop):
    index = shop.snapshot_cache.get_snapshot().index
    batches = list(read_parquet_batches(index.run.get_path(artifacts.PRODUCTS)))
    frequent_pairs = index.vocabulary.get_pairs((index.pair_product_counts > 1).nonzero()[0])
    rare_pairs = [Pair("word", value="no8"), Pair("word", value="absent")]
    ranges = st.builds(Pair, st.just("range"), st.just("price"), low=st.integers(0, 260))
    pairs = st.sampled_from(frequent_pairs + rare_pairs + index.vocabulary.range_pairs) | ranges

    @settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    @given(
        st.sampled_from(["office", "beach"]),
        st.lists(pairs, min_size=1, max_size=3),
    )
    def assert_counts_equal(scene, body):
        rule = Rule(scene, tuple(body))
        counts, expected = (
            index.measure_rule(rule),
            sum(map(RuleMatcher([rule]).count_matches, batches))[0],
        )
        assert [counts.matches, counts.hits, counts.unlabelled_matches] == expected.tolist()

    assert_counts_equal()
    # A scene that the catalogue lacks has no negatives.
    script_rule = Rule("absent", (Pair("word", value="script"),))
    assert index.measure_rule(script_rule) == RuleCounts(0, 0, 0, 20)


def test_effect_detail_lists_products_and_overlaps(shop):
    snapshot = shop.snapshot_cache.get_snapshot()
    detail = snapshot.get_scene("office").build_coverage().compute_effect_detail(shop.rules["wool"])
    assert detail.effect.counts == RuleCounts(50, 45, 45, 10)
    assert (
        detail.effect.marginal_match_count,
        detail.effect.new_link_count,
        len(detail.true_positive_rows),
    ) == (60, 15, 45)
    false_positive_ids = {
        product["id"] for product in snapshot.index.list_products(detail.false_positive_rows)
    }
    assert false_positive_ids == {"p0", "p40", "p80", "p120", "p160"}
    assert [
        bool(product["scenes"]) for product in snapshot.index.list_products(detail.new_link_rows)
    ] == [False] * 10 + [True] * 5
    assert [(other.rule, fraction) for other, fraction in detail.overlaps] == [
        (shop.rules["slim wool"], 0.5)
    ]


def test_approved_rules_and_exemptions_reduce_marginal_matches(shop):
    def get_marginal_count(name):
        return (
            shop.snapshot_cache.get_snapshot()
            .get_rule_effect(shop.get_rule(name))
            .marginal_match_count
        )

    assert get_marginal_count("wool") == 60
    shop.approve_rules("slim wool")
    assert (get_marginal_count("wool"), get_marginal_count("slim wool")) == (30, 30)
    shop.store.links.decide([("p204", "office")], "exempt", "ana")
    assert get_marginal_count("wool") == 29
    shop.approve_rules("wool")
    assert list_queue_names(shop, status="all") == ["linen", "wool", "marked", "slim wool"]


def test_queue_filters(shop):
    shop.approve_rules("linen")
    assert list_queue_names(shop) == ["wool", "slim wool", "marked"]
    assert list_queue_names(shop, scene="office") == ["wool", "slim wool"]
    assert list_queue_names(shop, status="approved") == ["linen"]
    assert list_queue_names(shop, scored_ids=[shop.rule_ids["wool"]]) == ["slim wool", "marked"]
    assert list_queue_names(shop, order="uncertain")[:2] == ["wool", "slim wool"]


def test_uncertainty_order_is_round_robin_by_scene_entropy():
    hits = {"even": [10, 11, 12], "skewed": [900, 100], "settled": [5000, 1], "empty": [0]}
    items = [
        SimpleNamespace(
            rule=Rule(scene, (Pair("word", value=str(count)),)),
            counts=RuleCounts(count, count, count),
        )
        for scene, hit_counts in hits.items()
        for count in hit_counts
    ]
    ordered = [item.counts.hits for item in sort_rules_by_uncertainty(items)]
    assert ordered == [12, 900, 11, 100, 10, 5000, 0, 1]


def test_decayed_rule_is_queued_first_even_if_scored(shop):
    shop.approve_rules("slim wool")
    scored_ids = [shop.rule_ids["slim wool"]]
    assert "slim wool" not in list_queue_names(shop, scored_ids)
    shop.publish_second_run()
    assert (
        list_queue_names(shop, scored_ids)[0]
        == list_queue_names(shop, scored_ids, order="uncertain")[0]
        == "slim wool"
    )
    client = shop.create_client()
    assert ".\nIt gives links until you retire it." in client.get(f"/rules/{scored_ids[0]}").text
    client.post("/api/decide", json={"choice": "approve", "revisions": {scored_ids[0]: 1}})
    assert "slim wool" not in list_queue_names(shop, scored_ids)


def test_prospective_metrics_exclude_products_labelled_before_approval(shop):
    shop.approve_rules("wool")
    office = shop.snapshot_cache.get_snapshot().get_scene("office")
    assert office.expected_metrics.precision.value == pytest.approx(0.9 * 45 / 50)
    assert office.prospective_metrics == RuleSetMetrics()

    shop.publish_second_run()
    assert shop.snapshot_cache.get_snapshot().get_scene(
        "office"
    ).prospective_metrics == RuleSetMetrics(predicted_count=10, true_positive_count=0, link_count=0)
    assert "Right on 0 of 10 links" in shop.create_client().get("/overview").text
    # This approval was made on the run that has the new products, so only wool is measured.
    shop.approve_rules("linen", "slim wool")
    overview = shop.create_client().get("/overview").text
    assert "Right on 0 of 10 links" in overview
    assert "From 1 of 3 approved rules." in overview


def test_pruned_baseline_run_gives_no_prospective_metrics(shop):
    shop.approve_rules("wool")
    shop.publish_second_run()
    shop.store.runs.mark_pruned("night1")
    shop.workspace.remove_run("night1")
    assert (
        shop.snapshot_cache.get_snapshot().get_scene("office").prospective_metrics
        == RuleSetMetrics()
    )


def test_previous_snapshot_is_served_if_reload_fails(shop, caplog):
    shop.snapshot_cache.get_snapshot()
    shop.publish_second_run()
    shop.workspace.remove_run("night2")
    assert shop.snapshot_cache.get_snapshot().run.id == "night1"
    assert "night2 could not be loaded" in caplog.text
