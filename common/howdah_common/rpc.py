"""The calling side of HTTP: one client per peer, with retries, that raises only howdah's errors."""

import time
from collections.abc import Callable
from contextlib import closing
from urllib.parse import urlsplit

from howdah_common.access import Access
from howdah_common.connections import Connections, Exchange, StrangeReply
from howdah_common.errors import HowdahError, Unavailable, UsageError
from howdah_common.messages import ReplyT, RequestT, Rpc

REPLY_TIMEOUT_S = 60.0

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


class Client:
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
        if "@" in url:  # Errors show the URL.
            raise UsageError(
                f"The {role}'s address must hold no user or password. Put the token in "
                "HOWDAH_TOKEN."
            )
        try:
            urlsplit(url).port  # noqa: B018 - Reading it checks it.
        except ValueError as error:
            raise UsageError(f"The {role}'s address, {url}, is not a URL: {error}.") from None
        access.tls_context(url)  # So that a bad file of authorities is told of at once.
        self.url = url.rstrip("/")
        self.access = access
        self.role = role
        self.patience_s = patience_s
        self.on_wait = on_wait
        self._pool = Connections(access)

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
                with closing(self.start(method, path, len(body), timeout_s)) as exchange:
                    exchange.send(body)
                    return exchange.reply()
            except StrangeReply as error:  # Another try would get the same.
                raise HowdahError(str(error)) from None
            except Unavailable as error:
                time.sleep(retries.pause_after(error))

    def start(
        self, method: str, path: str, size_bytes: int = 0, timeout_s: float = REPLY_TIMEOUT_S
    ) -> Exchange:
        """Begin a request that is made once, and whose bodies the caller sends and reads."""
        return Exchange(self._pool, self.role, self.url, path, size_bytes, timeout_s, method)

    def close(self) -> None:
        self._pool.close()
