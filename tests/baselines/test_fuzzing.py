"""Runs the fuzz targets on their seeds, without atheris."""

import pytest

from baselines.fuzz_targets import TARGETS, Target
from baselines.fuzzing import TargetRunner
from rulegen.errors import CatalogueError


@pytest.mark.parametrize("name", TARGETS)
def test_target_accepts_its_seeds(name):
    target = TARGETS[name]
    first_input, *other_inputs = target.get_seed_inputs()
    # Not `run_input`: a target that rejects every input with a RulegenError would test nothing.
    target.parse(first_input if target.is_binary else first_input.decode())
    for data in other_inputs:
        target.run_input(data)


def test_runner_saves_each_distinct_exception_except_rulegen_errors(tmp_path):
    def parse_integer(text):
        if not text:
            raise CatalogueError("The text is empty.")
        int(text)

    runner = TargetRunner(Target(parse_integer, []), tmp_path)
    for data in (b"1", b"", b"x", b"y"):
        runner.run_input(data)

    assert (runner.execution_count.value, runner.finding_count.value) == (4, 1)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"x"]
