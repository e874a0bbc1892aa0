"""Settings: one validated model, read from one TOML file."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rulegen.config.settings import Settings

__all__ = ["Settings"]


def __getattr__(name: str) -> Any:
    """Load `Settings` lazily: building the model takes 0.1 s, and read-only commands skip it."""
    if name != "Settings":
        raise AttributeError(name)
    from rulegen.config.settings import Settings

    return Settings
