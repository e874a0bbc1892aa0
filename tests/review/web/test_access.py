"""Host checks, CSRF protection, authentication and accounts."""

import io
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient

from rulegen.cli import main
from rulegen.errors import RulegenError, SettingsError
from rulegen.review.snapshot import SnapshotCache
from rulegen.review.web.access import AccessPolicy, build_access_policy
from rulegen.review.web.app import create_app, create_listening_socket
from rulegen.review.web.authentication import MAX_ACCOUNT_LOGIN_FAILURES, MAX_LOGIN_FAILURES
from rulegen.store import Store, accounts, schema
from rulegen.store.records import get_utc_now
from tests.review.web.conftest import PASSWORD


def post_approval(client, shop, **headers):
    decision = {"choice": "approve", "revisions": {shop.rule_ids["wool"]: 0}}
    return client.post("/api/decide", json=decision, headers=headers)


def get_session_token(response):
    (token,) = (value for name, value in response.cookies.items() if "session" in name)
    return token


def sign_in(client, password=PASSWORD, **fields):
    form = {"name": "ana", "password": password, **fields}
    return client.post("/sign-in", data=form, follow_redirects=False)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "shop.example"])
def test_non_loopback_host_requires_authentication(host):
    with pytest.raises(SettingsError, match="must sign in"):
        build_access_policy(host, "ana", has_accounts=False)
    assert build_access_policy(host, "ana", has_accounts=True).requires_password


def test_only_loopback_allows_unauthenticated_access():
    assert build_access_policy("127.0.0.1", "ana", False).local_reviewer == "ana"
    assert build_access_policy("::1", "ana", False).local_reviewer == "ana"
    assert build_access_policy("127.0.0.1", "ana", True).requires_password
    with pytest.raises(SettingsError, match="must sign in"):
        build_access_policy("127.0.0.1", "ana", False, allowed_hosts=["rules.example"])


def test_command_validates_access_policy_before_listening(shop, capsys):
    arguments = ["review", "--allow-host", "rules.example", "--workspace", shop.workspace.location]
    assert main(arguments) == 1
    assert "rulegen accounts add" in capsys.readouterr().err


def test_port_in_use_raises_settings_error():
    with (
        create_listening_socket("127.0.0.1", 0) as listener,
        pytest.raises(SettingsError, match="--port"),
    ):
        create_listening_socket("127.0.0.1", listener.getsockname()[1])


def test_unknown_hosts_are_refused(shop):
    access = build_access_policy("127.0.0.1", "", True, allowed_hosts=["https://Rules.example/"])
    client = shop.create_client(access=access)
    allowed_hosts = ["localhost:8000", "127.0.0.1", "[::1]:8000", "rules.example"]
    for host in [*allowed_hosts, "other.example", "localhost.other.example", ""]:
        response = client.get("/health", headers={"host": host})
        assert response.status_code == (200 if host in allowed_hosts else 400), host


def test_cross_site_posts_are_refused(shop):
    client = shop.create_client()
    for headers in (
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"origin": "http://other.example"},
        {"origin": "http://localhost:9000"},
        {"origin": "null"},
    ):
        assert post_approval(client, shop, **headers).status_code == 403
    assert shop.get_rule("wool").status == "candidate"
    assert post_approval(client, shop, origin="http://localhost").status_code == 200


def test_oversized_and_chunked_posts_are_refused(shop):
    client = shop.create_client()
    assert client.post("/api/import", content=bytes(11 * 2**20)).status_code == 413
    assert client.post("/api/import", content=iter([b"no length"])).status_code == 411


def test_every_route_requires_authentication(shop, account_repository):
    client, route_count = shop.create_client(access=AccessPolicy()), 0
    path_parameters = {"rule_id": shop.rule_ids["wool"], "direction": "next", "kind": "right"}
    for path, methods in client.app.openapi()["paths"].items():
        for method in methods if not path.startswith("/sign-") else []:
            response = client.request(
                method, path.format(**path_parameters), follow_redirects=False
            )
            assert response.status_code == 401 or response.headers["location"].startswith(
                "/sign-in"
            )
            route_count += 1
    assert route_count > 15


def test_decision_is_attributed_to_session_user(shop, account_repository):
    client = shop.create_client(access=AccessPolicy())
    assert sign_in(client, "wrong").status_code == 401
    assert sign_in(client, name="nobody").status_code == 401
    response = sign_in(client, then="/overview")
    assert response.headers["location"] == "/overview"
    assert "HttpOnly" in response.headers["set-cookie"]
    assert post_approval(client, shop).status_code == 200
    assert shop.store.reviews.list_decisions(shop.rule_ids["wool"])[0].reviewer == "ana"
    with shop.store.database.begin_read() as connection:
        tables = (schema.accounts, schema.sessions)
        stored_text = str([connection.execute(table.select()).all() for table in tables])
    assert PASSWORD not in stored_text
    assert get_session_token(client) not in stored_text


@pytest.mark.parametrize("cause", ["sign out", "new password", "removal", "age"])
def test_session_is_invalidated(shop, account_repository, cause, monkeypatch):
    client = shop.create_client(access=AccessPolicy())
    token = get_session_token(sign_in(client))
    assert account_repository.get_session_user(token) == "ana"
    expiry_time = get_utc_now() + timedelta(days=8)
    {
        "sign out": lambda: client.post("/sign-out"),
        "new password": lambda: account_repository.set_password("ana", "another password"),
        "removal": lambda: account_repository.remove("ana"),
        "age": lambda: monkeypatch.setattr(accounts, "get_utc_now", lambda: expiry_time),
    }[cause]()
    assert account_repository.get_session_user(token) is None


def test_sign_in_is_not_an_open_redirect(shop, account_repository):
    client = shop.create_client(access=AccessPolicy())
    for redirect_url in ("//other.example", "https://other.example", "/\\other.example"):
        assert sign_in(client, then=redirect_url).headers["location"] == "/"


def test_failed_logins_are_rate_limited(shop, account_repository):
    client = shop.create_client(access=AccessPolicy())
    for _ in range(MAX_LOGIN_FAILURES):
        assert sign_in(client, "wrong").status_code == 401
    assert sign_in(client).status_code == 429


def test_guesses_from_many_addresses_block_only_unknown_browsers(shop, account_repository):
    client = shop.create_client(access=build_access_policy("127.0.0.1", "", True))
    sign_in(client)
    client.post("/sign-out")
    ((cookie_name, device_token),) = client.cookies.items()
    client.cookies.clear()
    for index in range(MAX_ACCOUNT_LOGIN_FAILURES):
        client.headers["x-forwarded-for"] = f"192.0.2.{index}"
        assert sign_in(client, "wrong").status_code == 401
    assert sign_in(client).status_code == 429
    client.headers["cookie"] = f"{cookie_name}=x{device_token}"
    assert sign_in(client).status_code == 429
    client.headers["cookie"] = f"{cookie_name}={device_token}"
    assert sign_in(client).status_code == 303
    statuses = [sign_in(client, "wrong").status_code for _ in range(MAX_LOGIN_FAILURES + 1)]
    assert statuses == [401] * MAX_LOGIN_FAILURES + [429]


@pytest.mark.parametrize(
    ("peer_address", "forwarded_for", "expected"),
    [
        ("192.0.2.1", "198.51.100.1, 198.51.100.2", "198.51.100.2"),
        ("192.0.2.1", "198.51.100.1:4000, 192.0.2.2", "198.51.100.1"),
        ("192.0.2.1", "198.51.100.1, unknown", "192.0.2.1"),
        ("192.0.2.1", "", "192.0.2.1"),
        ("192.0.2.99", "198.51.100.1", "192.0.2.99"),
    ],
)
def test_forwarded_address_is_read_only_from_trusted_proxies(peer_address, forwarded_for, expected):
    access = build_access_policy("127.0.0.1", "", True, proxy_addresses=["192.0.2.0/28"])
    assert access.resolve_client_address(peer_address, forwarded_for) == expected


@pytest.mark.parametrize("other_url", ["http://localhost", "http://localhost:8001"])
def test_two_shops_on_one_host_keep_separate_sessions(
    shop, account_repository, tmp_path, other_url
):
    client = shop.create_client(access=AccessPolicy())
    with Store(tmp_path / "other.sqlite") as other_store:
        accounts.AccountRepository(other_store.database).set_password("ana", PASSWORD)
        if other_url != client.base_url:  # Two containers may have the same store address.
            other_store.database.name = shop.store.database.name
        other_app = create_app(SnapshotCache(shop.workspace, other_store), AccessPolicy())
        other_client = TestClient(other_app, base_url=other_url, cookies=client.cookies.jar)
        assert sign_in(client).status_code == sign_in(other_client).status_code == 303
        assert len(client.cookies) == 4
        other_client.post("/sign-out")
    assert post_approval(client, shop).status_code == 200


def test_proxy_header_is_trusted_only_from_proxy_address(shop):
    access = build_access_policy("127.0.0.1", "", False, None, "X-User", ["192.0.2.0/28"])
    user = {"x-user": "小林".encode()}
    untrusted_client = shop.create_client(access=access, client_address="192.0.2.99")
    assert (
        post_approval(
            untrusted_client, shop, **user, **{"x-forwarded-for": "192.0.2.1"}
        ).status_code
        == 401
    )
    proxy = shop.create_client(access=access, client_address="192.0.2.1")
    assert post_approval(proxy, shop).status_code == 401
    assert proxy.get("/", headers=[("x-user", "ana"), ("x-user", "bo")]).status_code == 401
    assert post_approval(proxy, shop, **user).status_code == 200
    assert shop.store.reviews.list_decisions(shop.rule_ids["wool"])[0].reviewer == "小林"


def test_accounts_command_adds_removes_and_lists(shop, account_repository, monkeypatch, capsys):
    options = ["--workspace", shop.workspace.location]
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{PASSWORD}\r\n"))
    assert main(["accounts", "add", "bo", "--password-stdin", *options]) == 0
    assert account_repository.sign_in("bo", PASSWORD)
    assert main(["accounts", "remove", "ana", *options]) == 0
    assert main(["accounts", "remove", "ana", *options]) == 1
    assert main(["accounts", "list", "--format", "csv", *options]) == 0
    assert [line.split(",")[0] for line in capsys.readouterr().out.splitlines()] == ["name", "bo"]
    with pytest.raises(RulegenError, match="at least 10"):
        account_repository.set_password("cy", "short")


@pytest.fixture
def add_account(shop, account_repository, monkeypatch):
    def run_command(name, password, *options, workspace=shop.workspace.location):
        monkeypatch.setattr("sys.stdin", io.StringIO(password))
        return main(
            ["accounts", "add", name, "--password-stdin", "--workspace", workspace, *options]
        )

    return run_command


def test_password_is_replaced_only_on_request(add_account, account_repository, capsys):
    token = account_repository.sign_in("ana", PASSWORD)
    assert add_account("ana", "another password") == 1
    assert "--replace" in capsys.readouterr().err
    assert add_account("ana", PASSWORD) == add_account("ana", PASSWORD, "--replace") == 0
    assert account_repository.get_session_user(token) == "ana"
    assert add_account("ana", "another password", "--replace") == 0
    assert account_repository.sign_in("ana", "another password")
    assert account_repository.get_session_user(token) is None


def test_adding_an_account_creates_no_workspace(add_account, tmp_path):
    assert add_account("bo", PASSWORD, workspace=str(tmp_path / "mistyped")) == 1
    assert not (tmp_path / "mistyped").exists()


def test_every_accepted_name_can_sign_in(add_account, shop):
    client = shop.create_client(access=AccessPolicy())
    for name in ("bo  li", "Jose\u0301", "bo\u200b", "bo\u00a0li", " bo", "", "x" * 101):
        assert add_account(name, PASSWORD) == 1, name
    for name in ("bo li", "José", "小林", "x" * 100):
        assert add_account(name, PASSWORD) == 0
        assert sign_in(client, name=name).status_code == 303
