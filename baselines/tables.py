"""Markdown tables of the suite's results, as means over seeds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean

from scipy.stats import binom

from baselines.methods import PEERS, REFERENCE, RULEGEN, get_title
from baselines.page import format_table
from baselines.results import Result, SceneCounts
from rulegen.config import Settings
from rulegen.rules.metrics import LinkMetrics

type GroupedResults = dict[str, dict[str, list[Result]]]
"""By catalogue, then by method, one result for each seed."""

_SUMMARY_FORMATS = {"precision": ".3f", "coverage": ".3f", "rules": ",.0f"}
_SIZE_FORMATS = {"conditions": ",.0f", "values": ",.0f"}
_ABLATION_FORMATS = _SUMMARY_FORMATS | {"values": ",.0f"}
_HINDSIGHT_FORMATS = {"hindsight_coverage": ".3f"}
_MIN_PREDICTED_LINKS = 30
"""A scene with fewer predicted links is not tested against the confidence floor."""
_SIGNIFICANCE_LEVEL = 0.05
_PRECISION_TOLERANCE = 0.01
"""A method this close to the target precision counts as having met it."""
_CRITERIA: dict[str, Callable[[list[Result]], float]] = {
    "More coverage": lambda results: compute_mean(results, "coverage") or 0,
    "More mean scene coverage": lambda results: compute_mean(results, "scene_coverage") or 0,
    "Fewer rules": lambda results: -(compute_mean(results, "rules") or float("inf")),
    "Fewer values": lambda results: -(compute_mean(results, "values") or float("inf")),
}
"""Higher is better."""


def format_sections(results: list[Result]) -> dict[str, str]:
    """Return the text of each marked section of the page, by name."""
    grouped = group_results(results, [RULEGEN, *PEERS])
    ablations = sorted({result.method for result in results} - {RULEGEN, *PEERS})
    # Ablations usually have fewer seeds and catalogues, so rulegen's row is limited to theirs.
    ablated = {(result.catalogue, result.seed) for result in results if result.method in ablations}
    ablation_results = group_results(
        [result for result in results if (result.catalogue, result.seed) in ablated],
        [RULEGEN, *ablations],
    )
    summary = _format_metrics(grouped, _SUMMARY_FORMATS)
    rule_results = [result for result in results if result.method != REFERENCE]
    return {
        "summary": "\n\n".join([summary, *_iter_digest_warnings(results)]),
        "sizes": _format_metrics(group_results(rule_results, [RULEGEN, *PEERS]), _SIZE_FORMATS),
        "hindsight": _format_metrics(grouped, _HINDSIGHT_FORMATS),
        "stated": _format_stated_precision(grouped),
        "plots": "![Coverage against precision](images/coverage-precision.png)\n\n"
        "![Coverage against the number of rules](images/coverage-rules.png)",
        "wins": _format_peer_wins(grouped),
        "ablations": _format_metrics(ablation_results, _ABLATION_FORMATS)
        if ablations
        else "None has been run.",
    }


def group_results(results: list[Result], methods: Sequence[str]) -> GroupedResults:
    """Group the `results` of `methods`. Catalogues are sorted, and methods keep their order."""
    grouped: GroupedResults = defaultdict(dict)
    for catalogue in sorted({result.catalogue for result in results}):
        for method in methods:
            for result in results:
                if (result.catalogue, result.method) == (catalogue, method):
                    grouped[catalogue].setdefault(method, []).append(result)
    return grouped


def compute_mean(results: list[Result], metric: str) -> float | None:
    """Return the mean of `metric`, or None if any seed lacks it: the rest are a biased sample."""
    values = [getattr(result.score, metric, None) for result in results]
    known_values = [value for value in values if value is not None]
    return fmean(known_values) if len(known_values) == len(results) else None


def _format_cell(results: list[Result] | None, formats: dict[str, str]) -> str:
    if not results:
        return "not run"
    if not all(result.score for result in results):
        return "stopped"
    means = ((compute_mean(results, metric), spec) for metric, spec in formats.items())
    return " / ".join("-" if mean is None else format(mean, spec) for mean, spec in means)


def _format_metrics(grouped: GroupedResults, formats: dict[str, str]) -> str:
    """Return a table of methods by catalogues. `formats` maps each metric to its format spec."""
    methods = dict.fromkeys(method for by_method in grouped.values() for method in by_method)
    rows = (
        [get_title(method), *(_format_cell(grouped[name].get(method), formats) for name in grouped)]
        for method in sorted(methods, key=_get_row_index)
    )
    return format_table([" / ".join(formats).replace("_", " ").capitalize(), *grouped], rows)


def _get_row_index(method: str) -> int:
    """Return the sort key of `method`: rulegen, the peers in their order, then the ablations."""
    order = [RULEGEN, *PEERS]
    return order.index(method) if method in order else len(order)


def _format_stated_precision(grouped: GroupedResults) -> str:
    """Return a table that compares rulegen's estimates with its precision on the test products."""
    rows = []
    for catalogue, by_method in grouped.items():
        runs = [
            (result.stated_precision, result.score)
            for result in by_method.get(RULEGEN, [])
            if result.stated_precision and result.score
        ]
        if not runs:
            continue
        covered_count = sum(
            stated.low <= (metrics.precision or 0) <= stated.high for stated, metrics in runs
        )
        mean_stated = fmean(stated.value for stated, _ in runs)
        mean_measured = fmean(metrics.precision or 0 for _, metrics in runs)
        scenes = [scene for _, metrics in runs for scene in metrics.scenes.values()]
        rows.append(
            [
                catalogue,
                f"{mean_stated:.3f}",
                f"{mean_measured - mean_stated:+.3f}",
                f"{covered_count} of {len(runs)}",
                format_scenes_below_floor(scenes),
            ]
        )
    header = [
        "Catalogue",
        "Stated",
        "Measured minus stated",
        "Within the interval",
        "Scenes below the floor",
    ]
    return format_table(header, rows)


def format_scenes_below_floor(scenes: Iterable[SceneCounts | LinkMetrics]) -> str:
    """Return how many `scenes` fail a one-sided binomial test against the confidence floor."""
    p_values = [
        binom.cdf(scene.true_positive_count, scene.predicted_count, Settings().min_confidence)
        for scene in scenes
        if scene.predicted_count >= _MIN_PREDICTED_LINKS
    ]
    return f"{sum(p_value < _SIGNIFICANCE_LEVEL for p_value in p_values)} of {len(p_values)}"


def _iter_digest_warnings(results: list[Result]) -> Iterator[str]:
    for catalogue in sorted({result.catalogue for result in results}):
        if len({result.pairs_digest for result in results if result.catalogue == catalogue}) > 1:
            yield f"On {catalogue}, the methods were not all given the same pairs."


def _format_peer_wins(grouped: GroupedResults) -> str:
    """Return a table of the `_CRITERIA` on which a peer beats rulegen at the target precision."""
    if not any(RULEGEN in by_method for by_method in grouped.values()):
        return "rulegen was not run."
    min_precision = Settings().target_precision - _PRECISION_TOLERANCE
    rows = []
    for catalogue, by_method in grouped.items():
        if RULEGEN not in by_method:
            continue
        cells = [
            ", ".join(
                get_title(method)
                for method, results in by_method.items()
                if (compute_mean(results, "precision") or 0) >= min_precision
                and criterion(results) > criterion(by_method[RULEGEN])
            )
            for criterion in _CRITERIA.values()
        ]
        rows.append([catalogue, *(cell or "-" for cell in cells)])
    return format_table(["Catalogue", *_CRITERIA], rows)
