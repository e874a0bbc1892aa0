"""Loads settings from a TOML file, `--set` assignments and command options."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from rulegen.config.secrets import redact_secrets
from rulegen.config.settings import Settings
from rulegen.errors import SettingsError

NAME_PLACEHOLDER = "NAME"
"""Stands for a scene or property name in a key such as `scene.NAME.min_hits`."""
_NAME_SIMILARITY_WEIGHT = 8

SettingKey = tuple[str, ...]
"""The components of a dotted key."""


def load_settings(
    config: str | os.PathLike | None = None,
    assignments: Sequence[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    base_settings: Settings | None = None,
) -> Settings:
    """Return validated settings, or raise `SettingsError` with one line for each invalid value.

    In increasing precedence, the sources are `base_settings`, the TOML file `config`,
    `assignments` (KEY=VALUE strings) and `overrides` (values by dotted key; None is ignored).
    """
    values = base_settings.model_dump() if base_settings else {}
    if config:
        values |= read_toml(str(config))
    changes = [_parse_assignment(assignment) for assignment in assignments or []]
    changes += [
        (_parse_key(name), value) for name, value in (overrides or {}).items() if value is not None
    ]
    for key, value in changes:
        _set_nested_value(values, key, value)
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        messages = []
        for details in error.errors():
            error_key = tuple(map(str, details["loc"]))
            message = _describe_validation_error(error_key, details)
            is_overridden = any(_is_same_branch(error_key, key) for key, _ in changes)
            messages.append(f"{config}: {message}" if config and not is_overridden else message)
        raise SettingsError(redact_secrets("\n".join(messages))) from None


def get_setting_fields(
    model: type[BaseModel] = Settings, key_prefix: SettingKey = ()
) -> dict[SettingKey, FieldInfo]:
    """Return the pydantic field of each setting in `model` and its nested tables, by key."""
    fields: dict[SettingKey, FieldInfo] = {}
    for name, field in model.model_fields.items():
        key = (*key_prefix, name)
        value_type = field.annotation
        if get_origin(value_type) is dict:
            key = (*key, NAME_PLACEHOLDER)
            _, value_type = get_args(value_type)
        if isinstance(value_type, type) and issubclass(value_type, BaseModel):
            fields |= get_setting_fields(value_type, key)
        else:
            fields[key] = field
    return fields


def read_toml(location: str) -> dict[str, Any]:
    """Return the parsed TOML file at `location`. Raise `SettingsError` if it is invalid."""
    from upath import UPath

    try:
        return tomllib.loads(UPath(location).read_bytes().decode("utf-8-sig"))
    except OSError as error:
        raise SettingsError(
            f"Cannot read the settings file {location}: {error.strerror or 'not found'}."
        ) from None
    except UnicodeDecodeError:
        raise SettingsError(f"{location} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(
            f'{location} is not valid TOML: {error}. A line looks like min_hits = 5 or sheet = "A".'
        ) from None


def _parse_assignment(assignment: str) -> tuple[SettingKey, Any]:
    """Return the key and value of `assignment`. A value that is not valid TOML is a string."""
    name, separator, value = (part.strip() for part in assignment.partition("="))
    if not separator or not name:
        raise SettingsError(f"--set takes KEY=VALUE, such as min_hits=10, not {assignment!r}.")
    key = _parse_key(name)
    field = get_setting_fields().get(key)
    if field and field.annotation == str | None and not value.startswith(('"', "'")):
        return key, value  # A string setting may look like a number, as in sheet=2024.
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


def _parse_key(dotted_key: str) -> SettingKey:
    """Return the components of `dotted_key`, which may be quoted as in TOML."""
    try:
        table = tomllib.loads(f"{dotted_key} = 0")
    except tomllib.TOMLDecodeError:
        # The shell has removed the quotes of scene."Office wear".min_hits.
        return tuple(dotted_key.split("."))
    return _get_first_leaf_key(table) or (dotted_key,)


def _get_first_leaf_key(value: Any) -> SettingKey:
    """Return the key of the first leaf in the nested table `value`; empty if it is a leaf."""
    components = []
    while isinstance(value, dict) and value:
        component, value = next(iter(value.items()))
        components.append(component)
    return tuple(components)


def _set_nested_value(table: dict[str, Any], key: SettingKey, value: Any) -> None:
    """Set `key` to `value` in `table`, creating the intermediate tables."""
    for component in key[:-1]:
        if not isinstance(table.get(component), dict):
            table[component] = {}
        table = table[component]
    table[key[-1]] = value


def _is_same_branch(key: SettingKey, other_key: SettingKey) -> bool:
    """Return whether one of `key` and `other_key` is a prefix of the other."""
    return key[: len(other_key)] == other_key[: len(key)]


def _describe_validation_error(key: SettingKey, details: ErrorDetails) -> str:
    """Return the message for pydantic's error `details` about the setting `key`."""
    value = details["input"]
    if details["type"] == "extra_forbidden":
        key = (*key, *_get_first_leaf_key(value))
        return f"There is no setting {'.'.join(key)}. Did you mean {_suggest_key(key)}?"
    if details["type"] in ("model_type", "dict_type"):
        reason = "it is a table of settings"
    else:
        reason = details["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{'.'.join(key)} cannot be {value!r}: {reason}."


def _suggest_key(unknown_key: SettingKey) -> str:
    """Return the dotted key that is most similar to `unknown_key`.

    `find_similar_names` compares single names. A key needs a weighted score of its name and its
    table, so that `miner.max` gives `miner.max_rounds` and not `max_body`.
    """

    def score_key(key: SettingKey) -> float:
        name_similarity = SequenceMatcher(None, unknown_key[-1].lower(), key[-1]).ratio()
        table_similarity = SequenceMatcher(None, unknown_table, ".".join(key[:-1])).ratio()
        return _NAME_SIMILARITY_WEIGHT * name_similarity + table_similarity

    unknown_table = ".".join(unknown_key[:-1])
    known_keys = [
        tuple(unknown_key[-2] if component == NAME_PLACEHOLDER else component for component in key)
        for key in get_setting_fields()
        if len(unknown_key) > 2 or NAME_PLACEHOLDER not in key
    ]
    return ".".join(max(known_keys, key=score_key))
