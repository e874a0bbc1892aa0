"""Chromium, with a page on the real server."""

import pytest
from playwright.sync_api import expect, sync_playwright

from rulegen.review.web.access import AccessPolicy
from rulegen.store import accounts
from tests.review.web.browser_input import FETCH_GATE_SCRIPT

CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
]
PASSWORD = "a long password"
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser(require_program):
    path = require_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_ARGUMENTS)


@pytest.fixture
def page(browser):
    """A page that fails the test on a dialog, a script error, or a request to another site."""
    errors = []
    with browser.new_context(locale="en-GB") as context:
        context.add_init_script(FETCH_GATE_SCRIPT)
        page = context.new_page()
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "console", lambda message: "Security" in message.text and errors.append(message.text)
        )
        page.on(
            "request", lambda request: "//127.0.0.1:" in request.url or errors.append(request.url)
        )
        yield page
    assert errors == []


@pytest.fixture
def base_url(shop, start_server, page):
    base_url = start_server(shop.snapshot_cache, AccessPolicy(local_reviewer="ana"))
    page.goto(base_url)
    return base_url


@pytest.fixture
def use_postgres(postgres_url, monkeypatch):
    """Makes `shop` use PostgreSQL. A test must request it before `shop`."""
    monkeypatch.setenv("RULEGEN_STORE_URL", postgres_url)


@pytest.fixture
def account_repository(shop, monkeypatch):
    fast_hasher = accounts.PasswordHasher(time_cost=1, memory_cost=64, parallelism=1)
    monkeypatch.setattr(accounts, "_hasher", fast_hasher)
    account_repository = accounts.AccountRepository(shop.store.database)
    account_repository.set_password("ana", PASSWORD)
    return account_repository
