"""The short version of the closed-loop simulation."""

from baselines.closed_loop.metrics import Metric, find_disagreements
from baselines.closed_loop.scenario import SHORT_SCENARIO
from baselines.closed_loop.simulation import Simulation

RUN_SOURCES = {"summary JSON", "report", "overview", "published_runs"}
EXPECTED_SOURCES = {
    "products": RUN_SOURCES | {"oracle", "evaluate"},
    "labelled products": RUN_SOURCES | {"oracle", "evaluate", "summary text"},
    "candidates": RUN_SOURCES | {"summary text"},
    "expected precision": RUN_SOURCES,
    "expected coverage": RUN_SOURCES,
    "removal rate": RUN_SOURCES | {"oracle", "summary text"},
    "removal rate of Winter": {"oracle", "report", "overview", "run_scenes"},
    "precision on this catalogue": {"overview", "evaluate"},
    "correct links": {"oracle", "overview", "evaluate"},
}
RULE_SOURCES = {"report", "rules", "current_rules", "rule_measurements"}


def test_links_and_metrics_stay_correct_for_six_nights(store_url, tmp_path, monkeypatch):
    monkeypatch.setenv("RULEGEN_STORE_URL", store_url)
    result = Simulation(SHORT_SCENARIO, 0, tmp_path).run_nights()
    assert result.violations == []

    # The checks above had events and metrics to check.
    for event in ("approved rules", "removed links", "stale links", "stopped runs"):
        assert result.event_counts[event] > 0, event
    assert {name: result.sources_by_metric[name] for name in EXPECTED_SOURCES} == EXPECTED_SOURCES
    assert RULE_SOURCES in result.sources_by_metric.values()


def test_metrics_may_differ_only_by_their_rounding():
    rounded = Metric("removal rate", "overview", 0.12, rounding_error=0.005)
    assert not find_disagreements([rounded, Metric("removal rate", "report", 0.124)])
    assert find_disagreements([rounded, Metric("removal rate", "report", 0.126)])
    assert find_disagreements([rounded, Metric("removal rate", "report", None)])
