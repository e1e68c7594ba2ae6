"""The calling side of HTTP: one client per peer, with retries, that raises only howdah's errors."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from howdah_common.access import Access
from howdah_common.errors import HowdahError, Unavailable, Unreachable, UsageError
from howdah_common.messages import MSGPACK, ReplyT, RequestT, Rpc, unpack
from howdah_common.quickimport import httpx_command_deferred

with httpx_command_deferred():
    import httpx

CONNECT_TIMEOUT_S = 5.0
REPLY_TIMEOUT_S = 60.0
# Below the servers' own, so that a client never picks a connection that is being closed.
KEEP_ALIVE_S = 30.0
MSGPACK_BODY = {"Content-Type": MSGPACK}

OnWait = Callable[[Unavailable], None]


class Retries:
    """Pauses between tries that grow to a second, until the caller's patience ends."""

    def __init__(self, patience_s: float, on_wait: OnWait | None = None) -> None:
        self._patience_s = patience_s
        self._on_wait = on_wait
        self._deadline: float | None = None
        self._pause_s = 0.01

    def pause_after(self, error: Unavailable) -> float:
        """Return how long to pause, or raise `error` if it is time to give up."""
        now = time.monotonic()
        if self._deadline is None:
            self._deadline = now + self._patience_s
        if now >= self._deadline:
            raise error
        if self._on_wait:
            self._on_wait(error)
        self._pause_s = min(self._pause_s * 2, 1.0)
        return self._pause_s


class _Peer:
    def __init__(
        self,
        url: str,
        access: Access,
        role: str,
        patience_s: float = 0.0,
        on_wait: OnWait | None = None,
    ) -> None:
        """`patience_s` is how long `Unavailable` is retried; `on_wait` hears of each retry."""
        if "@" in url:  # Errors show the URL, and httpx would send this in place of the token.
            raise UsageError(
                f"The {role}'s address must hold no user or password. Put the token in "
                "HOWDAH_TOKEN."
            )
        self.url = url.rstrip("/")
        self.access = access
        self.role = role
        self.patience_s = patience_s
        self.on_wait = on_wait
        try:
            self._open(
                base_url=self.url,
                headers={**access.headers, "Accept": MSGPACK, "Accept-Encoding": "identity"},
                verify=access.tls_context(url),
                timeout=httpx.Timeout(REPLY_TIMEOUT_S, connect=CONNECT_TIMEOUT_S),
                limits=httpx.Limits(max_connections=None, keepalive_expiry=KEEP_ALIVE_S),
                trust_env=False,  # A proxy from the environment must never see the token.
            )
        except httpx.InvalidURL as error:
            raise UsageError(f"The {role}'s address, {url}, is not a URL: {error}.") from None

    def _open(self, **options: Any) -> None:
        raise NotImplementedError

    def _retries(self, patience_s: float | None) -> Retries:
        return Retries(self.patience_s if patience_s is None else patience_s, self.on_wait)

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            cause = str(error) or type(error).__name__
            raise Unreachable(f"Cannot reach the {self.role} at {self.url}: {cause}") from None

    def _error_in(self, response: httpx.Response) -> HowdahError:
        decode = unpack if response.headers.get("content-type") == MSGPACK else json.loads
        try:
            error = decode(response.content)["error"]
            return HowdahError.from_code(error["code"], error["message"])
        except (ValueError, KeyError, TypeError):
            return HowdahError(
                f"{self.url} answered with status {response.status_code}, and not as a howdah "
                f"{self.role} does. Check the address."
            )


def _post_options(request: bytes, timeout_s: float) -> dict[str, Any]:
    timeout = httpx.Timeout(timeout_s, connect=min(timeout_s, CONNECT_TIMEOUT_S))
    return {"content": request, "headers": MSGPACK_BODY, "timeout": timeout}


class Client(_Peer):
    """A blocking client. Threads may share one."""

    def _open(self, **options: Any) -> None:
        self._http = httpx.Client(**options)

    def call(
        self,
        rpc: Rpc[RequestT, ReplyT],
        request: RequestT,
        *,
        timeout_s: float = REPLY_TIMEOUT_S,
        patience_s: float | None = None,
    ) -> ReplyT:
        options = _post_options(request.pack(), timeout_s)
        return rpc.reply.unpack(self.send("POST", rpc.path, patience_s=patience_s, **options))

    def send(
        self, method: str, path: str, *, patience_s: float | None = None, **options: Any
    ) -> bytes:
        """Make a request that is safe to repeat, with httpx's `options`. Return its body."""
        retries = self._retries(patience_s)
        while True:
            try:
                with self.stream(method, path, **options) as response:
                    return response.read()
            except Unavailable as error:
                time.sleep(retries.pause_after(error))

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        """Make a request once, and leave its body for the caller to read."""
        with self._translating(), self._http.stream(method, path, **options) as response:
            if not response.is_success:
                response.read()
                raise self._error_in(response)
            yield response

    def close(self) -> None:
        self._http.close()


class AsyncClient(_Peer):
    """`Client` for a daemon's event loop."""

    def _open(self, **options: Any) -> None:
        self._http = httpx.AsyncClient(**options)

    async def call(
        self,
        rpc: Rpc[RequestT, ReplyT],
        request: RequestT,
        *,
        timeout_s: float = REPLY_TIMEOUT_S,
        patience_s: float | None = None,
    ) -> ReplyT:
        options = _post_options(request.pack(), timeout_s)
        retries = self._retries(patience_s)
        while True:
            try:
                async with self.stream("POST", rpc.path, **options) as response:
                    return rpc.reply.unpack(await response.aread())
            except Unavailable as error:
                await asyncio.sleep(retries.pause_after(error))

    @asynccontextmanager
    async def stream(self, method: str, path: str, **options: Any) -> AsyncIterator[httpx.Response]:
        with self._translating():
            async with self._http.stream(method, path, **options) as response:
                if not response.is_success:
                    await response.aread()
                    raise self._error_in(response)
                yield response

    async def close(self) -> None:
        await self._http.aclose()
