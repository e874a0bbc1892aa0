"""Removes the secrets from a run's URLs before they are stored, and restores them for a stage."""

import os
from dataclasses import replace

from rulegen.config.loading import load_settings
from rulegen.config.secrets import has_redacted_secret, redact_secrets
from rulegen.config.settings import Settings
from rulegen.errors import SettingsError
from rulegen.workspace import Run

URL_SETTINGS = ("catalogue.links", "spark.master", "spark.remote")


def redact_settings(settings: Settings) -> Settings:
    """Return `settings` with the passwords and tokens of all `URL_SETTINGS` hidden."""
    for key in URL_SETTINGS:
        if url := _get_url(settings, key):
            settings = _replace_url(settings, key, redact_secrets(url))
    return settings


def restore_secrets(run: Run) -> Run:
    """Return `run` with each redacted URL replaced by the same URL with its secret, if available.

    The sources are the file named by RULEGEN_CONFIG for settings, and RULEGEN_CATALOGUE for the
    catalogue. A scheduler has both in the environment of every stage.
    """
    settings = run.settings
    redacted_keys = [key for key in URL_SETTINGS if has_redacted_secret(_get_url(settings, key))]
    if redacted_keys and (config_path := os.environ.get("RULEGEN_CONFIG")):
        configured_settings = load_settings(config_path)
        for key in redacted_keys:
            url = _get_url(configured_settings, key)
            if url and redact_secrets(url) == _get_url(settings, key):
                settings = _replace_url(settings, key, url)
    catalogue = os.environ.get("RULEGEN_CATALOGUE", "")
    if redact_secrets(catalogue) != run.catalogue:
        catalogue = run.catalogue
    return replace(run, catalogue=catalogue, settings=settings)


def require_input_secrets(run: Run) -> None:
    """Raise `SettingsError` if the URL of the catalogue or of the links of `run` is redacted."""
    if isinstance(run.catalogue, str) and has_redacted_secret(run.catalogue):
        raise SettingsError(
            f"Run {run.id} does not store the secret in {run.catalogue}. "
            "Set the environment variable RULEGEN_CATALOGUE to the complete URL."
        )
    require_setting_secrets(run.settings, "catalogue.links")


def require_spark_address(settings: Settings) -> None:
    """Raise `SettingsError` if the Spark URL in `settings` is redacted."""
    require_setting_secrets(settings, "spark.remote", "spark.master")


def require_setting_secrets(settings: Settings, *keys: str) -> None:
    """Raise `SettingsError` if the URL in `settings` under one of the dotted `keys` is redacted."""
    for key in keys:
        if has_redacted_secret(_get_url(settings, key)):
            raise SettingsError(
                f"A run does not store the secret in {key}. "
                f"Give the complete URL again with --set {key}=URL."
            )


def _get_url(settings: Settings, key: str) -> str | None:
    section_name, field_name = key.split(".")
    return getattr(getattr(settings, section_name), field_name)


def _replace_url(settings: Settings, key: str, url: str) -> Settings:
    section_name, field_name = key.split(".")
    section = getattr(settings, section_name).model_copy(update={field_name: url})
    return settings.model_copy(update={section_name: section})
