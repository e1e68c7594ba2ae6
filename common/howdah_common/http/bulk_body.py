"""A large request's body, received straight into its handler's buffers.

Through ASGI a body comes in small pieces, each of which is copied four times and costs a turn of
the event loop. So the socket is taken from the HTTP server until the body's last byte.
"""

import asyncio
from contextlib import suppress
from typing import Self

from starlette.requests import ClientDisconnect, Request

from howdah_common.errors import Unavailable, UsageError
from howdah_common.http.inbound import current_connection

SMALL_BYTES = 1 << 20  # Up to this size, a body is not worth the loss of its connection.


class BulkBody(asyncio.BufferedProtocol):
    """Use it with `async with`. What is left unread is dropped, so that the sender gets a reply."""

    def __init__(self, request: Request, silence_s: float) -> None:
        if "content-length" not in request.headers:
            raise UsageError("The request needs a Content-Length.")
        self.unread_bytes = int(request.headers["content-length"])
        self._request = request
        self._silence_s = silence_s
        self._connection = current_connection.get()
        self._early = memoryview(b"")  # What the server had received already.
        self._room = memoryview(b"")
        self._heard = asyncio.Event()
        self._failure: Exception | None = None

    async def __aenter__(self) -> Self:
        is_small = self.unread_bytes <= SMALL_BYTES
        try:
            async with asyncio.timeout(self._silence_s):
                early = await (self._request.body() if is_small else anext(self._request.stream()))
        except TimeoutError:
            raise self._silent() from None
        self._early = memoryview(early)
        if len(early) < self.unread_bytes:
            self._connection.hand_over(self)
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        with suppress(ClientDisconnect, Unavailable):
            while self.unread_bytes and not isinstance(error, asyncio.CancelledError):
                await self.read_into(memoryview(bytearray(min(self.unread_bytes, SMALL_BYTES))))

    async def read_into(self, buffer: memoryview) -> None:
        """Fill `buffer`."""
        if len(buffer) > self.unread_bytes:
            raise UsageError("The request's body is shorter than its start says.")
        self.unread_bytes -= len(buffer)
        early, self._early = self._early[: len(buffer)], self._early[len(buffer) :]
        buffer[: len(early)] = early
        self._room = buffer[len(early) :]
        while room_bytes := len(self._room):
            if self._failure:
                raise self._failure
            self._heard.clear()
            self._connection.transport.resume_reading()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._silence_s):
                    await self._heard.wait()
            if len(self._room) == room_bytes:
                self._failure = self._failure or self._silent()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._room

    def buffer_updated(self, nbytes: int) -> None:
        self._room = self._room[nbytes:]
        if not self._room:
            self._connection.transport.pause_reading()
            self._heard.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._failure = ClientDisconnect()
        self._heard.set()
        self._connection.connection_lost(exc)

    def _silent(self) -> Unavailable:
        return Unavailable(f"The writer sent nothing for {self._silence_s:g} s")
