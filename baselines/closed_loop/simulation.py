"""The nightly loop: export, run, compare metrics, review, apply, import."""

import csv
import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import rulegen
from baselines.closed_loop import metrics
from baselines.closed_loop.client import Client, CommandError
from baselines.closed_loop.oracle import ApprovedRule, Oracle
from baselines.closed_loop.scenario import BREAKING_RULE, MINER_SETTINGS, PROPERTY_VALUES, Scenario
from baselines.closed_loop.shop import Export, Link, Shop
from baselines.closed_loop.spot_checks import (
    NightlyEstimate,
    answer_spot_checks,
    compare_with_truth,
)

MAX_FALSE_FLAGS = 1
MIN_INTERVAL_COVERAGE = 0.9
RUN_OPTIONS = [f"--set={key}={value}" for key, value in MINER_SETTINGS.items()]
VALUE_CONDITIONS = {
    f"{name}={value}".lower() for name, values in PROPERTY_VALUES.items() for value in values
}
BREAKING_PAIRS = frozenset(map(str.lower, BREAKING_RULE.body))

logger = logging.getLogger(__name__)


@dataclass
class SimulationResult:
    violations: list[str] = field(default_factory=list)
    false_flags: dict[str, str] = field(default_factory=dict)
    """The first decay reason of each flagged rule that was not broken, by rule id."""
    detection_night: int | None = None
    event_counts: Counter[str] = field(default_factory=Counter)
    sources_by_metric: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    estimates: list[NightlyEstimate] = field(default_factory=list)
    false_fall_nights: list[int] = field(default_factory=list)
    """The nights on which `monitor` reported a fall although no approved rule was broken."""
    broken_link_fraction: float | None = None
    """Of the links first predicted between the break and its flag, those of the broken rule."""

    @property
    def interval_coverage(self) -> float:
        return sum(estimate.is_covered for estimate in self.estimates) / len(self.estimates)


class Simulation:
    def __init__(self, scenario: Scenario, seed: int, directory: Path) -> None:
        """Prepare `scenario`, with its exports and its workspace in `directory`."""
        self._scenario, self._seed, self._directory = scenario, seed, directory
        self._client = Client(directory / "workspace")
        self._project = rulegen.Project(self._client.workspace, reviewer="reviewer")
        self._shop, self._oracle = Shop(scenario, seed), Oracle()
        self._result = SimulationResult()
        self._exports: dict[int, Export] = {}
        self._approved: dict[str, ApprovedRule] = {}
        self._rule_ids_to_retire: list[str] = []
        self._pending_imports: list[tuple[set[Link], set[Link]]] = []
        """The links to add and to remove, for each output that the shop has not imported."""
        self._links_before_break: set[Link] = set()
        self._night = 0

    def run_nights(self) -> SimulationResult:
        scenario, result = self._scenario, self._result
        for night in range(1, scenario.night_count + 1):
            self._night = night
            self._shop.simulate_day(night)
            if night == scenario.restore_night:
                self._run_restored_night(self._exports[night - scenario.restored_export_age])
            else:
                self._run_night()
            logger.info("Seed %d: night %d is complete.", self._seed, night)
        result.event_counts["predicted links"] = len(self._oracle.predicted)
        result.event_counts["removed links"] = len(self._oracle.removed)
        # A fall is reported again each night while it lasts, so it counts as one flag.
        if len(result.false_flags) + bool(result.false_fall_nights) > MAX_FALSE_FLAGS:
            result.violations.append(
                f"False flags: {result.false_flags} {result.false_fall_nights}"
            )
        if result.estimates and result.interval_coverage < MIN_INTERVAL_COVERAGE:
            result.violations.append(f"The interval's coverage is {result.interval_coverage:.0%}.")
        if scenario.break_night is not None:
            last_night = scenario.break_night + scenario.max_detection_delay
            if result.detection_night is None or result.detection_night > last_night:
                result.violations.append(f"The broken rule was not flagged by night {last_night}.")
        return result

    def _run_night(self) -> None:
        night, scenario = self._night, self._scenario
        export = self._shop.write_export(self._directory / f"export-{night}.jsonl")
        self._exports[night] = export
        self._result.event_counts["products"] = len(export.conditions)
        self._oracle.observe_export(export)
        summary = self._client.read_json(*self._build_run_arguments(export))
        rules = self._client.read_json("rules")
        if not scenario.spot_checks_per_night:
            self._compare_metrics(export, summary, rules)
        self._review_rules(rules)
        files = self._apply_rules(export)
        if night in scenario.repeated_apply_nights:
            files = self._apply_rules(export)  # The second call replaces the files of the first.
        self._pending_imports.append(files)
        if scenario.spot_checks_per_night:
            self._run_spot_checks(export)
        if night not in scenario.late_import_nights:
            for new_links, stale_links in self._pending_imports:
                self._shop.import_links(new_links, night)
                self._shop.remove_links(stale_links)
            self._pending_imports.clear()

    def _run_spot_checks(self, export: Export) -> None:
        """Answer the night's spot checks, then compare `monitor` with the truth."""
        client, oracle, result = self._client, self._oracle, self._result
        count, path = self._scenario.spot_checks_per_night, self._directory / "answers.csv"
        answers = answer_spot_checks(client, self._shop, count, path)
        oracle.record_answers(answers)
        result.event_counts["spot checks"] += len(answers)
        oracle.record_rules(export, self._approved)
        monitor, links = client.read_json("monitor"), oracle.list_live_links(export, self._approved)
        if monitor["link_count"] != len(links):
            self._record_violation(f"monitor has {monitor['link_count']} of {len(links)} links.")
        result.estimates.append(compare_with_truth(monitor, self._shop, links))
        logger.info("Seed %d: %s", self._seed, result.estimates[-1])

        broken_ids = [key for key, rule in self._approved.items() if self._is_broken(rule)]
        if not broken_ids:
            self._links_before_break = links
        elif result.detection_night is None:
            broken_links = oracle.list_live_links(export, broken_ids)
            new_links = links - self._links_before_break
            result.broken_link_fraction = len(broken_links & new_links) / len(new_links)
        decayed = [row for row in monitor["rules"] if row["decay"]]
        for row in decayed:
            self._record_flag(row["id"], self._approved[row["id"]], row["decay"])
        if not broken_ids and any(
            alert.startswith("Live precision") for alert in monitor["alerts"]
        ):
            result.false_fall_nights.append(self._night)

    def _run_restored_night(self, old_export: Export) -> None:
        """Give `old_export` to both scheduled jobs. The shop discards what `apply` writes."""
        try:
            self._client.run_command(*self._build_run_arguments(old_export))
        except CommandError as error:
            if "restored old export" not in str(error):
                self._record_violation(f"The run stopped for another reason: {error}")
            self._result.event_counts["stopped runs"] += 1
        else:
            self._record_violation("The run published a restored export.")
        new_links, stale_links = self._write_link_files(old_export)
        self._require_no_links(new_links & self._oracle.removed, "Removed links given again")
        self._require_no_links(stale_links, "Links listed for removal from a restored export")
        self._oracle.record_output(new_links)

    def _build_run_arguments(self, export: Export) -> list[object]:
        run_id = f"night-{self._night}"
        return ["run", export.path, f"--run-id={run_id}", f"--seed={self._seed}", *RUN_OPTIONS]

    def _compare_metrics(
        self, export: Export, summary: dict[str, Any], rules: list[dict[str, Any]]
    ) -> None:
        client = self._client
        evaluation = client.read_json("evaluate", export.path, "--approved-only")
        # Repeating a complete run only prints its summary.
        summary_text = client.run_command(*self._build_run_arguments(export))
        expected = self._oracle.compute_metrics(export, self._approved.values())
        night_metrics = [
            *(metrics.Metric(name, "oracle", value) for name, value in expected),
            *metrics.read_fields(summary, metrics.RUN_FIELDS, "summary JSON"),
            *metrics.read_sentences(summary_text, "summary text"),
            *metrics.read_report(Path(summary["report"]).read_text(encoding="utf-8")),
            *metrics.read_overview(client.fetch_overview()),
            *metrics.read_fields(evaluation, metrics.EVALUATE_FIELDS, "evaluate"),
            *metrics.read_views(client),
        ]
        for rule in rules:
            night_metrics += metrics.read_fields(rule, metrics.RULE_FIELDS, "rules", rule["id"])
        for metric in night_metrics:
            self._result.sources_by_metric[metric.name].add(metric.source)
        self._result.event_counts["metrics read"] += len(night_metrics)
        for disagreement in metrics.find_disagreements(night_metrics):
            self._record_violation(disagreement)

    def _review_rules(self, rules: list[dict[str, Any]]) -> None:
        """Retire the broken rule a night after its flag, and approve the clear candidates."""
        scenario = self._scenario
        if self._rule_ids_to_retire:
            self._retire_rules()
        for row in rules:
            rule = ApprovedRule.from_json(row)
            if row["id"] in self._approved and row["decay"]:
                self._record_flag(row["id"], rule, row["decay"])
            elif (
                self._night in scenario.review_nights
                and row["status"] == "candidate"
                and row["confidence"] >= scenario.min_approval_confidence
                and row["hits"] >= scenario.min_approval_hits
                and all(condition.pairs <= VALUE_CONDITIONS for condition in rule.conditions)
                and not self._is_broken(rule)
            ):
                self._project.approve(row["id"])
                self._approved[row["id"]] = rule
                self._result.event_counts["approved rules"] += 1

    def _is_broken(self, rule: ApprovedRule) -> bool:
        break_night = self._scenario.break_night
        is_after_break = break_night is not None and self._night >= break_night
        has_breaking_pair = any(
            condition.pairs >= BREAKING_PAIRS and not condition.is_negated
            for condition in rule.conditions
        )
        return is_after_break and rule.scene == BREAKING_RULE.scene and has_breaking_pair

    def _record_flag(self, rule_id: str, rule: ApprovedRule, reason: str) -> None:
        description = f"Night {self._night}: {rule.text}: {reason}"
        logger.info("Seed %d: flag. %s", self._seed, description)
        if not self._is_broken(rule):
            self._result.false_flags.setdefault(rule_id, description)
        elif not self._scenario.spot_checks_per_night or reason.startswith("Spot checks"):
            self._result.detection_night = self._result.detection_night or self._night
            self._rule_ids_to_retire.append(rule_id)

    def _retire_rules(self) -> None:
        frame = self._project.retire(self._rule_ids_to_retire)
        for rule_id in self._rule_ids_to_retire:
            del self._approved[rule_id]
        self._rule_ids_to_retire.clear()
        links = set(zip(frame["product_id"], frame["scene"], strict=True))
        self._require_no_links(links - self._oracle.predicted, "People's links listed by retire")
        self._oracle.record_removal_list(links)
        self._pending_imports.append((set(), links))

    def _apply_rules(self, export: Export) -> tuple[set[Link], set[Link]]:
        """Return the new and the stale links of `export`, after checking both with the oracle."""
        oracle, rules = self._oracle, self._approved.values()
        new_links, stale_links = self._write_link_files(export)
        expected_new = oracle.find_new_links(export, rules)
        expected_stale = oracle.find_stale_links(export, rules)
        self._require_no_links(new_links & oracle.removed, "Removed links given again")
        self._require_no_links(new_links - oracle.removed - expected_new, "Unexpected new links")
        self._require_no_links(expected_new - new_links, "New links not written")
        self._require_no_links(stale_links & oracle.manual, "People's links listed for removal")
        self._require_no_links(stale_links - oracle.manual - expected_stale, "Valid links listed")
        self._require_no_links(expected_stale - stale_links, "Stale links not listed")
        self._result.event_counts["stale links"] += len(stale_links - oracle.listed)
        oracle.record_output(new_links)
        oracle.record_removal_list(stale_links)
        return new_links, stale_links

    def _write_link_files(self, export: Export) -> tuple[set[Link], set[Link]]:
        output, removals = self._directory / "links.csv", self._directory / "removals.csv"
        self._client.run_command("apply", export.path, "--output", output, "--removals", removals)
        return _read_links(output), _read_links(removals)

    def _require_no_links(self, links: set[Link], description: str) -> None:
        if links:
            self._record_violation(f"{description}: {len(links)}, such as {min(links)}.")

    def _record_violation(self, description: str) -> None:
        self._result.violations.append(f"Night {self._night}: {description}")
        logger.warning("Seed %d: %s", self._seed, self._result.violations[-1])


def _read_links(path: Path) -> set[Link]:
    with path.open(newline="", encoding="utf-8") as file:
        return {(row["product_id"], row["scene"]) for row in csv.DictReader(file)}
