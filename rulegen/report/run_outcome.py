"""The artifacts of one run that its report and its terminal summary present."""

from dataclasses import dataclass, field

from rulegen.catalogue.summary import CatalogueSummary, DataCheckResults
from rulegen.mining.metrics import ClassifierMetrics, MiningLog
from rulegen.rules.changes import RuleSetChanges
from rulegen.rules.decay import RemovalStatistics
from rulegen.rules.history import RuleHistory
from rulegen.selection.live_precision import LivePrecision
from rulegen.selection.results import MeasuredRule, SelectionResult
from rulegen.workspace.manifest import Manifest


@dataclass(frozen=True)
class RunOutcome:
    """The loaded artifacts of a run. `changes` is None for a workspace's first run."""

    manifest: Manifest
    history: RuleHistory
    summary: CatalogueSummary
    checks: DataCheckResults
    classifier: ClassifierMetrics
    training: MiningLog
    selection: SelectionResult
    changes: RuleSetChanges | None
    removals: RemovalStatistics = field(default_factory=RemovalStatistics)
    live_precision: LivePrecision = field(default_factory=LivePrecision)

    @property
    def warnings(self) -> list[str]:
        """The warnings of the data checks and of rule selection."""
        check_warnings = [check.detail for check in self.checks.warnings]
        return [*check_warnings, *self.selection.warnings]

    def group_rules_by_scene(self) -> dict[str, list[tuple[str, MeasuredRule]]]:
        """Return the (status, rule) of approved rules and candidates by scene, most hits first."""
        approved = set(self.history.approved)
        rules = [
            ("approved", measured)
            for measured in self.selection.tracked
            if measured.rule in approved
        ]
        rules += [("candidate", measured) for measured in self.selection.candidates]
        rules_by_scene: dict[str, list[tuple[str, MeasuredRule]]] = {}
        for status, measured in sorted(rules, key=lambda entry: -entry[1].counts.hits):
            rules_by_scene.setdefault(measured.rule.scene, []).append((status, measured))
        return rules_by_scene
