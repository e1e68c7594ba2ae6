"""The JobTracker's way to the cluster's file system, whose calls block and so stay off the loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import lru_cache
from typing import Any, TypeVar

from howdah_blockstore.mount import mount
from howdah_common.fs.filesystem import FileSystem
from howdah_common.http.daemon import DaemonConfig
from howdah_common.threads import in_thread

MAX_CALLS = 32
USERS_KEPT = 64
# A call may be waiting for a NameNode that is down. Each is safe to cut off, as a crash would.
CLOSE_WAIT_S = 2.0

T = TypeVar("T")


class Files:
    def __init__(self, config: DaemonConfig) -> None:
        # Its callers try again themselves, and meanwhile tell users what they wait for.
        conf = config.conf | {"howdah.store.patience": "1"}
        self._mount = lru_cache(USERS_KEPT)(
            lambda user: mount(config.namenode, config.access, user, conf)
        )
        self._room = asyncio.Semaphore(MAX_CALLS)
        self._calls: list[Future[Any]] = []

    async def call(self, user: str, work: Callable[[FileSystem], T]) -> T:
        async with self._room:
            call = in_thread(lambda: work(self._mount(user)))
            self._calls = [*filter(Future.running, self._calls), call]
            return await asyncio.wrap_future(call)

    def close(self) -> None:
        wait(self._calls, CLOSE_WAIT_S)
