"""Converts the records of a platform's export to raw rows."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from rulegen.catalogue.archived import is_archived_cell, is_status_column
from rulegen.catalogue.layouts import SourceRecord
from rulegen.catalogue.raw_rows import RawRow, RowRole
from rulegen.catalogue.readers.context import ReadContext
from rulegen.catalogue.readers.platforms.format import (
    FORMER_ID_KEY,
    NormalisedRecord,
    PlatformFormat,
    find_first_match,
)
from rulegen.catalogue.readers.platforms.lists import (
    split_comma_list,
    split_quoted_comma_list,
)
from rulegen.catalogue.references import extract_image_url, get_image_column_rank
from rulegen.catalogue.schema import SceneSource
from rulegen.catalogue.source_metadata import SkipReason
from rulegen.catalogue.splitting import escape_list_item
from rulegen.config.catalogue import CatalogueSettings
from rulegen.errors import CatalogueError
from rulegen.io.tables import encode_as_whitespace
from rulegen.io.values import format_cell_value
from rulegen.text.normalisation import normalise_text

# The apostrophe with which an export keeps a spreadsheet from evaluating a cell.
_FORMULA_ESCAPE_PATTERN = re.compile(r"'(?=[-+=@\d][^']*$)")


class PlatformExportReader:
    """Converts the records of an export of `platform`, with `header`, to raw rows.

    The platform's id and title columns are set on the layout detector of `context`, unless it
    already has them. Excluded columns and attributes are added to `context.ignored_columns`.
    """

    def __init__(
        self,
        platform: PlatformFormat,
        header: list[str],
        settings: CatalogueSettings,
        context: ReadContext,
    ) -> None:
        self._platform = platform
        self._context = context
        self._columns_by_key = _index_columns(header, platform)
        keys = list(self._columns_by_key)
        self._platform_id_key = find_first_match(keys, *platform.id_patterns)
        detector = context.layout_detector
        title_key = find_first_match(keys, *platform.title_patterns)
        detector.id_column = self._resolve_column(detector.id_column, self._platform_id_key)
        detector.title_column = self._resolve_column(detector.title_column, title_key)
        try:
            layout = detector.detect_layout(header)
        except CatalogueError as error:
            raise CatalogueError(f"{context.source_name}: {error}") from None
        keys_by_column = {column: key for key, column in self._columns_by_key.items()}
        self._id_key = keys_by_column[layout.id_column]
        self._title_key = keys_by_column.get(layout.title_column, "")
        self._former_id_column = (
            context.former_id_column if context.former_id_column in header else None
        )

        scene_names = [SceneSource.parse(source).property for source in settings.scenes]
        kept_names = [
            name for name, overrides in settings.property.items() if overrides.is_requested()
        ]
        self._requested_names = set(map(normalise_text, [*scene_names, *kept_names]))
        self._property_names_by_key = self._resolve_property_names(
            [*context.known_properties, *settings.property, *scene_names]
        )
        self._split_list = split_comma_list if detector.is_released else split_quoted_comma_list
        self._splitters_by_key = self._resolve_splitters(settings, scene_names)
        self._image_keys = sorted(filter(get_image_column_rank, keys), key=get_image_column_rank)
        self._status_keys = {"status", *filter(is_status_column, keys)}

    def iter_rows(self, iter_records: Callable[[], Iterator[SourceRecord]]) -> Iterator[RawRow]:
        """Yield a raw row for each record, and a title row for each parent without a record.

        A variant may precede its product, so `iter_records` is called for several passes.
        """
        platform = self._platform

        def iter_normalised_records() -> Iterator[NormalisedRecord]:
            return map(self._normalise_record, iter_records())

        parent_ids = (
            platform.find_parent_ids(iter_normalised_records(), self._id_key)
            if platform.find_parent_ids
            else {}
        )
        product_ids = set()
        variant_titles_by_parent: dict[str, str] = {}
        for record in platform.complete_records(iter_normalised_records, self._id_key):
            if record.get("store_view_code"):
                yield RawRow.from_message(RowRole.SKIPPED, SkipReason.STORE_VIEW)
                continue
            fallback_id = record.get(platform.fallback_id_key, "")
            title = record.get(self._title_key, "")
            parent_id = record.get(platform.parent_key) or parent_ids.get(
                record.get(self._platform_id_key) or fallback_id
            )
            if parent_id:
                row = self._build_row(parent_id, "", RowRole.PART, record, is_variant=True)
                if title:
                    previous_title = variant_titles_by_parent.get(parent_id, title)
                    variant_titles_by_parent[parent_id] = min(title, previous_title)
            else:
                product_id = record[self._id_key] or fallback_id
                product_ids.add(product_id)
                is_product = title and not platform.variants_share_id
                role = RowRole.PRODUCT if is_product else RowRole.PART
                row = self._build_row(product_id, title, role, record, is_variant=False)
            if row.id and (former_id := record.get(FORMER_ID_KEY)) and former_id != row.id:
                self._context.new_ids[former_id] = row.id
            yield row
        for parent_id in sorted(variant_titles_by_parent.keys() - product_ids):
            yield RawRow(parent_id, variant_titles_by_parent[parent_id], [], [], RowRole.TITLE)

    def get_property_columns(self) -> dict[str, str]:
        """Return the column of each normalised property name. The first of several wins."""
        return {
            normalise_text(name): self._columns_by_key[key]
            for key, name in reversed(self._property_names_by_key.items())
        }

    def _resolve_column(self, name: str | None, default_key: str) -> str | None:
        """Return this header's spelling of the column `name`, or else the column `default_key`."""
        if not name:
            return self._columns_by_key.get(default_key)
        if name in self._columns_by_key.values():
            return name
        return self._columns_by_key.get(self._platform.get_column_key(name), name)

    def _resolve_property_names(self, known_names: list[str]) -> dict[str, str]:
        """Return the property name of each column that is read, by key.

        A column takes the last of `known_names` with its key, so that a property keeps its name
        when the header's language or version changes.
        """
        platform = self._platform
        known_names_by_key = {platform.get_column_key(name): name for name in known_names}
        normalised_known_names = set(map(normalise_text, known_names))
        names_by_key = {}
        for key, column in self._columns_by_key.items():
            if (
                key in (self._id_key, self._title_key)
                or re.fullmatch(platform.attribute_column_pattern, key.rstrip())
                or (key.endswith("-unit") and key.removesuffix("-unit") in self._columns_by_key)
                or not self._accept_property(column, key.rstrip(), platform.ignored_column_pattern)
            ):
                continue
            name = platform.get_property_name(column)
            known_name = known_names_by_key.get(key.rstrip(), name)
            is_requested = normalise_text(known_name) in self._requested_names
            is_known = normalise_text(name) in normalised_known_names
            is_respelled = normalise_text(known_name) != normalise_text(name)
            names_by_key[key] = (
                known_name if is_respelled and (is_requested or not is_known) else name
            )
        return names_by_key

    def _resolve_splitters(
        self, settings: CatalogueSettings, scene_names: list[str]
    ) -> dict[str, Callable[[str], list[str]]]:
        """Return the function that splits each list column, by key."""
        configured_names = {
            normalise_text(name)
            for name, overrides in settings.property.items()
            if overrides.separators is not None
        }
        is_released = self._context.layout_detector.is_released
        splitters: dict[str, Callable[[str], list[str]]] = {}
        for key, name in self._property_names_by_key.items():
            if re.fullmatch(self._platform.list_column_pattern, key):
                splitters[key] = self._split_list
            elif (
                not is_released
                and normalise_text(name) not in configured_names
                and (splitter := self._platform.get_list_splitter(key))
            ):
                is_scene_column = normalise_text(name) in scene_names
                scene_splitter = self._platform.split_scene_list if is_scene_column else None
                splitters[key] = scene_splitter or splitter
        return splitters

    def _normalise_record(self, record: SourceRecord) -> NormalisedRecord:
        """Return `record` by column key, as stripped text without formula escapes."""
        cells = {}
        for key, column in self._columns_by_key.items():
            cell = format_cell_value(record[column]).strip()
            cells[key] = (
                cell[1:] if cell[:1] == "'" and _FORMULA_ESCAPE_PATTERN.match(cell) else cell
            )
        if self._former_id_column:
            cells[FORMER_ID_KEY] = format_cell_value(record[self._former_id_column]).strip()
        return cells

    def _build_row(
        self, product_id: str, title: str, role: RowRole, record: NormalisedRecord, is_variant: bool
    ) -> RawRow:
        """Return `record` as a raw row of the product `product_id`, or as a skipped row."""
        image_urls = (extract_image_url(record[key]) for key in self._image_keys if record[key])
        is_archived = any(is_archived_cell(key, record.get(key, "")) for key in self._status_keys)
        if is_archived and is_variant and not self._context.layout_detector.is_released:
            return RawRow.from_message(RowRole.SKIPPED, SkipReason.ARCHIVED)
        row = RawRow(
            product_id,
            title,
            [],
            [],
            role,
            image_url=next(filter(None, image_urls), ""),
            sku=record.get(self._platform.sku_key, ""),
            is_archived=is_archived,
        )
        self._add_cells(row, record)
        return row.validate_id()

    def _add_cells(self, row: RawRow, record: NormalisedRecord) -> None:
        """Add the property columns and the extracted attributes of `record` to `row`."""
        platform = self._platform
        for key, property_name in self._property_names_by_key.items():
            if not (cell := record[key]):
                continue
            if split := self._splitters_by_key.get(key):
                items = split(cell)
                # A cell that a platform's splitter leaves whole may have another list syntax.
                is_unsplit = items == [cell] and split is not self._split_list
                row.add_cells(
                    property_name, cell if is_unsplit else list(map(escape_list_item, items))
                )
            elif unit := record.get(f"{key}-unit"):
                row.add_cells(property_name, f"{cell} {unit}")
            else:
                row.add_cells(property_name, cell)
        for name, value in platform.extract_attributes(record):
            if (
                name
                and value
                and self._accept_property(
                    name, normalise_text(name), platform.ignored_attribute_pattern
                )
            ):
                if platform.has_list_attributes:
                    row.add_cells(name, list(map(escape_list_item, self._split_list(value))))
                else:
                    row.add_cells(name, value)

    def _accept_property(self, name: str, key: str, ignored_pattern: str) -> bool:
        """Return whether the property `name` is read. If not, record it as ignored.

        If `key` matches `ignored_pattern`, it is read only if the settings request it.
        """
        if not re.fullmatch(ignored_pattern, key) or normalise_text(name) in self._requested_names:
            return True
        self._context.ignored_columns.add(name)
        return False


def _index_columns(header: list[str], platform: PlatformFormat) -> dict[str, str]:
    """Return the columns of `header` by key. A repeated key gets trailing whitespace."""
    occurrence_counts: Counter[str] = Counter()
    columns_by_key = {}
    for column in header:
        key = platform.get_column_key(column)
        columns_by_key[key + encode_as_whitespace(occurrence_counts[key])] = column
        occurrence_counts[key] += 1
    return columns_by_key
