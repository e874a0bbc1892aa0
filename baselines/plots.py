"""Plots coverage against precision and against the number of rules, one panel per catalogue."""

import math
from pathlib import Path

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from baselines.methods import PEERS, RULEGEN, get_title
from baselines.results import Result
from baselines.tables import GroupedResults, compute_mean, group_results
from rulegen.config import Settings

# The Okabe-Ito palette, which colour-blind readers can distinguish, and two greys.
_COLOURS = (
    "#D55E00",
    "#0072B2",
    "#56B4E9",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#555555",
    "#000000",
    "#999999",
)
_STYLES = dict(zip([RULEGEN, *PEERS], zip(_COLOURS, "os^DvP<Xh", strict=True), strict=True))
_MAX_COLUMNS = 3
_MIN_PRECISION = {"precision": 0.5, "rules": 0.75}
"""By x-axis metric. The rule count axis does not show precision, so its minimum is higher."""


def save_plots(results: list[Result], directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    grouped = group_results(results, list(_STYLES))
    for x_metric in ("precision", "rules"):
        _build_figure(grouped, x_metric).savefig(directory / f"coverage-{x_metric}.png", dpi=110)


def _build_figure(grouped: GroupedResults, x_metric: str) -> Figure:
    """Return a figure of coverage against `x_metric`, with the legend below the panels."""
    row_count = math.ceil(len(grouped) / _MAX_COLUMNS)
    column_count = min(len(grouped), _MAX_COLUMNS)
    min_precision = _MIN_PRECISION[x_metric]
    figure = Figure((11.4, 3.3 * row_count + 0.9), layout="constrained")
    panels = list(figure.subplots(row_count, column_count, squeeze=False).flat)
    legend: dict[str, Artist] = {}
    for panel, (catalogue, results_by_method) in zip(panels, grouped.items(), strict=False):
        for method, results in results_by_method.items():
            _plot_method(panel, method, results, x_metric)
        panel.set(title=catalogue, xlabel=x_metric.title(), ylabel="Coverage", ylim=(0, None))
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.2)
        if x_metric == "rules":
            panel.set_xscale("log")
            panel.set_xlim(5, max(panel.get_xlim()[1], 1000))
            panel.xaxis.set_major_formatter("{x:,.0f}")
        else:
            panel.set_xlim(min_precision, 1.01)
            panel.axvline(Settings().target_precision, color="#444444", lw=0.8, ls=":")
        handles, labels = panel.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    for unused_panel in panels[len(grouped) :]:
        unused_panel.axis("off")
    title = (
        "Marker: the threshold chosen on train. "
        f"Line: other thresholds, to precision {min_precision}"
    )
    figure.legend(
        legend.values(), legend, loc="outside lower center", ncols=5, frameon=False, title=title
    )
    return figure


def _plot_method(panel: Axes, method: str, results: list[Result], x_metric: str) -> None:
    """Draw the curve of the first seed in `results`, and a marker at the mean of all seeds."""
    colour, marker = _STYLES[method]
    z_order, line_width = (3, 2.2) if method == RULEGEN else (2, 1.1)
    if metrics := results[0].score:
        points = [
            point
            for point in metrics.curve
            if getattr(point, x_metric) and (point.precision or 0) >= _MIN_PRECISION[x_metric]
        ]
        x_values = [getattr(point, x_metric) for point in points]
        y_values = [point.coverage for point in points]
        panel.plot(x_values, y_values, color=colour, lw=line_width, zorder=z_order)
    x, y = compute_mean(results, x_metric), compute_mean(results, "coverage")
    if x and y:
        label = get_title(method)
        panel.plot(x, y, marker, color=colour, mec="white", ms=8, zorder=z_order + 2, label=label)
