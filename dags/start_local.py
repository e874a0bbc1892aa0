"""Starts Airflow on this machine with the DAGs loaded, as `make airflow` does.

`airflow standalone` would do, but it opens its log servers on every interface.
"""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

DAGS_DIRECTORY = Path(__file__).resolve().parent
HOST = "127.0.0.1"
COMPONENTS = [["api-server"], ["dag-processor"], ["scheduler", "--skip-serve-logs"]]
PATH_SETTINGS = ["CATALOGUE", "NEW_PRODUCTS", "WORKSPACE", "LINKS", "CONFIG"]


def main() -> None:
    home = Path(
        os.environ.get("RULEGEN_AIRFLOW_HOME") or DAGS_DIRECTORY.parent / ".airflow"
    ).resolve()
    port = int(os.environ.get("AIRFLOW__API__PORT", "8080"))
    require_free_port(port)
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    configure_airflow(home, port)
    configure_rulegen(home)
    subprocess.run(["airflow", "db", "migrate"], check=True, stdout=subprocess.DEVNULL)
    print(
        f"Airflow is starting at http://{HOST}:{port}. Ctrl-C stops it.\n"
        f"  Sign in as admin, with the password in {write_password(home)}\n"
        f"  Catalogue: {os.environ['RULEGEN_CATALOGUE']}\n"
        f"  Workspace: {os.environ['RULEGEN_WORKSPACE']}",
        flush=True,
    )
    run_components(home / "components.log")


def require_free_port(port: int) -> None:
    """Exit with an error message if `port` cannot be bound on `HOST`."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        sys.exit(f"Cannot use port {port}: {error.strerror}. Set AIRFLOW__API__PORT to another.")


def configure_airflow(home: Path, port: int) -> None:
    """Set the environment for an Airflow in `home` that listens on `port`."""
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["AIRFLOW_HOME"] = str(home)
    os.environ["AIRFLOW__API__HOST"] = HOST
    defaults = {
        "API__BASE_URL": f"http://{HOST}:{port}",
        "CORE__DAGS_FOLDER": str(DAGS_DIRECTORY),
        "CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "CORE__LOAD_EXAMPLES": "False",
        "CORE__PARALLELISM": "3",
        # Otherwise each task waits up to a second to be scheduled, which doubles short ones.
        "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.25",
        # The API server's first answer to a task takes longer than the default of 5 seconds.
        "WORKERS__EXECUTION_API_TIMEOUT": "120",
    }
    for name, value in defaults.items():
        os.environ.setdefault(f"AIRFLOW__{name}", value)


def configure_rulegen(home: Path) -> None:
    """Make the RULEGEN_ paths absolute. Without a catalogue, generate one under `home`."""
    if not os.environ.get("RULEGEN_CATALOGUE"):
        # Synthetic products stay out of any workspace and store that the environment names.
        for name in [*PATH_SETTINGS, "STORE_URL"]:
            os.environ.pop(f"RULEGEN_{name}", None)
        catalogue = home / "synthetic" / "catalogue.jsonl"
        os.environ["RULEGEN_CATALOGUE"] = str(catalogue)
        os.environ["RULEGEN_WORKSPACE"] = str(catalogue.with_name("workspace"))
        if not catalogue.exists():
            catalogue.parent.mkdir(exist_ok=True)
            synth_command = ["rulegen", "synth", "--products=5000", f"--output={catalogue}"]
            subprocess.run(synth_command, check=True)
    os.environ.setdefault("RULEGEN_WORKSPACE", "rulegen-workspace")
    for name in (f"RULEGEN_{name}" for name in PATH_SETTINGS):
        location = os.environ.get(name)
        if location and "://" not in location and not location.startswith("table:"):
            os.environ[name] = str(Path(location).expanduser().resolve())


def write_password(home: Path) -> Path:
    """Create the admin password file in `home`, and return its path.

    Otherwise Airflow would generate a password and print it to the log.
    """
    path = home / "simple_auth_manager_passwords.json.generated"
    if not path.exists():
        path.touch(mode=0o600)
        path.write_text(json.dumps({"admin": secrets.token_urlsafe(16)}) + "\n")
    return path


def run_components(log_path: Path) -> None:
    """Run `COMPONENTS`, logging to `log_path`, until a signal arrives or one of them exits."""
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.default_int_handler)
    processes = []
    with log_path.open("w") as log_file, suppress(KeyboardInterrupt):
        try:
            for component in COMPONENTS:
                command = ["airflow", *component]
                processes.append(
                    subprocess.Popen(command, stdout=log_file, stderr=log_file, process_group=0)
                )
            os.wait()
            sys.exit(f"An Airflow component exited. See {log_path}.")
        finally:
            # The API server goes last, because ending tasks report to it.
            for process in reversed(processes):
                process.terminate()
                process.wait()


if __name__ == "__main__":
    main()
