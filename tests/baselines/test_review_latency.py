"""The review latency harness. The test puts no bound on any latency."""

import pytest

from baselines import review_latency
from tests.baselines.markdown import parse_table

REQUEST_TYPES = ["queue", "scene", "scene metrics", "rule", "product", "false positives", "editor"]
REQUEST_TYPES += ["completion", "live counts", "score", "decision", "overview", "product search"]
LABEL_REQUEST_TYPES = [
    f"{kind} {step}"
    for kind in ("spot-check", "label-issue", "new-scene")
    for step in ("batch", "answer", "refresh")
]


@pytest.mark.usefixtures("restore_rulegen_variables")
def test_harness_times_every_request_type_in_every_phase(monkeypatch, capfd):
    monkeypatch.setattr(review_latency, "REVIEWER_COUNT", 2)
    monkeypatch.setattr(review_latency, "THINK_SECONDS", 0)
    monkeypatch.setattr(review_latency, "RUN_THINK_SECONDS", 0.1)
    monkeypatch.setattr(review_latency, "RELOAD_SECONDS", 0)
    monkeypatch.setattr(review_latency, "PRELOAD_SECONDS", 0)
    monkeypatch.setattr(review_latency, "ANSWER_COUNT", 1)
    # With a duration of 0, each reviewer reviews exactly one rule.
    review_latency.main(["--products", "500", "--scenes", "3", "--seconds", "0"])

    *rows, counts = parse_table(capfd.readouterr().out)
    rows_by_type = {row["95th percentile, ms"]: row for row in rows}
    for request_type in [*LABEL_REQUEST_TYPES, "scene start", "scene progress"]:
        assert rows_by_type.pop(request_type)["label queue"].isdigit()
    assert list(rows_by_type) == [*REQUEST_TYPES, "all"]
    for phase in ("one reviewer", "2 reviewers", "during a run"):
        assert all(row[phase].isdigit() for row in rows_by_type.values())
    assert (counts["one reviewer"], counts["2 reviewers"]) == ("13", "26")
    assert int(counts["while it publishes"]) < int(counts["during a run"])
