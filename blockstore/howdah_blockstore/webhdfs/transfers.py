"""Transfers. Step one finds what would fail and chooses a daemon, and step two moves the bytes.

An upload changes nothing until its whole body has arrived. A download that fails ends short of
its Content-Length, since fsspec would take any complete body for the file's bytes.
"""

import asyncio
import logging
import posixpath
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, Protocol, TypeVar
from urllib.parse import quote, urlsplit

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from howdah_blockstore.client import FileWriter, StoreClient
from howdah_blockstore.client.reader import FileReader
from howdah_blockstore.client_protocol import MAX_BLOCK_BYTES, MAX_REPLICATION, DataNodeRef
from howdah_blockstore.errors import BlockMissing
from howdah_blockstore.webhdfs.namespace import blocks_in_range, existing, existing_file, not_a_file
from howdah_blockstore.webhdfs.query import LONG_MAX, Query
from howdah_blockstore.webhdfs.replies import fit_for_client, json_reply, remote_exception
from howdah_common.errors import HowdahError, IsAFolder, PathExists, StorageError, Unavailable
from howdah_common.http.access import Access
from howdah_common.http.rpc import is_answering

CHUNK_BYTES = 2 << 20
PROBE_TIMEOUT_S = 1.0
MAX_PROBES = 3

T = TypeVar("T")
log = logging.getLogger(__name__)


class InThread(Protocol):
    def __call__(self, work: Callable[..., T], /, *args: Any) -> Awaitable[T]: ...


def _create_options(query: Query) -> tuple[bool, dict[str, Any]]:
    """Return whether missing parents may be made, and the options of `StoreClient.create`."""
    return query.flag("createparent", default=True), {
        "overwrite": query.overwrites,
        "replication": query.number("replication", 1, MAX_REPLICATION),
        "block_bytes": query.number("blocksize", 1, MAX_BLOCK_BYTES),
        "permission": query.permission(0o644),
    }


def _check_offset(query: Query, size_bytes: int) -> int:
    offset = query.number("offset") or 0
    if offset > size_bytes:
        raise StorageError(f"Offset={offset} is past the end of {query.path}, at {size_bytes}.")
    return offset


def check_transfer(store: StoreClient, query: Query) -> Sequence[DataNodeRef]:
    """Return the DataNodes that hold the first bytes to be read, if any."""
    if query.op == "CREATE":
        _create_options(query)  # As in Hadoop, an existing file is told of only in step two.
        return []
    entry = existing_file(store, query.path)
    if query.op == "APPEND":
        return []
    _check_offset(query, entry.size_bytes)
    blocks = blocks_in_range(store, query)
    if lost := next((block for block in blocks if not block.nodes and not block.damaged), None):
        raise BlockMissing(
            f"No live DataNode holds blk_{lost.id} of {query.path}. Start any DataNode that is "
            "down; `howdah fsck /` lists what is lost."
        )
    return blocks[0].nodes if blocks else []


def choose_datanode(
    store: StoreClient, access: Access, query: Query, holders: Sequence[DataNodeRef]
) -> str | None:
    """The URL of one that answers now: a client has no second choice if it has just died."""
    nodes = list(holders)
    if not nodes:
        nodes += (node for node in store.report().nodes if node.state == "live")
        random.shuffle(nodes)
    excluded = query.words("excludedatanodes")
    urls = [node.url for node in nodes if urlsplit(node.url).netloc not in excluded]
    return next((u for u in urls[:MAX_PROBES] if is_answering(u, access, PROBE_TIMEOUT_S)), None)


async def checksum(store: StoreClient, query: Query, in_thread: InThread) -> Response:
    found = await in_thread(store.checksum, query.path)
    fields = {
        "algorithm": found.algorithm,
        "bytes": found.digest.hex(),
        "length": len(found.digest),
    }
    return json_reply({"FileChecksum": fields})


async def upload(
    store: StoreClient,
    query: Query,
    body: AsyncIterator[bytes],
    in_thread: InThread,
    idle_s: float,
    namenode: str,
) -> Response:
    writer = await in_thread(_begin, store, query)
    try:
        pending, size_bytes = [], 0
        while chunk := await _next_chunk(body, idle_s):
            pending.append(chunk)
            size_bytes += len(chunk)
            if size_bytes >= CHUNK_BYTES:
                await in_thread(writer.writelines, pending)
                pending, size_bytes = [], 0
        await in_thread(writer.writelines, pending)
        await in_thread(writer.close)
    except Exception:
        await in_thread(writer.abort)
        raise
    if query.op == "APPEND":
        return Response()
    uri = namenode.replace("https:", "swebhdfs:").replace("http:", "webhdfs:") + quote(query.path)
    return Response(status_code=201, headers={"Location": uri})


async def _next_chunk(body: AsyncIterator[bytes], idle_s: float) -> bytes:
    try:
        async with asyncio.timeout(idle_s):
            return await anext(body, b"")
    except TimeoutError:
        raise Unavailable(f"The upload sent nothing for {idle_s:g} s, and is dropped.") from None


def _begin(store: StoreClient, query: Query) -> FileWriter:
    if query.op == "APPEND":
        return store.append(existing_file(store, query.path).path)
    makes_parents, options = _create_options(query)
    if not makes_parents:
        existing(store, posixpath.dirname(query.path))
    try:
        return store.create(query.path, **options)
    except IsAFolder:
        raise PathExists(f"{query.path} already exists as a directory") from None
    except PathExists:
        raise PathExists(f"{query.path} already exists") from None


class Download(Response):
    media_type = "application/octet-stream"

    def __init__(self, store: StoreClient, query: Query, in_thread: InThread) -> None:
        super().__init__(headers={"X-Content-Type-Options": "nosniff"})
        self._store = store
        self._query = query
        self._in_thread = in_thread

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            reader, size_bytes, first = await self._in_thread(self._open)
        except HowdahError as error:
            refusal = fit_for_client(request, remote_exception(error))
            await _start(send, refusal, len(refusal.body) + 1)
            await _send(send, bytes(refusal.body))
            return
        with reader:
            await _start(send, self, size_bytes)
            await _send(send, first)
            left_bytes = size_bytes - len(first)
            try:
                while left_bytes and not await request.is_disconnected():
                    chunk = await self._in_thread(reader.next_piece, left_bytes)
                    await _send(send, chunk)
                    left_bytes -= len(chunk)
            except HowdahError as error:
                log.warning("A WebHDFS read is cut short: %s", error)
                return  # The server closes the connection of an unfinished reply.
            await send({"type": "http.response.body"})

    def _open(self) -> tuple[FileReader, int, memoryview]:
        length = self._query.number("length")
        try:
            reader = self._store.open_unbuffered(self._query.path)
        except IsAFolder:
            raise not_a_file(self._query.path) from None
        try:
            end = reader.seek(0, 2)
            offset = reader.seek(_check_offset(self._query, end))
            size_bytes = min(end - offset, LONG_MAX if length is None else length)
            return reader, size_bytes, reader.next_piece(size_bytes)
        except BaseException:
            reader.close()
            raise


async def _start(send: Send, response: Response, size_bytes: int) -> None:
    response.headers["Content-Length"] = str(size_bytes)
    headers = response.raw_headers
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})


async def _send(send: Send, chunk: bytes | memoryview) -> None:
    await send({"type": "http.response.body", "body": chunk, "more_body": True})
