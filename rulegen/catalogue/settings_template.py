"""Renders the inferred schema of a catalogue as an editable settings file."""

from typing import Any

import tomli_w

from rulegen.catalogue.schema import CatalogueSchema, PropertySchema
from rulegen.catalogue.summary import CatalogueSummary, PropertySummary
from rulegen.config.catalogue import CatalogueSettings
from rulegen.config.secrets import redact_secrets
from rulegen.text.normalisation import clean_text, normalise_text

_HEADER = "# Use it as: rulegen run CATALOGUE --config FILE\n# What you remove is inferred again."


def render_settings_template(
    settings: CatalogueSettings, schema: CatalogueSchema, summary: CatalogueSummary
) -> str:
    """Return TOML with the explicit `settings` and what `schema` and `summary` inferred.

    If it is not edited, it gives the same pairs as `settings` did.
    """
    explicit_settings = settings.model_dump(exclude_defaults=True, exclude={"property"})
    if settings.links and redact_secrets(settings.links) != settings.links:
        del explicit_settings["links"]  # The secret is not stored, so --links must be passed again.
    inferred_settings: dict[str, Any] = {"scenes": summary.scene_columns}
    if summary.id_column:
        inferred_settings["id_column"] = summary.id_column
    if summary.title_column:
        inferred_settings["title_column"] = summary.title_column
    catalogue_table = tomli_w.dumps({"catalogue": inferred_settings | explicit_settings})
    kept_properties = {
        normalise_text(name) for name, overrides in settings.property.items() if overrides.keep
    }
    property_tables = [
        _render_property_table(
            entry, schema.properties.get(entry.key, PropertySchema()), entry.key in kept_properties
        )
        for entry in summary.properties
    ]
    return "\n\n".join([_HEADER, catalogue_table.strip(), *property_tables]) + "\n"


def _render_property_table(summary: PropertySummary, schema: PropertySchema, is_kept: bool) -> str:
    """Return the commented TOML table of one property. `is_kept` is its explicit `keep`."""
    values: dict[str, Any]
    if schema.dropped:
        values = {"keep": False}
    elif schema.has_only_words():
        values = {"words": True}
    else:
        values = {"separators": schema.separators}
        if schema.text:
            values["words"] = True
        if schema.cuts:
            values["cuts"] = schema.cuts
        # Otherwise `keep` stays unset, so that label leakage is still detected in later runs.
        if is_kept:
            values["keep"] = True
    table = tomli_w.dumps({"catalogue": {"property": {summary.shown: values}}})
    comments = [f"Such as: {', '.join(summary.examples)}", *summary.notes]
    return "".join(f"# {clean_text(comment)}\n" for comment in comments) + table.strip()
