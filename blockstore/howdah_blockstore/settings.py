"""The block store's settings."""

from typing import Annotated

from howdah_blockstore.client_protocol import MAX_BLOCK_BYTES, MAX_REPLICATION
from howdah_common.conf.settings import (
    Bytes,
    Hours,
    Milliseconds,
    Minutes,
    Seconds,
    Settings,
    Share,
    setting,
    unset_by,
)
from howdah_common.fs.store_paths import ALIASES

MAX_TIMEOUT_MS = 24 * 3600 * 1000
UNCACHED_WRITES = "dfs.client.cache.drop.behind.writes"


class LayoutSettings(Settings):
    """A writer's choice. The cluster's own values apply where the writer sets none."""

    replication: int | None = setting(
        "dfs.replication",
        None,
        "Replicas of each block. Unset, it is 3, or the number of DataNodes while there are fewer.",
        ge=1,
        le=MAX_REPLICATION,
    )
    block_bytes: Bytes = setting(
        "dfs.blocksize", 64 << 20, "The size of a new file's blocks.", ge=1, le=MAX_BLOCK_BYTES
    )


class TransferSettings(Settings):
    timeout_ms: Milliseconds = setting(
        "dfs.client.socket-timeout",
        20_000,
        "Milliseconds that a DataNode may stall a read or a write before another is tried.",
        gt=0,
        le=MAX_TIMEOUT_MS,
    )


class ClientSettings(LayoutSettings, TransferSettings):
    aliases: str = setting(
        ALIASES,
        "",
        "Further names of this cluster, as `host[:port]` with commas between, for paths such as "
        "`hdfs://host/p`. Give it to a client, or to the NameNode for all clients.",
    )
    patience_s: Seconds = setting(
        "howdah.store.patience",
        600,
        "Seconds that jobs wait for a NameNode that is down or in safe mode.",
        ge=0,
    )
    read_tries: int = setting(
        "dfs.client.max.block.acquire.failures",
        8,
        "How many times a reader tries every replica of a block before it fails.",
        ge=1,
    )
    uncached_writes: bool | None = setting(
        UNCACHED_WRITES,
        None,
        "Whether DataNodes on Linux write blocks of 16 MiB or more straight to disk, past the page "
        "cache. Unset, they do for a task's output, and not for other writers.",
    )


class NameNodeSettings(LayoutSettings):
    heartbeat_s: Seconds = setting(
        "dfs.heartbeat.interval", 3, "Seconds between an idle DataNode's heartbeats.", gt=0, le=30
    )
    stale_ms: Milliseconds = setting(
        "dfs.namenode.stale.datanode.interval",
        10_000,
        "Milliseconds of silence after which readers and writers avoid a DataNode.",
        gt=0,
    )
    dead_s: Seconds = setting(
        "howdah.datanode.dead.interval",
        30,
        "Seconds of silence after which a DataNode's blocks are copied again.",
        gt=0,
    )
    lease_soft_s: Seconds = setting(
        "howdah.lease.soft.limit",
        15,
        "Seconds of a writer's silence after which another writer may take its file.",
        gt=0,
    )
    lease_hard_s: Seconds = setting(
        "dfs.namenode.lease-hard-limit-sec",
        60,
        "Seconds of a writer's silence after which its unfinished data is dropped.",
        gt=0,
    )
    safe_fraction: Share = setting(
        "dfs.namenode.safemode.threshold-pct",
        0.999,
        "The share of all blocks that DataNodes must report before safe mode ends.",
        ge=0,
        le=1,
    )
    trash_minutes: Minutes = setting(
        "fs.trash.interval",
        1440,
        "Minutes that deleted files stay in the trash, at least. 0 turns the trash off.",
        ge=0,
    )


class DataNodeSettings(TransferSettings):
    capacity_bytes: Bytes | None = setting(
        "howdah.datanode.capacity",
        None,
        "The most that a DataNode stores. Unset, it may use its whole disk.",
    )
    reserved_bytes: Bytes | None = setting(
        "dfs.datanode.du.reserved",
        None,
        "Disk space that a DataNode leaves free. Unset, it is 1% of the disk, from 128 MiB to "
        "1 GiB, and at most a quarter of it.",
    )
    scan_period_hours: Annotated[Hours, unset_by("0")] = setting(
        "dfs.datanode.scan.period.hours",
        6,
        "Hours between the starts of the scanner's passes, which verify every replica. 0 is the "
        "default, and a negative number turns the scanner off.",
    )
    scan_bytes_per_s: Bytes = setting(
        "dfs.block.scanner.volume.bytes.per.second",
        4 << 20,
        "How fast the scanner reads. 0 turns it off.",
    )
    listing_interval_s: Seconds = setting(
        "dfs.datanode.directoryscan.interval",
        20,
        "Seconds between checks for replica files that have vanished or been changed. A DataNode "
        "with many replicas waits longer, to keep the cost under 0.2% of a core.",
        gt=0,
    )


class SecondarySettings(Settings):
    period_s: Seconds = setting(
        "dfs.namenode.checkpoint.period",
        300,
        "Seconds between checkpoints, while the namespace changes.",
        gt=0,
    )
    retained: int = setting(
        "dfs.namenode.num.checkpoints.retained", 3, "How many checkpoints are kept.", ge=1
    )
