"""The DataNode: serves and receives replicas, and does what the NameNode orders."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from howdah_blockstore import datanode_protocol, replica
from howdah_blockstore.client.replicas import DataNodes
from howdah_blockstore.client_protocol import DataNodeRef
from howdah_blockstore.datanode import identity
from howdah_blockstore.datanode.receiving import copy_replica, receive_shipment
from howdah_blockstore.datanode.scanner import Scanner
from howdah_blockstore.datanode.volume import Volume
from howdah_blockstore.datanode_protocol import CopyOrder, Heartbeat, Orders, Read, Suspect
from howdah_blockstore.settings import DataNodeSettings
from howdah_blockstore.webhdfs.daemon import WebHdfsDaemon
from howdah_common.errors import HowdahError, StorageError, Unavailable, UsageError
from howdah_common.http.async_rpc import AsyncClient
from howdah_common.http.bulk_body import BulkBody
from howdah_common.http.daemon import DaemonConfig
from howdah_common.http.replies import read_body
from howdah_common.http.rpc import REPLY_TIMEOUT_S
from howdah_common.messages import MSGPACK, Nothing
from howdah_common.metrics import Metric

MAX_SHIPMENTS = 256
ROOM_POLL_S = 0.05
COPY_THREADS = 4
DELETING_S = 0.5  # Between two heartbeats.
MAX_RETRY_PAUSE_S = 1.0
LATE_ANSWER_S = 5.0  # Then the connection counts as cut, and a new heartbeat goes out.

log = logging.getLogger(__name__)


class DataNode(WebHdfsDaemon):
    role = "datanode"

    def __init__(self, config: DaemonConfig) -> None:
        if not config.namenode:
            raise UsageError("A DataNode needs its NameNode's address.")
        self._settings = DataNodeSettings.from_conf(config.conf)
        super().__init__(config)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._news = asyncio.Event()
        self._new_mark = asyncio.Event()
        try:
            self._identity = identity.Identity.of_folder(config.folder)
            names = {"id": self._identity.id, "name": config.node, "rack": config.rack}
            places = {"url": config.url, "folder": str(config.folder.absolute())}
            self.volume = Volume(DataNodeRef.check(names | places), self._settings, self._on_news)
        except HowdahError:
            self._lock.release()
            raise
        last_at_work_s = (config.folder / identity.FILE_NAME).stat().st_mtime
        self._scanner = Scanner(self.volume, self._settings, last_at_work_s)
        self._namenode = AsyncClient(config.namenode, config.access, "NameNode")
        self._peers = DataNodes(config.access, self._settings)
        self._copiers = ThreadPoolExecutor(COPY_THREADS, "copy")
        self._hold_s = 0.0
        self._said_full = asyncio.Event()
        self._shipments = 0
        self._totals: Counter[str] = Counter()
        self.app.add_route(datanode_protocol.READ_PATH, self._read, ["POST"])
        self.app.add_route(datanode_protocol.WRITE_PATH, self._write, ["POST"])
        self.serve_rpc(datanode_protocol.SUSPECT, self._suspect)

    async def run(self) -> None:
        self._loop = asyncio.get_running_loop()
        try:
            async with asyncio.TaskGroup() as self._tasks:
                self._tasks.create_task(self._scanner.run())
                self._tasks.create_task(self._save_marks())
                self._tasks.create_task(self._watch_for_room())
                await self._keep_in_touch()
        except* HowdahError as errors:
            raise errors.exceptions[0] from None

    async def close(self) -> None:
        self._loop = None
        await asyncio.to_thread(self._copiers.shutdown, cancel_futures=True)
        await self._namenode.close()
        self._peers.close()
        await super().close()

    def metrics(self) -> Iterable[Metric]:
        inventory, space = self.volume.inventory, self.volume.space()
        return [
            Metric("replicas", "Replicas held.", len(inventory.sizes)),
            Metric("damaged_replicas", "Replicas that fail their checks.", len(inventory.damaged)),
            Metric("capacity_bytes", "The most it may store.", space.capacity_bytes),
            Metric("used_bytes", "Bytes of replicas.", inventory.used_bytes),
            Metric("free_bytes", "Room for more replicas.", space.free_bytes),
            Metric("shipments", "Writes under way.", self._shipments),
            Metric("read_bytes_total", "Bytes served over HTTP.", self._totals["read"]),
            Metric("written_bytes_total", "Bytes stored for writers.", self._totals["written"]),
            Metric("copied_bytes_total", "Bytes copied from other nodes.", self._totals["copied"]),
            Metric("verified_replicas_total", "Checks by the scanner.", self._scanner.verified),
        ]

    # Readers and writers

    async def _read(self, request: Request) -> Response:
        read = Read.unpack(await read_body(request, datanode_protocol.MAX_HEADER_BYTES))
        pieces = await asyncio.to_thread(self._load, read)
        self._totals["read"] += sum(map(len, pieces))
        return _Pieces(pieces)

    def _load(self, read: Read) -> list[bytes]:
        pieces = []
        for part in map(replica.Range._make, read.ranges):
            pieces.append(replica.read_sums(self.volume.folder, part))
            if not read.sums_only:
                pieces.append(replica.read_data(self.volume.folder, part))
        return pieces if len(read.ranges) == 1 else [b"".join(pieces)]

    async def _write(self, request: Request) -> Response:
        if self._shipments >= MAX_SHIPMENTS:
            raise Unavailable(f"The DataNode {self.config.node} has {MAX_SHIPMENTS} writers")
        self._shipments += 1
        try:
            # A stall further up ends by its sender's timeout. This one is for a sender that hangs.
            silence_s = 5 * self._settings.timeout_ms / 1000
            async with BulkBody(request, silence_s) as body:
                shipped = await receive_shipment(self.volume, self._peers, body)
        finally:
            self._shipments -= 1
        if not shipped.failure:
            self._totals["written"] += int(request.headers.get("content-length", 0))
        return Response(shipped.pack(), media_type=MSGPACK)

    async def _suspect(self, suspect: Suspect) -> Nothing:
        self._scanner.suspect(suspect.block_id)
        return Nothing()

    # The NameNode

    def _on_news(self) -> None:
        if loop := self._loop:
            with contextlib.suppress(RuntimeError):  # The daemon has just stopped.
                loop.call_soon_threadsafe(self._news.set)

    async def _keep_in_touch(self) -> None:
        complaint, pause_s = None, 0.0
        while True:
            self._news.clear()
            heartbeat = await asyncio.to_thread(self._next_heartbeat)
            if not heartbeat.free_bytes:
                self._said_full.set()
            try:
                orders = await self._send(heartbeat)
            except HowdahError as error:
                if str(error) != complaint:
                    level = logging.WARNING if isinstance(error, Unavailable) else logging.ERROR
                    log.log(level, "%s (This DataNode keeps trying.)", complaint := str(error))
                pause_s = min(pause_s * 1.5 + 0.01, MAX_RETRY_PAUSE_S)
                await asyncio.sleep(pause_s)
                continue
            if orders:
                complaint, pause_s, self._hold_s = None, 0.0, orders.hold_s
                for copy in await asyncio.to_thread(self._obey, orders):
                    self._tasks.create_task(self._copy(copy))
                if orders.verify:
                    self._scanner.ordered.set()
                if orders.mark not in (None, self._identity.mark):
                    self._identity = self._identity.model_copy(update={"mark": orders.mark})
                    self._new_mark.set()

    async def _watch_for_room(self) -> None:
        """A job that filled a shared disk frees it as it ends, and the next one comes at once."""
        while await self._said_full.wait():
            await asyncio.sleep(ROOM_POLL_S)
            if (await asyncio.to_thread(self.volume.space)).free_bytes:
                self._said_full.clear()
                self._news.set()

    async def _send(self, heartbeat: Heartbeat) -> Orders | None:
        """Return None if news came first. The NameNode holds a heartbeat until it has orders."""
        timeout_s = REPLY_TIMEOUT_S if heartbeat.full_report else self._hold_s + LATE_ANSWER_S
        call = asyncio.create_task(
            self._namenode.call(datanode_protocol.HEARTBEAT, heartbeat, timeout_s=timeout_s)
        )
        news = asyncio.create_task(self._news.wait())
        try:
            await asyncio.wait([call, news], return_when=asyncio.FIRST_COMPLETED)
            if heartbeat.session and not heartbeat.full_report:
                # Gives it time to arrive, or steady news would keep any from arriving.
                await asyncio.wait([call], timeout=0.05)
                return call.result() if call.done() else None
            return await call
        finally:
            call.cancel()
            news.cancel()

    def _next_heartbeat(self) -> Heartbeat:
        if not (self.config.folder / identity.FILE_NAME).exists():
            log.warning("%s has been wiped. Its replicas are reported lost.", self.config.folder)
            self.volume.make_folders()
            self._identity.write(self.config.folder)
            assert self._loop
            self._loop.call_soon_threadsafe(self._scanner.list_now.set)
        with self.volume.lock:
            known = self._identity
            return self.volume.inventory.heartbeat(
                known.cluster_id, known.mark, self.volume.space()
            )

    def _obey(self, orders: Orders) -> list[CopyOrder]:
        if self._identity.cluster_id is None:
            self._identity = self._identity.model_copy(update={"cluster_id": orders.cluster_id})
            self._identity.write(self.config.folder)
        with self.volume.lock:
            copies = self.volume.inventory.answered(orders)
        self.volume.delete(orders.delete, DELETING_S)
        return copies

    async def _save_marks(self) -> None:
        """This runs apart from the heartbeats, which a busy or full disk must not hold up."""
        while await self._new_mark.wait():
            self._new_mark.clear()
            try:
                await asyncio.to_thread(self._identity.write, self.config.folder)
            except StorageError as error:
                log.warning("%s", error)

    async def _copy(self, order: CopyOrder) -> None:
        await asyncio.get_running_loop().run_in_executor(self._copiers, self._make_copy, order)
        self._news.set()

    def _make_copy(self, order: CopyOrder) -> None:
        try:
            copy_replica(self.volume, self._peers, order, stopping=lambda: self._loop is None)
            with self.volume.lock:
                self._totals["copied"] += order.size_bytes
        except HowdahError as error:
            log.warning("Cannot copy blk_%d: %s", order.block_id, error)
        finally:
            with self.volume.lock:
                self.volume.inventory.end_copy(order.block_id)


class _Pieces(Response):
    """A body that is sent as it lies in memory, since joining it would copy it."""

    def __init__(self, pieces: list[bytes]) -> None:
        size = str(sum(map(len, pieces)))
        super().__init__(None, 200, {"Content-Length": size}, "application/octet-stream")
        self._pieces = pieces

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        for left, piece in enumerate(self._pieces, start=1 - len(self._pieces)):
            await send({"type": "http.response.body", "body": piece, "more_body": left < 0})
