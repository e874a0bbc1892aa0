"""Starts Airflow as `make airflow` does, and drives it through its REST API."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT_SECONDS = 600

needs_airflow = pytest.mark.skipif(
    not find_spec("airflow") and os.environ.get("CI") != "true",
    reason="These tests need Airflow: pip install '.[airflow]'",
)


def build_environment(**variables):
    """Return the environment with `variables`, and without inherited Airflow or rulegen ones."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AIRFLOW", "RULEGEN"))
    }
    return inherited | {name: str(value) for name, value in variables.items()}


class Airflow:
    def __init__(self, process, home, port):
        self.process, self.home = process, home
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)

    def sign_in(self):
        self.wait_until(self._is_ready)
        passwords_path = self.home / "simple_auth_manager_passwords.json.generated"
        login = {"username": "admin", "password": json.loads(passwords_path.read_text())["admin"]}
        token = self.client.post("/auth/token", json=login).raise_for_status().json()
        self.client.headers["Authorization"] = f"Bearer {token['access_token']}"
        self.wait_until(lambda: len(self.get("dags")["dags"]) == 2 or self._list_import_errors())
        assert not self._list_import_errors()

    def get(self, path):
        return self.client.get(f"/api/v2/{path}").raise_for_status().json()

    def post(self, path, **body):
        return self.client.post(f"/api/v2/{path}", json=body).raise_for_status().json()

    def trigger_run(self, dag_id, **conf):
        run = self.post(f"dags/{dag_id}/dagRuns", logical_date=None, conf=conf)
        return self.wait_for_run(dag_id, dag_run_id=run["dag_run_id"])

    def wait_for_run(self, dag_id, **expected_fields):
        """Return a finished run of `dag_id` that has `expected_fields`, with its `tasks` by id."""

        def find_finished_run():
            for run in self.get(f"dags/{dag_id}/dagRuns")["dag_runs"]:
                if expected_fields.items() <= run.items() and run["state"] in ("success", "failed"):
                    return run
            return None

        run = self.wait_until(find_finished_run)
        tasks = self.get(f"dags/{dag_id}/dagRuns/{run['dag_run_id']}/taskInstances")
        return run | {"tasks": {task["task_id"]: task for task in tasks["task_instances"]}}

    def read_task_log(self, run, task):
        path = f"dags/{run['dag_id']}/dagRuns/{run['dag_run_id']}/taskInstances/{task}/logs/1"
        return "\n".join(line["event"] for line in self.get(path)["content"])

    def wait_until(self, get_result):
        """Poll `get_result` until it returns a true value, and return that value."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (result := get_result()):
            assert self.process.poll() is None, f"Airflow ended. See {self.home}."
            assert time.monotonic() < deadline, f"Airflow timed out. See {self.home}."
            time.sleep(1)
        return result

    def _list_import_errors(self):
        return self.get("importErrors")["import_errors"]

    def _is_ready(self):
        with suppress(httpx.TransportError):
            return self.client.get("/api/v2/version").is_success
        return False


@contextmanager
def start_airflow(home, **variables):
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    process = subprocess.Popen(
        [sys.executable, ROOT / "dags" / "start_local.py"],
        env=build_environment(RULEGEN_AIRFLOW_HOME=home, AIRFLOW__API__PORT=port, **variables),
    )
    airflow = Airflow(process, home, port)
    try:
        airflow.sign_in()
        yield airflow
    finally:
        airflow.client.close()
        process.terminate()
        process.wait()
