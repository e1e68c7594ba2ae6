"""The properties that the JobTracker reads: its own, and each job's."""

import posixpath
import re
from typing import Annotated

from pydantic import BeforeValidator

from howdah_common.conf.settings import Limit, Milliseconds, Settings, Share, setting, unset_by
from howdah_common.errors import UsageError
from howdah_common.fs.urls import is_url, normal_url, split_root
from howdah_engine.protocol.settings import ProcessSettings
from howdah_jobtracker.resources import Priority

ALLOWED_URLS = "howdah.allowed.urls"
SHARED_FOLDERS = "howdah.shared.folders"


def _items(text: str) -> list[str]:
    return list(filter(None, map(str.strip, text.split(","))))


def _url_prefixes(text: str) -> list[str]:
    prefixes = [normal_url(item) if is_url(item) else item for item in _items(text)]
    for prefix in prefixes:
        root, rest = split_root(prefix)
        if not root or "::" in root or root == "file://" or re.search(r"[*?[{\\]", rest):
            raise UsageError(
                f"{ALLOWED_URLS} cannot list {prefix}. It takes URLs such as s3://lake/raw, with "
                f"no pattern or '::'. Local folders go in {SHARED_FOLDERS}."
            )
    return prefixes


def _folders(text: str) -> list[str]:
    folders = [item.removeprefix("file://") for item in _items(text)]
    if not all(folder.startswith("/") for folder in folders):
        raise ValueError("it takes absolute paths, with commas between")
    return ["/" + posixpath.normpath(folder).lstrip("/") for folder in folders]


class JobTrackerSettings(Settings):
    scheduler: str = setting(
        "mapreduce.jobtracker.taskscheduler",
        "fair",
        "Which job gets a free slot: `fair`, `fifo`, or `module:Class` for one of your own.",
    )
    tracker_expiry_ms: Milliseconds = setting(
        "mapreduce.jobtracker.expire.trackers.interval",
        10_000,
        "Milliseconds of silence after which a TaskTracker is lost, and its work runs elsewhere.",
        ge=500,
    )
    locality_wait_ms: Milliseconds = setting(
        "howdah.scheduler.locality.wait.ms",
        1000,
        "How long a map waits for a node that holds its split, and then as long for its rack.",
        ge=0,
    )
    max_tracker_failures: int = setting(
        "howdah.jobtracker.tracker.failures.max",
        4,
        "Failures in a row, by a TaskTracker's own fault, after which all jobs avoid it.",
        ge=1,
    )
    set_aside_ms: Milliseconds = setting(
        "howdah.jobtracker.tracker.set.aside.ms",
        60_000,
        "How long a failing TaskTracker is avoided. The time doubles while it goes on failing.",
        ge=0,
    )
    max_jobs: int = setting(
        "howdah.jobtracker.jobs.max",
        1000,
        "How many jobs may run or wait at once. A further submission is told to retry.",
        ge=1,
    )
    max_tasks: Limit = setting(
        "mapreduce.jobtracker.maxtasks.perjob",
        1_000_000,
        "The most maps and reduces that one job may have. -1 means no limit.",
        ge=1,
    )
    history_ms: Milliseconds = setting(
        "mapreduce.jobhistory.max-age-ms",
        30 * 24 * 3600 * 1000,
        "How long an ended job stays in the history: 30 days.",
        ge=0,
    )
    history_jobs: int = setting(
        "howdah.jobhistory.jobs.max",
        10_000,
        "How many ended jobs the history keeps. The oldest go first.",
        ge=1,
    )
    staging_folder: str | None = setting(
        "mapreduce.jobtracker.staging.root.dir",
        None,
        "The folder that job packages are uploaded to, in place of `/tmp/howdah/staging`.",
        pattern="^/",
    )
    allowed_urls: Annotated[tuple[str, ...], BeforeValidator(_url_prefixes)] = setting(
        ALLOWED_URLS,
        (),
        "The URLs, with commas between, below which a lasting cluster's jobs may read and write.",
    )
    shared_folders: Annotated[tuple[str, ...], BeforeValidator(_folders)] = setting(
        SHARED_FOLDERS,
        (),
        "Folders, with commas between, that all nodes have. `file://` paths there are not copied.",
    )
    abandoned_package_ms: Milliseconds = setting(
        "howdah.jobtracker.staging.retain.ms",
        3600 * 1000,
        "How long an uploaded package that no job claims is kept: an hour.",
        ge=100,
    )
    abandoned_scratch_ms: Milliseconds = setting(
        "howdah.jobtracker.scratch.retain.ms",
        7 * 24 * 3600 * 1000,
        "How long a driver's temporary outputs are kept once no job uses any of them: a week.",
        ge=100,
    )


class JobSettings(ProcessSettings):
    priority: Annotated[Priority, unset_by("DEFAULT")] = setting(
        "mapreduce.job.priority",
        Priority.NORMAL,
        "`VERY_HIGH`, `HIGH`, `NORMAL`, `LOW` or `VERY_LOW`.",
    )
    pool: str = setting(
        "mapreduce.job.queuename", "", "The pool whose share the job uses. By default its user's."
    )
    max_map_attempts: int = setting(
        "mapreduce.map.maxattempts", 4, "Failed attempts of one map that fail the job.", ge=1
    )
    max_reduce_attempts: int = setting(
        "mapreduce.reduce.maxattempts", 4, "Failed attempts of one reduce that fail the job.", ge=1
    )
    running_maps: int = setting(
        "mapreduce.job.running.map.limit",
        0,
        "How many of the job's maps may run at once. 0 or less means no limit.",
    )
    running_reduces: int = setting(
        "mapreduce.job.running.reduce.limit", 0, "The same for the job's reduces."
    )
    max_failed_maps_percent: int = setting(
        "mapreduce.map.failures.maxpercent",
        0,
        "What percentage of maps may fail for good, and be left out of a job that succeeds.",
        ge=0,
        le=100,
    )
    max_failed_reduces_percent: int = setting(
        "mapreduce.reduce.failures.maxpercent",
        0,
        "What percentage of reduces may fail for good, and be left out of a job that succeeds.",
        ge=0,
        le=100,
    )
    keep_work: bool = setting(
        "howdah.resume.keep", True, "Whether finished work is kept, for a later `--resume`."
    )
    keep_after_ms: Milliseconds = setting(
        "howdah.resume.keep.after.ms",
        5000,
        "The slot time from which the finished work of a run that fails is kept. A run with "
        "`--resume` keeps any.",
        ge=0,
    )
    max_losses: int = setting(
        "howdah.task.losses.max",
        25,
        "How often one task may be lost with its TaskTracker before the job fails.",
        ge=1,
    )
    max_tracker_failures: int = setting(
        "mapreduce.job.maxtaskfailures.per.tracker",
        4,
        "Failures in a row on one TaskTracker after which the job avoids it.",
        ge=1,
    )
    slow_start: Share = setting(
        "mapreduce.job.reduce.slowstart.completedmaps",
        0.05,
        "The share of maps that must be done before reduces start to fetch.",
        ge=0,
        le=1,
    )
    speculate_maps: bool = setting(
        "mapreduce.map.speculative", True, "Give a map that is far behind its peers a backup."
    )
    speculate_reduces: bool = setting(
        "mapreduce.reduce.speculative", True, "Give a reduce that is far behind its peers a backup."
    )
    max_speculative: int = setting(
        "howdah.job.backups.max",
        10,
        "How many backups a job may run at once, or 1% of its tasks if that is more.",
        ge=1,
    )
    speculate_after_ms: Milliseconds = setting(
        "howdah.job.backups.after.ms",
        2000,
        "How long an attempt runs, at the least, before it can get a backup.",
        ge=0,
    )
    commit_lock_ms: Milliseconds = setting(
        "howdah.commit.lock.ms",
        20_000,
        "How long an output stays locked after the process that commits it was last heard of.",
        ge=1000,
    )
    allow_shrink: bool = setting(
        "howdah.partitions.allow.shrink",
        False,
        "Let `--overwrite-partitions` replace a partition by under a tenth of its bytes.",
    )


class PoolSettings(Settings):
    """One pool of the fair scheduler. Its name stands in place of NAME."""

    weight: float = setting(
        "howdah.pool.NAME.weight",
        1.0,
        "A pool of weight 2 gets twice the slots of a pool of weight 1.",
        gt=0,
    )
    min_maps: int = setting(
        "howdah.pool.NAME.min.maps", 0, "Map slots that a pool gets before weights count.", ge=0
    )
    min_reduces: int = setting(
        "howdah.pool.NAME.min.reduces",
        0,
        "Reduce slots that a pool gets before weights count.",
        ge=0,
    )
