"""Password authentication: the routes that sign in and sign out."""

import re
import time
from collections import deque
from datetime import timedelta
from typing import Annotated

import anyio
from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from rulegen.review.web.context import CookiePurpose, RequestContext
from rulegen.store.accounts import MAX_NAME_LENGTH, SESSION_LIFETIME
from rulegen.text.normalisation import clean_text

MAX_LOGIN_FAILURES = 10
MAX_ACCOUNT_LOGIN_FAILURES = 50
FAILURE_WINDOW_SECONDS = 300
DEVICE_COOKIE_LIFETIME = timedelta(days=365)

# Prevents an open redirect after signing in.
_LOCAL_URL_PATTERN = re.compile(r"/(?:[a-z][\w/]*)?(?:\?[\w%&=+.~-]*)?", re.ASCII)

router = APIRouter()


class LoginRateLimiter:
    """Limits failed logins per client and name, and per name, in a sliding window.

    A client is an address, or the device cookie of a browser that has signed in under that name
    before (OWASP, "Slow Down Online Guessing Attacks with Device Cookies"). Other clients'
    failures never block such a browser. `lock` serialises password checks, since each takes 64 MB.
    """

    def __init__(self) -> None:
        self.lock = anyio.Lock()
        self._failures: deque[tuple[float, str, str]] = deque()

    def is_blocked(self, name: str, client: str, is_known_device: bool) -> bool:
        """Return whether `client` may not try another password for `name`."""
        while self._failures and self._failures[0][0] < time.monotonic() - FAILURE_WINDOW_SECONDS:
            self._failures.popleft()
        clients = [failure[2] for failure in self._failures if failure[1] == name]
        return clients.count(client) >= MAX_LOGIN_FAILURES or (
            not is_known_device and len(clients) >= MAX_ACCOUNT_LOGIN_FAILURES
        )

    def record_failure(self, name: str, client: str) -> None:
        self._failures.append((time.monotonic(), name, client))


@router.get("/sign-in")
def show_sign_in_form(
    request: Request, redirect_url: Annotated[str, Query(alias="then")] = "/"
) -> Response:
    context = RequestContext(request)
    if not context.access.requires_password:
        return RedirectResponse("/", 303)
    return context.render_page("sign_in", redirect_url=redirect_url, name="", error="")


@router.post("/sign-in")
async def sign_in(
    request: Request,
    name: Annotated[str, Form(max_length=MAX_NAME_LENGTH)] = "",
    password: Annotated[str, Form()] = "",
    redirect_url: Annotated[str, Form(alias="then")] = "/",
) -> Response:
    """Verify `password` for `name`, set the session cookie and redirect to `redirect_url`."""
    context, name = RequestContext(request), clean_text(name)
    rate_limiter: LoginRateLimiter = request.app.state.login_rate_limiter
    accounts, client = context.accounts, context.get_cookie("device")
    is_known_device = await anyio.to_thread.run_sync(accounts.is_device_token, name, client)
    if not is_known_device:
        forwarded_for = ",".join(request.headers.getlist("x-forwarded-for"))
        client = context.access.resolve_client_address(context.client_address, forwarded_for)
    async with rate_limiter.lock:
        if rate_limiter.is_blocked(name, client, is_known_device):
            error = context.translate("Too many wrong passwords. Try again in five minutes.")
            return context.render_page(
                "sign_in", 429, redirect_url=redirect_url, name=name, error=error
            )
        token = await anyio.to_thread.run_sync(accounts.sign_in, name, password)
        if token is None:
            rate_limiter.record_failure(name, client)
            error = context.translate("Wrong name or password.")
            return context.render_page(
                "sign_in", 401, redirect_url=redirect_url, name=name, error=error
            )
    response = RedirectResponse(
        redirect_url if _LOCAL_URL_PATTERN.fullmatch(redirect_url) else "/", 303
    )
    device_token = await anyio.to_thread.run_sync(accounts.create_device_token, name)
    _set_cookie(context, response, "session", token, SESSION_LIFETIME)
    _set_cookie(context, response, "device", device_token, DEVICE_COOKIE_LIFETIME)
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    context = RequestContext(request)
    context.accounts.sign_out(context.get_cookie("session"))
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(context.get_cookie_name("session"))
    return response


def _set_cookie(
    context: RequestContext,
    response: Response,
    purpose: CookiePurpose,
    value: str,
    lifetime: timedelta,
) -> None:
    response.set_cookie(
        context.get_cookie_name(purpose),
        value,
        max_age=int(lifetime.total_seconds()),
        httponly=True,
        samesite="lax",
        # If a proxy terminates TLS, only the Origin header shows it.
        secure=context.request.headers.get("origin", "").startswith("https:"),
    )
