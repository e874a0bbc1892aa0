"""The result of an export, with the rules that the target system cannot match exactly."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rulegen.rules.rule import Rule

RuleExportOutcome = Literal["left out", "approximated", "same today"]


class RuleExportIssue(NamedTuple):
    """One row of `*.listed.csv`. The field names are its documented columns."""

    rule_id: str
    scene: str
    body: str
    outcome: RuleExportOutcome
    reason: str

    @classmethod
    def from_rule(
        cls, rule: Rule, outcome: RuleExportOutcome, reasons: Iterable[str]
    ) -> RuleExportIssue:
        """Return the issue of `rule`, with its distinct `reasons` joined into one text."""
        body = " AND ".join(map(str, rule.body))
        return cls(rule.id, rule.shown_scene, body, outcome, " ".join(dict.fromkeys(reasons)))


@dataclass
class ExportResult:
    """What an export wrote, and the messages for its user."""

    summary: str
    """Such as `12 rules`. Empty if nothing was written."""
    issues: list[RuleExportIssue] = field(default_factory=list)
    issues_path: str | None = None
    """The CSV file that lists `issues`."""
    warnings: list[str] = field(default_factory=list)
    notice: str = ""
    """What the export changes for later runs."""
