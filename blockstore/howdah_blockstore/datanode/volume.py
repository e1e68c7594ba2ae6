"""A DataNode's folder, kept in step with its inventory.

A replica is written under `incoming/`, synced, and only then renamed to its place. A damaged one
stays where it is, and an empty file under `damaged/` remembers that through restarts. Calls block,
and threads may share a volume.
"""

import contextlib
import logging
import os
import shutil
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from howdah_blockstore.client_protocol import DataNodeRef, Receipt
from howdah_blockstore.datanode.inventory import Inventory, Space
from howdah_blockstore.datanode.syncing import sync_all
from howdah_blockstore.datanode_protocol import Disk
from howdah_blockstore.replica import META_SUFFIX, PREFIX, SHELVES, replica_path, shelf_path
from howdah_blockstore.settings import DataNodeSettings
from howdah_common.errors import DiskFull
from howdah_common.fs.durable import sync_path
from howdah_common.fs.os_errors import translating
from howdah_common.fs.reserves import blocks_reserve_bytes
from howdah_common.sizes import format_size

FULL_FOR_S = 10.0  # How long a disk that refused a write counts as full, whatever it claims.

log = logging.getLogger(__name__)


class Volume:
    def __init__(
        self, node: DataNodeRef, settings: DataNodeSettings, on_news: Callable[[], None]
    ) -> None:
        """`on_news` hears of what the NameNode should be told at once."""
        self.folder = node.folder
        self.incoming = f"{self.folder}/incoming"
        self.inventory = Inventory(node)
        self.lock = threading.RLock()  # Guards the inventory, and the names of replica files.
        self._damaged = Path(self.folder, "damaged")
        self._settings = settings
        self._on_news = on_news
        self._promised_bytes = 0
        self._full_until = 0.0
        shutil.rmtree(self.incoming, ignore_errors=True)
        self.make_folders()
        with translating(self.folder):
            self._disk_id = f"{_machine()} {os.stat(self.folder).st_dev}"
            marked = set(os.listdir(self._damaged))
            for shelf in range(SHELVES):
                for block_id, size_bytes, _, has_meta in self.list_shelf(shelf):
                    self.inventory.put(
                        block_id, size_bytes, not has_meta or str(block_id) in marked
                    )

    def make_folders(self) -> None:
        shelves = [shelf_path(self.folder, shelf) for shelf in range(SHELVES)]
        absent = [f for f in (self.incoming, str(self._damaged), *shelves) if not os.path.isdir(f)]
        with translating(self.folder):
            for folder in absent:
                os.makedirs(folder, exist_ok=True)
            if absent:
                sync_path(os.path.dirname(shelves[0]))
                sync_path(self.folder)

    def list_shelf(self, shelf: int) -> Iterator[tuple[int, int, float, bool]]:
        """Yield each replica's block id, size and mtime, and whether it has its checksums."""
        folder = shelf_path(self.folder, shelf)
        names = set(os.listdir(folder))
        for name in names:
            digits = name.removeprefix(PREFIX)
            is_id = digits.isdecimal() and len(digits) < 20 and int(digits) < 1 << 63
            if is_id and (info := stat_of(replica_path(self.folder, int(digits)))):
                yield int(digits), info.st_size, info.st_mtime, name + META_SUFFIX in names

    def space(self) -> Space:
        with translating(self.folder):
            disk = shutil.disk_usage(self.folder)
        reserved_bytes = self._settings.reserved_bytes
        if reserved_bytes is None:
            reserved_bytes = blocks_reserve_bytes(disk.total)
        capacity_bytes = min(self._settings.capacity_bytes or disk.total, disk.total)
        free_bytes = min(disk.free - reserved_bytes, capacity_bytes - self.inventory.used_bytes)
        return Space(
            capacity_bytes,
            0 if time.monotonic() < self._full_until else max(free_bytes, 0),
            Disk(
                id=self._disk_id,
                size_bytes=disk.total,
                free_bytes=max(disk.free - reserved_bytes, 0),
            ),
        )

    def promise(self, size_bytes: int) -> None:
        """Set room aside for replicas on their way, until `release`."""
        with self.lock:
            free_bytes = max(self.space().free_bytes - self._promised_bytes, 0)
            if size_bytes > free_bytes:
                self._on_news()
                raise DiskFull(
                    f"The DataNode {self.inventory.node.name} is full: it has "
                    f"{format_size(free_bytes)} free in {self.folder}"
                )
            self._promised_bytes += size_bytes

    def release(self, size_bytes: int) -> None:
        with self.lock:
            self._promised_bytes -= size_bytes

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        try:
            with translating(self.folder):
                yield
        except DiskFull:
            self._full_until = time.monotonic() + FULL_FOR_S
            self._on_news()
            raise

    def publish(self, replicas: Sequence[tuple[int, int, str]]) -> Receipt:
        """Make each (block id, size, path under `incoming/`) a durable replica."""
        suffixes = (META_SUFFIX, "")
        sync_all([path + suffix for *_, path in replicas for suffix in suffixes], self.folder)
        shelves = set()
        for block_id, _, path in replicas:
            target = replica_path(self.folder, block_id)
            shelves.add(os.path.dirname(target))
            with self.lock:
                for suffix in suffixes:
                    os.replace(path + suffix, target + suffix)
                self._unmark(block_id)
        sync_all(shelves, self.folder)
        with self.lock:
            for block_id, size_bytes, _ in replicas:
                self.inventory.put(block_id, size_bytes)
            return self.inventory.receipt()

    def delete(self, block_ids: Iterable[int], within_s: float) -> None:
        """Delete as many as the time allows. The NameNode orders the others again."""
        deadline = time.monotonic() + within_s
        for block_id in block_ids:
            with self.lock:
                path = replica_path(self.folder, block_id)
                _remove(path)
                _remove(path + META_SUFFIX)
                self._unmark(block_id)
                self.inventory.drop(block_id)
            self._full_until = 0.0
            if time.monotonic() > deadline:
                return

    def record(self, block_id: int, damaged: bool) -> None:
        """Note what a check of a replica has found, or that its file is gone."""
        with self.lock:
            path = replica_path(self.folder, block_id)
            size_bytes = info.st_size if (info := stat_of(path)) else None
            before = self.inventory.sizes.get(block_id), block_id in self.inventory.damaged
            if before == (size_bytes, damaged and size_bytes is not None):
                return
            self._unmark(block_id)
            if size_bytes is None:
                log.warning("%s has vanished", path)
                _remove(path + META_SUFFIX)
                self.inventory.drop(block_id)
            else:
                self.inventory.put(block_id, size_bytes, damaged)
                if damaged:
                    log.warning("%s is damaged", path)
                    self._mark(block_id)
        self._on_news()

    def end_verifying(self, block_id: int) -> None:
        with self.lock:
            self.inventory.end_verifying(block_id)
        self._on_news()

    def _mark(self, block_id: int) -> None:
        try:
            (self._damaged / str(block_id)).touch()
        except OSError as error:
            log.warning("Cannot note that blk_%d is damaged: %s", block_id, error)

    def _unmark(self, block_id: int) -> None:
        if block_id in self.inventory.damaged:
            _remove(self._damaged / str(block_id))


def _machine() -> str:
    """Containers have host names of their own, but share their machine's boot id and its disks."""
    boot_id = Path("/proc/sys/kernel/random/boot_id")
    return boot_id.read_text().strip() if boot_id.exists() else socket.gethostname()


def stat_of(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None


def _remove(path: str | Path) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        return
    except OSError as error:
        log.warning("Cannot delete %s: %s", path, error.strerror)
