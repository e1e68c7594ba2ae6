"""The block store's pages: its health, and a browser of its files.

A file's bytes reach a browser only as escaped text or as a download, never as a page of their own.
"""

import asyncio
from collections.abc import Iterator
from functools import cached_property, partial
from typing import BinaryIO, NamedTuple
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from howdah_blockstore.client import StoreClient
from howdah_blockstore.client_protocol import LocatedBlock, Report
from howdah_common.errors import HowdahError, NotFound, PathNotFound
from howdah_common.http.daemon import DaemonConfig
from howdah_jobtracker.dashboard.rendering import Address, Renderer, natural_order
from howdah_jobtracker.rest.api import INERT_HEADERS

REPORT_WAIT_S = 2.0
NODES_SHOWN = 500
ENTRIES_PER_PAGE = 200
PREVIEW_BYTES = 32 << 10
HEX_PREVIEW_BYTES = 512
BLOCKS_SHOWN = 120
DOWNLOAD_CHUNK_BYTES = 1 << 20


class FileAddress(Address):
    path: str = "/"
    after: str = ""


class Preview(NamedTuple):
    text: str
    size_bytes: int
    is_binary: bool


class StoragePages:
    def __init__(self, config: DaemonConfig, renderer: Renderer) -> None:
        self._config = config
        self._renderer = renderer
        self._asking: asyncio.Task[tuple[Report | None, str]] | None = None

    @cached_property
    def _store(self) -> StoreClient:
        if self._config.namenode is None:
            raise NotFound("This cluster is embedded, and has no block store.")
        return StoreClient(self._config.namenode, self._config.access, patience_s=0)

    def close(self) -> None:
        if "_store" in vars(self):
            self._store.close()

    async def health(self) -> tuple[Report | None, str]:
        """The NameNode's report, or why there is none. Pages share one call that may hang."""
        if self._config.namenode is None:
            return None, ""
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(run_in_threadpool(self._report))
        done, _ = await asyncio.wait([self._asking], timeout=REPORT_WAIT_S)
        if not done:
            return None, f"The NameNode at {self._config.namenode} is not answering."
        return done.pop().result()

    def _report(self) -> tuple[Report | None, str]:
        try:
            return self._store.report(), ""
        except HowdahError as error:
            return None, str(error)

    async def overview(self, request: Request) -> Response:
        if self._config.namenode is None:
            return await self._renderer.page("no_store", section="storage")
        store, problem = await self.health()
        nodes = sorted(
            store.nodes if store else (),
            key=lambda node: (node.state == "live", natural_order(node.name)),
        )
        return await self._renderer.page(
            "storage", store=store, store_problem=problem, nodes=nodes, nodes_shown=NODES_SHOWN
        )

    def browse(self, request: Request) -> Response:
        if self._config.namenode is None:
            return self._renderer.render("no_store", section="files")
        asked = FileAddress.of(request)
        path = self._store.absolute(asked.path)
        render = partial(self._renderer.render, path=path, asked=asked)
        try:
            [located] = self._store.locate([path])
        except PathNotFound:
            return render("no_file")
        if located.entry.is_folder:
            return render("folder", page=self._store.list_page(path, asked.after, ENTRIES_PER_PAGE))
        replicas = _replicas(located.blocks[:BLOCKS_SHOWN])
        render = partial(render, "file", file=located, replicas=replicas, blocks_shown=BLOCKS_SHOWN)
        try:
            with self._store.open(path) as file:
                return render(preview=_preview(file.read(PREVIEW_BYTES)), no_preview="")
        except HowdahError as error:  # The map of its replicas shows why.
            return render(preview=None, no_preview=str(error))

    def download(self, request: Request) -> Response:
        entry = self._store.status(FileAddress.of(request).path)
        file = self._store.open(entry.path, entry.version)
        first = file.read(DOWNLOAD_CHUNK_BYTES)  # While an error can still be a page.
        name = quote(entry.name, safe="", errors="replace")
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{name}",
            "Content-Length": str(entry.size_bytes),  # So a download that breaks off is seen to.
            **INERT_HEADERS,
        }
        return StreamingResponse(_chunks(first, file), 200, headers, "application/octet-stream")


def _chunks(chunk: bytes, file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk:
            yield chunk
            chunk = file.read(DOWNLOAD_CHUNK_BYTES)


def _preview(start: bytes) -> Preview:
    if b"\0" not in start:
        return Preview(start.decode("utf-8-sig", "replace"), len(start), is_binary=False)
    start = start[:HEX_PREVIEW_BYTES]
    rows = []
    for offset in range(0, len(start), 16):
        row = start[offset : offset + 16]
        letters = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in row)
        rows.append(f"{offset:08x}  {row.hex(' '):<47}  {letters}")
    return Preview("\n".join(rows), len(start), is_binary=True)


def _replicas(blocks: list[LocatedBlock]) -> dict[str, dict[int, str]]:
    """For each node, the state of its replica of each block, by the block's place."""
    rows: dict[str, dict[int, str]] = {}
    for place, block in enumerate(blocks):
        for state, nodes in (("good", block.nodes), ("damaged", block.damaged)):
            for node in nodes:
                rows.setdefault(node.name, {})[place] = state
    return {name: rows[name] for name in sorted(rows, key=natural_order)}
