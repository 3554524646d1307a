"""Decide which requests are served, and add the security headers to every response."""

import base64
import hashlib
import secrets
from typing import Protocol

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK = "127.0.0.1"
# Plotly adds an empty style element, and fills it through the CSS object model.
_EMPTY_HASH = base64.b64encode(hashlib.sha256().digest()).decode()
_POLICY = (
    f"default-src 'none'; script-src 'self'; style-src 'self' 'sha256-{_EMPTY_HASH}'; "
    "img-src 'self' data: blob:; connect-src 'self'; form-action 'self'; base-uri 'none'"
)
_HEADERS = frozendict(
    {
        "Cache-Control": "no-store",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "same-origin",  # with no-referrer, forms would send Origin: null
        "X-Content-Type-Options": "nosniff",
    }
)


class AccessPolicy(Protocol):
    frame_ancestors: str

    def authorise(self, request: Request) -> Response | tuple[str, str]:
        """Return the URL prefix and the path below it, or else the response to send."""
        ...


def is_cross_site(request: Request) -> bool:
    return request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")


def refuse_request(reason: str) -> Response:
    return PlainTextResponse(f"Loadveil refused this request: {reason}.\n", 403)


class LocalAccess:
    """The secret is the first part of every path. A cookie would also reach other local ports."""

    frame_ancestors = "'none'"

    def __init__(self, port: int) -> None:
        self._host = f"{LOOPBACK}:{port}".removesuffix(":80")
        self._secret = secrets.token_urlsafe(24)
        self._launch_token: str | None = None
        self.url = f"http://{self._host}/{self._secret}/"

    def create_launch_url(self) -> str:
        """Return a URL that works once: other users can read a browser's command line."""
        self._launch_token = secrets.token_urlsafe(24)
        return f"http://{self._host}/{self._launch_token}/"

    def authorise(self, request: Request) -> Response | tuple[str, str]:
        if request.headers.getlist("host") != [self._host]:
            return refuse_request("it names another host")
        origin = f"http://{self._host}"
        if request.headers.get("origin", origin) != origin or is_cross_site(request):
            return refuse_request("it comes from another site. Paste the link in the address bar")
        token, _, path = request.scope["path"].removeprefix("/").partition("/")
        if _is_equal(token, self._secret):
            return f"/{self._secret}", f"/{path}"
        if self._launch_token and _is_equal(token, self._launch_token):
            self._launch_token = None
            return RedirectResponse(self.url, 303)
        return refuse_request("it lacks the secret. Open the link that Loadveil printed")


def _is_equal(given: str, expected: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), expected.encode())


class SecurityMiddleware:
    """Passes on only what ``policy`` authorises, with the URL prefix as ``request.state.base``."""

    def __init__(self, app: ASGIApp, policy: AccessPolicy) -> None:
        self._app, self._policy = app, policy
        content_policy = f"{_POLICY}; frame-ancestors {policy.frame_ancestors}"
        self._headers = _HEADERS | {"Content-Security-Policy": content_policy}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in self._headers.items():
                    headers.setdefault(name, value)
            await send(message)

        outcome = self._policy.authorise(Request(scope))
        if isinstance(outcome, Response):
            await outcome(scope, receive, send_with_headers)
        else:
            base, path = outcome
            scope = {**scope, "path": path, "state": {"base": base}}
            await self._app(scope, receive, send_with_headers)
