import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from rulegen.pipeline.stages.report import read_outcome, write_report
from rulegen.report.charts import PLOT_BOTTOM, PLOT_LEFT, PLOT_RIGHT, PLOT_TOP, build_line_chart
from rulegen.report.rendering import find_pareto_frontier, render_report
from rulegen.rules.changes import RuleSetChanges
from rulegen.rules.condition import Negation, ValueSet
from rulegen.rules.lineage import RuleChange
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule, RuleCounts
from rulegen.selection.results import CalibrationPoint, HeldBackRule, IntervalEstimate, SceneResult
from rulegen.workspace import Workspace

MARKUP = '<img src="x" onerror="alert(1)">'


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.tags, self.urls = "", [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def outcome(first_run):
    return read_outcome(Workspace(first_run.workspace).open_run("first"))


def test_report_has_the_run_metrics_and_no_external_resource(first_run, outcome):
    page = ParsedPage(first_run.read_run_file("first", "report.html"))
    assert all(address.startswith("#") for address in page.urls)
    for rule in first_run.rules().values():
        row = page.text.partition(rule["id"])[2][:300]
        assert f"{rule['hits']} / {rule['matches']}" in row
        assert f"{rule['expected_confidence']:.1%}" in row
    assert f"{outcome.selection.precision.low:.1%} to" in page.text
    assert all(check.name in page.text for check in outcome.checks.checks)
    assert page.tags.count("svg") == 5


def test_report_shows_reasons_and_warnings_and_escapes_markup(outcome):
    rule = Rule(MARKUP, (Pair("value", MARKUP, MARKUP),))
    selection_updates = {
        "candidates": [],
        "precision": None,
        "held_back": [
            HeldBackRule(
                rule=rule, counts=RuleCounts(9, 9, 9, 450), unlike_share=0.9, reason="It strays."
            )
        ],
        "scenes": [
            SceneResult(scene=MARKUP, shown_scene=MARKUP, links=3, rules=0, reason="Too few.")
        ],
        "warnings": [f"{MARKUP} restates the scene."],
    }
    page = ParsedPage(
        render_report(
            replace(outcome, selection=outcome.selection.model_copy(update=selection_updates))
        )
    )
    assert "img" not in page.tags
    for fragment in (f"{MARKUP}={MARKUP}", "It strays.", "450", "90.0%", "Too few.", "restates"):
        assert fragment in page.text


@pytest.mark.parametrize("points", [[(0, 0)], [(1, -3.2), (900, 0.07)], [(1, 0.8), (2, 0.8)]])
def test_chart_points_lie_inside_the_plot_area(points):
    scaled_points = build_line_chart("", "", points).points
    assert all(
        PLOT_LEFT <= x <= PLOT_RIGHT and PLOT_TOP <= y <= PLOT_BOTTOM for x, y in scaled_points
    )


def test_report_shows_a_changed_set_as_a_change(outcome):
    wool, silk, markup = (Pair("value", "fabric", value) for value in ("wool", "silk", MARKUP))
    before = Rule("office", (wool, Negation(silk)))
    change = RuleChange(before, Rule("office", (ValueSet((wool, markup)),)))
    changes = RuleSetChanges(earlier_run="a", new=[], gone=[], changed=[change], kept=0, links=[])
    page = ParsedPage(render_report(replace(outcome, changes=changes)))
    assert "img" not in page.tags
    assert f"Was {before.id}: gains fabric={MARKUP}; loses NOT fabric=silk" in page.text


def test_precision_coverage_curve_marks_the_run_and_omits_dominated_points(outcome):
    points = [
        CalibrationPoint(precision_threshold=0.5, precision=precision, coverage=coverage, rules=3)
        for precision, coverage in ((0.6, 0.8), (0.7, 0.4), (0.8, 0.5), (1, 0.2))
    ]
    assert [point.precision for point in find_pareto_frontier(points)] == [1, 0.8, 0.6]
    precision = IntervalEstimate(value=0.8, low=0.7, high=0.9)
    selection = outcome.selection.model_copy(
        update={"calibration": points, "precision": precision, "coverage": 0.5}
    )
    html = render_report(replace(outcome, selection=selection))
    curve = re.search(r'<polyline points="(.*?)"', html)[1].split()
    assert len(curve) == 3
    assert ",".join(re.search(r'"marker" cx="(.*?)" cy="(.*?)"', html).groups()) == curve[1]


def test_setting_selects_the_language_of_the_report_file(trained_cli):
    run = Workspace(trained_cli.workspace).open_run("first")
    write_report(replace(run, settings=run.settings.model_copy(update={"report_language": "zh"})))
    assert "预计准确率" in trained_cli.read_run_file("first", "report.html")
