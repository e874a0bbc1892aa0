"""`rulegen review`: starts the review app."""

import gc
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

import typer

from rulegen.cli.options import ReviewerOption, WorkspaceOption, open_store
from rulegen.console import print_status
from rulegen.workspace import Workspace


def _build_server_option(name: str, metavar: str | None, description: str) -> Any:
    variable = "RULEGEN_REVIEW_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", metavar=metavar, envvar=variable, help=description)


def serve_review_app(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")
    ] = 8000,
    host: Annotated[
        str,
        _build_server_option(
            "host", "ADDRESS", "Where to listen. Off loopback, people must sign in."
        ),
    ] = "127.0.0.1",
    allowed_hosts: Annotated[
        list[str] | None,
        _build_server_option("allow-host", "NAME", "Another name of the app. Can repeat."),
    ] = None,
    proxy_header: Annotated[
        str | None,
        _build_server_option("proxy-header", "NAME", "The header in which a proxy names the user."),
    ] = None,
    proxy_addresses: Annotated[
        list[str] | None,
        _build_server_option(
            "proxy-address", "NETWORK", "The proxy's address, if not on loopback. Can repeat."
        ),
    ] = None,
    shows_pictures: Annotated[
        bool,
        _build_server_option("pictures", None, "Let browsers load the catalogue's pictures."),
    ] = False,
    reviewer: ReviewerOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Review rules in the browser."""
    from rulegen.review.web.access import build_access_policy
    from rulegen.store.accounts import AccountRepository
    from rulegen.store.reviews import resolve_reviewer_name

    with open_store(workspace) as store:
        has_accounts = bool(AccountRepository(store.database).list_accounts())
        access = build_access_policy(
            host,
            resolve_reviewer_name(reviewer),
            has_accounts,
            allowed_hosts,
            proxy_header,
            proxy_addresses,
        )
        access = replace(access, shows_pictures=shows_pictures)
        from rulegen.review.snapshot import SnapshotCache
        from rulegen.review.web.app import create_listening_socket, create_server

        with create_listening_socket(host, port) as listener:
            server = create_server(
                SnapshotCache(Workspace(workspace), store), access, preloads=True
            )
            url = _format_server_url(host, listener.getsockname()[1])
            reviewer_suffix = f" as {access.local_reviewer}" if access.local_reviewer else ""
            print_status(f"Review{reviewer_suffix} at {url} (Ctrl+C stops it)")
            # Otherwise each full garbage collection scans the loaded libraries during a request.
            gc.freeze()
            with suppress(KeyboardInterrupt):
                server.run([listener])


def _format_server_url(host: str, port: int) -> str:
    """Return the URL at which a local browser reaches a server bound to `host` and `port`."""
    if host in ("0.0.0.0", "::"):
        host = "localhost"
    elif ":" in host:
        host = f"[{host}]"
    return f"http://{host}:{port}/"
