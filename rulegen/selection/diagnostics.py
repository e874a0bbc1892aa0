"""Messages for users: why a rule is held back or a scene has no rules, and a run's warnings."""

from collections import defaultdict

import numpy as np

from rulegen.catalogue.sample import Sample, Scene
from rulegen.catalogue.schema import CatalogueSchema
from rulegen.config.learning import ThresholdSettings
from rulegen.rules.reasons import CodedReason, ReasonCode
from rulegen.selection.cross_fitting import CrossFitResult
from rulegen.selection.results import IntervalEstimate, MeasuredRule

_MIN_LEAK_HITS = 5
_MIN_LEAK_CONFIDENCE = 0.9
_MAX_LEAK_BASE_RATE = 0.9
_MIN_EQUIVALENT_CONFIDENCE = 0.98
_MIN_EQUIVALENT_COVERAGE = 0.95
_MAX_EQUIVALENT_VALUES = 3
"""Many values that each imply a scene, as model names do, are not target leakage."""


def explain_held_back_rule(measured: MeasuredRule) -> str:
    """Return the reason to store for `measured`, which is held back for covariate shift."""
    counts = measured.counts
    return (
        f"It rests on {counts.matches:,} labelled products but would link "
        f"{counts.unlabelled_matches:,} unlabelled ones, and {measured.unlike_share or 0:.0%} of "
        "those are unlike the labelled ones. Label some of them to test it."
    )


def explain_missing_rules(
    scene: Scene,
    thresholds: ThresholdSettings,
    base_rate: float,
    has_proposals: bool,
    has_held_back_rules: bool,
    refused_count: int,
    best_validation_counts: np.ndarray,
) -> CodedReason:
    """Return the first reason that applies for why `scene` has no rules."""
    matches, hits = np.round(best_validation_counts).astype(int).tolist()
    if refused_count:
        return CodedReason(ReasonCode.RULES_REFUSED, {"refused_count": refused_count})
    if scene.links < thresholds.min_hits:
        return CodedReason(
            ReasonCode.TOO_FEW_LINKS,
            {"min_hits": thresholds.min_hits, "link_count": int(scene.links)},
        )
    if base_rate > 0.99:
        return CodedReason(ReasonCode.BASE_RATE_TOO_HIGH)
    if has_held_back_rules and not has_proposals:
        return CodedReason(ReasonCode.RULES_HELD_BACK)
    if not has_proposals:
        return CodedReason(ReasonCode.NO_PROPOSALS, {"min_confidence": thresholds.min_confidence})
    if not matches:
        return CodedReason(ReasonCode.NO_VALIDATION_MATCHES)
    if hits < thresholds.target_precision * matches:
        return CodedReason(
            ReasonCode.BELOW_TARGET_PRECISION,
            {"hits": hits, "matches": matches, "target_precision": thresholds.target_precision},
        )
    return CodedReason(ReasonCode.INSUFFICIENT_EVIDENCE, {"hits": hits, "matches": matches})


def build_run_warnings(
    cross_fit: CrossFitResult, precision: IntervalEstimate | None, target_precision: float
) -> list[str]:
    """Return a warning, or none, for a run that publishes nothing or misses `target_precision`."""
    if not cross_fit.is_significant:
        return [
            "No new rule is published: on held-out products, none did better than chance. "
            "The scenes may not follow from properties and titles, or too few products have one."
        ]
    if cross_fit.precision_thresholds is not None and cross_fit.precision_thresholds.min() >= 1:
        best_precision = max(point.precision for point in cross_fit.calibration_curve)
        return [
            f"No new rule is published: held-out products do not confirm the target precision of "
            f"{target_precision:.0%} for any set of rules "
            f"(the best seen was {best_precision:.0%}). "
            "Label more products, or lower target_precision."
        ]
    if precision and precision.high < target_precision:
        return [
            f"The rules' precision of {precision.value:.0%} is below the target of "
            f"{target_precision:.0%}."
        ]
    return []


def build_target_leakage_warnings(sample: Sample, schema: CatalogueSchema) -> list[str]:
    """Return a warning, or none, that names the properties of `sample` that restate a scene.

    A property that new products have, according to `schema`, is a mapping and gets no warning.
    """
    safe_names = {name for name, entry in schema.properties.items() if entry.is_on_new_products}
    leaked_scenes = _find_leaked_scenes(sample, safe_names)
    return [_format_leakage_warning(leaked_scenes, sample)] if leaked_scenes else []


def _find_leaked_scenes(sample: Sample, safe_names: set[str]) -> dict[str, set[int]]:
    """Return scene indices by property, where its values are equivalent to the scene or name it."""
    links = sample.links.astype(np.int32)
    hits = (sample.pair_matrix.T.astype(np.int32) @ links).tocoo()
    confidences = hits.data / sample.pair_matrix.sum(axis=0)[hits.row]
    link_counts = links.sum(axis=0)
    is_predictive = (hits.data >= _MIN_LEAK_HITS) & (confidences >= _MIN_LEAK_CONFIDENCE)
    is_predictive &= link_counts[hits.col] < _MAX_LEAK_BASE_RATE * links.shape[0]

    implying_pairs: dict[tuple[str, int], list[int]] = defaultdict(list)
    leaked_scenes: dict[str, set[int]] = defaultdict(set)
    columns = (column[is_predictive] for column in (hits.row, hits.col, hits.data, confidences))
    for pair_index, scene, hit_count, confidence in zip(*columns, strict=True):
        pair = sample.pairs[pair_index]
        if pair.kind != "value" or pair.property in safe_names:
            continue
        name = pair.shown_property or pair.property
        if confidence >= _MIN_EQUIVALENT_CONFIDENCE:
            implying_pairs[name, scene].append(pair_index)
        if pair.value == sample.scenes[scene].key and hit_count >= link_counts[scene] / 4:
            leaked_scenes[name].add(scene)
    by_pair, by_scene = sample.pair_matrix.tocsc(), links.tocsc()
    for (name, scene), pair_indices in implying_pairs.items():
        linked = by_scene.indices[by_scene.indptr[scene] : by_scene.indptr[scene + 1]]
        if len(pair_indices) > _MAX_EQUIVALENT_VALUES or len(linked) < 4 * _MIN_LEAK_HITS:
            continue
        if np.isin(linked, by_pair[:, pair_indices].indices).mean() >= _MIN_EQUIVALENT_COVERAGE:
            leaked_scenes[name].add(scene)
    return leaked_scenes


def _format_leakage_warning(leaked_scenes: dict[str, set[int]], sample: Sample) -> str:
    def format_scenes(name: str) -> str:
        first, *others = sorted(leaked_scenes[name])
        quoted_name = f'"{sample.scenes[first].shown}"'
        return f"{quoted_name} and {len(others)} more" if others else quoted_name

    first, *others = sorted(leaked_scenes)
    other_leaks = "".join(f', "{name}" restates {format_scenes(name)}' for name in others)
    return (
        f'The property "{first}" restates the scene {format_scenes(first)}{other_leaks}. '
        "Rules on such a "
        "property help only if new products have it before they have a scene. If they do not, "
        f'set keep = false for it, as under [catalogue.property."{first}"].'
    )
