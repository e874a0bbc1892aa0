"""Single tasks of the DAGs under `airflow dags test`, with no scheduler."""

import shlex
import shutil
import sqlite3
import subprocess
import sys
import venv
from contextlib import closing
from pathlib import Path

import pytest

import rulegen
from tests import sample_catalogue
from tests.export.simulated_shops import ShopifyShop
from tests.export.workspace_factory import ExportWorkspace, make_rule, make_word_pair
from tests.graph import toy_graph
from tests.operations.local_airflow import ROOT, build_environment, needs_airflow
from tests.recommend import toy_events
from tests.sample_catalogue import WOOL

pytestmark = needs_airflow


@pytest.fixture(scope="module")
def run_dag(tmp_path_factory):
    """Return a function that runs a DAG and returns its state, its task states and stdout."""
    home = tmp_path_factory.mktemp("airflow")

    def run_airflow(*arguments, **variables):
        env = build_environment(
            AIRFLOW_HOME=home,
            AIRFLOW__CORE__DAGS_FOLDER=ROOT / "dags",
            AIRFLOW__CORE__LOAD_EXAMPLES=False,
            AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY=0,
            **variables,
        )
        command = [sys.executable, "-m", "airflow", *arguments]
        return subprocess.run(command, env=env, cwd=home, capture_output=True, text=True).stdout

    def run_dag_test(dag_id, *arguments, **variables):
        stdout = run_airflow("dags", "test", dag_id, *arguments, **variables)
        with closing(sqlite3.connect(home / "airflow.db")) as database:
            last_run_query = "SELECT run_id, state FROM dag_run WHERE dag_id = ? ORDER BY id DESC"
            run_id, state = database.execute(last_run_query, [dag_id]).fetchone()
            tasks_query = "SELECT task_id, state FROM task_instance WHERE run_id = ?"
            return state, dict(database.execute(tasks_query, [run_id])), stdout

    run_airflow("db", "migrate")
    return run_dag_test


def test_a_failed_benchmark_fails_nothing_else(run_dag):
    # The other tasks are marked successful. The benchmark rejects a relative workspace.
    extra_options = "--mark-success-pattern=(?!benchmark$).*"
    state, tasks, stdout = run_dag("rulegen_nightly", extra_options, RULEGEN_WORKSPACE="relative")
    assert "Set RULEGEN_WORKSPACE" in stdout
    assert (tasks["benchmark"], tasks["publish"], state) == ("failed", "success", "success")


def test_apply_runs_through_spark_submit_on_executors_that_have_only_the_archive(
    run_dag, trained_cli, tmp_path, require_program
):
    require_program("java")
    trained_cli("approve", *trained_cli.get_rule_ids(WOOL))
    new_path = sample_catalogue.write_jsonl(
        tmp_path / "new.jsonl", sample_catalogue.make_unlabelled_products(range(1000, 1040))
    )
    trained_cli("apply", new_path, "--output", tmp_path / "embedded.csv")
    # Apache Spark would take the brackets in the fixture's name for a pattern.
    workspace = trained_cli.workspace.rename(tmp_path / "plain")
    archive_path, libraries = tmp_path / "rulegen.tar", tmp_path / "libraries"
    subprocess.run([sys.executable, ROOT / "jobs" / "pack.py", archive_path], check=True)
    # A local master does not unpack archives where its executor would look.
    shutil.unpack_archive(archive_path, libraries, filter="data")
    archive_path.unlink()
    venv.create(tmp_path / "bare", symlinks=True)
    submit = [str(Path(sys.executable).with_name("spark-submit")), "--master", "local[1]"]
    # So short a job is over before the JVM's optimising compiler pays.
    submit += ["--driver-java-options", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"]
    for setting in (
        "ui.enabled=false",
        "sql.shuffle.partitions=1",
        f"executorEnv.PYTHONPATH={libraries}",
    ):
        submit += ["--conf", f"spark.{setting}"]

    state, _, stdout = run_dag(
        "rulegen_apply",
        RULEGEN_WORKSPACE=workspace,
        RULEGEN_CATALOGUE=new_path,
        RULEGEN_SPARK_SUBMIT=shlex.join(submit),
        PYSPARK_PYTHON=tmp_path / "bare" / "bin" / "python",
        SPARK_LOCAL_IP="127.0.0.1",
    )

    shutil.rmtree(libraries)
    assert state == "success", stdout
    assert "Running Spark version" in stdout
    [output_path] = (workspace / "links").iterdir()
    expected = sample_catalogue.read_links(tmp_path / "embedded.csv")
    assert expected
    assert sample_catalogue.read_links(output_path) == expected


def test_apply_lists_stale_links_in_the_removals_directory(run_dag, trained_cli, tmp_path):
    [rule_id] = trained_cli.get_rule_ids(WOOL)
    trained_cli("approve", rule_id)
    products = [{"id": name, "attributes": {"Fabric": "Wool"}} for name in ("edited", "unchanged")]
    catalogue_path = sample_catalogue.write_jsonl(tmp_path / "new.jsonl", products)
    trained_cli("apply", catalogue_path, "--output", tmp_path / "links.csv")
    products[0]["attributes"]["Fabric"] = "Silk"
    sample_catalogue.write_jsonl(
        catalogue_path, [product | {"scenes": ["Winter"]} for product in products]
    )

    state, _, stdout = run_dag(
        "rulegen_apply", RULEGEN_WORKSPACE=trained_cli.workspace, RULEGEN_CATALOGUE=catalogue_path
    )

    assert state == "success", stdout
    [links_path] = (trained_cli.workspace / "links").iterdir()
    [removals_path] = (trained_cli.workspace / "removals").iterdir()
    assert removals_path.name == links_path.name
    assert sample_catalogue.read_links(links_path) == {}
    assert sample_catalogue.read_links(removals_path) == {("edited", "Winter"): rule_id}


def test_apply_writes_the_import_file_of_a_shop(run_dag, tmp_path):
    products = [(1, "Tent", "Wool", ["Camp"]), (2, "Tent", "Silk", ["Sale"]), (3, "Tent", "", [])]
    shop = ShopifyShop(products, "Type")
    catalogue = shop.write_export(tmp_path / "export.csv")
    rules = [make_rule("Camp", make_word_pair("Tent"))]
    ExportWorkspace(catalogue, rules, assignments=["catalogue.scenes=Type"])

    state, _, stdout = run_dag(
        "rulegen_apply",
        RULEGEN_WORKSPACE=tmp_path / "workspace",
        RULEGEN_CATALOGUE=catalogue,
        RULEGEN_LINKS_FORMAT="shopify-csv",
        RULEGEN_REMOVE_STALE=1,
    )

    assert state == "success", stdout
    [import_path] = (tmp_path / "workspace" / "links").iterdir()
    shop.import_file(import_path)
    assert [shop.get_values(product_id) for product_id in "23"] == [["Sale"], ["Camp"]]
    [report_path] = (tmp_path / "workspace" / "removals").iterdir()
    assert report_path.name == f"{import_path.stem}.skipped.csv"


def test_a_decayed_rule_fails_the_task_monitor(run_dag, trained_cli, tmp_path):
    trained_cli("approve", *trained_cli.get_rule_ids(WOOL))
    new_path = sample_catalogue.write_jsonl(
        tmp_path / "new.jsonl", sample_catalogue.make_unlabelled_products(range(1000, 1040))
    )
    project = rulegen.Project(trained_cli.workspace)
    project.apply(new_path)
    project.label.submit(project.label.next("spot-check").assign(label="no"))

    state, tasks, stdout = run_dag(
        "rulegen_nightly",
        "--mark-success-pattern=(?!monitor$).*",
        RULEGEN_WORKSPACE=trained_cli.workspace,
    )

    assert (tasks["publish"], tasks["monitor"], state) == ("success", "failed", "failed")
    assert "has decayed. Spot checks found" in stdout


def test_the_optional_tasks_suggest_scenes_and_refresh_next_products(run_dag, cli, tmp_path):
    products = sample_catalogue.make_products() + sample_catalogue.make_unlabelled_products(
        range(1000, 1020)
    )
    cli.run(catalogue := sample_catalogue.write_jsonl(tmp_path / "shop.jsonl", products))
    toy_events.log().to_csv(tmp_path / "log.csv", index=False)
    assignments = (option.removeprefix("--set=") for option in toy_graph.QUICK + toy_events.QUICK)
    (tmp_path / "quick.toml").write_text("\n".join(assignments))
    variables = {
        "RULEGEN_WORKSPACE": cli.workspace,
        "RULEGEN_CATALOGUE": catalogue,
        "RULEGEN_CONFIG": tmp_path / "quick.toml",
        "RULEGEN_EVENTS": tmp_path / "log.csv",
        "RULEGEN_LOAD_PRODUCTS": 1,
        "RULEGEN_SUGGEST": 1,
    }
    for dag_id, *extra_options in (
        ["rulegen_nightly", "--mark-success-pattern=(?!(suggest|load_products)$).*"],
        ["rulegen_recommend"],
    ):
        state, _, stdout = run_dag(dag_id, *extra_options, **variables)
        assert state == "success", stdout
    # Not through `rulegen sql`, which would load the products itself.
    with closing(sqlite3.connect(cli.workspace / "store.sqlite")) as connection:
        assert connection.execute("SELECT count(*) FROM products").fetchone() == (420,)
    assert len(cli.get_json("sql", "SELECT * FROM suggested_links")) > 10
    assert len(cli.get_json("sql", "SELECT * FROM next_products")) == 1510
