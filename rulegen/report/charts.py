"""Lays out line charts, which the report draws as SVG. Importing matplotlib would be slower."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

# The edges of the plot area, in SVG user units.
PLOT_LEFT = 44
PLOT_RIGHT = 284
PLOT_TOP = 10
PLOT_BOTTOM = 140

AxisTick = tuple[float, str]


@dataclass(frozen=True)
class LineChart:
    """A line chart whose coordinates are in SVG user units."""

    title: str
    x_label: str
    points: list[tuple[float, float]]
    x_ticks: list[AxisTick]
    y_ticks: list[AxisTick]
    target: float | None
    marker: tuple[float, float] | None


def build_line_chart(
    title: str,
    x_label: str,
    points: Sequence[tuple[float, float]],
    target: float | None = None,
    marker: tuple[float, float] | None = None,
    is_percentage: bool = False,
) -> LineChart:
    """Scale the (x, y) `points` to the plot area. A horizontal line marks the y value `target`.

    `marker` is a point to highlight. With `is_percentage`, both axes are fractions.
    """
    x_values, y_values = zip(*points, *([marker] if marker else []), strict=True)
    x_ticks = _compute_tick_values(x_values)
    y_ticks = _compute_tick_values(y_values if target is None else (*y_values, target))

    def format_tick(value: float) -> str:
        return f"{100 * value:g}%" if is_percentage else f"{value:g}"

    def scale_x(x: float) -> float:
        return round(
            PLOT_LEFT + (PLOT_RIGHT - PLOT_LEFT) * (x - x_ticks[0]) / (x_ticks[-1] - x_ticks[0]), 1
        )

    def scale_y(y: float) -> float:
        return round(
            PLOT_BOTTOM - (PLOT_BOTTOM - PLOT_TOP) * (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]),
            1,
        )

    return LineChart(
        title=title,
        x_label=x_label,
        points=[(scale_x(x), scale_y(y)) for x, y in points],
        x_ticks=[(scale_x(x), format_tick(x)) for x in x_ticks],
        y_ticks=[(scale_y(y), format_tick(y)) for y in y_ticks],
        target=None if target is None else scale_y(target),
        marker=marker and (scale_x(marker[0]), scale_y(marker[1])),
    )


def _compute_tick_values(values: Sequence[float]) -> list[float]:
    """Return two to six evenly spaced round numbers that span `values`."""
    low, high = min(values), max(values)
    span = max(high - low, abs(high) / 100, 0.001)
    power = 10 ** math.floor(math.log10(span / 4))
    step = next(
        multiplier * power for multiplier in (1, 2, 5, 10) if multiplier * power * 4 >= span
    )
    first_index = math.floor(low / step)
    return [
        index * step
        for index in range(first_index, max(math.ceil(high / step), first_index + 1) + 1)
    ]
