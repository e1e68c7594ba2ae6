"""What every daemon is: a locked folder, a guarded Starlette app, and background work."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response

from howdah_common.conf.properties import Conf
from howdah_common.errors import HowdahError, NotFound, Unavailable, UsageError
from howdah_common.fs.folder_lock import FolderLock
from howdah_common.http.access import Access
from howdah_common.http.guard import Guard
from howdah_common.http.replies import error_reply, read_body
from howdah_common.messages import MSGPACK, ReplyT, RequestT, Rpc
from howdah_common.metrics import Metric


@dataclass(frozen=True)
class DaemonConfig:
    folder: Path
    url: str  # The address at which others reach this daemon.
    access: Access
    conf: Conf = field(default_factory=dict)
    # A DataNode and a TaskTracker that share a disk share this name; locality rests on it.
    node: str = "local"
    rack: str = "/default-rack"
    namenode: str | None = None  # None in an embedded cluster, whose paths are local files.
    jobtracker: str | None = None


class Daemon:
    role: ClassVar[str]
    open_paths: ClassVar[frozenset[str]] = frozenset({"/healthz"})

    def __init__(self, config: DaemonConfig) -> None:
        self.config = config
        self._lock = FolderLock(config.folder, self.role)
        expected = (HowdahError, HTTPException, ClientDisconnect)
        self.app = Starlette(exception_handlers=dict.fromkeys(expected, self._on_error))
        self.app.router.redirect_slashes = False
        self.app.add_middleware(
            Guard, config.access.token, self.open_paths, self.has_session, self.error_reply
        )
        self.app.add_route("/healthz", self._healthz)
        self.app.add_route("/metrics", self._metrics)

    async def run(self) -> None:
        """Do the background work until cancelled. If this ends, so does the daemon."""
        await asyncio.Event().wait()

    async def close(self) -> None:
        """Release what the daemon holds. Called once, after `run` and all requests have ended."""
        self._lock.release()

    def metrics(self) -> Iterable[Metric]:
        return ()

    def has_session(self, request: Request) -> bool:
        """Whether a request that lacks the token comes from a signed-in browser."""
        return False

    def error_reply(self, request: Request, error: HowdahError) -> Response:
        return error_reply(request, error)

    def serve_rpc(
        self, rpc: Rpc[RequestT, ReplyT], handler: Callable[[RequestT], Awaitable[ReplyT]]
    ) -> None:
        async def endpoint(request: Request) -> Response:
            message = rpc.request.unpack(await read_body(request, rpc.max_request_bytes))
            return Response((await handler(message)).pack(), media_type=MSGPACK)

        self.app.add_route(rpc.path, endpoint, methods=["POST"])

    async def _on_error(self, request: Request, error: Exception) -> Response:
        match error:
            case HowdahError():
                return self.error_reply(request, error)
            case HTTPException(status_code=404):
                return self.error_reply(request, NotFound(f"The {self.role} has no such route."))
            case HTTPException():
                return error_reply(
                    request, UsageError(f"{error.detail.rstrip('.')}."), error.status_code
                )
        return self.error_reply(request, Unavailable("The request was cut short."))

    async def _healthz(self, request: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def _metrics(self, request: Request) -> Response:
        from howdah_common.http.prometheus import metrics_reply  # It is slow to load.

        return metrics_reply(self.role, self.metrics())
