"""A large request's body, received straight into its handler's buffers.

Through ASGI a body comes in small pieces, each of which is copied three times and costs a turn of
the event loop. So the connection is borrowed from the HTTP server until the body's last byte.
"""

import asyncio
from typing import Self

import httptools
from starlette.requests import ClientDisconnect, Request
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from howdah_common.errors import Unavailable, UsageError

CONNECTION = "howdah.connection"  # Its key in a request's scope.
_DISCARD_BYTES = 256 << 10


class BulkBody(asyncio.BufferedProtocol):
    """Use it with `async with`. What is left unread is dropped, so that the sender gets a reply."""

    def __init__(self, request: Request, silence_s: float) -> None:
        if "content-length" not in request.headers:
            raise UsageError("The request needs a Content-Length.")
        self.unread_bytes = int(request.headers["content-length"])
        self._request = request
        self._silence_s = silence_s
        self._http: HttpToolsProtocol = request.scope[CONNECTION]
        self._early = memoryview(b"")  # What the server had received already.
        self._due_bytes = 0  # Still to come from the socket.
        self._room = memoryview(b"")
        self._heard = asyncio.Event()
        self._is_lost = False
        self._is_discarding = False

    async def __aenter__(self) -> Self:
        try:
            async with asyncio.timeout(self._silence_s):
                message = await self._request.receive()
        except TimeoutError:
            raise self._silent() from None
        if message["type"] != "http.request":
            raise ClientDisconnect
        self._early = memoryview(message["body"])
        self._due_bytes = self.unread_bytes - len(self._early)
        if self._due_bytes:
            self._http.flow.pause_reading()
            self._http.transport.set_protocol(self)
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._due_bytes and not self._is_lost:
            self._room, self._is_discarding = memoryview(bytearray(_DISCARD_BYTES)), True
            self._http.flow.resume_reading()

    async def read_into(self, buffer: memoryview) -> None:
        """Fill `buffer`."""
        if len(buffer) > self.unread_bytes:
            raise UsageError("The request's body is shorter than its start says.")
        self.unread_bytes -= len(buffer)
        early, self._early = self._early[: len(buffer)], self._early[len(buffer) :]
        buffer[: len(early)] = early
        self._room = buffer[len(early) :]
        while self._room:
            if self._is_lost:
                raise ClientDisconnect
            room_bytes = len(self._room)
            self._heard.clear()
            self._http.flow.resume_reading()
            try:
                async with asyncio.timeout(self._silence_s):
                    await self._heard.wait()
            except TimeoutError:
                if len(self._room) == room_bytes:
                    raise self._silent() from None

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._room[: self._due_bytes]

    def buffer_updated(self, nbytes: int) -> None:
        self._due_bytes -= nbytes
        if not self._is_discarding:
            self._room = self._room[nbytes:]
        if not self._room:
            self._http.flow.pause_reading()
            self._heard.set()
        if not self._due_bytes:
            self._give_back()

    def connection_lost(self, exc: Exception | None) -> None:
        self._is_lost = True
        self._heard.set()
        self._http.connection_lost(exc)

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()

    def _give_back(self) -> None:
        http = self._http
        http.on_message_complete()
        http.parser = httptools.HttpRequestParser(http)  # The old one still waits for the body.
        http.transport.set_protocol(http)
        http.flow.resume_reading()

    def _silent(self) -> Unavailable:
        return Unavailable(f"The writer sent nothing for {self._silence_s:g} s")
