"""The gate before every route of every daemon.

It asks for the cluster's token, and keeps web pages of other sites from acting through a user's
browser, which matters most where there is no token.
"""

import hmac
from collections.abc import Callable, Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from howdah_common.errors import Forbidden, HowdahError, Unauthorized
from howdah_common.http.access import is_loopback

WEBHDFS_PREFIX = "/webhdfs/"


def is_token(given: str, token: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), token.encode())


@dataclass(repr=False)  # It holds the token.
class Guard:
    app: ASGIApp
    token: str | None
    open_paths: Collection[str]
    has_session: Callable[[Request], bool]
    refuse: Callable[[Request, HowdahError], Response]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        error = self._objection(request)
        app = self.refuse(request, error) if error else self.app
        await app(scope, receive, send)

    def _objection(self, request: Request) -> HowdahError | None:
        if _is_cross_site(request):
            return Forbidden("A page of another site made this request, so it is refused.")
        if self.token is None:
            # Another site can point its own name at 127.0.0.1, and is then no longer "cross-site".
            host = request.headers.get("host", "").rsplit(":", 1)[0].strip("[]")
            if not is_loopback(host):
                return Forbidden("A cluster without a token answers only as localhost.")
            return None
        if request.scope["path"] in self.open_paths or self._has_token(request, self.token):
            return None
        if self.has_session(request):
            return None
        return Unauthorized(
            "The cluster's token is missing or wrong. It is in the cluster's cluster.json: set "
            "HOWDAH_TOKEN to it, or send it as 'Authorization: Bearer TOKEN'."
        )

    @staticmethod
    def _has_token(request: Request, token: str) -> bool:
        scheme, _, credential = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and is_token(credential, token):
            return True
        return request.scope["path"].startswith(WEBHDFS_PREFIX) and any(
            name.lower() == "delegation" and is_token(value, token)
            for name, value in request.query_params.items()
        )


def _is_cross_site(request: Request) -> bool:
    """Whether a foreign page sent this. Following a link is allowed: it reveals nothing."""
    headers = request.headers
    if request.method == "GET" and headers.get("sec-fetch-dest") == "document":
        return False
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    try:
        return "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host")
    except ValueError:
        return True
