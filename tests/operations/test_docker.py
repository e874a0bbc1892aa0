"""The image and the compose file, as far as they can be checked without a Docker engine."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.operations.local_airflow import ROOT

CATALOGUE_NAME = 'Anna\'s "big" $EXPORT #1.csv'


@pytest.fixture
def docker_directory(tmp_path):
    (tmp_path / CATALOGUE_NAME).touch()
    return shutil.copytree(ROOT / "docker", tmp_path / "docker", ignore=lambda *_: [".env"])


@pytest.fixture
def run_compose_config(docker_directory, require_program):
    command = [require_program("docker-compose"), "config", "--format=json"]
    minimal_environment = {"PATH": os.environ["PATH"]}
    return lambda: subprocess.run(
        command, cwd=docker_directory, env=minimal_environment, capture_output=True, text=True
    )


def make_env(docker_directory):
    command = [
        sys.executable,
        docker_directory / "make_env.py",
        docker_directory.parent / CATALOGUE_NAME,
    ]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_dockerfile_passes_hadolint(require_program, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    command = [require_program("hadolint"), ROOT / "docker" / "Dockerfile"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


def test_ports_are_on_loopback_and_the_catalogue_is_read_only(docker_directory, run_compose_config):
    make_env(docker_directory)
    services = json.loads(run_compose_config().stdout)["services"]
    ports = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert set(ports) == {"airflow-api", "postgres", "review"}
    assert {port["host_ip"] for service_ports in ports.values() for port in service_ports} == {
        "127.0.0.1"
    }
    scheduler = services["airflow-scheduler"]
    # Compose prints a literal $ doubled.
    catalogue_path = scheduler["environment"]["RULEGEN_CATALOGUE"].replace("$$", "$")
    assert catalogue_path == f"/catalogue/{CATALOGUE_NAME}"
    [mount] = [volume for volume in scheduler["volumes"] if volume["target"] == "/catalogue"]
    assert (mount["source"], mount["read_only"]) == (str(docker_directory.parent), True)


def test_services_start_after_their_dependencies_are_healthy(docker_directory, run_compose_config):
    make_env(docker_directory)
    services = json.loads(run_compose_config().stdout)["services"]
    assert {name for name in services if "healthcheck" not in services[name]} == {
        "airflow-database"
    }
    dependencies = {name: service.get("depends_on", {}) for name, service in services.items()}
    for name in ("airflow-api", "airflow-dag-processor", "airflow-scheduler"):
        assert {"postgres", "airflow-database"} <= set(dependencies[name])
    assert {"airflow-api", "spark-worker"} <= set(dependencies["airflow-scheduler"])
    for service_dependencies in dependencies.values():
        for name, dependency in service_dependencies.items():
            is_migration = name == "airflow-database"
            expected = "service_completed_successfully" if is_migration else "service_healthy"
            assert dependency["condition"] == expected


def test_services_of_the_image_have_a_read_only_root(docker_directory, run_compose_config):
    make_env(docker_directory)
    services = json.loads(run_compose_config().stdout)["services"]
    assert {name for name in services if not services[name].get("read_only")} == {"postgres"}


def test_no_password_or_key_has_a_default(docker_directory, run_compose_config):
    make_env(docker_directory)
    lines = (docker_directory / ".env").read_text().splitlines()
    for line in lines:
        (docker_directory / ".env").write_text("\n".join(other for other in lines if other != line))
        result = run_compose_config()
        assert result.returncode
        assert line.partition("=")[0] in result.stderr


def test_passwords_are_private_different_and_never_replaced(docker_directory):
    make_env(docker_directory)
    env_path = docker_directory / ".env"
    content = env_path.read_text()
    values = [line.partition("=")[2] for line in content.splitlines()]
    assert len(set(values)) == len(values)
    assert env_path.stat().st_mode & 0o077 == 0
    assert "Edit it instead" in make_env(docker_directory).stderr
    assert env_path.read_text() == content
