"""SIGINT and SIGTERM end a command that uses Spark, and remove its partial files."""

import signal
import subprocess
import sys

import pytest

HANG_TIMEOUT_SECONDS = 120
# Runs the command, and sends itself a signal while Spark executes a job that does not end.
COMMAND_SCRIPT = """
import os, signal, sys, time
from pyspark.sql.connect.readwriter import DataFrameWriter
from rulegen.cli import main

signal_number = int(sys.argv.pop(1))
signal.signal(signal.SIGINT, signal.default_int_handler)

def block_forever(batches):
    os.kill(os.getpid(), signal_number)
    time.sleep(3600)
    yield from batches

def run_endless_job(writer, path):
    writer._spark.range(1, numPartitions=1).mapInArrow(block_forever, "id long").collect()

DataFrameWriter.parquet = run_endless_job
sys.exit(main())
"""
API_SCRIPT = """
import os, signal, time
from rulegen.config.catalogue import SparkSettings
from rulegen.io.spark import get_spark_session

signal.signal(signal.SIGINT, signal.default_int_handler)
spark = get_spark_session(SparkSettings())
spark.client.set_retry_policies([])
spark.range(1).count()
try:
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(3600)
except KeyboardInterrupt:
    print(sum(spark.range(3).count() for _ in range(10)))
"""


def run_script(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=HANG_TIMEOUT_SECONDS)


@pytest.mark.parametrize(
    ("command", "signal_number", "expected_status"),
    [("run", signal.SIGINT, 130), ("apply", signal.SIGINT, 130), ("apply", signal.SIGTERM, 143)],
)
def test_a_signal_ends_the_command_and_removes_partial_files(
    trained_cli, sample_catalogue_path, tmp_path, command, signal_number, expected_status
):
    options = ["--workspace", trained_cli.workspace]
    if command == "apply":
        options += ["--output", tmp_path / "links.csv"]
    result = run_script(
        COMMAND_SCRIPT, int(signal_number), command, sample_catalogue_path, *options
    )
    assert result.returncode == expected_status, result.stderr
    assert "Traceback" not in result.stderr
    for pattern in ("*.partial", "links.csv", ".prepare", "scratch/*"):
        assert list(tmp_path.rglob(pattern)) == []


def test_the_embedded_engine_survives_an_interrupt_in_a_python_session():
    result = run_script(API_SCRIPT)
    assert (result.returncode, result.stdout) == (0, "30\n"), result.stderr
