"""Sign-in behind a real nginx, on PostgreSQL. Clients connect from different loopback addresses."""

import socket
import subprocess
from contextlib import ExitStack

import httpx
import pytest

from rulegen.review.web.access import build_access_policy
from rulegen.review.web.authentication import MAX_LOGIN_FAILURES
from tests.review.web.test_access import post_approval, sign_in

NGINX_CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass {upstream_url};
            proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
        }}
    }}
}}
"""


@pytest.fixture
def connect(use_postgres, shop, account_repository, start_server, require_program, tmp_path):
    """A function that returns a client of the proxy, with a given source address."""
    access = build_access_policy("127.0.0.1", "", True, proxy_addresses=["127.0.0.1"])
    upstream_url = start_server(shop.snapshot_cache, access)
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    configuration_path = tmp_path / "nginx.conf"
    configuration_path.write_text(NGINX_CONFIGURATION.format(port=port, upstream_url=upstream_url))
    command = [require_program("nginx"), "-p", tmp_path, "-c", configuration_path, "-e", "stderr"]
    with ExitStack() as stack:
        stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)

        def create_client(source_address, **headers):
            # The retries wait for nginx to listen.
            transport = httpx.HTTPTransport(local_address=source_address, retries=7)
            base_url = f"http://127.0.0.1:{port}"
            client = httpx.Client(
                base_url=base_url,
                transport=transport,
                headers={"origin": base_url, **headers},
                timeout=60,
            )
            return stack.enter_context(client)

        yield create_client


def test_sign_in_decide_and_sign_out_through_the_proxy(connect, shop):
    client = connect("127.0.0.2")
    assert client.get("/overview").headers["location"] == "/sign-in?then=%2Foverview"
    assert sign_in(client, then="/overview").headers["location"] == "/overview"
    assert post_approval(client, shop).status_code == 200
    assert not shop.store.database.is_sqlite
    assert shop.store.reviews.list_decisions(shop.rule_ids["wool"])[0].reviewer == "ana"
    client.post("/sign-out")
    assert post_approval(client, shop).status_code == 401


def test_wrong_passwords_block_only_their_own_address(connect):
    client = connect("127.0.0.2")
    for _ in range(MAX_LOGIN_FAILURES):
        assert sign_in(client, "wrong").status_code == 401
    assert sign_in(client).status_code == 429
    assert sign_in(connect("127.0.0.2", **{"x-forwarded-for": "127.0.0.9"})).status_code == 429
    assert sign_in(connect("127.0.0.3")).status_code == 303
