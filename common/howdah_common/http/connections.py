"""Requests that carry blocks or map output, by the standard library's HTTP client.

It sends from a buffer and reads into one. httpx takes several times the CPU for each byte.
"""

import http.client
import select
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from howdah_common.errors import Unreachable
from howdah_common.http.access import Access
from howdah_common.http.rpc import CONNECT_TIMEOUT_S, KEEP_ALIVE_S, SHARE_PORT, refusal
from howdah_common.messages import MSGPACK

MAX_IDLE_CONNECTIONS = 64


class Connections:
    """Idle connections to daemons, since a file is read in many requests. Threads may share it."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self._idle: list[tuple[str, float, http.client.HTTPConnection]] = []
        self._lock = threading.Lock()
        self._most_idle = MAX_IDLE_CONNECTIONS

    def take(self, url: str, timeout_s: float) -> http.client.HTTPConnection:
        with self._lock:
            for idle in [idle for idle in reversed(self._idle) if idle[0] == url]:
                self._idle.remove(idle)
                _, since, connection = idle
                poller = select.poll()
                poller.register(connection.sock, select.POLLIN)  # Readable when idle means closed.
                if time.monotonic() - since < KEEP_ALIVE_S and not poller.poll(0):
                    return connection
                connection.close()
        address, timeout_s = urlsplit(url), min(timeout_s, CONNECT_TIMEOUT_S)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError("an address is http:// or https://, and then a host")
        if tls := self.access.tls_context(url):
            connection = http.client.HTTPSConnection(address.netloc, timeout=timeout_s, context=tls)
        else:
            connection = http.client.HTTPConnection(address.netloc, timeout=timeout_s)
        connection.connect()
        connection.sock.setsockopt(*SHARE_PORT)
        return connection

    def give_back(self, url: str, connection: http.client.HTTPConnection) -> None:
        with self._lock:
            self._idle.append((url, time.monotonic(), connection))
            if len(self._idle) > self._most_idle:
                self._idle.pop(0)[-1].close()

    def close(self) -> None:
        with self._lock:
            self._most_idle = 0  # A call that is under way closes its own.
            while self._idle:
                self._idle.pop()[-1].close()


class Exchange:
    """One POST, whose body is sent in pieces. It raises only howdah's errors."""

    def __init__(
        self, pool: Connections, role: str, url: str, path: str, size_bytes: int, timeout_s: float
    ) -> None:
        self._pool, self._role, self._url = pool, role, url
        self._connection: http.client.HTTPConnection | None = None
        self._response: http.client.HTTPResponse | None = None
        headers = {**pool.access.headers, "Accept": MSGPACK, "Content-Length": str(size_bytes)}
        with self._translating():
            self._connection = pool.take(url, timeout_s)
            self._connection.sock.settimeout(timeout_s)
            self._connection.request("POST", urlsplit(url).path + path, headers=headers)

    def send(self, data: bytes | bytearray | memoryview) -> None:
        assert self._connection
        with self._translating():
            self._connection.sock.sendall(data)

    def read_into(self, buffer: memoryview) -> None:
        """Fill `buffer` with the reply's next bytes."""
        response = self._response or self._await_reply()
        with self._translating():
            if response.readinto(buffer) < len(buffer):
                raise http.client.HTTPException("its reply ended early")

    def reply(self) -> bytes:
        """What is left of the reply. After it, the connection can be used again."""
        response = self._response or self._await_reply()
        with self._translating():
            body = response.read()
            if response.length:  # After `close`, a read returns nothing and does not fail.
                raise http.client.HTTPException("its reply ended early")
        if self._connection and self._connection.sock:  # Neither end has closed it.
            self._pool.give_back(self._url, self._connection)
            self._connection = None
        return body

    def close(self) -> None:
        """Cut the request short, unless it has had its reply."""
        for part in filter(None, [self._response, self._connection]):
            part.close()

    def _await_reply(self) -> http.client.HTTPResponse:
        assert self._connection
        with self._translating():
            response = self._response = self._connection.getresponse()
        if response.status != 200:
            raise refusal(self._role, self._url, response.status, self.reply(), Unreachable)
        return response

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, http.client.HTTPException) as error:
            self.close()
            cause = str(error) or type(error).__name__
            raise Unreachable(f"Cannot reach the {self._role} at {self._url}: {cause}") from None
