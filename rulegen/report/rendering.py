"""Renders a run's HTML report from the Jinja templates."""

import math
from functools import cache

from jinja2 import Environment

from rulegen.i18n.messages import Language, LocalisedMessage
from rulegen.i18n.templates import create_template_environment
from rulegen.report import charts, phrases
from rulegen.report.run_outcome import RunOutcome
from rulegen.selection.results import CalibrationPoint
from rulegen.text.formatting import format_fraction

_TITLES_BY_TRAINING_METRIC = {
    "reward": LocalisedMessage("Mean reward"),
    "coverage": LocalisedMessage("Coverage of the products trained on"),
    "entropy": LocalisedMessage("Entropy of the agent's choices"),
    "body_length": LocalisedMessage("Pairs kept"),
}


def render_report(outcome: RunOutcome, language: Language = "en") -> str:
    """Return the report of `outcome`, whose fields are the templates' variables, in `language`."""
    template = _get_template_environment(language).get_template("report.html")
    return template.render(
        **vars(outcome),
        warnings=outcome.warnings,
        rules_by_scene=outcome.group_rules_by_scene(),
        training_charts=_build_training_charts(outcome, language),
        calibration_chart=_build_calibration_chart(outcome, language),
        calibration_frontier=find_pareto_frontier(outcome.selection.calibration),
    )


def find_pareto_frontier(points: list[CalibrationPoint]) -> list[CalibrationPoint]:
    """Return the `points` that no other beats in precision and coverage, most precise first."""
    frontier: list[CalibrationPoint] = []
    for point in sorted(points, key=lambda point: (-point.precision, -point.coverage, point.rules)):
        if point.coverage > (frontier[-1].coverage if frontier else 0):
            frontier.append(point)
    return frontier


@cache
def _get_template_environment(language: Language) -> Environment:
    environment = create_template_environment("rulegen.report", language)
    environment.filters |= {
        "format_number": "{:,}".format,
        "format_fraction": lambda value: "–" if value is None else format_fraction(value),
    }
    environment.globals |= {"chart_layout": charts, "phrases": phrases}
    return environment


def _build_training_charts(outcome: RunOutcome, language: Language) -> list[charts.LineChart]:
    x_label, line_charts = LocalisedMessage("training step").render(language), []
    for metric_name, title in _TITLES_BY_TRAINING_METRIC.items():
        points = [
            (mining_round.step, getattr(mining_round, metric_name))
            for mining_round in outcome.training.rounds
        ]
        if points := [point for point in points if math.isfinite(point[1])]:
            line_charts.append(charts.build_line_chart(title.render(language), x_label, points))
    return line_charts


def _build_calibration_chart(outcome: RunOutcome, language: Language) -> charts.LineChart | None:
    """Return the precision-coverage curve with the run's point, or None if there is no curve."""
    selection = outcome.selection
    if not (frontier := find_pareto_frontier(selection.calibration)):
        return None
    return charts.build_line_chart(
        LocalisedMessage("Precision against coverage").render(language),
        LocalisedMessage("Coverage").render(language),
        [(point.coverage, point.precision) for point in frontier],
        target=outcome.manifest.settings.target_precision,
        marker=(selection.coverage, selection.precision.value) if selection.precision else None,
        is_percentage=True,
    )
