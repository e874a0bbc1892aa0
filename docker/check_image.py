"""python docker/check_image.py: builds the image, and runs the demo and the nightly DAG in it.

It starts the services of compose.yaml in dependency order and waits for their health checks.
It needs root, buildah, bubblewrap, iproute2, docker-compose and Debian's PostgreSQL, but no Docker
engine. The build reads BASE_IMAGE, TORCH_INDEX, PIP_INDEX_URL and PIP_CERT from the environment.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from make_env import generate_variables
from sandbox import Sandbox, Service

DOCKER_DIRECTORY = Path(__file__).resolve().parent
IMAGE_NAME = "localhost/rulegen-check"
TIMEOUT_SECONDS = 1800
# A container outside Compose. It shares the services' kernel cache, to compile only once.
STANDALONE_SERVICE = {"volumes": [{"type": "volume", "source": "home", "target": "/home/rulegen"}]}


def build_image(directory: Path) -> None:
    """Build `IMAGE_NAME`. The pip settings are mounted from `directory`, and stay out of it."""
    options = [
        f"--build-arg={name}={os.environ[name]}"
        for name in ("BASE_IMAGE", "TORCH_INDEX")
        if name in os.environ
    ]
    pip_config = "[global]\n"
    if index_url := os.environ.get("PIP_INDEX_URL"):
        pip_config += f"index-url = {index_url}\n"
    if certificate_path := os.environ.get("PIP_CERT"):
        pip_config += "cert = /etc/pip-ca.crt\n"
        options.append(f"--volume={certificate_path}:/etc/pip-ca.crt:ro")
    (directory / "pip.conf").write_text(pip_config)
    command = [
        *("buildah", "build", "--layers", f"--tag={IMAGE_NAME}", *options),
        f"--volume={directory / 'pip.conf'}:/etc/pip.conf:ro",
        f"--file={DOCKER_DIRECTORY / 'Dockerfile'}",
        f"--ignorefile={DOCKER_DIRECTORY / 'Dockerfile.dockerignore'}",
    ]
    subprocess.run([*command, DOCKER_DIRECTORY.parent], check=True)


def load_services(variables: dict[str, str]) -> dict[str, Service]:
    """Return the services of compose.yaml, interpolated with `variables` and not with .env."""
    command = ["docker-compose", f"--env-file={os.devnull}", "config", "--format=json"]
    environment = variables | {"PATH": os.environ["PATH"]}
    output = subprocess.check_output(command, cwd=DOCKER_DIRECTORY, env=environment)
    return json.loads(output)["services"]


def list_host_names(name: str, service: Service) -> list[str]:
    """Return one host name for each replica of the service `name`."""
    replica_count = service.get("deploy", {}).get("replicas", 1)
    return [name, *(f"{name}-{number}" for number in range(2, replica_count + 1))]


def wait_until[Result](
    sandbox: Sandbox, description: str, get_result: Callable[[], Result]
) -> Result:
    """Poll `get_result` for a true value. Exit on a timeout or if a service has failed."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := get_result()):
        for host_name, process in sandbox.processes.items():
            if process.poll():
                sys.exit(f"{host_name} exited with status {process.returncode}.")
        if time.monotonic() > deadline:
            sys.exit(f"Timed out waiting until {description}.")
        time.sleep(5)
    print(f"ok: {description}", flush=True)
    return result


def check_isolation(sandbox: Sandbox) -> None:
    """Exit unless commands run as user 50000, on a root that is mounted read-only."""
    # Every user may write to /var/tmp, so only the mount can refuse.
    command = ["sh", "-c", "id --user; touch /var/tmp/probe"]
    result = sandbox.run_command("standalone", STANDALONE_SERVICE, command, capture_output=True)
    if result.stdout != "50000\n" or "Read-only file system" not in result.stderr:
        sys.exit(f"Expected user 50000 and a read-only root: {result.stdout}{result.stderr}")
    print("ok: the user is 50000 and the root is read-only", flush=True)


def run_demo(sandbox: Sandbox, catalogue_path: Path) -> None:
    """Run the demo, and generate the catalogue for the DAG at `catalogue_path`."""
    sandbox.run_command("standalone", STANDALONE_SERVICE, ["rulegen", "demo"], check=True)
    print("ok: the demo has run", flush=True)
    command = ["rulegen", "synth", "--products=2000", f"--output={catalogue_path.name}"]
    sandbox.run_command("standalone", STANDALONE_SERVICE, command, check=True)
    shutil.copyfile(sandbox.directory / "volumes/home" / catalogue_path.name, catalogue_path)


def start_postgres(sandbox: Sandbox, service: Service) -> None:
    """Start this machine's PostgreSQL in place of `service`, initialised by databases.sql."""
    program_directory = max(Path("/usr/lib/postgresql").glob("*/bin"))
    data_directory = Path(sandbox.enter_context(tempfile.TemporaryDirectory()))
    shutil.chown(data_directory, "postgres")
    environment = service["environment"] | {"PGDATA": str(data_directory), "PATH": os.defpath}

    def run_program(program: str, *arguments: str, **options: Any) -> None:
        subprocess.run(
            [program_directory / program, *arguments],
            user="postgres",
            cwd=data_directory,
            env=environment,
            stdout=subprocess.DEVNULL,
            check=True,
            **options,
        )

    run_program("initdb", "--auth-host=scram-sha-256", "--auth-local=trust", "--encoding=UTF8")
    run_program("pg_ctl", "start", "--wait", "--log=log", f"--options=-h '*' -k {data_directory}")
    sandbox.callback(run_program, "pg_ctl", "stop", "--mode=immediate")
    sql = (DOCKER_DIRECTORY / "databases.sql").read_bytes()
    run_program("psql", f"--host={data_directory}", "--set=ON_ERROR_STOP=1", input=sql)
    run_program(*service["healthcheck"]["test"][1:])


def start_services(sandbox: Sandbox, services: dict[str, Service]) -> None:
    """Start each service once its dependencies are healthy or have completed."""
    sorter = TopologicalSorter(
        {name: service.get("depends_on", {}) for name, service in services.items()}
    )
    sorter.prepare()
    start_postgres(sandbox, services["postgres"])
    while sorter.is_active():
        names = sorter.get_ready()
        replicas = {
            host_name: services[name]
            for name in names
            if name != "postgres"
            for host_name in list_host_names(name, services[name])
        }
        for host_name, service in replicas.items():
            if "healthcheck" in service and sandbox.is_healthy(host_name, service):
                sys.exit(f"The health check of {host_name} succeeds before the service starts.")
        for host_name, service in replicas.items():
            sandbox.start_service(host_name, service)
        for host_name, service in replicas.items():
            wait_for_service(sandbox, host_name, service)
        sorter.done(*names)


def wait_for_service(sandbox: Sandbox, host_name: str, service: Service) -> None:
    """Wait until `service` is healthy or, if it has no health check, has completed."""
    if "healthcheck" in service:
        wait_until(
            sandbox, f"{host_name} is healthy", lambda: sandbox.is_healthy(host_name, service)
        )
    else:
        process = sandbox.processes[host_name]
        wait_until(sandbox, f"{host_name} has completed", lambda: process.poll() == 0)


def request_json(url: str, body: object = None, token: str | None = None) -> Any:
    """Return the JSON response of `url`. The request is a POST if it has a `body`."""
    headers = {"Content-Type": "application/json"}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    data = None if body is None else json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(url, data, headers)
    # On a busy machine, the first task's request can block the API server for minutes.
    with opener.open(request, timeout=TIMEOUT_SECONDS) as response:
        return json.load(response)


def run_dags(sandbox: Sandbox, password: str) -> None:
    """Trigger the nightly DAG. Exit unless it and the apply DAG succeed without a retry."""
    login = {"username": "admin", "password": password}
    token = request_json("http://127.0.0.1:8080/auth/token", login)["access_token"]

    def call_api(path: str, body: object = None) -> Any:
        return request_json(f"http://127.0.0.1:8080/api/v2/dags{path}", body, token)

    def has_succeeded(dag_id: str) -> bool:
        runs = call_api(f"/{dag_id}/dagRuns")["dag_runs"]
        for task in call_api(f"/{dag_id}/dagRuns/~/taskInstances")["task_instances"]:
            if task["state"] in ("failed", "up_for_retry"):
                sys.exit(f"The task {task['task_id']} of {dag_id} failed.")
        return any(run["state"] == "success" for run in runs)

    wait_until(sandbox, "both DAGs are parsed", lambda: len(call_api("")["dags"]) == 2)
    call_api("/rulegen_nightly/dagRuns", {"logical_date": None})
    wait_until(sandbox, "the nightly DAG has succeeded", lambda: has_succeeded("rulegen_nightly"))
    wait_until(sandbox, "the apply DAG has succeeded", lambda: has_succeeded("rulegen_apply"))


def check_published_rules(sandbox: Sandbox, review_service: Service) -> None:
    """Exit unless the store and workspace of `review_service` have rules."""
    command = ["rulegen", "rules", "--format=json"]
    result = sandbox.run_command(
        "review", review_service, command, stdout=subprocess.PIPE, check=True
    )
    if not (rules := json.loads(result.stdout)):
        sys.exit("The nightly DAG published no rule.")
    print(f"ok: the nightly DAG published {len(rules)} rules")


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    directory = Path(tempfile.mkdtemp(prefix="rulegen-image-"))
    print(f"Logs and volumes are in {directory}, which is kept on failure.", flush=True)
    catalogue_path = directory / "catalogue" / "catalogue.jsonl"
    catalogue_path.parent.mkdir()
    variables = generate_variables(catalogue_path) | {"BENCHMARK_SECONDS": "5"}
    services = load_services(variables)
    host_names = [host for name in services for host in list_host_names(name, services[name])]
    build_image(directory)
    with Sandbox(IMAGE_NAME, directory, ["standalone", *host_names]) as sandbox:
        check_isolation(sandbox)
        run_demo(sandbox, catalogue_path)
        start_services(sandbox, services)
        run_dags(sandbox, variables["AIRFLOW_PASSWORD"])
        check_published_rules(sandbox, services["review"])
    shutil.rmtree(directory)
    print(f"`buildah rmi {IMAGE_NAME}` deletes the image.")


if __name__ == "__main__":
    main()
