"""Fixtures that every test package can use."""

import os
import shutil

import pytest

from rulegen.config.catalogue import SparkSettings
from rulegen.io.spark import get_spark_session

pytest_plugins = ["tests.fixtures.databases", "tests.fixtures.commands"]


@pytest.fixture(scope="session")
def spark():
    """The embedded engine, which the commands share when they run in this process."""
    return get_spark_session(SparkSettings())


@pytest.fixture(scope="session")
def require_program():
    """Return a function that finds a program, and skips the test (fails in CI) if it is absent."""

    def find_program(name):
        if path := shutil.which(name):
            return path
        abort_test = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        return abort_test(f"This test needs the program {name}, which is not installed.")

    return find_program
