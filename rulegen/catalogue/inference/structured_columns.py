"""Infers which columns hold JSON, name:value lists, paths or yes/no scene flags."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass
from functools import cache, cached_property

import pyarrow as pa

from rulegen.catalogue.columns import SCENE_COLUMN_NAMES
from rulegen.catalogue.features import parse_cell_items
from rulegen.catalogue.inference.exclusion import get_drop_reason_by_name
from rulegen.catalogue.inference.inferrer import LIST_COLUMN_PATTERN, SchemaInferrer
from rulegen.catalogue.inference.leakage import LEAKAGE_REASON
from rulegen.catalogue.inference.name_value_formats import infer_name_value_format
from rulegen.catalogue.inference.path_formats import infer_path_format
from rulegen.catalogue.inference.profiling import (
    CatalogueProfile,
    ColumnProfile,
    profile_cell_lists,
)
from rulegen.catalogue.inference.scene_sources import parse_scene_source
from rulegen.catalogue.inference.separators import infer_list_format
from rulegen.catalogue.readers.context import ReadContext
from rulegen.catalogue.schema import CatalogueSchema, PropertySchema, SceneSource
from rulegen.catalogue.structures.expansion import CellExpander, parse_flag
from rulegen.catalogue.structures.formats import JsonFormat, PathFormat, StructuredColumns
from rulegen.catalogue.structures.json_cells import is_json_cell, parse_literal
from rulegen.catalogue.structures.paths import get_path_column
from rulegen.config.catalogue import CatalogueSettings, PropertySettings
from rulegen.errors import CatalogueError
from rulegen.text.formatting import format_count, format_name_list
from rulegen.text.normalisation import clean_text, normalise_text

_MIN_FLAG_FRACTION = 0.9
_MIN_IDENTIFIER_COUNT = 50
_MIN_IDENTIFIER_FRACTION = 0.9
_ID_NAME_PATTERN = re.compile(r"(?:\b|_)c?ids?$")
_DEFAULT_SETTINGS = PropertySettings()


@dataclass(frozen=True)
class StructureInferrer:
    """Infers the structured columns of the source that `context` describes."""

    settings: CatalogueSettings
    run_schema: CatalogueSchema | None
    """The schema to reuse, for a later file. Only newly named scene columns are then inferred."""
    required_properties: Collection[str]
    """The properties that approved rules use. Their unexpanded cells are retained."""
    context: ReadContext

    def expand_profile(
        self, cell_lists: pa.ListArray
    ) -> tuple[StructuredColumns, CatalogueProfile]:
        """Return the structured columns of the sampled `cell_lists`, and their plain profile.

        Add a warning to `context` for each column with invalid JSON.
        """
        raw_profile = profile = profile_cell_lists(cell_lists, self.context.source_name)
        if self.run_schema:
            columns = self.run_schema.structured_columns.model_copy(deep=True)
        else:
            columns = self._infer_containers(raw_profile)
        if container_names := columns.get_container_names():
            containers = columns.model_copy(update={"path_columns": {}, "flag_columns": {}})
            profile = self._profile_expansion(cell_lists, containers)
            self._check_containers(
                container_names & raw_profile.columns.keys(), raw_profile, profile
            )
        sources = [parse_scene_source(text, profile.columns) for text in self.settings.scenes]
        if not self.run_schema:
            scene_names = {source.property for source in sources} or SCENE_COLUMN_NAMES.split()
            for name, column in profile.columns.items():
                is_candidate = name not in scene_names and self._is_expandable(name)
                if is_candidate and (path_format := self._infer_path_format(name, column, False)):
                    columns.path_columns[name] = path_format
        for source in sources:
            self._add_scene_format(columns, source, profile)
        if columns.path_columns or columns.flag_columns:
            profile = self._profile_expansion(cell_lists, columns)
        columns.derived_properties = profile.columns.keys() - raw_profile.columns.keys()
        self.context.warnings += [
            warning
            for name in sorted(columns.json_columns.keys() & raw_profile.columns.keys())
            if (warning := _describe_invalid_cells(raw_profile.columns[name]))
        ]
        return columns, profile

    @cached_property
    def _property_settings(self) -> dict[str, PropertySettings]:
        return {normalise_text(name): entry for name, entry in self.settings.property.items()}

    def _get_settings(self, name: str) -> PropertySettings:
        return self._property_settings.get(name) or _DEFAULT_SETTINGS

    def _is_expandable(self, name: str) -> bool:
        """Return whether neither the settings nor its `name` drop a column."""
        keep = self._get_settings(name).keep
        return not get_drop_reason_by_name(name) if keep is None else keep

    def _profile_expansion(
        self, cell_lists: pa.ListArray, columns: StructuredColumns
    ) -> CatalogueProfile:
        expanded_lists = CellExpander(columns).expand_cell_lists(cell_lists)
        return profile_cell_lists(expanded_lists, self.context.source_name)

    def _infer_containers(self, profile: CatalogueProfile) -> StructuredColumns:
        """Return the JSON and name:value columns of `profile`."""
        sources = [parse_scene_source(text, profile.columns) for text in self.settings.scenes]
        scene_names = {source.property for source in sources}
        missing_scene_names = scene_names - profile.columns.keys()
        scene_names = scene_names or set(SCENE_COLUMN_NAMES.split())
        columns = StructuredColumns()
        keys_by_column = {}
        for name, column in profile.columns.items():
            settings = self._get_settings(name)
            is_expandable = self._is_expandable(name)
            if settings.keep is False and name not in scene_names:
                continue
            may_hold_json = is_expandable or get_drop_reason_by_name(name) == "descriptions"
            if (may_hold_json or name in scene_names) and any(map(is_json_cell, column.texts)):
                keys_by_column[name] = _count_object_keys(column.texts)
            elif name not in scene_names and (
                list_format := infer_name_value_format(
                    name,
                    column.cell_counts,
                    missing_scene_names,
                    is_tag_column=not is_expandable or bool(LIST_COLUMN_PATTERN.search(name)),
                )
            ):
                columns.name_value_columns[name] = list_format
                if settings.separators is not None:
                    columns.retained_columns.append(name)
        key_counts = Counter(key for keys in keys_by_column.values() for key in keys)
        for name, keys in keys_by_column.items():
            has_identifier_keys = (
                min(len(keys), len(profile.columns[name].texts)) >= _MIN_IDENTIFIER_COUNT
                and len(keys) > _MIN_IDENTIFIER_FRACTION * keys.total()
            )
            shared_keys = (
                [] if has_identifier_keys else [key for key in keys if key_counts[key] > 1]
            )
            columns.json_columns[name] = JsonFormat(
                qualified_keys=sorted(shared_keys), has_identifier_keys=has_identifier_keys
            )
        if columns.get_container_names():
            columns.scene_columns = sorted(scene_names & profile.columns.keys())
        required_names = columns.name_value_columns.keys() & set(self.required_properties)
        columns.retained_columns = sorted({*columns.retained_columns, *required_names})
        return columns

    def _check_containers(
        self, names: set[str], raw_profile: CatalogueProfile, profile: CatalogueProfile
    ) -> None:
        """Raise CatalogueError if the settings name one of the columns `names` as a plain column.

        `raw_profile` and `profile` are the profiles before and after the expansion.
        """
        scene_names = {
            parse_scene_source(text, raw_profile.columns).property for text in self.settings.scenes
        }
        new_names = [
            column.display_name
            for name, column in profile.columns.items()
            if name not in raw_profile.columns
        ]
        for name in sorted(names - profile.columns.keys() if new_names else ()):
            display_name = raw_profile.columns[name].display_name
            prefix = f"{self.context.source_name}: '{display_name}' holds other properties"
            suffix = f"The properties inside cells are {format_name_list(new_names)}."
            if name in scene_names:
                raise CatalogueError(f"{prefix}. Name one of them with --scenes. {suffix}")
            settings = self._get_settings(name)
            if not self.run_schema and (settings.separators or settings.cuts):
                raise CatalogueError(
                    f"{prefix}, so its `separators` and `cuts` do not apply. Remove them from the "
                    f"settings, or set them for one of those. {suffix}"
                )

    def _infer_path_format(
        self, name: str, column: ColumnProfile, is_scene_column: bool
    ) -> PathFormat | None:
        """Return the format of the paths in `column`, whose key is `name`, or None."""
        separators = self._get_settings(name).separators

        def infer_list_schema() -> PropertySchema:
            if separators is not None:
                return PropertySchema(separators=separators)
            multi_cell_count = int((column.cell_counts_per_product > 1).sum())
            is_list = is_scene_column or bool(LIST_COLUMN_PATTERN.search(name))
            return infer_list_format(column.cell_counts, multi_cell_count, is_list)

        return infer_path_format(name, column.cell_counts, infer_list_schema, is_scene_column)

    def _add_scene_format(
        self, columns: StructuredColumns, source: SceneSource, profile: CatalogueProfile
    ) -> None:
        """Add to `columns` the path depth or the flag of the scene column that `source` names."""
        name = source.property
        if (path_column := get_path_column(name)) in columns.path_columns:
            raise CatalogueError(
                f"{self.context.source_name}: --scenes: '{name}' is one level of a path, whose "
                "other levels would reveal it. "
                f"Write --scenes '{path_column}@{name.split()[-1]}'."
            )
        run_sources = self.run_schema.scenes if self.run_schema else []
        if name in columns.path_columns:
            columns.path_columns[name].depth = source.depth
        elif not (column := profile.columns.get(name)):
            return
        elif source.depth:
            if not (path_format := self._infer_path_format(name, column, True)):
                raise CatalogueError(
                    f"{self.context.source_name}: --scenes: '{column.display_name}' holds no "
                    f"paths such as 'A > B' or 'A/B'. Remove '@{source.depth}'."
                )
            path_format.has_level_properties, path_format.depth = False, source.depth
            columns.path_columns[name] = path_format
        elif (
            not source.has_value_filter()
            and all(run_source.property != name for run_source in run_sources)
            and self._is_flag_column(name, column)
        ):
            columns.flag_columns[name] = column.display_name

    def _is_flag_column(self, name: str, column: ColumnProfile) -> bool:
        """Return whether the scene `column` says yes or no to one scene, its own `name`.

        Raise CatalogueError if nearly all its cells do, and others do not.
        """
        if name in SCENE_COLUMN_NAMES.split() or _ID_NAME_PATTERN.search(name):
            return False
        other_counts = _count_non_flags(column.cell_counts)
        if other_counts.total() > (1 - _MIN_FLAG_FRACTION) * column.cell_counts.total():
            return False
        if any(cell.strip().isdigit() for cell in other_counts):
            return False  # Scene numbers, of which 0 and 1 are the most common.
        if other_counts:
            raise CatalogueError(
                f"{self.context.source_name}: --scenes: '{column.display_name}' is a yes/no "
                f"column, but also holds {format_name_list(sorted(other_counts))}. "
                "Write yes, no or nothing."
            )
        return True


def _count_non_flags(cell_counts: Mapping[str, int]) -> Counter[str]:
    """Return the entries of `cell_counts` that are neither a boolean nor null."""
    return Counter(
        {
            cell: count
            for cell, count in cell_counts.items()
            if parse_flag(cell) is None and parse_cell_items(cell, PropertySchema(), ".")
        }
    )


def _count_object_keys(cells: list[str]) -> Counter[str]:
    """Return the number of objects among `cells` that have each normalised top-level key."""
    values = (parse_literal(cell).value for cell in cells if cell.lstrip().startswith(("{", '"')))
    keys = (key for value in values if isinstance(value, dict) for key in value)
    return Counter(map(cache(normalise_text), keys))


def _describe_invalid_cells(column: ColumnProfile) -> str | None:
    """Return a warning about the cells of the JSON `column` that are invalid, or None."""
    cells = [
        cell for cell in column.texts if is_json_cell(cell) and not parse_literal(cell).is_complete
    ]
    if not cells:
        return None
    cell_count = format_count(sum(column.cell_counts[cell] for cell in cells), "sampled cell")
    return (
        f"'{column.display_name}' has invalid or truncated JSON in {cell_count}, such as "
        f"'{clean_text(min(cells)[:60])}'. Only complete entries were read. "
        "Export the column again."
    )


def prune_structured_properties(schema: CatalogueSchema, required_properties: Set[str]) -> None:
    """Exclude from learning the levels of each path of `schema` that is a copy of the scenes.

    Also exclude the unexpanded cells that are retained for `required_properties`.
    """
    columns, properties = schema.structured_columns, schema.properties
    for name in required_properties & properties.keys() & set(columns.retained_columns):
        properties[name].pruned = "a list of other properties, kept for approved rules"
    for name, property_schema in properties.items():
        path_column = get_path_column(name) or ""
        if path_column in columns.path_columns and path_column in properties:
            path_schema = properties[path_column]
            if LEAKAGE_REASON in (path_schema.dropped, path_schema.pruned):
                property_schema.pruned = LEAKAGE_REASON


def prune_json_label_copies(schema: CatalogueSchema, inferrer: SchemaInferrer) -> None:
    """Exclude from learning each JSON column of `schema` whose own values include the scenes.

    A list of category objects has the scene among its levels. `inferrer` inferred `schema`.
    """
    names = schema.structured_columns.json_columns.keys() & inferrer.parsed_columns.keys()
    if not (names := names - inferrer.scene_properties):
        return
    for name in names:
        is_kept = inferrer.property_settings.get(name, _DEFAULT_SETTINGS).keep
        if not is_kept and inferrer.leakage_detector.contains_labels(inferrer.parsed_columns[name]):
            schema.properties[name].pruned = LEAKAGE_REASON
