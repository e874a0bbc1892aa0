"""Both DAGs under the real scheduler, started as `make airflow` starts it."""

import shutil
from contextlib import suppress
from datetime import UTC, datetime
from types import SimpleNamespace

import psutil
import pytest

from rulegen.pipeline import STAGES
from rulegen.store import Store
from rulegen.workspace import Workspace, artifacts
from rulegen.workspace.directory import sanitise_run_id
from tests import sample_catalogue
from tests.fixtures.commands import CliRunner
from tests.operations import local_airflow
from tests.sample_catalogue import WOOL

pytestmark = local_airflow.needs_airflow

NEW_INDICES = range(1000, 1040)


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, first_run, sample_catalogue_path):
    """Yield a running Airflow on a workspace with one published run and one approved rule."""
    directory = tmp_path_factory.mktemp("the shop's directory")
    cli = CliRunner(shutil.copytree(first_run.workspace, directory / "workspace"))
    cli("approve", *cli.get_rule_ids(WOOL))
    config = directory / "settings.toml"
    config.write_text(
        "".join(f"{key} = {value}\n" for key, value in sample_catalogue.FAST_SETTINGS.items())
    )
    with local_airflow.start_airflow(
        directory / "airflow",
        RULEGEN_WORKSPACE=cli.workspace,
        RULEGEN_CATALOGUE=sample_catalogue_path,
        RULEGEN_NEW_PRODUCTS=sample_catalogue.write_jsonl(
            directory / "new.jsonl", sample_catalogue.make_unlabelled_products(NEW_INDICES)
        ),
        RULEGEN_CONFIG=config,
        RULEGEN_BENCHMARK_SECONDS=1,
        RULEGEN_KEEP_RUNS=1,
        # Airflow starts a daily run at once if its time has only just passed.
        RULEGEN_SCHEDULE=f"{datetime.now(UTC):%M %H} * * *",
    ) as airflow:
        yield SimpleNamespace(airflow=airflow, cli=cli, directory=directory)


@pytest.fixture(scope="module")
def scheduled_run(deployment):
    return deployment.airflow.wait_for_run("rulegen_nightly", run_type="scheduled")


def get_task_states(run):
    return {name: task["state"] for name, task in run["tasks"].items()}


def get_current_run_id(deployment):
    with Store.open(Workspace(deployment.cli.workspace)) as store:
        return store.runs.get_current().id


def test_airflow_listens_only_on_loopback_and_requires_authentication(deployment, scheduled_run):
    processes = psutil.Process(deployment.airflow.process.pid).children()
    sockets = []
    for process in processes:
        for member in [process, *process.children()]:
            with suppress(psutil.NoSuchProcess):
                sockets += member.net_connections()
    assert {connection.laddr.ip for connection in sockets if connection.status == "LISTEN"} == {
        "127.0.0.1"
    }
    assert (
        deployment.airflow.client.get("/api/v2/dags", headers={"Authorization": ""}).status_code
        == 401
    )


@pytest.mark.parametrize(
    ("name", "asset"),
    [("rulegen_nightly", "rulegen_catalogue"), ("rulegen_apply", "rulegen_new_products")],
)
def test_each_dag_waits_for_its_export_and_has_one_active_run(deployment, name, asset):
    dag = deployment.airflow.get(f"dags/{name}/details")
    assert asset in str(dag["asset_expression"])
    assert dag["max_active_runs"] == 1


def test_the_schedule_starts_a_run_that_publishes(deployment, scheduled_run):
    tasks = ["create", *STAGES, "monitor", "prune", "benchmark", "benchmark_ended"]
    assert get_task_states(scheduled_run) == dict.fromkeys(tasks, "success")
    assert scheduled_run["state"] == "success"
    run_id = sanitise_run_id(scheduled_run["dag_run_id"])
    assert get_current_run_id(deployment) == run_id
    assert deployment.cli.read_run_file(run_id, artifacts.BENCHMARK)["methods"]
    assert deployment.cli.rules()[WOOL]["status"] == "approved"
    assert not (deployment.cli.workspace / "runs" / "first").exists()


def test_publishing_starts_the_dag_that_applies_the_approved_rules(deployment, scheduled_run):
    assert (
        deployment.airflow.wait_for_run("rulegen_apply", run_type="asset_triggered")["state"]
        == "success"
    )
    [output_path] = (deployment.cli.workspace / "links").iterdir()
    wool_products = [
        product
        for product in sample_catalogue.make_products(NEW_INDICES)
        if sample_catalogue.predict_scenes([WOOL], product)
    ]
    [rule_id] = deployment.cli.get_rule_ids(WOOL)
    assert wool_products
    assert sample_catalogue.read_links(output_path) == {
        (product["id"], "Winter"): rule_id for product in wool_products
    }


def test_a_failed_data_check_blocks_publishing(deployment, scheduled_run):
    before = get_current_run_id(deployment), deployment.cli.rules()
    # Neither a shell nor Airflow's templates may read anything into the name.
    export_path = deployment.directory / "no scenes; $HOME {{ ds }}.jsonl"
    sample_catalogue.write_jsonl(export_path, sample_catalogue.make_unlabelled_products(range(400)))

    run = deployment.airflow.trigger_run("rulegen_nightly", catalogue=str(export_path))

    assert run["state"] == "failed"
    assert get_task_states(run)["validate"] == "failed"
    assert run["tasks"]["validate"]["try_number"] == 1
    assert "failed the check 'Some products have scenes'" in deployment.airflow.read_task_log(
        run, "validate"
    )
    assert get_task_states(run)["publish"] == "upstream_failed"
    assert (get_current_run_id(deployment), deployment.cli.rules()) == before
    assert deployment.airflow.get("dags/rulegen_apply/dagRuns")["total_entries"] == 1
