"""The kernel cache, tested in subprocesses on a miniature copy of the package."""

import ast
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import pytest

from rulegen import jit

CALLEE_SOURCE = """
from rulegen.jit import kernel

@kernel
def get_value():
    return {value}
"""
CALLER_SOURCE = """
from rulegen.callee import get_value
from rulegen.jit import kernel

@kernel
def double_value():
    return 2 * get_value()
"""
SCRIPT = """
from rulegen.caller import double_value
print(double_value(), len(double_value.stats.cache_hits))
"""


def create_installation(directory, value=1):
    """Write a package with `jit` and two kernels in separate files to `directory`."""
    package = directory / "rulegen"
    package.mkdir(parents=True, exist_ok=True)
    shutil.copy(jit.__file__, package)
    (package / "__init__.py").touch()
    (package / "callee.py").write_text(CALLEE_SOURCE.format(value=value))
    (package / "caller.py").write_text(CALLER_SOURCE)
    return directory


def run_script(installation, script=SCRIPT, **variables):
    """Return the words that `script` prints. `SCRIPT` prints its result and its cache hits."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
    }
    environment |= {name: str(value) for name, value in variables.items()}
    environment["PYTHONPATH"] = str(installation)
    command = [sys.executable, "-B", "-P", "-c", script]
    return subprocess.check_output(command, env=environment, text=True).split()


@pytest.fixture
def unwritable_directory(tmp_path):
    """A path below a regular file, which even root cannot create."""
    (tmp_path / "file").touch()
    return tmp_path / "file" / "directory"


def test_installations_share_the_cache_until_a_callee_changes(tmp_path):
    first, second = (create_installation(tmp_path / name) for name in ("first", "second"))
    assert run_script(first, HOME=tmp_path) == ["2", "0"]
    assert run_script(second, HOME=tmp_path) == ["2", "1"]

    create_installation(second, value=5)

    assert run_script(second, HOME=tmp_path) == ["10", "0"]


def test_a_cached_kernel_contains_its_inner_kernels(tmp_path):
    installation = create_installation(tmp_path / "installation")
    inner_source = CALLEE_SOURCE.replace("kernel", "inner_kernel").format(value=3)
    (installation / "rulegen" / "callee.py").write_text(inner_source)
    assert [run_script(installation, HOME=tmp_path) for _ in range(2)] == [["6", "0"], ["6", "1"]]


def test_concurrent_processes_compile_a_kernel_once(tmp_path):
    installation = create_installation(tmp_path / "installation")
    with ThreadPoolExecutor() as threads:
        outputs = threads.map(lambda _: run_script(installation, HOME=tmp_path), range(2))
    assert sorted(outputs) == [["2", "0"], ["2", "1"]]


def test_numba_cache_dir_is_used_and_other_numba_users_are_unaffected(tmp_path):
    installation, cache = create_installation(tmp_path / "installation"), tmp_path / "cache"
    (installation / "other.py").write_text("import numba\nf = numba.njit(cache=True)(lambda: 1)")
    script = f"{SCRIPT}\nimport other\nprint(other.f.stats.cache_path)"

    *_, other_path = run_script(installation, script, HOME=tmp_path, NUMBA_CACHE_DIR=cache)

    assert Path(other_path).parent == cache
    assert list(cache.glob("rulegen-kernels/*/rulegen.caller/*.nbi"))
    assert not (tmp_path / ".cache").exists()


@pytest.mark.parametrize("is_package_writable", [True, False])
def test_kernels_run_without_a_writable_home(tmp_path, unwritable_directory, is_package_writable):
    installation = create_installation(tmp_path / "installation")
    if not is_package_writable:
        (installation / "rulegen" / "__pycache__").touch()

    output = run_script(
        installation, HOME=unwritable_directory, NUMBA_CACHE_DIR=unwritable_directory
    )

    assert output == ["2", "0"]
    assert bool(list(tmp_path.rglob("*.nbi"))) == is_package_writable


def test_the_least_recently_used_cache_directories_are_evicted(tmp_path, monkeypatch):
    root = tmp_path / "rulegen-kernels"
    old_directories = [root / str(index) for index in range(jit.MAX_CACHE_DIRECTORIES + 2)]
    for timestamp, directory in enumerate(old_directories):
        directory.mkdir(parents=True)
        os.utime(directory, (timestamp, timestamp))
    monkeypatch.setattr(jit.config, "CACHE_DIR", str(tmp_path))

    current_directory = jit.get_cache_directory.__wrapped__()

    assert set(root.iterdir()) == {current_directory, *old_directories[3:]}


def test_the_cache_key_covers_every_module_that_a_kernel_uses():
    """If this fails, add the reported file to `jit._CONSTANT_SOURCES`."""
    sources = jit.find_kernel_sources()
    for path in sources:
        statements = ast.parse(path.read_bytes()).body
        kernel_names = {
            node.id
            for function in statements
            if "kernel" in map(ast.unparse, getattr(function, "decorator_list", []))
            for statement in function.body
            for node in ast.walk(statement)
            if isinstance(node, ast.Name)
        }
        for statement in statements:
            is_internal = isinstance(statement, ast.ImportFrom) and "rulegen" in statement.module
            if is_internal and kernel_names & {alias.name for alias in statement.names}:
                assert Path(import_module(statement.module).__file__) in sources
