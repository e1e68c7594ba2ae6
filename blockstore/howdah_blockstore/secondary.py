"""The SecondaryNameNode: keeps the newest checkpoints of the namespace in a folder of its own.

A checkpoint is checked and synced before an older one goes. A NameNode of another cluster, or one
that doubts its own namespace, gives it none, so good checkpoints are never pushed out by bad ones.
"""

import asyncio
import logging
import os
import time
from collections.abc import Iterable
from pathlib import Path

from howdah_blockstore import client_protocol
from howdah_blockstore.namenode.checkpoint_files import (
    Checkpoint,
    checkpoint_path,
    inspect_checkpoint,
    list_checkpoints,
)
from howdah_blockstore.settings import SecondarySettings
from howdah_common.errors import HowdahError, StorageError, Unavailable, UsageError
from howdah_common.fs.durable import sync_path
from howdah_common.fs.os_errors import translating
from howdah_common.http.async_rpc import AsyncClient
from howdah_common.http.daemon import Daemon, DaemonConfig
from howdah_common.http.rpc import REPLY_TIMEOUT_S
from howdah_common.metrics import Metric

MAX_HOLD_S = 5.0  # The NameNode takes a much longer silence for its death.
RETRY_PAUSE_S = 1.0
PIECE_BYTES = 1 << 20

log = logging.getLogger(__name__)


class SecondaryNameNode(Daemon):
    role = "secondarynamenode"

    def __init__(self, config: DaemonConfig) -> None:
        if not config.namenode:
            raise UsageError("A SecondaryNameNode needs its NameNode's address.")
        self._settings = SecondarySettings.from_conf(config.conf)
        super().__init__(config)
        self._namenode = AsyncClient(config.namenode, config.access, "NameNode")
        self._newest: Checkpoint | None = None
        self._made = 0
        self._made_at_s = 0.0
        self._due = 0.0

    async def run(self) -> None:
        self._newest = await asyncio.to_thread(self._find_newest)
        if self._newest:  # Gives a NameNode on an older folder time to find that out.
            self._due = time.monotonic() + self._settings.period_s
        complaint = None
        while True:
            try:
                await self._take_turn()
                complaint = None
            except HowdahError as error:
                if str(error) != complaint:
                    level = logging.WARNING if isinstance(error, Unavailable) else logging.ERROR
                    log.log(level, "%s", complaint := str(error))
                await asyncio.sleep(RETRY_PAUSE_S)

    async def close(self) -> None:
        await self._namenode.close()
        await super().close()

    def metrics(self) -> Iterable[Metric]:
        return [
            Metric("checkpoints_total", "Checkpoints made.", self._made),
            Metric("last_checkpoint_seconds", "When it last made one.", self._made_at_s),
        ]

    def _find_newest(self) -> Checkpoint | None:
        for path in reversed(list_checkpoints(self.config.folder)):
            try:
                return inspect_checkpoint(path)
            except StorageError as error:
                log.error("%s", error)
        return None

    async def _take_turn(self) -> None:
        newest = self._newest
        request = client_protocol.AwaitCheckpoint(
            cluster_id=newest.cluster_id if newest else None,
            mark=newest.mark if newest else None,
            path=str(newest.path.absolute()) if newest else "",
            hold_s=min(max(self._due - time.monotonic(), 0), MAX_HOLD_S),
        )
        need = await self._namenode.call(client_protocol.AWAIT_CHECKPOINT, request)
        is_due = time.monotonic() >= self._due
        if need.asked_for or (is_due and need.changed):
            await self._download()
        if need.asked_for or is_due:
            self._due = time.monotonic() + self._settings.period_s

    async def _download(self) -> None:
        incoming = self.config.folder / "incoming.db"
        try:
            with translating(incoming), incoming.open("wb") as file:
                path = client_protocol.NAMESPACE_PATH
                async with self._namenode.stream("GET", path, b"", 0, REPLY_TIMEOUT_S) as response:
                    async for piece in response.aiter_bytes(PIECE_BYTES):
                        await asyncio.to_thread(file.write, piece)
            self._newest = await asyncio.to_thread(self._keep, incoming)
        finally:
            incoming.unlink(missing_ok=True)
        self._made, self._made_at_s = self._made + 1, time.time()
        log.info("Saved %s", self._newest.path)

    def _keep(self, incoming: Path) -> Checkpoint:
        checkpoint, folder = inspect_checkpoint(incoming), self.config.folder
        if self._newest and checkpoint.cluster_id != self._newest.cluster_id:
            raise Unavailable("The NameNode changed its cluster during a checkpoint.")
        earlier = list_checkpoints(folder)
        path = checkpoint_path(folder, int(earlier[-1].stem.split("-")[1]) + 1 if earlier else 1)
        with translating(folder):
            sync_path(incoming)
            os.replace(incoming, path)
            sync_path(folder)
            for old in [*earlier, path][: -self._settings.retained]:
                old.unlink()
        return Checkpoint(path, checkpoint.cluster_id, checkpoint.mark)
