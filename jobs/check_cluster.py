"""python jobs/check_cluster.py: compares a standalone Spark cluster with the embedded engine.

It starts a master and two workers on loopback, and submits prepare, measure and apply for a
synthetic shop. The executors have only the archive of pack.py. It needs Java 17 or later.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pack import write_archive

from rulegen.pipeline import STAGES
from rulegen.rules.condition import Negation, ValueSet
from rulegen.workspace import Workspace, artifacts

JOBS_DIRECTORY = Path(__file__).resolve().parent
HOST = "127.0.0.1"
WORKER_NAMES = ["worker-1", "worker-2"]
RUN_ID = "check"
STARTUP_TIMEOUT_SECONDS = 300
# These jobs end before the JVM's optimising compiler saves any time.
JVM_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def run_rulegen(*arguments: str) -> str:
    """Run `rulegen ARGUMENTS`, and return its standard output."""
    return subprocess.check_output([sys.executable, "-m", "rulegen", *arguments], text=True)


@contextmanager
def start_cluster() -> Iterator[str]:
    """Start a master and a one-core worker for each of `WORKER_NAMES`. Yield the master's URL."""
    with socket.create_server((HOST, 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    master_url = f"spark://{HOST}:{port}"
    commands = {"master": ["org.apache.spark.deploy.master.Master", "--port", str(port)]}
    for name in WORKER_NAMES:
        options = ["--cores", "1", "--memory", "2g", "--work-dir", str(Path(name).resolve())]
        commands[name] = ["org.apache.spark.deploy.worker.Worker", *options, master_url]
    environment = os.environ | {
        "SPARK_DAEMON_JAVA_OPTS": f"{JVM_OPTIONS} -Dspark.master.rest.enabled=false"
    }
    # Executors inherit their worker's environment, which must not give them rulegen.
    environment.pop("PYTHONPATH", None)
    with ExitStack() as stack:
        for name, (class_name, *arguments) in commands.items():
            command = ["spark-class", class_name, "--host", HOST, "--webui-port", "0", *arguments]
            log_path = Path(f"{name}.log")
            log_file = stack.enter_context(log_path.open("w"))
            process = subprocess.Popen(command, env=environment, stdout=log_file, stderr=log_file)
            stack.enter_context(process)
            stack.callback(process.terminate)
            ready_message = "elected leader" if name == "master" else "registered with master"
            deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
            while ready_message not in log_path.read_text():
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{name} did not start. See {log_path.resolve()}.")
                time.sleep(1)
        yield master_url


def submit_job(master_url: str, job_name: str, *arguments: str) -> None:
    """Submit jobs/JOB_NAME.py to `master_url`. Exit unless every worker finishes a task of it."""
    settings = {
        "pyspark.driver.python": sys.executable,
        "pyspark.python": Path("bare-python/bin/python").absolute(),
        "executorEnv.PYTHONPATH": "libraries",
        "executor.extraJavaOptions": JVM_OPTIONS,
        "driver.host": HOST,
        "ui.enabled": "false",
        # Wait for both executors, and split the small files, so that each executor gets tasks.
        "cores.max": len(WORKER_NAMES),
        "scheduler.minRegisteredResourcesRatio": 1,
        "scheduler.maxRegisteredResourcesWaitingTime": f"{STARTUP_TIMEOUT_SECONDS}s",
        "sql.files.openCostInBytes": 1024,
    }
    command = ["spark-submit", "--master", master_url, "--archives", "rulegen.tar#libraries"]
    command += ["--driver-java-options", JVM_OPTIONS]
    for name, value in settings.items():
        command += ["--conf", f"spark.{name}={value}"]
    command += [str(JOBS_DIRECTORY / f"{job_name}.py"), *arguments, "--workspace=cluster"]
    with Path(f"{job_name}.log").open("w") as log_file:
        subprocess.run(command, stdout=log_file, stderr=log_file, check=True)
    # Application ids start with their time, so each worker's last directory is this job's.
    task_counts = [
        max(Path(name).glob("app-*/*/stderr")).read_text().count("Finished task")
        for name in WORKER_NAMES
    ]
    require_condition(all(task_counts), f"each worker finished tasks of {job_name}: {task_counts}")


def require_condition(condition: object, description: str) -> None:
    """Print `description` if `condition` is true, and otherwise exit with it."""
    if not condition:
        sys.exit(f"Failed: {description}")
    print(f"ok: {description}", flush=True)


def compare_workspaces() -> None:
    """Exit unless both workspaces have the same counts and rules, and wrote the same links."""
    counts, rules, links = [], [], []
    for name in ("embedded", "cluster"):
        counts.append(Workspace(name).open_run(RUN_ID).load(artifacts.COUNTS).root)
        rules.append(json.loads(run_rulegen("rules", "--format=json", f"--workspace={name}")))
        links.append(sorted(Path(f"{name}.csv").read_text("utf-8").splitlines()[1:]))
    require_condition(counts[0] == counts[1], f"the counts of {len(counts[0])} proposals are equal")
    require_condition(
        rules[0] and rules[0] == rules[1], f"the {len(rules[0])} published rules are equal"
    )
    require_condition(
        links[0] and links[0] == links[1], f"the {len(links[0])} predicted links are equal"
    )
    applied_ids = {line.rpartition(",")[2] for line in links[0]}
    for condition_type in (ValueSet, Negation):
        rule_count = sum(
            rule.id in applied_ids and any(isinstance(item, condition_type) for item in rule.body)
            for rule, _ in counts[0]
        )
        require_condition(
            rule_count, f"{rule_count} rules with a {condition_type.__name__} predicted links"
        )


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    directory = tempfile.mkdtemp(prefix="rulegen-cluster-")
    print(f"Logs and workspaces are in {directory}, which is kept on failure.", flush=True)
    os.chdir(directory)
    # RULEGEN_STORE_URL would publish the synthetic rules to a real store.
    for name in [name for name in os.environ if name.startswith("RULEGEN_")]:
        del os.environ[name]
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["SPARK_LOCAL_IP"] = HOST

    run_rulegen("synth", "--products=5000", "--output=train.jsonl")
    run_rulegen("synth", "--products=2000", "--batch=1", "--unlabelled=1", "--output=new.jsonl")
    run_arguments = ["run", "train.jsonl", f"--run-id={RUN_ID}"]
    apply_arguments = ["new.jsonl", "--include-candidates"]
    run_rulegen(*run_arguments, "--workspace=embedded")
    run_rulegen("apply", *apply_arguments, "--output=embedded.csv", "--workspace=embedded")

    write_archive(Path("rulegen.tar"))
    venv.create("bare-python", symlinks=True)
    run_rulegen(*run_arguments, "--create-only", "--workspace=cluster")
    with start_cluster() as master_url:
        for stage_name in STAGES:
            if stage_name in ("prepare", "measure"):
                submit_job(master_url, stage_name, f"--run-id={RUN_ID}")
            else:
                run_rulegen("stage", stage_name, f"--run-id={RUN_ID}", "--workspace=cluster")
        submit_job(master_url, "apply", *apply_arguments, "--output=cluster.csv")
    compare_workspaces()
    shutil.rmtree(directory)


if __name__ == "__main__":
    main()
