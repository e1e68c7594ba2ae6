"""Runs a daemon on a socket: as a process's whole life, or in a thread beside other work."""

import asyncio
import contextlib
import logging
import signal
import socket
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote_from_bytes

import uvicorn
import uvloop
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from howdah_common.bulkbody import CONNECTION
from howdah_common.daemon import Daemon
from howdah_common.errors import Conflict
from howdah_common.sizes import format_size

KEEP_ALIVE_S = 60
MAX_HEAD_BYTES = 1 << 20


def _is_fault(record: logging.LogRecord) -> bool:
    """A stop cancels the open requests, and a reply is only ever cut short on purpose."""
    if record.msg == "ASGI callable returned without completing response.":
        return False
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


logging.getLogger("uvicorn.error").addFilter(_is_fault)


class _Http(HttpToolsProtocol):
    """Also takes URLs whose UTF-8 is not escaped, as Hadoop's Java client sends them.

    Headers are read before the token is checked, and httptools would gather them without end.
    """

    _awaits_head = True
    _head_bytes = 0  # Since the last of a body, so that a chunked body's trailers count too.

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.access_log = False  # A URL may hold the token. Any log handler would turn this on.

    def data_received(self, data: bytes) -> None:
        if self._awaits_head:
            line, end, rest = data.partition(b"\n")
            if not line.isascii():
                data = quote_from_bytes(line, safe=bytes(range(128))).encode() + end + rest
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            limit = format_size(MAX_HEAD_BYTES)
            self.send_400_response(f"The request's headers are over the limit of {limit}.\n")

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_headers_complete(self) -> None:
        self._awaits_head = False
        self.scope[CONNECTION] = self  # type: ignore[literal-required]
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._awaits_head, self._head_bytes = True, 0
        super().on_message_complete()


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


async def serve(
    daemon: Daemon,
    listener: socket.socket,
    stop: asyncio.Event,
    certificate: Certificate | None = None,
) -> None:
    """Serve until `stop` is set, or raise what ended the daemon's background work.

    Stopping drops open requests. Every caller copes with that, since a crash does the same.
    """
    config = uvicorn.Config(
        daemon.app,
        http=_Http,
        ws="none",
        lifespan="off",
        log_config=None,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_S,
        ssl_certfile=certificate.certificate_file if certificate else None,
        ssl_keyfile=certificate.key_file if certificate else None,
    )
    config.load()
    # uvicorn's own loop polls ten times a second and sleeps on the way out, so it is not used.
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])
    work = asyncio.create_task(daemon.run())
    stopped = asyncio.create_task(stop.wait())
    try:
        await asyncio.wait([work, stopped], return_when=asyncio.FIRST_COMPLETED)
    finally:
        for accepting in server.servers:
            accepting.close()
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        await asyncio.sleep(0)  # Lets requests see that they are cut off, so that none replies.
        tasks = [work, stopped, *server.server_state.tasks]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await daemon.close()
    if not work.cancelled():
        work.result()


def serve_until_signal(
    daemon: Daemon, listener: socket.socket, certificate: Certificate | None = None
) -> None:
    async def main() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await serve(daemon, listener, stop, certificate)

    uvloop.run(main())


class DaemonThread:
    """A daemon that serves from a thread of this process."""

    def __init__(self, daemon: Daemon, listener: socket.socket) -> None:
        self.daemon = daemon
        self.ended: Future[None] = Future()
        self._loop = uvloop.new_event_loop()
        self._stop = asyncio.Event()
        threading.Thread(target=self._run, args=[listener], name=daemon.role, daemon=True).start()

    def stop(self) -> None:
        """Wait until the daemon has closed. Raise what ended it, if it did not end by this."""
        with contextlib.suppress(RuntimeError):  # Its loop has closed already.
            self._loop.call_soon_threadsafe(self._stop.set)
        self.ended.result()

    def _run(self, listener: socket.socket) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(serve(self.daemon, listener, self._stop))
        except BaseException as error:  # noqa: BLE001 - `stop` raises it in the owner's thread.
            self.ended.set_exception(error)
        else:
            self.ended.set_result(None)
