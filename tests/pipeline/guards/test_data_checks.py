"""Comparisons with the last run's profile, and the expectations in the settings."""

import pytest
from upath import UPath

from rulegen.catalogue.quality import data_profile
from rulegen.catalogue.quality.custom import check_custom_expectations, require_valid_expectations
from rulegen.catalogue.quality.drift import DriftKind, check_drift
from rulegen.config.expectations import ExpectationSettings
from rulegen.config.loading import load_settings
from rulegen.config.settings import Settings
from rulegen.errors import SettingsError
from rulegen.pipeline.stages.prepare import prepare_run
from rulegen.rules.pair import Pair
from rulegen.workspace import Run, artifacts
from tests.sample_catalogue import FAST_OPTIONS, WOOL, make_products, write_jsonl

APPROVED_PAIRS = [
    Pair("value", "fabric", "wool"),
    Pair("range", "price", high=50),
    Pair("range", "length (cm)", low=70),
]
GERMAN = {"Wool": "Wolle", "Linen": "Leinen", "Cotton": "Baumwolle", "Silk": "Seide"}


def make_priced_products(numbers=range(200), **converters):
    """Return products with a price and a length. `converters` change the cells of a property."""
    products = make_products(numbers)
    for number, product in zip(numbers, products, strict=True):
        cells = product["attributes"]
        cells |= {"Price": 10 + number % 90, "Length": f"{50 + number % 40} cm"}
        cells |= {name: convert(cells[name]) for name, convert in converters.items()}
    return products


@pytest.fixture(scope="module")
def prepare_products(tmp_path_factory):
    def prepare_products(products):
        directory = tmp_path_factory.mktemp("run")
        path = write_jsonl(directory / "shop.jsonl", products)
        run = Run("run", UPath(directory), str(path), Settings())
        prepare_run(run)
        return run

    return prepare_products


def load_profile(run):
    summary = run.load(artifacts.SUMMARY)
    paths = map(run.get_path, (artifacts.PRODUCTS, artifacts.VOCABULARY))
    return data_profile.build_data_profile(*paths, summary), summary


@pytest.fixture(scope="module")
def previous_run(prepare_products):
    return prepare_products(make_priced_products())


@pytest.mark.parametrize(
    ("numbers", "converters", "kind", "message"),
    [
        (range(200), {"Price": lambda price: price * 100}, DriftKind.RANGE, "was typically 49.5"),
        (range(200, 400), {"Price": lambda price: price * 100}, DriftKind.RANGE, "Price was"),
        (range(200), {"Price": lambda price: round(price * 2.2)}, DriftKind.RANGE, "Price was"),
        (range(200), {"Length": lambda text: text[:2]}, DriftKind.UNITS, "without a unit"),
        (range(200), {"Fabric": GERMAN.get}, DriftKind.VALUES, "100% of the last run's"),
        (range(200, 400), {"Fabric": GERMAN.get}, DriftKind.VALUES, "New values include"),
        (
            range(200),
            {"Fabric": lambda text: text.replace("Wool", "Wolle")},
            DriftKind.VALUES,
            "Fabric is no longer 'Wool' on any product that had that value. New values include "
            "'Wolle'.",
        ),
    ],
)
def test_a_changed_format_blocks_only_if_approved_rules_use_it(
    previous_run, prepare_products, numbers, converters, kind, message
):
    previous, _ = load_profile(previous_run)
    current, summary = load_profile(prepare_products(make_priced_products(numbers, **converters)))
    checks = check_drift(previous, current, summary, APPROVED_PAIRS)
    [failure] = [check for check in checks if not check.passed]
    assert (failure.name, failure.blocking) == (kind, True)
    assert message in failure.detail
    checks = check_drift(previous, current, summary, [])
    assert not any(check.blocking and not check.passed for check in checks)


def test_new_products_in_cents_block_and_a_higher_null_rate_warns(previous_run, prepare_products):
    products = make_priced_products(Colour=lambda text: "" if text in ("Red", "Blue") else text)
    products += make_priced_products(range(200, 260), Price=lambda price: price * 100)
    current, summary = load_profile(prepare_products(products))
    checks = check_drift(load_profile(previous_run)[0], current, summary, APPROVED_PAIRS)
    assert [(check.name, check.blocking) for check in checks if not check.passed] == [
        (DriftKind.NULL_RATE, False),
        (DriftKind.RANGE, True),
    ]


def test_a_sale_and_new_brands_pass(previous_run, prepare_products):
    products = make_priced_products(range(30, 200), Price=lambda price: price / 2)
    products += make_priced_products(range(200, 600), Brand="New {}".format, Colour=lambda _: "")
    current, summary = load_profile(prepare_products(products))
    checks = check_drift(load_profile(previous_run)[0], current, summary, APPROVED_PAIRS)
    assert [(check.name, check.passed) for check in checks] == [(kind, True) for kind in DriftKind]


@pytest.mark.parametrize(("name", "limit"), [("MAX_PRODUCT_COUNT", 50), ("MAX_PAIR_COUNT", 850)])
def test_the_sample_is_bounded_and_independent_of_batches(previous_run, monkeypatch, name, limit):
    monkeypatch.setattr(data_profile, name, limit)
    expected_ids = set(load_profile(previous_run)[0].product_ids)
    read_batches = data_profile.read_parquet_batches
    monkeypatch.setattr(
        data_profile, "read_parquet_batches", lambda *arguments: read_batches(*arguments, 16)
    )
    assert set(load_profile(previous_run)[0].product_ids) == expected_ids
    assert len(expected_ids) == 50


@pytest.mark.parametrize(
    ("type_suffix", "arguments", "passed", "message"),
    [
        ("column_values_to_be_between", {"column": "price", "max_value": 99}, True, ""),
        (
            "column_values_to_be_between",
            {"column": "Price", "max_value": 98},
            False,
            "99 on the product p0",
        ),
        ("column_values_to_be_in_set", {"column": "Fit", "value_set": ["SLIM", "loose"]}, True, ""),
        (
            "column_values_to_be_in_set",
            {"column": "Length.unit", "value_set": ["kg"]},
            False,
            "200",
        ),
        ("column_values_to_not_be_null", {"column": "title"}, True, ""),
        ("column_values_to_not_be_null", {"column": "Fabrik"}, False, "include 'Fabric'"),
        ("column_values_to_match_regex", {"column": "id", "regex": r"^p\d+$"}, True, ""),
        (
            "column_distinct_values_to_contain_set",
            {"column": "scene", "value_set": ["winter"]},
            True,
            "",
        ),
        ("column_max_to_be_between", {"column": "scene_count", "max_value": 1}, False, "Found 3"),
        (
            "column_mean_to_be_between",
            {"column": "Fabric", "max_value": 1},
            False,
            "cannot be evaluated",
        ),
        (
            "column_pair_values_a_to_be_greater_than_b",
            {"column_A": "Length", "column_B": "Price"},
            False,
            "such as",
        ),
        ("table_row_count_to_be_between", {"min_value": 201}, False, "Found 200"),
        (
            "column_min_to_be_between",
            {"table": "scenes", "column": "links", "min_value": 5},
            True,
            "",
        ),
    ],
)
def test_custom_expectations(previous_run, type_suffix, arguments, passed, message):
    settings = ExpectationSettings(type=f"expect_{type_suffix}", **arguments)
    [check] = check_custom_expectations([settings], *load_profile(previous_run))
    assert check.passed == passed, check.detail
    assert message in check.detail


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"type": "expect_column_values_to_be_betwen"},
            "Did you mean expect_column_values_to_be_between",
        ),
        ({"type": "unexpected_rows_expectation"}, "needs an SQL database"),
        ({"minimum": 1, "max_value": 2}, "argument minimum: unknown"),
        ({"min_value": 1, "mostly": 7}, "argument mostly"),
        ({}, "min_value and max_value"),
        ({"min_value": 1, "row_condition": "Price > 1"}, "row_condition is not supported"),
        ({"min_value": {"$PARAMETER": "1 + 1"}}, "literal values"),
        ({"min_value": 1, "table": "scenes"}, "no column Price, only scene, links"),
        ({"type": "expect_column_values_to_match_regex", "regex": "("}, "not a regular expression"),
    ],
)
def test_an_invalid_expectation_is_refused(arguments, message):
    entry = {"type": "expect_column_values_to_be_between", "column": "Price"} | arguments
    with pytest.raises(SettingsError, match=message):
        require_valid_expectations(
            load_settings(overrides={"guard.expectations": [entry]}).guard.expectations
        )


def test_a_resumed_run_uses_its_new_guard_settings(trained_cli, tmp_path):
    trained_cli("approve", *trained_cli.get_rule_ids(WOOL))
    (trained_cli.workspace / "runs" / "first" / artifacts.PROFILE).unlink()  # As in released runs.
    products = make_products(range(300))
    for product in products:
        product["attributes"]["Fabric"] = GERMAN[product["attributes"]["Fabric"]]
    command = ["run", write_jsonl(tmp_path / "german.jsonl", products), *FAST_OPTIONS]
    entry = '--set=guard.expectations=[{{type="{}", min_value=350, blocking={}}}]'.format

    assert "has no type" in trained_cli.expect_error(*command, entry("expect_rows", "true"))
    row_count_type = "expect_table_row_count_to_be_between"
    error = trained_cli.expect_error(*command, entry(row_count_type, "true"), "--accept-changes")
    assert "Found 300" in error
    error = trained_cli.expect_error(*command)
    assert "Fabric has other values" in error
    assert "now has 300" in error
    assert "now has 300" not in trained_cli.expect_error(
        *command, "--set=guard.max_product_loss=0.3"
    )
    result = trained_cli.get_json(*command, entry(row_count_type, "false"), "--accept-changes")
    report = trained_cli.read_run_file(result["id"], artifacts.REPORT)
    for text in (
        "Accepted: Fabric has other values",
        ">accepted<",
        "Found 300",
        DriftKind.NULL_RATE,
    ):
        assert text in report
