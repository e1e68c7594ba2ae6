"""The NameNode's side of checkpoints: it hands out copies, and passes operators' requests on."""

import asyncio
import contextlib
import os
import secrets
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from howdah_blockstore.client_protocol import AwaitCheckpoint, CheckpointMade, CheckpointNeed, Mark
from howdah_blockstore.errors import ForeignCluster
from howdah_blockstore.namenode.blocks.core import BlockManager
from howdah_blockstore.namenode.namespace.journal import Journal
from howdah_blockstore.namenode.namespace.tree import Tree
from howdah_common.errors import Conflict, StorageError, Unavailable
from howdah_common.messages import Nothing

SECONDARY_SILENCE_S = 5.0  # With no sign of one for this long, there is taken to be none.
SECONDARY_GONE_S = 15.0  # It calls several times as often.
CHECKPOINT_WAIT_S = 300.0
PIECE_BYTES = 1 << 20


class Checkpointing:
    def __init__(self, core: BlockManager, journal: Journal) -> None:
        self._core = core
        self._journal = journal
        self._asked: list[tuple[Mark, asyncio.Future[str]]] = []
        self._asking = asyncio.Event()
        self._busy_until = 0.0  # Till when a secondary that has called may be at work.
        self._heard_at = time.monotonic()
        for leftover in journal.path.parent.glob("outgoing-*"):
            leftover.unlink()

    def risks(self) -> list[str]:
        if time.monotonic() < max(self._heard_at + SECONDARY_GONE_S, self._busy_until):
            return []
        return [
            "No SecondaryNameNode is making checkpoints, so newer files are known only to the "
            "NameNode's own disk. Start it, as with `howdah cluster start`, or see its log."
        ]

    async def make(self, _: Nothing) -> CheckpointMade:
        self._check_trusted()
        request = self._core.mark, asyncio.get_running_loop().create_future()
        deadline = time.monotonic() + CHECKPOINT_WAIT_S
        self._asked.append(request)
        self._asking.set()
        try:
            while not (await asyncio.wait([request[1]], timeout=SECONDARY_SILENCE_S))[0]:
                if time.monotonic() > min(self._busy_until, deadline):
                    raise Conflict(
                        "No SecondaryNameNode has made the checkpoint. Start one with `howdah "
                        "secondarynamenode`, or see its log. The NameNode has stored every change "
                        "anyway."
                    )
            return CheckpointMade(path=request[1].result())
        finally:
            self._asked.remove(request)

    async def await_need(self, request: AwaitCheckpoint) -> CheckpointNeed:
        if request.cluster_id not in (None, self._core.cluster_id):
            raise ForeignCluster(
                f"{request.path} is a checkpoint of {request.cluster_id}, but the NameNode's "
                f"folder is that of {self._core.cluster_id}. No new checkpoint is made. Restore "
                "the NameNode with `howdah namenode --import-checkpoint DIR`, or else move the "
                "old checkpoints away."
            )
        self._check_trusted()
        if not self._core.knows(request.mark) and (awaiting := self._core.awaiting()):
            raise Unavailable(
                f"{request.path} has changes that the NameNode lacks, so no checkpoint is made "
                f"until DataNodes have shown which is right. {awaiting}"
            )
        self._heard_at = time.monotonic()
        self._busy_until = self._heard_at + SECONDARY_SILENCE_S
        if not self._settle(request) and request.hold_s:
            self._asking.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._asking.wait(), request.hold_s)
            self._check_trusted()
        return CheckpointNeed(
            changed=request.mark != self._core.mark, asked_for=self._settle(request)
        )

    async def send_copy(self, request: Request) -> Response:
        self._busy_until = time.monotonic() + CHECKPOINT_WAIT_S
        file = await self._journal.read(self._copy)
        size = str(os.fstat(file.fileno()).st_size)
        return StreamingResponse(_pieces(file), headers={"Content-Length": size})

    def _settle(self, request: AwaitCheckpoint) -> bool:
        """Answer the operators whom the newest checkpoint satisfies. Return whether others wait."""
        for (_, change), answer in self._asked:
            is_new_enough = request.mark and request.mark[1] >= change
            if is_new_enough and self._core.knows(request.mark) and not answer.done():
                answer.set_result(request.path)
        return not all(answer.done() for _, answer in self._asked)

    def _check_trusted(self) -> None:
        if self._core.doubts_namespace():
            raise Conflict(
                "No checkpoint is made while the namespace may be an older copy, since it would "
                "push out better ones. See `howdah dfsadmin -report`."
            )

    def _copy(self, tree: Tree) -> BinaryIO:
        path: Path = self._journal.path.with_name(f"outgoing-{secrets.token_hex(8)}")
        try:
            with contextlib.closing(sqlite3.connect(path)) as copy:
                copy.execute("PRAGMA synchronous=OFF")
                tree.database.backup(copy)
            return path.open("rb")
        except sqlite3.DatabaseError as error:
            raise StorageError(f"Cannot copy the namespace to {path}: {error}.") from error
        finally:
            path.unlink(missing_ok=True)


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while piece := file.read(PIECE_BYTES):
            yield piece
