"""What makes a NameNode or a DataNode speak WebHDFS."""

import re
from functools import cached_property
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from howdah_blockstore.webhdfs.replies import fit_for_client, remote_exception
from howdah_blockstore.webhdfs.settings import WebHdfsSettings
from howdah_common.daemon import Daemon, DaemonConfig
from howdah_common.errors import HowdahError
from howdah_common.guard import WEBHDFS_PREFIX

if TYPE_CHECKING:
    from howdah_blockstore.webhdfs.gateway import Gateway


class WebHdfsDaemon(Daemon):
    def __init__(self, config: DaemonConfig) -> None:
        self._webhdfs_settings = WebHdfsSettings.from_conf(config.conf)
        super().__init__(config)
        route = Route(
            WEBHDFS_PREFIX + "{path:path}",
            self._serve_webhdfs,
            methods=["GET", "PUT", "POST", "DELETE"],
        )
        route.path_regex = re.compile(route.path_regex.pattern, re.DOTALL)  # Names may hold LF.
        self.app.router.routes.append(route)

    @cached_property
    def _gateway(self) -> "Gateway":
        from howdah_blockstore.webhdfs.gateway import Gateway  # Most daemons never need it.

        return Gateway(self.config, self._webhdfs_settings, is_namenode=self.role == "namenode")

    async def _serve_webhdfs(self, request: Request) -> Response:
        return fit_for_client(request, await self._gateway.serve(request))

    def has_session(self, request: Request) -> bool:
        return _is_webhdfs(request) and self._gateway.admits(request)

    def error_reply(self, request: Request, error: HowdahError) -> Response:
        if not _is_webhdfs(request):
            return super().error_reply(request, error)
        return fit_for_client(request, remote_exception(error))

    async def close(self) -> None:
        if "_gateway" in vars(self):
            self._gateway.close()
        await super().close()


def _is_webhdfs(request: Request) -> bool:
    path: str = request.scope["path"]
    return path.startswith(WEBHDFS_PREFIX)
