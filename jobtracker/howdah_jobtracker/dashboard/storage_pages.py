"""The block store's pages: its health, and a browser of its files.

A file's bytes reach a browser only as escaped text or as a download, never as a page of their own.
"""

import asyncio
from collections.abc import Iterator
from functools import partial
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from howdah_blockstore.client import StoreClient
from howdah_blockstore.client_protocol import Entry, OfPath, Search
from howdah_common.errors import IsAFolder, PathNotFound
from howdah_common.http.daemon import DaemonConfig
from howdah_jobtracker.dashboard.rendering import Renderer, address, link, natural_order
from howdah_jobtracker.rest.api import INERT_HEADERS
from howdah_jobtracker.storage import health
from howdah_jobtracker.storage.browsing import Storage, absolute

NODES_SHOWN = 500
ENTRIES_PER_PAGE = 200
PREVIEW_WAIT_S = 2.0  # A slower one comes with one of the page's updates.
DOWNLOAD_CHUNK_BYTES = 1 << 20


class StoragePages:
    def __init__(self, config: DaemonConfig, storage: Storage, renderer: Renderer) -> None:
        self._config = config
        self._storage = storage
        self._renderer = renderer

    async def overview(self, request: Request) -> Response:
        if not self._storage.exists:
            return await self._renderer.page("no_store", section="storage")
        store, notices = await health.of_store(self._storage)
        nodes = sorted(
            store.nodes if store else (),
            key=lambda node: (node.state == "live", natural_order(node.name)),
        )
        return await self._renderer.page(
            "storage", store=store, notices=notices, nodes=nodes, nodes_shown=NODES_SHOWN
        )

    async def browse(self, request: Request) -> Response:
        if not self._storage.exists:
            return await self._renderer.page("no_store", section="files")
        asked = address(request, Search, limit=ENTRIES_PER_PAGE)
        path = absolute(asked.path)
        render = partial(self._renderer.page, path=path)
        try:
            entry = await self._storage.status(path)
        except PathNotFound:
            return await render("no_file")
        preview, has_preview = None, True
        try:
            async with asyncio.timeout(PREVIEW_WAIT_S):
                preview = await self._storage.preview(path)
        except TimeoutError:
            pass
        except IsAFolder:
            has_preview = False
        if entry.is_folder:
            page = await self._storage.search(asked)
            return await render(
                "folder", page=page, asked=asked, is_table=has_preview, preview=preview
            )
        file = await self._storage.replicas(path)
        holders = sorted(file.holders, key=lambda holder: natural_order(holder.node))
        response = await render("file", file=file, holders=holders, preview=preview)
        if "download" in request.query_params:  # It was asked for before signing in.
            response.headers["Refresh"] = f"0; url={link('/download', path=path)}"
        return response

    async def download(self, request: Request) -> Response:
        entry = await self._storage.status(address(request, OfPath).path)
        chunks = self._chunks(entry)
        await run_in_threadpool(next, chunks)  # While an error can still be a page.
        name = quote(entry.name, safe="", errors="replace")
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{name}",
            "Content-Length": str(entry.size_bytes),  # So a download that breaks off is seen to.
            **INERT_HEADERS,
        }
        return StreamingResponse(chunks, 200, headers, "application/octet-stream")

    def _chunks(self, entry: Entry) -> Iterator[bytes]:
        """The first is empty, and comes once the file has proved readable."""
        assert self._config.namenode
        with (
            StoreClient(self._config.namenode, self._config.access, patience_s=0) as store,
            store.open(entry.path, entry.version) as file,
        ):
            chunk = file.read(DOWNLOAD_CHUNK_BYTES)
            yield b""
            while chunk:
                yield chunk
                chunk = file.read(DOWNLOAD_CHUNK_BYTES)
