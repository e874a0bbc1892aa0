"""Shopify: a `collectionCreate` or `collectionUpdate` request for each scene."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from decimal import ROUND_CEILING, Decimal

from rulegen.catalogue.readers.platforms.shopify import SHOPIFY
from rulegen.catalogue.structures.paths import get_path_column, split_path
from rulegen.export.alternatives import Alternatives, UnsupportedRuleError
from rulegen.export.catalogue_profile import ExportColumnProfile
from rulegen.export.field_mapping import FIELDS_FILE_HINT, FieldMapping, FieldType
from rulegen.export.shopify_collections import (
    MAX_SOURCE_COUNT,
    CollectionSource,
    ExistingCollections,
    ShopifyCondition,
    build_collection_request,
    merge_conditions,
    pack_rule,
)
from rulegen.export.translator import (
    RuleTranslator,
    TranslatedClause,
    TranslatedRules,
    parse_pair_number,
)
from rulegen.rules.pair import Pair
from rulegen.rules.rule import Rule
from rulegen.text.formatting import format_name_list
from rulegen.text.normalisation import normalise_text

_DEFAULT_FIELDS = {
    "tags": "productTag",
    "type": "productType",
    "vendor": "productVendor",
    "product category": "productCategory",
    "price": "variantPrice",
    "variant price": "variantPrice",
    "variant compare at price": "variantCompareAtPrice",
}
_PRICE_FIELDS = ("variantPrice", "variantCompareAtPrice")
_EXCLUSION_FIELDS = ("productTag", "productType", "productVendor", "productCategory")
_METAOBJECT_COLUMN = re.compile(r"(?i)(?:metafields\.|metafield:\s*)shopify\.|metaobject_reference")
_METAOBJECT_ID_PREFIX = "gid://shopify/Metaobject/"
_CATEGORY_ID_PREFIX = "gid://shopify/TaxonomyCategory/"
_METAFIELD_ID_PREFIX = "gid://shopify/MetafieldDefinition/"
_PRODUCT_ID_PREFIX = "gid://shopify/Product/"
_CENT = Decimal("0.01")


class ShopifyTranslator(RuleTranslator):
    """Translates rules to the conditions of Shopify collections, and packs them into sources.

    A scene whose title is in `existing_collections` is updated, and the others are created.
    """

    # Seven values with a `min_count` of 2, which leaves room for the rule's other conditions.
    max_threshold_value_count = 42

    def __init__(
        self,
        field_mapping: FieldMapping,
        exempt_links: Collection[tuple[str, str]],
        existing_collections: ExistingCollections,
    ) -> None:
        super().__init__(field_mapping, exempt_links)
        self.existing_collections = existing_collections
        self._sources_by_title: dict[str, list[CollectionSource]] = {}

    def build_word_alternatives(
        self, words: list[str], column: ExportColumnProfile | None
    ) -> Alternatives:
        if column:
            raise UnsupportedRuleError(f"Shopify has no condition for the words of {column.name}.")
        if len(word := words[0]) < 3:
            raise UnsupportedRuleError(f"Shopify looks for no text as short as '{word}' in titles.")
        return [[ShopifyCondition("productTitle", "CONTAINS", tuple(words))]]

    def has_default_field(self, column: ExportColumnProfile) -> bool:
        return self._get_field(get_path_column(column.key) or "") == "productCategory"

    def build_clause(self, pair: Pair, column: ExportColumnProfile) -> TranslatedClause:
        mapping = self.field_mapping.get_property_mapping(column.key)
        field = self._get_field(column.key)
        if pair.kind == "has":
            raise UnsupportedRuleError(f"Shopify has no condition for '{pair}'.")
        if field in _PRICE_FIELDS:
            return self._build_price_clause(pair, field)
        if pair.kind == "value" and not field and self.has_default_field(column):
            return self._build_category_level_clause(pair, column)
        if not (field in _DEFAULT_FIELDS.values() or field.startswith(_METAFIELD_ID_PREFIX)):
            raise UnsupportedRuleError(
                f"Shopify has no field for {column.name}. If it is a metafield, give its "
                f"definition's id {FIELDS_FILE_HINT}."
            )
        if pair.kind == "range" or mapping.type in ("number", "boolean"):
            raise UnsupportedRuleError(
                f"{pair}: only text, and numbers that are prices, are exported."
            )
        if field == "productTag":
            values, differences = self.resolve_spellings(pair, "list", _normalise_tag)
            if any("," in value for value in values):
                raise UnsupportedRuleError(f"{pair} cannot be a tag, since a comma ends one.")
            condition = ShopifyCondition(field, "TAGGED_WITH", tuple(values))
        elif field == "productCategory":
            paths, differences = self.resolve_spellings(pair, "text")
            ids = self._get_value_ids(column, paths, _CATEGORY_ID_PREFIX)
            condition = ShopifyCondition(field, "EQUALS", tuple((item, False) for item in ids))
        elif not field.startswith(_METAFIELD_ID_PREFIX):
            values, differences = self.resolve_spellings(pair, "text", str.lower)
            condition = ShopifyCondition(field, "EQUALS", tuple(values))
        elif mapping.ids or self._holds_metaobjects(column):
            handles, differences = self.resolve_spellings(pair, "list")
            ids = self._get_value_ids(column, handles, _METAOBJECT_ID_PREFIX)
            condition = ShopifyCondition("metafieldMetaobjectList", "INCLUDES", ids, field)
        else:
            field_type: FieldType = mapping.type or "text"
            values, differences = self.resolve_spellings(pair, field_type)
            if field_type == "list":
                condition = ShopifyCondition(
                    "metafieldStringList", "INCLUDES", tuple(values), field
                )
            else:
                condition = ShopifyCondition("metafieldString", "EQUALS", tuple(values), field)
        return TranslatedClause([[condition]], differences)

    def negate_clause(self, pair: Pair, clause: TranslatedClause) -> TranslatedClause:
        """Use the source's exclusion where Shopify has one, since it passes an empty field."""
        condition = clause.alternatives[0][0]
        if condition.field in _EXCLUSION_FIELDS:
            return TranslatedClause([[condition._replace(is_exclusion=True)]])
        if condition.field == "productTitle":
            words = condition.values
            return TranslatedClause(
                [[ShopifyCondition("productTitle", "DOES_NOT_CONTAIN", (word,)) for word in words]]
            )
        if pair.kind == "range":
            return self.build_complement_clause(
                pair, lambda bound: self._build_price_clause(bound, condition.field).alternatives
            )
        raise UnsupportedRuleError(
            f"Shopify has no condition for 'NOT {pair}'. It excludes only by tag, type, vendor, "
            "category, title and price range."
        )

    def combine_any(self, operands: Sequence[Alternatives]) -> Alternatives:
        conditions = [condition for operand in operands for [condition] in operand]
        if merged_condition := merge_conditions(conditions):
            return [[merged_condition]]
        return [[condition] for condition in conditions]

    def register_rule(self, rule: Rule, alternatives: Alternatives) -> None:
        title = self.get_scene_name(rule)
        existing = self.existing_collections.get(title)
        exempt_ids = map(self._get_shopify_id, self.exempt_products_by_scene.get(rule.scene, []))
        self._sources_by_title[title] = pack_rule(
            self._sources_by_title.get(title, []),
            rule,
            alternatives,
            tuple(filter(None, exempt_ids)),
            MAX_SOURCE_COUNT - (existing.count_other_sources() if existing else 0),
        )

    def find_scene_differences(self, rule: Rule) -> list[str]:
        unmapped_ids = [
            product_id
            for product_id in self.exempt_products_by_scene.get(rule.scene, [])
            if not self._get_shopify_id(product_id)
        ]
        if not unmapped_ids:
            return []
        return [
            f"The scene has exemptions ({len(unmapped_ids):,}), such as {unmapped_ids[0]!r}, and "
            f"Shopify excludes only by its own ids. Give them under [products] {FIELDS_FILE_HINT}."
        ]

    def render_document(self, rules: TranslatedRules) -> str:
        requests = [
            build_collection_request(title, sources, self.existing_collections.get(title))
            for title, sources in sorted(self._sources_by_title.items())
        ]
        if stale_titles := [
            title
            for title, collection in sorted(self.existing_collections.items())
            if collection.list_exported_source_ids() and title not in self._sources_by_title
        ]:
            self.warnings.append(
                "These collections keep the sources of an earlier export, since this export has no "
                f"rule for them: {format_name_list(stale_titles)}. Delete those sources in Shopify."
            )
        return json.dumps(requests, ensure_ascii=False, indent=1) + "\n"

    def _get_field(self, key: str) -> str:
        """Return Shopify's field for the property `key`, or an empty string."""
        return self.field_mapping.get_property_mapping(key).field or _DEFAULT_FIELDS.get(key, "")

    def _holds_metaobjects(self, column: ExportColumnProfile) -> bool:
        """Return whether the catalogue's header marks `column` as references to metaobjects."""
        layout = self.profile.prepared.layout
        return any(
            _METAOBJECT_COLUMN.search(header)
            and normalise_text(SHOPIFY.get_property_name(header)) == column.key
            for header in map(str, layout.other_columns if layout else ())
        )

    def _get_value_ids(
        self, column: ExportColumnProfile, values: Iterable[str], id_prefix: str
    ) -> tuple[str, ...]:
        """Return the distinct ids of the `values` of `column`, which begin with `id_prefix`."""
        mapped_ids = self.field_mapping.get_property_mapping(column.key).ids
        ids = {value: mapped_ids.get(normalise_text(value), value) for value in values}
        for value, shopify_id in ids.items():
            if not shopify_id.startswith(id_prefix):
                raise UnsupportedRuleError(
                    f"Shopify takes the id of {value!r}, which begins with {id_prefix}. Give it "
                    f'under [properties."{column.name}".ids] {FIELDS_FILE_HINT}.'
                )
        return tuple(dict.fromkeys(ids.values()))

    def _build_category_level_clause(
        self, pair: Pair, level_column: ExportColumnProfile
    ) -> TranslatedClause:
        """Return the categories, with descendants, that have the value of `pair` at its level."""
        column = self.profile.columns[get_path_column(level_column.key) or ""]
        level = int(level_column.key.rpartition(" ")[2])
        names = level_column.find_spellings(pair, "list")
        paths = {
            " > ".join(levels[:level])
            for cell in column.cell_counts
            if len(levels := split_path(cell, ">")) >= level and levels[level - 1] in names
        }
        if not paths:
            raise UnsupportedRuleError(f"No product has {pair}, so its category is unknown.")
        ids = self._get_value_ids(column, sorted(paths), _CATEGORY_ID_PREFIX)
        values = tuple((category_id, True) for category_id in ids)
        return TranslatedClause([[ShopifyCondition("productCategory", "EQUALS", values)]])

    def _get_shopify_id(self, product_id: str) -> str | None:
        """Return Shopify's global id for `product_id`, or None if it is unknown."""
        shopify_id = self.field_mapping.products.get(product_id, product_id)
        return shopify_id if shopify_id.startswith(_PRODUCT_ID_PREFIX) else None

    def _build_price_clause(self, pair: Pair, field: str) -> TranslatedClause:
        """Return the conditions on the price `field` for the value or range `pair`."""
        if not self.field_mapping.currency:
            raise UnsupportedRuleError(
                f'A price needs its currency, such as currency = "USD" {FIELDS_FILE_HINT}.'
            )
        # Shopify has no "at least". Prices are whole cents, so "more than a cent less" is exact.
        amounts = {
            "EQUALS": Decimal(repr(parse_pair_number(pair))) if pair.kind == "value" else None,
            "GREATER_THAN": None if pair.low is None else _round_up_to_cent(pair.low) - _CENT,
            "LESS_THAN": None if pair.high is None else _round_up_to_cent(pair.high),
        }
        conditions = [
            ShopifyCondition(
                field, relation, (f"{amount:f}",), currency=self.field_mapping.currency
            )
            for relation, amount in amounts.items()
            if amount is not None
        ]
        return TranslatedClause([conditions], self.find_split_range_differences(pair))


def _round_up_to_cent(amount: float) -> Decimal:
    return Decimal(repr(amount)).quantize(_CENT, ROUND_CEILING)


def _normalise_tag(tag: str) -> str:
    """Return `tag` without the case, accents and punctuation that Shopify may ignore."""
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", tag.lower()))
    return re.sub(r"[\W_]+", "-", unaccented).strip("-")
