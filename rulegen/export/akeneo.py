"""Akeneo: rules-engine rules whose action gives the scene. Their conditions have no OR."""

import re
from collections.abc import Sequence
from typing import Any

import yaml

from rulegen.catalogue.reference_profile import parse_boolean
from rulegen.catalogue.schema import SCENES_PROPERTY
from rulegen.catalogue.source_metadata import Platform, SkipReason
from rulegen.export.alternatives import Alternatives, UnsupportedRuleError
from rulegen.export.catalogue_profile import ExportColumnProfile
from rulegen.export.field_mapping import FIELDS_FILE_HINT, FieldType
from rulegen.export.translator import (
    RuleTranslator,
    TranslatedClause,
    TranslatedRules,
    parse_pair_number,
)
from rulegen.rules.condition import Condition
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule
from rulegen.text.formatting import format_count

_CODE = re.compile(r"\w+", re.ASCII)
# A column name in Akeneo's product export: field[-locale][-scope][-currency].
_COLUMN = re.compile(
    r"(?P<field>\w+)(?:-(?P<locale>[a-z]{2,3}(?:_[A-Z][a-z]{3})?_[A-Z]{2}))?"
    r"(?:-(?P<scope>(?![A-Z]{3}$)\w+))?(?:-(?P<currency>[A-Z]{3}))?",
    re.ASCII,
)
_NEGATED_OPERATORS = {
    "IN": "NOT IN",
    "=": "!=",
    "CONTAINS": "DOES NOT CONTAIN",
    "NOT EMPTY": "EMPTY",
}


class AkeneoTranslator(RuleTranslator):
    """Translates rules to the YAML of Akeneo's rules engine."""

    max_threshold_value_count = 150
    _scene_action: str

    def build_word_alternatives(
        self, words: list[str], column: ExportColumnProfile | None
    ) -> Alternatives:
        if column:
            mapping = self.field_mapping.get_property_mapping(column.key)
            if (mapping.type or _infer_field_type(column)) != "text":
                raise UnsupportedRuleError(
                    f"Akeneo finds words only in a text. If {column.name} is one, give it "
                    f'type = "text" {FIELDS_FILE_HINT}.'
                )
            field_reference = _parse_column_name(mapping.field or column.name)
        else:
            schema = self.profile.prepared.schema
            title = schema.title_column if schema.title_column != "title" else None
            field_reference = _parse_column_name(self.field_mapping.title_field or title or "name")
        return [[{**field_reference, "operator": "CONTAINS", "value": word}] for word in words]

    def build_clause(self, pair: Pair, column: ExportColumnProfile) -> TranslatedClause:
        mapping = self.field_mapping.get_property_mapping(column.key)
        field_reference = _parse_column_name(mapping.field or column.name)
        currency = field_reference.pop("currency", None)
        field_type = mapping.type or ("number" if currency else _infer_field_type(column))

        def build_condition(operator: str, value: Any) -> dict[str, Any]:
            value = {"amount": value, "currency": currency} if currency else value
            return {
                **field_reference,
                "operator": operator,
                **({} if value is None else {"value": value}),
            }

        if pair.kind != "has" and column.has_units and mapping.type is None:
            raise UnsupportedRuleError(
                f"{column.name} has units, which Akeneo converts. If it is a text, give it "
                f'type = "text" {FIELDS_FILE_HINT}.'
            )
        if pair.kind == "has":
            if field_reference["field"] == "categories":
                raise UnsupportedRuleError(f"Akeneo has no condition for '{pair}'.")
            return TranslatedClause(
                [[build_condition("NOT EMPTY", None)]], self.find_non_empty_differences(pair)
            )
        if field_type == "number":
            if pair.kind == "value":
                return TranslatedClause([[build_condition("=", parse_pair_number(pair))]])
            bounds = {">=": pair.low, "<": pair.high}
            conditions = [
                build_condition(operator, bound)
                for operator, bound in bounds.items()
                if bound is not None
            ]
            return TranslatedClause([conditions], self.find_split_range_differences(pair))
        if pair.kind == "range":
            raise UnsupportedRuleError(f"{pair} needs an attribute of plain numbers.")
        if field_type == "boolean":
            if (boolean := parse_boolean(pair.value)) is None:
                raise UnsupportedRuleError(f"{pair} is neither yes nor no.")
            return TranslatedClause([[build_condition("=", boolean)]])
        values, differences = self.resolve_spellings(pair, field_type)
        if field_type == "list":
            if invalid_codes := [value for value in values if not _CODE.fullmatch(value)]:
                raise UnsupportedRuleError(
                    f"{invalid_codes[0]!r} is not an option's code, which Akeneo asks for."
                )
            return TranslatedClause([[build_condition("IN", values)]], differences)
        return TranslatedClause([[build_condition("=", value)] for value in values], differences)

    def negate_clause(self, pair: Pair, clause: TranslatedClause) -> TranslatedClause:
        """Negate each operator. Only `NOT IN` passes an empty attribute.

        An alternative with `EMPTY` would not make up for that: it matches only the products whose
        family has the attribute, and a product export does not list a family's attributes.
        """
        if pair.kind == "range":
            column = self.profile.get_column(pair)
            return self.build_complement_clause(
                pair, lambda bound: self.build_clause(bound, column).alternatives
            )
        conditions = [
            condition | {"operator": _NEGATED_OPERATORS[condition["operator"]]}
            for [condition] in clause.alternatives
        ]
        if conditions[0]["operator"] == "NOT IN":
            return TranslatedClause([conditions])
        if pair.kind == "has":
            difference = f"NOT {pair} would miss the products whose family lacks the attribute."
            return TranslatedClause([conditions], [difference])
        return self.build_presence_clause(pair, [conditions])

    def combine_any(self, operands: Sequence[Alternatives]) -> Alternatives:
        conditions = [condition for operand in operands for [condition] in operand]
        if conditions[0]["operator"] != "IN":
            return [[condition] for condition in conditions]
        codes = {code for condition in conditions for code in condition["value"]}
        return [[conditions[0] | {"value": sorted(codes)}]]

    def find_variant_differences(self, condition: Condition) -> list[str]:
        """Return a difference if `condition` must test all variants of a product at once."""
        pair = condition.pairs[0]
        tests_all_variants = condition.is_negated or condition.min_count > 1
        if not (tests_all_variants and pair.property and self._has_variants()):
            return []
        if product_count := self.profile.count_products_with_several_cells(pair):
            return [
                f"Akeneo would test {condition} on each variant by itself, and the variants of "
                f"{format_count(product_count, 'product')} differ in that property."
            ]
        return []

    def register_rule(self, rule: Rule, alternatives: Alternatives) -> None:
        # The inference queries the catalogue, which is no longer open in `render_document`.
        self._scene_action = self.field_mapping.scene_action or self._infer_scene_action()

    def find_scene_differences(self, rule: Rule) -> list[str]:
        if not _CODE.fullmatch(name := self.get_scene_name(rule)):
            raise UnsupportedRuleError(
                f"{name!r} is not a code. Give the scene's under [scenes] {FIELDS_FILE_HINT}."
            )
        if rule.scene in self.exempt_products_by_scene and self._has_variants():
            return ["An exemption from this scene would not reach a product model's variants."]
        return []

    def render_document(self, rules: TranslatedRules) -> str:
        if self._has_variants():
            self.warnings.append(
                "Akeneo tests each variant by itself, while rulegen gives a product the pairs of "
                "all its variants."
            )
        if self._scene_action == "set" and not self.field_mapping.scene_action:
            self.warnings.append(
                f"The rules treat {self._get_scene_field()['field']} as a simple select, since no "
                f'product has two values there. For a multi-select, give scene_action = "add" '
                f"{FIELDS_FILE_HINT}."
            )
        priorities = {rule: len(rules) - index for index, rule in enumerate(rules)}
        definitions = {}
        for rule in sorted(rules, key=lambda rule: (rule.scene, rule.id)):
            for number, conditions in enumerate(rules[rule], 1):
                code = f"rulegen_{rule.id}" + (f"_{number}" if number > 1 else "")
                definitions[code] = self._build_rule_definition(rule, conditions, priorities[rule])
        return yaml.dump(
            {"rules": definitions}, Dumper=_Dumper, allow_unicode=True, sort_keys=False
        )

    def _build_rule_definition(
        self, rule: Rule, conditions: list[Any], priority: int
    ) -> dict[str, Any]:
        """Return the Akeneo definition of `rule`, which excludes its scene's exempt products.

        `priority` is used only for a simple select, which the first matching rule fills.
        """
        if exempt_ids := self.exempt_products_by_scene.get(rule.scene):
            identifier = self.field_mapping.id_field or "identifier"
            conditions = [
                *conditions,
                {"field": identifier, "operator": "NOT IN", "value": exempt_ids},
            ]
        scene_field, scene = self._get_scene_field(), self.get_scene_name(rule)
        if self._scene_action == "add":
            action = {"type": "add", **scene_field, "items": [scene]}
            return {"priority": 0, "conditions": conditions, "actions": [action]}
        # `set` replaces the value, so it must not reach a product that has one.
        conditions = [*conditions, {**scene_field, "operator": "EMPTY"}]
        action = {"type": "set", **scene_field, "value": scene}
        return {"priority": priority, "conditions": conditions, "actions": [action]}

    def _infer_scene_action(self) -> str:
        """Return `set` if the scene field seems to be a simple select, and otherwise `add`."""
        field = self._get_scene_field()["field"]
        if field in ("categories", "groups"):
            return "add"
        has_one_value = self.writes_scene_column() and not self.profile.has_scene_lists
        return "set" if field == "family" or has_one_value else "add"

    def writes_scene_column(self) -> bool:
        """Return whether the exported rules write to a field that rulegen reads scenes from."""
        columns = self.profile.prepared.summary.scene_columns
        # The native form does not record which of Akeneo's fields its scenes came from.
        scene_fields = (_parse_column_name(name) for name in columns if _COLUMN.fullmatch(name))
        return columns in ([], [SCENES_PROPERTY]) or self._get_scene_field() in scene_fields

    def _get_scene_field(self) -> dict[str, str]:
        """Return the field, locale and scope to which the exported rules add a scene."""
        columns = self.profile.prepared.summary.scene_columns
        scene_column = columns[0] if len(columns) == 1 and columns[0] != SCENES_PROPERTY else ""
        name = self.field_mapping.scene_field or (
            scene_column if _COLUMN.fullmatch(scene_column) else "categories"
        )
        return _parse_column_name(name) if _COLUMN.fullmatch(name) else {"field": name}

    def _has_variants(self) -> bool:
        """Return whether the catalogue is an Akeneo export with variant rows."""
        prepared = self.profile.prepared
        return (
            prepared.platform is Platform.AKENEO
            and prepared.skipped_row_counts[SkipReason.MERGED] > 0
        )


def _parse_column_name(column: str) -> dict[str, Any]:
    """Return the field, locale, scope and currency in `column`, omitting those that are absent."""
    if not (match := _COLUMN.fullmatch(column)):
        raise UnsupportedRuleError(
            f"{column!r} is not an attribute's code. Give its field {FIELDS_FILE_HINT}."
        )
    return {name: part for name, part in match.groupdict().items() if part}


def _infer_field_type(column: ExportColumnProfile) -> FieldType:
    """Infer the attribute type of `column` from its cells.

    A product export has no types, and Akeneo refuses an operator that does not fit the type.
    """
    items = {item for items in column.split_cells("list").values() for item in items}
    if column.key in ("family", "categories", "groups"):
        return "list"
    if items <= {"0", "1"}:
        return "boolean"
    if column.is_numeric:
        return "number"
    return "list" if all(map(_CODE.fullmatch, items)) else "text"


class _Dumper(yaml.SafeDumper):
    """A YAML dumper that writes no anchors, and quotes strings that could parse as numbers."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        # Akeneo's parser reads a bare 1e3 or 0o7 as a number, unlike PyYAML.
        is_plain = re.fullmatch(r"[A-Za-z][\w ]*", text)
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if is_plain else '"')


_Dumper.add_representer(str, _Dumper.represent_text)
