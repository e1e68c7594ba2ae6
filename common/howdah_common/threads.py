"""Threads for blocking work. Unlike a pool's, they never hold up the process's exit."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

ResultT = TypeVar("ResultT")


def in_thread(call: Callable[[], ResultT], name: str | None = None) -> Future[ResultT]:
    future: Future[ResultT] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:  # noqa: BLE001 - The future raises it for the caller.
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future
