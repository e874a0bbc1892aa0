"""Adapts a run's schema to a later file, by applying `schema_drift` to the file's profile."""

from dataclasses import replace

from rulegen.catalogue.inference.inferrer import SchemaInferrer
from rulegen.catalogue.readers.context import ReadContext
from rulegen.catalogue.reference_profile import TITLE_KEY
from rulegen.catalogue.schema import CatalogueSchema, PropertySchema
from rulegen.catalogue.schema_drift import adapt_profile, check_renamed_columns, check_value_formats
from rulegen.config.catalogue import CatalogueSettings
from rulegen.errors import CatalogueError
from rulegen.text.normalisation import normalise_text


def adapt_schema(
    schema: CatalogueSchema,
    inferrer: SchemaInferrer,
    context: ReadContext,
    settings: CatalogueSettings,
) -> tuple[CatalogueSchema, list[str]]:
    """Return `schema` with its profiles adapted to the file of `context`, and warnings.

    Raise CatalogueError if a profiled column was renamed or is in a format with no conversion.
    """
    columns, source_name = inferrer.profile.columns, context.source_name
    scene_columns = {source.property for source in schema.scenes}
    present_names = {*columns, *map(normalise_text, context.columns)} - {TITLE_KEY}
    layout = context.layout_detector.detected_layout
    if layout and (title_column := layout.title_column or layout.title_property):
        present_names.add(TITLE_KEY)
        if not settings.title_column:
            _check_title_column(str(title_column), schema, source_name)
    column_cells = {
        name: (column.display_name, column.cell_counts) for name, column in columns.items()
    }
    check_renamed_columns(column_cells, present_names, schema, source_name)

    profiles, warnings = dict(schema.profiles), []
    for name in sorted(profiles.keys() & columns.keys()):
        property_schema = schema.properties.get(name, PropertySchema())
        profile = replace(profiles[name], file_separators=tuple(inferrer.infer_separators(name)))
        if name not in scene_columns:
            cell_counts = columns[name].cell_counts
            profile = adapt_profile(
                cell_counts,
                property_schema,
                profile,
                schema.decimal,
                is_decimal_explicit=bool(settings.decimal),
                source_name=source_name,
            )
            warnings += check_value_formats(
                cell_counts, property_schema, profile, schema.decimal, source_name
            )
        profiles[name] = profile
    return schema.model_copy(update={"profiles": profiles}), warnings


def _check_title_column(title_column: str, schema: CatalogueSchema, source_name: str) -> None:
    """Raise CatalogueError if rules use titles and `title_column` was a property in the run."""
    name = normalise_text(title_column)
    is_run_title = name == normalise_text(schema.title_column or "")
    if TITLE_KEY in schema.profiles and not is_run_title and name in schema.properties:
        raise CatalogueError(
            f"{source_name} lacks the run's column of titles '{schema.title_column}', and "
            f"'{title_column}' was a property in the run. Export '{schema.title_column}' too, or "
            "name the column of titles with --title-column."
        )
