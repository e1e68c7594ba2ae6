"""Takes in new replicas, from a writer's pipeline or as a copy from another DataNode."""

import asyncio
import contextlib
import itertools
import os
import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO

from howdah_blockstore.checksums import Data, RunningChecksums, digest
from howdah_blockstore.client.replicas import DataNodes, PipelineBroken, Shipment
from howdah_blockstore.client_protocol import Failure, Receipt
from howdah_blockstore.datanode.syncing import UncachedFile, aligned_buffer, start_writeback
from howdah_blockstore.datanode.volume import Volume
from howdah_blockstore.datanode_protocol import (
    LENGTH_BYTES,
    MAX_HEADER_BYTES,
    CopyOrder,
    Manifest,
    Shipped,
)
from howdah_blockstore.replica import META_SUFFIX, Range, meta_header
from howdah_common.errors import LimitExceeded, Unavailable, UsageError
from howdah_common.http.bulk_body import BulkBody

# Gathered on the event loop for each turn of the writing thread. An uncached write is waited for,
# so it must be worth a disk's seek.
HANDOVER_BYTES = 4 << 20
MIN_UNCACHED_BYTES = 16 << 20  # A smaller block takes little of the cache, and a seek to read.


class NewReplicas:
    """The files of some blocks, whose bytes arrive in order. All are published, or none stays."""

    def __init__(
        self, volume: Volume, blocks: Sequence[tuple[int, int]], uncached: bool = False
    ) -> None:
        self.digest = 0
        self._volume = volume
        self._blocks = blocks
        self._uncached = uncached
        self._size_bytes = sum(size for _, size in blocks)
        self._prefix = f"{volume.incoming}/{secrets.token_hex(8)}-"
        self._paths: list[str] = []
        self._file: BinaryIO | None = None
        self._left_bytes = 0
        self._sums = RunningChecksums()
        volume.promise(self._size_bytes)

    def write(self, data: Data) -> None:
        rest = memoryview(data)
        with self._volume.writing():
            while rest:
                file = self._file or self._begin_block()
                piece, rest = rest[: self._left_bytes], rest[self._left_bytes :]
                self._sums.update(piece)
                file.write(piece)
                self._left_bytes -= len(piece)
                if not self._left_bytes:
                    self._end_block(file)
            if self._file:
                start_writeback(self._file.fileno())

    def publish(self) -> Receipt:
        if self._file or len(self._paths) < len(self._blocks):
            raise UsageError("The shipment is shorter than its manifest says.")
        replicas = [(*block, path) for block, path in zip(self._blocks, self._paths, strict=True)]
        with self._volume.writing():
            receipt = self._volume.publish(replicas)
        self._paths.clear()
        return receipt

    def close(self) -> None:
        self._volume.release(self._size_bytes)
        if self._file:
            with contextlib.suppress(OSError):  # The write that failed is reported already.
                self._file.close()
        for path in self._paths:
            for suffix in ("", META_SUFFIX):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(path + suffix)

    def _begin_block(self) -> BinaryIO:
        if len(self._paths) == len(self._blocks):
            raise UsageError("The shipment is longer than its manifest says.")
        _, self._left_bytes = self._blocks[len(self._paths)]
        self._paths.append(f"{self._prefix}{len(self._paths)}")
        self._sums = RunningChecksums()
        if self._uncached and self._left_bytes >= MIN_UNCACHED_BYTES:
            self._file = UncachedFile(self._paths[-1])
        else:
            self._file = open(self._paths[-1], "wb")  # noqa: SIM115 - It outlives this call.
        return self._file

    def _end_block(self, file: BinaryIO) -> None:
        file.close()
        self._file = None
        sums = self._sums.sums()
        self.digest = digest(sums, self.digest)
        with open(self._paths[-1] + META_SUFFIX, "wb") as meta:
            meta.write(meta_header(*self._blocks[len(self._paths) - 1]) + sums)


def copy_replica(
    volume: Volume, peers: DataNodes, order: CopyOrder, stopping: Callable[[], bool]
) -> None:
    with contextlib.closing(NewReplicas(volume, [(order.block_id, order.size_bytes)])) as new:
        for part in Range.covering(order.block_id, order.size_bytes):
            if stopping():
                return
            new.write(peers.read_any(order.sources, part))
        new.publish()


class _Stage:
    """This node's place in a pipeline. One thread makes all its calls."""

    def __init__(self, volume: Volume, peers: DataNodes, manifest: Manifest) -> None:
        self._volume, self._peers, self._manifest = volume, peers, manifest
        self._cleanup = contextlib.ExitStack()
        self._onward: Shipment | None = None

    def open(self) -> None:
        blocks, (_, *rest) = self._manifest.blocks, self._manifest.pipeline
        self._new = NewReplicas(self._volume, blocks, self._manifest.uncached)
        self._cleanup.callback(self._new.close)
        if rest:
            manifest = self._manifest.model_copy(update={"pipeline": rest})
            self._onward = Shipment(self._peers, manifest)
            self._cleanup.callback(self._onward.close)

    def write(self, data: Data) -> None:
        if self._onward:
            self._onward.send(data)
        self._new.write(data)

    def finish(self) -> Shipped:
        receipts = [self._new.publish()]
        if self._onward:
            receipts += self._onward.finish(self._new.digest)
        self.close()  # Before the reply, so that the writer's next block finds the room.
        return Shipped(receipts=receipts, digest=self._new.digest)

    def close(self) -> None:
        self._cleanup.close()


async def receive_shipment(volume: Volume, peers: DataNodes, body: BulkBody) -> Shipped:
    """Raises this node's own failure, and returns that of a node further down."""
    manifest = await _read_manifest(body)
    node = volume.inventory.node
    if manifest.pipeline[0].id != node.id:
        raise Unavailable(f"The DataNode at {node.url} is no longer {manifest.pipeline[0].name}")
    stage = _Stage(volume, peers, manifest)
    # A thread of its own: pipelines cross, so those that shared a pool could wait in a circle.
    thread = ThreadPoolExecutor(1, "pipeline")
    busy = thread.submit(stage.open)
    try:
        # One is filled while the thread writes the other.
        buffers = itertools.cycle(
            aligned_buffer(min(body.unread_bytes, HANDOVER_BYTES)) for _ in range(2)
        )
        while body.unread_bytes:
            await body.read_into(data := next(buffers)[: body.unread_bytes])
            await asyncio.wrap_future(busy)
            busy = thread.submit(stage.write, data)
        await asyncio.wrap_future(busy)
        return await asyncio.wrap_future(thread.submit(stage.finish))
    except PipelineBroken as broken:
        return Shipped(failed_node=broken.node_id, failure=Failure.of(broken.error))
    finally:
        thread.submit(stage.close)
        thread.shutdown(wait=False)


async def _read_manifest(body: BulkBody) -> Manifest:
    await body.read_into(memoryview(length := bytearray(LENGTH_BYTES)))
    if int.from_bytes(length) > MAX_HEADER_BYTES:
        raise LimitExceeded(f"A shipment's manifest is at most {MAX_HEADER_BYTES} bytes.")
    await body.read_into(memoryview(packed := bytearray(int.from_bytes(length))))
    return Manifest.unpack(bytes(packed))
