"""`Client` for a daemon's event loop."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from howdah_common.access import Access
from howdah_common.messages import ReplyT, RequestT, Rpc
from howdah_common.rpc import REPLY_TIMEOUT_S, Client
from howdah_common.threads import in_thread

T = TypeVar("T")


async def off_loop(call: Callable[[], T]) -> T:
    """Wait for a call that waits on a peer. If this is cancelled, the call ends by its timeout."""
    return await asyncio.wrap_future(in_thread(call))


class AsyncClient:
    """Each call is tried once."""

    def __init__(self, url: str, access: Access, role: str) -> None:
        self.blocking = Client(url, access, role)
        self.url = self.blocking.url

    async def call(
        self, rpc: Rpc[RequestT, ReplyT], request: RequestT, *, timeout_s: float = REPLY_TIMEOUT_S
    ) -> ReplyT:
        return await off_loop(lambda: self.blocking.call(rpc, request, timeout_s=timeout_s))

    def close(self) -> None:
        self.blocking.close()
