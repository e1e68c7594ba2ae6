"""Passes block-store calls on, for clients that can reach nothing but the JobTracker.

It calls only the NameNode and the DataNodes that the NameNode knows, since each call carries the
token. Blocks stream through on their way in, and checksums are verified at the two ends.
"""

from urllib.parse import quote, urlsplit

from starlette.requests import Request
from starlette.responses import Response

from howdah_blockstore.client_protocol import REPORT
from howdah_common.errors import Unreachable, UsageError
from howdah_common.http.access import Access
from howdah_common.http.async_rpc import AsyncClient
from howdah_common.messages import Nothing

# A client gives up on a stalled daemon much sooner. This only ends the call that it left behind.
TIMEOUT_S = 300.0


class Relay:
    def __init__(self, namenode: str, access: Access) -> None:
        self._namenode = AsyncClient(namenode, access, "NameNode")
        self._daemons = {urlsplit(namenode).netloc: self._namenode}

    async def reply_to(self, request: Request) -> Response:
        daemon = await self._daemon_at(request.path_params["address"])
        path = quote(f"/{request.path_params['path']}")
        if "content-length" not in request.headers:
            raise UsageError("A relayed call needs a Content-Length.")
        size_bytes = int(request.headers["content-length"])
        async with daemon.stream("POST", path, request.stream(), size_bytes, TIMEOUT_S) as reply:
            # Clients ask for a few MiB at most. Read whole, a reply that breaks off is an error.
            return Response(await reply.aread(), media_type="application/octet-stream")

    async def close(self) -> None:
        for daemon in self._daemons.values():
            await daemon.close()

    async def _daemon_at(self, address: str) -> AsyncClient:
        if address not in self._daemons:
            report = await self._namenode.call(REPORT, Nothing())
            urls = {urlsplit(node.url).netloc: node.url for node in report.nodes}
            if address not in urls:  # It may have moved, and the client then asks afresh.
                raise Unreachable(f"The cluster has no NameNode or DataNode at {address[:200]}")
            datanode = AsyncClient(urls[address], self._namenode.access, "DataNode")
            self._daemons.setdefault(address, datanode)
        return self._daemons[address]
