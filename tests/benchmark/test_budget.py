import psutil
import pytest

from rulegen.benchmark.budget import ResourceBudget, run_with_budget
from rulegen.errors import SettingsError

BUSY_CHILD_SCRIPT = """
import pathlib, subprocess, sys
child = subprocess.Popen([sys.executable, "-c", "while True: pass"])
pathlib.Path(sys.argv[1]).write_text(str(child.pid))
child.wait()
"""


def test_a_descendant_that_exceeds_the_time_limit_is_killed(tmp_path):
    usage = run_with_budget(
        ["-c", BUSY_CHILD_SCRIPT, str(tmp_path / "pid")], ResourceBudget(seconds=0.4)
    )
    assert usage.exceeded_limit == "time"
    try:
        child = psutil.Process(int((tmp_path / "pid").read_text()))
        psutil.wait_procs([child], timeout=0.5)
        assert child.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        pass


@pytest.mark.parametrize(("clock", "expected_limit"), [("cpu", None), ("wall", "time")])
def test_sleeping_counts_only_on_the_wall_clock(clock, expected_limit):
    usage = run_with_budget(
        ["-c", "import time; time.sleep(0.8)"], ResourceBudget(0.4, clock=clock)
    )
    assert usage.exceeded_limit == expected_limit


def test_memory_is_limited():
    script = "import time; data = b'x' * 200_000_000; time.sleep(60)"
    assert run_with_budget(["-c", script], ResourceBudget(gigabytes=0.1)).exceeded_limit == "memory"


def test_a_child_failure_raises_with_its_output():
    with pytest.raises(ChildProcessError, match="ZeroDivisionError"):
        run_with_budget(["-c", "1 / 0"], ResourceBudget())


@pytest.mark.parametrize("seconds", [0, -1, float("nan")])
def test_a_non_positive_budget_is_rejected(seconds):
    with pytest.raises(SettingsError):
        ResourceBudget(seconds)
