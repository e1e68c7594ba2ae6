"""Finds damage before a reader does: by reading every replica, and by listing their files."""

import asyncio
import contextlib
import logging
import os
import random
import time
from array import array

from howdah_blockstore.client.replicas import read_verified
from howdah_blockstore.datanode.syncing import evict
from howdah_blockstore.datanode.volume import Volume, stat_of
from howdah_blockstore.errors import BadReplica
from howdah_blockstore.replica import META_SUFFIX, SHELVES, Range, replica_path
from howdah_blockstore.settings import DataNodeSettings
from howdah_common.errors import Unavailable

MAX_SUSPECTS = 10_000
SEEK_BYTES = 64 << 10  # What opening a replica counts as, in the scanner's pace.
FILE_CLOCK_LAG_S = 1.0  # How far a file's time may be behind the clock.
RETRY_PAUSE_S = 1.0
LISTING_REST = 500  # Seconds of rest for each second of CPU that a listing takes.

log = logging.getLogger(__name__)


class Scanner:
    def __init__(self, volume: Volume, settings: DataNodeSettings, since_s: float) -> None:
        """The first listing looks for files that were written to after `since_s`."""
        self.verified = 0
        self._volume = volume
        self._settings = settings
        self._suspects: set[int] = set()
        self._suspected = asyncio.Event()
        self.ordered = asyncio.Event()  # Set when the NameNode asks for replicas to be verified.
        self.list_now = asyncio.Event()
        self.list_now.set()
        self._listed_s = since_s

    def suspect(self, block_id: int) -> None:
        if len(self._suspects) < MAX_SUSPECTS:
            self._suspects.add(block_id)
            self._suspected.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._check_suspects())
            tasks.create_task(self._check_ordered())
            tasks.create_task(self._list_files())
            if self._settings.scan_bytes_per_s and self._settings.scan_period_hours > 0:
                tasks.create_task(self._read_all())

    async def _check_suspects(self) -> None:
        while await self._suspected.wait():
            self._suspected.clear()
            while self._suspects:
                await asyncio.to_thread(self._verify, self._suspects.pop())

    async def _check_ordered(self) -> None:
        """Verify what the NameNode asked for, at full speed: other replicas wait to be trimmed."""
        while await self.ordered.wait():
            self.ordered.clear()
            with self._volume.lock:
                block_ids = list(self._volume.inventory.verifying)
            for block_id in block_ids:
                while not await asyncio.to_thread(self._verify_on_disk, block_id):
                    await asyncio.sleep(RETRY_PAUSE_S)

    def _verify_on_disk(self, block_id: int) -> bool:
        for suffix in ("", META_SUFFIX):
            evict(replica_path(self._volume.folder, block_id) + suffix)
        if has_verdict := self._verify(block_id):
            self._volume.end_verifying(block_id)
        return has_verdict

    async def _read_all(self) -> None:
        sizes = self._volume.inventory.sizes
        while True:
            next_pass = time.monotonic() + self._settings.scan_period_hours * 3600
            with self._volume.lock:
                block_ids = array("q", sizes)
            # From a random place, or a node that restarts often would never read its last ones.
            first = random.randrange(len(block_ids) or 1)
            for block_id in block_ids[first:] + block_ids[:first]:
                if (size_bytes := sizes.get(block_id)) is not None:
                    await asyncio.to_thread(self._verify, block_id)
                    await asyncio.sleep((size_bytes + SEEK_BYTES) / self._settings.scan_bytes_per_s)
            await asyncio.sleep(max(next_pass - time.monotonic(), 0.01))

    async def _list_files(self) -> None:
        cost_s = 0.0
        while True:
            rest_s = max(self._settings.listing_interval_s, cost_s * LISTING_REST)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(rest_s):
                    await self.list_now.wait()
            self.list_now.clear()
            try:
                cost_s = await asyncio.to_thread(self._compare_with_disk)
            except OSError as error:
                log.warning("Cannot list the replicas: %s", error)

    def _compare_with_disk(self) -> float:
        """Verify the replicas whose files differ from the inventory. Returns the listing's cost."""
        volume, start = self._volume, time.thread_time()
        since_s, self._listed_s = self._listed_s, time.time() - FILE_CLOCK_LAG_S
        volume.make_folders()
        with volume.lock:
            expected = dict(volume.inventory.sizes)
        odd = []
        for shelf in range(SHELVES):
            for block_id, size_bytes, modified_s, has_meta in volume.list_shelf(shelf):
                known_bytes = expected.pop(block_id, None)
                if known_bytes is None:
                    known_bytes = volume.inventory.sizes.get(block_id)  # It may be new.
                is_rewritten = modified_s >= since_s and self._is_rewritten(block_id, modified_s)
                if known_bytes != size_bytes or not has_meta or is_rewritten:
                    odd.append(block_id)
        cost_s = time.thread_time() - start
        for block_id in (*odd, *expected):
            self._verify(block_id)
        return cost_s

    def _is_rewritten(self, block_id: int, modified_s: float) -> bool:
        """A DataNode writes the checksums last, so newer bytes are somebody else's."""
        meta = stat_of(replica_path(self._volume.folder, block_id) + META_SUFFIX)
        return meta is None or meta.st_mtime < modified_s

    def _verify(self, block_id: int) -> bool:
        """Return False if this process could not read the replica, through no fault of its own."""
        folder = self._volume.folder
        try:
            size_bytes = os.stat(replica_path(folder, block_id)).st_size
            for part in Range.covering(block_id, size_bytes):
                read_verified(folder, part)
        except Unavailable as error:
            log.warning("%s", error)
            return False
        except (BadReplica, OSError):
            size_bytes = 0
        self._volume.record(block_id, damaged=size_bytes == 0)  # No block is empty.
        self.verified += 1
        return True
