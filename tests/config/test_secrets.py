"""Passwords and tokens are redacted from URLs."""

from rulegen.config.secrets import redact_secrets


def test_passwords_and_tokens_in_urls_are_redacted():
    redacted = redact_secrets(
        "postgresql://ana:p@ss@db/shop and sc://spark:15002/;token=abc;user_id=x"
    )
    assert redacted == "postgresql://ana:***@db/shop and sc://spark:15002/;token=***;user_id=x"
