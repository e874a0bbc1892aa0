"""Builds workspaces with hand-written rules, so that export tests need no training."""

import csv
import json

from rulegen.cli import main
from rulegen.config.loading import load_settings
from rulegen.pipeline import create_run, execute_stage
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.selection.results import MeasuredRule, SelectionResult
from rulegen.store import RunRecord, Store
from rulegen.store.records import get_utc_now
from rulegen.text.normalisation import normalise_text
from rulegen.workspace import Workspace


def make_value_pair(name, text):
    return Pair("value", normalise_text(name), normalise_text(text), None, None, name, text)


def make_word_pair(text):
    return Pair("word", value=normalise_text(text), shown_value=text)


def make_has_pair(name):
    return Pair("has", normalise_text(name), shown_property=name)


def make_range_pair(name, low, high):
    return Pair("range", normalise_text(name), low=low, high=high, shown_property=name)


def make_rule(scene, *body):
    return Rule(normalise_text(scene), body, scene)


def write_products(path, products):
    path.write_text("".join(json.dumps(product) + "\n" for product in products))
    return path


class ExportWorkspace:
    """A workspace in which `rules` are approved, in ascending order of confidence."""

    def __init__(self, catalogue, rules, exempt_links=(), assignments=(), candidates=()):
        self.catalogue, self.directory = catalogue, catalogue.parent
        self.workspace = Workspace(self.directory / "workspace")
        run = create_run(self.workspace, str(catalogue), load_settings(assignments=assignments))
        execute_stage(run, "prepare")
        measured_rules = [
            MeasuredRule(rule=rule, counts=RuleCounts(1000, hits, 2000))
            for hits, rule in enumerate([*rules, *candidates])
        ]
        record = RunRecord(
            run.id, get_utc_now(), get_utc_now(), run.catalogue, "", 0, "", False, 0, 0, 0, None, 0
        )
        with Store.open(self.workspace) as store:
            selection = SelectionResult(
                candidates=measured_rules, scenes=[], precision=None, coverage=0
            )
            store.runs.publish(record, selection)
            store.reviews.decide([rule.id for rule in rules], "approved", "ann")
            store.links.decide(exempt_links, "exempt", "ann")

    def run_command(self, *arguments):
        return main([*map(str, arguments), "--workspace", self.workspace.location])

    def run_export(self, format, name, *options, fields=None):
        output = self.directory / name
        if fields:
            (self.directory / "fields.toml").write_text(fields, encoding="utf-8")
            options = (*options, "--fields", self.directory / "fields.toml")
        assert self.run_command("export", format, "--output", output, *options) == 0
        return output


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def read_issues(output):
    """Return "outcome: reason" by rule id, from the issues file of the export `output`."""
    rows = read_csv(output.with_suffix(".listed.csv"))[1:]
    return {rule_id: f"{outcome}: {reason}" for rule_id, _scene, _body, outcome, reason in rows}
