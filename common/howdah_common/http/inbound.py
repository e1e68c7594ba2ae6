"""Stands between a daemon's sockets and uvicorn, for what uvicorn has no setting for.

It limits a request's headers, takes URLs whose UTF-8 is not escaped, as Hadoop's Java client sends
them, and lets a handler read from the socket. It calls only `asyncio.Protocol`'s methods.
"""

import asyncio
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, cast
from urllib.parse import quote_from_bytes

import httptools
import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from howdah_common.sizes import format_size

MAX_HEAD_BYTES = 1 << 20
_HEAD_TOO_LONG = (
    "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n"
    f"The request's headers are over the limit of {format_size(MAX_HEAD_BYTES)}.\n"
).encode()

# A request's task inherits this from the callback that received its bytes.
current_connection: ContextVar["Connection"] = ContextVar("connection")


class Inbound:
    """An ASGI app, with the connections and requests that it has open."""

    def __init__(self, app: ASGIApp) -> None:
        self.transports: set[asyncio.Transport] = set()
        self.requests: set[asyncio.Task[Any]] = set()
        self._app = app
        usual = uvicorn.Config(self, http="httptools", ws="none", lifespan="off", log_config=None)
        usual.load()
        self._new_protocol = usual.http_protocol_class

    def new_connection(self, **options: Any) -> "Connection":
        return Connection(self._new_protocol(**options), self.transports)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection, task = current_connection.get(), asyncio.current_task()

        async def send_reply(message: Message) -> None:
            if connection.is_handed_over and message["type"] == "http.response.start":
                connection.transport.set_protocol(connection)
                connection.transport.resume_reading()
                message["headers"] = [*message["headers"], (b"connection", b"close")]
            await send(message)

        assert task
        self.requests.add(task)
        try:
            await self._app(scope, receive, send_reply)
        finally:
            self.requests.remove(task)


class Connection(asyncio.Protocol):
    def __init__(self, http: asyncio.Protocol, transports: set[asyncio.Transport]) -> None:
        self.is_handed_over = False
        self._http = http
        self._transports = transports
        self._parser = httptools.HttpRequestParser(self)  # Tells a request's head from its body.
        self._awaits_head = True
        self._head_bytes = 0  # Since the last of a body, so that a chunked body's trailers count.

    def hand_over(self, reader: asyncio.BufferedProtocol) -> None:
        """Give `reader` the paused socket until the reply, which then ends the connection.

        The server misses the rest of the body, so it could not tell where a next request starts.
        """
        self.is_handed_over = True
        self.transport.pause_reading()
        self.transport.set_protocol(reader)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._transports.add(self.transport)
        self._http.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        if self._awaits_head:
            line, end, rest = data.partition(b"\n")
            if not line.isascii():
                data = quote_from_bytes(line, safe=bytes(range(128))).encode() + end + rest
        self._head_bytes += len(data)
        with suppress(httptools.HttpParserError, httptools.HttpParserUpgrade):  # uvicorn answers.
            self._parser.feed_data(data)
        # Headers are read before the token is checked, and uvicorn would gather them without end.
        if self._head_bytes <= MAX_HEAD_BYTES:
            current_connection.set(self)
            self._http.data_received(data)
        elif not self.transport.is_closing():
            self.transport.write(_HEAD_TOO_LONG)
            self.transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._transports.discard(self.transport)
        self._http.connection_lost(exc)

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()

    def on_headers_complete(self) -> None:
        self._awaits_head = False

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0

    def on_message_complete(self) -> None:
        self._awaits_head, self._head_bytes = True, 0
