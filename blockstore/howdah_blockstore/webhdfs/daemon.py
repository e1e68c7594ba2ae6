"""What makes a NameNode or a DataNode speak WebHDFS."""

from functools import cached_property
from typing import TYPE_CHECKING

from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import Response

from howdah_blockstore.webhdfs.replies import fit_for_client, remote_exception
from howdah_blockstore.webhdfs.settings import WebHdfsSettings
from howdah_common.errors import HowdahError
from howdah_common.http.daemon import Daemon, DaemonConfig
from howdah_common.http.guard import WEBHDFS_PREFIX

if TYPE_CHECKING:
    from howdah_blockstore.webhdfs.gateway import Gateway


class _AnyPath(PathConvertor):
    regex = "(?s:.*)"  # Names may hold LF.


register_url_convertor("howdah_path", _AnyPath())


class WebHdfsDaemon(Daemon):
    def __init__(self, config: DaemonConfig) -> None:
        self._webhdfs_settings = WebHdfsSettings.from_conf(config.conf)
        super().__init__(config)
        path = WEBHDFS_PREFIX + "{path:howdah_path}"
        self.app.add_route(path, self._serve_webhdfs, ["GET", "PUT", "POST", "DELETE"])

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
