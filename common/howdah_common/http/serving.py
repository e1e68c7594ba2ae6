"""Runs a daemon on a socket: as a process's whole life, or beside other work."""

import asyncio
import contextlib
import logging
import signal
import socket
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import uvicorn
import uvloop

from howdah_common.errors import Conflict
from howdah_common.http.daemon import Daemon
from howdah_common.http.inbound import Inbound
from howdah_common.threads import in_thread

KEEP_ALIVE_S = 60

_this_thread = threading.local()


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Only a server's faults are. Its other lines name URLs, which may hold the token."""
    if not hasattr(_this_thread, "daemon"):  # The user's program has a uvicorn of its own.
        return True
    # A stop cancels the open requests, and a reply is only ever cut short on purpose.
    is_cancelled = record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError)
    is_cut_short = record.msg == "ASGI callable returned without completing response."
    return record.levelno >= logging.WARNING and not (is_cancelled or is_cut_short)


for _name in ("uvicorn.error", "uvicorn.access"):
    logging.getLogger(_name).addFilter(_is_worth_logging)


@dataclass(frozen=True)
class Certificate:
    certificate_file: str
    key_file: str


def listen(host: str = "127.0.0.1", port: int = 0) -> socket.socket:
    """Take a port. Requests to it wait from now until a daemon serves them."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise Conflict(f"Cannot listen on {host} port {port}: {error.strerror}.") from None


def url_of(listener: socket.socket, host: str | None = None, tls: bool = False) -> str:
    bound_host, port = listener.getsockname()[:2]
    host = host or bound_host
    return f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


async def _serve(
    daemon: Daemon, listeners: Mapping[socket.socket, Certificate | None], stop: asyncio.Event
) -> None:
    """Serve until `stop` is set, or raise what ended the daemon's background work.

    Stopping drops open requests. Every caller copes with that, since a crash does the same.
    """
    inbound = Inbound(daemon.app)
    servers = [_server(inbound, certificate) for certificate in listeners.values()]
    tasks: list[asyncio.Task[object]] = []
    for server, listener in zip(servers, listeners, strict=True):
        tasks.append(asyncio.create_task(server.serve([listener])))
        while not (server.started or tasks[-1].done()):
            await asyncio.sleep(0)
    tasks += [asyncio.create_task(daemon.run()), asyncio.create_task(stop.wait())]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        # A shutdown closes the port at once. Its wait for callers is cancelled.
        tasks += (asyncio.create_task(server.shutdown()) for server in servers if server.started)
        await asyncio.sleep(0)
        for transport in list(inbound.transports):
            transport.abort()
        await asyncio.sleep(0)  # Lets requests see that they are cut off, so that none replies.
        tasks += inbound.requests
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await daemon.close()
    for task in ended:
        task.result()


def _server(inbound: Inbound, certificate: Certificate | None) -> uvicorn.Server:
    config = uvicorn.Config(
        inbound,
        http=cast(type[asyncio.Protocol], inbound.new_connection),
        ws="none",
        lifespan="off",
        log_config=None,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        reset_contextvars=False,
        timeout_keep_alive=KEEP_ALIVE_S,
        ssl_certfile=certificate.certificate_file if certificate else None,
        ssl_keyfile=certificate.key_file if certificate else None,
    )
    return uvicorn.Server(config)


def serve_until_signal(
    daemons: Mapping[Daemon, socket.socket], certificate: Certificate | None = None
) -> None:
    """Serve each daemon on its socket, until a signal comes or one of them ends."""

    async def main() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop.set)
        with contextlib.ExitStack() as stopping:
            for daemon, listener in daemons.items():
                thread = DaemonThread(daemon, listener, certificate)
                stopping.callback(thread.stop)
                thread.ended.add_done_callback(lambda _: loop.call_soon_threadsafe(stop.set))
            await stop.wait()

    uvloop.run(main())


class DaemonThread:
    """A daemon that serves from a thread. In the main thread, uvicorn would take the signals."""

    def __init__(
        self,
        daemon: Daemon,
        listener: socket.socket,
        certificate: Certificate | None = None,
        plain: socket.socket | None = None,
    ) -> None:
        """`plain` is a second port, on loopback, that is served without TLS."""
        listeners = {listener: certificate} | ({plain: None} if plain else {})
        self.daemon = daemon
        self._loop = uvloop.new_event_loop()
        self._stop = asyncio.Event()
        self.ended = in_thread(lambda: self._run(listeners), daemon.role)

    def stop(self) -> None:
        """Wait until the daemon has closed. Raise what ended it, if it did not end by this."""
        with contextlib.suppress(RuntimeError):  # Its loop has closed already.
            self._loop.call_soon_threadsafe(self._stop.set)
        self.ended.result()

    def _run(self, listeners: Mapping[socket.socket, Certificate | None]) -> None:
        _this_thread.daemon = self.daemon
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(_serve(self.daemon, listeners, self._stop))
