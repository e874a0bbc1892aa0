"""The threshold settings of each scene. Fast commands import it, so it must not load numba."""

from collections.abc import Sequence

from rulegen.catalogue.sample import Scene
from rulegen.config.learning import LearningSettings, ThresholdSettings
from rulegen.errors import SettingsError
from rulegen.rules.rule import RuleCounts
from rulegen.text.normalisation import normalise_text
from rulegen.text.similarity import find_similar_names


def get_scene_thresholds(scene: str, settings: LearningSettings) -> ThresholdSettings:
    """Return the thresholds of `settings`, with the overrides for the normalised `scene`."""
    values = settings.model_dump(include=set(ThresholdSettings.model_fields))
    for name, overrides in settings.scene.items():
        if normalise_text(name) == scene:
            values |= overrides.model_dump(exclude_none=True)
    return ThresholdSettings(**values)


def meets_thresholds(counts: RuleCounts, thresholds: ThresholdSettings) -> bool:
    return (
        counts.hits >= thresholds.min_hits
        and counts.confidence >= thresholds.min_confidence
        and counts.head_coverage >= thresholds.min_head_coverage
    )


def validate_scene_settings(settings: LearningSettings, scenes: Sequence[Scene]) -> None:
    """Raise SettingsError if `settings` has overrides for a scene that is not in `scenes`."""
    display_names = {scene.key: scene.shown for scene in scenes}
    for name in settings.scene:
        if normalise_text(name) not in display_names:
            nearest = find_similar_names(name, display_names.values(), min_similarity=0)[0]
            raise SettingsError(
                f'The settings have [scene."{name}"], but no product has that scene. '
                f'The nearest is "{nearest}". Correct the name or remove the table.'
            )


def has_scene_target_precision(scene: str, settings: LearningSettings) -> bool:
    """Return whether `settings` overrides `target_precision` for the normalised `scene`."""
    return any(
        overrides.target_precision and normalise_text(name) == scene
        for name, overrides in settings.scene.items()
    )
