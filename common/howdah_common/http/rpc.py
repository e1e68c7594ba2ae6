"""Control calls to a daemon. They raise only howdah's errors.

They use httpx's transports, and not its clients. A transport is quicker, logs no URL, follows no
redirect, and takes no proxy from the environment, which would see the token.
"""

import socket
import ssl
import time
from collections import deque
from collections.abc import AsyncIterable, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import httpx

from howdah_common.errors import HowdahError, Unavailable, Unreachable, UsageError
from howdah_common.http.access import Access
from howdah_common.messages import MSGPACK, ReplyT, RequestT, Rpc, unpack

CONNECT_TIMEOUT_S = 5.0
REPLY_TIMEOUT_S = 60.0
# Below the servers' own, so that a client never picks a connection that is being closed.
KEEP_ALIVE_S = 30.0
# Without this option, the port that a connection happens to get is closed to a daemon that starts.
SHARE_PORT = (socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
_LIMITS = httpx.Limits(max_connections=None, keepalive_expiry=KEEP_ALIVE_S)
_POOL = {"limits": _LIMITS, "socket_options": [SHARE_PORT]}
# For an http:// address, where httpx would load certificates that it never uses.
_NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

Body = bytes | AsyncIterable[bytes]
OnWait = Callable[[Unavailable], None]


def refusal(
    role: str, url: str, status: int, body: bytes, if_strange: type[HowdahError] = HowdahError
) -> HowdahError:
    """The error that a reply stands for."""
    with suppress(ValueError, KeyError, TypeError):
        error = unpack(body)["error"]
        return HowdahError.from_code(error["code"], error["message"])
    return if_strange(
        f"{url} answered with status {status}, and not as a howdah {role} does. Check the address."
    )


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


class BaseClient:
    """What the blocking client and `AsyncClient` share: an address, requests and errors."""

    def __init__(self, url: str, access: Access, role: str) -> None:
        if "@" in url:  # Errors show the URL.
            raise UsageError(
                f"The {role}'s address must hold no user or password. Put the token in "
                "HOWDAH_TOKEN."
            )
        self.url = url.rstrip("/")
        self.access = access
        self.role = role
        try:
            self._address = httpx.URL(self.url)
        except (httpx.InvalidURL, ValueError) as error:
            raise UsageError(f"The {role}'s address, {url}, is not a URL: {error}.") from None
        tls = access.tls_context(url) or _NO_TLS
        self._options: dict[str, Any] = {"verify": tls, **_POOL}
        self._headers = {**access.headers, "Accept": MSGPACK, "Content-Type": MSGPACK}

    def _request(
        self, method: str, path: str, body: Body, size_bytes: int, timeout_s: float
    ) -> httpx.Request:
        if self._address.scheme not in ("http", "https") or not self._address.raw_host:
            raise httpx.UnsupportedProtocol("an address is http:// or https://, and then a host")
        connect_s = min(timeout_s, CONNECT_TIMEOUT_S)
        extensions = {
            "target": self._address.raw_path.rstrip(b"/") + path.encode(),
            "timeout": {"connect": connect_s, "read": timeout_s, "write": timeout_s},
        }
        headers = self._headers | {"Content-Length": str(size_bytes)}
        return httpx.Request(
            method, self._address, headers=headers, content=body, extensions=extensions
        )

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (httpx.HTTPError, ssl.SSLError, OverflowError, UnicodeError) as error:
            is_late = isinstance(error, httpx.TimeoutException)
            cause = "timed out" if is_late else str(error).rstrip(".") or "the connection broke"
            raise Unreachable(f"Cannot reach the {self.role} at {self.url}: {cause}") from None


class Client(BaseClient):
    """A blocking client. Threads may share one."""

    def __init__(
        self,
        url: str,
        access: Access,
        role: str,
        patience_s: float = 0.0,
        on_wait: OnWait | None = None,
    ) -> None:
        """`patience_s` is how long `Unavailable` is retried; `on_wait` hears of each retry."""
        super().__init__(url, access, role)
        self.patience_s = patience_s
        self.on_wait = on_wait
        # Calls at the same time get a transport each. Threads that share one can close each
        # other's connections: https://github.com/encode/httpcore/issues/1110.
        self._idle: deque[httpx.HTTPTransport] = deque()
        self._is_closed = False

    def call(
        self,
        rpc: Rpc[RequestT, ReplyT],
        request: RequestT,
        *,
        timeout_s: float = REPLY_TIMEOUT_S,
        patience_s: float | None = None,
    ) -> ReplyT:
        return rpc.reply.unpack(self.send("POST", rpc.path, request.pack(), timeout_s, patience_s))

    def send(
        self,
        method: str,
        path: str,
        body: bytes = b"",
        timeout_s: float = REPLY_TIMEOUT_S,
        patience_s: float | None = None,
    ) -> bytes:
        """Make a request that is safe to repeat, and return the reply's body."""
        retries = Retries(self.patience_s if patience_s is None else patience_s, self.on_wait)
        while True:
            try:
                with self._translating():
                    return self._send_once(self._request(method, path, body, len(body), timeout_s))
            except Unavailable as error:
                time.sleep(retries.pause_after(error))

    def close(self) -> None:
        self._is_closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _send_once(self, request: httpx.Request) -> bytes:
        try:
            transport = self._idle.pop()
        except IndexError:
            transport = httpx.HTTPTransport(**self._options)
        try:
            with closing(transport.handle_request(request)) as response:
                body = response.read()
        finally:
            self._idle.append(transport)
            if self._is_closed:
                self.close()
        if not response.is_success:
            raise refusal(self.role, self.url, response.status_code, body)
        return body


def is_answering(url: str, access: Access, timeout_s: float = 2.0) -> bool:
    with suppress(HowdahError), closing(Client(url, access, "daemon")) as client:
        client.send("GET", "/healthz", timeout_s=timeout_s)
        return True
    return False
