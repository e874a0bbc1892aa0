"""The stages prepare and validate."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from upath import UPath

from rulegen.catalogue.vocabulary import read_vocabulary
from rulegen.config.settings import Settings
from rulegen.errors import CatalogueError
from rulegen.io.parquet import read_parquet_batches
from rulegen.links.predictions import PREDICTION_SCHEMA
from rulegen.pipeline.stages import prepare, validate
from rulegen.rules.history import RuleHistory
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule
from rulegen.workspace import Run, artifacts
from tests.catalogue.shop_files import csv_text, json_lines, long_rows, make_products

PRODUCTS = make_products()


def make_run(directory, products=PRODUCTS, name="shop.jsonl", **settings):
    (directory / "my run").mkdir(parents=True)
    (directory / name).write_text(products if isinstance(products, str) else json_lines(products))
    return Run("my run", UPath(directory, "my run"), str(directory / name), Settings(**settings))


def prepare_sample(run):
    prepare.prepare_run(run)
    return run.load(artifacts.SAMPLE)


def prepare_outputs(run):
    sample = prepare_sample(run)
    products = [
        row
        for batch in read_parquet_batches(run.get_path(artifacts.PRODUCTS))
        for row in batch.to_pylist()
    ]
    vocabulary = read_vocabulary(run.get_path(artifacts.VOCABULARY))
    return (
        {row["id"]: row for row in products},
        {pair: (str(entry.pair), entry) for pair, entry in vocabulary.items()},
        (
            list(map(str, sample.pairs)),
            sample.scenes,
            sample.group.tolist(),
            sample.weight.tolist(),
        ),
        [
            matrix.toarray().tolist()
            for matrix in (sample.pair_matrix, sample.links, sample.unlabelled)
        ],
        run.load(artifacts.SUMMARY).model_dump(exclude={"source"}),
        run.get_path(artifacts.SCHEMA).read_text(),
    )


def write_predicted_links(run, links):
    common = {"rule_id": "r1", "other_rule_ids": "", "state": "written", "is_censored": True}
    rows = [{"product_id": product_id, "scene": scene, **common} for product_id, scene in links]
    table = pa.Table.from_pylist(rows, PREDICTION_SCHEMA)
    pq.write_table(table, run.get_path(artifacts.PREDICTED_LINKS).path)


def test_the_sample_counts_match_the_catalogue(tmp_path):
    sample = prepare_sample(make_run(tmp_path))
    counts = dict(zip(map(str, sample.pairs), sample.pair_matrix.sum(axis=0), strict=True))
    labelled = [product["attributes"] for product in PRODUCTS if product["scenes"]]
    assert counts["Fabric=Wool"] == sum("Wool" in product["Fabric"] for product in labelled)
    assert counts["Price under 100"] == sum(product["Price"][0] < 100 for product in labelled)
    assert "has Fabric" not in counts
    assert sample.unlabelled.shape[0] == len(PRODUCTS) - len(labelled)


def test_outputs_are_independent_of_row_order_and_of_a_retry(tmp_path):
    run = make_run(tmp_path / "50% [new]")
    assert (
        prepare_outputs(run)
        == prepare_outputs(run)
        == prepare_outputs(make_run(tmp_path / "b", PRODUCTS[::-1]))
    )
    assert not list(run.directory.glob(".*"))


def test_apache_spark_and_the_embedded_engine_give_equal_outputs(
    tmp_path, require_program, monkeypatch
):
    require_program("java")
    # So short a job is over before the optimising compiler pays off.
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
    chinese_product = {
        "id": "甲",
        "title": "純棉連衣裙！",
        "attributes": {"Fabric": ["棉"]},
        "scenes": ["通勤"],
    }
    rows = long_rows([*make_products(300), chinese_product])
    text = csv_text(rows[:1] + sorted(rows[1:], key=lambda row: row[1]))
    results = []
    for engine, spark in (("embedded", {}), ("jvm", {"master": "local[2]"})):
        run = make_run(
            tmp_path / engine, text, "shop.csv", spark=spark, catalogue={"sample_size": 100}
        )
        write_predicted_links(run, [("甲", "通勤")])
        results.append(prepare_outputs(run))
    assert results[0] == results[1]


def test_a_large_catalogue_is_sampled_by_scene(tmp_path):
    products = [
        {
            "id": index,
            "Line": f"l{index % 7}",
            "scenes": ["Rare" if index < 30 else "Common"] if index < 4000 else [],
        }
        for index in range(25_000)
    ]
    sample = prepare_sample(make_run(tmp_path, products, catalogue={"sample_size": 600}))
    common, rare = sample.links.toarray().T
    assert 400 < len(sample.weight) < 660
    assert sample.weight[rare].tolist() == [1] * 30
    assert set(sample.weight[common]) == {8}
    assert sample.weight.sum() == pytest.approx(4000, rel=0.1)
    assert sample.unlabelled.shape[0] <= 20_000
    assert sample.unlabelled.shape[0] * sample.unlabelled_weight == pytest.approx(21_000)


def test_products_that_differ_only_by_title_fill_every_fold(tmp_path):
    identical_attributes = {f"flag{index}": "yes" for index in range(8)}
    sample = prepare_sample(
        make_run(tmp_path, [product | {"attributes": identical_attributes} for product in PRODUCTS])
    )
    assert np.bincount(sample.fold).min() > 0


def test_predicted_links_are_excluded_from_the_sample(tmp_path):
    run = make_run(tmp_path)
    predicted_links = [
        (product["id"], "office") for product in PRODUCTS if "Office" in product["scenes"]
    ]
    write_predicted_links(run, [*predicted_links, ("gone", "office")])
    assert [scene.key for scene in prepare_sample(run).scenes] == ["café"]
    summary = run.load(artifacts.SUMMARY)
    assert (summary.unconfirmed_links, summary.labelled) == (len(predicted_links), summary.links)


def test_approved_rules_keep_their_pairs(tmp_path):
    run = make_run(
        tmp_path, [product | {"Stock": "high"} for product in PRODUCTS[:-1]] + PRODUCTS[-1:]
    )
    body = (Pair("range", "price", high=77.7), Pair("value", "stock", "high"))
    run.save(artifacts.HISTORY, RuleHistory(approved=[Rule("office", body)]))
    sample = prepare_sample(run)
    assert tuple(sample.pairs[-sample.stored_only_pair_count :]) == body
    assert sample.pair_matrix[:, -2:].sum(axis=0).all()


def test_a_valid_catalogue_passes_its_checks(tmp_path):
    run = make_run(tmp_path)
    prepare.prepare_run(run)
    validate.validate_run(run)
    checks = run.load(artifacts.CHECKS).checks
    assert checks
    assert all(check.passed for check in checks)


@pytest.mark.parametrize(
    ("products", "message"),
    [
        ([product | {"scenes": []} for product in PRODUCTS], "0 of 60 .*Likely ones: 'Fabric'"),
        (PRODUCTS[:8], "too few"),
        ([product | {"scenes": [product["id"]]} for product in PRODUCTS], "0 of 60 scenes have 5"),
        ([product | {"scenes": ["Office"]} for product in PRODUCTS], "Add a second scene"),
        ([product | {"title": "", "attributes": {}} for product in PRODUCTS], "0 pairs are shared"),
    ],
)
def test_a_failed_check_raises_with_its_reason(tmp_path, products, message):
    run = make_run(tmp_path, products)
    prepare.prepare_run(run)
    with pytest.raises(CatalogueError, match=message):
        validate.validate_run(run)
    assert run.load(artifacts.CHECKS).failures
