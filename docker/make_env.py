"""python docker/make_env.py CATALOGUE: writes docker/.env, with new passwords and keys."""

import argparse
import base64
import secrets
from pathlib import Path

PASSWORDS = [
    "AIRFLOW_PASSWORD",
    "REVIEW_PASSWORD",
    "POSTGRES_PASSWORD",
    "AIRFLOW_DATABASE_PASSWORD",
    "RULEGEN_DATABASE_PASSWORD",
]
KEYS = ["AIRFLOW_JWT_SECRET", "AIRFLOW_SECRET_KEY"]


def generate_variables(catalogue: Path) -> dict[str, str]:
    """Return the Compose variables: the location of `catalogue`, and random secrets."""
    values = {"CATALOGUE_FOLDER": str(catalogue.parent), "CATALOGUE_NAME": catalogue.name}
    # Hexadecimal, so that they need no escaping in a URL or in JSON.
    values |= {name: secrets.token_hex(16) for name in PASSWORDS}
    values |= {name: secrets.token_hex(64) for name in KEYS}
    values["AIRFLOW_FERNET_KEY"] = base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()
    return values


def quote_value(value: str) -> str:
    """Return `value` as a double-quoted literal for a Compose .env file."""
    for character in '\\"$':
        value = value.replace(character, f"\\{character}")
    return f'"{value}"'


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalogue", type=Path, help="The containers can read its whole directory.")
    catalogue, env_path = parser.parse_args().catalogue.absolute(), Path(__file__).with_name(".env")
    if not catalogue.exists():
        parser.error(f"There is no file or directory {catalogue}.")
    if env_path.exists():
        parser.error(f"{env_path} exists, and the databases keep its passwords. Edit it instead.")
    env_path.touch(mode=0o600)
    env_path.write_text(
        "".join(
            f"{name}={quote_value(value)}\n"
            for name, value in generate_variables(catalogue).items()
        ),
        "utf-8",
    )
    print(f"Wrote {env_path}. Sign in as admin, with its AIRFLOW_PASSWORD or REVIEW_PASSWORD.")
