"""Requests to daemons, by the standard library's HTTP client.

It is quick to import and to call, reads straight into a buffer, and knows no proxies, which must
never see the token.
"""

import http.client
import select
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from howdah_common.access import Access
from howdah_common.errors import HowdahError, Unreachable
from howdah_common.messages import MSGPACK, unpack

CONNECT_TIMEOUT_S = 5.0
# Below the servers' own, so that a client never picks a connection that is being closed.
KEEP_ALIVE_S = 30.0
MAX_IDLE_CONNECTIONS = 64


class StrangeReply(Unreachable):
    """A refusal that is none of howdah's errors."""


class Connections:
    """Idle connections to daemons. Threads may share them."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self._idle: list[tuple[str, float, http.client.HTTPConnection]] = []
        self._lock = threading.Lock()
        self._most_idle = MAX_IDLE_CONNECTIONS

    def take(self, url: str, timeout_s: float) -> http.client.HTTPConnection:
        while found := self._take_idle(url):
            since, connection = found
            poller = select.poll()
            poller.register(connection.sock, select.POLLIN)  # Readable when idle means closed.
            if time.monotonic() - since < KEEP_ALIVE_S and not poller.poll(0):
                return connection
            connection.close()
        address, timeout_s = urlsplit(url), min(timeout_s, CONNECT_TIMEOUT_S)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError("an address is http:// or https://, and then a host")
        if context := self.access.tls_context(url):
            connection = http.client.HTTPSConnection(
                address.netloc, timeout=timeout_s, context=context
            )
        else:
            connection = http.client.HTTPConnection(address.netloc, timeout=timeout_s)
        connection.connect()
        # Or the port that it happens to get would be closed to a daemon that starts.
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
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

    def _take_idle(self, url: str) -> tuple[float, http.client.HTTPConnection] | None:
        with self._lock:
            for index in reversed(range(len(self._idle))):
                if self._idle[index][0] == url:
                    return self._idle.pop(index)[1:]
        return None


class Exchange:
    """One request, whose body is sent in pieces. It raises only howdah's errors."""

    def __init__(
        self,
        pool: Connections,
        role: str,
        url: str,
        path: str,
        size_bytes: int,
        timeout_s: float,
        method: str = "POST",
    ) -> None:
        self._pool = pool
        self._role = role
        self._url = url
        self._connection: http.client.HTTPConnection | None = None
        self._response: http.client.HTTPResponse | None = None
        headers = {
            **pool.access.headers,
            "Accept": MSGPACK,
            "Content-Type": MSGPACK,
            "Content-Length": str(size_bytes),
        }
        with self._translating():
            self._connection = pool.take(self._url, timeout_s)
            self._connection.sock.settimeout(timeout_s)
            self._connection.request(method, urlsplit(self._url).path + path, headers=headers)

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

    def read_some(self, most_bytes: int) -> bytes:
        """The reply's next bytes, which are none at its end."""
        response = self._response or self._await_reply()
        with self._translating():
            if not (data := response.read(most_bytes)) and response.length:
                raise http.client.HTTPException("its reply ended early")
        return data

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
        """Cut the request short, unless it has had its reply. Any thread may call this."""
        if self._connection and self._connection.sock:
            with suppress(OSError):  # Closing alone would wait for that thread's read to end.
                self._connection.sock.shutdown(socket.SHUT_RDWR)
        if self._response:
            self._response.close()
        if self._connection:
            self._connection.close()

    def _await_reply(self) -> http.client.HTTPResponse:
        assert self._connection
        with self._translating():
            response = self._response = self._connection.getresponse()
        if 200 <= response.status < 300:
            return response
        body = self.reply()
        refusal: HowdahError = StrangeReply(
            f"{self._url} answered with status {response.status}, and not as a howdah "
            f"{self._role} does. Check the address."
        )
        with suppress(ValueError, KeyError, TypeError):
            error = unpack(body)["error"]
            refusal = HowdahError.from_code(error["code"], error["message"])
        raise refusal

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, http.client.HTTPException) as error:
            self.close()
            cause = str(error) or type(error).__name__
            raise Unreachable(f"Cannot reach the {self._role} at {self._url}: {cause}") from None
