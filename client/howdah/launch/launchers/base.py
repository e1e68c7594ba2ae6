"""What every launcher offers. Its calls block, and come from several threads."""

import os
import random
import signal
import socket
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from howdah_common.errors import Unreachable, UsageError

DEFAULT_WORKERS = 2
CONNECT_TIMEOUT_S = 5.0


@dataclass(frozen=True)
class Lease:
    """One worker that the system has been asked for."""

    ended: Future[str]  # It gives the cause, in the system's words or the worker's last ones.
    cancel: Callable[[], object]


class Launcher(ABC):
    system: str
    workers: int
    # A command that withdraws all requests, for a system that would keep those of a dead client.
    withdrawal: Sequence[str] = ()

    @abstractmethod
    def start(self, seat: int, ticket: str) -> Lease:
        """Ask for the worker number `seat`, which gets the line `ticket` on its stdin."""

    @abstractmethod
    def waiting_for(self) -> str:
        """A sentence that says why no worker has come yet."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the system. Every lease has ended, or been cancelled."""


def assignments(options: Sequence[str], example: str) -> dict[str, str]:
    for option in options:
        if "=" not in option[1:]:
            raise UsageError(f"Write the worker option {option!r} as NAME=VALUE, as in {example}.")
    return dict(option.split("=", 1) for option in options)


def check_answers(name: str, addresses: Sequence[str], advice: str) -> None:
    """Ray and Spark try a master that is down for minutes, and then bury the cause in a log."""
    for address in addresses:
        try:
            parts = urlsplit(f"//{address}")
            if not (parts.hostname and parts.port):
                raise ValueError("an address is HOST:PORT")
            socket.create_connection((parts.hostname, parts.port), CONNECT_TIMEOUT_S).close()
            return
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
    raise Unreachable(f"Cannot reach {name} at {','.join(addresses)}: {cause}. {advice}")


@contextmanager
def undisturbed() -> Iterator[None]:
    """Undo what Ray and Spark do to this process as they load and start.

    A command kills its jobs by its signal handlers. Changed variables would travel to the tasks,
    and a seeded script would draw other numbers.
    """
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    names, state = set(os.environ), random.getstate()
    try:
        yield
    finally:
        random.setstate(state)
        for name in os.environ.keys() - names:
            del os.environ[name]
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                signal.signal(number, handler)
