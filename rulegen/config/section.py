"""The base class of all settings models."""

from pydantic import BaseModel, ConfigDict


class SettingsSection(BaseModel):
    """A table of the settings file. A field's docstring is its documentation."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
