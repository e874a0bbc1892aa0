from functools import partial

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from rulegen.rules.condition import Negation, ValueSet
from rulegen.rules.matching import RuleMatcher, count_rules
from rulegen.rules.pair import Pair
from rulegen.rules.products import PRODUCT_SCHEMA
from rulegen.rules.rule import Rule
from tests import oracle

SCENES = ["camping", "office", "露营"]
DISCRETE_PAIRS = [Pair("value", "fit", "slim"), Pair("has", "fit"), Pair("word", "", "slim")]
FABRIC_PAIRS = [Pair("value", "fabric", value) for value in ("wool", "棉", "silk", "linen")]
DISCRETE_PAIRS += FABRIC_PAIRS
RANGE_PAIRS = [
    Pair("range", name, low=low, high=high)
    for name in ("price", "weight")
    for low, high in [(None, 2), (2, None), (1, 3)]
]

distinct_products = st.builds(
    oracle.PlainProduct,
    pairs=st.sets(st.sampled_from(DISCRETE_PAIRS)),
    numbers=st.lists(
        st.tuples(st.sampled_from(["price", "weight"]), st.integers(0, 4)), max_size=3
    ),
    scenes=st.sets(st.sampled_from(SCENES)),
)
# Repeated, so that catalogues end on either side of a 64-bit word.
catalogues = st.builds(
    lambda products, size: (products * size)[:size],
    st.lists(distinct_products, min_size=1, max_size=15),
    st.sampled_from([1, 7, 63, 64, 65, 130]),
)
pairs = st.sampled_from(DISCRETE_PAIRS + RANGE_PAIRS)
value_sets = st.lists(st.sampled_from(FABRIC_PAIRS), min_size=2, unique=True).flatmap(
    lambda members: st.builds(ValueSet, st.just(tuple(members)), st.integers(1, len(members)))
)
rule_lists = st.lists(
    st.builds(
        lambda scene, conditions, exceptions: Rule(scene, (*conditions, *exceptions)),
        st.sampled_from([*SCENES, "unknown"]),
        st.lists(pairs | value_sets, min_size=1, max_size=5),
        st.lists(st.builds(Negation, pairs), max_size=3),
    ),
    min_size=1,
    max_size=8,
    unique=True,
)


def build_product_table(products):
    rows = [
        {
            "id": str(row),
            "scenes": sorted(product.scenes),
            "pairs": [pair.id() for pair in product.pairs],
            "numbers": [{"property": name, "value": value} for name, value in product.numbers],
        }
        for row, product in enumerate(products)
    ]
    return pa.Table.from_pylist(rows, PRODUCT_SCHEMA)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(catalogues, rule_lists)
def test_matches_counts_and_links_agree_with_the_oracle(products, rules):
    matcher, table = RuleMatcher(rules), build_product_table(products)

    expected = [[oracle.matches(product, rule) for product in products] for rule in rules]
    assert matcher.match_products(table).toarray().tolist() == expected
    assert [
        [rule.is_satisfied(partial(oracle.has, product)) for product in products] for rule in rules
    ] == expected

    counts = [oracle.count(products, rule) for rule in rules]
    batch_totals = sum(matcher.count_matches(batch) for batch in table.to_batches(max_chunksize=50))
    assert batch_totals.tolist() == [
        [count.matches, count.hits, count.unlabelled_matches] for count in counts
    ]

    rule_indices, rows = matcher.match_first_rule_per_scene(table).nonzero()
    linked = [
        ((row, rules[rule_index].scene), rule_index)
        for rule_index, row in zip(rule_indices, rows, strict=True)
    ]
    assert sorted(linked) == sorted(oracle.links(products, rules).items())


@settings(derandomize=True, deadline=None, max_examples=5)
@given(catalogues, rule_lists)
def test_counts_on_spark_agree_with_the_oracle(spark, products, rules):
    frame = spark.createDataFrame(build_product_table(products)).repartition(3)
    links = {scene: sum(scene in product.scenes for product in products) for scene in SCENES}

    counts = count_rules(frame, rules, links)

    assert counts == {rule: oracle.count(products, rule) for rule in rules}
