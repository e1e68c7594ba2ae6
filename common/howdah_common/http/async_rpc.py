"""Control calls from an event loop. They are apart so that commands need not import asyncio."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

import httpx

from howdah_common.http.access import Access
from howdah_common.http.rpc import REPLY_TIMEOUT_S, BaseClient, Body, refusal
from howdah_common.messages import ReplyT, RequestT, Rpc


class AsyncClient(BaseClient):
    """A client for one event loop. Each call is tried once."""

    def __init__(self, url: str, access: Access, role: str) -> None:
        super().__init__(url, access, role)
        self._transport = httpx.AsyncHTTPTransport(**self._options)
        self._calls: set[asyncio.Task[bytes]] = set()

    async def call(
        self, rpc: Rpc[RequestT, ReplyT], request: RequestT, *, timeout_s: float = REPLY_TIMEOUT_S
    ) -> ReplyT:
        """If the caller is cancelled, the call goes on: it arrives, and keeps its connection."""
        call = asyncio.create_task(self._post(rpc.path, request.pack(), timeout_s))
        self._calls.add(call)
        call.add_done_callback(self._forget)
        return rpc.reply.unpack(await asyncio.shield(call))

    @asynccontextmanager
    async def stream(
        self, method: str, path: str, body: Body, size_bytes: int, timeout_s: float
    ) -> AsyncIterator[httpx.Response]:
        """A successful reply, whose body is to be read within the block."""
        with self._translating():
            request = self._request(method, path, body, size_bytes, timeout_s)
            async with aclosing(await self._transport.handle_async_request(request)) as response:
                if not response.is_success:
                    raise refusal(self.role, self.url, response.status_code, await response.aread())
                yield response

    async def close(self) -> None:
        for call in self._calls:
            call.cancel()
        await self._transport.aclose()

    async def _post(self, path: str, body: bytes, timeout_s: float) -> bytes:
        async with self.stream("POST", path, body, len(body), timeout_s) as response:
            return await response.aread()

    def _forget(self, call: asyncio.Task[bytes]) -> None:
        self._calls.remove(call)
        if not call.cancelled():
            call.exception()  # Or asyncio logs the error of a call whose caller has gone.
