"""The NameNode: joins the namespace's database and the block manager to HTTP."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from random import Random
from typing import TypeVar

from howdah_blockstore import client_protocol
from howdah_blockstore.client_protocol import Change, Failure, LocatedFile
from howdah_blockstore.datanode_protocol import HEARTBEAT, Heartbeat, Orders
from howdah_blockstore.errors import ForeignCluster
from howdah_blockstore.namenode.blocks import events, reporting
from howdah_blockstore.namenode.blocks.core import BlockManager
from howdah_blockstore.namenode.checkpointing import Checkpointing
from howdah_blockstore.namenode.namespace import bookkeeping, leases, lookups, naming, trash
from howdah_blockstore.namenode.namespace.journal import Gate, Journal
from howdah_blockstore.namenode.namespace.schema import DATABASE_NAME
from howdah_blockstore.namenode.namespace.tree import Tree
from howdah_blockstore.settings import NameNodeSettings
from howdah_blockstore.webhdfs.daemon import WebHdfsDaemon
from howdah_common.errors import (
    Conflict,
    FileChanged,
    HowdahError,
    NotFound,
    StorageError,
    Unavailable,
    UsageError,
)
from howdah_common.fs.store_paths import names_in
from howdah_common.http.daemon import DaemonConfig
from howdah_common.messages import Nothing, ReplyT, RequestT, Rpc
from howdah_common.metrics import Metric

MAX_TRASH_CHECK_S = 60.0
SMALL_LOCATE_BLOCKS = 64  # A reader asks for this many when it opens a file.
SMALL_LOCATE_PATHS = 16

T = TypeVar("T")
ChangeT = TypeVar("ChangeT", bound=Change)
Lookup = Callable[[Tree, RequestT, int], T]

log = logging.getLogger(__name__)


class NameNode(WebHdfsDaemon):
    role = "namenode"

    def __init__(self, config: DaemonConfig) -> None:
        self._settings = settings = NameNodeSettings.from_conf(config.conf)
        super().__init__(config)
        self._random = Random()
        try:
            self.journal = Journal(config.folder / DATABASE_NAME, self._handle)
            self.core = self.journal.read_at_start(
                lambda tree: BlockManager(settings, lookups.load(tree), Random(), time.monotonic())
            )
        except HowdahError:
            self._lock.release()
            raise
        self._chores: asyncio.Queue[events.Instruction] = asyncio.Queue()
        self._expiring: set[str] = set()
        self._trash_ms = settings.trash_minutes * 60_000
        self._zero_s = time.time() - time.monotonic()
        self._add_routes()

    def _add_routes(self) -> None:
        self._serve_lookup(client_protocol.STATUS, lookups.status, is_small=True)
        self._serve_lookup(client_protocol.LIST, lookups.list_folder)
        self._serve_lookup(client_protocol.SEARCH, lookups.search)
        self._serve_lookup(client_protocol.LIST_FILES, lookups.list_files)
        self._serve_lookup(client_protocol.SUMMARIZE, lookups.summarize)
        self._serve_lookup(client_protocol.OPEN_FILES, lookups.open_files)
        self._serve_change(client_protocol.MAKE_FOLDERS, naming.make_folders)
        self._serve_change(client_protocol.RENAME, naming.rename)
        self._serve_change(client_protocol.DELETE, naming.delete)
        self._serve_change(
            client_protocol.TRASH, partial(trash.move_to_trash, interval_ms=self._trash_ms)
        )
        self._serve_change(client_protocol.SET_ATTRIBUTES, naming.set_attributes)
        self._serve_change(client_protocol.CONCAT, naming.concat)
        self._serve_change(client_protocol.GATHER, naming.gather)
        self._serve_change(client_protocol.PUBLISH, naming.publish)
        self._serve_change(client_protocol.ABORT, leases.abort)
        self._serve_change(client_protocol.EXPUNGE, self._expunge)
        self.serve_rpc(client_protocol.DELETE_CORRUPT, self._delete_corrupt)
        self.serve_rpc(client_protocol.NAMES, self._names)
        self.serve_rpc(client_protocol.LOCATE, self._locate)
        self.serve_rpc(client_protocol.BEGIN, self._begin)
        self.serve_rpc(client_protocol.ALLOCATE, self._allocate)
        self.serve_rpc(client_protocol.COMMIT, self._commit)
        self.serve_rpc(client_protocol.RENEW, self._renew)
        self.serve_rpc(HEARTBEAT, self._heartbeat)
        self.serve_rpc(client_protocol.REPORT, self._report)
        self.serve_rpc(client_protocol.SET_SAFE_MODE, self._set_safe_mode)
        self.serve_rpc(client_protocol.SET_DECOMMISSIONED, self._set_decommissioned)
        self.serve_rpc(client_protocol.DISCARD_UNKNOWN, self._discard_unknown)
        self.serve_rpc(client_protocol.BALANCE, self._balance)
        self._checkpointing = checkpointing = Checkpointing(self.core, self.journal)
        self.serve_rpc(client_protocol.CHECKPOINT, checkpointing.make)
        self.serve_rpc(client_protocol.AWAIT_CHECKPOINT, checkpointing.await_need)
        self.app.add_route(client_protocol.NAMESPACE_PATH, checkpointing.send_copy)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.journal.run())
            tasks.create_task(self._do_chores())
            if self._trash_ms:
                tasks.create_task(self._expire_trash())
            while True:
                await asyncio.sleep(self.core.tick_s)
                self._handle(events.Tick())

    async def close(self) -> None:
        await asyncio.to_thread(self.journal.close)
        await super().close()

    def metrics(self) -> Iterable[Metric]:
        yield from reporting.metrics(reporting.report(self.core))
        yield Metric("commits_total", "Transactions of the namespace.", self.journal.commits)

    # The block manager's instructions

    def _handle(self, event: events.Event) -> None:
        for instruction in self.core.handle(event, time.monotonic()):
            match instruction:
                case events.Answer(ticket, orders):
                    if not ticket.done():
                        ticket.set_result(orders)
                case events.Refuse(ticket, reason):
                    ticket.set_exception(ForeignCluster(reason))
                case events.ExpireLease(lease):
                    if lease not in self._expiring:
                        self._expiring.add(lease)
                        self._chores.put_nowait(instruction)
                case _:
                    self._chores.put_nowait(instruction)

    async def _do_chores(self) -> None:
        while True:
            chore = await self._chores.get()
            try:
                await self._do_chore(chore)
            except HowdahError as error:
                log.warning("%s", error)
                await asyncio.sleep(self.core.tick_s)
                self._chores.put_nowait(chore)

    async def _do_chore(self, chore: events.Instruction) -> None:
        match chore:
            case events.CheckDeletions(node_id, block_ids):
                lookup = partial(lookups.recorded_deletions, block_ids=block_ids)
                self._handle(events.Checked(node_id, block_ids, await self.journal.read(lookup)))
            case events.ExpireLease(lease):
                if not self.core.safe_mode():
                    abort = partial(leases.abort, request=client_protocol.OfLease(lease=lease))
                    await self.journal.change(abort, Nothing, gate=self.core.safe_mode)
                self._expiring.discard(lease)
            case events.RememberNode():
                await self.journal.change(lambda t: bookkeeping.remember_node(t, chore), Nothing)

    async def _expire_trash(self) -> None:
        while True:
            await asyncio.sleep(min(self._trash_ms / 4000, MAX_TRASH_CHECK_S))
            if self.core.safe_mode() or self.core.doubts_namespace():
                continue
            expire = partial(trash.expire, before_ms=self._trash_horizon_ms())
            try:
                await self.journal.change(expire, Nothing, gate=self.core.safe_mode)
            except HowdahError as error:
                log.warning("Cannot empty the trash: %s", error)

    def _expunge(self, tree: Tree, request: client_protocol.Expunge) -> None:
        trash.expunge(tree, request.user, self._trash_horizon_ms())

    def _trash_horizon_ms(self) -> float:
        # A wall clock that jumps ahead must not empty the trash.
        return min(time.time(), self._zero_s + time.monotonic()) * 1000 - self._trash_ms

    async def _heartbeat(self, heartbeat: Heartbeat) -> Orders:
        answer: asyncio.Future[Orders] = asyncio.get_running_loop().create_future()
        self._handle(events.Beat(answer, heartbeat))
        return await answer

    # The namespace

    def _serve_lookup(
        self, rpc: Rpc[RequestT, ReplyT], lookup: Lookup[RequestT, ReplyT], is_small: bool = False
    ) -> None:
        self.serve_rpc(rpc, partial(self._look_up, lookup, is_small=is_small))

    async def _look_up(self, lookup: Lookup[RequestT, T], request: RequestT, is_small: bool) -> T:
        default = self.core.repair.default_replication
        return await self.journal.read(lambda tree: lookup(tree, request, default), is_small)

    def _serve_change(
        self, rpc: Rpc[ChangeT, ReplyT], operation: Callable[[Tree, ChangeT], ReplyT | None]
    ) -> None:
        self.serve_rpc(rpc, lambda request: self._change(rpc, operation, request))

    def _change(
        self,
        rpc: Rpc[ChangeT, ReplyT],
        operation: Callable[[Tree, ChangeT], ReplyT | None],
        request: ChangeT,
        gate: Gate = lambda: None,
    ) -> Awaitable[ReplyT]:
        return self.journal.change(
            lambda tree: operation(tree, request),
            rpc.reply,
            request.request_id,
            lambda: self.core.safe_mode() or gate(),
        )

    async def _names(self, _: Nothing) -> client_protocol.Names:
        config = self.config
        return client_protocol.Names(
            names=[config.url, config.jobtracker or "", *names_in(config.conf)]
        )

    async def _locate(self, request: client_protocol.Locate) -> client_protocol.Locations:
        files: list[LocatedFile | Failure] = []
        paths = len(request.paths)
        is_small = paths <= SMALL_LOCATE_PATHS and paths * request.max_blocks <= SMALL_LOCATE_BLOCKS
        for found in await self._look_up(lookups.locate, request, is_small):
            if isinstance(found, Failure):
                files.append(found)
                continue
            entry, rows = found
            blocks = [
                reporting.locate_block(self.core, r, request.node, self._random) for r in rows
            ]
            files.append(LocatedFile(entry=entry, blocks=blocks))
        return client_protocol.Locations(files=files, awaiting=self.core.awaiting())

    async def _begin(self, request: client_protocol.Begin) -> client_protocol.Begun:
        begin = partial(leases.begin, settings=self._settings, lapsed=self.core.lapsed_leases())
        return await self._change(client_protocol.BEGIN, begin, request)

    async def _allocate(self, request: client_protocol.Allocate) -> client_protocol.Allocated:
        if error := self.core.safe_mode():
            raise error
        self.core.pipeline(request)  # Raises before any id is spent.
        allocated = await self._change(client_protocol.ALLOCATE, leases.allocate, request)
        # Chosen once the blocks are pending, so that a node that starts to leave waits for them.
        pipeline = self.core.pipeline(request)
        return client_protocol.Allocated(block_ids=allocated.block_ids, pipeline=pipeline)

    async def _commit(self, request: client_protocol.Commit) -> client_protocol.Committed:
        def check_replicas() -> Unavailable | None:
            blocks = self.core.map
            for file in request.files:
                for block_id in blocks.pending.intersection(file.block_ids):
                    if not blocks.blocks[block_id].holders:
                        return Unavailable(f"No live DataNode holds blk_{block_id} of {file.path}.")
            return None

        self._handle(events.Receipts(request.stored))
        commit = partial(leases.commit, settings=self._settings)
        return await self._change(client_protocol.COMMIT, commit, request, check_replicas)

    async def _renew(self, request: client_protocol.Renew) -> Nothing:
        self._handle(events.Renewed(request.leases))
        return Nothing()

    # Operators

    async def _report(self, _: Nothing) -> client_protocol.Report:
        report = reporting.report(self.core)
        # An operator who reads that a node is decommissioned may switch it off for good.
        for shown in report.nodes:
            node = self.core.nodes.get(shown.id)
            if node and not node.retired and shown.state == "decommissioned":
                change = partial(bookkeeping.retire, node_id=shown.id)
                with contextlib.suppress(StorageError):  # A full disk must not hide the report.
                    await self.journal.change(change, Nothing)
        return report.model_copy(update={"risks": report.risks + self._checkpointing.risks()})

    async def _delete_corrupt(self, request: client_protocol.DeleteCorrupt) -> Nothing:
        # A block that is not in the map has no file, so this request is a repeat or is outdated.
        if block := self.core.map.blocks.get(request.block_id):
            if block.holders:
                raise FileChanged(f"{request.path} has its block back.")
            if down := self.core.may_return():
                raise Conflict(
                    f"{request.path} is not deleted: its missing blocks may be on "
                    f"{', '.join(down)}, which the NameNode does not hear from. Start each such "
                    "DataNode. If one is gone for good, say so with `howdah dfsadmin "
                    f"-decommission {down[0]}`."
                )
        return await self._change(client_protocol.DELETE_CORRUPT, naming.delete_version, request)

    async def _set_safe_mode(self, request: client_protocol.SetSafeMode) -> Nothing:
        change = partial(bookkeeping.set_safe_mode, on=request.on)
        return await self.journal.change(change, Nothing, request.request_id)

    async def _set_decommissioned(self, request: client_protocol.SetDecommissioned) -> Nothing:
        known = [node.ref for node in self.core.nodes.values()]
        named = [
            r for r in known if request.node in (r.id, r.name, r.url, r.url.rpartition("/")[2])
        ]
        if not named:
            raise NotFound(f"No DataNode is called {request.node}. See `howdah dfsadmin -report`.")
        if len(named) > 1:
            choices = ", ".join(f"{ref.id} (at {ref.url})" for ref in named)
            raise UsageError(f"Several DataNodes are {request.node}. Give the id: {choices}.")
        # To decommission a node that is down is to say that it will not return.
        retired = request.on and not self.core.nodes[named[0].id].is_live
        change = partial(
            bookkeeping.set_leaving, node=named[0], leaving=request.on, retired=retired
        )
        return await self.journal.change(change, Nothing, request.request_id)

    async def _discard_unknown(self, request: Change) -> client_protocol.Count:
        unknown = frozenset().union(*(node.unknown for node in self.core.nodes.values()))
        change = partial(bookkeeping.discard_unknown, block_ids=unknown)
        return await self.journal.change(
            change, client_protocol.Count, request.request_id, lambda: None
        )

    async def _balance(self, request: client_protocol.Balance) -> client_protocol.BalanceRound:
        if error := self.core.safe_mode():
            raise error
        if awaiting := self.core.awaiting():
            raise Unavailable(awaiting)
        if self.core.doubts_namespace():
            raise Conflict(
                "No block moves while deletions are held. See `howdah dfsadmin -report`."
            )
        self._handle(events.Rebalance(request.threshold_percent))
        return self.core.balancer.latest
