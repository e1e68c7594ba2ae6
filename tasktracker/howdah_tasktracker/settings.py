"""The properties that a TaskTracker reads: its own, and each job's limits on its attempts."""

import os
import re
from itertools import takewhile
from pathlib import Path
from typing import Annotated

from howdah_common.conf.settings import (
    Bytes,
    Hours,
    Milliseconds,
    Settings,
    negative_means,
    setting,
)
from howdah_engine.protocol.settings import VISIBLE_GPUS

MAP_SLOTS = "mapreduce.tasktracker.map.tasks.maximum"
REDUCE_SLOTS = "mapreduce.tasktracker.reduce.tasks.maximum"
NODE_GPUS = "howdah.tasktracker.gpus"
_DEVICE = r"\d+|(GPU|MIG)-[\w/-]+"


def gpu_devices(listed: str | None) -> list[str]:
    """The devices that are `listed`, or else that this process may use."""
    if listed is None and (listed := os.environ.get(VISIBLE_GPUS)) is None:
        return [str(number) for number, _ in enumerate(Path("/dev").glob("nvidia[0-9]*"))]
    # CUDA stops at the first name that is no device's, so "-1" and "NoDevFiles" mean none.
    return list(takewhile(re.compile(_DEVICE).fullmatch, map(str.strip, listed.split(","))))


class TaskTrackerSettings(Settings):
    map_slots: int | None = setting(
        MAP_SLOTS,
        None,
        "How many maps a node runs at once. By default one for each core, if memory allows.",
        ge=0,
    )
    reduce_slots: int | None = setting(
        REDUCE_SLOTS,
        None,
        "How many reduces a node runs at once. By default one for each core, if memory allows.",
        ge=0,
    )
    gpus: str | None = setting(
        NODE_GPUS,
        None,
        "A node's GPUs, by number or UUID, such as `0,1`. By default those in its "
        "`CUDA_VISIBLE_DEVICES`, or else all of NVIDIA's.",
        pattern=rf"^(({_DEVICE})( *, *({_DEVICE}))*)?$",
    )
    shuffle_streams: int = setting(
        "mapreduce.tasktracker.http.threads",
        40,
        "How many reducers a node sends map output to at once. Others are told to try again.",
        gt=0,
    )
    reserved_bytes: Bytes | None = setting(
        "howdah.tasktracker.du.reserved",
        None,
        "Disk space that tasks leave free, for the daemons. Unset, it is 64 MiB, and at most an "
        "eighth of the disk.",
    )
    log_retention_hours: Hours = setting(
        "mapreduce.job.userlog.retain.hours", 24, "How long a node keeps an attempt's log.", gt=0
    )
    all_logs_bytes: Bytes = setting(
        "howdah.tasktracker.userlogs.size",
        1 << 30,
        "How much room all attempts' logs may take on a node, and at most a tenth of its disk. "
        "Past it, the oldest are removed.",
    )


class AttemptSettings(Settings):
    timeout_ms: Annotated[Milliseconds, negative_means(0)] = setting(
        "mapreduce.task.timeout",
        600_000,
        "After how many milliseconds without progress an attempt is killed. 0 means never.",
        ge=0,
    )
    log_limit_kb: int = setting(
        "mapreduce.task.userlog.limit.kb",
        4096,
        "How much of an attempt's log is kept, in KiB: its start and its end. 0 keeps it all.",
        ge=0,
    )
    parallel_copies: int = setting(
        "mapreduce.reduce.shuffle.parallelcopies",
        5,
        "How many nodes a reduce copies map output from at once.",
        gt=0,
    )
    fetch_timeout_ms: Milliseconds = setting(
        "mapreduce.reduce.shuffle.read.timeout",
        20_000,
        "After how many milliseconds of silence a copy of map output is given up and tried again.",
        gt=0,
    )
