"""Takes a daemon's WebHDFS requests to their operations.

Every call to the store blocks, and comes back to this or another daemon's loop as an RPC. So all
run in threads of the gateway's own, which no daemon needs in order to answer them.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import Response

from howdah_blockstore.client import StoreClient
from howdah_blockstore.errors import SafeModeByHand
from howdah_blockstore.webhdfs import transfers
from howdah_blockstore.webhdfs.namespace import OPERATIONS
from howdah_blockstore.webhdfs.query import Query, invalid
from howdah_blockstore.webhdfs.replies import Json, json_reply, remote_exception
from howdah_blockstore.webhdfs.settings import WebHdfsSettings
from howdah_blockstore.webhdfs.tokens import ANY_OPERATION, Cancellations, Grant, Tokens
from howdah_common.errors import Forbidden, HowdahError, Unavailable, UsageError
from howdah_common.http.daemon import DaemonConfig
from howdah_common.users import current_user

THREADS = 32
PATIENCE_S = 30.0  # Below the minute after which Hadoop's client gives up.
DRAIN_IDLE_S = 10.0

T = TypeVar("T")

_TRANSFERS = {("GET", "OPEN"), ("GET", "GETFILECHECKSUM"), ("PUT", "CREATE"), ("POST", "APPEND")}
_TOKEN_OPERATIONS = {
    ("GET", "GETDELEGATIONTOKEN"),
    ("PUT", "RENEWDELEGATIONTOKEN"),
    ("PUT", "CANCELDELEGATIONTOKEN"),
}
_LAYOUT_PROPERTIES = ("dfs.replication", "dfs.blocksize")  # The NameNode's values are the defaults.


class Gateway:
    def __init__(self, config: DaemonConfig, settings: WebHdfsSettings, is_namenode: bool) -> None:
        self._config = config
        self._settings = settings
        self._is_namenode = is_namenode
        self._namenode = config.url if is_namenode else config.namenode or ""
        secret = config.access.token
        self._tokens = Tokens(secret, settings.token_lifetime_ms) if secret else None
        self._cancelled = Cancellations(config.folder)
        self._is_closed = False
        self._threads = ThreadPoolExecutor(THREADS, "webhdfs")
        self._store = StoreClient(
            self._namenode,
            config.access,
            user=settings.static_user or current_user(),
            conf={k: v for k, v in config.conf.items() if k not in _LAYOUT_PROPERTIES},
            node=None if is_namenode else config.node,
            patience_s=PATIENCE_S,
            on_wait=self._on_wait,
        )

    def close(self) -> None:
        self._is_closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._store.close()

    def admits(self, request: Request) -> bool:
        """Whether a request that lacks the cluster's token has a delegation token that will do."""
        try:
            query = Query.of(request)
            return bool(self._delegated(query) or self._grant(query.delegations, query.scope))
        except UsageError:
            return False

    async def serve(self, request: Request) -> Response:
        body = request.stream()
        try:
            response = await self._answer(request, body)
        except HowdahError as error:
            response = remote_exception(error)
        if request.method != "GET":
            await _finish_reading(request, body, response)
        return response

    async def _answer(self, request: Request, body: AsyncIterator[bytes]) -> Response:
        query = Query.of(request)
        store = self._store.as_user(self._user(query))
        call = request.method, query.op
        if call in _TRANSFERS and (query.flag("data") or not self._is_namenode):
            return await self._transfer(store, query, body)
        if call not in {*_TRANSFERS, *_TOKEN_OPERATIONS, *OPERATIONS}:
            raise invalid(
                "op", f"{request.method} has no operation {query.op or 'without a name'}."
            )
        if not self._is_namenode:
            raise invalid("op", f"Send {query.op} to the NameNode, at {self._namenode}.")
        if call in _TRANSFERS:
            return await self._in_thread(self._redirect, store, query, _origin(request))
        if call in _TOKEN_OPERATIONS:
            return json_reply(await self._in_thread(self._manage_token, store.user, query, request))
        return await self._in_thread(lambda: json_reply(OPERATIONS[call](store, query)))

    async def _transfer(
        self, store: StoreClient, query: Query, body: AsyncIterator[bytes]
    ) -> Response:
        if query.op == "OPEN":
            return transfers.Download(store, query, self._in_thread)
        if query.op == "GETFILECHECKSUM":
            return await transfers.checksum(store, query, self._in_thread)
        idle_s = self._settings.upload_idle_s
        return await transfers.upload(store, query, body, self._in_thread, idle_s, self._namenode)

    def _redirect(self, store: StoreClient, query: Query, origin: str) -> Response:
        holders = transfers.check_transfer(store, query)
        policy = self._settings.redirect
        if policy == "datanode" or (policy == "auto" and origin == self._config.url):
            origin = transfers.choose_datanode(store, self._config.access, query, holders) or origin
        location = query.url_at(
            origin,
            data="true",
            noredirect=None,
            doas=None,
            delegation=self._tokens.issue(query.scope) if self._tokens else None,
            **{"user.name": store.user},
        )
        if query.flag("noredirect"):
            return json_reply({"Location": location})
        return Response(status_code=307, headers={"Location": location})

    def _manage_token(self, user: str, query: Query, request: Request) -> Json | None:
        if query.op == "GETDELEGATIONTOKEN":
            if not self._tokens:
                return {"Token": None}
            if self._delegated(query):
                raise Forbidden("Only the cluster's own token can get a delegation token.")
            kind = "SWEBHDFS" if request.scope["scheme"] == "https" else "WEBHDFS"
            service = query.parameters.get("service", request.headers.get("host", ""))
            token = self._tokens.issue(ANY_OPERATION, user, f"{kind} delegation", service)
            return {"Token": {"urlString": token}}
        if not (grant := self._grant([query.text("token")], ANY_OPERATION)):
            raise Forbidden("That delegation token is unknown, expired or cancelled.")
        if query.op == "RENEWDELEGATIONTOKEN":
            return {"long": grant.expires_ms}
        self._cancelled.add(grant)
        return None

    def _user(self, query: Query) -> str:
        if grant := self._delegated(query):
            return grant.user
        user = query.parameters.get("doas") or query.parameters.get("user.name")
        if user and (user in (".", "..") or "/" in user or not user.isprintable()):
            raise invalid("user.name", f"{user!r} cannot be the name of a home folder.")
        return user or self._store.user

    def _delegated(self, query: Query) -> Grant | None:
        return self._grant(query.delegations, ANY_OPERATION) if self._is_namenode else None

    def _grant(self, tokens: list[str], scope: str) -> Grant | None:
        for token in tokens:
            grant = self._tokens and self._tokens.check(token, scope)
            if grant and grant not in self._cancelled:
                return grant
        return None

    def _in_thread(self, work: Callable[..., T], /, *args: Any) -> Awaitable[T]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work, *args)

    def _on_wait(self, error: Unavailable) -> None:
        if self._is_closed or isinstance(error, SafeModeByHand):
            raise error


def _origin(request: Request) -> str:
    """The NameNode's address as this client knows it."""
    return str(request.base_url).rstrip("/")


async def _finish_reading(request: Request, body: AsyncIterator[bytes], response: Response) -> None:
    """A client that is still sending would meet a reset instead of the reply."""
    if request.headers.get("expect", "").lower() != "100-continue":
        with contextlib.suppress(TimeoutError):
            while await asyncio.wait_for(anext(body, b""), DRAIN_IDLE_S):
                pass
    if response.status_code >= 300:  # What is left of the body must not pass for a request.
        response.headers["Connection"] = "close"
