"""Who may talk to the web server.

A page open in the operator's browser can send requests to loopback. The browser marks them with
``Origin`` or ``Sec-Fetch-Site``; and a page whose own name has been re-pointed at loopback still
sends that name as ``Host``.
"""

import base64
import hmac
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from motewatch.gateway.settings import is_loopback

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Refuses other sites' requests, and those without the token if there is one."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not self._token and not _names_loopback(host):
            reason = "without MOTEWATCH_TOKEN, the gateway answers only to localhost"
            return JSONResponse({"error": reason}, 403)
        if _is_foreign(scope, headers, host):
            return JSONResponse({"error": "requests from other web pages are refused"}, 403)
        if self._token and not hmac.compare_digest(_offered(headers), self._token.encode()):
            reason = "send the token as 'Authorization: Bearer TOKEN', or as the password"
            return JSONResponse({"error": reason}, 401, {"WWW-Authenticate": 'Basic realm="mote"'})
        return None


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _is_foreign(scope: Scope, headers: Headers, host: str) -> bool:
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")
    if origin is not None and origin.partition("://")[2] != host:
        return True
    follows_link = (scope["method"], scope["path"]) == ("GET", "/") and (
        headers.get("sec-fetch-dest") == "document"
    )
    return site not in (None, "same-origin", "none") and not follows_link


def _offered(headers: Headers) -> bytes:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return secret.strip().encode()
    try:
        return base64.b64decode(secret).partition(b":")[2]
    except ValueError:
        return b""
