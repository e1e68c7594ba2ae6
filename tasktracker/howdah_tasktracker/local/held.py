"""Puts a job's finished tasks into the cache, from the notes that their attempts have left."""

from contextlib import suppress

from howdah_blockstore.mount import mount
from howdah_common.errors import HowdahError
from howdah_common.fs.local import LocalFileSystem
from howdah_common.http.daemon import DaemonConfig
from howdah_common.kept.cache import WorkCache
from howdah_engine.protocol.kept_tasks import FinishedTask
from howdah_engine.protocol.resuming import Kept
from howdah_tasktracker.local.folders import JobFolder


def keep_held(job: JobFolder, cache: WorkCache, config: DaemonConfig, if_due: bool = False) -> Kept:
    tasks: dict[str, FinishedTask] = {}
    for note in sorted(job.held.glob("*.note")):
        with suppress(OSError, HowdahError):  # Its attempt was killed as it wrote this.
            task = FinishedTask.unpack(note.read_bytes())
            tasks[task.key] = task
    kept = Kept()
    if not any(task.is_due or not if_due for task in tasks.values()):
        return kept
    user = next(iter(tasks.values())).user
    fs = mount(config.namenode, config.access, user, config.conf, config.node)
    for task in tasks.values():
        kept += task.keep(cache, LocalFileSystem() if task.is_spooled else fs)
    cache.trim()
    return kept
