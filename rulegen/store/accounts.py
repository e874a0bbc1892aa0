"""The accounts and sessions of the review app."""

import hashlib
import hmac
import secrets
from datetime import datetime, timedelta

import sqlalchemy as sa
from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

from rulegen.errors import RulegenError
from rulegen.store.database import Database
from rulegen.store.records import get_utc_now
from rulegen.store.schema import accounts, sessions
from rulegen.text.normalisation import clean_text

SESSION_LIFETIME = timedelta(days=7)
MIN_PASSWORD_LENGTH = 10
MAX_NAME_LENGTH = 100

_hasher = PasswordHasher()


class AccountRepository:
    def __init__(self, database: Database) -> None:
        self.database = database

    def set_password(self, name: str, password: str, replace: bool = True) -> None:
        """Create the account `name`, or with `replace` set its `password` and end its sessions."""
        validate_account_name(name)
        if len(password) < MIN_PASSWORD_LENGTH:
            raise RulegenError(f"A password needs at least {MIN_PASSWORD_LENGTH} characters.")
        row = {"name": name, "password_hash": _hasher.hash(password), "set_at": get_utc_now()}
        with self.database.begin_write() as connection:
            if not replace and connection.scalar(_select_password_hash(name)):
                raise build_account_exists_error(name)
            connection.execute(sessions.delete().filter_by(name=name))
            connection.execute(
                self.database.build_upsert(accounts, ["password_hash", "set_at"]), row
            )

    def remove(self, name: str) -> None:
        """Delete the account `name` and its sessions. Its decisions and scores remain."""
        with self.database.begin_write() as connection:
            connection.execute(sessions.delete().filter_by(name=name))
            if not connection.execute(accounts.delete().filter_by(name=name)).rowcount:
                raise RulegenError(f"No account is named {name}. See `rulegen accounts list`.")

    def list_accounts(self) -> dict[str, datetime]:
        """Return the time at which each account's password was set, by name."""
        query = sa.select(accounts.c.name, accounts.c.set_at).order_by(accounts.c.name)
        with self.database.begin_read() as connection:
            return {row.name: row.set_at for row in connection.execute(query)}

    def has_password(self, name: str, password: str) -> bool:
        return _verify_password(self._read_password_hash(name), password)

    def create_device_token(self, name: str) -> str:
        """Return proof that a browser has signed in as `name`, valid until its password changes."""
        return _sign_nonce(secrets.token_urlsafe(12), self._read_password_hash(name) or "")

    def is_device_token(self, name: str, token: str) -> bool:
        """Return whether `token` is a valid result of `create_device_token` for `name`."""
        if not (password_hash := self._read_password_hash(name)):
            return False
        expected = _sign_nonce(token.partition(".")[0], password_hash)
        return hmac.compare_digest(token.encode(), expected.encode())

    def sign_in(self, name: str, password: str) -> str | None:
        """Return a new session token, or None if `name` or `password` is incorrect."""
        password_hash = self._read_password_hash(name)
        if not _verify_password(password_hash, password):
            return None
        token = secrets.token_urlsafe()
        row = {
            "token_hash": _hash_token(token),
            "name": name,
            "expires_at": get_utc_now() + SESSION_LIFETIME,
        }
        with self.database.begin_write() as connection:
            if connection.scalar(_select_password_hash(name)) != password_hash:
                return None
            connection.execute(sessions.delete().where(sessions.c.expires_at < get_utc_now()))
            connection.execute(sessions.insert(), row)
        return token

    def get_session_user(self, token: str) -> str | None:
        """Return the account name of the unexpired session `token`, if there is one."""
        query = sa.select(sessions.c.name).where(
            sessions.c.token_hash == _hash_token(token), sessions.c.expires_at > get_utc_now()
        )
        with self.database.begin_read() as connection:
            return connection.scalar(query)

    def sign_out(self, token: str) -> None:
        with self.database.begin_write() as connection:
            connection.execute(sessions.delete().filter_by(token_hash=_hash_token(token)))

    def _read_password_hash(self, name: str) -> str | None:
        with self.database.begin_read() as connection:
            return connection.scalar(_select_password_hash(name))


def validate_account_name(name: str) -> None:
    """Raise `RulegenError` unless `name` is unchanged by the sign-in form's `clean_text`."""
    cleaned_name = clean_text(name)
    if not cleaned_name.isprintable() or not 0 < len(cleaned_name) <= MAX_NAME_LENGTH:
        raise RulegenError(f"An account's name has 1 to {MAX_NAME_LENGTH} visible characters.")
    if name != cleaned_name:
        raise RulegenError(
            f"The name {name!a} could not sign in: it has extra spaces, invisible characters or "
            f"separate accent marks. Use '{cleaned_name}'."
        )


def build_account_exists_error(name: str) -> RulegenError:
    return RulegenError(
        f"The account {name} exists, and nothing was changed. To replace its password and sign "
        "it out, add --replace."
    )


def _select_password_hash(name: str) -> sa.Select:
    return sa.select(accounts.c.password_hash).filter_by(name=name)


def _verify_password(password_hash: str | None, password: str) -> bool:
    if password_hash is None:
        _hasher.hash(password)  # Equalises the timing, to prevent user enumeration.
        return False
    try:
        return _hasher.verify(password_hash, password)
    except VerifyMismatchError:
        return False


def _sign_nonce(nonce: str, password_hash: str) -> str:
    """Return `nonce` with its HMAC. The random salt makes `password_hash` a secret key."""
    return f"{nonce}.{hmac.new(password_hash.encode(), nonce.encode(), 'sha256').hexdigest()}"


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
