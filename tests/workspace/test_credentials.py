"""A password in the URL of a run's input is used, and stored nowhere."""

import base64
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rulegen.config.loading import load_settings
from rulegen.config.secrets import redact_secrets
from rulegen.errors import CatalogueError
from rulegen.pipeline.inspection import inspect_catalogue
from rulegen.workspace import Workspace
from tests.sample_catalogue import FAST_OPTIONS, make_products, write_jsonl

PASSWORD = "open-sesame"


class AuthenticatingHandler(SimpleHTTPRequestHandler):
    def send_head(self):
        expected = "Basic " + base64.b64encode(f"shop:{PASSWORD}".encode()).decode()
        if self.headers["Authorization"] != expected:
            return self.send_error(401)
        return super().send_head()

    def log_message(self, *_):
        pass


@pytest.fixture
def base_url(tmp_path):
    """Serve `products.jsonl` and `links.csv` on loopback, behind basic authentication."""
    write_jsonl(
        tmp_path / "products.jsonl", [product | {"scenes": []} for product in make_products()]
    )
    rows = [
        f"{product['id']},{scene}\n" for product in make_products() for scene in product["scenes"]
    ]
    (tmp_path / "links.csv").write_text("id,scene\n" + "".join(rows))
    handler = partial(AuthenticatingHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://shop:{PASSWORD}@127.0.0.1:{server.server_port}"
        server.shutdown()


def find_files_with_password(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return [path for path in paths if PASSWORD.encode() in path.read_bytes()]


def test_a_run_stores_and_prints_no_password(cli, base_url):
    links_option = f"--links={base_url}/links.csv"
    output = cli("run", f"{base_url}/products.jsonl", links_option, *FAST_OPTIONS, "--format=json")
    assert json.loads(output.out)["labelled"] == 400
    assert PASSWORD not in output.out + output.err
    assert find_files_with_password(cli.workspace) == []


@pytest.mark.parametrize("links_source", ["option", "config"])
def test_a_stage_gets_the_secrets_again(cli, base_url, tmp_path, monkeypatch, links_source):
    catalogue_url, links_url = f"{base_url}/products.jsonl", f"{base_url}/links.csv"
    cli("run", catalogue_url, "--links", links_url, "--run-id=staged", "--create-only")
    prepare_command = ["stage", "prepare", "--run-id=staged"]
    assert "RULEGEN_CATALOGUE" in cli.expect_error(*prepare_command)
    monkeypatch.setenv("RULEGEN_CATALOGUE", catalogue_url)
    assert "--set catalogue.links=URL" in cli.expect_error(*prepare_command)
    other_option = f"--set=catalogue.links={base_url}/other.csv"
    assert "has its settings already" in cli.expect_error(*prepare_command, other_option)

    if links_source == "option":
        cli(*prepare_command, f"--set=catalogue.links={links_url}")
    else:
        (tmp_path / "settings.toml").write_text(f'[catalogue]\nlinks = "{links_url}"\n')
        monkeypatch.setenv("RULEGEN_CONFIG", str(tmp_path / "settings.toml"))
        cli(*prepare_command)
    assert cli.read_run_file("staged", "summary.json")["labelled"] == 400
    assert find_files_with_password(cli.workspace) == []


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://token@shop.example/a.csv", "https://***@shop.example/a.csv"),
        ("https://shop.example/a.csv?user=a&pwd=b", "https://shop.example/a.csv?user=a&pwd=***"),
        ("https://shop.example/a@b.csv", "https://shop.example/a@b.csv"),
        ("abfs://container@account/a.csv", "abfs://container@account/a.csv"),
    ],
)
def test_only_secrets_are_redacted(url, expected):
    assert redact_secrets(url) == expected


def test_inspect_and_reading_errors_show_no_password(cli, base_url, tmp_path):
    catalogue_path, links_url = tmp_path / "products.jsonl", f"{base_url}/links.csv"
    config_path = tmp_path / "written.toml"
    cli("inspect", catalogue_path, "--links", links_url, "--write-config", config_path)
    assert PASSWORD not in config_path.read_text()

    (tmp_path / "links.csv").write_text("\n\n")
    settings = load_settings(overrides={"catalogue.links": links_url})
    with pytest.raises(CatalogueError, match=r"links\.csv") as raised:
        inspect_catalogue(Workspace(cli.workspace), str(catalogue_path), settings)
    assert PASSWORD not in str(raised.value)
