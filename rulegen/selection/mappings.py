"""Marks mappings: the rules that only translate the values of one property into scenes."""

from collections import defaultdict
from collections.abc import Sequence

from rulegen.catalogue.schema import CatalogueSchema
from rulegen.rules.rule import Rule
from rulegen.selection.results import MeasuredRule
from rulegen.text.plurals import singularise_word

_MIN_CONFIDENCE = 0.9
_MIN_HEAD_COVERAGE = 0.9
_MIN_NAMED_HEAD_COVERAGE = 0.25
_MAX_EQUIVALENT_VALUES = 3
_MIN_EQUIVALENT_SCENES = 2


def mark_mappings(measured_rules: Sequence[MeasuredRule], schema: CatalogueSchema) -> None:
    """Set `mapping` on those of `measured_rules` that are part of one.

    A property is a mapping if a value names its rule's scene, or if its values are equivalent to
    several scenes, unless `schema` shows that new products lack it. A rule on that property alone
    is marked if it names its scene or has `_MIN_CONFIDENCE`, since a mapping is approved unread.
    """
    rules_by_property = defaultdict(list)
    for measured in measured_rules:
        condition, *others = measured.rule.body
        is_lookup = condition.min_count == 1 and condition.pairs[0].kind == "value"
        if is_lookup and not others:
            rules_by_property[condition.property].append(measured)
    for name, lookups in rules_by_property.items():
        if name in schema.properties and schema.properties[name].is_on_new_products is False:
            continue
        equivalent_scenes = {
            measured.rule.scene for measured in lookups if _is_equivalent(measured)
        }
        has_scene_name = any(
            _names_scene(measured.rule)
            and measured.counts.head_coverage >= _MIN_NAMED_HEAD_COVERAGE
            for measured in lookups
        )
        if not has_scene_name and len(equivalent_scenes) < _MIN_EQUIVALENT_SCENES:
            continue
        display_name = lookups[0].rule.pairs[0].shown_property or name
        for measured in lookups:
            if measured.counts.confidence >= _MIN_CONFIDENCE or _names_scene(measured.rule):
                measured.mapping = display_name


def _names_scene(rule: Rule) -> bool:
    """Return whether a value of `rule` is the name of its scene, in the singular or the plural."""
    return any(singularise_word(pair.value) == singularise_word(rule.scene) for pair in rule.pairs)


def _is_equivalent(measured: MeasuredRule) -> bool:
    """Return whether the few values of `measured` and its scene have nearly the same products."""
    return (
        len(measured.rule.pairs) <= _MAX_EQUIVALENT_VALUES
        and measured.counts.confidence >= _MIN_CONFIDENCE
        and measured.counts.head_coverage >= _MIN_HEAD_COVERAGE
    )
