"""Resolves which columns of a file hold its scenes, and suggests some if none does."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping

from rulegen.catalogue.columns import SCENE_COLUMN_NAMES, describe_unknown_column, find_column
from rulegen.catalogue.inference.inferrer import LIST_COLUMN_PATTERN, SchemaInferrer
from rulegen.catalogue.inference.profiling import CatalogueProfile
from rulegen.catalogue.readers.context import ReadContext
from rulegen.catalogue.schema import SCENES_PROPERTY, PropertySchema, SceneSource, is_tag_list
from rulegen.config.catalogue import CatalogueSettings
from rulegen.errors import CatalogueError
from rulegen.text.normalisation import normalise_text

_SCENE_NAME_PATTERN = re.compile(
    r"scene|occasion|activit|usage|\buse\b|purpose|theme|trend|style|season|climate|pairing"
    r"|harmoni|highlight|collection|categor|场景|场合|风格|用途|分类|类目"
)
_NUMBER_OR_BOOLEAN_PATTERN = re.compile(r"[\d.]+$|true|false|yes|no$")
_MAX_SUGGESTION_COUNT = 5


def resolve_scene_sources(
    settings: CatalogueSettings,
    run_sources: list[SceneSource],
    profile: CatalogueProfile,
    context: ReadContext,
    flag_columns: Mapping[str, str],
) -> list[SceneSource]:
    """Return the scene sources in `settings`, or else `run_sources`, or else the default column.

    `run_sources` are those of the run whose schema is reused, and the file may lack them. Raise
    CatalogueError if `settings.scenes` names the id column, the title column or an unknown column.
    `flag_columns` are the yes/no scene columns.
    """
    display_names = {normalise_text(column): column for column in context.columns}
    display_names |= {name: column.display_name for name, column in profile.columns.items()}
    sources = [parse_scene_source(text, display_names) for text in settings.scenes]
    column_roles = _get_reserved_column_roles(profile, context)
    for text, source in zip(settings.scenes, sources, strict=True):
        name = text.partition("=")[0].removesuffix(f"@{source.depth}")
        if role := column_roles.get(source.property):
            raise CatalogueError(
                f"{context.source_name}: --scenes: '{name}' is read as the {role} of each product. "
                f"Name another column, or specify the {role} column with --{role}-column."
            )
        is_run_source = source.property in flag_columns or any(
            map(source.selects_same_scenes, run_sources)
        )
        if source.property not in display_names and not is_run_source:
            # List the properties first: an export's first columns are platform metadata.
            keys = sorted(display_names, key=lambda key: key not in profile.columns)
            message = describe_unknown_column(name, [display_names[key] for key in keys])
            raise CatalogueError(f"{context.source_name}: --scenes: {message}")
    sources = _share_exclusions(sources)
    sources = _set_labelling(sources or run_sources, run_sources, settings.labelled_by)
    sources = _select_flag_scenes(sources, flag_columns, settings.labelled_by)
    # The profile of a large catalogue may have sampled none of its few labelled products.
    default_property = find_column(display_names, SCENE_COLUMN_NAMES) or SCENES_PROPERTY
    if not any(source.property in (*display_names, default_property) for source in sources):
        sources.append(SceneSource(property=default_property))
    if settings.links and all(source.property != SCENES_PROPERTY for source in sources):
        sources.append(SceneSource(property=SCENES_PROPERTY))
    return sources


def suggest_scene_columns(
    inferrer: SchemaInferrer, property_schemas: dict[str, PropertySchema]
) -> list[str]:
    """Return the display names of the columns most likely to hold scenes, most likely first.

    Lists of a few repeated values score highly, and so do names that are typical of scenes.
    """
    candidates = []
    for name, column in inferrer.profile.columns.items():
        schema = property_schemas.get(name)
        if not schema or schema.dropped or schema.pruned or schema.cuts:
            continue
        value_counts = inferrer.parsed_columns[name].value_counts
        if len(value_counts) <= 1 or all(map(_NUMBER_OR_BOOLEAN_PATTERN.match, value_counts)):
            continue
        product_count = len(column.cell_counts_per_product)
        has_scene_name = bool(_SCENE_NAME_PATTERN.search(name))
        has_list_name = bool(LIST_COLUMN_PATTERN.search(name))
        is_list = value_counts.total() > 1.1 * product_count
        has_repeated_values = len(value_counts) <= value_counts.total() / 5
        score: float = 2 * has_scene_name + 2 * has_list_name + is_list
        score += has_repeated_values + product_count / inferrer.profile.product_count
        candidates.append((-score, column.display_name))
    return [display_name for _, display_name in sorted(candidates)[:_MAX_SUGGESTION_COUNT]]


def parse_scene_source(text: str, column_names: Collection[str]) -> SceneSource:
    """Parse the --scenes value `text`. One of `column_names` may itself contain `=` or `@`."""
    name = normalise_text(text)
    if name in column_names:
        return SceneSource(property=name)
    source = SceneSource.parse(text)
    if (full_name := f"{source.property}@{source.depth}") in column_names:
        source.property, source.depth = full_name, None
    return source


def _share_exclusions(sources: list[SceneSource]) -> list[SceneSource]:
    """Return `sources`, each with the exclusions of all sources of its property.

    A source with only exclusions is omitted if another source selects from its property.
    """
    exclusions: dict[str, list[str]] = defaultdict(list)
    selected_properties = set()
    for source in sources:
        exclusions[source.property] += source.exclusions
        if source.values or source.prefixes:
            selected_properties.add(source.property)
    return [
        source.model_copy(update={"exclusions": list(dict.fromkeys(exclusions[source.property]))})
        for source in sources
        if source.values
        or source.prefixes
        or not (source.exclusions and source.property in selected_properties)
    ]


def _select_flag_scenes(
    sources: list[SceneSource], flag_columns: Mapping[str, str], labelled_by: str | None
) -> list[SceneSource]:
    """Return `sources`, where each of `flag_columns` selects only the scene of its name.

    A single flag needs its "no" cells as negatives. With several, a product that has no scene is
    unlabelled, because exports write "no" for new products too. `labelled_by` overrides this.
    """
    is_labelling = labelled_by == "tags" if labelled_by else len(sources) == 1
    return [
        SceneSource(
            property=source.property, values=[source.property], other_tags_label=is_labelling
        )
        if source.property in flag_columns and not source.has_value_filter()
        else source
        for source in sources
    ]


def _get_reserved_column_roles(profile: CatalogueProfile, context: ReadContext) -> dict[str, str]:
    """Return "id" or "title" by normalised name, for those columns that are not also properties."""
    layout = context.layout_detector.detected_layout
    if not layout:
        return {}
    return {
        name: role
        for column, role in ((layout.id_column, "id"), (layout.title_column, "title"))
        if column and (name := normalise_text(str(column))) not in profile.columns
    }


def _set_labelling(
    sources: list[SceneSource], run_sources: list[SceneSource], labelled_by: str | None
) -> list[SceneSource]:
    """Return copies of `sources` with `other_tags_label` set.

    The setting `labelled_by` decides, then the same selection in `run_sources`, then the default.
    """
    result = []
    for source in sources:
        run_source = next(filter(source.selects_same_scenes, run_sources), None)
        if labelled_by:
            other_tags_label = labelled_by == "tags"
        elif run_source:
            other_tags_label = run_source.other_tags_label
        else:
            other_tags_label = is_tag_list(source.property, sources)
        result.append(source.model_copy(update={"other_tags_label": other_tags_label}))
    return result
