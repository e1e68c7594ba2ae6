"""The JobTracker's way to the cluster's file system, whose calls block and so stay off the loop."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import lru_cache
from typing import TypeVar

from howdah_blockstore.mount import mount
from howdah_common.daemon import DaemonConfig
from howdah_common.filesystem import FileSystem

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
        self._threads: list[threading.Thread] = []

    async def call(self, user: str, work: Callable[[FileSystem], T]) -> T:
        result: Future[T] = Future()
        result.set_running_or_notify_cancel()

        def run() -> None:
            try:
                result.set_result(work(self._mount(user)))
            except BaseException as error:  # noqa: BLE001 - It is raised in the caller.
                result.set_exception(error)

        async with self._room:
            # Not a pool's thread, which would keep the process from ending.
            thread = threading.Thread(target=run, name="jobtracker-files", daemon=True)
            self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
            thread.start()
            return await asyncio.wrap_future(result)

    def close(self) -> None:
        deadline = time.monotonic() + CLOSE_WAIT_S
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
