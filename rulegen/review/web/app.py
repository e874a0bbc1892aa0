"""Creates the FastAPI application and its uvicorn server."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import get_args

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from rulegen.errors import ConflictError, RulegenError, SettingsError, WorkspaceError
from rulegen.i18n.messages import Language, LocalisedError, ResourceNotFoundError, load_translations
from rulegen.i18n.patterns import translate_text
from rulegen.review.label_status import LabelQueueCache
from rulegen.review.preloading import Preloader
from rulegen.review.snapshot import SnapshotCache
from rulegen.review.web import (
    actions,
    answers,
    authentication,
    editor,
    label_pages,
    new_scene_pages,
    product_pages,
    rule_pages,
)
from rulegen.review.web.access import AccessPolicy
from rulegen.review.web.context import AuthenticationError, RequestContext
from rulegen.review.web.middleware import SecurityMiddleware
from rulegen.review.web.rendering import build_url, get_template_environment

_ERROR_STATUS_CODES = {
    AuthenticationError: 401,
    ResourceNotFoundError: 404,
    ConflictError: 409,
    RulegenError: 400,
}


def create_app(
    snapshot_cache: SnapshotCache, access: AccessPolicy, preloads: bool = False
) -> FastAPI:
    """Return the ASGI application that serves `snapshot_cache` under the policy `access`.

    With `preloads`, a `Preloader` runs while the application does.
    """
    label_queue_cache = LabelQueueCache(snapshot_cache)

    @asynccontextmanager
    async def run_preloader(_: FastAPI) -> AsyncIterator[None]:
        with Preloader(snapshot_cache, label_queue_cache):
            yield

    # FastAPI's documentation pages load files from the internet.
    app = FastAPI(openapi_url=None, lifespan=run_preloader if preloads else None)
    app.state.snapshot_cache = snapshot_cache
    app.state.label_queue_cache = label_queue_cache
    app.state.access = access
    app.state.login_rate_limiter = authentication.LoginRateLimiter()
    app.add_middleware(SecurityMiddleware, access=access)
    # `label_pages` precedes `product_pages`, one of whose paths it specialises.
    page_modules = rule_pages, label_pages, new_scene_pages, product_pages, editor
    for module in (authentication, *page_modules, actions, answers):
        app.include_router(module.router)
    app.add_route("/health", lambda _: PlainTextResponse("ok"))
    app.mount("/static", StaticFiles(packages=[(str(__package__), "static")]))
    for error_type in (RulegenError, RequestValidationError, HTTPException):
        app.add_exception_handler(error_type, _handle_error)
    return app


def create_listening_socket(host: str, port: int) -> socket.socket:
    """Return a TCP socket that listens on `host` and `port`, or raise `SettingsError`."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=512)
    except OSError as error:
        raise SettingsError(
            f"Cannot listen on {host}, port {port}: {error.strerror or error}. "
            "Choose another with --port or --host."
        ) from None
    # Connections inherit this. With Nagle's algorithm, each body waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_server(
    snapshot_cache: SnapshotCache, access: AccessPolicy, preloads: bool = False
) -> uvicorn.Server:
    """Return a server for `create_app`, after loading the snapshot, translations and templates."""
    with suppress(ResourceNotFoundError):
        snapshot_cache.get_snapshot()
    for language in get_args(Language):
        load_translations(language)
        environment = get_template_environment(language)
        for name in environment.list_templates():
            environment.get_template(name)
    # Proxy authentication needs the socket's peer address, not X-Forwarded-For.
    settings = uvicorn.Config(
        create_app(snapshot_cache, access, preloads),
        proxy_headers=False,
        log_level="warning",
        ws="none",
    )
    return uvicorn.Server(settings)


def _handle_error(request: Request, error: Exception) -> Response:
    """Return `error` as JSON for an API `request`, or else as an error page or a redirect."""
    context = RequestContext(request)
    if isinstance(error, RulegenError):
        status_code = next(
            status_code
            for error_type, status_code in _ERROR_STATUS_CODES.items()
            if isinstance(error, error_type)
        )
        if isinstance(error, WorkspaceError) and error.__cause__:
            status_code = 503
        message = (
            error.message.render(context.language)
            if isinstance(error, LocalisedError)
            else translate_text(str(error), context.language)
        )
    elif isinstance(error, RequestValidationError) and request.method != "GET":
        first_error = error.errors()[0]
        field = ascii(first_error["loc"][-1]).strip("'")
        status_code = 422
        message = context.translate("The request has an invalid value in “{field}”.", field=field)
        if context.language == "en":
            message += f" {first_error['msg']}."
    else:
        status_code, message = (
            getattr(error, "status_code", 404),
            context.translate("There is no such page."),
        )
    if request.url.path.startswith("/api/"):
        return JSONResponse({"message": message}, status_code)
    if isinstance(error, AuthenticationError) and context.access.requires_password:
        requested_url = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        return RedirectResponse(
            build_url("/sign-in", then=requested_url if requested_url != "/" else ""), 303
        )
    return context.render_page(
        "error",
        status_code,
        message=message,
        has_queue_link=not isinstance(error, AuthenticationError),
    )
