"""Detects label leakage: a copy of the scenes that new products would lack."""

import re
from collections import Counter, defaultdict

import numpy as np

from rulegen.catalogue.inference.exclusion import separate_words
from rulegen.catalogue.inference.profiling import ParsedColumn
from rulegen.catalogue.schema import SceneSource
from rulegen.catalogue.structures.formats import FALSE_FLAG
from rulegen.text.plurals import singularise_word

LEAKAGE_REASON = "a copy of the scenes"
_MIN_EQUAL_FRACTION = 0.9
_MIN_EXPECTED_COUNT = 5
"""How many new products must be expected to have a property for its absence to be evidence."""
_MIN_PRESENT_COUNT = 3
_MIN_PRESENT_RATIO = 0.5
_MAX_ABSENT_RATIO = 0.2
_MIN_PRODUCTS_PER_CODE = 5
_STANDARD_FIELD_PATTERN = re.compile(
    r"(?:(?:custom )?product ?|item ?)?(?:type|vendor|brand|manufacturer|family|category"
    r"|department)(?: name)?|attribute set(?: code)?|(?:produkt)?typ|marke|hersteller|marque"
    r"|famille|fabricant|tipo|marca|fabricante|品牌|类型|商品类型|厂商"
)
"""The fields that are filled in when a product is created."""


class LabelLeakageDetector:
    """Compares a property with the scenes, and with each whole column that holds scenes."""

    def __init__(
        self, sources: list[SceneSource], columns: dict[str, ParsedColumn], product_count: int
    ) -> None:
        """Index the labels that `sources` select from `columns` of `product_count` products."""
        self.scene_properties = {source.property for source in sources}
        scene_columns = {
            name: columns[name].group_values_by_product()
            for name in self.scene_properties & columns.keys()
        }
        scenes_by_row: dict[int, frozenset[str]] = defaultdict(frozenset)
        for source in sources:
            for row_index, values in scene_columns.get(source.property, {}).items():
                if scenes := frozenset(filter(source.selects_value, values)):
                    scenes_by_row[row_index] |= scenes
        self.label_columns = [scenes_by_row, *scene_columns.values()]
        self.label_values = {
            value for name in scene_columns for value in columns[name].value_counts
        }
        self._new_product_mask = np.ones(product_count, bool)
        for values_by_row in scene_columns.values():
            self._new_product_mask[list(values_by_row)] = False

    def is_on_new_products(self, column: ParsedColumn) -> bool | None:
        """Return whether products with empty scene columns have `column`, or None if unclear."""
        cells, mask = column.raw_column, self._new_product_mask
        is_new = mask[cells.row_indices]
        if is_new.all():
            return None
        new_texts = np.unique(cells.text_indices[is_new])
        # One value that no other product has may be a placeholder, such as "Uncategorised".
        if len(new_texts) == 1 and new_texts[0] not in cells.text_indices[~is_new]:
            return None
        present_count = len(np.unique(cells.row_indices[is_new]))
        fill_rate = len(np.unique(cells.row_indices[~is_new])) / (~mask).sum()
        expected_count = fill_rate * mask.sum()
        if present_count >= max(_MIN_PRESENT_COUNT, _MIN_PRESENT_RATIO * expected_count):
            return True
        is_absent = present_count < _MAX_ABSENT_RATIO * expected_count
        return False if is_absent and expected_count >= _MIN_EXPECTED_COUNT else None

    def is_standard_field(self, name: str) -> bool:
        """Return whether `name` is a field such as Type or Vendor, and unlike the scene columns."""
        words = _get_singular_words(name)
        return bool(_STANDARD_FIELD_PATTERN.fullmatch(separate_words(name))) and not any(
            words <= scene_words or scene_words <= words
            for scene_words in map(_get_singular_words, self.scene_properties)
        )

    def contains_labels(self, column: ParsedColumn) -> bool:
        """Return whether nearly every labelled product in `column` has its scenes as values."""
        values_by_row, scenes_by_row = column.group_values_by_product(), self.label_columns[0]
        row_indices = values_by_row.keys() & scenes_by_row
        match_count = sum(scenes_by_row[index] <= values_by_row[index] for index in row_indices)
        return match_count >= _MIN_EQUAL_FRACTION * len(row_indices) > 0

    def is_label_copy(self, name: str, column: ParsedColumn) -> bool:
        """Return whether the `column` of the property `name` duplicates or recodes the labels.

        A separate field that new products have is a mapping, and not a copy.
        """
        has_scene_prefix = any(
            name[: separator.start()] in self.scene_properties
            for separator in re.finditer(r"[\W_]", name)
        )
        is_on_new_products = column.schema.is_on_new_products
        if is_on_new_products and not has_scene_prefix:
            return False
        value_counts = column.value_counts
        may_be_recoded = has_scene_prefix or (
            is_on_new_products is False
            and 1 < len(value_counts) <= value_counts.total() / _MIN_PRODUCTS_PER_CODE
        )
        shared_count = sum(
            count for value, count in value_counts.items() if value in self.label_values
        )
        if not may_be_recoded and 2 * shared_count <= value_counts.total():
            return False
        values_by_row = column.group_values_by_product()
        for labels_by_row in self.label_columns:
            joint_counts = Counter(
                (values_by_row[row_index], labels_by_row[row_index])
                for row_index in values_by_row.keys() & labels_by_row
            )
            # Two unrelated sparse booleans are false on nearly the same products.
            del joint_counts[frozenset([FALSE_FLAG]), frozenset([FALSE_FLAG])]
            if not joint_counts:
                continue
            equal_count = sum(
                count for (values, labels), count in joint_counts.items() if values == labels
            )
            if equal_count >= _MIN_EQUAL_FRACTION * joint_counts.total():
                return True
            # Such as scene_code and scene: a one-to-one mapping to other spellings.
            is_bijection = all(
                len(set(side)) == len(joint_counts) for side in zip(*joint_counts, strict=True)
            )
            if may_be_recoded and is_bijection:
                return True
        return False


def _get_singular_words(name: str) -> set[str]:
    return set(map(singularise_word, separate_words(name).split()))
