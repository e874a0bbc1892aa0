"""Rejects unknown-host, cross-site and oversized requests, and sets the security headers."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rulegen.i18n.messages import LocalisedMessage
from rulegen.review.web.access import AccessPolicy, parse_hostname
from rulegen.review.web.context import select_language

MAX_REQUEST_BODY_BYTES = 10 * 2**20

_SECURITY_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    # The back button must not display an outdated status.
    "cache-control": "no-store",
}


class SecurityMiddleware:
    def __init__(self, app: ASGIApp, access: AccessPolicy) -> None:
        self.app = app
        self.access = access
        self.headers = dict(_SECURITY_HEADERS)
        if access.shows_pictures:
            self.headers["content-security-policy"] += "; img-src 'self' http: https:"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                response_headers = MutableHeaders(scope=message)
                for name, value in self.headers.items():
                    response_headers.setdefault(name, value)
            await send(message)

        error_response = self._validate_request(scope) if scope["type"] == "http" else None
        await (error_response or self.app)(scope, receive, send_with_headers)

    def _validate_request(self, scope: Scope) -> Response | None:
        """Return an error response if the headers in `scope` are not acceptable, or else None."""
        request = Request(scope)
        headers = request.headers

        def build_response(message: LocalisedMessage, status_code: int) -> Response:
            return PlainTextResponse(message.render(select_language(request)), status_code)

        if parse_hostname(headers.get("host", "")) not in self.access.allowed_hosts:
            message = LocalisedMessage(
                "Unknown host. To serve this name, start `rulegen review` with --allow-host."
            )
            return build_response(message, 400)
        if scope["method"] in ("GET", "HEAD"):
            return None
        if _is_cross_site(headers):
            return build_response(LocalisedMessage("Posts from other sites are refused."), 403)
        if "transfer-encoding" in headers:
            return build_response(LocalisedMessage("A post needs a Content-Length."), 411)
        if int(headers.get("content-length", 0)) > MAX_REQUEST_BODY_BYTES:
            size = MAX_REQUEST_BODY_BYTES // 2**20
            return build_response(LocalisedMessage("The limit is {size} MB.", size=size), 413)
        return None


def _is_cross_site(headers: Headers) -> bool:
    """Return whether `headers` are those of a cross-site request (CSRF).

    Browsers send `Sec-Fetch-Site` or `Origin` with every POST, and a page can forge neither.
    """
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != headers["host"].lower()
