"""The product views, loaded from the files of real runs, on both stores."""

import re
import shutil
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

from rulegen import Project, RulegenError
from rulegen.config.loading import load_settings
from rulegen.pipeline import create_run, execute_stage
from rulegen.pipeline.stages.publish import publish_run
from rulegen.rules.rule import RuleCounts
from rulegen.selection.results import MeasuredRule, SelectionResult
from rulegen.store import PredictedLink, product_loads
from rulegen.store.links import StateChange
from rulegen.store.schema import loaded_products
from rulegen.workspace import Workspace, artifacts
from tests.export.workspace_factory import make_rule, make_value_pair, write_products

MANUAL = (Path(__file__).parents[2] / "docs" / "analysts.md").read_text(encoding="utf-8")
RULE = make_rule("Winter", make_value_pair("Fabric", "Wool"))
PRODUCTS = [
    ("coat", "Wool coat", "Alder", "Wool", ["Winter", "露營"]),
    ("shirt", "Shirt", "Alder", "Linen", ["Beach"]),
    ("hat", "Hat", "Alder", "Wool", []),
    ("scarf", "Scarf", "Birch", "Wool", []),
    ("belt", "", "Birch", "Hide", []),
    ("bag", "Bag", "Cedar", "Hide", []),
]


@pytest.fixture(scope="module")
def run_files(tmp_path_factory):
    """The directory of two prepared runs. The second has one more product."""
    directory = tmp_path_factory.mktemp("product-views")
    workspace = Workspace(directory / "workspace")
    for run_id, rows in (
        ("first", PRODUCTS),
        ("second", [*PRODUCTS, ("new", "New", "Elm", "Silk", [])]),
    ):
        products = [
            {
                "id": key,
                "title": title,
                "attributes": {"Vendor": vendor, "Fabric": fabric, "Volume": f"{len(key)} l"},
                "scenes": scenes,
            }
            for key, title, vendor, fabric, scenes in rows
        ]
        catalogue = write_products(directory / f"{run_id}.jsonl", products)
        run = create_run(workspace, str(catalogue), load_settings(), run_id)
        execute_stage(run, "prepare")
        candidates = [MeasuredRule(rule=RULE, counts=RuleCounts(1, 1, 1))]
        selection = SelectionResult(candidates=candidates, scenes=[], precision=None, coverage=0)
        run.save(artifacts.SELECTION, selection)
    return workspace.root / "runs"


@pytest.fixture
def project(run_files, store, store_url, tmp_path, monkeypatch):
    """The run `first`, with links for `hat`, for `scarf` (removed) and for the unseen `sock`."""
    monkeypatch.setenv("RULEGEN_STORE_URL", store_url)
    monkeypatch.setattr(product_loads, "ROWS_PER_TRANSACTION", 4)
    shutil.copytree(run_files, tmp_path / "workspace/runs")
    project = Project(tmp_path / "workspace", "ann")
    publish_run(project.workspace.open_run("first"))
    store.links.record(PredictedLink(key, "winter", RULE.id) for key in ("hat", "scarf", "sock"))
    store.links.change_states([StateChange("scarf", "winter", "written", "removed")])
    store.titles.save([("sock", "Sock")])
    return project


def fetch_rows(project, query):
    frame = project.sql(query).astype(object)
    return list(frame.where(frame.notna(), None).itertuples(index=False, name=None))


def test_the_documented_questions_on_products_return_the_expected_rows(project):
    section = MANUAL.partition("## Questions on products")[2]
    assert [
        fetch_rows(project, query) for query in re.findall(r"(?s)```sql\n(.*?)```", section)
    ] == [
        [
            ("hat", "Hat", "Winter", "Fabric=Wool"),
            ("scarf", "Scarf", "Winter", "Fabric=Wool"),
            ("sock", "Sock", "Winter", "Fabric=Wool"),
        ],
        [("Birch", 2), ("Cedar", 1)],
        [("Winter", 1, 2), ("Beach", 1, 0), ("露營", 1, 0)],
    ]


def test_the_views_have_each_product_once_with_its_provenance_and_pairs(project, store):
    store.links.decide([("coat", "露营")], "exempt", "ann")
    products = fetch_rows(project, "SELECT * FROM products ORDER BY product_id")
    assert len(products) == len(PRODUCTS) + 1
    assert products[1:3] == [("belt", None, 0, "first"), ("coat", "Wool coat", 1, "first")]
    assert products[-1] == ("sock", "Sock", None, None)
    query = "SELECT * FROM product_scenes WHERE product_id IN ('coat', 'hat', 'scarf')"
    assert set(fetch_rows(project, query)) == {
        ("coat", "Winter", "winter", "positive", None, None, None),
        ("coat", "露營", "露营", "positive", None, None, "exempt"),
        ("hat", "Winter", "winter", "censored", RULE.id, "written", None),
    }
    query = "SELECT kind, property, value_key, number FROM product_pairs WHERE product_id = 'hat'"
    assert set(fetch_rows(project, query)) == {
        *(("has", name, None, None) for name in ("Vendor", "Fabric", "Volume")),
        ("value", "Vendor", "alder", None),
        ("value", "Fabric", "wool", None),
        ("value", "Volume", "3 l", None),
        ("range", "Volume (l)", None, 3),
        ("word", None, "hat", None),
    }
    query = """
        SELECT p.product_id FROM current_rule_conditions c
        JOIN product_pairs p USING (kind, property_key, value_key) ORDER BY 1
    """
    assert fetch_rows(project, query) == [("coat",), ("hat",), ("scarf",)]
    with pytest.raises(RulegenError, match="cannot be answered"):
        project.sql("DELETE FROM loaded_products WHERE product_id IN (SELECT 'hat' FROM products)")


def test_the_views_follow_a_new_run_a_restore_and_a_scene_rename(project, store):
    query = "SELECT run_id, count(*) FROM products WHERE run_id IS NOT NULL GROUP BY run_id"
    assert fetch_rows(project, query) == [("first", 6)]
    publish_run(project.workspace.open_run("second"))
    assert fetch_rows(project, query) == [("second", 7)]
    project.restore("first")
    assert fetch_rows(project, query) == [("first", 6)]
    project.rename_scene("Winter", "Autumn")
    query = "SELECT product_id FROM product_scenes WHERE scene = 'Autumn' ORDER BY 1"
    assert fetch_rows(project, query) == [("coat",), ("hat",), ("sock",)]
    with store.database.begin_read() as connection:
        assert len(connection.execute(loaded_products.select()).all()) == 6


def test_an_interrupted_load_is_invisible_and_missing_files_give_a_warning(project, store, caplog):
    def yield_rows_then_fail():
        yield loaded_products, [("partial", "Partial", 0)]
        raise KeyboardInterrupt

    project.load_products()
    with pytest.raises(KeyboardInterrupt):
        product_loads.replace_load(store.database, "products", "second", "", yield_rows_then_fail())
    publish_run(project.workspace.open_run("second"))
    project.workspace.remove_run("second")
    assert fetch_rows(project, "SELECT count(*) FROM products WHERE run_id = 'first'") == [(6,)]
    assert "do not show the current run" in caplog.text


@pytest.mark.parametrize("store_url", ["postgres"], indirect=True)
def test_a_dashboard_reads_the_views_after_the_owner_loads_them(
    project, store_url, cli, monkeypatch, caplog
):
    grants = re.search(r"(?s)```postgresql\n(.*?)```", MANUAL)[1].replace("analyst", "dashboard")
    url = sa.make_url(store_url).set(username="dashboard").render_as_string()
    query = "SELECT count(DISTINCT product_id) FROM products JOIN product_pairs USING (product_id)"
    cli.workspace = project.workspace.location
    with psycopg.connect(store_url, autocommit=True) as owner:
        owner.execute(grants)
    with psycopg.connect(url, autocommit=True) as dashboard:
        assert dashboard.execute(query).fetchall() == [(0,)]
        cli("runs", "load-products")
        assert dashboard.execute(query).fetchall() == [(6,)]
        publish_run(project.workspace.open_run("second"))
        with monkeypatch.context() as patch:
            patch.setenv("RULEGEN_STORE_URL", url)
            assert fetch_rows(project, query) == [(6,)]
        assert "runs load-products" in caplog.text
        project.load_products()
        assert dashboard.execute(query).fetchall() == [(7,)]
