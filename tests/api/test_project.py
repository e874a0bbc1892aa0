import subprocess
import sys

import pandas as pd
import pytest

import rulegen
from tests.sample_catalogue import (
    FAST_SETTINGS,
    FLEECE,
    WOOL,
    make_products,
    make_unlabelled_products,
    predict_scenes,
)


def to_flat_frame(products):
    rows = [
        {
            "id": product["id"],
            "title": product["title"],
            **product["attributes"],
            "Use": product["scenes"],
        }
        for product in products
    ]
    return pd.DataFrame(rows)


def test_project_learns_applies_and_retires_rules_from_a_data_frame(tmp_path, first_run):
    project = rulegen.Project(tmp_path / "workspace", reviewer="ana")
    assert project.inspect(to_flat_frame(make_products()), "Use").labelled == 400
    result = project.run(to_flat_frame(make_products()), scenes="Use", settings=FAST_SETTINGS)
    assert set(result.rules["id"]) == {rule["id"] for rule in first_run.rules().values()}
    assert result.precision_interval[0] <= result.precision <= result.precision_interval[1]

    wool_product_id = next(
        product["id"] for product in make_products() if product["attributes"]["Fabric"] == "Wool"
    )
    assert project.explain(wool_product_id, "Winter")["has_scene"].tolist() == [True]

    project.approve(result.rules.query("scene == 'Office'"))
    new_products = to_flat_frame(make_products(range(1000, 1050)))
    assert project.evaluate(new_products, include_candidates=False).precision == 1
    links = project.apply(new_products.drop(columns="Use"))
    assert list(links["product_id"]) == list(
        new_products.query("Fit == 'Slim' and Collar == 'Shirt'")["id"]
    )

    project.confirm(links.head(2))
    revoked_links = project.retire(project.rules("approved"))
    assert revoked_links.values.tolist() == links.values.tolist()[2:]
    assert list(project.runs()["id"]) == [result.id]
    with pytest.raises(rulegen.RulegenError, match="No rule has the id"):
        project.approve("rnothing")


def test_matcher_predicts_the_same_links_as_apply(trained_cli):
    project = rulegen.Project(trained_cli.workspace)
    products = make_unlabelled_products(range(1000, 1100)) + make_products(range(2000, 2020))
    exempt_product = next(
        product
        for product in make_unlabelled_products(range(50))
        if predict_scenes([WOOL], product)
    )
    products.append(exempt_product)
    project.exempt(exempt_product["id"], "Winter")
    matcher = project.matcher(include_candidates=True)
    matcher_links = sorted(
        [product["id"], *link] for product in products for link in matcher.match(product)
    )
    batch_links = project.apply(pd.DataFrame(products), include_candidates=True, trial=True)
    assert matcher_links == sorted(batch_links.values.tolist())
    matcher.flush()
    assert sorted(project.links().drop(columns="state").values.tolist()) == matcher_links


def test_matcher_imports_no_spark_and_flushes_links_at_exit(trained_cli):
    trained_cli("approve", *trained_cli.get_rule_ids(WOOL, FLEECE))
    program = (
        "import sys, rulegen; matcher = rulegen.Project(sys.argv[1]).matcher(); "
        "print(matcher.match({'id': 'new', 'Fabric': 'WOOL'})[0].scene, 'pyspark' in sys.modules)"
    )
    stdout = subprocess.check_output(
        [sys.executable, "-c", program, trained_cli.workspace], text=True
    )
    assert stdout.split() == ["Winter", "False"]
    assert [link["product_id"] for link in trained_cli.get_json("links")] == ["new"]


def test_matcher_accepts_a_series_and_invalid_arguments_raise(first_run):
    project = rulegen.Project(first_run.workspace)
    row = pd.Series({"id": "new", "Fabric": "Wool", "Lining": pd.NA})
    matcher = project.matcher(include_candidates=True, trial=True)
    assert [link.scene for link in matcher.match(row)] == ["Winter"]
    with pytest.raises(rulegen.RulegenError, match="no status aproved"):
        project.rules("aproved")
    with pytest.raises(rulegen.RulegenError, match="keep cannot be -1"):
        project.prune(-1)
