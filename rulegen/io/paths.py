"""Resolves the paths and URLs that users pass to `UPath` objects.

`upath` is imported inside the functions, because fast commands import this module.
"""

from os import PathLike
from typing import TYPE_CHECKING, Any

from rulegen.config.secrets import redact_secrets
from rulegen.errors import CatalogueError, SettingsError, WorkspaceError

if TYPE_CHECKING:
    from upath import UPath

LOCAL_PROTOCOLS = ("", "file", "local")


def resolve_location(location: str) -> UPath:
    """Return the path for `location`, a local path or a URL.

    A URL is probed with one request, so that an invalid address or credential is reported here.
    """
    from upath import UPath

    if "://" not in location:
        return UPath(location).expanduser()
    try:
        # Other machines write to the same location, so a cached listing would be stale.
        path = UPath(location, use_listings_cache=False)
        path.fs  # noqa: B018 (loads the driver)
    except (ImportError, ValueError) as error:
        raise SettingsError(
            redact_secrets(f"{location} cannot be opened: {error}. ")
            + "Check the URL's scheme. For s3://, run pip install '.[s3]' in a clone."
        ) from None
    try:
        path.exists()
    except Exception as error:  # Each driver has different exception types.
        raise WorkspaceError(
            redact_secrets(
                f"Cannot reach {location}: {error}. Check the address and the credentials."
            )
        ) from error
    return path


def resolve_source(source: Any) -> Any:
    """Return the path `source` as a string that does not depend on the working directory.

    A data frame or `table:NAME` is returned unchanged. Raise `CatalogueError` if the path does
    not exist.
    """
    from upath import UPath

    if not isinstance(source, str | PathLike | UPath):
        return source
    location = str(source)
    if location.startswith("table:"):
        return location
    path = resolve_location(location)
    if path.protocol in LOCAL_PROTOCOLS:
        path = path.absolute()
    if not path.exists():
        raise CatalogueError(
            f"There is no file or directory {redact_secrets(location)}. Check the name."
        )
    return str(path)
