"""How a browser gets in without holding the token: single-use tickets, and session cookies.

A cookie is signed with the token, so it outlives a restart. Browsers send it to every port of the
host, so it is worth less than the token: it can look and stop work, but never run code. It
reads `EXPIRY-NONCE.SIGNATURE`, and the part before the dot is stored when its browser signs out.
"""

import hmac
import re
import secrets
import time
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response

from howdah_common.http.guard import is_token
from howdah_jobtracker.resources import API, DashboardLink
from howdah_jobtracker.service import JobService

SIGN_IN_PATH = "/signin"
SIGN_OUT_PATH = "/signout"
# An embedded run prints its link at the start, and may be hours old before somebody wonders.
TICKET_S = 24 * 3600
SESSION_S = 7 * 24 * 3600
MAX_TICKETS = 1000
_SESSION_POSTS = re.compile(rf"{API}/(jobs|attempts)/[^/]+/(kill|fail|priority)")


class Sessions:
    def __init__(self, service: JobService) -> None:
        self._service, config = service, service.config
        self._token = config.access.token
        self._cookie = f"howdah-{urlsplit(config.url).port}"
        self._tickets: dict[str, float] = {}  # Each with its expiry; the oldest first.

    @property
    def are_needed(self) -> bool:
        return self._token is not None

    async def new_link(self) -> DashboardLink:
        if not self.are_needed:
            return DashboardLink(path="/")
        if len(self._tickets) >= MAX_TICKETS:
            del self._tickets[next(iter(self._tickets))]
        ticket = secrets.token_hex(12)
        self._tickets[ticket] = time.monotonic() + TICKET_S
        return DashboardLink(path=f"{SIGN_IN_PATH}?ticket={ticket}")

    def redeem(self, ticket: str) -> bool:
        return ticket in self._tickets and self._tickets.pop(ticket) > time.monotonic()

    def accepts_token(self, given: str) -> bool:
        return self._token is None or is_token(given, self._token)

    def begin(self, request: Request, response: Response) -> None:
        cookie = self._signed(f"{int(time.time()) + SESSION_S}-{secrets.token_hex(8)}")
        is_tls = request.scope["scheme"] == "https"
        response.set_cookie(self._cookie, cookie, httponly=True, samesite="lax", secure=is_tls)

    async def end(self, request: Request, response: Response) -> bool:
        """Return whether there was a session. No copy of its cookie works any more."""
        response.delete_cookie(self._cookie)
        if session := self._session(request):
            await self._service.end_session(session, _expiry_s(session))
        return bool(session)

    def allow(self, request: Request) -> bool:
        is_allowed = request.method == "GET" or _SESSION_POSTS.fullmatch(request.scope["path"])
        return bool(is_allowed and self._session(request))

    def _session(self, request: Request) -> str | None:
        if not self.are_needed:  # Without a token, anybody could sign a cookie.
            return None
        cookie = request.cookies.get(self._cookie, "")
        session = cookie.partition(".")[0]
        is_valid = is_token(cookie, self._signed(session)) and _expiry_s(session) > time.time()
        return session if is_valid and session not in self._service.ended_sessions else None

    def _signed(self, session: str) -> str:
        signature = hmac.digest(f"{self._token}".encode(), f"session {session}".encode(), "sha256")
        return f"{session}.{signature.hex()}"


def _expiry_s(session: str) -> int:
    return int(session.partition("-")[0])
