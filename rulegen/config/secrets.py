"""Redacts the passwords and tokens in URLs, for files and messages."""

import re

REDACTED = "***"
"""Stored in run manifests, so the value must not change."""

_PASSWORD_PATTERN = re.compile(r"(://[^\s:/@]*:)[^\s/]*@")
# In other schemes a user name without a password can be a container or a database role.
_HTTP_TOKEN_PATTERN = re.compile(r"(?i)(https?://)[^\s:/@?#]+@")
_SECRET_NAMES = "password|passwd|pass|pwd|auth|secret|token|signature|sig|credential|key"
_SECRET_PARAMETER_PATTERN = re.compile(rf"(?i)([?&;][\w.-]*(?:{_SECRET_NAMES})=)[^\s&;]+")


def redact_secrets(text: str) -> str:
    """Return `text` with `REDACTED` for each password or token in a URL."""
    for pattern in (_PASSWORD_PATTERN, _HTTP_TOKEN_PATTERN):
        text = pattern.sub(rf"\1{REDACTED}@", text)
    return _SECRET_PARAMETER_PATTERN.sub(rf"\1{REDACTED}", text)


def has_redacted_secret(url: str | None) -> bool:
    """Return whether `redact_secrets` has removed a password or a token from `url`."""
    return url is not None and "://" in url and REDACTED in url
