"""Questions to the block store. Each gives up within seconds, and then names the NameNode."""

import asyncio
import posixpath
from functools import cached_property

from starlette.concurrency import run_in_threadpool

from howdah_blockstore import client_protocol
from howdah_blockstore.client_protocol import Entry, Failure, LocatedFile, Report, Search
from howdah_common.errors import IsAFolder, NotFound, Unavailable, Unreachable
from howdah_common.fs.store_paths import store_path
from howdah_common.http.daemon import DaemonConfig
from howdah_common.http.rpc import Client, is_answering
from howdah_common.messages import Nothing, ReplyT, RequestT, Rpc
from howdah_common.users import current_user
from howdah_engine.protocol.previews import TABLE_LOG, Preview
from howdah_jobtracker.resources import CountedPage
from howdah_jobtracker.storage.previews import Previews
from howdah_jobtracker.storage.replicas import FileReplicas, tally

REPLY_TIMEOUT_S = 3.0
NODES_ASKED = 32


class FileList(CountedPage[Entry]):
    stopped_after: int | None  # How many entries it has looked at, if there were more below.


class Storage:
    def __init__(self, config: DaemonConfig) -> None:
        self._config = config
        self._previews = Previews(config)
        self.exists = config.namenode is not None

    @cached_property
    def _namenode(self) -> Client:
        if self._config.namenode is None:
            raise NotFound("This cluster is embedded, and has no block store.")
        return Client(self._config.namenode, self._config.access, "NameNode")

    async def close(self) -> None:
        await self._previews.close()
        if "_namenode" in vars(self):
            self._namenode.close()

    async def report(self) -> Report:
        return await self._ask(client_protocol.REPORT, Nothing())

    async def status(self, path: str) -> Entry:
        return await self._ask(client_protocol.STATUS, client_protocol.OfPath(path=absolute(path)))

    async def find_all(self, paths: list[str]) -> dict[str, Entry]:
        """Those of these absolute paths that exist."""
        request = client_protocol.Locate(paths=paths[: client_protocol.MAX_BATCH], max_blocks=0)
        found = await self._ask(client_protocol.LOCATE, request)
        return {f.entry.path: f.entry for f in found.files if isinstance(f, LocatedFile)}

    async def search(self, asked: Search) -> FileList:
        request = asked.model_copy(update={"path": absolute(asked.path)})
        found, start = await self._ask(client_protocol.SEARCH, request), asked.cursor
        return FileList(
            items=found.entries,
            next=str(start + asked.limit) if start + asked.limit < found.total else None,
            previous=str(max(min(start, found.total) - asked.limit, 0)) if start else None,
            total=found.total,
            before=min(start, found.total),
            stopped_after=found.stopped_after,
        )

    async def preview(self, path: str) -> Preview:
        """Raise `IsAFolder` for a folder that is no table."""
        entry = await self.status(path)
        log_path = posixpath.join(entry.path, TABLE_LOG)
        if entry.is_folder and (log := (await self.find_all([log_path])).get(log_path)):
            version = f"{log.file_id}-{log.modified_ms}"  # A commit changes only the log's folder.
            return await self._previews.of(entry.model_copy(update={"version": version}))
        return await self._previews.of(_file(entry))

    async def replicas(self, path: str) -> FileReplicas:
        request = client_protocol.Locate(paths=[absolute(path)])
        [file] = (await self._ask(client_protocol.LOCATE, request)).files
        if isinstance(file, Failure):
            raise file.error()
        has_failed = self._previews.could_not_read(_file(file.entry))
        return await run_in_threadpool(tally, file, await self._silent_holders(file), has_failed)

    async def _silent_holders(self, file: LocatedFile) -> set[str]:
        """The NameNode takes a while to miss a node, so a few are asked directly."""
        urls = {node.id: node.url for block in file.blocks for node in block.nodes}
        if len(urls) > NODES_ASKED:
            return {n.id for n in (await self.report()).nodes if n.state in ("stale", "dead")}
        asking = (
            run_in_threadpool(is_answering, url, self._config.access) for url in urls.values()
        )
        answers = await asyncio.gather(*asking)
        return {node for node, has_answered in zip(urls, answers, strict=True) if not has_answered}

    async def _ask(self, rpc: Rpc[RequestT, ReplyT], request: RequestT) -> ReplyT:
        try:
            namenode = self._namenode
            return await run_in_threadpool(namenode.call, rpc, request, timeout_s=REPLY_TIMEOUT_S)
        except Unreachable:
            raise Unavailable(
                f"The NameNode at {self._config.namenode} is not answering, so no file can be read "
                "or written. `howdah cluster status` says which daemons are down."
            ) from None


def absolute(path: str) -> str:
    return store_path(path, current_user(), ())


def _file(entry: Entry) -> Entry:
    if entry.is_folder:
        raise IsAFolder(f"{entry.path} is a folder. Name one of its files.")
    return entry
