"""The speed harness. The tests check what it reports, and put no bound on any duration."""

import json

import pytest

from baselines.speed import inputs
from baselines.speed.harness import SpeedHarness, Timing
from baselines.speed.inputs import InputCache
from baselines.speed.parts import PARTS
from baselines.speed.worker import Stopwatch
from rulegen.workspace import artifacts


@pytest.mark.usefixtures("restore_rulegen_variables")
def test_harness_compares_a_run_with_a_checkout_and_times_its_learning(tmp_path, monkeypatch):
    # With this shape and size, the warm-up run is also the measured run.
    monkeypatch.setitem(inputs.DEFAULT_SHOP_OPTIONS, "scenes", 12)
    release_package = tmp_path / "checkout" / "rulegen"
    release_package.mkdir(parents=True)
    (release_package / "__init__.py").touch()
    (release_package / "__main__.py").write_text("open(__file__ + '.executed', 'w').close()")
    harness = SpeedHarness(tmp_path, InputCache(tmp_path), [500], [], release_package.parent)

    (row,) = PARTS["runs"](harness)
    timed_run = harness.get_synthetic_run(500)
    release_timing = harness.release.get_run(harness.release.warm_up_catalogue).timing
    assert (release_package / "__main__.py.executed").exists()
    assert int(row["Rules"]) == len(timed_run.run.load(artifacts.SELECTION).candidates) > 0
    assert row["Ratio"] == f"{timed_run.timing.seconds / release_timing.seconds:.2f}"

    learning = harness.get_learning_timing(timed_run)
    assert learning.seconds == Stopwatch(tmp_path / "call").read_seconds() > 0
    assert learning.exceeded_limit is None
    assert harness.time_call("time_project_run", timed_run, 0.001) == Timing(0.001, 0, "time")


def test_stopped_call_gives_a_lower_bound_or_no_ratio():
    assert Timing(30, 1, "time").format_ratio(10) == "over 3.00"
    assert Timing(30, 1, "memory").format_ratio(10) == "-"


def test_the_release_gets_descriptions_as_word_lists(tmp_path):
    path = tmp_path / "shop.jsonl"
    attributes = {"colour": ["Red"], "description": ["A dress with straps."]}
    path.write_text(json.dumps({"id": "1", "attributes": attributes}))
    product = json.loads(InputCache(tmp_path).get_word_list_catalogue(path).read_text())
    assert product["attributes"] == {"colour": ["Red"], "words": ["dress", "strap"]}
